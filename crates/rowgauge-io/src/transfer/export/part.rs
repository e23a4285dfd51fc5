//! The files beside an export: the record that one shard leaves for `merge`, and the check of them all.

use std::path::Path;

use super::{Export, Exported};
use crate::csv::Encoder;
use crate::db::source::Source;
use crate::db::{Db, DbUrl};
use crate::error::{Result, refuse};
use crate::files::checksum::fingerprint;
use crate::transfer::origin::{Origin, check_run_name};
use crate::transfer::{output, parts, resume};

impl Export<'_> {
    /// Refuses to write over a database, with the export or with a file beside it.
    #[doc(hidden)]
    pub fn check_files(&self, path: &Path, url: &DbUrl) -> Result<()> {
        let inputs = match url {
            DbUrl::Sqlite(file) => vec![(file.as_path(), "the database itself")],
            DbUrl::Server(_) => Vec::new(),
        };
        output::check(path, &inputs)?;
        if self.resume {
            resume::check_paths(path, &inputs)?;
        }
        self.shard.map_or(Ok(()), |_| parts::check_record_path(path, &inputs))
    }

    /// None unless this export is a part.
    pub(super) fn origin(&self, db: &Db) -> Result<Option<Origin>> {
        self.run.as_deref().map_or(Ok(()), check_run_name)?;
        if self.run.is_some() && self.shard.is_none() {
            refuse!("--run names the run that a part belongs to, so it needs --shard");
        }
        self.shard.map(|_| Origin::new(db, self.run.clone())).transpose()
    }

    pub(super) fn record_part(
        &self,
        db: &Db,
        source: &Source,
        path: &Path,
        exported: Exported,
        origin: Option<Origin>,
    ) -> Result<Exported> {
        if let Some(shard) = self.shard {
            let mut header = Vec::new();
            Encoder::new(source.columns(), self.spreadsheet).header(&mut header, source.columns());
            // Hosts reach one database by different addresses and paths, but by the same name.
            let database = match db.url() {
                DbUrl::Sqlite(file) => file.file_name().map(|name| name.to_string_lossy().into_owned()),
                DbUrl::Server(server) => server.database.clone(),
            };
            let task = fingerprint(&(db.engine(), database, &self.selection, &header, source.split(), shard.count));
            parts::write_record(path, &task, shard, exported.rows, header.len() as u64, origin.map(Origin::finish))?;
        }
        Ok(exported)
    }
}
