//! Finds the lines of the user's code behind a strategy's statements and memory, in trials that feed no figure.

use rowgauge_io::error::Result;
use rowgauge_io::text::units;

use super::Sweep;
pub use crate::meter::lines::Wanted;
use crate::meter::lines::memory::{self, Observed};
use crate::meter::lines::source::Sources;
use crate::results::{Lines, Metric, Outcome, Point, Site, StrategyResult, Timeline};
use crate::trial::{Purpose, Trial};

/// A size is not used if its counting trial took longer, unless it is the smallest.
const LONGEST_SECONDS: f64 = 3.0;
/// Enough for several pages, and for a loop's calls to outnumber those at the start.
const LEAST_ROWS: u64 = 2500;
/// Enough to stand out from an allocator's steps.
const LEAST_GROWTH_BYTES: f64 = 16.0 * 1024.0 * 1024.0;
const LEAST_ROWS_FOR_MEMORY: u64 = 20_000;

/// The bytes that each row added between the largest size and an earlier one, by the best measure of them.
fn measured_growth(result: &StrategyResult) -> Option<f64> {
    let (large, small) = (result.last_ok()?, result.ok_points().rev().take(3).skip(1).last()?);
    let rise = |metric: Metric| Some((large.get(metric)? - small.get(metric)?) / (large.rows - small.rows) as f64);
    [Metric::Heap, Metric::LiveHeap, Metric::WorkingRss, Metric::Rss].into_iter().find_map(rise)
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
    let quick =
        result.ok_points().filter(|point| point.counted_seconds.is_some_and(|seconds| seconds < LONGEST_SECONDS));
    let large = quick.clone().find(is_enough).or(quick.last()).or(result.ok_points().next())?.rows;
    let small = result.ok_points().map(|point| point.rows).rfind(|&rows| 2 * rows <= large);
    Some([small.unwrap_or(large / 2), large])
}

fn peak(trial: &Trial) -> f64 {
    trial.figures.get(&Metric::Rss).copied().unwrap_or(0.0)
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

        let rise = |before: f64, after: f64| (after - before) / (large - small) as f64;
        let measured = measured_growth(&self.results[index]);
        if by_hook && small > 0 && collected.has_samples() {
            let smaller =
                self.explaining_trial(index, small, &Purpose::Explaining(Wanted { statements: false, memory: true }))?;
            if let Some((before, _)) = &smaller.collected {
                let total = measured.unwrap_or(rise(peak(&smaller), peak(&trial)));
                let [small, large] =
                    [(before, small), (&collected, large)].map(|(each, rows)| Observed::new(each, rows, &sources));
                lines.memory = memory::rank(&small, &large, total, &sources);
            }
        } else if wanted.memory && !by_hook && small > 0 {
            let [(before, small), (after, large)] = [self.sites(index, small)?, self.sites(index, large)?];
            lines.memory = memory::rank(&small, &large, rise(before, after), &sources);
        }

        let unmeasured = trial.activity.and_then(|sql| sql.not_measured);
        lines.not_found = if wanted.statements && lines.statements.is_empty() {
            let unknown = || "no one line of your code sent most calls of any statement".into();
            Some(collected.problem.or(unmeasured).unwrap_or_else(unknown))
        } else if wanted.memory && lines.memory.is_empty() {
            Some(collected.problem.unwrap_or_else(|| "no line of your code was seen to hold memory that grows".into()))
        } else {
            None
        };
        Ok(lines)
    }

    /// A Rust function's peak heap, and its lines' shares of that by dhat.
    fn sites(&mut self, index: usize, rows: u64) -> Result<(f64, Observed)> {
        let trial =
            self.explaining_trial(index, rows, &Purpose::Profiling(self.runner.folder.join("dhat-heap.json")))?;
        let profile = trial.profile.filter(|_| trial.outcome == Outcome::Ok).unwrap_or_default();
        let sites: Vec<Site> = profile.sites.into_iter().filter(|site| !site.in_sqlite).collect();
        Ok((profile.peak as f64, Observed::of_sites(&sites, rows, &Sources::here()?)))
    }

    fn explaining_trial(&mut self, index: usize, rows: u64, purpose: &Purpose) -> Result<Trial> {
        let (mut fixture, strategy) = (self.fixture(rows)?, &self.strategies[index]);
        self.progress.set_message(format!("{}: finding the lines of {}", units::rows(rows), strategy.name));
        self.runner.run(&mut fixture, strategy, purpose)
    }
}
