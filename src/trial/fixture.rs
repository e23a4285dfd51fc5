//! One size of the data, set up once with its right result. Every trial starts from it afresh.

use std::time::Duration;

use rowgauge_io::db::scratch::{self, ScratchDb, ScratchFolder};
use rowgauge_io::db::source::Source;
use rowgauge_io::db::table::Table;
use rowgauge_io::db::{Access, Db, DbUrl, ddl};
use rowgauge_io::error::{Result, refuse};

use super::Runner;
use super::reference::Effects;
use super::verify::Verifier;
use super::working_copy::WorkingCopy;
use crate::job::{COPY_TABLE, Job, Strategy};
use crate::results::metric::SQLITE_CACHE_BYTES;

/// The name of an import's file in the scratch folder.
pub const INPUT: &str = "in.csv";
const COPY_FILE: &str = "copy.sqlite";

pub struct Fixture {
    pub rows: u64,
    /// The rows that are really there, which a seeder may not have made follow the size.
    pub data_rows: u64,
    pub source: Option<Source>,
    /// Whether the job knows its right result on these tables.
    pub is_known: bool,
    /// Whether trials are to get the plans of large tables. None leaves the database as it is.
    pub plans_as_large: Option<bool>,
    pub(super) verifier: Verifier,
    /// The data as it was seeded or found.
    pub(super) url: DbUrl,
    /// For each statement on the user's own data.
    pub(super) timeout: Option<Duration>,
    /// Its own tables are never written to. None for the user's own data.
    seeded: Option<ScratchDb>,
    /// The state that trials start from, where that is not the seeded one.
    start: Option<ScratchDb>,
    /// Where a trial that may write runs.
    pub(super) working: WorkingCopy,
    /// The first strategy of the user's own job that ended well at this size, and what it left.
    pub(super) reference: Option<(Strategy, Effects)>,
}

/// The rows of the source table, or else of all tables. A query's own rows need not grow with its input.
fn data_rows(db: &Db, source: Option<&Source>) -> Result<u64> {
    let tables = match source.and_then(|source| source.table.as_ref()).filter(|table| table.is_stored()) {
        Some(table) => vec![table.quoted.clone()],
        None => Table::names(db)?.iter().map(|name| db.engine().quote(name)).collect(),
    };
    let count = |table| Ok(db.number(&format!("SELECT count(*) FROM {table}"), &[])?.unwrap_or(0).unsigned_abs());
    tables.iter().map(count).sum()
}

fn has_schema_of(job: &dyn Job, db: &Db, source: &Source) -> Result<bool> {
    for (name, columns) in job.schema() {
        let has_them = |table: Table| table.columns.iter().map(|column| &column.name).eq(columns.iter());
        if !Table::find(db, name)?.is_some_and(has_them) {
            return Ok(false);
        }
    }
    Ok(job.schema().first().is_none_or(|(main, _)| source.table.as_ref().is_some_and(|table| table.name == *main)))
}

impl Fixture {
    pub fn new(runner: &Runner, rows: u64, progress: &mut dyn FnMut(f64)) -> Result<Fixture> {
        let (job, data) = (runner.job.job(), &runner.data);
        let mut fixture = match data.own() {
            Some(own) => Fixture {
                source: Some(own.prefix(rows)?),
                timeout: Some(own.timeout),
                ..Fixture::at(rows, own.url.clone())
            },
            None => {
                let seeded = data.fill(rows, &runner.folder, progress)?;
                let (db, url) = (seeded.connect()?, seeded.url().clone());
                let needs_source = runner.verify.is_none() && !job.is_users_own();
                let source = data.source(&db, job.schema().first().map(|main| main.0), needs_source)?;
                let is_known = source.as_ref().map_or(Ok(false), |source| has_schema_of(job, &db, source))?;
                let data_rows = data_rows(&db, source.as_ref())?;
                Fixture { data_rows, source, is_known, seeded: Some(seeded), ..Fixture::at(rows, url) }
            }
        };
        let (url, source) = (fixture.url.clone(), fixture.source.clone());
        job.prepare(&url, source.as_ref(), &runner.folder.join(INPUT), &mut || {
            let copy = fixture.fresh_copy(runner, None)?;
            fixture.start = fixture.working.take();
            Db::connect(&copy, Access::ReadWrite)
        })?;
        let expected = source.filter(|_| fixture.is_known).map(|source| job.expected(&source)).unwrap_or_default();
        fixture.verifier = Verifier::new(expected, &fixture, runner.verify.as_deref())?;
        Ok(fixture)
    }

