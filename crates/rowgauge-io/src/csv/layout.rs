//! Finds a file's header and separator, by the table's own column names.

use std::sync::Arc;

use super::input::Input;
use super::options::{CsvFormat, Escape};
use super::records::{Dialect, Field, Record, Records};
use super::values::is_text;
use crate::db::table::Table;
use crate::error::{Error, Result, refuse, refuse_line};
use crate::row::find_column;

/// How much of a file is searched for the header.
pub const HEAD_BYTES: u64 = 1 << 20;
const HEAD_LINES: usize = 100;
const SEPARATORS: [u8; 4] = *b",;\t|";

const NO_HEADER: &str = "a file without a header is read with --no-header, or with --columns and their names";

#[derive(Clone)]
pub struct Layout {
    /// Where the header, or else the first row, starts in the decoded text.
    pub offset: usize,
    /// Its line, from 1.
    pub line: u64,
    pub has_header: bool,
    /// The first lines, which are known to hold no rows.
    pub skipped_lines: usize,
    pub dialect: Dialect,
    /// For each field, its column in the table. None where the header is empty, or the field is ignored.
    pub fields: Vec<Option<usize>>,
    /// The places of the fields that the user leaves out.
    pub ignored: Vec<usize>,
}

impl Layout {
    /// The fields of `record` that have a column.
    pub fn named<'a>(&self, record: &'a Record) -> impl Iterator<Item = Field<'a>> {
        record.fields().zip(&self.fields).filter_map(|(field, column)| column.map(|_| field))
    }

    /// The number of fields, less any empty columns at the end.
    pub fn named_width(&self) -> usize {
        self.fields.iter().rposition(Option::is_some).max(self.ignored.last().copied()).map_or(0, |last| last + 1)
    }

    /// The separator, if the file has use for one.
    pub fn separator(&self) -> Option<u8> {
        (self.fields.len() > 1).then_some(self.dialect.separator)
    }

    pub fn has_semicolons(&self) -> bool {
        self.dialect.separator == b';'
    }

    /// Whether it is separated as our own files are.
    pub fn has_commas(&self) -> bool {
        self.separator().is_none_or(|separator| separator == b',')
    }
}

