//! The jobs: for each, its set-up, its right result and its named strategies.

pub mod command;
pub mod enrich;
mod export;
mod import;
mod row_cost;
pub mod stage;
mod task;
mod update;
pub mod workload;

use std::fmt;
use std::sync::Arc;

use rowgauge_io::db::Engine;
use rowgauge_io::db::source::Source;
use rowgauge_io::error::Result;
use rowgauge_io::strategy::ExportStrategy;
use serde::{Deserialize, Serialize};

use self::command::UserCommand;
pub use self::row_cost::RowCost;
pub use self::task::Task;
use crate::results::Destination;

/// What must be done. It defines the right result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Job {
    /// Write a table or query to CSV.
    #[default]
    Export,
    /// Load a CSV file into an empty table.
    Import,
    /// Copy four fields from each subscription onto its task.
    Update,
    /// Look each position report up in a timetable, and write the vehicle's delay.
    Enrich,
}

impl fmt::Display for Job {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Job {
    pub(crate) fn strategies(self) -> Vec<Strategy> {
        match self {
            Job::Export => export::strategies(),
            Job::Import => import::strategies(),
            Job::Update => update::strategies(),
            Job::Enrich => enrich::strategies(),
        }
    }

    pub(crate) fn default_dataset(self) -> &'static str {
        match self {
            Job::Export | Job::Import => "people",
            Job::Update => "subscriptions",
            Job::Enrich => "transit",
        }
    }
}

/// A result with any error, for a user's function.
pub type AnyResult<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Clone)]
pub enum Code {
    BuiltIn(fn(&Task) -> Result<()>),
    Function(Arc<dyn Fn(&Task) -> AnyResult>),
    Command(UserCommand),
}

/// One way to do a job: a name, what it needs, and the code that runs a trial.
#[derive(Clone)]
pub struct Strategy {
    pub name: String,
    pub does: String,
    pub choose: &'static str,
    pub code: Code,
    pub destination: Destination,
    pub needs: &'static [Need],
}

/// What a strategy asks of the options, the database and the source.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Chunk,
    Workers,
    Redis,
    Server,
    /// A database that has this way of reading.
    Reading(ExportStrategy),
    TotalOrder,
    Key,
    /// A key that is among the columns.
    VisibleKey,
    Ranges,
    /// Nothing: it does not keep the order of the rows.
    NoOrder,
}

impl Strategy {
    fn built_in(
        name: &str,
        does: &str,
        choose: &'static str,
        needs: &'static [Need],
        run: fn(&Task) -> Result<()>,
    ) -> Strategy {
        Strategy {
            name: name.to_owned(),
            does: does.to_owned(),
            choose,
            code: Code::BuiltIn(run),
            destination: Destination::Table,
            needs,
        }
    }

    pub fn needs(&self, need: Need) -> bool {
        self.needs.contains(&need)
    }

    pub fn is_built_in(&self) -> bool {
        matches!(self.code, Code::BuiltIn(_))
    }

    pub fn is_command(&self) -> bool {
        matches!(self.code, Code::Command(_))
    }

    /// Why this database cannot run it.
    pub fn missing_on(&self, engine: Engine) -> Option<&'static str> {
        self.needs.iter().find_map(|need| match need {
            Need::Server if !engine.is_server() => Some("SQLite has no bulk path"),
            Need::Reading(reading) => reading.missing_on(engine),
            _ => None,
        })
    }

    /// Why it cannot run on this source.
    pub fn unfit_for<'a>(&self, source: &'a Source) -> Option<&'a str> {
        self.needs.iter().find_map(|need| match need {
            Need::TotalOrder => source.lacks_total_order(),
            Need::Key => source.lacks_key(),
            Need::Ranges => source.lacks_ranges(),
            Need::VisibleKey => {
                source.visible_key().is_none().then_some("an upsert needs a key without NULLs among the columns")
            }
            _ => None,
        })
    }
}

/// A strategy with its settings: one line of a report.
#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub strategy: Strategy,
    pub chunk: u64,
    pub workers: u64,
    pub warm: bool,
    /// The only sizes to run it at, where a baseline fixes them.
    pub sizes: Option<Vec<u64>>,
}
