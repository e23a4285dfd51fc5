//! What a sweep found: the contents of `results.json`.

mod findings;
mod lines;
mod memory;
pub(crate) mod metric;
mod sql_activity;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use rowgauge_io::db::Engine;
use rowgauge_io::error::Result;
use rowgauge_io::files::stored;
use serde::{Deserialize, Serialize, Serializer};

pub use self::findings::{Finding, FindingCost, FindingKind, IndexProof, Measure, Statement, StatementLimits};
pub use self::lines::{Lines, MemoryLine, Place, StatementSpan, Timeline};
pub use self::memory::{HeapLimit, MemoryDetail, RuntimeHeap};
pub use self::metric::{Growth, Metric, WorkUnit};
pub use self::sql_activity::{Blocks, SqlActivity, TableLock, Usage, WritingTransaction};

pub(crate) const FORMAT: u32 = 1;

/// Everything that a run measured and concluded.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Results {
    /// The version of this layout.
    pub format: u32,
    /// `export`, `import`, `update`, `enrich` or `custom`.
    pub job: String,
    /// Which strategy to use, and why.
    pub verdict: Verdict,
    /// Each strategy, in the order that it was asked for.
    pub strategies: Vec<StrategyResult>,
    /// What was run.
    #[serde(default)]
    pub options: RunOptions,
    /// Where and when it ran.
    #[serde(default)]
    pub environment: Environment,
    /// What the gate checked. Empty unless this was a check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
}

/// The recommendation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Verdict {
    /// The strategy to use. None when nothing is right and fits.
    pub pick: Option<String>,
    /// The reasons, in plain sentences.
    pub sentences: Vec<String>,
}

/// The options that shaped the figures.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunOptions {
    /// `SQLite`, `PostgreSQL` or `MySQL`.
    pub engine: String,
    #[serde(skip)]
    pub(crate) on_server: bool,
    /// The dataset, table or query.
    pub data: String,
    /// The table whose rows a size counts, where the job is about more than that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// The most that the database takes in one statement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statement_limits: Option<StatementLimits>,
    /// The rows that forecasts are made for.
    pub forecast: u64,
    /// The memory budget, in bytes of RSS.
    pub budget: Option<u64>,
    /// Seconds added to each round trip.
    pub latency: f64,
    /// Seconds of CPU added to each row.
    pub row_cost: f64,
    /// The seconds that a trial was allowed.
    pub timeout: f64,
    /// The bytes that a trial was allowed.
    pub memory_limit: u64,
}

/// What it takes to repeat a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Environment {
    /// The command line, without passwords.
    pub command: String,
    /// The version of rowgauge.
    pub rowgauge: String,
    /// The database and its version.
    pub database: String,
    /// Processor, cores, memory and system.
    pub machine: String,
    /// When the run began, in UTC.
    pub started: String,
    /// The seconds that the run took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    /// Whether the measured code was built without optimisation, which makes its times meaningless.
    pub debug_build: bool,
}

/// Where a strategy puts its rows. Only strategies with the same destination are ranked together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Destination {
    /// A CSV file.
    #[default]
    File,
    /// A table.
    Table,
}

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

/// How a trial ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// It finished, and its result is right.
    #[default]
    Ok,
    /// It finished, and its result is wrong.
    WrongOutput,
    /// It passed the memory limit.
    OutOfMemory,
    /// It passed the time limit.
    Timeout,
    /// It crashed or returned an error.
    Failed,
    /// It was not started.
    NotRun,
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A figure for each metric that was measured.
pub type Figures = BTreeMap<Metric, f64>;

/// Writes whole numbers without a `.0`.
pub(crate) fn serialize_figures<S: Serializer>(figures: &Figures, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(figures.iter().map(|(metric, &value)| {
        let whole = value.fract() == 0.0 && value.abs() < 1e18;
        (metric, if whole { serde_json::Value::from(value as i64) } else { value.into() })
    }))
}

/// One strategy at one size.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Point {
    /// The size.
    pub rows: u64,
    /// How its trials ended.
    pub outcome: Outcome,
    /// Why, if not well.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// More of why. It may hold the user's row values, so it is never saved.
    #[serde(skip)]
    pub evidence: Option<String>,
    /// The digest of what was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Each metric: the median, where there are several samples.
    #[serde(default, serialize_with = "serialize_figures")]
    pub metrics: Figures,
    /// The figures of each timed trial.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub samples: BTreeMap<Metric, Vec<f64>>,
    /// The seconds that the trial took in which the heap was counted. It waits for no latency and no disk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counted_seconds: Option<f64>,
    /// How many times as long as usual a program took to compute, if other programs kept the machine busy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slowdown: Option<f64>,
    /// Whether the table was small enough that SQLite's page cache was still filling.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fits_cache: bool,
    /// Seconds and bytes of RSS during one trial. Kept for the largest size.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<(f32, u64)>,
    /// Its statements, transactions and locks, as far as it got.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sql: Option<SqlActivity>,
    /// What the trial that counted saw of its memory, beside the metrics.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemoryDetail>,
    /// What other writers did to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub churn: Option<Churn>,
}

