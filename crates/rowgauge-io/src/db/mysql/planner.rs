//! How MySQL sorts and seeks.

use super::Mysql;
use super::catalog::has_labels;
use crate::db::planner::Planner;
use crate::db::{Db, Source};
use crate::row::Kind;

impl Planner for Mysql {
    fn sorting_steps(&self) -> &'static [&'static str] {
        &["filesort", "-> Sort"]
    }

    fn key_probe(&self, source: &Source, column: usize, by_index: bool) -> Option<(String, &'static str)> {
        let (rows, name) = (source.select("1"), &source.expressions[column]);
        let probe = format!("{rows} WHERE CHAR_LENGTH({name}) > @@max_sort_length / 4 LIMIT 1");
        (matches!(source.fetched[column].kind, Kind::Text | Kind::Blob) && !by_index)
            .then_some((probe, "its key holds long values, which MySQL sorts by their start alone"))
    }

    /// MySQL compares labels row by row.
    fn explain_page(&self, _: &Db, source: &Source, page: &str) -> Option<String> {
        (!source.key.iter().any(|part| has_labels(&source.fetched[part.column]))).then(|| format!("EXPLAIN {page}"))
    }
}
