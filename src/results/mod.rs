//! What a sweep found: the contents of `results.json`.

mod findings;
mod lines;
mod memory;
pub(crate) mod metric;
mod point;
mod sql_activity;
mod strategy;

use std::fmt;
use std::path::Path;

use rowgauge_io::db::Engine;
use rowgauge_io::error::Result;
use rowgauge_io::files::stored;
use serde::{Deserialize, Serialize};

pub use self::findings::{Finding, FindingCost, FindingKind, IndexProof, Measure, Statement, StatementLimits};
pub use self::lines::{Lines, MemoryLine, Place, StatementSpan, Timeline};
pub use self::memory::{Collector, HeapLimit, MemoryDetail, RuntimeHeap};
pub use self::metric::{Growth, Metric, WorkUnit};
pub use self::point::{Churn, Figures, Outcome, Point};
pub(crate) use self::point::{median, serialize_figures};
pub use self::sql_activity::{Blocks, SqlActivity, TableLock, Usage, WritingTransaction};
pub use self::strategy::{Cost, Estimate, Forecast, Profile, Scattering, Site, StrategyResult};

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
    /// The same strategies with the code of another commit, which took turns with these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Box<Results>>,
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
    /// The seconds that another writer may have to wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_wait: Option<f64>,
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
    /// Those of them that it spent in trials, with their explaining and counting ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_in_trials: Option<f64>,
    /// The commit of the working folder, if that is in a git repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<Commit>,
    /// Whether the measured code was built without optimisation, which makes its times meaningless.
    pub debug_build: bool,
}

/// A commit of the measured code.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Commit {
    /// Its hash.
    pub id: String,
    /// When it was committed.
    pub time: jiff::Timestamp,
    /// Its place among the commits of that second, of which a rebase makes many.
    pub place_in_second: u64,
    /// The first line of its message.
    pub subject: String,
    /// Whether tracked files had been changed since.
    pub has_changes: bool,
}

/// The start of the hash, with a `+` for changes since.
impl fmt::Display for Commit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.7}{}", self.id, if self.has_changes { "+" } else { "" })
    }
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

    /// The statements of the backfill that was picked.
    pub fn script(&self) -> Option<&str> {
        self.strategy(self.verdict.pick.as_ref()?)?.script.as_deref()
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
        // Beside a base, the checks say whether a crash is new.
        let crashed = |strategy: &StrategyResult| {
            strategy.is_users_own && strategy.outcome() == Outcome::Failed && self.base.is_none()
        };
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
