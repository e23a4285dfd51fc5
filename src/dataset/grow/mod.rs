//! A copy of a development database, with its rows multiplied.

use std::time::Duration;

use rowgauge_io::db::DbUrl;
use rowgauge_io::db::scratch::{ScratchDb, ScratchFolder};
use rowgauge_io::db::url::Server;
use rowgauge_io::error::{Result, refuse};

/// What the user says about the source's tables.
#[allow(dead_code)]
pub struct Options {
    pub table: Option<String>,
    pub keep: Vec<String>,
    pub multiply: Vec<String>,
    pub references: Vec<String>,
}

pub struct Grown {
    source: DbUrl,
    server: Option<Server>,
    table: String,
}

impl Grown {
    pub fn open(source: &str, scratch: Option<&DbUrl>, options: &Options, _timeout: Duration) -> Result<Grown> {
        let source: DbUrl = source.parse()?;
        let server = scratch.unwrap_or(&source).server().cloned();
        Ok(Grown { source, server, table: options.table.clone().unwrap_or_default() })
    }

    pub fn source(&self) -> &DbUrl {
        &self.source
    }

    /// Where its scratch databases are made. None is SQLite.
    pub fn server(&self) -> Option<&Server> {
        self.server.as_ref()
    }

    /// The table whose rows the size counts.
    pub fn table(&self) -> &str {
        &self.table
    }

    pub fn describe(&self) -> String {
        format!("{} of a grown copy", self.table)
    }

    pub fn fill(&self, _rows: u64, _folder: &ScratchFolder, _progress: &mut dyn FnMut(f64)) -> Result<ScratchDb> {
        refuse!("--grow cannot fill a database yet")
    }
}
