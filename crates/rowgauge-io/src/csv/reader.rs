//! Reads a CSV file as rows of a table.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::convention::{Convention, DateOrder, DecimalMark, Side, ValueError};
use super::evidence::{Evidence, Examples, cell};
use super::input::{Input, Text};
use super::layout::{self, Layout};
use super::options::{CsvFormat, CsvOptions};
use super::records::{Field, Record, Records};
use super::{escaped, titles, values};
use crate::db::table::Table;
use crate::db::{Db, Engine};
use crate::error::{Error, OnPath, Result, refuse, refuse_line};
use crate::row::page::{self, Page};
use crate::row::scan;
use crate::row::{Column, EachRow, Reader, Value};

/// How a file was read, where files differ.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// What separated the fields, if there were several.
    pub separator: Option<char>,
    /// Whether the space after every separator was dropped.
    pub padded: bool,
    /// Each column whose numbers had a mark, and its decimal mark.
    pub decimal_marks: Vec<(String, DecimalMark)>,
    /// Each column whose dates ended in their year, and their order.
    pub date_orders: Vec<(String, DateOrder)>,
}

/// What a file held besides ordinary rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// Lines above the header.
    pub title_lines: u64,
    /// Empty rows that could not be data, and were skipped.
    pub empty_rows: u64,
    /// Empty rows that were read as rows of NULLs.
    pub null_rows: u64,
}

/// Reads a CSV file as rows for a table, whose columns tell where the header is and how each value is read.
///
/// ```
/// # use rowgauge_io::*;
/// # let (_folder, db) = example_shop()?;
/// std::fs::write("new.csv", "id;name\n4;Cy\n")?;
/// let mut reader = CsvReader::open("new.csv", &db, "people", &CsvOptions::default())?;
/// reader.read(&mut |row| Ok(assert_eq!(row, [Value::Int(4), "Cy".into()])))?;
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct CsvReader {
    input: Input,
    position: Arc<AtomicU64>,
    records: Records<Text>,
    record: Record,
    layout: Layout,
    engine: Engine,
    columns: Vec<Column>,
    conventions: Vec<Convention>,
    can_hold_empty_row: bool,
    /// The fields in a row, as the first row shows them.
    width: Option<usize>,
    surveyed: Option<Vec<Examples>>,
    /// Whether the user has left open how NULL is written, and what a backslash means.
    null_unknown: bool,
    escape_unknown: bool,
    skipped: Skipped,
}

impl_debug!(CsvReader { columns, skipped });

impl CsvReader {
    /// Opens `path`, or standard input for `-`, as rows for `table`.
    pub fn open(path: impl AsRef<Path>, db: &Db, table: &str, options: &CsvOptions) -> Result<CsvReader> {
        CsvReader::open_with_format(path, db, table, options, &CsvFormat::default())
    }

    /// Opens a file that differs from ordinary CSV with a header.
    pub fn open_with_format(
        path: impl AsRef<Path>,
        db: &Db,
        table: &str,
        options: &CsvOptions,
        format: &CsvFormat,
    ) -> Result<CsvReader> {
        CsvReader::for_table(path.as_ref(), db.engine(), &Table::open(db, table)?, options, format)
    }

    #[doc(hidden)]
    pub fn for_table(
        path: &Path,
        engine: Engine,
        table: &Table,
        options: &CsvOptions,
        format: &CsvFormat,
    ) -> Result<CsvReader> {
        if format
            .currency
            .as_ref()
            .is_some_and(|sign| sign.contains(|c: char| c.is_ascii_digit() || "+-()".contains(c)))
        {
            refuse!("--currency takes a sign or a code, such as '$' or EUR");
        }
        let input = Input::open(path, options.encoding.as_deref())?;
        let head = input.head().on("read", path)?;
        let layout = layout::find(&input, &head, table, format)?;
        let columns: Vec<_> = layout.fields.iter().flatten().map(|&at| table.columns[at].clone()).collect();
        let given = |column: &Column| match column.kind.has_date() {
            true => options.date_order.map(|order| order as Side),
            false => options.decimal_mark.map(|mark| mark as Side),
        };
        let convention = |column| Convention {
            given: given(column),
            currency: format.currency.clone(),
            semicolons: layout.has_semicolons(),
            ..Convention::default()
        };
        let conventions: Vec<_> = columns.iter().map(convention).collect();
        titles::check(&head, &layout, &columns, &conventions, engine)?;
        let position = Arc::<AtomicU64>::default();
        Ok(CsvReader {
            records: input.records(&layout, position.clone())?,
            record: Record::default(),
            conventions,
            // A row of NULL markers is no leftover of a spreadsheet.
            can_hold_empty_row: layout.dialect.null.is_some()
                || table.key().is_none() && table.columns.iter().all(|column| column.nullable),
            skipped: Skipped { title_lines: layout.line - 1, ..Skipped::default() },
            width: None,
            surveyed: None,
            null_unknown: format.null.is_none(),
            escape_unknown: format.escape.is_none(),
            input,
            position,
            layout,
            engine,
            columns,
        })
    }

