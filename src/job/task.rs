//! What a strategy is told about its trial.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rowgauge_io::cache::RedisCache;
use rowgauge_io::csv::CsvWriter;
use rowgauge_io::db::backfill::Backfill;
use rowgauge_io::db::source::Source;
use rowgauge_io::db::{Access, Connection, Db, DbUrl};
use rowgauge_io::error::{Error, OnPath, Result};
use rowgauge_io::row::{Reader, Writer};
use rowgauge_io::strategy::Cursor;
use serde::{Deserialize, Serialize};

use super::RowCost;

/// The table that a strategy fills if it exports to a table.
pub const COPY_TABLE: &str = "rowgauge_copy";
/// How a trial learns of Redis, since the URL may hold a password.
pub const REDIS_VARIABLE: &str = "ROWGAUGE_REDIS";
/// Keys are removed after each trial. This is for a run that is killed.
const KEY_EXPIRY: Duration = Duration::from_secs(6 * 3600);

/// One trial's database, files and settings.
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub(crate) url: DbUrl,
    /// Set on the user's own data, which is only read: the longest that a statement may take.
    pub(crate) own_data_timeout: Option<Duration>,
    pub(crate) source: Option<Source>,
    pub(crate) backfill: Option<Backfill>,
    /// Whether others' waits are limited, so that a job in chunks must let them in.
    pub(crate) spares_writers: bool,
    pub(crate) out: PathBuf,
    pub(crate) input: PathBuf,
    /// Where a strategy that exports to a table finds that table.
    pub(crate) copy_url: DbUrl,
    pub(crate) rows: u64,
    pub(crate) chunk: u64,
    pub(crate) workers: u64,
    pub(crate) row_cost: RowCost,
    /// Sets this trial's Redis keys apart from all others.
    pub(crate) cache_version: String,
}

impl Task {
    /// The database: a plain path for SQLite, or else a URL with its password.
    pub fn db(&self) -> String {
        self.url.reveal()
    }

    /// Connects to the database.
    pub fn open(&self) -> Result<Db> {
        match self.own_data_timeout {
            Some(timeout) => Db::read_within(&self.url, Some(timeout)),
            None => Db::connect(&self.url, Access::ReadWrite),
        }
    }

    /// The table or query that the job is about.
    pub fn source(&self) -> Result<&Source> {
        self.source.as_ref().ok_or_else(|| Error::input("there is no source; name one with --table or --query"))
    }

    pub(super) fn backfill(&self) -> Result<&Backfill> {
        self.backfill.as_ref().ok_or_else(|| Error::input("there is nothing to update; say what with --set"))
    }

    /// The CSV file that an export must write. For a custom job, any output that strategies must agree on.
    pub fn out(&self) -> &Path {
        &self.out
    }

    /// The CSV file that an import must read.
    pub fn input(&self) -> &Path {
        &self.input
    }

    /// The size of this trial.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The chunk size that was asked for.
    pub fn chunk(&self) -> u64 {
        self.chunk
    }

    /// Streams the source.
    pub fn cursor(&self) -> Result<Cursor> {
        Ok(Cursor::new(&self.open()?, self.source()?))
    }

    /// Writes [`Task::out`].
    pub fn csv(&self) -> Result<CsvWriter<File>> {
        Ok(CsvWriter::new(self.create_out()?))
    }

    pub(super) fn create_out(&self) -> Result<File> {
        File::create(&self.out).on("write", &self.out)
    }

    /// This trial's keys in the Redis at `url`.
    pub(crate) fn redis(&self, url: &str) -> Result<RedisCache> {
        RedisCache::connect(url, "rowgauge", &self.cache_version, KEY_EXPIRY)
    }

    pub(super) fn own_redis(&self) -> Result<RedisCache> {
        self.redis(&std::env::var(REDIS_VARIABLE).unwrap_or_default())
    }

    /// One for each worker.
    pub(super) fn connections(&self) -> Result<Vec<Connection>> {
        (0..self.workers).map(|_| self.open().map(Db::into_connection)).collect()
    }

    /// Runs a reader into a writer, spending the row cost on the way.
    pub(crate) fn pump(&self, mut reader: impl Reader, mut writer: impl Writer) -> Result<()> {
        writer.begin(reader.columns())?;
        reader.read(&mut |row| {
            self.row_cost.spend();
            writer.write(row)
        })?;
        writer.finish()
    }
}
