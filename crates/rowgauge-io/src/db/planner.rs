//! Asks how a database would read a source, and steers PostgreSQL's planner where it would choose a slow way.

use super::source::Source;
use super::{Db, Engine, mysql};
use crate::error::Result;

const SEEKING: [(&str, &str); 6] = [
    ("enable_seqscan", "off"),
    ("enable_bitmapscan", "off"),
    ("enable_sort", "off"),
    ("enable_incremental_sort", "off"),
    ("max_parallel_workers_per_gather", "0"),
    ("jit", "off"),
];

impl Source {
    fn is_steered(&self) -> bool {
        self.engine == Engine::Postgres && self.has_table_key()
    }

    /// Makes a session seek to each range. Where statistics are missing, or a key has several columns or is
    /// scattered over the table, the planner would scan the whole table for each one.
    pub(crate) fn prepare_for_ranges(&self, db: &Db) -> Result<()> {
        if self.is_steered() { db.set(&SEEKING) } else { Ok(()) }
    }

    /// Whether an index leads straight to each page. If not, each one costs a pass over all the rows.
    pub(crate) fn seeks(&self, db: &Db) -> Result<bool> {
        // MySQL compares labels row by row.
        let compares_rows = self.engine == Engine::Mysql
            && self.key.iter().any(|part| mysql::catalog::has_labels(&self.fetched[part.column]));
        if compares_rows || self.query.as_ref().is_some_and(|query| !query.boundable) {
            return Ok(false);
        }
        let page = self.first_page(1000).text;
        let seeking = SEEKING.map(|(name, value)| format!("SET LOCAL {name} = {value}")).join("; ");
        let explain = match self.engine {
            Engine::Sqlite => format!("EXPLAIN QUERY PLAN {page}"),
            _ if !self.is_steered() => format!("EXPLAIN {page}"),
            _ if db.0.in_transaction.get() => {
                format!("SAVEPOINT rowgauge; {seeking}; EXPLAIN {page}; ROLLBACK TO rowgauge; RELEASE rowgauge")
            }
            _ => format!("BEGIN; {seeking}; EXPLAIN {page}; ROLLBACK"),
        };
        let plan = db.strings(&explain, &[])?.concat().join("\n");
        Ok(!["TEMP B-TREE", "filesort", "Sort  (", "-> Sort"].iter().any(|sorting| plan.contains(sorting)))
    }

    /// Whether the rows lie in no relation to their key, as with random UUIDs. Walking the index then takes a page for
    /// each row, and two or three times as long as sorting the table.
    pub(crate) fn is_scattered(&self, db: &Db) -> Result<bool> {
        const SCATTERED: &str = "SELECT (abs(s.correlation) < 0.3)::int
            FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            JOIN pg_stats s ON (s.schemaname, s.tablename) = (n.nspname, c.relname)
            WHERE c.oid = to_regclass(\0) AND s.attname = \0";
        let (Engine::Postgres, Some(table), Some(first)) = (self.engine, &self.table, self.key.first()) else {
            return Ok(false);
        };
        let column = &self.fetched[first.column];
        let known = db.number(SCATTERED, &[table.quoted.as_str().into(), column.name.as_str().into()])?;
        Ok(known.map_or(column.sql_type == "uuid", |scattered| scattered == 1))
    }
}

/// Has this transaction sort a scattered table, unless the server limits the temporary files that a sort needs.
pub fn prefer_sorting(db: &Db) -> Result<()> {
    db.run("SELECT set_config('random_page_cost', '100', true) WHERE current_setting('temp_file_limit') = '-1'")
}