/// A trial during which another session wrote to the table.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Churn {
    /// Inserts, updates and deletes that the other session made.
    pub writes: u64,
    /// Untouched rows that the output lacks.
    pub missed: u64,
    /// Untouched rows that the output holds more than once.
    pub repeated: u64,
    /// The seconds that the slowest write took.
    pub longest_wait: f64,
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

/// One thing that the gate checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    /// The strategy.
    pub strategy: String,
    /// What was checked, such as `heap at 80k rows`.
    pub subject: String,
    #[serde(skip)]
    pub(crate) metric: Option<Metric>,
    /// The kind of finding that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<FindingKind>,
    /// The result.
    pub status: Status,
    /// The figures behind it.
    pub message: String,
}

/// The result of a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// It holds.
    Passed,
    /// The measurements do not tell. This never counts as a pass.
    Undecided,
    /// It does not hold.
    Failed,
}

impl Results {
    /// Reads a `results.json`.
    pub fn load(path: impl AsRef<Path>) -> Result<Results> {
        let mut results: Results = stored::read_json(path.as_ref(), "results file", FORMAT)?;
        // Format 1 has these fields only as parts of names.
        results.options.on_server = results.options.engine != "SQLite";
        for strategy in &mut results.strategies {
            strategy.uses_redis = strategy.name.starts_with("redis");
            strategy.is_serial_reference = matches!(strategy.name.as_str(), "cursor" | "batched-update");
        }
        for check in &mut results.checks {
            check.metric = check.subject.split(' ').next().and_then(|word| word.parse().ok());
        }
        Ok(results)
    }

    /// The one strategy, if this is a run of the user's own job in only one way.
    pub(crate) fn lone_job(&self) -> Option<&StrategyResult> {
        match &self.strategies[..] {
            [only] if self.job == "custom" => Some(only),
            _ => None,
        }
    }

    /// The strategy of this name.
    pub fn strategy(&self, name: &str) -> Option<&StrategyResult> {
        self.strategies.iter().find(|strategy| strategy.name == name)
    }

    /// The exit status: 1 for a wrong result, a failed check or a crash of the user's code; 3 if nothing ran or a check
    /// is undecided; else 0.
    pub fn status(&self) -> u8 {
        let worst = self.checks.iter().map(|check| check.status).max();
        let wrong = self.strategies.iter().any(|strategy| strategy.outcome() == Outcome::WrongOutput);
        let nothing_ran = self.strategies.iter().all(|strategy| strategy.last_ok().is_none());
        let crashed = |strategy: &StrategyResult| strategy.is_users_own && strategy.outcome() == Outcome::Failed;
        match worst {
            _ if wrong => 1,
            Some(Status::Failed) => 1,
            Some(Status::Undecided) => 3,
            _ if nothing_ran => 3,
            _ if self.strategies.iter().any(crashed) => 1,
            _ => 0,
        }
    }

    /// Panics with each check that did not pass. For use in a `#[test]`.
    #[track_caller]
    pub fn assert_passed(&self) {
        let open = self.checks.iter().filter(|check| check.status != Status::Passed);
        let lines: Vec<_> =
            open.map(|check| format!("{}: {}: {}", check.strategy, check.subject, check.message)).collect();
        assert!(self.status() == 0, "rowgauge's check did not pass:\n{}", lines.join("\n"));
    }
}

impl RunOptions {
    pub(crate) fn engine(&self) -> Option<Engine> {
        Engine::ALL.into_iter().find(|engine| engine.to_string() == self.engine)
    }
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
        self.points.iter().filter_map(|point| point.churn).max_by_key(|churn| churn.wrong_rows())
    }
}

impl Churn {
    /// The untouched rows that were missed or repeated.
    pub(crate) fn wrong_rows(&self) -> u64 {
        self.missed + self.repeated
    }
}

impl Point {
    /// A metric's figure.
    pub fn get(&self, metric: Metric) -> Option<f64> {
        self.metrics.get(&metric).copied()
    }

    /// Half the range of a metric's samples over their median, without the two extremes when there are five or more.
    pub fn spread(&self, metric: Metric) -> Option<f64> {
        let mut samples = self.samples.get(&metric).filter(|samples| samples.len() > 1)?.clone();
        let middle = median(&mut samples);
        let trim = usize::from(samples.len() >= 5);
        (middle > 0.0).then(|| (samples[samples.len() - 1 - trim] - samples[trim]) / 2.0 / middle)
    }
}

/// Sorts `samples`, which must not be empty, and returns their median.
pub(crate) fn median(samples: &mut [f64]) -> f64 {
    samples.sort_by(f64::total_cmp);
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2.0
}
