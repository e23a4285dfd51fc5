//! Where a sweep's rows come from, and how one size of them is set up.

use std::fs::File;
use std::time::Duration;

use rowgauge_io::db::scratch::{ScratchDb, ScratchFolder, require_space};
use rowgauge_io::db::source::{Selection, Source};
use rowgauge_io::db::table::Table;
use rowgauge_io::db::url::Server;
use rowgauge_io::db::{Db, DbUrl, Engine, ddl};
use rowgauge_io::error::{Error, OnPath, Result, refuse};
use rowgauge_io::text::units;
use rowgauge_io::transfer::Export;

use super::command::{UserCommand, pass_database};
use super::stage::{Stage, TableCheck};
use super::{Job, enrich, update};
use crate::dataset::Dataset;
use crate::meter::{
    self,
    watch::{self, Ending, Limits},
};

pub enum Data {
    Dataset(Dataset),
    Setup(UserCommand),
    /// The user's own rows, which are only read.
    Own {
        url: DbUrl,
        source: Box<Source>,
        /// For each statement.
        timeout: Duration,
    },
}

pub struct Workload {
    pub job: Job,
    pub data: Data,
    /// Where scratch databases are made. None is SQLite.
    pub server: Option<Server>,
    pub selection: Option<Selection>,
    /// Applies to whichever table is the source.
    pub key: Option<String>,
    pub verify: Option<String>,
    /// How long `--setup` may take at one size.
    pub setup_timeout: Duration,
}

impl Workload {
    pub fn engine(&self) -> Engine {
        match &self.data {
            Data::Own { url, .. } => url.engine(),
            _ => self.server.as_ref().map_or(Engine::EMBEDDED, |server| server.engine),
        }
    }

    pub fn is_own(&self) -> bool {
        matches!(self.data, Data::Own { .. })
    }

    pub fn describe(&self) -> String {
        let origin = match &self.data {
            Data::Dataset(dataset) => Some(dataset.name().to_owned()),
            Data::Setup(command) => Some(format!("`{}`", command.shown)),
            Data::Own { .. } => None,
        };
        self.selection.iter().map(Selection::to_string).chain(origin).collect::<Vec<_>>().join(" of ")
    }

    /// The rows of the user's own source if there are at most `at_most`, or if it can only be measured whole.
    pub fn own_size(&self, at_most: u64) -> Result<Option<(u64, bool)>> {
        let Data::Own { url, source, timeout } = &self.data else { return Ok(None) };
        let db = Db::read_within(url, Some(*timeout))?;
        let bounded = source.can_be_bounded();
        if bounded && source.key_after(&db, None, at_most + 1)?.is_some() {
            return Ok(None);
        }
        Ok(Some((source.count(&db)?, bounded)))
    }

    pub fn stage(&self, rows: u64, folder: &ScratchFolder, progress: &mut dyn FnMut(f64)) -> Result<Stage> {
        let seeded = match &self.data {
            Data::Own { url, source, timeout } => {
                let db = Db::read_within(url, Some(*timeout))?;
                let last = (source.can_be_bounded() && rows > 0)
                    .then(|| source.key_after(&db, None, rows))
                    .transpose()?
                    .flatten();
                return Ok(Stage::over_own_data(
                    rows,
                    url,
                    last.map_or_else(|| (**source).clone(), |last| source.bounded(last)),
                    *timeout,
                ));
            }
            Data::Dataset(dataset) => {
                // The database, a copy to write in, and the output.
                require_space(
                    &folder.join(""),
                    dataset.estimated_bytes(rows).saturating_mul(if self.server.is_some() { 2 } else { 4 }),
                )?;
                let scratch = ScratchDb::new(self.server.as_ref(), folder)?;
                let db = scratch.connect()?;
                db.set(db.engine().without_durability())?;
                dataset.fill(&db, rows, progress)?;
                scratch
            }
            Data::Setup(command) => self.set_up(command, rows, folder)?,
        };
        seeded.settle()?;
        let db = seeded.connect()?;
        let source = self.selection_in(&db)?.map(|selection| Source::open(&db, &selection)).transpose()?;
        let checks = self.checks(&db, source.as_ref())?;
        let data_rows = self.data_rows(&db, source.as_ref())?;
        drop(db);
        let mut stage = Stage::over_scratch(rows, seeded, self.server.clone(), source, checks);
        stage.data_rows = data_rows;
        if self.job == Job::Import {
            let Some(table) = stage.source.as_ref().and_then(|source| source.table.clone()) else {
                refuse!("an import needs the --table that it fills");
            };
            let input = folder.join(Stage::INPUT);
            Export::new(&stage.url().reveal(), Selection::table(&table.name))
                .workers(1)
                .to_writer(File::create(&input).on("write", &input)?)?;
            stage.start_from_changed_copy(folder, |db| ddl::empty(db, &table))?;
        }
        Ok(stage)
    }

