//! One strategy over all sizes, and what is concluded of it.

use std::collections::BTreeMap;

use rowgauge_io::error::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{
    Churn, Destination, Finding, FindingKind, Growth, HeapLimit, IndexProof, Lines, Metric, Outcome, Point, Statement,
    WorkUnit,
};

/// One strategy over all sizes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StrategyResult {
    /// Its name, with the chunk size or worker count where several were compared.
    pub name: String,
    /// What it does, or the command that it is.
    #[serde(default)]
    pub does: String,
    /// When to choose it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub choose: String,
    /// Of a backfill: the statements that do the same, for a migration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    /// Where its rows go.
    #[serde(default)]
    pub destination: Destination,
    /// Its rows per chunk, if it works in chunks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chunk: Option<u64>,
    /// Its number of workers, if it splits the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workers: Option<u64>,
    /// Whether it starts with its cache filled. Such a strategy is shown, and never picked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub warm: bool,
    /// Whether it is a user's command or function, and not built in.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_users_own: bool,
    /// Why it was not run at the sizes that it needed, if a limit on time stopped it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_short: Option<String>,
    /// Whether the planner was made to use the indexes that it would use on large tables.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub planned_as_large: bool,
    #[serde(skip)]
    pub(crate) uses_redis: bool,
    /// Whether speed-ups are relative to it, for a parallel strategy that was not run with one worker.
    #[serde(skip)]
    pub(crate) is_serial_reference: bool,
    /// What `db_work` counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work_unit: Option<WorkUnit>,
    /// The texts of its first few `statements`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sql: Vec<String>,
    /// Its causes of trouble at scale, the costliest first.
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// The kinds of finding that could not be ruled out, each with the reason.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub undecided: BTreeMap<FindingKind, String>,
    /// Why its figures say nothing of production, if it did no more work on more rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown_nothing: Option<String>,
    /// Its statements at the largest size, the slowest first.
    #[serde(default)]
    pub statements: Vec<Statement>,
    /// The indexes that ended a scan, by the statement.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub index_proofs: BTreeMap<String, IndexProof>,
    /// What was not compared with the reference, since two runs of that differ in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    /// One entry for each size, smallest first.
    pub points: Vec<Point>,
    /// How each metric grows.
    #[serde(default)]
    pub growth: BTreeMap<Metric, Growth>,
    /// Each classed metric at the forecast size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,
    /// The fixed cost and the cost per row of each metric that is flat or linear.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub costs: BTreeMap<Metric, Cost>,
    /// The rows at which its RSS passes the budget.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outgrows_budget_at: Option<u64>,
    /// Present if it walks a table whose rows are not stored in the order of its key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scattering: Option<Scattering>,
    /// How near it comes to the heap limit of the JVM or Node. Absent if its live heap does not grow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap_limit: Option<HeapLimit>,
    /// A real run at the forecast size, which the forecast did not see.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confirmed: Option<Point>,
    /// Where its heap went.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    /// The lines of the user's code behind its statements and its memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lines: Option<Lines>,
}

/// Metrics at a size that was not run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Forecast {
    /// The size.
    pub rows: u64,
    /// Each metric whose growth is known.
    pub metrics: BTreeMap<Metric, Estimate>,
}

/// A forecast figure and its range.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The likeliest figure.
    pub value: f64,
    /// The low end of the range.
    pub low: f64,
    /// The high end of the range.
    pub high: f64,
}

/// A metric as a straight line.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cost {
    /// What it costs whatever the size: an interpreter, a connection, a full cache.
    pub fixed: f64,
    /// What each row adds.
    pub per_row: f64,
}

/// One trial under dhat.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    /// The size.
    pub rows: u64,
    /// The peak heap by dhat's count.
    pub peak: u64,
    /// The peak heap by rowgauge's own count, in the same trial.
    pub counted_peak: u64,
    /// The call sites that matter, the largest at the peak first.
    pub sites: Vec<Site>,
}

/// A line of code that allocates, itself or through a library.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Site {
    /// The function.
    pub function: String,
    /// `file:line`, where the program was built with line tables.
    pub location: Option<String>,
    /// Whether it was SQLite that allocated, on this line's behalf.
    pub in_sqlite: bool,
    /// The bytes that it held at the peak.
    pub bytes_at_peak: u64,
    /// The times that it allocated.
    pub allocations: u64,
}

impl StrategyResult {
    /// Only a built-in strategy comes with advice on when to choose it.
    pub(crate) fn is_built_in(&self) -> bool {
        !self.choose.is_empty()
    }

    /// The points whose trials finished with the right result.
    pub fn ok_points(&self) -> impl DoubleEndedIterator<Item = &Point> + Clone {
        self.points.iter().filter(|point| point.outcome == Outcome::Ok)
    }

    /// The largest of those.
    pub fn last_ok(&self) -> Option<&Point> {
        self.ok_points().next_back()
    }

    /// The largest of those that were timed. A slow strategy may go on to larger sizes for its memory and counts alone.
    pub fn last_timed(&self) -> Option<&Point> {
        self.ok_points().rfind(|point| point.get(Metric::Time).is_some())
    }

    /// The first point that did not end well, the confirming run included.
    pub fn trouble(&self) -> Option<&Point> {
        let confirmed = self.confirmed.iter().filter(|point| point.outcome != Outcome::NotRun);
        self.points.iter().chain(confirmed).find(|point| point.outcome != Outcome::Ok)
    }

    /// An error that says why, if it did not end well.
    pub(crate) fn require_success(&self) -> Result<()> {
        let Some(point) = self.trouble() else { return Ok(()) };
        let why = [&point.detail, &point.evidence].into_iter().flatten().cloned().collect::<Vec<_>>().join("\n");
        Err(Error::unavailable(format!("{}: {}: {why}", self.name, point.outcome)))
    }

    /// How it ended.
    pub fn outcome(&self) -> Outcome {
        self.trouble().map_or(Outcome::Ok, |point| point.outcome)
    }

    /// A metric at the forecast size: the fact if it was confirmed there, and else the forecast.
    pub fn estimate(&self, metric: Metric) -> Option<Estimate> {
        let is_at_size = |point: &&Point| self.forecast.as_ref().is_some_and(|forecast| forecast.rows == point.rows);
        let fact = self.confirmed.as_ref().filter(is_at_size).and_then(|point| point.get(metric));
        fact.map(|value| Estimate { value, low: value, high: value }).or(self.predicted(metric))
    }

    /// A metric's forecast, as it was made without the confirming run.
    pub fn predicted(&self, metric: Metric) -> Option<Estimate> {
        self.forecast.as_ref()?.metrics.get(&metric).copied()
    }

    /// The unit of `metric` if that is `db_work`, whose unit depends on the strategy.
    pub(crate) fn work_unit_of(&self, metric: Metric) -> Option<WorkUnit> {
        self.work_unit.filter(|_| metric == Metric::DbWork)
    }

    /// The churn trial that lost or repeated the most rows; among equals, the largest.
    pub(crate) fn worst_churn(&self) -> Option<Churn> {
        self.points.iter().chain(&self.confirmed).filter_map(|point| point.churn).max_by_key(|churn| churn.wrong_rows())
    }
}

/// How a walk by a table's key jumps between its pages.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scattering {
    /// The rows at which the table outgrows the server's cache.
    pub outgrows_cache_at: u64,
    /// The share of rows that are on another page than the row before.
    pub pages_per_row: f64,
}
