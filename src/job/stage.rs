//! One size of a workload, set up once, from which every trial starts afresh.

use std::time::Duration;

use rowgauge_io::db::scratch::{self, ScratchDb, ScratchFolder};
use rowgauge_io::db::source::Source;
use rowgauge_io::db::url::Server;
use rowgauge_io::db::{Access, Db, DbUrl, ddl};
use rowgauge_io::error::{Result, refuse};

use super::export::COPY_TABLE;

const COPY_FILE: &str = "copy.sqlite";

/// A table that a writing job is judged by.
pub struct TableCheck {
    /// Its name as SQL.
    pub table: String,
    /// The query that gives, from the data as it was seeded, the rows that the table must end up with.
    pub right: String,
}

impl TableCheck {
    pub fn new(table: &str, right: String) -> TableCheck {
        TableCheck { table: table.to_owned(), right }
    }

    pub fn unchanged(table: &str) -> TableCheck {
        TableCheck::new(table, format!("SELECT * FROM {table}"))
    }
}

pub struct Stage {
    pub rows: u64,
    /// The rows that are really there, which a seeder may not have made follow the size.
    pub data_rows: u64,
    pub source: Option<Source>,
    /// None on a schema whose right result the job does not know.
    pub checks: Option<Vec<TableCheck>>,
    /// For each statement on the user's own data.
    pub timeout: Option<Duration>,
    url: DbUrl,
    server: Option<Server>,
    /// Its own tables are never written to. None for the user's own data.
    seeded: Option<ScratchDb>,
    /// The state that trials start from, where that is not the seeded one.
    start: Option<ScratchDb>,
    /// Where a trial that may write runs.
    working: Option<ScratchDb>,
}

impl Stage {
    /// The name of an import's file in the scratch folder.
    pub const INPUT: &str = "in.csv";

    pub(super) fn over_own_data(rows: u64, url: &DbUrl, source: Source, timeout: Duration) -> Stage {
        Stage {
            rows,
            data_rows: rows,
            source: Some(source),
            checks: Some(Vec::new()),
            timeout: Some(timeout),
            url: url.clone(),
            server: None,
            seeded: None,
            start: None,
            working: None,
        }
    }

    pub(super) fn over_scratch(
        rows: u64,
        seeded: ScratchDb,
        server: Option<Server>,
        source: Option<Source>,
        checks: Option<Vec<TableCheck>>,
    ) -> Stage {
        Stage {
            rows,
            data_rows: rows,
            source,
            checks,
            timeout: None,
            url: seeded.url().clone(),
            server,
            seeded: Some(seeded),
            start: None,
            working: None,
        }
    }

    /// The data as it was seeded or found.
    pub fn url(&self) -> &DbUrl {
        &self.url
    }

    /// The data as a trial finds it.
    pub fn start_url(&self) -> &DbUrl {
        self.start.as_ref().map_or(&self.url, ScratchDb::url)
    }

    pub fn is_own(&self) -> bool {
        self.seeded.is_none()
    }

    pub fn file_bytes(&self) -> Option<u64> {
        self.seeded.as_ref()?.file_bytes()
    }

    pub(super) fn start_from_changed_copy(
        &mut self,
        folder: &ScratchFolder,
        change: impl FnOnce(&Db) -> Result<()>,
    ) -> Result<()> {
        let copy = self.fresh_copy(folder)?;
        self.start = self.working.take();
        change(&Db::connect(&copy, Access::ReadWrite)?)
    }

    /// A database in the starting state, which the trial is free to change.
    pub fn fresh_copy(&mut self, folder: &ScratchFolder) -> Result<DbUrl> {
        let Some(from) = self.start.as_ref().or(self.seeded.as_ref()) else {
            refuse!("your own database is never written to")
        };
        let working = match self.working.take() {
            Some(working) => working,
            None => ScratchDb::new(self.server.as_ref(), folder)?,
        };
        working.copy_from(from)?;
        Ok(self.working.insert(working).url().clone())
    }

    /// Makes the empty table that an export to a table fills: in `db` if that is a scratch server's, or else in a new file.
    pub fn fresh_copy_table(&self, db: &DbUrl, folder: &ScratchFolder) -> Result<DbUrl> {
        let url = if self.server.is_some() { db.clone() } else { DbUrl::Sqlite(folder.join(COPY_FILE)) };
        if let Some(source) = &self.source {
            ddl::create_copy(
                &Db::connect(&url, Access::Create)?,
                COPY_TABLE,
                source,
                &source.visible_key().unwrap_or_default(),
            )?;
        }
        Ok(url)
    }

    pub fn remove_copy_table(&self, db: &DbUrl, folder: &ScratchFolder) -> Result<()> {
        if self.server.is_some() {
            return Db::for_clean_up(db)?.run(&format!("DROP TABLE IF EXISTS {COPY_TABLE}"));
        }
        scratch::remove_sqlite(&folder.join(COPY_FILE));
        Ok(())
    }

    pub fn copy_table_query() -> String {
        format!("SELECT * FROM {COPY_TABLE}")
    }

    /// Ends what a killed trial left running in scratch databases.
    pub fn end_sessions(&self) -> Result<()> {
        self.seeded.iter().chain(&self.working).try_for_each(ScratchDb::end_sessions)
    }
}
