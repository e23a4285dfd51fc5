//! Steers PostgreSQL's planner where it would read a whole table in a slow way. The other databases need none of this.

use super::source::Source;
use super::{Db, Engine};
use crate::error::Result;

impl Source {
    /// Makes a session seek to each range. Where statistics are missing, or a key has several columns or is
    /// scattered over the table, the planner would scan the whole table for each one.
    pub(crate) fn prepare_for_ranges(&self, db: &Db) -> Result<()> {
        const SETTINGS: [&str; 4] =
            ["enable_seqscan = off", "enable_bitmapscan = off", "max_parallel_workers_per_gather = 0", "jit = off"];
        if self.engine != Engine::Postgres || !self.is_in_table_key_order() {
            return Ok(());
        }
        let scope = if db.0.in_transaction.get() { "LOCAL" } else { "SESSION" };
        db.run(&SETTINGS.map(|setting| format!("SET {scope} {setting}")).join("; "))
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