    /// What has been passed over so far.
    pub fn skipped(&self) -> Skipped {
        self.skipped
    }

    /// How the file has been read so far.
    pub fn reading(&self) -> Reading {
        let sides = |dates: bool| {
            let alike =
                self.columns.iter().zip(&self.conventions).filter(move |(column, _)| column.kind.has_date() == dates);
            alike.filter_map(|(column, convention)| {
                Some((column.name.clone(), convention.evidence().or(convention.assumed)?))
            })
        };
        Reading {
            separator: self.layout.separator().map(char::from),
            padded: self.layout.dialect.padded,
            decimal_marks: sides(false)
                .map(|(name, side)| (name, [DecimalMark::Point, DecimalMark::Comma][side]))
                .collect(),
            date_orders: sides(true).map(|(name, side)| (name, [DateOrder::Dmy, DateOrder::Mdy][side])).collect(),
        }
    }

    /// Parses on a second thread, and hands over pages of up to `rows` rows, each with the share of the file that has been read.
    pub(crate) fn pages(&mut self, rows: usize, mut each: impl FnMut(&Page, f64) -> Result<()>) -> Result<()> {
        let (position, size) = (self.position.clone(), self.input.size()?.max(1));
        page::pipeline(|page| self.fill(page, rows), |page| each(page, position.load(Relaxed) as f64 / size as f64))
    }

    fn fill(&mut self, page: &mut Page, rows: usize) -> Result<()> {
        let mut record = std::mem::take(&mut self.record);
        while !page.is_full(rows) {
            if !self.records.read(&mut record)? {
                (0..self.columns.len()).try_for_each(|column| self.evidence().check_majority(column))?;
                break;
            }
            if scan::has(record.text(), |byte| !byte.is_ascii() | (byte == b'\\')) {
                self.check_decoding(&record)?;
                self.check_backslashes(&record)?;
            }
            if !self.is_data(&record)? {
                continue;
            }
            let mut column = 0;
            for (place, field) in record.fields().enumerate() {
                if self.layout.fields.get(place).is_some_and(Option::is_some) {
                    self.push(page, field, column, record.line)?;
                    column += 1;
                } else if !field.text.trim_ascii().is_empty() && !self.layout.ignored.contains(&place) {
                    refuse_line!(
                        record.line,
                        "field {}, {}, has no column in the header; to leave out columns without a name, add --ignore-columns ''",
                        place + 1,
                        Value::Text(field.text).excerpt()
                    );
                }
            }
            page.end_row(column);
            page.lines.push(record.line);
        }
        self.record = record;
        Ok(())
    }

    fn check_decoding(&self, record: &Record) -> Result<()> {
        let decodes = |field: Field| {
            str::from_utf8(field.text).is_ok_and(|text| !self.input.is_transcoded() || !text.contains('\u{fffd}'))
        };
        if record.text().is_ascii() {
            return Ok(());
        }
        if let Some(place) = record.fields().position(|field| !decodes(field)) {
            let column = self.layout.fields.iter().take(place).flatten().count().min(self.columns.len() - 1);
            let (line, name) = (record.line, &self.columns[column].name);
            let advice = "name the file's encoding with --encoding, such as windows-1252";
            let message = format!("line {line}, column `{name}`: these bytes cannot be decoded; {advice}");
            return Err(Error::input(message).located(Some(line), Some(name)));
        }
        Ok(())
    }

