//! Chooses the sizes: each twice the last, until the growth is known or the time is spent.

use std::time::Instant;

use rowgauge_io::error::Result;

use super::{Spent, Sweep};
use crate::analysis::convergence::Convergence;
use crate::results::{Metric, StrategyResult};

const FIRST_EXPORT_ROWS: u64 = 5000;
/// A job that commits or queries for each row is slow at any size.
const FIRST_WRITING_ROWS: u64 = 1250;
/// Past common chunk sizes, and far enough for a fixed cost to fade.
const LEAST_ROWS: u64 = 160_000;
/// A user's code may have a cache that we know nothing of, and a command's small leak shows only in its noisy RSS.
const LEAST_ROWS_IN_DOUBT: u64 = 640_000;
/// What has not settled by here will not.
const MOST_ROWS: u64 = 2_560_000;

/// Once its time can be forecast, a strategy is not timed at sizes that take longer than this.
const LONG_TRIAL_SECONDS: f64 = 4.0;

/// Timed trials for a strategy whose trial takes this long. A long one averages its own noise.
pub fn repeats_for(seconds: f64) -> u64 {
    match seconds {
        ..0.5 => 5,
        ..1.5 => 3,
        _ => 2,
    }
}

/// By how much a metric rose over the last doubling, which it will again.
fn doubling_factor(result: &StrategyResult, metric: Metric, least: f64) -> f64 {
    let mut figures = result.ok_points().rev().filter_map(|point| point.get(metric));
    figures.next().zip(figures.next()).map_or(2.0, |(last, before)| (last / before).clamp(least, 4.0))
}

impl Sweep {
    pub fn grow(&mut self) -> Result<()> {
        let (started, budget) = (Instant::now(), self.schedule.max_time.as_secs_f64());
        let first = if self.runner.job.job().only_reads() { FIRST_EXPORT_ROWS } else { FIRST_WRITING_ROWS };
        if let Some((total, _)) = self.own_size(4 * first)? {
            return self.run_at(&[total / 4, total / 2, total].map(|rows| rows.max(total.min(1))));
        }
        self.progress.set_length(self.schedule.max_time.as_millis() as u64);
        let most_rows =
            self.strategies.iter().map(|strategy| 16 * strategy.chunk * strategy.workers).fold(MOST_ROWS, u64::max);
        let mut active: Vec<_> = (0..self.strategies.len()).map(|index| (index, self.most_repeats())).collect();
        let mut rows = first;
        loop {
            let spent = self.measure(rows, &active)?;
            self.progress.set_position(started.elapsed().as_millis() as u64);
            if !active.iter().any(|&(index, _)| self.has_no_failure(index)) {
                return Ok(());
            }
            let next = self.within_own_data(&[2 * rows])?[0];
            let convergences: Vec<_> = self.results.iter().map(Convergence::of).collect();
            active = self.affordable(&active, &convergences, &spent, budget - started.elapsed().as_secs_f64());
            if next == rows
                || rows >= most_rows
                || !active.iter().any(|&(index, _)| self.needs_more(index, convergences[index]))
            {
                return Ok(());
            }
            if let Err(limit) = self.runner.data.require_room(next) {
                self.progress.suspend(|| eprintln!("The sizes end here: {limit}."));
                return Ok(());
            }
            rows = next;
        }
    }

    fn needs_more(&self, index: usize, convergence: Convergence) -> bool {
        let result = &self.results[index];
        let in_doubt = !self.strategies[index].is_built_in() && !convergence.flat_heap;
        !convergence.settled
            || result
                .last_ok()
                .is_some_and(|point| point.rows < if in_doubt { LEAST_ROWS_IN_DOUBT } else { LEAST_ROWS })
    }

    /// The strategies that go on to the next size, each with its timed trials.
    fn affordable(
        &self,
        active: &[(usize, u64)],
        convergences: &[Convergence],
        spent: &Spent,
        seconds_left: f64,
    ) -> Vec<(usize, u64)> {
        let mut candidates: Vec<_> =
            active.iter().map(|&(index, _)| index).filter(|&index| self.has_no_failure(index)).collect();
        // Those whose growth is still unknown are served first, and among them the cheap ones.
        candidates.sort_by_key(|&index| (convergences[index].settled, (spent.strategies[index].0 * 1e3) as u64));
        let mut left = seconds_left - 2.0 * spent.setting_up;
        let mut chosen = Vec::new();
        for index in candidates {
            if let Some((repeats, seconds)) =
                self.next_size(&self.results[index], convergences[index], spent.strategies[index], left)
            {
                left -= seconds;
                chosen.push((index, repeats));
            }
        }
        chosen.sort_unstable();
        chosen
    }

    /// The timed trials that a strategy gets at the next size, and the seconds that the size will take it.
    ///
    /// One that is too slow to time goes on with its counting trial alone, which waits for no latency and no disk.
    fn next_size(
        &self,
        result: &StrategyResult,
        Convergence { settled, has_time_forecast, .. }: Convergence,
        (all, one_timed): (f64, f64),
        seconds_left: f64,
    ) -> Option<(u64, f64)> {
        let (last, limits) = (result.last_ok()?, self.runner.limits);
        let factor =
            doubling_factor(result, Metric::Time, 1.5).max(doubling_factor(result, Metric::DbWork, 1.5).min(3.0));
        let timed_before = last.samples.get(&Metric::Time).map_or(0, Vec::len);
        let (untimed, one_timed) = ((all - one_timed * timed_before as f64).max(0.0) * factor, one_timed * factor);
        let in_time =
            |seconds: Option<f64>| seconds.is_some_and(|seconds| seconds * factor < 0.7 * limits.time.as_secs_f64());
        let in_memory = last.get(Metric::Rss)? * doubling_factor(result, Metric::Rss, 1.0) < limits.memory as f64;
        // No one strategy may take the time that the others need for their next sizes. One that is known gets less.
        let share = seconds_left * if settled { 0.15 } else { 0.6 };
        if !in_memory || !in_time(last.counted_seconds) || untimed > share {
            return None;
        }
        let wanted = self.schedule.repeats.unwrap_or(repeats_for(one_timed));
        let worth_timing = in_time(last.get(Metric::Time)) && (one_timed < LONG_TRIAL_SECONDS || !has_time_forecast);
        let repeats = if worth_timing { (((share - untimed) / one_timed) as u64).min(wanted) } else { 0 };
        (!settled || repeats == wanted).then_some((repeats, untimed + one_timed * repeats as f64))
    }
}
