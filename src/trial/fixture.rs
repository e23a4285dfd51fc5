//! One size of the data, set up once with its right result. Every trial starts from it afresh.

use std::time::Duration;

use rowgauge_io::db::backfill::Backfill;
use rowgauge_io::db::scratch::{self, ScratchDb, ScratchFolder};
use rowgauge_io::db::source::Source;
use rowgauge_io::db::table::Table;
use rowgauge_io::db::{Access, Db, DbUrl, ddl};
use rowgauge_io::error::{Error, Result, refuse};

use super::Runner;
use super::reference::Effects;
use super::single_statement::SingleStatement;
use super::verify::Verifier;
use super::working_copy::WorkingCopy;
use crate::job::{COPY_TABLE, Job, Strategy};
use crate::results::Scattering;
use crate::results::metric::SQLITE_CACHE_BYTES;

/// The name of an import's file in the scratch folder.
pub const INPUT: &str = "in.csv";
const COPY_FILE: &str = "copy.sqlite";

pub struct Fixture {
    pub rows: u64,
    /// The rows that are really there, which a seeder may not have made follow the size.
    pub data_rows: u64,
    pub source: Option<Source>,
    pub backfill: Option<Backfill>,
    pub scattering: Option<Scattering>,
    /// Where that is the user's own.
    single_statement: Option<SingleStatement>,
    /// Whether the job knows its right result on these tables.
    pub is_known: bool,
    /// Whether trials are to get the plans of large tables. None leaves the database as it is.
    pub plans_as_large: Option<bool>,
    pub(super) verifier: Verifier,
    /// The data as it was seeded or found.
    pub(super) url: DbUrl,
    /// For each statement on the user's own data.
    pub(super) timeout: Option<Duration>,
    /// Its own tables are never written to. None for the user's own data, and once it has become the working copy.
    seeded: Option<ScratchDb>,
    file_bytes: Option<u64>,
    is_base: bool,
    /// At the first size of two sides: whether `--migrate` wrote, and the schema that it left.
    migration: Option<(bool, String)>,
    /// The state that trials start from, where that is not the seeded one.
    start: Option<ScratchDb>,
    /// Where a trial that may write runs.
    pub(super) working: WorkingCopy,
    /// The first strategy of the user's own job that ended well at this size, and what it left.
    pub(super) reference: Option<(Strategy, Effects)>,
    /// The base's own data, where that may differ, or why it could not be set up.
    pub(super) of_base: Option<Result<Box<Fixture>, String>>,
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

fn schema(db: &Db) -> Result<String> {
    let tables = Table::all_names(db)?.iter().map(|name| Table::find(db, name)).collect::<Result<Vec<_>>>()?;
    let parts = tables.iter().flatten().map(|table| (&table.name, &table.columns, &table.indexes));
    Ok(serde_json::to_string(&parts.collect::<Vec<_>>()).expect("tables are plain data"))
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
        let mut fixture = Fixture::of_side(runner, rows, false, progress)?;
        if runner.base.as_ref().is_some_and(|base| base.data.is_some() || runner.migrate.is_some()) {
            fixture.of_base = Some(match Fixture::of_side(runner, rows, true, progress) {
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                // A set-up that fails may quote rows, and this is saved.
                Err(error) => Err(error.to_string().lines().next().unwrap_or_default().to_owned()),
                Ok(of_base) => Ok(Box::new(of_base)),
            });
        }
        let of_base = fixture.of_base.iter().flatten().find_map(|of_base| of_base.migration.as_ref());
        if let (Some(base), Some((wrote, schema)), Some((base_wrote, base_schema))) =
            (&runner.base, &fixture.migration, of_base)
        {
            // A migrator may write a log each time that it runs.
            base.has_migrated.set(Some(schema != base_schema || *wrote && !base_wrote));
        }
        Ok(fixture)
    }

