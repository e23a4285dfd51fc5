//! Finds the lines of the user's code behind a strategy's statements and memory, in trials that feed no figure.

use rowgauge_io::error::Result;
use rowgauge_io::text::units;

use super::Sweep;
pub use crate::meter::lines::Wanted;
use crate::meter::lines::memory::{self, Observed};
use crate::meter::lines::source::Sources;
use crate::results::{Figures, Lines, Metric, Point, StrategyResult, Timeline};
use crate::trial::{Purpose, Trial};

/// A size is not used if its counting trial took longer, unless it is the smallest.
const LONGEST_SECONDS: f64 = 3.0;
/// Enough for several pages, and for a loop's calls to outnumber those at the start.
const LEAST_ROWS: u64 = 2500;
/// Enough to stand out from an allocator's steps.
const LEAST_GROWTH_BYTES: f64 = 16.0 * 1024.0 * 1024.0;
const LEAST_ROWS_FOR_MEMORY: u64 = 20_000;

/// The bytes that each row adds between two sizes, by the best measure of them.
fn growth([(small, before), (large, after)]: [(u64, &Figures); 2]) -> Option<f64> {
    let rise = |metric: Metric| Some((after.get(&metric)? - before.get(&metric)?) / (large - small) as f64);
    [Metric::Heap, Metric::LiveHeap, Metric::WorkingRss, Metric::Rss].into_iter().find_map(rise)
}

fn measured_growth(result: &StrategyResult) -> Option<f64> {
    let points = [result.ok_points().rev().nth(2).or(result.ok_points().rev().nth(1))?, result.last_ok()?];
    growth(points.map(|point| (point.rows, &point.metrics)))
}

/// The smallest size that shows all that is wanted, and one before it.
fn sizes(result: &StrategyResult, wanted: Wanted) -> Option<[u64; 2]> {
    let statements =
        |point: &Point| point.sql.iter().flat_map(|sql| sql.statements.keys().cloned()).collect::<Vec<_>>();
    let (all, growth) = (statements(result.last_ok()?), measured_growth(result).unwrap_or(0.0));
    let is_enough = |point: &&Point| {
        let has_grown = point.rows >= LEAST_ROWS_FOR_MEMORY && growth * point.rows as f64 >= LEAST_GROWTH_BYTES;
        point.rows >= LEAST_ROWS && (has_grown || !wanted.memory) && (!wanted.statements || statements(point) == all)
    };
    let mut quick =
        result.ok_points().filter(|point| point.counted_seconds.is_some_and(|seconds| seconds < LONGEST_SECONDS));
    let large = quick.clone().find(is_enough).or(quick.next_back()).or(result.ok_points().next())?.rows;
    let small = result.ok_points().map(|point| point.rows).rfind(|&rows| 2 * rows <= large);
    Some([small.unwrap_or(large / 2), large])
}

impl Sweep {
    /// Fills in the strategy's `lines`.
    pub fn explain(&mut self, index: usize, wanted: Wanted) -> Result<()> {
        if let Some(sizes) = sizes(&self.results[index], wanted).filter(|_| wanted.statements || wanted.memory) {
            self.results[index].lines = Some(self.find_lines(index, wanted, sizes)?);
        }
        Ok(())
    }

    fn find_lines(&mut self, index: usize, wanted: Wanted, [small, large]: [u64; 2]) -> Result<Lines> {
        let (sources, mut lines) = (Sources::here()?, Lines::default());
        let is_swept = self.results[index].ok_points().count() > 2;
        let by_hook = wanted.memory && self.strategies[index].is_command();
        let mut trial =
            self.explaining_trial(index, large, &Purpose::Explaining(Wanted { memory: by_hook, ..wanted }))?;
        let Some((collected, started)) = trial.collected.take() else {
            let reason = format!("with rowgauge's hook in place, its trial ended as {}", trial.outcome);
            return Ok(Lines { not_found: Some(reason), ..lines });
        };
        (lines.statements, lines.frameworks) = (collected.places(&sources), collected.frameworks(&sources));
        let statements = collected.spans(trial.activity.as_ref(), started);
        lines.timeline = Some(Timeline { rows: large, rss: trial.timeline.clone(), statements });

        if wanted.memory && small > 0 && (!by_hook || collected.has_samples()) {
            let total = self.total_growth(index, small)?;
            let larger = if by_hook {
                Observed::new(&collected, large, &sources)
            } else {
                self.observe(index, large, &sources)?
            };
            lines.memory = memory::rank(&self.observe(index, small, &sources)?, &larger, total, &sources);
            // Two figures alone may differ by a runtime's garbage, and a loop is named on no other ground.
            lines.memory.retain(|line| {
                line.is_exact || is_swept || line.bytes_per_row * (large - small) as f64 >= LEAST_GROWTH_BYTES
            });
        }

        let unmeasured = trial.activity.and_then(|sql| sql.not_measured);
        lines.not_found = if wanted.statements && lines.statements.is_empty() {
            let unknown = || "no one line of your code sent most calls of any statement".into();
            Some(collected.problem.or(unmeasured).unwrap_or_else(unknown))
        } else if wanted.memory && lines.memory.is_empty() {
            // Without a sweep, nothing says that its memory grows at all.
            collected.problem.or(is_swept.then(|| "no line of your code was seen to hold the memory that grows".into()))
        } else {
            None
        };
        Ok(lines)
    }

    /// What each row adds to the whole job. Where only one size was measured, `small` is measured for this.
    fn total_growth(&mut self, index: usize, small: u64) -> Result<f64> {
        if let Some(bytes) = measured_growth(&self.results[index]) {
            return Ok(bytes);
        }
        let before = self.explaining_trial(index, small, &Purpose::Counting)?.figures;
        let large = self.results[index].last_ok();
        Ok(large.and_then(|large| growth([(small, &before), (large.rows, &large.metrics)])).unwrap_or(0.0))
    }

    /// A command's memory is seen by its hook, and a Rust function's by dhat.
    fn observe(&mut self, index: usize, rows: u64, sources: &Sources) -> Result<Observed> {
        let purpose = match self.strategies[index].is_command() {
            true => Purpose::Explaining(Wanted { statements: false, memory: true }),
            false => Purpose::Profiling(self.runner.folder.join("dhat-heap.json")),
        };
        Ok(match self.explaining_trial(index, rows, &purpose)? {
            Trial { collected: Some((collected, _)), .. } => Observed::new(&collected, rows, sources),
            Trial { profile, .. } => Observed::of_sites(&profile.unwrap_or_default().sites, rows, sources),
        })
    }

    fn explaining_trial(&mut self, index: usize, rows: u64, purpose: &Purpose) -> Result<Trial> {
        self.with_fixture(rows, |sweep, fixture| {
            let strategy = &sweep.strategies[index];
            sweep.progress.set_message(format!("{}: finding the lines of {}", units::rows(rows), strategy.name));
            sweep.runner.run(fixture, strategy, purpose)
        })
    }
}
