//! Splits bytes into records. Unlike `csv::Reader` it keeps blank lines, tells `""` from nothing, and refuses broken quotes.

use std::io::BufRead;

use csv_core::{ReadFieldResult, ReaderBuilder};

use super::escaped::{self, EscapedField};
use crate::error::{Result, refuse_line};

/// Twice the text of a 64 MiB blob. An unclosed quote is refused here, and not at the end of the file.
pub const MAX_RECORD_BYTES: usize = 256 << 20;
const MAX_FIELDS: usize = 100_000;
pub const TOO_LONG: &str = "the record is longer than the limit of 256 MiB; is a quote left open?";
pub const NEVER_CLOSED: &str = "a quote is opened and never closed";

/// How fields are written.
#[derive(Clone)]
pub struct Dialect {
    pub separator: u8,
    pub quotes: bool,
    /// Whether a backslash escapes the next byte.
    pub escapes: bool,
    /// Whether a space after a separator is dropped.
    pub padded: bool,
    /// What stands for NULL, in place of an empty field.
    pub null: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Record {
    /// Its first line, from 1.
    pub line: u64,
    buffer: Vec<u8>,
    /// Where each field ends in the buffer, and whether it was quoted.
    ends: Vec<(usize, bool)>,
    /// In a padded dialect, whether some unquoted text lacked its space.
    pub lacks_padding: bool,
    /// The same for a quoted field, which many writers leave unpadded.
    pub has_unpadded_quote: bool,
}

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub text: &'a [u8],
    pub quoted: bool,
}

impl Record {
    /// A blank line has one empty field.
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// The text of all fields, end to end.
    pub fn text(&self) -> &[u8] {
        &self.buffer[..self.ends.last().map_or(0, |&(end, _)| end)]
    }

    #[inline(always)]
    fn end_field(&mut self, end: usize, quoted: bool) -> Result<()> {
        if self.ends.len() == MAX_FIELDS {
            refuse_line!(self.line, "the record has more than the limit of {MAX_FIELDS} fields");
        }
        self.ends.push((end, quoted));
        Ok(())
    }

    #[inline]
    pub fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        let mut start = 0;
        self.ends
            .iter()
            .map(move |&(end, quoted)| Field { text: &self.buffer[std::mem::replace(&mut start, end)..end], quoted })
    }
}

pub struct Records<R> {
    input: R,
    dialect: Dialect,
    parser: csv_core::Reader,
    escaped: EscapedField,
    line: u64,
    after_carriage_return: bool,
}

impl<R: BufRead> Records<R> {
    pub fn new(input: R, separator: u8, first_line: u64) -> Records<R> {
        let dialect = Dialect { separator, quotes: true, escapes: false, padded: false, null: None };
        Records::in_dialect(input, dialect, first_line)
    }

    pub fn in_dialect(input: R, dialect: Dialect, first_line: u64) -> Records<R> {
        let mut parser = ReaderBuilder::new().delimiter(dialect.separator).quoting(dialect.quotes).build();
        // The parser drops a byte-order mark from the first bytes that it sees, and here those may be data.
        parser.read_field(b"\n", &mut [0]);
        Records {
            input,
            dialect,
            parser,
            escaped: EscapedField::default(),
            line: first_line,
            after_carriage_return: false,
        }
    }

    /// Refills `record`. False at the end of the input.
    pub fn read(&mut self, record: &mut Record) -> Result<bool> {
        if std::mem::take(&mut self.after_carriage_return) && self.input.fill_buf()?.first() == Some(&b'\n') {
            self.input.consume(1);
        }
        record.line = self.line;
        record.ends.clear();
        (record.lacks_padding, record.has_unpadded_quote) = (false, false);
        let Dialect { escapes, padded, ref null, .. } = self.dialect;
        let has_null = null.is_some();
        match self.input.fill_buf()?.first().copied() {
            None => return Ok(false),
            Some(end @ (b'\r' | b'\n')) if !escapes => {
                self.input.consume(1);
                self.after_carriage_return = end == b'\r';
                record.ends.push((0, has_null));
            }
            Some(_) if escapes || padded || has_null => while !self.read_dialect_field(record)? {},
            Some(_) => while !self.read_field(record)? {},
        }
        self.line += 1;
        Ok(true)
    }

