//! Where a sweep's rows come from: a spec, a set-up command, a grown copy, or the user's own database.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use rowgauge_io::db::scratch::{ScratchDb, ScratchFolder, require_space};
use rowgauge_io::db::source::{Selection, Source};
use rowgauge_io::db::table::Table;
use rowgauge_io::db::url::Server;
use rowgauge_io::db::{Db, DbUrl, Engine};
use rowgauge_io::error::{Error, Result, refuse};
use rowgauge_io::text::units;

use super::Dataset;
use super::grow::Grown;
use crate::command::{UserCommand, pass_database};
use crate::meter;
use crate::meter::watch::{self, Ending, Limits};

pub struct Data {
    pub origin: Origin,
    /// Where scratch databases are made. None is SQLite.
    pub server: Option<Server>,
    pub selection: Option<Selection>,
    /// Applies to whichever table is the source.
    pub key: Option<String>,
}

pub enum Origin {
    Spec(Dataset),
    /// With the time that it may take at one size.
    Setup(UserCommand, Duration),
    Grown(Box<Grown>),
    Own(OwnRows),
}

/// The user's own rows, which are only read.
pub struct OwnRows {
    pub url: DbUrl,
    pub source: Box<Source>,
    /// For each statement.
    pub timeout: Duration,
}

impl OwnRows {
    pub fn connect(&self) -> Result<Db> {
        Db::read_within(&self.url, Some(self.timeout))
    }

    /// Their number and whether a prefix can be measured, unless it can be and there are more than `at_most`.
    pub fn size(&self, at_most: u64) -> Result<Option<(u64, bool)>> {
        let (db, bounded) = (self.connect()?, self.source.can_be_bounded());
        if bounded && self.source.key_after(&db, None, at_most + 1)?.is_some() {
            return Ok(None);
        }
        Ok(Some((self.source.count(&db)?, bounded)))
    }

    /// The first `rows` of them, or all if they cannot be bounded.
    pub fn prefix(&self, rows: u64) -> Result<Source> {
        let (source, bounded) = (&*self.source, self.source.can_be_bounded() && rows > 0);
        let last = if bounded { source.key_after(&self.connect()?, None, rows)? } else { None };
        Ok(last.map_or_else(|| source.clone(), |last| source.bounded(last)))
    }
}

impl Data {
    pub fn own(&self) -> Option<&OwnRows> {
        if let Origin::Own(own) = &self.origin { Some(own) } else { None }
    }

    /// The database that the rows are a grown copy of.
    pub fn grown_from(&self) -> Option<&DbUrl> {
        if let Origin::Grown(grown) = &self.origin { Some(grown.source()) } else { None }
    }

    /// Refuses a size that the keys of a grown copy have no room for.
    pub fn require_room(&self, rows: u64) -> Result<()> {
        if let Origin::Grown(grown) = &self.origin { grown.require_room(rows) } else { Ok(()) }
    }

    /// Whether the user's seeder makes it. That is run once for each size, and may not make the same rows twice.
    pub fn is_set_up(&self) -> bool {
        matches!(self.origin, Origin::Setup(..))
    }

    /// False for a grown copy that is only a part of its source.
    pub fn has_every_kind_of_row(&self, rows: u64) -> bool {
        !matches!(&self.origin, Origin::Grown(grown) if rows < grown.source_rows())
    }

    /// The table that has as many rows as the size, where that is known.
    pub fn counted_table(&self) -> Option<String> {
        match &self.origin {
            Origin::Spec(dataset) => Some(dataset.main_table().to_owned()),
            Origin::Grown(grown) => Some(grown.table().to_owned()),
            Origin::Setup(..) | Origin::Own(_) => None,
        }
    }

    pub fn engine(&self) -> Engine {
        self.server.as_ref().map_or(Engine::EMBEDDED, |server| server.engine)
    }

    pub fn describe(&self) -> String {
        let origin = match &self.origin {
            Origin::Spec(dataset) => Some(dataset.name().to_owned()),
            Origin::Setup(command, _) => Some(format!("`{}`", command.shown)),
            Origin::Grown(grown) => Some(grown.describe()),
            Origin::Own(_) => None,
        };
        self.selection.iter().map(Selection::to_string).chain(origin).collect::<Vec<_>>().join(" of ")
    }

    /// A scratch database that is filled to size `rows`. A set-up command runs in `code`, or else in the working folder.
    pub fn fill(
        &self,
        rows: u64,
        folder: &ScratchFolder,
        code: Option<&Path>,
        progress: &mut dyn FnMut(f64),
    ) -> Result<ScratchDb> {
        let seeded = match &self.origin {
            Origin::Spec(dataset) => {
                // The database, a copy to write in, and the output.
                let copies = if self.server.is_some() { 2 } else { 4 };
                require_space(&folder.join(""), dataset.estimated_bytes(rows).saturating_mul(copies))?;
                let scratch = ScratchDb::new(self.server.as_ref(), folder)?;
                let db = scratch.connect()?;
                db.set(db.engine().without_durability())?;
                dataset.fill(&db, rows, progress)?;
                scratch
            }
            Origin::Setup(command, timeout) => self.set_up(command, *timeout, rows, folder, code)?,
            Origin::Grown(grown) => grown.fill(rows, self.server.as_ref(), folder, progress)?,
            Origin::Own(_) => refuse!("your own database is never written to"),
        };
        seeded.settle().map(|()| seeded)
    }

    fn set_up(
        &self,
        setup: &UserCommand,
        timeout: Duration,
        rows: u64,
        folder: &ScratchFolder,
        code: Option<&Path>,
    ) -> Result<ScratchDb> {
        let scratch = ScratchDb::new(self.server.as_ref(), folder)?;
        let log = folder.join("setup.log");
        let mut command = setup.launch(scratch.url(), &[("rows", rows.to_string())]).in_folder(code).command();
        let file = File::create(&log)?;
        pass_database(command.stdout(file.try_clone()?).stderr(file), scratch.url());
        match watch::run(&mut command, Limits { time: timeout, memory: u64::MAX }, true)?.ending {
            Ending::Exited(status) if !status.success() => Err(Error::unavailable(format!(
                "--setup `{}` failed with {status}\n{}",
                setup.shown,
                meter::log::last_lines(&log)
            ))),
            Ending::OutOfTime => Err(Error::unavailable(format!(
                "--setup `{}` had not ended after {} at {}; it gets ten times --timeout, and at least ten seconds",
                setup.shown,
                units::seconds(timeout.as_secs_f64()),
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

    /// What the job is about, in a database that has been filled. `main` is the table that the job would choose.
    /// None if that is one of several tables, and `is_needed` is false.
    pub fn source(&self, db: &Db, main: Option<&str>, is_needed: bool) -> Result<Option<Source>> {
        let selection = match (&self.selection, &self.origin) {
            (Some(selection), _) => selection.clone(),
            (None, Origin::Spec(dataset)) => Selection::table(dataset.main_table()),
            (None, Origin::Grown(grown)) => Selection::table(grown.table()),
            (None, _) => match (&Table::names(db)?[..], main) {
                (names, Some(main)) if names.iter().any(|name| name == main) => Selection::table(main),
                ([only], _) => Selection::table(only),
                _ if !is_needed => return Ok(None),
                (names, _) => refuse!(
                    "--setup made several tables ({}); name what the job is about with --table, --query or --verify",
                    names.join(", ")
                ),
            },
        };
        Source::open(db, &self.key.iter().fold(selection, Selection::key)).map(Some)
    }
}
