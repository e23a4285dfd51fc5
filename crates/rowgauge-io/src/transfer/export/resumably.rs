//! An export that can be cut short and continued.

use std::path::Path;

use crate::csv::Encoder;
use crate::db::paging::Key;
use crate::db::source::{KeySearch, Source};
use crate::db::{Db, DbUrl};
use crate::error::Result;
use crate::files::checksum::fingerprint;
use crate::row::page::Page;
use crate::strategy::{DEFAULT_CHUNK, ExportStrategy, Keyset};
use crate::transfer::output::{self};
use crate::transfer::resume::Resumable;

use super::{Export, Exported};

/// The default chunk, or less of rows so wide that it would take many megabytes.
fn fitting_chunk(db: &Db, source: &Source) -> Result<u64> {
    const CHUNK_BYTES: usize = 2 << 20;
    let mut sample = Page::default();
    if source.lacks_key().is_none() {
        db.fill(&mut sample, &source.offset_page(20, 0), source.columns())?;
    }
    Ok(((CHUNK_BYTES * sample.len()).checked_div(sample.size()).unwrap_or(usize::MAX) as u64).clamp(1, DEFAULT_CHUNK))
}

impl Export<'_> {
    pub(super) fn resumably(&mut self, db: &Db, path: &Path) -> Result<Exported> {
        let origin = self.origin(db)?;
        let (source, filter) = self.open(db, KeySearch::Scan)?;
        let chunk = self.chunk.map_or_else(|| fitting_chunk(db, &source), Ok)?;
        let keyset = Keyset::new(db, &source, chunk).map_err(|error| error.at("--resume needs a key"))?;
        let database = match db.url() {
            DbUrl::Sqlite(file) => output::resolved(file)?.display().to_string(),
            DbUrl::Server(server) => format!("{}:{}/{:?}", server.host, server.port, server.database),
        };
        let columns: Vec<_> = source.columns().iter().map(|column| (&column.name, &column.sql_type)).collect();
        let task = fingerprint(&(
            database,
            &self.selection,
            columns,
            (source.order(), source.numbering(db)?),
            self.spreadsheet,
            self.shard,
        ));
        let in_chunks = self.pages_cheaply(db, &source)?;
        let (mut file, last) = Resumable::open(path, &task, origin.as_ref())?;
        let origin = file.first_origin.take().or(origin);
        let resumed_rows = file.rows();
        self.counter.add(resumed_rows)?;
        let (encoder, mut lines) = (Encoder::new(source.columns(), self.spreadsheet), Vec::new());
        if last.is_none() {
            encoder.header(&mut lines, source.columns());
            file.append(&lines, 0, None)?;
        }
        let append = |page: &Page, key: &Key| {
            self.counter.add(page.len() as u64)?;
            lines.clear();
            page.each(source.columns().len(), &mut |row| {
                encoder.row(&mut lines, row);
                Ok(())
            })?;
            file.append(&lines, page.len() as u64, Some(key))
        };
        if in_chunks {
            source.prepare_for_ranges(db)?;
            keyset.only(filter).after(last).chunks(append)?;
        } else {
            source.pages_in_one_pass(db, &filter, last.as_ref(), chunk, append)?;
        }
        file.publish()?;
        self.counter.report(Some(1.0));
        let exported = Exported { rows: self.counter.rows, strategy: ExportStrategy::Keyset, workers: 1, resumed_rows };
        self.record_part(db, &source, path, exported, origin)
    }
}
