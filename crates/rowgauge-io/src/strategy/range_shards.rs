//! `range-shards`: workers take the next range of keys as they come free.
//!
//! Each range holds about the same number of rows, whatever the span of its keys, and the table is read once in all.
//! Ranges come in key order, so the output can keep it. Choose it to use several cores of one machine.

use std::sync::{Mutex, PoisonError};

use super::DEFAULT_CHUNK;
use crate::db::Db;
use crate::db::paging::{Filter, Key};
use crate::db::source::Source;
use crate::error::{Result, refuse};
use crate::row::OwnedValue;

/// The output that a range aims at when no chunk size is given: enough to repay a statement, and little to hold back.
const RANGE_BYTES: u64 = 768 * 1024;

/// Deals out consecutive ranges that together hold every row once.
pub struct Ranges<'a> {
    source: &'a Source,
    fixed_chunk: bool,
    state: Mutex<State>,
}

struct State {
    dealt: usize,
    /// The end of the last range. None before the first.
    last: Option<Key>,
    finished: bool,
    rows: u64,
    /// Whether the keys are whole numbers with few gaps, so that a range's end can be counted and need not be looked up.
    dense: bool,
}

pub struct Range {
    pub number: usize,
    pub filter: Filter,
    planned_rows: u64,
}

impl<'a> Ranges<'a> {
    pub fn new(source: &'a Source, chunk: Option<u64>) -> Result<Ranges<'a>> {
        if let Some(reason) = source.lacks_ranges() {
            refuse!("these rows cannot be split among workers: {reason}");
        }
        let state =
            State { dealt: 0, last: None, finished: false, rows: chunk.unwrap_or(DEFAULT_CHUNK / 10), dense: false };
        Ok(Ranges { source, fixed_chunk: chunk.is_some(), state: Mutex::new(state) })
    }

    pub fn next(&self, db: &Db) -> Result<Option<Range>> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.finished {
            return Ok(None);
        }
        let whole = |key: &Option<Key>| match key.as_deref() {
            Some([OwnedValue::Int(id)]) if self.source.has_integer_key() => Some(*id),
            _ => None,
        };
        let first = state.last.take();
        let counted = whole(&first).filter(|_| state.dense).and_then(|id| id.checked_add_unsigned(state.rows));
        // A counted end must be a value of the key's type, which may be narrower than ours.
        let fits = |id: &i64| {
            [i16::MAX.into(), i32::MAX.into()].iter().all(|limit| (whole(&first) <= Some(*limit)) == (id <= limit))
        };
        state.last = match counted.filter(fits) {
            Some(id) => Some(vec![OwnedValue::Int(id)]),
            None => self.source.key_after(db, first.as_ref(), state.rows)?,
        };
        state.dense =
            whole(&first).zip(whole(&state.last)).is_some_and(|(first, last)| last.abs_diff(first) <= 2 * state.rows);
        state.finished = state.last.is_none();
        state.dealt += 1;
        Ok(Some(Range {
            number: state.dealt - 1,
            filter: self.source.range(first.as_ref(), state.last.as_ref()),
            planned_rows: state.rows,
        }))
    }

    /// Learns from a range that has been read.
    pub fn done(&self, range: &Range, rows: u64, bytes: u64) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.dense &= 2 * rows >= range.planned_rows;
        if !self.fixed_chunk && rows > 0 {
            state.rows = (rows * RANGE_BYTES / bytes.max(1)).clamp(1, 100_000);
        }
    }
}
