//! One way to do a job: built in, a user's Rust function, or a user's command.

use std::sync::Arc;

use rowgauge_io::db::Engine;
use rowgauge_io::db::source::Source;
use rowgauge_io::error::Result;
use rowgauge_io::strategy::{DEFAULT_CHUNK, ExportStrategy};

use super::Task;
use crate::command::UserCommand;
use crate::results::Destination;

/// A result with any error, for a user's function.
pub type AnyResult<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Clone)]
pub enum Code {
    BuiltIn(fn(&Task) -> Result<()>),
    Function(Arc<dyn Fn(&Task) -> AnyResult>),
    Command(UserCommand),
}

/// A strategy with its settings: one line of a report.
#[derive(Clone)]
pub struct Strategy {
    /// With those of its settings that set it apart from others in the run, as in `keyset:500`.
    pub name: String,
    pub base_name: String,
    pub does: String,
    pub choose: &'static str,
    pub code: Code,
    pub destination: Destination,
    pub needs: &'static [Need],
    pub chunk: u64,
    pub workers: u64,
    /// Whether it starts with its cache filled.
    pub warm: bool,
    /// Whether it runs in the checkout of `--against`.
    pub is_of_base: bool,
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
    /// A backfill that an upsert can do.
    Upsert,
    /// It does not keep the order of the rows.
    NoOrder,
    /// It does not spell values exactly as rowgauge does.
    OtherSpelling,
}

impl Strategy {
    /// It writes to a table, needs nothing, and has the default settings.
    pub fn new(name: &str, does: &str, code: Code) -> Strategy {
        Strategy {
            name: name.to_owned(),
            base_name: name.to_owned(),
            does: does.to_owned(),
            choose: "",
            code,
            destination: Destination::Table,
            needs: &[],
            chunk: DEFAULT_CHUNK,
            workers: 1,
            warm: false,
            is_of_base: false,
        }
    }

    pub(super) fn built_in(
        name: &str,
        does: &str,
        choose: &'static str,
        needs: &'static [Need],
        run: fn(&Task) -> Result<()>,
    ) -> Strategy {
        Strategy { choose, needs, ..Strategy::new(name, does, Code::BuiltIn(run)) }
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
