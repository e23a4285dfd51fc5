//! Backslash escapes, as MySQL and PostgreSQL's text format write them. `csv_core` knows them only inside quotes.

use std::io::BufRead;

use super::records::{Dialect, MAX_RECORD_BYTES, NEVER_CLOSED, TOO_LONG};
use crate::error::{Result, refuse_line};

pub const ADVICE: &str = r"read MySQL's dialect, or psql's text format, with --null '\N' --escape '\'";

/// Whether `text` has backslashes, and each of them starts an escape that those programs write.
pub fn looks_escaped(text: &[u8]) -> bool {
    let mut rest = text;
    while let Some(at) = memchr::memchr(b'\\', rest) {
        match rest.get(at + 1) {
            // At the end, it escaped the separator or the line end.
            None => return true,
            Some(next) if b"\\ntr0".contains(next) => rest = &rest[at + 2..],
            Some(_) => return false,
        }
    }
    rest.len() < text.len()
}

#[derive(Default)]
pub struct EscapedField {
    pub text: Vec<u8>,
    /// Whether it was quoted or held an escape, so that it cannot be the NULL marker.
    pub literal: bool,
    /// Whether lines end in CRLF, as the first shows. MySQL does not escape a CR in a value.
    crlf: Option<bool>,
}

impl EscapedField {
    /// Reads the next field, and counts the line ends inside it. Returns whether it ended the record.
    pub fn read(&mut self, input: &mut impl BufRead, dialect: &Dialect, line: &mut u64) -> Result<bool> {
        let mut next = || -> Result<Option<u8>> {
            let byte = input.fill_buf()?.first().copied();
            input.consume(usize::from(byte.is_some()));
            Ok(byte)
        };
        let first_line = *line;
        let mut byte = next()?;
        let quoted = dialect.quotes && byte == Some(b'"');
        if quoted {
            byte = next()?;
        }
        self.text.clear();
        self.literal = quoted;
        let (mut open, mut closed_at, mut after_cr, mut has_null) = (quoted, None, false, false);
        let record_end = loop {
            match byte {
                None if open => refuse_line!(first_line, "{NEVER_CLOSED}"),
                None => break true,
                Some(b'\n') if !open => {
                    if *self.crlf.get_or_insert(after_cr) && after_cr {
                        self.text.pop();
                    }
                    break true;
                }
                Some(byte) if !open && byte == dialect.separator => break false,
                Some(b'\\') => match next()? {
                    Some(b'N') => {
                        has_null = true;
                        self.text.extend_from_slice(b"\\N");
                    }
                    escaped => {
                        let Some(meant) = escaped.and_then(unescape) else {
                            refuse_line!(*line, "a backslash starts no known escape; is --escape right for this file?")
                        };
                        *line += u64::from(escaped == Some(b'\n'));
                        self.literal = true;
                        self.text.push(meant);
                    }
                },
                Some(b'"') if open => (open, closed_at) = (false, Some(self.text.len())),
                Some(b'"') if closed_at == Some(self.text.len()) => {
                    open = true;
                    self.text.push(b'"');
                }
                Some(byte) => {
                    *line += u64::from(byte == b'\n');
                    self.text.push(byte);
                }
            }
            if self.text.len() > MAX_RECORD_BYTES {
                refuse_line!(first_line, "{TOO_LONG}");
            }
            after_cr = byte == Some(b'\r');
            byte = next()?;
        };
        if closed_at.is_some_and(|length| length != self.text.len()) {
            refuse_line!(first_line, "text follows a closing quote; if quotes are text in this file, add --quotes no");
        }
        if has_null && (self.literal || dialect.null.as_deref() != Some(&self.text[..])) {
            refuse_line!(first_line, "\\N is NULL only as a whole, unquoted field; {ADVICE}");
        }
        Ok(record_end)
    }
}

fn unescape(byte: u8) -> Option<u8> {
    Some(match byte {
        b'0' => 0,
        b'b' => 0x08,
        b't' => b'\t',
        b'n' => b'\n',
        b'v' => 0x0b,
        b'f' => 0x0c,
        b'r' => b'\r',
        b'Z' => 0x1a,
        _ if byte.is_ascii_alphanumeric() || !byte.is_ascii() => return None,
        _ => byte,
    })
}
