//! How SQLite sorts and seeks.

use super::Sqlite;
use crate::db::planner::Planner;
use crate::db::{Db, Source, Table};
use crate::error::Result;

impl Planner for Sqlite {
    fn sorting_steps(&self) -> &'static [&'static str] {
        &["TEMP B-TREE"]
    }

    /// Each arm of a UNION would convert the bound to its own type.
    fn key_probe(&self, source: &Source, column: usize, _: bool) -> Option<(String, &'static str)> {
        let (rows, name) = (source.select("1"), &source.expressions[column]);
        let probe = format!("{rows} WHERE {name} IS NOT NULL GROUP BY typeof({name}) = 'text' LIMIT 1 OFFSET 1");
        (!source.table.as_ref().is_some_and(Table::is_stored))
            .then_some((probe, "its key mixes text with other values"))
    }

    fn explain_page(&self, _: &Db, _: &Source, page: &str) -> Option<String> {
        Some(format!("EXPLAIN QUERY PLAN {page}"))
    }

    fn hidden_key_version(&self, db: &Db) -> Result<Option<i64>> {
        db.number("PRAGMA schema_version", &[])
    }
}
