//! Orders the trials of a sweep, and gathers what they measure.

mod call_sites;
mod confirm;
mod explain;
mod plans;
mod prove_index;
mod record;
mod script;
mod sizes;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use rowgauge_io::db::backfill::Form;
use rowgauge_io::error::{Error, Result, refuse};
use rowgauge_io::text::units;

pub use self::explain::Wanted;
use crate::job::{JobName, Need, Strategy};
use crate::meter::machine;
use crate::meter::process::cpu_seconds;
use crate::results::{Metric, Outcome, Point, StrategyResult};
use crate::trial::{Fixture, Purpose, Runner};

/// A machine is busy if a program takes this many times as long to compute.
const BUSY: f64 = 1.5;

/// What a sweep is to do at each size.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// Timed trials. None adapts their number to how long one takes.
    pub repeats: Option<u64>,
    pub churn: bool,
    /// How long it may choose larger sizes on a quiet machine.
    pub effort: Duration,
    /// How long it may do so by the clock, if the user has said.
    pub max_time: Option<Duration>,
    /// The timeout, unless the user has set one. It is stretched on a busy machine.
    pub usual_timeout: Option<Duration>,
}

pub struct Sweep {
    /// The data that was last used. It comes first, to be dropped before the runner's folder.
    pub last_fixture: Option<Fixture>,
    pub runner: Runner,
    pub strategies: Vec<Strategy>,
    pub results: Vec<StrategyResult>,
    /// The only sizes to run a strategy at, by its name, where a baseline fixes them.
    pub fixed_sizes: BTreeMap<String, Vec<u64>>,
    schedule: Schedule,
    /// Whether to print a line for each size, where no progress bar can be shown.
    pub prints_sizes: bool,
    /// Whether trials get the plans of large tables.
    plans_as_large: bool,
    /// The strategies, and statements of theirs, whose plans have been checked.
    plans_checked: BTreeSet<(usize, String)>,
    /// The strategies that have done the user's backfill in several chunks.
    has_run_in_chunks: BTreeSet<usize>,
    /// For each form of a backfill's loop that has been tried, what was wrong with it.
    script_faults: BTreeMap<Form, Option<String>>,
    progress: ProgressBar,
    /// Each size that has been set up, and the rows that it really had.
    sizes_set_up: Vec<(u64, u64)>,
    /// The size at which call sites are still to be found.
    call_sites_at: Option<u64>,
}

/// The seconds that one size would have taken on a quiet machine.
#[derive(Clone, Default)]
struct Spent {
    rows: u64,
    in_all: f64,
    setting_up: f64,
    /// For each strategy: its trials but for the timed ones, and one timed trial. Resetting and verifying are included.
    strategies: Vec<(f64, f64)>,
    /// How many times as long it really took.
    slowdown: f64,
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
            is_users_own: !strategy.is_built_in(),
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
            last_fixture: None,
            prints_sizes: false,
            plans_as_large: false,
            plans_checked: BTreeSet::new(),
            has_run_in_chunks: BTreeSet::new(),
            script_faults: BTreeMap::new(),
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
        // All sizes of an import share one input file.
        self.last_fixture.take_if(|_| self.runner.job == JobName::Import);
        let mut fixture = Fixture::new(&self.runner, rows, &mut |share| {
            self.progress.set_message(format!("{size}: seeding, {:.0}%", share * 100.0))
        })?;
        fixture.plans_as_large = self.plans_as_large.then_some(true);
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

    /// Works on the data of a size that has been measured. The last that was used is kept, since the next may be the same.
    pub fn with_fixture<T>(
        &mut self,
        rows: u64,
        work: impl FnOnce(&mut Sweep, &mut Fixture) -> Result<T>,
    ) -> Result<T> {
        let kept = self.last_fixture.take().filter(|fixture| fixture.rows == rows);
        let mut fixture = kept.map_or_else(|| self.fixture(rows), Ok)?;
        let done = work(self, &mut fixture);
        self.last_fixture = Some(fixture);
        done
    }

    /// Measures one more size of the sweep, and keeps its data.
    fn step(&mut self, rows: u64, active: &[(usize, u64)]) -> Result<Spent> {
        self.last_fixture = None;
        let (spent, fixture) = self.measure(rows, active)?;
        self.last_fixture = fixture;
        if self.prints_sizes {
            eprintln!("Measured {} in {}", units::rows(rows), units::seconds(spent.in_all * spent.slowdown));
        }
        Ok(match self.check_plans(active)? {
            Some(again) => Spent { in_all: spent.in_all + again.in_all, ..again },
            None => spent,
        })
    }

