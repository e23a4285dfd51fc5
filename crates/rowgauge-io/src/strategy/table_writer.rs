//! Writes rows to a table in batches: `batched-insert`, `batched-upsert`, `batched-update`, `bulk-load` and
//! `bulk-upsert`. With chunks of one row it is `per-row`.
//!
//! Memory is one chunk, and a chunk costs one round trip. An upsert adds the rows that it does not find, so where rows
//! must only be updated, choose the update mode.

use super::DEFAULT_CHUNK;
use crate::db::batch::{Batch, Mode, Written};
use crate::db::table::Table;
use crate::db::{Db, Transaction, import_lock};
use crate::error::{Error, Result, refuse};
use crate::row::page::Page;
use crate::row::{Column, Value, Writer};

/// Writes rows to an existing table, matching columns by name.
///
/// A value is stored as given or the write fails. By default the write is all or nothing.
///
/// ```
/// # use rowgauge_io::*;
/// # let (_folder, db) = example_shop()?;
/// let people = Cursor::new(&db, &Source::open(&db, &Selection::table("people"))?);
/// assert_eq!(Transfer::from(people).to(&mut TableWriter::new(&db, "archive", Mode::Upsert)?.chunk(1000))?, 3);
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct TableWriter {
    db: Db,
    table: Table,
    mode: Mode,
    key: Option<String>,
    chunk: usize,
    bulk: bool,
    commit_each_chunk: bool,
    width: usize,
    page: Page,
    batch: Option<Batch>,
    transaction: Option<Transaction>,
}

impl_debug!(TableWriter { mode, key, chunk, commit_each_chunk });

impl TableWriter {
    /// Writes to `table`. With [`Mode::Update`] it never creates a row.
    pub fn new(db: &Db, table: &str, mode: Mode) -> Result<TableWriter> {
        Ok(TableWriter::for_table(db, Table::open(db, table)?, mode))
    }

    #[doc(hidden)]
    pub fn for_table(db: &Db, table: Table, mode: Mode) -> TableWriter {
        TableWriter {
            db: db.clone(),
            table,
            mode,
            key: None,
            chunk: DEFAULT_CHUNK as usize,
            bulk: true,
            commit_each_chunk: false,
            width: 0,
            page: Page::default(),
            batch: None,
            transaction: None,
        }
    }

    /// Matches rows by these columns, as in `a, b`, and not by the primary key.
    pub fn key(mut self, columns: &str) -> TableWriter {
        self.key = Some(columns.to_owned());
        self
    }

    /// Sends at most this many rows at a time.
    pub fn chunk(mut self, rows: u64) -> TableWriter {
        self.chunk = rows.max(1) as usize;
        self
    }

    /// Commits after each chunk. Locks are then brief, and a failure leaves the earlier chunks written.
    pub fn commit_each_chunk(mut self) -> TableWriter {
        self.commit_each_chunk = true;
        self
    }

    /// Writes by statements, and not by COPY or LOAD DATA.
    #[doc(hidden)]
    pub fn without_bulk_path(mut self) -> TableWriter {
        self.bulk = false;
        self
    }

    /// What has been written so far.
    pub fn written(&self) -> Written {
        self.batch.as_ref().map(|batch| batch.written).unwrap_or_default()
    }

    #[doc(hidden)]
    pub fn table(&self) -> &Table {
        &self.table
    }

    pub(crate) fn chunk_rows(&self) -> usize {
        self.chunk
    }

    /// Writes rows that are in a page already.
    pub(crate) fn write_page(&mut self, page: &Page) -> Result<()> {
        const ATTEMPTS: usize = 20;
        let Some(batch) = &mut self.batch else { refuse!("a writer must begin before it writes") };
        if !self.commit_each_chunk || page.is_empty() {
            return batch.write(page, self.chunk);
        }
        let before = batch.written;
        for attempt in 1.. {
            let transaction = (page.len() > 1).then(|| self.db.begin()).transpose()?;
            match batch.write(page, self.chunk).and_then(|()| transaction.map_or(Ok(()), Transaction::commit)) {
                // Another writer took the same rows in another order, and the server chose it to go first.
                Err(Error::Deadlock(_)) if attempt < ATTEMPTS => batch.written = before,
                result => return result,
            }
        }
        unreachable!("the last attempt returns")
    }

    /// Writes these rows now, as one chunk however many they are.
    #[doc(hidden)]
    pub fn write_together<'a>(&mut self, rows: impl Iterator<Item = Vec<Value<'a>>>) -> Result<()> {
        rows.for_each(|row| self.page.push(&row));
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        let mut page = std::mem::take(&mut self.page);
        let result = self.write_page(&page);
        page.clear();
        self.page = page;
        result
    }
}

impl Writer for TableWriter {
    fn begin(&mut self, columns: &[Column]) -> Result<()> {
        if self.db.in_user_transaction() {
            refuse!("a TableWriter has transactions of its own; commit or roll back `Db::transaction` first");
        }
        self.width = columns.len();
        self.batch =
            Some(Batch::new(&self.db, self.table.clone(), columns, self.mode, self.key.as_deref(), self.bulk)?);
        if !self.commit_each_chunk {
            self.transaction = Some(self.db.begin()?);
            import_lock::take(&self.db, &self.table)?;
            self.batch.iter_mut().filter(|_| self.bulk).for_each(Batch::allow_staging);
        }
        Ok(())
    }

    fn write(&mut self, row: &[Value]) -> Result<()> {
        if row.len() != self.width {
            refuse!("a row has {} values, for {} columns", row.len(), self.width);
        }
        self.page.push(row);
        if self.page.is_full(self.chunk) { self.flush() } else { Ok(()) }
    }

    fn finish(&mut self) -> Result<()> {
        self.flush()?;
        self.batch.iter().try_for_each(Batch::finish)?;
        if let Some(transaction) = self.transaction.take() {
            let committed = transaction.commit();
            import_lock::release(&self.db, &self.table);
            committed?;
        }
        Ok(())
    }
}

impl Drop for TableWriter {
    fn drop(&mut self) {
        if let Some(unfinished) = self.transaction.take() {
            drop(unfinished);
            import_lock::release(&self.db, &self.table);
        }
    }
}
