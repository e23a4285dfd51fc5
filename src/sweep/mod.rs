//! Orders the trials of a sweep, and gathers what they measure.

mod call_sites;
mod confirm;
#[allow(dead_code)]
mod explain;
mod prove_index;
mod sizes;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use rowgauge_io::error::{Error, Result, refuse};
use rowgauge_io::text::units;

#[allow(unused_imports)]
pub use self::explain::Wanted;
use crate::job::{Need, Strategy};
use crate::results::{Destination, Figures, Metric, Outcome, Point, StrategyResult, median};
use crate::trial::{Fixture, Purpose, Runner, Trial};

/// What a sweep is to do at each size.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// Timed trials. None adapts their number to how long one takes.
    pub repeats: Option<u64>,
    pub churn: bool,
    pub max_time: Duration,
}

pub struct Sweep {
    pub runner: Runner,
    pub strategies: Vec<Strategy>,
    pub results: Vec<StrategyResult>,
    /// The only sizes to run a strategy at, by its name, where a baseline fixes them.
    pub fixed_sizes: BTreeMap<String, Vec<u64>>,
    schedule: Schedule,
    progress: ProgressBar,
    /// Each size that has been set up, and the rows that it really had.
    sizes_set_up: Vec<(u64, u64)>,
    /// The size at which call sites are still to be found.
    call_sites_at: Option<u64>,
}

/// The wall-clock seconds that one size took.
#[derive(Clone, Default)]
struct Spent {
    setting_up: f64,
    /// For each strategy: in all, and on one trial with its reset and verification.
    strategies: Vec<(f64, f64)>,
}

impl Sweep {
    pub fn new(runner: Runner, strategies: Vec<Strategy>, schedule: Schedule, progress: ProgressBar) -> Sweep {
        let result = |strategy: &Strategy| StrategyResult {
            name: strategy.name.clone(),
            does: strategy.does.clone(),
            choose: strategy.choose.to_owned(),
            destination: strategy.destination,
            chunk: strategy.needs(Need::Chunk).then_some(strategy.chunk),
            workers: strategy.needs(Need::Workers).then_some(strategy.workers),
            warm: strategy.warm,
            uses_redis: strategy.needs(Need::Redis),
            is_serial_reference: runner.job.job().serial_strategy() == Some(strategy.name.as_str()),
            ..StrategyResult::default()
        };
        Sweep {
            results: strategies.iter().map(result).collect(),
            runner,
            strategies,
            schedule,
            progress,
            fixed_sizes: BTreeMap::new(),
            sizes_set_up: Vec::new(),
            call_sites_at: None,
        }
    }

    /// Whether no trial of this strategy has gone wrong.
    fn has_no_failure(&self, index: usize) -> bool {
        self.results[index].outcome() == Outcome::Ok
    }

    pub fn is_due(&self, index: usize, rows: u64) -> bool {
        self.has_no_failure(index)
            && self.fixed_sizes.get(&self.strategies[index].name).is_none_or(|own| own.contains(&rows))
    }

    /// Forgets the strategies that no trial was run for.
    pub fn drop_unmeasured(&mut self) {
        let mut results = self.results.iter();
        self.strategies.retain(|_| results.next().is_some_and(|result| !result.points.is_empty()));
        self.results.retain(|result| !result.points.is_empty());
    }

    pub fn fixture(&mut self, rows: u64) -> Result<Fixture> {
        let size = units::rows(rows);
        self.progress.set_message(format!("{size}: setting up"));
        let fixture = Fixture::new(&self.runner, rows, &mut |share| {
            self.progress.set_message(format!("{size}: seeding, {:.0}%", share * 100.0))
        })?;
        let found = fixture.data_rows;
        if let Some((smaller, _)) =
            self.sizes_set_up.iter().find(|&&(smaller, had)| 2 * smaller <= rows && found <= had)
        {
            refuse!(
                "the data does not grow: it has {found} rows at size {rows}, and no fewer at size {smaller}, so everything would look flat"
            );
        }
        self.sizes_set_up.push((rows, found));
        Ok(fixture)
    }

