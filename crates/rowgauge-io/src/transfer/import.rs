//! A CSV file to a table.

use std::path::Path;

use super::pipeline::{Progress, RowCounter};
use crate::csv::{CsvFormat, CsvOptions, CsvReader, Reading, Skipped};
use crate::db::Db;
use crate::db::batch::{Mode, Written};
use crate::error::{Error, Result};
use crate::row::{Reader, Writer};
use crate::strategy::{DEFAULT_CHUNK, TableWriter};

/// Each COPY or LOAD DATA has a set-up cost that a chunk of the usual size does not repay.
const BULK_CHUNK: u64 = 50_000;

/// What an import did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The rows that were written, and those that matched nothing.
    pub written: Written,
    /// What the file held besides.
    pub skipped: Skipped,
    /// How the file was read.
    pub reading: Reading,
    /// Columns of the file that the database computes itself, and that were therefore not written.
    pub generated_columns: Vec<String>,
}

/// Imports a CSV file into an existing table, all or nothing, in flat memory.
///
/// ```
/// use rowgauge_io::{Import, Mode};
/// # let _shop = rowgauge_io::example_shop()?;
/// # std::fs::write("changes.csv", "id;Name\n2;Renamed\n500;Nobody\n")?;
///
/// let imported = Import::new("shop.db", "people").mode(Mode::Update).from_file("changes.csv")?;
/// assert_eq!((imported.written.rows, imported.written.unmatched), (1, 1));
/// # Ok::<(), rowgauge_io::Error>(())
/// ```
#[must_use]
pub struct Import<'a> {
    url: String,
    table: String,
    mode: Mode,
    key: Option<String>,
    chunk: Option<u64>,
    options: CsvOptions,
    format: CsvFormat,
    counter: RowCounter<'a>,
}

impl_debug!(Import<'a> { table, mode, key, chunk, options, format });

impl<'a> Import<'a> {
    /// Imports into `table` of the database at `url`.
    pub fn new(url: &str, table: &str) -> Import<'a> {
        let (mode, key, options, format, counter) = Default::default();
        Import { url: url.to_owned(), table: table.to_owned(), chunk: None, mode, key, options, format, counter }
    }

    /// Says what to do with each row. The default is to insert it.
    pub fn mode(self, mode: Mode) -> Self {
        Import { mode, ..self }
    }

    /// Matches rows by these columns, as in `a, b`, and not by the primary key.
    pub fn key(self, columns: &str) -> Self {
        Import { key: Some(columns.to_owned()), ..self }
    }

    /// Sends at most this many rows at a time.
    pub fn chunk(self, rows: impl Into<Option<u64>>) -> Self {
        Import { chunk: rows.into(), ..self }
    }

    /// Settles what the file leaves open.
    pub fn options(self, options: CsvOptions) -> Self {
        Import { options, ..self }
    }

    /// Says how the file differs from ordinary CSV with a header.
    pub fn format(self, format: CsvFormat) -> Self {
        Import { format, ..self }
    }

    /// Calls back after each chunk.
    pub fn on_progress(mut self, callback: impl FnMut(Progress) + Send + 'a) -> Self {
        self.counter.on_progress = Some(Box::new(callback));
        self
    }

    /// Reads `path`, or standard input for `-`.
    pub fn from_file(mut self, path: impl AsRef<Path>) -> Result<Imported> {
        if self.mode == Mode::Insert && self.key.is_some() {
            return Err(Error::input("an insert matches no rows, so --key needs --mode upsert or --mode update"));
        }
        let db = Db::open(&self.url)?;
        let in_bulk = db.engine().is_server() && self.mode == Mode::Insert;
        let chunk = self.chunk.unwrap_or(if in_bulk { BULK_CHUNK } else { DEFAULT_CHUNK });
        let mut writer = TableWriter::new(&db, &self.table, self.mode)?.chunk(chunk);
        if let Some(key) = &self.key {
            writer = writer.key(key);
        }
        let mut reader = CsvReader::for_table(path.as_ref(), db.engine(), writer.table(), &self.options, &self.format)?;
        copy_csv(&mut reader, &mut writer, |rows, fraction| {
            self.counter.rows += rows;
            self.counter.report(Some(fraction));
        })?;
        let generated_columns =
            reader.columns().iter().filter(|column| column.generated).map(|column| column.name.clone()).collect();
        Ok(Imported {
            written: writer.written(),
            skipped: reader.skipped(),
            reading: reader.reading(),
            generated_columns,
        })
    }
}

/// Hands whole pages from the parsing thread to the writer, each row with its line. `done` hears of each page.
pub fn copy_csv(reader: &mut CsvReader, writer: &mut TableWriter, mut done: impl FnMut(u64, f64)) -> Result<()> {
    // Handing over fewer rows than this at a time would cost more than writing them.
    const LEAST_PAGE_ROWS: usize = 1000;
    writer.begin(reader.columns())?;
    reader.pages(writer.chunk_rows().max(LEAST_PAGE_ROWS), |page, fraction| {
        writer.write_page(page)?;
        done(page.len() as u64, fraction);
        Ok(())
    })?;
    writer.finish()
}
