//! Moves the sequence behind a column past the ids that were written to it.

use std::ops::RangeInclusive;

use crate::db::Db;
use crate::error::Result;
use crate::row::Value;
use crate::row::number::Decimal;

pub struct Sequence {
    /// Its column's place among those that are written.
    pub column: usize,
    /// The ids that it can give. No other can collide with one of them.
    pub range: RangeInclusive<i64>,
    pub ascending: bool,
    /// Makes the statement that moves it past an id, and never back.
    pub move_past: Box<dyn Fn(i64) -> String>,
    /// Why this user may not move it, if that is known.
    pub denied: Option<String>,
    /// Taken from the rows themselves, since a writer may not be allowed to read them back.
    pub furthest: Option<i64>,
}

impl Sequence {
    pub fn note<'a>(&mut self, values: impl Iterator<Item = Value<'a>>) {
        let ids = values.filter_map(whole_number).filter(|id| self.range.contains(id)).chain(self.furthest);
        self.furthest = if self.ascending { ids.max() } else { ids.min() };
    }

    /// This survives a rollback, so it comes last.
    pub fn move_past_new_ids(&self, db: &Db) -> Result<()> {
        self.furthest.map_or(Ok(()), |id| db.run(&(self.move_past)(id)))
    }
}

fn whole_number(value: Value) -> Option<i64> {
    value.as_i64().or_else(|| Decimal::parse(value.to_string().as_bytes())?.to_i128()?.try_into().ok())
}
