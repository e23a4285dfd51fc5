//! Decides how values with two readings are read, from what the rest of the file shows.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::convention::{COMMA, Convention, DAY_FIRST, POINT, Side};
use super::input::Input;
use super::layout::Layout;
use super::records::Record;
use super::{dates, numbers, values};
use crate::db::Engine;
use crate::error::{Error, Result};
use crate::row::page::Page;
use crate::row::{Column, Kind, Value};

/// Many real dates have two readings, so one that shows the order may decide for this many.
const DATES_PER_CLEAR_DATE: u64 = 100;

/// The first cells of a column that show each convention, and the first with two readings.
#[derive(Clone, Default)]
pub struct Examples {
    shown: [Option<Cell>; 2],
    ambiguous: Option<Cell>,
}

pub struct Evidence<'a> {
    pub input: &'a Input,
    pub layout: &'a Layout,
    pub engine: Engine,
    pub columns: &'a [Column],
    pub conventions: &'a [Convention],
    /// Kept once the whole file has been searched.
    pub surveyed: &'a mut Option<Vec<Examples>>,
}

/// A value and its place in the file, as a message names them.
#[derive(Clone, Default)]
pub struct Cell {
    line: u64,
    column: String,
    excerpt: String,
}

pub fn cell(line: u64, column: &Column, text: &[u8]) -> Cell {
    Cell { line, column: column.name.clone(), excerpt: Value::Text(text).excerpt() }
}

impl Cell {
    pub fn refuse<T>(&self, reason: impl Display) -> Result<T> {
        Err(self.locate(format!("{self}: {reason}")))
    }

    fn locate(&self, message: String) -> Error {
        Error::input(message).located(Some(self.line), Some(&self.column))
    }
}

impl Display for Cell {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "line {}, column `{}`, value {}", self.line, self.column, self.excerpt)
    }
}

