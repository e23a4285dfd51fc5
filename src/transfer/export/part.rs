//! The record that an export of one shard leaves for `merge`.

use std::path::Path;

use super::{Export, Exported};
use crate::checksum::fingerprint;
use crate::db::source::Source;
use crate::db::{Db, DbUrl};
use crate::error::Result;
use crate::transfer::parts;

impl Export<'_> {
    pub(super) fn check_files(&self, path: &Path, url: &DbUrl) -> Result<()> {
        crate::transfer::output::refuse_own_database(path, url)
    }

    pub(super) fn origin(&self, _db: &Db) -> Result<Option<String>> {
        Ok(self.run.clone())
    }

    pub(super) fn record_part(
        &self,
        db: &Db,
        source: &Source,
        path: &Path,
        exported: Exported,
        _origin: Option<String>,
    ) -> Result<Exported> {
        if let Some(shard) = self.shard {
            let mut header = Vec::new();
            self.encoder.header(&mut header, source.columns());
            // Hosts reach one database by different addresses and paths, but by the same name.
            let database = match db.url() {
                DbUrl::Sqlite(file) => file.file_name().map(|name| name.to_string_lossy().into_owned()),
                DbUrl::Server(server) => server.database.clone(),
            };
            let task = fingerprint(&(db.engine(), database, &self.selection, &header, source.split(), shard.count));
            parts::write_record(path, &task, shard, exported.rows, header.len() as u64)?;
        }
        Ok(exported)
    }
}