pub fn line_starts(text: &[u8]) -> impl Iterator<Item = usize> {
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

fn dialect(separator: u8, format: &CsvFormat) -> Dialect {
    let escapes = format.escape == Some(Escape::Backslash);
    Dialect {
        separator,
        quotes: format.quotes.unwrap_or(!escapes || separator != b'\t'),
        escapes,
        padded: false,
        null: format.null.clone().filter(|null| !null.is_empty()).map(String::into_bytes),
    }
}

/// The fields of the record at the start of `text`.
fn first_record(text: &[u8], dialect: &Dialect, line: u64) -> Result<Vec<String>> {
    let mut record = Record::default();
    Records::in_dialect(text, dialect.clone(), line).read(&mut record)?;
    Ok(record.fields().map(|field| String::from_utf8_lossy(field.text).into_owned()).collect())
}

fn is_ignored(name: &str, format: &CsvFormat) -> bool {
    format.ignore_columns.iter().any(|ignored| ignored.trim().to_lowercase() == name.trim().to_lowercase())
}

pub fn find(input: &Input, head: &[u8], table: &Table, format: &CsvFormat) -> Result<Layout> {
    if head.trim_ascii().is_empty() {
        refuse!("the file is empty");
    }
    let declared = declared_separator(head);
    let given = match format.separator {
        Some(separator) if separator.is_ascii() && !"\"\\\r\n".contains(separator) => Some(separator as u8),
        Some(separator) => refuse!("--separator cannot be {separator:?}"),
        None => declared,
    };
    let separators = given.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
    let skipped_lines = format.skip_lines.max(usize::from(declared.is_some()));
    let has_header = !format.no_header && format.columns.is_empty();
    let starts = (1..).zip(line_starts(head)).skip(skipped_lines).take(HEAD_LINES);
    let candidates: Vec<_> = starts
        .flat_map(|(line, offset)| {
            separators.iter().map(move |&separator| {
                let (dialect, fields, ignored) = (dialect(separator, format), Vec::new(), Vec::new());
                Layout { offset, line, has_header, skipped_lines, dialect, fields, ignored }
            })
        })
        .collect();
    let (names, mut layout) = match has_header {
        true => find_header(head, candidates, table, format)?,
        false => fit_first_row(head, candidates, table, format)?,
    };
    match_columns(&mut layout, &names, table, format)?;
    // A lone column shows no separator, so a comma there belongs to the number. With escapes, only a tab would be escaped.
    if let ([Some(only)], None) = (&layout.fields[..], given)
        && (table.columns[*only].kind.is_number() || layout.dialect.escapes)
    {
        layout.dialect.separator = b'\t';
        layout.dialect.quotes = dialect(b'\t', format).quotes;
    }
    // A name that the table itself has with a space is not padded.
    let is_exact = |name: &String| name.starts_with(' ') && table.columns.iter().any(|column| column.name == *name);
    if names.len() > 1 && !names.iter().any(is_exact) {
        find_padding(input, &mut layout)?;
    }
    if format.quotes.is_none() && !layout.dialect.quotes {
        check_quotes_are_text(input, &layout, table)?;
    }
    Ok(layout)
}

/// The line and separator that name the most columns.
fn find_header(
    head: &[u8],
    candidates: Vec<Layout>,
    table: &Table,
    format: &CsvFormat,
) -> Result<(Vec<String>, Layout)> {
    let mut best: Option<(usize, Vec<String>, Layout)> = None;
    // A line that would do as the header of one column, though a later one names more.
    let mut earlier = None;
    for mut layout in candidates {
        if let Some((known, names, found)) = &best
            && found.line < layout.line
        {
            // No later line can do better, and a row of data may well hold the names of columns.
            if *known >= table.columns.len() || *known > 1 && *known == names.len() {
                break;
            }
            // After a line that would do as the header, a line inside quotes is part of a value.
            if *known == names.len() && memchr::memchr_iter(b'"', &head[found.offset..layout.offset]).count() % 2 == 1 {
                continue;
            }
        }
        for padded in [false, true] {
            layout.dialect.padded = padded;
            let names = first_record(&head[layout.offset..], &layout.dialect, layout.line).unwrap_or_default();
            let is_known = |name: &&String| find_column(&table.columns, name).is_ok() || is_ignored(name, format);
            let known = names.iter().filter(is_known).count();
            if known > best.as_ref().map_or(0, |(known, _, _)| *known) {
                let beaten = best.replace((known, names, layout.clone()));
                let whole = beaten.filter(|(known, names, found)| *known == names.len() && found.line < layout.line);
                earlier = earlier.or(whole.map(|(_, _, found)| found));
            }
        }
    }
    let Some((_, names, layout)) = best else {
        let columns: Vec<_> = table.columns.iter().map(|column| column.name.as_str()).collect();
        let advice = if head.contains(&0) || str::from_utf8(head).is_err_and(|error| error.error_len().is_some()) {
            "it is not UTF-8, so name its encoding with --encoding; "
        } else {
            ""
        };
        refuse!(
            "no header: none of its first {HEAD_LINES} lines names a column of `{}` ({}); {advice}{NO_HEADER}",
            table.name,
            columns.join(", ")
        );
    };
    if let Some(first) = earlier
        && first_record(&head[layout.offset..], &first.dialect, layout.line).is_ok_and(|row| row.len() == 1)
    {
        refuse!(
            "both line {} and line {} could be the header; name the separator with --separator, or skip the title with --skip-lines",
            first.line,
            layout.line
        );
    }
    Ok((names, layout))
}

/// Without a header: the one separator that gives the first row a field for each column.
fn fit_first_row(
    head: &[u8],
    mut candidates: Vec<Layout>,
    table: &Table,
    format: &CsvFormat,
) -> Result<(Vec<String>, Layout)> {
    let names = match &format.columns[..] {
        [] => table.columns.iter().map(|column| column.name.clone()).collect(),
        names => names.to_vec(),
    };
    let Some(line) = candidates.first().map(|first| first.line) else {
        refuse!("--skip-lines leaves nothing of the file")
    };
    candidates.retain(|layout| layout.line == line);
    let mut unreadable = None;
    candidates.retain(|layout| {
        [false, true].into_iter().any(|padded| {
            match first_record(&head[layout.offset..], &Dialect { padded, ..layout.dialect.clone() }, line) {
                Ok(row) => row.len() == names.len(),
                Err(error) => {
                    unreadable.get_or_insert(error);
                    false
                }
            }
        })
    });
    let layout = match (&candidates[..], unreadable) {
        ([], Some(error)) => return Err(error),
        ([], None) => refuse_line!(
            line,
            "the row does not have the {} fields {}; name the file's columns with --columns, or see --separator and --escape",
            names.len(),
            names.join(", ")
        ),
        ([_, _, ..], _) if names.len() > 1 => {
            refuse_line!(line, "more than one separator fits; name it with --separator")
        }
        // With one column, any separator fits that the row lacks. A comma is still taken, so that a wider file is an error.
        ([first, _, ..], _) => Layout { dialect: dialect(b',', format), ..first.clone() },
        ([only], _) => only.clone(),
    };
    let row = first_record(&head[layout.offset..], &layout.dialect, line).unwrap_or_default();
    if row.len() > 1 && row.iter().all(|name| find_column(&table.columns, name).is_ok()) {
        let message =
            format!("line {line} is a header; to name the columns yourself, skip it with --skip-lines {line}");
        return Err(Error::input(message).located(Some(line), None));
    }
    Ok((names, layout))
}

fn match_columns(layout: &mut Layout, names: &[String], table: &Table, format: &CsvFormat) -> Result<()> {
    let line = layout.has_header.then_some(layout.line);
    let place = line.map_or("--columns".to_owned(), |line| format!("line {line}"));
    let refuse = |name: Option<&str>, reason: &str| Err(Error::input(reason).at(&place).located(line, name));
    for (at, name) in names.iter().enumerate() {
        let column = match table.column(name) {
            _ if is_ignored(name, format) || name.is_empty() && !layout.has_header => {
                layout.ignored.push(at);
                None
            }
            Ok(column) => Some(column),
            Err(_) if name.trim().is_empty() => None,
            Err(_) if name.contains('\u{fffd}') => {
                return refuse(None, "the header is not UTF-8; name its encoding with --encoding");
            }
            Err(error) => {
                let unknown = |name: &&str| !name.is_empty() && table.column(name).is_err();
                let unknown: Vec<_> = names.iter().map(|name| name.trim()).filter(unknown).collect();
                // A row that happens to hold a column's name.
                let advice = if 2 * unknown.len() >= names.len() { format!("; {NO_HEADER}") } else { String::new() };
                let unknown = shell_words::quote(&unknown.join(",")).into_owned();
                let reason = format!("{error}; to leave it out, add --ignore-columns {unknown}{advice}");
                return refuse(Some(name.trim()), &reason);
            }
        };
        if column.is_some() && layout.fields.contains(&column) {
            return refuse(Some(name.trim()), &format!("the header names `{}` twice", name.trim()));
        }
        layout.fields.push(column);
    }
    if layout.fields.iter().all(Option::is_none) {
        return refuse(None, "every column is left out");
    }
    Ok(())
}

/// A space is padding if it follows every separator in the file. An ordinary file shows in its first line that it is not.
fn find_padding(input: &Input, layout: &mut Layout) -> Result<()> {
    let header_needs_it = std::mem::replace(&mut layout.dialect.padded, true);
    let mut records = input.records(&Layout { has_header: false, ..layout.clone() }, Arc::default())?;
    let (mut record, mut seen) = (Record::default(), false);
    // An error in the file is reported when the reading gets there.
    while records.read(&mut record).unwrap_or(false) && !record.lacks_padding {
        if record.line == layout.line && record.has_unpadded_quote {
            break;
        }
        seen |= record.fields().skip(1).any(|field| !field.text.is_empty());
    }
    if record.lacks_padding && header_needs_it {
        refuse_line!(record.line, "a separator has no space after it, unlike those on line {}", layout.line);
    }
    layout.dialect.padded = seen && !record.lacks_padding;
    Ok(())
}

/// Between tabs MySQL and psql write no quotes of their own, unless told to. Then all text has them.
fn check_quotes_are_text(input: &Input, layout: &Layout, table: &Table) -> Result<()> {
    let (mut records, mut record, mut first) = (input.records(layout, Arc::default())?, Record::default(), None);
    while records.read(&mut record)? {
        for (field, &column) in layout.named(&record).zip(layout.fields.iter().flatten()) {
            match field.text {
                [b'"', .., b'"'] => first = first.or(Some(record.line)),
                [_, ..] if is_text(table.columns[column].kind) => return Ok(()),
                _ => {}
            }
        }
    }
    match first {
        Some(line) => refuse_line!(line, "all text is in quotes; say whether they enclose it with --quotes yes|no"),
        None => Ok(()),
    }
}
