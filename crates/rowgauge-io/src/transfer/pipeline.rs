//! Joins a reader to a writer.

use crate::error::{Error, Result};
use crate::row::{OwnedValue, Reader, Value, Writer, borrowed, owned};
use crate::text::units;

/// How far a transfer has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The rows so far.
    pub rows: u64,
    /// The share that is done, from 0 to 1, where it can be estimated.
    pub fraction: Option<f64>,
}

pub type OnProgress<'a> = Box<dyn FnMut(Progress) + Send + 'a>;

/// Counts rows against a limit, and reports them.
#[derive(Default)]
pub struct RowCounter<'a> {
    pub rows: u64,
    pub expected: Option<u64>,
    pub max_rows: Option<u64>,
    pub on_progress: Option<OnProgress<'a>>,
}

impl RowCounter<'_> {
    #[inline]
    pub fn add(&mut self, rows: u64) -> Result<()> {
        const ROWS_PER_REPORT: u64 = 4096;
        let before = self.rows;
        self.rows += rows;
        if let Some(max_rows) = self.max_rows.filter(|&max_rows| self.rows > max_rows) {
            return Err(Error::unavailable(format!(
                "stopped: there are more rows than the {} that --max-rows allows",
                units::exact(max_rows)
            )));
        }
        if before / ROWS_PER_REPORT != self.rows / ROWS_PER_REPORT {
            self.report(self.expected.map(|expected| (self.rows as f64 / expected as f64).min(1.0)));
        }
        Ok(())
    }

    pub fn report(&mut self, fraction: Option<f64>) {
        if let Some(on_progress) = &mut self.on_progress {
            on_progress(Progress { rows: self.rows, fraction });
        }
    }

    /// Runs `reader` into `writer`. `each` stands between them.
    pub fn pump<W: Writer + ?Sized>(
        &mut self,
        reader: &mut dyn Reader,
        writer: &mut W,
        mut each: impl FnMut(&[Value], &mut W) -> Result<()>,
    ) -> Result<u64> {
        writer.begin(reader.columns())?;
        reader.read(&mut |row| self.add(1).and_then(|()| each(row, writer)))?;
        writer.finish()?;
        self.report(Some(1.0));
        Ok(self.rows)
    }
}

type Change<'a> = Box<dyn FnMut(&mut [OwnedValue]) -> Result<()> + 'a>;

/// Moves the rows of any reader to any writer.
///
/// ```
/// use rowgauge_io::{Db, Keyset, Mode, OwnedValue, Selection, Source, TableWriter, Transfer};
/// # let _shop = rowgauge_io::example_shop()?;
///
/// let db = Db::open("shop.db")?;
/// let people = Keyset::new(&db, &Source::open(&db, &Selection::table("people"))?, 5000)?;
/// let rows = Transfer::from(people)
///     .map(|row| Ok(row[1] = OwnedValue::Null))
///     .to(&mut TableWriter::new(&db, "archive", Mode::Insert)?)?;
/// assert_eq!(rows, 3);
/// # Ok::<(), rowgauge_io::Error>(())
/// ```
#[must_use]
pub struct Transfer<'a> {
    reader: Box<dyn Reader + 'a>,
    changes: Vec<Change<'a>>,
    counter: RowCounter<'a>,
}

impl_debug!(Transfer<'a> {  });

impl<'a, R: Reader + 'a> From<R> for Transfer<'a> {
    fn from(reader: R) -> Transfer<'a> {
        Transfer { reader: Box::new(reader), changes: Vec::new(), counter: RowCounter::default() }
    }
}

impl<'a> Transfer<'a> {
    /// Changes each row on its way.
    pub fn map(mut self, change: impl FnMut(&mut [OwnedValue]) -> Result<()> + 'a) -> Transfer<'a> {
        self.changes.push(Box::new(change));
        self
    }

    /// Fails once the reader has given more rows than this.
    pub fn max_rows(mut self, rows: u64) -> Transfer<'a> {
        self.counter.max_rows = Some(rows);
        self
    }

    /// Calls back every few thousand rows, and at the end.
    pub fn on_progress(mut self, callback: impl FnMut(Progress) + Send + 'a) -> Transfer<'a> {
        self.counter.on_progress = Some(Box::new(callback));
        self
    }

    /// Runs it, and returns the number of rows.
    pub fn to(mut self, writer: &mut (impl Writer + ?Sized)) -> Result<u64> {
        self.counter.pump(&mut self.reader, writer, |row, writer| {
            if self.changes.is_empty() {
                return writer.write(row);
            }
            let mut row = owned(row);
            self.changes.iter_mut().try_for_each(|change| change(&mut row))?;
            writer.write(&borrowed(&row))
        })
    }
}
