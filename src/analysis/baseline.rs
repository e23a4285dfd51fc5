//! A small, diffable record of the steady metrics, and the checks against it.

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use rowgauge_io::error::{Error, Result, refuse};
use rowgauge_io::files::stored;
use rowgauge_io::text::units;
use serde::{Deserialize, Serialize};

use super::baseline_statements::RecordedStatements;
use super::gate::{self, check};
use crate::results::{Check, Figures, Growth, Metric, Results, Status, StrategyResult, WorkUnit, serialize_figures};

const FORMAT: u32 = 1;
/// As many as growth is judged on.
pub const SIZES_KEPT: usize = 4;

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    format: u32,
    job: String,
    engine: String,
    data: String,
    pub strategies: BTreeMap<String, Recorded>,
}

#[derive(Serialize, Deserialize)]
pub struct Recorded {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    work_unit: Option<WorkUnit>,
    growth: BTreeMap<Metric, Growth>,
    pub points: Vec<RecordedPoint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sql: Option<RecordedStatements>,
}

#[derive(Serialize, Deserialize)]
pub struct RecordedPoint {
    pub rows: u64,
    digest: Option<String>,
    #[serde(serialize_with = "serialize_figures")]
    metrics: Figures,
}

/// `heap=5%`: how far a metric may rise above its baseline.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance(Metric, f64);

impl FromStr for Tolerance {
    type Err = Error;

    fn from_str(text: &str) -> Result<Tolerance> {
        let percent = |text: &str| {
            text.trim().strip_suffix('%')?.trim().parse::<f64>().ok().filter(|percent| (0.0..1e6).contains(percent))
        };
        let Some((metric, Some(percent))) = text.split_once('=').map(|(metric, rise)| (metric, percent(rise))) else {
            refuse!("write it as METRIC=PERCENT, such as heap=5%");
        };
        match metric.parse::<Metric>()? {
            metric if metric.tolerance().is_some() => Ok(Tolerance(metric, percent / 100.0)),
            metric => refuse!("{metric} is too unsteady for a baseline; for time, see --time-ratio"),
        }
    }
}

impl Baseline {
    pub fn load(path: &Path) -> Result<Baseline> {
        if !path.exists() {
            refuse!("there is no baseline at {}; make one with --save-baseline", path.display());
        }
        let baseline: Baseline = stored::read_json(path, "baseline", FORMAT)?;
        let hollow = |recorded: &Recorded| {
            recorded.points.is_empty() || recorded.points.iter().any(|point| point.metrics.is_empty())
        };
        if baseline.strategies.is_empty() || baseline.strategies.values().any(hollow) {
            refuse!("{}: this baseline is damaged: it lacks figures to check against", path.display());
        }
        Ok(baseline)
    }

    pub fn of(results: &Results) -> Baseline {
        let steady = |metric: &Metric| metric.tolerance().is_some();
        let record = |strategy: &StrategyResult| {
            let mut strategy = strategy.clone();
            strategy.points.drain(..strategy.points.len().saturating_sub(SIZES_KEPT));
            // Judged as a later run will judge it: on these sizes alone.
            let mut growth = super::metrics::Models::fit(&strategy).growth();
            growth.retain(|metric, growth| {
                steady(metric) && *growth != Growth::Unclear && !matches!(metric, Metric::Allocations)
            });
            let points = strategy.ok_points().map(|point| RecordedPoint {
                rows: point.rows,
                digest: point.digest.clone(),
                metrics: point
                    .metrics
                    .iter()
                    .filter(|(metric, _)| steady(metric))
                    .map(|(&metric, value)| (metric, value.round()))
                    .collect(),
            });
            let sql = RecordedStatements::of(&strategy);
            (strategy.name.clone(), Recorded { work_unit: strategy.work_unit, growth, points: points.collect(), sql })
        };
        Baseline {
            format: FORMAT,
            job: results.job.clone(),
            engine: results.options.engine.clone(),
            data: results.options.data.clone(),
            strategies: results.strategies.iter().map(record).collect(),
        }
    }

    pub fn has_growth(&self) -> bool {
        self.strategies.values().any(|recorded| !recorded.growth.is_empty())
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        stored::write_json(path, self)
    }

