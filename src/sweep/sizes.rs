//! Chooses the sizes: larger and larger, until the evidence is in or would cost more than it is worth.
//!
//! Costs are in the seconds of a quiet machine, so that load makes a sweep longer and not smaller. Only a limit on the clock
//! can stop it sooner, and the strategy is then marked as cut short.

use std::time::Instant;

use rowgauge_io::error::Result;
use rowgauge_io::text::units;

use super::{Spent, Sweep};
use crate::analysis::convergence::{Convergence, Doubt};
use crate::results::{Metric, RunOptions};

const FIRST_EXPORT_ROWS: u64 = 5000;
/// A job that commits or queries for each row is slow at any size.
const FIRST_WRITING_ROWS: u64 = 1250;
/// A user's own job may be slower still.
const FIRST_CUSTOM_ROWS: u64 = 250;
/// What has not settled by here will not.
const MOST_ROWS: u64 = 2_000_000;

/// Once its time can be forecast, a strategy is not timed at sizes that take longer than this.
const LONG_TRIAL_SECONDS: f64 = 4.0;
/// A busy machine may stretch a sweep by this much, unless --max-time says otherwise.
const MOST_STRETCH: f64 = 30.0;
/// The share of the timeout that a trial is expected to stay within.
const WITHIN_TIMEOUT: f64 = 0.7;
/// No one strategy may take the time that the others need for their next sizes. One that is known gets less.
const SHARE_IN_DOUBT: f64 = 0.6;
const SHARE_WHEN_KNOWN: f64 = 0.15;

/// Timed trials for a strategy whose trial takes this long. A long one averages its own noise.
pub fn repeats_for(seconds: f64) -> u64 {
    match seconds {
        ..0.5 => 5,
        ..1.5 => 3,
        _ => 2,
    }
}

/// The share of a sweep's effort up to which a custom job is run on to settle this.
fn worth(doubt: Option<Doubt>) -> f64 {
    match doubt {
        Some(Doubt::Memory | Doubt::Budget | Doubt::Work) => 1.0,
        Some(Doubt::Chunk) => 0.7,
        Some(Doubt::Confirmation) | None => 0.4,
    }
}

/// What the sweep has cost so far.
struct History {
    sizes: Vec<Spent>,
    started: Instant,
}

impl History {
    fn last(&self) -> &Spent {
        &self.sizes[self.sizes.len() - 1]
    }

    /// What a part of the work will cost at `rows`. What did not grow in the last step is start-up, and will not grow.
    fn cost_at(&self, rows: u64, is_quadratic: bool, part: impl Fn(&Spent) -> f64) -> f64 {
        let (last, step) = (part(self.last()), rows as f64 / self.last().rows as f64);
        let Some([before, _]) = self.sizes.last_chunk().filter(|[before, _]| part(before) > 0.0) else {
            return last * step.sqrt();
        };
        let last_step = self.last().rows as f64 / before.rows as f64;
        let power = (last / part(before)).log(last_step).clamp(if is_quadratic { 1.5 } else { 1.0 }, 2.0);
        let growing = ((last - part(before)) / (1.0 - last_step.powf(-power))).clamp(last / 4.0, last);
        last + growing * (step.powf(power) - 1.0)
    }
}

/// The strategies that go on to a size, each with its timed trials.
struct NextSize {
    rows: u64,
    active: Vec<(usize, u64)>,
}

/// The limits on time that a choice of size keeps to.
#[derive(Clone, Copy, PartialEq)]
enum Limits {
    EffortAndClock,
    Effort,
    None,
}

impl Sweep {
    fn is_custom(&self) -> bool {
        self.runner.job.job().is_users_own()
    }

    fn first_size(&self) -> u64 {
        match self.runner.job.job().only_reads() {
            _ if self.is_custom() => FIRST_CUSTOM_ROWS,
            true => FIRST_EXPORT_ROWS,
            false => FIRST_WRITING_ROWS,
        }
    }

    fn effort(&self) -> f64 {
        self.schedule.effort.max(self.schedule.max_time.unwrap_or_default()).as_secs_f64()
    }

