//! Tells a title above the header from a row, which must never be dropped.

use super::convention::{Convention, ValueError};
use super::layout::{Layout, line_starts};
use super::records::{Record, Records};
use super::values;
use crate::db::Engine;
use crate::error::{Error, Result};
use crate::row::Column;
use crate::row::page::Page;

/// Refuses a file in which a line above the header could be a row.
pub fn check(
    head: &[u8],
    layout: &Layout,
    columns: &[Column],
    conventions: &[Convention],
    engine: Engine,
) -> Result<()> {
    let (above, mut record) = (&head[..layout.offset], Record::default());
    for (line, offset) in (1..).zip(line_starts(above)).skip(layout.skipped_lines) {
        if !Records::in_dialect(&above[offset..], layout.dialect.clone(), line).read(&mut record).unwrap_or(false) {
            continue;
        }
        let (mut valid, mut typed, mut invalid, mut missing) = (0, 0, 0, 0);
        for ((field, column), convention) in layout.named(&record).zip(columns).zip(conventions) {
            let read = values::push(&mut Page::default(), field, column.kind, engine, &mut convention.cleared());
            match read {
                _ if field.text.trim_ascii().is_empty() => missing += usize::from(!column.nullable),
                Err(ValueError::Invalid(_)) => invalid += 1,
                _ => (valid, typed) = (valid + 1, typed + usize::from(!values::is_text(column.kind))),
            }
        }
        // A spreadsheet fills a title's line with empty cells.
        let whole_row = record.width() >= layout.named_width() && invalid == 0 && valid > usize::from(missing > 0);
        let faulty_row = typed > 0 && 2 * valid > columns.len();
        if whole_row || faulty_row {
            let message = format!(
                "line {line} looks like a row, but the header is on line {0}; move the header to the top, or skip the lines above it with --skip-lines {1}",
                layout.line,
                layout.line - 1
            );
            return Err(Error::input(message).located(Some(line), None));
        }
    }
    Ok(())
}
