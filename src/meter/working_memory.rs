//! The part of a trial in which the job is at work on its rows. A peak at start-up hides a leak in the peak of the whole.

use std::time::{Duration, Instant};

use super::watch::Watched;

/// A job that was sent fewer rows than this share of the size gets its work from elsewhere, such as a file.
const LEAST_SHARE_DELIVERED: f64 = 0.01;

/// From the time when half the rows had been read. It holds the end of a leak, and a whole chunk of a job that has one.
pub struct SecondHalf {
    pub began: Instant,
}

/// The last time at which no more than half of a running total had been reached.
fn halfway(progress: impl Iterator<Item = (f32, u64)> + Clone) -> Option<Duration> {
    let total = progress.clone().map(|(_, so_far)| so_far).max()?;
    let first_half = progress.clone().take_while(|&(_, so_far)| 2 * so_far <= total).last();
    first_half.or(progress.clone().next()).map(|(seconds, _)| Duration::from_secs_f32(seconds))
}

impl SecondHalf {
    /// `delivered` has the seconds since `observed_since`, and the rows sent to the job by then. Where those could not be
    /// seen, the bytes that it read stand in for them.
    pub fn find(watched: &Watched, delivered: &[(f32, u64)], observed_since: Instant, size: u64) -> Option<SecondHalf> {
        let began = match delivered.last() {
            Some(&(_, rows)) if rows as f64 >= LEAST_SHARE_DELIVERED * size as f64 => {
                observed_since + halfway(delivered.iter().copied())?
            }
            _ => watched.started + halfway(watched.samples.iter().map(|sample| (sample.seconds, sample.bytes_read)))?,
        };
        Some(SecondHalf { began })
    }

    /// `exact_peak` is that of the whole trial. It is the better figure if the samples had their peak in this half.
    pub fn peak_rss(&self, watched: &Watched, exact_peak: Option<f64>) -> Option<f64> {
        let began = self.began.saturating_duration_since(watched.started).as_secs_f32();
        let samples = watched.samples.iter().filter(|sample| sample.seconds >= began);
        let peak = samples.map(|sample| sample.memory).max()?;
        exact_peak.filter(|_| peak == watched.peak).or(Some(peak as f64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meter::watch::{Ending, Sample};

    /// One sample a second, each with its memory and the bytes read.
    fn watched(samples: &[(u64, u64)]) -> Watched {
        let sample = |(second, &(memory, bytes_read))| Sample { seconds: second as f32, memory, bytes_read };
        let samples: Vec<_> = samples.iter().enumerate().map(sample).collect();
        let peak = samples.iter().map(|sample| sample.memory).max().unwrap();
        Watched { ending: Ending::OutOfTime, started: Instant::now(), peak, samples }
    }

    #[test]
    fn a_row_read_at_start_up_does_not_begin_the_work() {
        let run = watched(&[(10, 9), (100, 9), (20, 9), (30, 9), (40, 9), (5, 9)]);
        let delivered = [(0.1, 1), (2.5, 400), (3.5, 700), (4.2, 1000)];
        let half = SecondHalf::find(&run, &delivered, run.started, 1000).unwrap();
        assert_eq!(half.peak_rss(&run, Some(104.0)), Some(40.0));
    }

    #[test]
    fn bytes_read_stand_in_for_rows_that_were_not_seen() {
        let run = watched(&[(10, 5), (100, 5), (20, 40), (30, 70), (40, 100), (5, 100)]);
        let half = SecondHalf::find(&run, &[(0.1, 1)], run.started, 1000).unwrap();
        assert_eq!(half.peak_rss(&run, Some(104.0)), Some(40.0));
    }

    #[test]
    fn a_peak_in_the_second_half_is_the_exact_one() {
        let run = watched(&[(10, 0), (20, 40), (30, 70), (40, 100)]);
        let half = SecondHalf::find(&run, &[], run.started, 1000).unwrap();
        assert_eq!(half.peak_rss(&run, Some(43.0)), Some(43.0));
    }
}