impl Evidence<'_> {
    /// The side for a column's ambiguous values, of which `text` is the first: by its own values, then by other columns.
    pub fn settle(&mut self, column: usize, line: u64, text: &[u8]) -> Result<Side> {
        let (here, kind) = (cell(line, &self.columns[column], text), self.columns[column].kind);
        let dotted = text.split(|&byte| byte == b' ').any(|word| word.contains(&b'.') && !word.contains(&b':'));
        let semicolons = self.layout.has_semicolons();
        // What nearly everyone means by such a value. Another cell may contradict this, but cannot overturn it.
        let usual = match kind {
            _ if !dotted || kind == Kind::Integer => None,
            _ if kind.has_date() => Some(DAY_FIRST),
            _ => (!semicolons).then_some(POINT),
        };
        let known = self.conventions[column].evidence().filter(|&side| usual.is_none_or(|usual| usual == side));
        let side = match known {
            Some(side) => side,
            None => match self.deciding_cells(column, |found| found.shown.iter().any(Option::is_some)) {
                [Some(first), Some(second)] => return Err(self.disagreement(column, &first, &second)),
                [None, None] => {
                    // Spreadsheets of every country write tabs, so only the other separators say where a file is from.
                    let from_program = self.layout.has_commas() || self.layout.dialect.escapes;
                    let Some(side) = usual.filter(|_| if kind.has_date() { semicolons } else { from_program }) else {
                        let reason = "it has two readings, and the file does not show which is meant";
                        return here.refuse(format!("{reason}; say so with {}", self.option(column)));
                    };
                    side
                }
                [_, Some(other)] if usual.is_some() => return Err(self.disagreement(column, &here, &other)),
                [first, _] => usize::from(first.is_none()),
            },
        };
        Ok(side)
    }

    /// The error for a cell that contradicts how its column has been read.
    pub fn conflict(&mut self, column: usize, line: u64, text: &[u8], side: Side) -> Error {
        let earlier = self.deciding_cells(column, |found| found.shown[1 - side].is_some())[1 - side].take();
        self.disagreement(column, &earlier.unwrap_or_default(), &cell(line, &self.columns[column], text))
    }

    /// At the end of the file: a few stray cells must not have decided for many.
    pub fn check_majority(&mut self, column: usize) -> Result<()> {
        let (own, kind) = (&self.conventions[column], self.columns[column].kind);
        let Some(side) = own.assumed else { return Ok(()) };
        let proofs = match own.shown[side] {
            0 => self.similar_columns(column).map(|other| self.conventions[other].shown[side]).sum(),
            own => own,
        };
        let weight = if kind.has_date() { DATES_PER_CLEAR_DATE } else { 1 };
        let expected = side == if self.layout.has_semicolons() { COMMA } else { POINT };
        let plain_reading = kind.is_number() && expected && (kind == Kind::Integer || !own.assumed_grouping);
        let ambiguous = own.ambiguous;
        if proofs == 0 || proofs * weight >= ambiguous || plain_reading {
            return Ok(());
        }
        let proof = self.deciding_cells(column, |_| false)[side].take().unwrap_or_default();
        self.survey(column, |_| false)[column].ambiguous.take().unwrap_or_default().refuse(format!(
            "{ambiguous} values like this have two readings, and too few show which is meant ({proofs}, such as {proof}); say so with {}",
            self.option(column)
        ))
    }

    fn disagreement(&self, column: usize, first: &Cell, second: &Cell) -> Error {
        let what = if self.columns[column].kind.has_date() { "date order" } else { "decimal mark" };
        second.locate(format!(
            "the file mixes two conventions, so the {what} of `{}` is unknown: {first} disagrees with {second}; correct the file, or see {}",
            self.columns[column].name,
            self.option(column)
        ))
    }

    fn option(&self, column: usize) -> &'static str {
        if self.columns[column].kind.has_date() { dates::OPTION } else { numbers::OPTION }
    }

    fn similar_columns(&self, column: usize) -> impl Iterator<Item = usize> {
        let is_date = |column: usize| self.columns[column].kind.has_date();
        (0..self.columns.len()).filter(move |&other| is_date(other) == is_date(column))
    }

    /// For each side, a cell that shows it: in this column, or in those like it if this one has none.
    fn deciding_cells(&mut self, column: usize, enough: impl Fn(&Examples) -> bool) -> [Option<Cell>; 2] {
        let found = self.survey(column, enough);
        match &found[column].shown {
            [None, None] => {
                [0, 1].map(|side| self.similar_columns(column).find_map(|other| found[other].shown[side].clone()))
            }
            own => own.clone(),
        }
    }

    /// Reads the file from its start, until `enough` is known of the column `wanted`.
    fn survey(&mut self, wanted: usize, enough: impl Fn(&Examples) -> bool) -> Vec<Examples> {
        if let Some(found) = self.surveyed {
            return found.clone();
        }
        let mut found = vec![Examples::default(); self.columns.len()];
        let mut seen: Vec<_> = self.conventions.iter().map(Convention::cleared).collect();
        let (mut record, mut discarded) = (Record::default(), Page::default());
        // An error in the file is reported when the reading gets there.
        let mut records = self.input.records(self.layout, Arc::default());
        while records.as_mut().is_ok_and(|records| records.read(&mut record).unwrap_or(false)) {
            for ((field, column), (seen, found)) in
                self.layout.named(&record).zip(self.columns).zip(seen.iter_mut().zip(&mut found))
            {
                if !column.kind.is_number() && !column.kind.has_date() {
                    continue;
                }
                (seen.shown, seen.ambiguous) = ([0; 2], 0);
                let _ = values::push(&mut discarded, field, column.kind, self.engine, seen);
                let example = match seen.evidence() {
                    Some(side) => &mut found.shown[side],
                    None if seen.ambiguous > 0 => &mut found.ambiguous,
                    None => continue,
                };
                example.get_or_insert_with(|| cell(record.line, column, field.text));
            }
            discarded.clear();
            if enough(&found[wanted]) {
                return found;
            }
        }
        self.surveyed.insert(found).clone()
    }
}
