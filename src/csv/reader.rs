//! Reads a CSV file as rows of a table.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::convention::{Convention, DateOrder, DecimalMark, Side, Trouble};
use super::input::{Input, Text};
use super::layout::{self, Layout};
use super::records::{Field, Record, Records};
use super::{dates, numbers, values};
use crate::db::table::Table;
use crate::db::{Db, Engine};
use crate::error::{Error, OnPath, Result, refuse};
use crate::page::{self, Page};
use crate::row::{Column, EachRow, Kind, Reader, Value};

/// What a file may leave open about itself.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct CsvOptions {
    /// The encoding of a file that is neither UTF-8 nor marked as UTF-16, such as windows-1252.
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// How to read 1,234, where the file does not show it.
    #[arg(long, value_name = "MARK", ignore_case = true)]
    pub decimal_mark: Option<DecimalMark>,
    /// How to read 03/04/2024, where the file does not show it.
    #[arg(long, value_name = "ORDER", ignore_case = true)]
    pub date_order: Option<DateOrder>,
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
    surveyed: bool,
    skipped: Skipped,
}

impl CsvReader {
    /// Opens `path`, or standard input for `-`, as rows for `table`.
    pub fn open(path: impl AsRef<Path>, db: &Db, table: &str, options: &CsvOptions) -> Result<CsvReader> {
        CsvReader::for_table(path.as_ref(), db.engine(), &Table::open(db, table)?, options)
    }