    fn of_side(runner: &Runner, rows: u64, is_base: bool, progress: &mut dyn FnMut(f64)) -> Result<Fixture> {
        let base = runner.base.as_ref();
        let (job, data) =
            (runner.job.job(), base.and_then(|base| base.data.as_ref()).filter(|_| is_base).unwrap_or(&runner.data));
        let mut fixture = match data.own() {
            Some(own) => Fixture {
                source: Some(own.prefix(rows)?),
                timeout: Some(own.timeout),
                ..Fixture::at(rows, own.url.clone())
            },
            None => {
                let seeded = data.fill(rows, &runner.folder, runner.folder_of(is_base), progress)?;
                let mut migration = None;
                if let Some(command) = &runner.migrate {
                    let asks = base.filter(|base| base.has_migrated.get().is_none());
                    let before = asks.map(|_| seeded.write_mark()).transpose()?;
                    runner.run_migration(command, &Fixture::at(rows, seeded.url().clone()), is_base)?;
                    if let Some(before) = before {
                        migration =
                            Some((before.is_none() || before != seeded.write_mark()?, schema(&seeded.connect()?)?));
                    }
                    seeded.settle()?;
                }
                let (db, url) = (seeded.connect()?, seeded.url().clone());
                let needs_source = runner.verify.is_none() && !job.is_users_own() || runner.clauses.is_some();
                let source = data.source(&db, job.schema().first().map(|main| main.0), needs_source)?;
                let (is_known, backfill) = match (&source, &runner.clauses) {
                    (Some(source), Some(own)) => {
                        (true, Some(Backfill::in_place(&db, source, &own.set, own.condition.as_deref())?))
                    }
                    (Some(source), None) if has_schema_of(job, &db, source)? => (true, job.backfill(&db, source)?),
                    _ => (false, None),
                };
                let data_rows = data_rows(&db, source.as_ref())?;
                let (file_bytes, seeded) = (seeded.file_bytes(), Some(seeded));
                Fixture {
                    data_rows,
                    source,
                    backfill,
                    is_known,
                    seeded,
                    file_bytes,
                    is_base,
                    migration,
                    ..Fixture::at(rows, url)
                }
            }
        };
        let (url, source) = (fixture.url.clone(), fixture.source.clone());
        job.prepare(&url, source.as_ref(), &runner.folder.join(INPUT), &mut || {
            let copy = fixture.fresh_copy(runner, None)?;
            fixture.start = fixture.working.take();
            Db::connect(&copy, Access::ReadWrite)
        })?;
        if let (Some(clauses), Some(backfill), Some(seeded)) = (&runner.clauses, &fixture.backfill, &fixture.seeded) {
            let single = SingleStatement::run(runner, clauses, backfill, seeded)?;
            if single.rows == 0 && data.has_every_kind_of_row(rows) {
                refuse!("the update changes none of the {rows} rows, so there is nothing to measure; check --where");
            }
            fixture.scattering = backfill.scattered_page_use(&seeded.connect()?)?.map(|pages| Scattering {
                outgrows_cache_at: (rows as f64 / pages.share_of_cache) as u64,
                pages_per_row: pages.pages_per_row,
            });
            fixture.single_statement = Some(single);
        }
        fixture.expect(runner).map(|()| fixture)
    }

    fn expect(&mut self, runner: &Runner) -> Result<()> {
        let expected = match (&self.single_statement, self.source.as_ref().filter(|_| self.is_known)) {
            (Some(single), _) => single.expected(&runner.unsteady_columns.borrow()),
            (None, source) => source.map(|source| runner.job.job().expected(source)).unwrap_or_default(),
        };
        Verifier::new(expected, self, runner.verify.as_deref()).map(|verifier| self.verifier = verifier)
    }

