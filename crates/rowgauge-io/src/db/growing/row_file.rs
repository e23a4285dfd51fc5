//! A table's rows in a scratch file, so that the source is read only once.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::PathBuf;

use super::schema::SourceTable;
use crate::db::{Db, Fetch};
use crate::error::{OnPath, Result};
use crate::interrupt;
use crate::row::{EachRow, Value};

pub struct RowFile {
    path: PathBuf,
    pub rows: usize,
    pub bytes: u64,
}

impl RowFile {
    /// In the order of the primary key, where there is one.
    pub fn of(db: &Db, table: &SourceTable, path: PathBuf) -> Result<RowFile> {
        let list =
            |places: &mut dyn Iterator<Item = usize>| db.engine().quote_all(places.map(|at| &table.columns[at].name));
        let mut sql = format!("SELECT {} FROM {}", list(&mut (0..table.columns.len())), table.own_rows);
        if !table.primary_key.is_empty() {
            sql += &format!(" ORDER BY {}", list(&mut table.primary_key.iter().copied()));
        }
        let mut out = BufWriter::new(File::create(&path).on("create", &path)?);
        let (mut file, mut record) = (RowFile { path, rows: 0, bytes: 0 }, Vec::new());
        db.fetch(Fetch::Stream, &sql, &[], &[], &mut |row| {
            record.clear();
            row.iter().for_each(|value| value.push_tagged(&mut record));
            (file.rows, file.bytes) = (file.rows + 1, file.bytes + record.len() as u64);
            out.write_all(&record.len().to_le_bytes()).and_then(|()| out.write_all(&record)).on("write", &file.path)
        })?;
        out.flush().on("write", &file.path).map(|()| file)
    }

    pub fn read(&self, each: &mut EachRow) -> Result<()> {
        let mut file = BufReader::new(File::open(&self.path).on("read", &self.path)?);
        let (mut length, mut record) = (0usize.to_le_bytes(), Vec::new());
        for _ in 0..self.rows {
            interrupt::check()?;
            file.read_exact(&mut length)?;
            record.resize(usize::from_le_bytes(length), 0);
            file.read_exact(&mut record)?;
            let mut rest = &record[..];
            each(&std::iter::from_fn(|| Value::take_tagged(&mut rest)).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}