    pub fn grow(&mut self, options: &RunOptions) -> Result<()> {
        let first = self.first_size();
        if let Some((total, _)) = self.own_size(4 * first)? {
            return self.run_at(&[total / 4, total / 2, total].map(|rows| rows.max(total.min(1))));
        }
        self.progress.set_length((self.effort() * 1e3) as u64);
        let mut history = History { sizes: Vec::new(), started: Instant::now() };
        let active = (0..self.strategies.len()).map(|index| (index, self.most_repeats())).collect();
        let mut next = Some(NextSize { rows: first, active });
        while let Some(NextSize { rows, active }) = next {
            history.sizes.push(self.step(rows, &active)?);
            self.progress.inc((history.last().in_all * 1e3) as u64);
            let candidates: Vec<_> = active
                .iter()
                .filter(|&&(index, _)| self.has_no_failure(index))
                .map(|&(index, _)| (index, Convergence::of(&self.results[index], options)))
                .collect();
            if let Err(limit) = self.runner.data.require_room(2 * rows) {
                self.progress.suspend(|| eprintln!("The sizes end here: {limit}."));
                break;
            }
            next = self.next_size(&candidates, &history, Limits::EffortAndClock)?;
            self.mark_cut_short(&candidates, &history, next.as_ref())?;
        }
        Ok(())
    }

    /// Marks the strategies that only the clock has stopped, or that have used up the effort with their memory unknown.
    fn mark_cut_short(
        &mut self,
        candidates: &[(usize, Convergence)],
        history: &History,
        next: Option<&NextSize>,
    ) -> Result<()> {
        for &(index, convergence) in candidates {
            let goes_on = |size: &NextSize| size.active.iter().any(|&(other, _)| other == index);
            // A built-in strategy has no surprise at larger sizes.
            let matters = |doubt: &Doubt| *doubt < Doubt::Chunk || !self.strategies[index].is_built_in();
            let Some(doubt) = convergence.doubt.filter(matters).filter(|_| !next.is_some_and(goes_on)) else {
                continue;
            };
            let limits = if doubt == Doubt::Memory { Limits::None } else { Limits::Effort };
            if self.next_size(candidates, history, limits)?.as_ref().is_some_and(goes_on) {
                self.results[index].cut_short = Some(format!(
                    "time ran out at {}, before it was known {doubt}; allow more with --max-time and --timeout",
                    units::rows(history.last().rows)
                ));
            }
        }
        Ok(())
    }

    /// None if no doubt is left that can be afforded.
    fn next_size(
        &self,
        candidates: &[(usize, Convergence)],
        history: &History,
        within: Limits,
    ) -> Result<Option<NextSize>> {
        let rows = history.last().rows;
        let most_rows =
            self.strategies.iter().map(|strategy| 16 * strategy.chunk * strategy.workers).fold(MOST_ROWS, u64::max);
        // Each size costs a custom job a new database and two start-ups, so it takes long steps while those are cheap.
        // A backfill has many strategies, and sizes under its chunk tell little.
        let is_short_of_chunk =
            self.runner.clauses.is_some() && self.strategies.iter().any(|strategy| strategy.chunk > rows);
        let steps: &[_] =
            if self.is_custom() || is_short_of_chunk { &[(4, worth(None)), (2, 1.0)] } else { &[(2, 1.0)] };
        for &(step, most_worth) in steps.iter().filter(|_| rows < most_rows) {
            let next = self.within_own_data(&[step * rows])?[0];
            let active = self.affordable(candidates, history, next, most_worth, within);
            let settles = |&(index, convergence): &(usize, Convergence)| {
                // A long step must not leave the time unknown.
                let is_enough = |repeats| step == 2 || repeats > 0 || convergence.has_time_forecast;
                convergence.doubt.is_some()
                    && active.iter().any(|&(other, repeats)| other == index && is_enough(repeats))
            };
            // Two sides are compared at one size, so neither goes on alone.
            let is_whole = self.runner.base.is_none() || active.len() == candidates.len();
            if next > rows && is_whole && candidates.iter().any(settles) && self.runner.data.require_room(next).is_ok()
            {
                return Ok(Some(NextSize { rows: next, active }));
            }
        }
        Ok(None)
    }