    pub(crate) fn for_table(path: &Path, engine: Engine, table: &Table, options: &CsvOptions) -> Result<CsvReader> {
        let input = Input::open(path, options.encoding.as_deref())?;
        let layout = layout::find(&input.head().on("read", path)?, table)?;
        let columns: Vec<_> = layout.fields.iter().flatten().map(|&at| table.columns[at].clone()).collect();
        let given = |column: &Column| match column.kind.has_date() {
            true => options.date_order.map(|order| order as Side),
            false => options.decimal_mark.map(|mark| mark as Side),
        };
        let position = Arc::<AtomicU64>::default();
        Ok(CsvReader {
            records: input.records(&layout, position.clone())?,
            record: Record::default(),
            conventions: columns
                .iter()
                .map(|column| Convention { given: given(column), ..Convention::default() })
                .collect(),
            can_hold_empty_row: table.key().is_none() && table.columns.iter().all(|column| column.nullable),
            skipped: Skipped { title_lines: layout.line - 1, ..Skipped::default() },
            width: None,
            surveyed: false,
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

    /// Parses on a second thread, and hands over pages of up to `rows` rows, each with the share of the file that has been read.
    pub(crate) fn pages(&mut self, rows: usize, mut each: impl FnMut(&Page, f64) -> Result<()>) -> Result<()> {
        let (position, size) = (self.position.clone(), self.input.size()?.max(1));
        page::pipeline(|page| self.fill(page, rows), |page| each(page, position.load(Relaxed) as f64 / size as f64))
    }

    fn fill(&mut self, page: &mut Page, rows: usize) -> Result<()> {
        let mut record = std::mem::take(&mut self.record);
        while !page.is_full(rows) && self.records.read(&mut record)? {
            self.check_decoding(&record)?;
            if !self.is_data(&record)? {
                continue;
            }
            let mut column = 0;
            for (place, field) in record.fields().enumerate() {
                if self.layout.fields.get(place).is_some_and(Option::is_some) {
                    self.push(page, field, column).map_err(|reason| {
                        let (name, value) = (&self.columns[column].name, Value::Text(field.text).excerpt());
                        Error::Input(format!("line {}, column `{name}`, value {value}: {reason}", record.line))
                    })?;
                    column += 1;
                } else if !field.text.trim_ascii().is_empty() {
                    refuse!(
                        "line {}: field {}, {}, has no column in the header",
                        record.line,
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
        let sound = |field: Field| {
            str::from_utf8(field.text).is_ok_and(|text| !self.input.is_transcoded() || !text.contains('\u{fffd}'))
        };
        if record.text().is_ascii() {
            return Ok(());
        }
        if let Some(place) = record.fields().position(|field| !sound(field)) {
            let column = self.layout.fields.iter().take(place).flatten().count().min(self.columns.len() - 1);
            refuse!(
                "line {}, column `{}`: these bytes cannot be decoded; name the file's encoding with --encoding, such as windows-1252",
                record.line,
                self.columns[column].name,
            );
        }
        Ok(())
    }

    /// False for an empty row that cannot be data. A row with the wrong number of fields is an error.
    fn is_data(&mut self, record: &Record) -> Result<bool> {
        let header = self.layout.fields.len();
        let is_text = |place: usize| {
            self.columns.get(place).is_some_and(|column| matches!(column.kind, Kind::Text | Kind::Any | Kind::Other))
        };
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
        let named = self.layout.fields.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let ends_empty = || record.fields().skip(named).all(|field| field.text.is_empty());
        let expected = *self
            .width
            .get_or_insert_with(|| if record.width() > header && ends_empty() { record.width() } else { header });
        if record.width() != expected && !(expected == header && (named..header).contains(&record.width())) {
            let origin = if expected == header { "header" } else { "first row" };
            refuse!("line {}: the row has {} fields, and the {origin} has {expected}", record.line, record.width());
        }
        Ok(true)
    }

    #[inline]
    fn push(&mut self, page: &mut Page, field: Field, column: usize) -> Result<(), String> {
        loop {
            match values::push(page, field, self.columns[column].kind, self.engine, &mut self.conventions[column]) {
                Ok(()) => return Ok(()),
                Err(Trouble::Invalid(reason)) => return Err(reason),
                Err(Trouble::Ambiguous) => self.conventions[column].assumed = Some(self.settle(column, field.text)?),
            }
        }
    }

    /// Decides how a column's ambiguous values are read: by its own other values, then by the other columns.
    fn settle(&mut self, column: usize, value: &[u8]) -> Result<Side, String> {
        let is_date = self.columns[column].kind.has_date();
        if !self.surveyed {
            // An error further on is reported when the reading gets there.
            let _ = self.survey(column);
        }
        let alike = self.columns.iter().zip(&self.conventions).filter(|(other, _)| other.kind.has_date() == is_date);
        let shown = alike.fold([false; 2], |shown, (_, other)| [shown[0] | other.shown[0], shown[1] | other.shown[1]]);
        let own = self.conventions[column];
        // A point is a decimal point, as in our own files, unless semicolons hint otherwise. Dots put the day first.
        let customary = (value.split(|&byte| byte == b' ').next().is_some_and(|word| word.contains(&b'.'))
            && (is_date || self.layout.separator != b';'))
            .then_some(0);
        let side = match shown {
            _ if own.shown.contains(&true) => own.evidence(),
            [false, false] => customary,
            _ => Convention { shown, ..own }.evidence(),
        };
        side.ok_or_else(|| {
            format!(
                "it has two readings, and the file does not show which is meant; say so with {}",
                if is_date { dates::OPTION } else { numbers::OPTION }
            )
        })
    }

    /// Reads ahead until some value shows this column's convention, noting those of the others on the way.
    fn survey(&mut self, wanted: usize) -> Result<()> {
        let mut records = self.input.records(&self.layout, Arc::default())?;
        let (mut record, mut discarded) = (Record::default(), Page::default());
        while !self.conventions[wanted].shown.contains(&true) {
            if !records.read(&mut record)? {
                self.surveyed = true;
                break;
            }
            let named = record.fields().zip(&self.layout.fields).filter(|(_, column)| column.is_some());
            for (((field, _), column), convention) in named.zip(&self.columns).zip(&mut self.conventions) {
                let mut seen = Convention::default();
                if column.kind.is_number() || column.kind.has_date() {
                    let _ = values::push(&mut discarded, field, column.kind, self.engine, &mut seen);
                }
                convention.shown = [convention.shown[0] | seen.shown[0], convention.shown[1] | seen.shown[1]];
            }
            discarded.clear();
        }
        Ok(())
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