    /// Finds out whether a backfill's right result differs from run to run in more columns than was known.
    pub(super) fn finds_unsteady_columns(&mut self, runner: &Runner) -> Result<bool> {
        let Some((single, seeded)) = self.single_statement.as_ref().zip(self.seeded.as_ref()) else { return Ok(false) };
        let mut found = single.unsteady_columns(runner, seeded)?;
        found.retain(|name| !runner.unsteady_columns.borrow().contains(name));
        if found.is_empty() {
            return Ok(false);
        }
        runner.unsteady_columns.borrow_mut().extend(found);
        self.expect(runner).map(|()| true)
    }

    pub(super) fn fault_in_unsteady_columns(&self, runner: &Runner, db: &DbUrl) -> Result<Option<String>> {
        let Some((single, seeded)) = self.single_statement.as_ref().zip(self.seeded.as_ref()) else { return Ok(None) };
        single.fault_in_unsteady_columns(runner, seeded, db)
    }

    /// A chunk so small that the user's backfill takes several, if there can be one.
    pub fn small_chunk(&self) -> Option<u64> {
        Some(self.single_statement.as_ref()?.rows.div_ceil(4)).filter(|&rows| rows > 0)
    }

    /// The table that another writer would meet the job in.
    pub fn busy_table(&self) -> Option<&Table> {
        self.backfill.as_ref().map(Backfill::target).or(self.source.as_ref()?.table.as_ref())
    }

    fn at(rows: u64, url: DbUrl) -> Fixture {
        let (source, verifier, timeout, seeded, start, working, reference) = Default::default();
        Fixture {
            rows,
            data_rows: rows,
            file_bytes: None,
            is_base: false,
            migration: None,
            of_base: None,
            backfill: None,
            scattering: None,
            single_statement: None,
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
        self.timeout.is_some()
    }

    /// The rows that the job handles. A query may yield more or fewer than the size.
    pub fn handled_rows(&self, job: &dyn Job) -> u64 {
        let of_source = self.verifier.expected.first().filter(|_| job.schema().is_empty());
        let changed = self.single_statement.as_ref().map(|single| single.rows);
        changed.or(of_source.map(|expected| expected.digest.rows)).unwrap_or(self.rows)
    }

    /// Whether the page caches of this many SQLite connections could hold all that the job reads.
    pub fn fits_cache(&self, connections: u64) -> bool {
        let read = self.verifier.output().map(|expected| expected.digest.bytes * 9 / 10);
        let bytes = read.into_iter().chain(self.file_bytes).min().unwrap_or(u64::MAX);
        !self.url.engine().is_server() && bytes < SQLITE_CACHE_BYTES * connections
    }

    /// A database in the starting state, which the trial is free to change. `reader` names a strategy that may not.
    pub(super) fn fresh_copy(&mut self, runner: &Runner, reader: Option<&str>) -> Result<DbUrl> {
        let has_written = reader.map_or(Some(true), |name| runner.has_written.borrow().get(name).copied());
        // A job that has only read at smaller sizes gets the data itself, and it is made again if the job does write.
        let can_be_made_again = runner.job.job().is_users_own() && !runner.has_reference && !runner.data.is_set_up();
        let all_read = has_written == Some(false) && runner.has_written.borrow().values().all(|wrote| !wrote);
        if let Some(seeded) = self.seeded.take_if(|_| can_be_made_again && all_read && self.working.is_empty()) {
            self.working = WorkingCopy::of(seeded)?;
        }
        if let Some(url) = self.working.lend_again() {
            return Ok(url);
        }
        if self.seeded.is_none() && !self.is_own() {
            let again = Fixture::of_side(runner, self.rows, self.is_base, &mut |_| {})?;
            *self = Fixture { plans_as_large: self.plans_as_large, of_base: self.of_base.take(), ..again };
        }
        let Some(start) = self.start.as_ref().or(self.seeded.as_ref()) else {
            refuse!("your own database is never written to")
        };
        self.working
            .lend(start, has_written != Some(true), || ScratchDb::reserve(runner.data.server.as_ref(), &runner.folder))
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
