//! Asks how a database would read a source, and steers its planner where that would choose a slow way.

use super::source::Source;
use crate::db::dialect::Settings;
use crate::db::{Db, Table};
use crate::error::Result;
use crate::row::Column;

pub trait Planner {
    /// What a plan says where it sorts.
    fn sorting_steps(&self) -> &'static [&'static str];

    /// A query that finds a row if this column of a key would compare otherwise than it sorts, and the reason.
    /// `by_index` says that the key is the table's own, ascending.
    fn key_probe(&self, source: &Source, column: usize, by_index: bool) -> Option<(String, &'static str)>;

    /// The statement that shows the plan for a page. None if no index can lead to the page.
    fn explain_page(&self, db: &Db, source: &Source, page: &str) -> Option<String>;

    /// Makes a session seek to each range of a table's own key.
    fn seek_settings(&self) -> Settings {
        &[]
    }

    /// Whether the rows lie in no relation to this column, and sorting them would beat walking its index.
    fn is_scattered(&self, _db: &Db, _table: &Table, _column: &Column) -> Result<bool> {
        Ok(false)
    }

    /// Has this transaction sort a scattered table.
    fn prefer_sorting(&self, _db: &Db) -> Result<()> {
        Ok(())
    }

    /// Something that changes when hidden keys may have been renumbered.
    fn hidden_key_version(&self, _db: &Db) -> Result<Option<i64>> {
        Ok(None)
    }
}

impl Source {
    pub(crate) fn prepare_for_ranges(&self, db: &Db) -> Result<()> {
        if self.has_table_key() { db.set(self.engine.seek_settings()) } else { Ok(()) }
    }

    /// Whether an index leads straight to each page. If not, each one costs a pass over all the rows.
    pub(crate) fn seeks(&self, db: &Db) -> Result<bool> {
        let explain = self.engine.explain_page(db, self, &self.first_page(1000).text);
        let Some(explain) = explain.filter(|_| self.query.as_ref().is_none_or(|query| query.boundable)) else {
            return Ok(false);
        };
        let plan = db.strings(&explain, &[])?.concat().join("\n");
        Ok(!self.engine.sorting_steps().iter().any(|sorting| plan.contains(sorting)))
    }

    pub(crate) fn is_scattered(&self, db: &Db) -> Result<bool> {
        let (Some(table), Some(first)) = (&self.table, self.key.first()) else { return Ok(false) };
        self.engine.is_scattered(db, table, &self.fetched[first.column])
    }
}
