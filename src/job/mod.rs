//! The jobs: for each, its set-up, its right result and its named strategies.

mod custom;
mod enrich;
mod export;
mod import;
mod row_cost;
mod strategy;
mod task;
mod update;

use std::path::Path;

use rowgauge_io::cache::RedisCache;
use rowgauge_io::db::backfill::Backfill;
use rowgauge_io::db::source::Source;
use rowgauge_io::db::{Db, DbUrl};
use rowgauge_io::error::{Result, unknown};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

pub use self::row_cost::RowCost;
pub use self::strategy::{AnyResult, Code, Need, Strategy};
pub use self::task::{COPY_TABLE, REDIS_VARIABLE, Task};
pub use self::update::chunk_loop;

/// What must be done. It defines the right result.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::EnumMessage,
    strum::IntoStaticStr,
    VariantArray
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum JobName {
    /// Write a table or query to CSV.
    #[default]
    Export,
    /// Load a CSV file into an empty table.
    Import,
    /// Backfill a table by --set, or else copy four fields from each subscription onto its task.
    Update,
    /// Look each position report up in a timetable, and write the vehicle's delay.
    Enrich,
    /// Your own command or function, whatever it reads, writes or prints.
    Custom,
}

impl JobName {
    pub(crate) fn job(self) -> &'static dyn Job {
        match self {
            JobName::Export => &export::Export,
            JobName::Import => &import::Import,
            JobName::Update => &update::Update,
            JobName::Enrich => &enrich::Enrich,
            JobName::Custom => &custom::Custom,
        }
    }

    pub(crate) fn named(name: &str) -> Result<JobName> {
        name.parse().map_err(|_| unknown("job", name, JobName::VARIANTS.iter().map(JobName::to_string)))
    }
}

/// Tables, the main one first, each with its columns in order.
pub type Schema = &'static [(&'static str, &'static [&'static str])];

pub trait Job {
    fn strategies(&self) -> Vec<Strategy>;

    /// What a trial must leave, from the source as it was seeded.
    fn expected(&self, source: &Source) -> Vec<Expected>;

    fn default_dataset(&self) -> &'static str {
        "people"
    }

    /// The strategy that a parallel one's speed-up is relative to.
    fn serial_strategy(&self) -> Option<&'static str> {
        None
    }

    /// The only tables on which its right result is known. None if any source will do.
    fn schema(&self) -> Schema {
        &[]
    }

    /// Whether it leaves the database as it was, and its result is a file.
    fn only_reads(&self) -> bool {
        false
    }

    /// Whether only the user's code knows what it does. It then runs in the fence, and its first strategy is the reference.
    fn is_users_own(&self) -> bool {
        false
    }

    /// Readies one size. It may write the file `input`, and change the copy that trials start from, which `start` opens.
    fn prepare(&self, _seeded: &DbUrl, _source: Option<&Source>, _input: &Path, _start: &mut OpenStart) -> Result<()> {
        Ok(())
    }

    /// What it changes on its own tables, if it is a backfill.
    fn backfill(&self, _db: &Db, _source: &Source) -> Result<Option<Backfill>> {
        Ok(None)
    }

    /// Leaves in the cache what an earlier run would have.
    fn warm_cache(&self, _db: &Db, _cache: RedisCache) -> Result<()> {
        Ok(())
    }
}

pub type OpenStart<'a> = dyn FnMut() -> Result<Db> + 'a;

pub enum Expected {
    /// The source's rows, in the output.
    Output,
    /// The table that has this name as SQL holds the rows which `query` gives on the seeded data.
    Table { name: String, query: String },
    /// This query of a table gives the same rows as in another database.
    SameAs { name: String, query: String, database: DbUrl },
}

impl Expected {
    fn table(name: &str, query: impl Into<String>) -> Expected {
        Expected::Table { name: name.to_owned(), query: query.into() }
    }

    fn unchanged(name: &str) -> Expected {
        Expected::table(name, format!("SELECT * FROM {name}"))
    }
}