    fn set_up(&self, setup: &UserCommand, rows: u64, folder: &ScratchFolder) -> Result<ScratchDb> {
        let scratch = ScratchDb::new(self.server.as_ref(), folder)?;
        let log = folder.join("setup.log");
        let mut command = setup.launch(scratch.url(), &[("rows", rows.to_string())]).command();
        let file = File::create(&log)?;
        pass_database(command.stdout(file.try_clone()?).stderr(file), scratch.url());
        match watch::run(&mut command, Limits { time: self.setup_timeout, memory: u64::MAX }, true)?.ending {
            Ending::Exited(status) if !status.success() => Err(Error::unavailable(format!(
                "--setup `{}` failed with {status}\n{}",
                setup.shown,
                meter::log::last_lines(&log)
            ))),
            Ending::OutOfTime => Err(Error::unavailable(format!(
                "--setup `{}` had not ended after {} at {}; it gets ten times --timeout, and at least ten seconds",
                setup.shown,
                units::seconds(self.setup_timeout.as_secs_f64()),
                units::rows(rows)
            ))),
            _ if Table::names(&scratch.connect()?)?.is_empty() => {
                refuse!(
                    "--setup `{}` made no table in the scratch database; make sure that it uses {{db}}",
                    setup.shown
                )
            }
            _ => Ok(scratch),
        }
    }

    fn selection_in(&self, db: &Db) -> Result<Option<Selection>> {
        let selection = match (&self.selection, &self.data) {
            (Some(selection), _) => selection.clone(),
            (None, Data::Dataset(dataset)) => Selection::table(dataset.main_table()),
            (None, _) => match (&Table::names(db)?[..], self.schema().first()) {
                (names, Some((main, _))) if names.iter().any(|name| name == main) => Selection::table(*main),
                ([only], _) => Selection::table(only),
                _ if self.verify.is_some() => return Ok(None),
                (names, _) => refuse!(
                    "--setup made several tables ({}); name what the job is about with --table, --query or --verify",
                    names.join(", ")
                ),
            },
        };
        Ok(Some(self.key.iter().fold(selection, Selection::key)))
    }

    /// The rows of the source table, or else of all tables. A query's own rows need not grow with its input.
    fn data_rows(&self, db: &Db, source: Option<&Source>) -> Result<u64> {
        let tables = match source.and_then(|source| source.table.as_ref()).filter(|table| table.is_stored()) {
            Some(table) => vec![table.quoted.clone()],
            None => Table::names(db)?.iter().map(|name| db.engine().quote(name)).collect(),
        };
        tables
            .iter()
            .map(|table| Ok(db.number(&format!("SELECT count(*) FROM {table}"), &[])?.unwrap_or(0).unsigned_abs()))
            .sum()
    }

    fn schema(&self) -> &'static [(&'static str, &'static [&'static str])] {
        match self.job {
            Job::Export | Job::Import => &[],
            Job::Update => update::SCHEMA,
            Job::Enrich => enrich::SCHEMA,
        }
    }

    /// What the tables must hold after a trial. None on a schema that the job does not know.
    fn checks(&self, db: &Db, source: Option<&Source>) -> Result<Option<Vec<TableCheck>>> {
        let main = source.and_then(|source| source.table.as_ref());
        for (at, (name, columns)) in self.schema().iter().enumerate() {
            let table = Table::find(db, name)?
                .filter(|table| table.columns.iter().map(|column| &column.name).eq(columns.iter()));
            if table.is_none() || at == 0 && main.is_none_or(|main| main.name != *name) {
                return Ok(None);
            }
        }
        Ok(Some(match self.job {
            Job::Export => Vec::new(),
            Job::Import => main.iter().map(|table| TableCheck::unchanged(&table.quoted)).collect(),
            Job::Update => update::checks(),
            Job::Enrich => enrich::checks(),
        }))
    }
}
