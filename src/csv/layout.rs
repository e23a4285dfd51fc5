//! Finds a file's header and separator, by the table's own column names.

use super::records::{Record, Records};
use crate::db::table::Table;
use crate::error::{Result, refuse};
use crate::row::find_column;

/// How much of a file is searched for the header.
pub const HEAD_BYTES: u64 = 1 << 20;
const HEAD_LINES: usize = 100;
const SEPARATORS: [u8; 4] = *b",;\t|";

pub struct Layout {
    /// Where the header starts in the decoded text.
    pub offset: usize,
    /// The header's line, from 1.
    pub line: u64,
    pub separator: u8,
    /// For each field, its column in the table. None where the header is empty.
    pub fields: Vec<Option<usize>>,
}

fn line_starts(text: &[u8]) -> impl Iterator<Item = usize> {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text).filter(|&at| !text[at..].starts_with(b"\r\n"));
    std::iter::once(0).chain(ends.map(|at| at + 1))
}

/// The separator that Excel's `sep=;` line declares.
fn declared_separator(head: &[u8]) -> Option<u8> {
    let line = head.strip_prefix(b"\"").unwrap_or(head);
    line.get(..5)
        .filter(|start| {
            start[..4].eq_ignore_ascii_case(b"sep=") && start[4].is_ascii_punctuation() | (start[4] == b'\t')
        })
        .map(|start| start[4])
}

pub fn find(head: &[u8], table: &Table) -> Result<Layout> {
    let declared = declared_separator(head);
    let separators = declared.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
    let mut record = Record::default();
    let mut best: Option<(usize, Vec<String>, Layout)> = None;
    for (line, offset) in (1..).zip(line_starts(head)).take(HEAD_LINES) {
        // After a line that would do as the header, a line inside quotes is part of a value.
        if let Some((known, names, Layout { offset: start, .. })) = &best
            && *known == names.len()
            && memchr::memchr_iter(b'"', &head[*start..offset]).count() % 2 == 1
        {
            continue;
        }
        for &separator in separators {
            if !Records::new(&head[offset..], separator, line).read(&mut record).unwrap_or(false) {
                continue;
            }
            let names: Vec<_> = record.fields().map(|field| String::from_utf8_lossy(field.text).into_owned()).collect();
            let known = names.iter().filter(|name| find_column(&table.columns, name).is_ok()).count();
            if known > best.as_ref().map_or(0, |(known, _, _)| *known) {
                best = Some((known, names, Layout { offset, line, separator, fields: Vec::new() }));
            }
        }
        // No later line can do better, and a row of data may well hold the names of columns.
        if best
            .as_ref()
            .is_some_and(|(known, names, _)| *known == table.columns.len() || *known > 1 && *known == names.len())
        {
            break;
        }
    }
    let Some((_, names, mut layout)) = best else {
        if head.trim_ascii().is_empty() {
            refuse!("the file is empty");
        }
        let columns: Vec<_> = table.columns.iter().map(|column| column.name.as_str()).collect();
        let encoding = if head.contains(&0) || str::from_utf8(head).is_err_and(|error| error.error_len().is_some()) {
            "; it is not UTF-8, so name its encoding with --encoding"
        } else {
            ""
        };
        refuse!(
            "no header: none of its first {HEAD_LINES} lines names a column of `{}` ({}){encoding}",
            table.name,
            columns.join(", ")
        );
    };
    for name in &names {
        let column = match table.column(name) {
            Err(_) if name.trim().is_empty() => None,
            Err(_) if name.contains('\u{fffd}') => {
                refuse!("line {}: the header is not UTF-8; name its encoding with --encoding", layout.line)
            }
            column => Some(column.map_err(|error| error.at(format_args!("line {}", layout.line)))?),
        };
        if column.is_some() && layout.fields.contains(&column) {
            refuse!("line {}: the header names `{}` twice", layout.line, name.trim());
        }
        layout.fields.push(column);
    }
    // A lone column of numbers shows no separator, so a comma there belongs to the number.
    if let ([Some(only)], None) = (&layout.fields[..], declared)
        && table.columns[*only].kind.is_number()
    {
        layout.separator = b'\t';
    }
    Ok(layout)
}
