//! Writes CSV. `csv::Writer` cannot write NULL and the empty string differently.

use std::io::Write;

use super::values::{is_null_marker, spells_number_or_blob};
use crate::error::Result;
use crate::row::number::Decimal;
use crate::row::scan::has_any;
use crate::row::{Column, Kind, Value, Writer};

/// Turns rows into lines.
#[derive(Default)]
pub struct Encoder {
    spreadsheet: bool,
    /// The places of the columns without a type, where only quotes tell the text `7` from the number.
    untyped: Vec<usize>,
}

impl Encoder {
    pub fn new(columns: &[Column], spreadsheet: bool) -> Encoder {
        Encoder { spreadsheet, untyped: (0..columns.len()).filter(|&at| columns[at].kind == Kind::Any).collect() }
    }

    pub fn header(&self, out: &mut Vec<u8>, columns: &[Column]) {
        if self.spreadsheet {
            out.extend_from_slice("\u{feff}".as_bytes());
        }
        for column in columns {
            let name = column.name.as_bytes();
            // Bare, these would be read as padding or as the file's separator.
            if !self.spreadsheet && (name.starts_with(b" ") || name.iter().any(|byte| b";\t|".contains(byte))) {
                push_quoted(out, b"", name);
            } else {
                self.field(out, &Value::Text(name), 1);
            }
            out.push(b',');
        }
        end_line(out);
    }

    #[inline]
    pub fn row(&self, out: &mut Vec<u8>, row: &[Value]) {
        let looks_typed = |at: usize| matches!(row.get(at), Some(Value::Text(text)) if spells_number_or_blob(text));
        if self.untyped.iter().any(|&at| looks_typed(at)) {
            return self.row_with_text_that_looks_typed(out, row);
        }
        for value in row {
            self.field(out, value, row.len());
            out.push(b',');
        }
        end_line(out);
    }

    #[cold]
    fn row_with_text_that_looks_typed(&self, out: &mut Vec<u8>, row: &[Value]) {
        for (at, value) in row.iter().enumerate() {
            match *value {
                Value::Text(text)
                    if self.untyped.contains(&at)
                        && spells_number_or_blob(text)
                        && !(self.spreadsheet && runs_as_formula(text)) =>
                {
                    push_quoted(out, b"", text)
                }
                _ => self.field(out, value, row.len()),
            }
            out.push(b',');
        }
        end_line(out);
    }

    #[inline(always)]
    fn field(&self, out: &mut Vec<u8>, value: &Value, row_width: usize) {
        match *value {
            _ if self.spreadsheet => push_for_spreadsheet(out, value),
            Value::Text(text) if is_reserved(text, row_width) || has_any(text, *b",\"\r\n") => {
                push_quoted(out, b"", text)
            }
            _ => value.spell(out),
        }
    }
}

#[inline(always)]
fn end_line(out: &mut [u8]) {
    if let Some(last) = out.last_mut() {
        *last = b'\n';
    }
}

/// Whether bare `text` would be read as NULL, or as the `\.` that ends a COPY. Most text is ruled out by its length.
#[inline(always)]
fn is_reserved(text: &[u8], row_width: usize) -> bool {
    text.len() <= 4 && (text.is_empty() || is_null_marker(text) || row_width == 1 && text == b"\\.")
}

fn push_quoted(out: &mut Vec<u8>, prefix: &[u8], text: &[u8]) {
    out.push(b'"');
    out.extend_from_slice(prefix);
    let mut start = 0;
    for quote in memchr::memchr_iter(b'"', text) {
        // Each piece ends with the quote that the next one starts with, which doubles it.
        out.extend_from_slice(&text[start..=quote]);
        start = quote;
    }
    out.extend_from_slice(&text[start..]);
    out.push(b'"');
}

/// Whether a spreadsheet would evaluate this cell.
pub fn runs_as_formula(text: &[u8]) -> bool {
    let starts = ["=", "+", "-", "@", "＝", "＋", "－", "＠"]
        .iter()
        .any(|sign| text.trim_ascii_start().starts_with(sign.as_bytes()));
    starts && Decimal::parse(text).is_none() || matches!(text.first(), Some(b'\t' | b'\r'))
}

fn push_for_spreadsheet(out: &mut Vec<u8>, value: &Value) {
    match *value {
        Value::Text(text) if runs_as_formula(text) => push_quoted(out, b"'", text),
        // In many locales a semicolon would start a new cell.
        Value::Text(text)
            if text.is_empty() || is_null_marker(text) || text.iter().any(|byte| b",;\t\"\r\n".contains(byte)) =>
        {
            push_quoted(out, b"", text)
        }
        Value::Float(f64::NEG_INFINITY) => push_quoted(out, b"'", b"-inf"),
        _ => value.spell(out),
    }
}

/// Writes rows as CSV: UTF-8, a header, LF, and quotes only where they are needed.
///
/// NULL is an empty field and the empty string is `""`. It buffers, so `out` need not.
///
/// ```
/// # use rowgauge_io::*;
/// # let (_folder, db) = example_shop()?;
/// let (people, mut csv) = (Source::open(&db, &Selection::table("people"))?, Vec::new());
/// Transfer::from(Cursor::new(&db, &people)).to(&mut CsvWriter::new(&mut csv))?;
/// assert_eq!(csv, b"id,name\n1,Ada\n2,Bo\n3,\n");
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct CsvWriter<W> {
    out: W,
    buffer: Vec<u8>,
    encoder: Encoder,
}

impl_debug!(CsvWriter<W> {  });

const FLUSH_AT: usize = 112 * 1024;

impl<W: Write> CsvWriter<W> {
    /// Writes to `out`.
    pub fn new(out: W) -> CsvWriter<W> {
        CsvWriter { out, buffer: Vec::with_capacity(128 * 1024), encoder: Encoder::default() }
    }

    /// Writes for Excel: a byte-order mark, and a `'` before any text that would run as a formula.
    pub fn spreadsheet(self, spreadsheet: bool) -> CsvWriter<W> {
        CsvWriter { encoder: Encoder { spreadsheet, ..self.encoder }, ..self }
    }

    fn flush(&mut self) -> Result<()> {
        self.out.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}

impl<W: Write> Writer for CsvWriter<W> {
    fn begin(&mut self, columns: &[Column]) -> Result<()> {
        self.encoder = Encoder::new(columns, self.encoder.spreadsheet);
        self.encoder.header(&mut self.buffer, columns);
        Ok(())
    }

    #[inline]
    fn write(&mut self, row: &[Value]) -> Result<()> {
        self.encoder.row(&mut self.buffer, row);
        if self.buffer.len() >= FLUSH_AT { self.flush() } else { Ok(()) }
    }

    fn finish(&mut self) -> Result<()> {
        self.flush()?;
        Ok(self.out.flush()?)
    }
}