    /// Why a strategy cannot run on this data, if it cannot.
    fn obstacle(&self, fixture: &Fixture, index: usize) -> Result<Option<String>> {
        let (strategy, name) = (&self.strategies[index], self.runner.job);
        let needs_right_result =
            strategy.is_built_in() || self.runner.verify.is_none() || strategy.destination == Destination::File;
        if !fixture.is_known && needs_right_result && !name.job().is_users_own() {
            if name.job().schema().is_empty() {
                refuse!("{} needs a source; name one with --table or --query", strategy.base_name);
            }
            refuse!(
                "the right result of `{name}` is known only on tables like those of the dataset `{}`; on others, bring a --command or a function, with --verify",
                name.job().default_dataset()
            );
        }
        if strategy.needs(Need::Redis) && self.runner.redis.is_none() {
            return Ok(Some("it needs a Redis server: add --redis redis://localhost:6379".into()));
        }
        Ok(fixture.source.as_ref().and_then(|source| strategy.unfit_for(source)).map(str::to_owned))
    }

    /// Runs one trial and records it. Returns its seconds if it went well.
    pub fn trial(&mut self, fixture: &mut Fixture, index: usize, purpose: &Purpose) -> Result<Option<f64>> {
        let (strategy, job, rows) = (&self.strategies[index], self.runner.job.job(), fixture.rows);
        self.progress.set_message(format!("{}: {}", units::rows(rows), strategy.name));
        let mut trial = match self.obstacle(fixture, index)? {
            Some(reason) => Trial::ended(Outcome::NotRun, reason),
            None => self.runner.run(fixture, strategy, purpose)?,
        };
        let seconds = trial.figures.get(&Metric::Time).copied().filter(|_| trial.outcome == Outcome::Ok);
        let result = &mut self.results[index];
        if result.points.last().is_none_or(|point| point.rows != rows) {
            result.points.push(Point { rows, fits_cache: fixture.fits_cache(strategy.workers), ..Point::default() });
        }
        let (point, earlier) = result.points.split_last_mut().expect("pushed above");
        result.profile = trial.profile.or(result.profile.take());
        point.digest = trial.digest.or(point.digest.take());
        let new: Vec<_> = trial.left_out.into_iter().filter(|part| !result.left_out.contains(part)).collect();
        result.left_out.extend(new);
        if purpose.is_counting() {
            (point.sql, point.delivered) = (trial.activity, trial.delivered);
        }
        if trial.outcome != Outcome::Ok {
            (point.outcome, point.detail, point.evidence) = (trial.outcome, trial.detail, trial.evidence);
            // Figures of a wrong or unfinished job would only invite comparison.
            (point.metrics, point.samples, point.timeline) = Default::default();
            return Ok(None);
        }
        match purpose {
            Purpose::Timing => {
                add_samples(point, trial.figures, fixture.handled_rows(job));
                if trial.timeline.len() > point.timeline.len() / 2 && seconds == point.get(Metric::Time)
                    || point.timeline.is_empty()
                {
                    point.timeline = trial.timeline;
                }
                earlier.iter_mut().for_each(|point| point.timeline.clear());
            }
            Purpose::Counting | Purpose::CountingByDhat => {
                // Its RSS stands until a timed trial replaces it. dhat's own memory would be in it.
                trial.figures.retain(|&metric, _| {
                    !matches!(metric, Metric::Time | Metric::Cpu)
                        && (metric != Metric::Rss || *purpose == Purpose::Counting)
                });
                point.metrics.extend(trial.figures);
                point.counted_seconds = seconds;
                (result.work_unit, result.sql) = (trial.work_unit, trial.sql);
            }
            Purpose::Churn(_) => point.churn = trial.churn,
            Purpose::Profiling(_) => point.counted_seconds = seconds,
        }
        Ok(seconds)
    }

