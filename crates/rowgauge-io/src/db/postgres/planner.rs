//! How PostgreSQL sorts and seeks.

use super::Postgres;
use crate::db::dialect::Settings;
use crate::db::planner::Planner;
use crate::db::{Db, Source, Table};
use crate::error::Result;
use crate::row::Column;

const SEEKING: [(&str, &str); 6] = [
    ("enable_seqscan", "off"),
    ("enable_bitmapscan", "off"),
    ("enable_sort", "off"),
    ("enable_incremental_sort", "off"),
    ("max_parallel_workers_per_gather", "0"),
    ("jit", "off"),
];

impl Planner for Postgres {
    fn sorting_steps(&self) -> &'static [&'static str] {
        &["Sort  ("]
    }

    /// The planner takes a foreign table's NOT NULL on trust, and answers IS NULL without looking.
    fn key_probe(&self, source: &Source, column: usize, _: bool) -> Option<(String, &'static str)> {
        let (rows, name) = (source.select("1"), &source.expressions[column]);
        let probe = format!("{rows} WHERE num_nulls({name}) > 0 LIMIT 1");
        (source.table.as_ref().is_some_and(|table| !table.is_stored()) && !source.fetched[column].nullable)
            .then_some((probe, "its key holds NULLs, though it is declared NOT NULL"))
    }

    fn explain_page(&self, db: &Db, source: &Source, page: &str) -> Option<String> {
        let seeking = SEEKING.map(|(name, value)| format!("SET LOCAL {name} = {value}")).join("; ");
        Some(if !source.has_table_key() {
            format!("EXPLAIN {page}")
        } else if db.in_transaction() {
            format!("SAVEPOINT rowgauge; {seeking}; EXPLAIN {page}; ROLLBACK TO rowgauge; RELEASE rowgauge")
        } else {
            format!("BEGIN; {seeking}; EXPLAIN {page}; ROLLBACK")
        })
    }

    /// Without statistics, or for a key that has several columns or is scattered, each range would be a full scan.
    fn seek_settings(&self) -> Settings {
        &SEEKING
    }

    /// As with random UUIDs. Walking the index then takes a page for each row, and two or three times as long as a sort.
    fn is_scattered(&self, db: &Db, table: &Table, column: &Column) -> Result<bool> {
        const SCATTERED: &str = "SELECT (abs(s.correlation) < 0.3)::int
            FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            JOIN pg_stats s ON (s.schemaname, s.tablename) = (n.nspname, c.relname)
            WHERE c.oid = to_regclass(\0) AND s.attname = \0";
        let known = db.number(SCATTERED, &[table.quoted.as_str().into(), column.name.as_str().into()])?;
        Ok(known.map_or(column.sql_type == "uuid", |scattered| scattered == 1))
    }

    /// Unless the server limits the temporary files that a sort needs.
    fn prefer_sorting(&self, db: &Db) -> Result<()> {
        db.run("SELECT set_config('random_page_cost', '100', true) WHERE current_setting('temp_file_limit') = '-1'")
    }
}