    fn at(rows: u64, url: DbUrl) -> Fixture {
        let (source, verifier, timeout, seeded, start, working, reference) = Default::default();
        Fixture {
            rows,
            data_rows: rows,
            is_known: true,
            plans_as_large: None,
            url,
            source,
            verifier,
            timeout,
            seeded,
            start,
            working,
            reference,
        }
    }

    /// The data as a trial finds it.
    pub fn start_url(&self) -> &DbUrl {
        self.start.as_ref().map_or(&self.url, ScratchDb::url)
    }

    pub(super) fn is_own(&self) -> bool {
        self.seeded.is_none()
    }

    /// The rows that the job handles. A query may yield more or fewer than the size.
    pub fn handled_rows(&self, job: &dyn Job) -> u64 {
        let of_source = self.verifier.expected.first().filter(|_| job.schema().is_empty());
        of_source.map_or(self.rows, |expected| expected.digest.rows)
    }

    /// Whether the page caches of this many SQLite connections could hold all that the job reads.
    pub fn fits_cache(&self, connections: u64) -> bool {
        let read = self.verifier.output().map(|expected| expected.digest.bytes * 9 / 10);
        let file = self.seeded.as_ref().and_then(ScratchDb::file_bytes);
        let bytes = read.into_iter().chain(file).min().unwrap_or(u64::MAX);
        !self.url.engine().is_server() && bytes < SQLITE_CACHE_BYTES * connections
    }

    /// A database in the starting state, which the trial is free to change. `reader` names a strategy that may not.
    pub(super) fn fresh_copy(&mut self, runner: &Runner, reader: Option<&str>) -> Result<DbUrl> {
        let Some(start) = self.start.as_ref().or(self.seeded.as_ref()) else {
            refuse!("your own database is never written to")
        };
        self.working.lend(start, reader, || ScratchDb::new(runner.data.server.as_ref(), &runner.folder))
    }

    /// The indexes that might end a statement's scan.
    pub fn index_candidates(&self, statement: &str, scanned: Option<&str>) -> Result<Vec<String>> {
        super::index::candidates(self.start_url(), statement, scanned)
    }

    fn is_on_scratch_server(&self) -> bool {
        !self.is_own() && self.url.engine().is_server()
    }

    /// Makes the empty table that an export to a table fills: in `db` if that is a scratch server's, or else in a new file.
    pub(super) fn fresh_copy_table(&self, db: &DbUrl, folder: &ScratchFolder) -> Result<DbUrl> {
        let url = if self.is_on_scratch_server() { db.clone() } else { DbUrl::Sqlite(folder.join(COPY_FILE)) };
        if let Some(source) = &self.source {
            let key = source.visible_key().unwrap_or_default();
            ddl::create_copy(&Db::connect(&url, Access::Create)?, COPY_TABLE, source, &key)?;
        }
        Ok(url)
    }

    pub(super) fn remove_copy_table(&self, db: &DbUrl, folder: &ScratchFolder) -> Result<()> {
        if self.is_on_scratch_server() {
            return Db::for_clean_up(db)?.run(&format!("DROP TABLE IF EXISTS {COPY_TABLE}"));
        }
        scratch::remove_sqlite(&folder.join(COPY_FILE));
        Ok(())
    }

    /// Ends what a killed trial left running in scratch databases.
    pub(super) fn end_sessions(&self) -> Result<()> {
        self.seeded.iter().try_for_each(ScratchDb::end_sessions)?;
        self.working.end_sessions()
    }
}