    /// Refuses escapes that the user has not told us about, which would be stored as text.
    fn check_backslashes(&self, record: &Record) -> Result<()> {
        if !self.escape_unknown || !record.text().contains(&b'\\') {
            return Ok(());
        }
        let (tabs, ragged) = (self.layout.separator() == Some(b'\t'), record.width() != self.layout.fields.len());
        for (Field { text, quoted }, column) in self.layout.named(record).zip(&self.columns) {
            let bare_escape = || tabs && escaped::looks_escaped(text) || memchr::memmem::find(text, b"\\\"").is_some();
            if !quoted && bare_escape() || ragged && text.ends_with(b"\\") {
                return cell(record.line, column, text).refuse(format!(
                    "it seems to hold a backslash escape; {}, or keep backslashes as text with --escape none",
                    escaped::ADVICE
                ));
            }
        }
        Ok(())
    }

    /// False for an empty row that cannot be data. A row with the wrong number of fields is an error.
    fn is_data(&mut self, record: &Record) -> Result<bool> {
        let header = self.layout.fields.len();
        let is_text = |place: usize| self.columns.get(place).is_some_and(|column| values::is_text(column.kind));
        let blank = header > 1 && record.width() == 1 && record.text().trim_ascii().is_empty();
        let empty = record.text().is_empty()
            && record.fields().enumerate().all(|(place, field)| !field.quoted || !is_text(place));
        // A file that quotes every field quotes its empty rows too, and there an empty key or number gives them away.
        let needs_value = |(place, column): (usize, &Column)| !column.nullable && !is_text(place);
        let impossible = record.text().trim_ascii().is_empty() && self.columns.iter().enumerate().any(needs_value);
        if blank || impossible || empty && !self.can_hold_empty_row {
            self.skipped.empty_rows += 1;
            return Ok(false);
        }
        self.skipped.null_rows += u64::from(empty);
        // An empty last column may be missing from the header or from the rows, but then from all of them.
        let named = self.layout.named_width();
        let ends_empty = || record.fields().skip(named).all(|field| field.text.is_empty());
        let expected = *self
            .width
            .get_or_insert_with(|| if record.width() > header && ends_empty() { record.width() } else { header });
        if record.width() != expected && !(expected == header && (named..header).contains(&record.width())) {
            let origin = if expected == header && self.layout.has_header { "header" } else { "first row" };
            refuse_line!(record.line, "the row has {} fields, and the {origin} has {expected}", record.width());
        }
        Ok(true)
    }

    #[inline]
    fn push(&mut self, page: &mut Page, field: Field, column: usize, line: u64) -> Result<()> {
        if values::is_null_marker(field.text) && !field.quoted && self.null_unknown {
            self.check_null_marker(field.text, column, line)?;
        }
        loop {
            match values::push(page, field, self.columns[column].kind, self.engine, &mut self.conventions[column]) {
                Ok(()) => return Ok(()),
                Err(problem) => self.resolve(problem, field.text, column, line)?,
            }
        }
    }

    #[cold]
    fn check_null_marker(&self, text: &[u8], column: usize, line: u64) -> Result<()> {
        let advice = match text {
            b"NULL" if !self.columns[column].nullable => return Ok(()),
            b"NULL" => "read it as NULL with --null NULL (and the output of mysql -B also with --escape '\\')",
            _ => escaped::ADVICE,
        };
        let here = cell(line, &self.columns[column], text);
        here.refuse(format!("without quotes, this may mean NULL; {advice}, or keep it as text with --null ''"))
    }

    /// Settles how the value is read, or says why it cannot be.
    #[cold]
    fn resolve(&mut self, problem: ValueError, text: &[u8], column: usize, line: u64) -> Result<()> {
        match problem {
            ValueError::Invalid(reason) => cell(line, &self.columns[column], text).refuse(reason),
            ValueError::Conflict(side) => Err(self.evidence().conflict(column, line, text, side)),
            ValueError::Ambiguous => {
                let side = self.evidence().settle(column, line, text)?;
                // The value is counted when it is read again.
                (self.conventions[column].assumed, self.conventions[column].ambiguous) = (Some(side), 0);
                Ok(())
            }
        }
    }

    fn evidence(&mut self) -> Evidence<'_> {
        let CsvReader { input, layout, engine, columns, conventions, surveyed, .. } = self;
        Evidence { input, layout, engine: *engine, columns, conventions, surveyed }
    }
}

impl Reader for CsvReader {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn read(&mut self, each: &mut EachRow) -> Result<()> {
        let width = self.columns.len();
        // As many rows as a writer takes at once, so that the next are parsed while it writes them.
        self.pages(5000, |page, _| page.each(width, each))
    }
}