    /// Refuses a run that this baseline says nothing about.
    pub fn require_match(&self, job: &str, engine: &str, data: &str) -> Result<()> {
        if [job, engine, data] != [&self.job, &self.engine, &self.data] {
            refuse!(
                "the baseline is for {} of {} on {}, and this is {job} of {data} on {engine}",
                self.job,
                self.data,
                self.engine
            );
        }
        Ok(())
    }

    pub fn check(&self, results: &Results, tolerances: &[Tolerance]) -> Vec<Check> {
        let mut checks = Vec::new();
        for (name, recorded) in &self.strategies {
            match results.strategy(name) {
                None => checks.push(check(name, "presence", Status::Failed, "it is in the baseline, and was not run")),
                Some(strategy) => checks.extend(recorded.check(strategy, tolerances, results.options.on_server)),
            }
        }
        let new = results.strategies.iter().filter(|strategy| !self.strategies.contains_key(&strategy.name));
        checks.extend(new.map(|strategy| {
            check(&strategy.name, "presence", Status::Undecided, "it is not in the baseline; save a new one")
        }));
        checks
    }
}

impl Recorded {
    fn check(&self, strategy: &StrategyResult, tolerances: &[Tolerance], on_server: bool) -> Vec<Check> {
        let name = &strategy.name;
        let mut checks: Vec<_> =
            self.growth.iter().map(|(&metric, &was)| gate::growth(strategy, metric, was, "was")).collect();
        checks.extend(self.sql.iter().flat_map(|sql| sql.check(strategy, |_| false)));
        if self.work_unit.is_some() && strategy.work_unit.is_some() && self.work_unit != strategy.work_unit {
            checks.push(check(
                name,
                "db_work",
                Status::Undecided,
                "it is counted in another unit than in the baseline; save a new one",
            ));
        }
        for was in &self.points {
            let rows = units::rows(was.rows);
            let Some(now) = strategy.ok_points().find(|point| point.rows == was.rows) else {
                checks.push(check(
                    name,
                    format!("result at {rows}"),
                    Status::Undecided,
                    "it did not finish at this size",
                ));
                continue;
            };
            if was.digest != now.digest {
                checks.push(check(
                    name,
                    format!("data at {rows}"),
                    Status::Undecided,
                    "the rows differ from the baseline's; save a new one",
                ));
            }
            for (&metric, &before) in &was.metrics {
                let judgement = check_rise(strategy, metric, (before, now.get(metric)), tolerances, on_server, 0.0);
                checks.push(gate::metric_check(name, metric, &format!("at {rows}"), judgement));
            }
        }
        checks
    }
}

/// Holds a figure against what it was. Unless a tolerance is given, it may also rise by `slack`.
pub(super) fn check_rise(
    strategy: &StrategyResult,
    metric: Metric,
    (before, after): (f64, Option<f64>),
    tolerances: &[Tolerance],
    on_server: bool,
    slack: f64,
) -> (Status, String) {
    let given = tolerances.iter().filter(|tolerance| tolerance.0 == metric).map(|tolerance| tolerance.1);
    let usual = (before * metric.tolerance().unwrap_or(0.0)).max(jitter(metric, before, strategy, on_server));
    let allowed = given.reduce(f64::max).map_or(usual.max(slack), |share| before * share);
    let Some(after) = after else {
        return (Status::Undecided, format!("was {}, and is no longer measured", metric.format(before)));
    };
    let rise = match after / before {
        factor @ 3.0.. => format!("{}x", units::figure(factor)),
        factor => format!("{:+.1}%, allowed +{}%", (factor - 1.0) * 100.0, units::figure(allowed / before * 100.0)),
    };
    let message = format!("was {}, now {} ({rise})", metric.format(before), metric.format(after));
    (if after <= before + allowed { Status::Passed } else { Status::Failed }, message)
}

/// What unchanged code varies by where timing has a say: how data arrives from a socket, and how threads overlap.
fn jitter(metric: Metric, value: f64, strategy: &StrategyResult, on_server: bool) -> f64 {
    let parallel = strategy.workers > Some(1);
    match metric {
        Metric::Heap | Metric::Rss | Metric::Allocations if parallel => 0.35 * value,
        Metric::Statements | Metric::RoundTrips | Metric::DbWork if parallel => 0.1 * value + 8.0,
        Metric::Heap if on_server => 64.0 * 1024.0,
        Metric::Allocations if on_server => 0.15 * value + 50.0,
        Metric::RoundTrips => 3.0,
        _ => 0.0,
    }
}
