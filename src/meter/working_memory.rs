//! The part of a trial in which the job is at work on its rows. A peak at start-up hides a leak in the peak of the whole.

use std::time::{Duration, Instant};

use super::tree::Tree;
use super::watch::{Sample, Watched};

/// A job that was sent fewer rows than this share of the size gets its work from elsewhere, such as a file.
const LEAST_SHARE_DELIVERED: f64 = 0.01;
/// Touched pages are counted after each such part of the size, and less often once the rows have passed it.
const TOUCH_READINGS: u64 = 16;

/// Follows the pages that a job touches once its rows flow. Memory that start-up has freed may stay resident, and a leak
/// then fills it with no rise in RSS. But it goes on touching new pages, where other jobs come back to the same ones.
pub struct Touches {
    step: u64,
    due_at: u64,
    has_begun: bool,
}

impl Touches {
    pub fn new(size: u64) -> Touches {
        let step = (size / TOUCH_READINGS).max(1);
        Touches { step, due_at: step, has_begun: false }
    }

    pub fn read(&mut self, tree: &Tree, rows: u64) -> Option<u64> {
        if rows < self.due_at {
            return None;
        }
        self.due_at = rows + self.step.max(rows / TOUCH_READINGS);
        let touched = self.has_begun.then(|| tree.touched());
        self.has_begun = self.has_begun || tree.forget_touches();
        touched
    }
}

/// From the time when half the rows had been read. It holds the end of a leak, and a whole chunk of a job that has one.
pub struct SecondHalf<'a> {
    watched: &'a Watched,
    samples: &'a [Sample],
    size: u64,
}

impl SecondHalf<'_> {
    /// Where rows could not be seen, the bytes that the job read stand in for them.
    pub fn of(watched: &Watched, size: u64) -> Option<SecondHalf<'_>> {
        let has_rows = watched.samples.last()?.rows as f64 >= LEAST_SHARE_DELIVERED * size as f64;
        let progress = |sample: &Sample| if has_rows { sample.rows } else { sample.bytes_read };
        let total = watched.samples.iter().map(progress).max()?;
        let past_half = watched.samples.iter().position(|sample| 2 * progress(sample) >= total)?;
        Some(SecondHalf { watched, samples: &watched.samples[past_half..], size })
    }

    pub fn began(&self) -> Instant {
        self.watched.started + Duration::from_secs_f32(self.samples[0].seconds)
    }

    /// `exact_peak` is that of the whole trial. It is the better figure if the samples had their peak in this half.
    pub fn peak_rss(&self, exact_peak: Option<f64>) -> f64 {
        let peak = self.samples.iter().map(|sample| sample.memory).max().unwrap_or(0);
        exact_peak.filter(|_| peak == self.watched.peak).unwrap_or(peak as f64)
    }

    /// The resident bytes that it took into use again for each row of the size. The slowest stretch counts, since a
    /// garbage collection touches much at once.
    pub fn reused_per_row(&self) -> Option<f64> {
        let total = self.samples.last()?.rows;
        // After the last row comes the job's end, which touches all that it frees.
        let readings = self.samples.iter().filter(|sample| sample.rows < total);
        let readings: Vec<_> = readings.filter_map(|sample| Some((sample, sample.touched? as f64))).collect();
        let per_row = |from: usize, to: usize| {
            let ((from, before), (to, after)) = (readings[from], readings[to]);
            let fresh = to.memory.saturating_sub(from.memory) as f64;
            (after - before - fresh).max(0.0) / (to.rows - from.rows) as f64 * total as f64 / self.size as f64
        };
        let last = readings.len().checked_sub(1).filter(|&last| last >= 2)?;
        Some(per_row(0, last / 2).min(per_row(last / 2, last)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meter::watch::Ending;

    /// Each sample has its memory, the bytes read, the rows delivered and the bytes touched.
    fn watched(samples: &[[u64; 4]]) -> Watched {
        let sample = |&[memory, bytes_read, rows, touched]: &[u64; 4]| Sample {
            seconds: 0.0,
            memory,
            bytes_read,
            rows,
            touched: Some(touched),
        };
        let peak = samples.iter().map(|sample| sample[0]).max().unwrap();
        Watched {
            ending: Ending::OutOfTime,
            started: Instant::now(),
            peak,
            samples: samples.iter().map(sample).collect(),
        }
    }

    fn peak(samples: &[[u64; 4]], exact: f64) -> f64 {
        SecondHalf::of(&watched(samples), 1000).unwrap().peak_rss(Some(exact))
    }

    #[test]
    fn a_row_read_at_start_up_does_not_begin_the_work() {
        assert_eq!(
            peak(&[[10, 9, 1, 0], [99, 9, 1, 0], [30, 9, 600, 0], [40, 9, 999, 0], [5, 9, 999, 0]], 104.0),
            40.0
        );
    }

    #[test]
    fn bytes_read_stand_in_for_rows_that_were_not_seen() {
        assert_eq!(peak(&[[10, 5, 1, 0], [99, 5, 1, 0], [30, 60, 1, 0], [40, 99, 1, 0], [5, 99, 1, 0]], 104.0), 40.0);
    }

    #[test]
    fn a_peak_in_the_second_half_is_the_exact_one() {
        assert_eq!(peak(&[[10, 0, 0, 0], [30, 0, 600, 0], [40, 0, 1000, 0]], 43.0), 43.0);
    }

    #[test]
    fn only_a_steady_rise_in_pages_that_were_resident_is_reuse() {
        let reused = |memory: [u64; 3], touched: [u64; 3]| {
            let mut samples: Vec<_> = (0..3).map(|at| [memory[at], 0, 500 + 200 * at as u64, touched[at]]).collect();
            samples.push([9000, 0, 1000, 9000]);
            SecondHalf::of(&watched(&samples), 1000).unwrap().reused_per_row()
        };
        assert_eq!(reused([9000; 3], [100, 2100, 4100]), Some(10.0));
        assert_eq!(reused([5000, 7000, 9000], [100, 2100, 4100]), Some(0.0));
        assert_eq!(reused([9000; 3], [100, 100, 8000]), Some(0.0));
    }
}