    /// Runs these strategies at one size, and notes how busy the machine was meanwhile.
    fn measure(&mut self, rows: u64, active: &[(usize, u64)]) -> Result<(Spent, Option<Fixture>)> {
        let (started, cpu_before, slowdown_before) = (Instant::now(), cpu_seconds(), machine::slowdown());
        if let Some(timeout) = self.schedule.usual_timeout.filter(|_| slowdown_before > BUSY) {
            self.runner.limits.time = self.runner.limits.time.max(timeout.mul_f64(most_stretch(slowdown_before)));
        }
        let fixture = self.fixture(rows);
        let setting_up = started.elapsed().as_secs_f64();
        let (seconds, fixture) = match fixture {
            // Reading the right result is the least that any strategy does.
            Err(Error::TimedOut(detail)) => {
                let point =
                    Point { rows, outcome: Outcome::Timeout, detail: Some(detail.to_string()), ..Point::default() };
                active.iter().for_each(|&(index, _)| self.results[index].points.push(point.clone()));
                (vec![(0.0, 0.0); self.strategies.len()], None)
            }
            fixture => {
                let mut fixture = fixture?;
                (self.take_turns(&mut fixture, active)?, Some(fixture))
            }
        };
        let busy = Some((slowdown_before * machine::slowdown()).sqrt()).filter(|&slowdown| slowdown > BUSY);
        let points = self.results.iter_mut().filter_map(|result| result.points.last_mut());
        points.filter(|point| point.rows == rows).for_each(|point| point.slowdown = busy);
        // Our own CPU time is exact under any load. The server's, and what was spent waiting, can only be estimated,
        // and the estimate errs on the cheap side, so that load does not end a sweep sooner.
        let wall = started.elapsed().as_secs_f64();
        let slowdown = busy.map_or(1.0, |busy| most_stretch(busy).min(wall / (cpu_seconds() - cpu_before)).max(1.0));
        let strategies = seconds.iter().map(|(untimed, timed)| (untimed / slowdown, timed / slowdown)).collect();
        Ok((Spent { rows, in_all: wall / slowdown, setting_up: setting_up / slowdown, strategies, slowdown }, fixture))
    }

    /// Counting comes first. The strategies take turns, so that a drift in the machine's speed falls on all alike.
    fn take_turns(&mut self, fixture: &mut Fixture, active: &[(usize, u64)]) -> Result<Vec<(f64, f64)>> {
        let mut spent = vec![(0.0, 0.0); self.strategies.len()];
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
                self.trial(fixture, index, &purpose)?;
                let (seconds, (untimed, timed)) = (started.elapsed().as_secs_f64(), &mut spent[index]);
                if purpose == Purpose::Timing { *timed = seconds } else { *untimed += seconds }
            }
            if round > 0 {
                active.rotate_left(1);
            }
        }
        self.find_call_sites(fixture)?;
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
                self.step(rows, &active)?;
            }
            self.progress.inc(rows);
        }
        Ok(())
    }

    /// Growth takes three sizes, so to two of them this adds half the smaller.
    pub fn add_third_size(&mut self, sizes: &mut Vec<u64>) {
        let third = |sizes: &[u64]| {
            let distinct: BTreeSet<_> = sizes.iter().collect();
            distinct.first().filter(|_| distinct.len() == 2).map(|&smaller| smaller / 2).filter(|&rows| rows > 0)
        };
        if self.fixed_sizes.is_empty() {
            sizes.extend(third(sizes));
        }
        for own in self.fixed_sizes.values_mut() {
            let added = third(own);
            own.extend(added);
            sizes.extend(added);
        }
    }

    fn most_repeats(&self) -> u64 {
        // Each trial of a backfill takes a new copy of the data.
        self.schedule.repeats.unwrap_or(if self.runner.clauses.is_some() { 3 } else { sizes::repeats_for(0.0) })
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

/// How many times as long a job may take on a busy machine. One that waits for a server also queues after each answer.
fn most_stretch(slowdown: f64) -> f64 {
    const MOST_QUEUEING: f64 = 4.0;
    slowdown * slowdown.min(MOST_QUEUEING)
}