    /// Reads a field of another dialect, and leaves it as ordinary CSV would have it.
    fn read_dialect_field(&mut self, record: &mut Record) -> Result<bool> {
        let start = record.text().len();
        if self.dialect.padded && !record.ends.is_empty() {
            match self.input.fill_buf()?.first() {
                Some(b' ') => self.input.consume(1),
                None | Some(b'\r' | b'\n') => {}
                Some(b'"') if self.dialect.quotes => record.has_unpadded_quote = true,
                Some(&byte) => record.lacks_padding |= byte != self.dialect.separator,
            }
        }
        let record_end = if self.dialect.escapes {
            let record_end = self.escaped.read(&mut self.input, &self.dialect, &mut self.line)?;
            record.buffer.truncate(start);
            record.buffer.extend_from_slice(&self.escaped.text);
            if record.buffer.len() > MAX_RECORD_BYTES {
                refuse_line!(record.line, "{TOO_LONG}");
            }
            // The escape that starts a blob, `\\x00`, does not mark it as text.
            let quoted = self.escaped.literal && !self.escaped.text.starts_with(b"\\x");
            record.end_field(record.buffer.len(), quoted)?;
            record_end
        } else {
            self.read_field(record)?
        };
        if let (Some(null), Some((end, quoted @ false))) = (&self.dialect.null, record.ends.last_mut()) {
            *quoted = *end == start;
            if record.buffer[start..*end] == null[..] {
                *end = start;
            }
        }
        Ok(record_end)
    }

    /// Returns whether the field ended the record.
    #[inline(always)]
    fn read_field(&mut self, record: &mut Record) -> Result<bool> {
        let start = record.text().len();
        let (mut end, mut consumed, mut quoted, mut last_two) = (start, 0, false, [0; 2]);
        let record_end = loop {
            let buffered = self.input.fill_buf()?;
            let at_end = buffered.is_empty();
            // A last line need not end, so it is given an end.
            let input = if at_end { b"\n" } else { buffered };
            quoted |= consumed == 0 && input[0] == b'"' && self.dialect.quotes;
            let (result, read, written) = self.parser.read_field(input, &mut record.buffer[end..]);
            last_two = match input[..read] {
                [.., before, last] => [before, last],
                [last] => [last_two[1], last],
                [] => last_two,
            };
            self.input.consume(if at_end { 0 } else { read });
            (end, consumed) = (end + written, consumed + read);
            match result {
                ReadFieldResult::Field { record_end } => break record_end,
                ReadFieldResult::OutputFull if end >= MAX_RECORD_BYTES => {
                    refuse_line!(self.line, "{TOO_LONG}")
                }
                ReadFieldResult::OutputFull => record.buffer.resize((end + end / 2).clamp(1024, MAX_RECORD_BYTES), 0),
                _ if at_end => refuse_line!(self.line, "{NEVER_CLOSED}{}", self.advice(&record.buffer[start..end])),
                _ => {}
            }
        };
        self.after_carriage_return = last_two[1] == b'\r';
        if quoted {
            let text = &record.buffer[start..end];
            let count = |wanted| text.iter().filter(|&&byte| byte == wanted).count();
            // The parser forgives `"a"b`. A valid field is its text, its doubled quotes, two more, and a separator.
            if last_two[0] != b'"' || consumed != text.len() + count(b'"') + 3 {
                refuse_line!(
                    self.line,
                    "text follows a closing quote; a quote inside a quoted field is written twice{}",
                    self.advice(text)
                );
            }
            self.line += count(b'\n').max(count(b'\r')) as u64;
        }
        record.end_field(end, quoted)?;
        Ok(record_end)
    }

    /// What may explain broken quotes in this text.
    #[cold]
    fn advice(&self, text: &[u8]) -> String {
        match self.dialect.separator {
            _ if text.contains(&b'\\') => format!("; if a backslash escapes a quote, {}", escaped::ADVICE),
            b'\t' => "; if quotes are text in this file, add --quotes no".into(),
            _ => String::new(),
        }
    }
}
