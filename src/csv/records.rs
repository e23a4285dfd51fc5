//! Splits bytes into records. Unlike `csv::Reader` it keeps blank lines, tells `""` from nothing, and refuses broken quotes.

use std::io::BufRead;

use csv_core::{ReadFieldResult, ReaderBuilder};

use crate::error::{Result, refuse};

/// Twice the text of a 64 MiB blob. An unclosed quote is refused here, and not at the end of the file.
pub const MAX_RECORD_BYTES: usize = 256 << 20;
const MAX_FIELDS: usize = 100_000;

#[derive(Default)]
pub struct Record {
    /// Its first line, from 1.
    pub line: u64,
    buffer: Vec<u8>,
    /// Where each field ends in the buffer, and whether it was quoted.
    ends: Vec<(usize, bool)>,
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
    parser: csv_core::Reader,
    line: u64,
    after_carriage_return: bool,
}

impl<R: BufRead> Records<R> {
    pub fn new(input: R, separator: u8, first_line: u64) -> Records<R> {
        let mut parser = ReaderBuilder::new().delimiter(separator).build();
        // The parser drops a byte-order mark from the first bytes that it sees, and here those may be data.
        parser.read_field(b"\n", &mut [0]);
        Records { input, parser, line: first_line, after_carriage_return: false }
    }

    /// Refills `record`. False at the end of the input.
    pub fn read(&mut self, record: &mut Record) -> Result<bool> {
        if std::mem::take(&mut self.after_carriage_return) && self.input.fill_buf()?.first() == Some(&b'\n') {
            self.input.consume(1);
        }
        record.line = self.line;
        record.ends.clear();
        match self.input.fill_buf()?.first().copied() {
            None => return Ok(false),
            Some(end @ (b'\r' | b'\n')) => {
                self.input.consume(1);
                self.after_carriage_return = end == b'\r';
                record.ends.push((0, false));
            }
            Some(_) => while !self.read_field(record)? {},
        }
        self.line += 1;
        Ok(true)
    }

    /// Returns whether the field ended the record.
    #[inline]
    fn read_field(&mut self, record: &mut Record) -> Result<bool> {
        let start = record.text().len();
        let (mut end, mut consumed, mut quoted, mut last_two) = (start, 0, false, [0; 2]);
        let record_end = loop {
            let buffered = self.input.fill_buf()?;
            let at_end = buffered.is_empty();
            // A last line need not end, so it is given an end.
            let input = if at_end { b"\n" } else { buffered };
            quoted |= consumed == 0 && input[0] == b'"';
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
                    refuse!("line {}: the record is longer than the limit of 256 MiB; is a quote left open?", self.line)
                }
                ReadFieldResult::OutputFull => record.buffer.resize((end + end / 2).clamp(1024, MAX_RECORD_BYTES), 0),
                _ if at_end => refuse!("line {}: a quote is opened and never closed", self.line),
                _ => {}
            }
        };
        self.after_carriage_return = last_two[1] == b'\r';
        if quoted {
            let text = &record.buffer[start..end];
            let count = |wanted| text.iter().filter(|&&byte| byte == wanted).count();
            // The parser forgives `"a"b`. A sound field is its text, its doubled quotes, two more, and a separator.
            if last_two[0] != b'"' || consumed != text.len() + count(b'"') + 3 {
                refuse!(
                    "line {}: text follows a closing quote; a quote inside a quoted field is written twice",
                    self.line
                );
            }
            self.line += count(b'\n').max(count(b'\r')) as u64;
        }
        if record.ends.len() == MAX_FIELDS {
            refuse!("line {}: the record has more than the limit of {MAX_FIELDS} fields", self.line);
        }
        record.ends.push((end, quoted));
        Ok(record_end)
    }
}