    /// Runs these strategies at one size. They take turns, so that a drift in the machine's speed falls on all alike.
    fn measure(&mut self, rows: u64, active: &[(usize, u64)]) -> Result<Spent> {
        let started = Instant::now();
        let fixture = self.fixture(rows);
        let mut spent =
            Spent { setting_up: started.elapsed().as_secs_f64(), strategies: vec![(0.0, 0.0); self.strategies.len()] };
        let mut fixture = match fixture {
            // Reading the right result is the least that any strategy does.
            Err(Error::TimedOut(detail)) => {
                let point =
                    Point { rows, outcome: Outcome::Timeout, detail: Some(detail.to_string()), ..Point::default() };
                active.iter().for_each(|&(index, _)| self.results[index].points.push(point.clone()));
                return Ok(spent);
            }
            fixture => fixture?,
        };
        let mut active = active.to_vec();
        // A command that ignores its database is found out on its first trial, before anything else has been spent.
        active.sort_by_key(|&(index, _)| !self.strategies[index].is_command() && !self.runner.has_reference);
        let rounds = active.iter().map(|&(_, repeats)| repeats).max().unwrap_or(0);
        for round in 0..=rounds + u64::from(self.schedule.churn) {
            for &(index, repeats) in &active {
                let time = self.results[index].points.last().and_then(|point| point.get(Metric::Time));
                let purpose = match round {
                    _ if !self.has_no_failure(index) => continue,
                    0 => Purpose::Counting,
                    _ if repeats == 0 => continue,
                    _ if round > rounds => Purpose::Churn(time.unwrap_or(0.0)),
                    _ if round
                        > repeats
                            .min(self.schedule.repeats.unwrap_or_else(|| sizes::repeats_for(time.unwrap_or(0.0)))) =>
                    {
                        continue;
                    }
                    _ => Purpose::Timing,
                };
                let started = Instant::now();
                self.trial(&mut fixture, index, &purpose)?;
                let seconds = started.elapsed().as_secs_f64();
                spent.strategies[index] = (
                    spent.strategies[index].0 + seconds,
                    if purpose == Purpose::Timing { seconds } else { spent.strategies[index].1 },
                );
            }
            if round > 0 {
                active.rotate_left(1);
            }
        }
        self.find_call_sites(&mut fixture)?;
        Ok(spent)
    }

    /// Runs every strategy at the sizes that it has, or else at these.
    pub fn run_at(&mut self, sizes: &[u64]) -> Result<()> {
        let sizes = self.within_own_data(sizes)?;
        self.progress.set_length(sizes.iter().sum());
        for rows in sizes {
            let active: Vec<_> = (0..self.strategies.len())
                .filter(|&index| self.is_due(index, rows))
                .map(|index| (index, self.most_repeats()))
                .collect();
            if !active.is_empty() {
                self.measure(rows, &active)?;
            }
            self.progress.inc(rows);
        }
        Ok(())
    }

    fn most_repeats(&self) -> u64 {
        self.schedule.repeats.unwrap_or(sizes::repeats_for(0.0))
    }

    fn own_size(&self, at_most: u64) -> Result<Option<(u64, bool)>> {
        self.runner.data.own().map_or(Ok(None), |own| own.size(at_most))
    }

    /// The user's own source has no more rows than it has, and may have only its one size.
    pub fn within_own_data(&self, sizes: &[u64]) -> Result<Vec<u64>> {
        let mut sizes = sizes.to_vec();
        sizes.sort_unstable();
        if let Some((total, bounded)) = self.own_size(sizes.last().copied().unwrap_or(0))? {
            sizes.iter_mut().for_each(|rows| *rows = if bounded { total.min(*rows) } else { total });
        }
        sizes.dedup();
        Ok(sizes)
    }

    /// Runs trials whose points are returned, and not added to the sweep's own.
    fn apart(&mut self, trials: impl FnOnce(&mut Sweep) -> Result<()>) -> Result<Vec<StrategyResult>> {
        let blank = self
            .results
            .iter()
            .map(|result| StrategyResult { points: Vec::new(), confirmed: None, ..result.clone() })
            .collect();
        let own = std::mem::replace(&mut self.results, blank);
        let done = trials(self);
        let apart = std::mem::replace(&mut self.results, own);
        done.map(|()| apart)
    }
}

fn add_samples(point: &mut Point, figures: Figures, handled_rows: u64) {
    for (metric, value) in figures {
        let samples = point.samples.entry(metric).or_default();
        samples.push(value);
        point.metrics.insert(metric, median(&mut samples.clone()));
    }
    point.metrics.extend(point.get(Metric::Time).map(|seconds| (Metric::RowsPerSecond, handled_rows as f64 / seconds)));
}