    fn affordable(
        &self,
        candidates: &[(usize, Convergence)],
        history: &History,
        rows: u64,
        most_worth: f64,
        within: Limits,
    ) -> Vec<(usize, u64)> {
        let last = history.last();
        let max_time = self.schedule.max_time.map_or(MOST_STRETCH * self.effort(), |limit| limit.as_secs_f64());
        let by_clock = (max_time - history.started.elapsed().as_secs_f64()) / last.slowdown;
        let spent: f64 = history.sizes.iter().map(|size| size.in_all).sum();
        let mut planned = history.cost_at(rows, false, |size| size.setting_up);
        let mut candidates = candidates.to_vec();
        // Those in doubt are served first, and among them the cheap ones.
        candidates.sort_by_key(|&(index, convergence)| {
            (
                convergence.doubt.is_none_or(|doubt| doubt == Doubt::Confirmation),
                (last.strategies[index].0 * 1e3) as u64,
            )
        });
        // Several strategies of a custom job are held against the first, so all go on as far as any is worth.
        let most_needed = candidates.iter().filter_map(|(_, convergence)| convergence.doubt).min();
        let effort = self.effort() * if self.is_custom() { worth(most_needed).min(most_worth) } else { 1.0 };
        let left = match within {
            Limits::EffortAndClock => (effort - spent).min(by_clock),
            Limits::Effort => effort - spent,
            Limits::None => f64::INFINITY,
        };
        let mut chosen = Vec::new();
        for &(index, convergence) in &candidates {
            let is_known = convergence.doubt.is_none_or(|doubt| doubt >= Doubt::Chunk) && convergence.has_time_forecast;
            let share = match is_known {
                _ if self.is_custom() => 1.0 / (candidates.len() - chosen.len()) as f64,
                true => SHARE_WHEN_KNOWN,
                false => SHARE_IN_DOUBT,
            };
            let allowed = share * (left - planned);
            if let Some((repeats, seconds)) = self.trials_at(rows, index, convergence, history, allowed, within) {
                planned += seconds;
                chosen.push((index, repeats));
            }
        }
        chosen.sort_unstable();
        chosen
    }

    /// The timed trials that a strategy gets at a size, and the seconds that the size will take it.
    ///
    /// One that is too slow to time goes on with its counting trial alone, which waits for no latency and no disk.
    fn trials_at(
        &self,
        rows: u64,
        index: usize,
        convergence: Convergence,
        history: &History,
        allowed: f64,
        within: Limits,
    ) -> Option<(u64, f64)> {
        let (result, limits) = (&self.results[index], self.runner.limits);
        let last = result.last_ok()?;
        let cost = |part: fn((f64, f64)) -> f64| {
            history.cost_at(rows, convergence.has_quadratic_work, |size| part(size.strategies[index]))
        };
        let (untimed, one_timed) = (cost(|spent| spent.0), cost(|spent| spent.1));
        let factor = untimed / history.last().strategies[index].0;
        let in_time = |seconds: Option<f64>| {
            seconds.is_some_and(|seconds| {
                within != Limits::EffortAndClock || seconds * factor < WITHIN_TIMEOUT * limits.time.as_secs_f64()
            })
        };
        let rss = last.known_rss()?;
        let before = result.ok_points().rev().nth(1).and_then(|point| Some((point.rows, point.known_rss()?)));
        let per_row = before.map_or(0.0, |(smaller, was)| (rss - was) / (last.rows - smaller) as f64);
        let in_memory = rss + per_row * ((rows - last.rows) as f64) < limits.memory as f64;
        if !in_memory || !in_time(last.counted_seconds) || untimed > allowed {
            return None;
        }
        let wanted = self.schedule.repeats.unwrap_or(repeats_for(one_timed)).min(self.most_repeats());
        let worth_timing =
            in_time(last.get(Metric::Time)) && (one_timed < LONG_TRIAL_SECONDS || !convergence.has_time_forecast);
        let repeats = if worth_timing { (((allowed - untimed) / one_timed) as u64).min(wanted) } else { 0 };
        let is_useful = convergence.doubt.is_some() || repeats == wanted || self.is_custom();
        is_useful.then_some((repeats, untimed + one_timed * repeats as f64))
    }
}
