//! A backfill in parts on PostgreSQL: a DO block that commits.

use super::Postgres;
use crate::db::backfill::{Backfilling, PageUse, Script};
use crate::db::dialect::Settings;
use crate::db::{Db, Table};
use crate::error::Result;
use crate::row::Value;

impl Backfilling for Postgres {
    fn count_triggers(&self, db: &Db, table: &Table) -> Result<Option<i64>> {
        let sql = "WITH target (id) AS (SELECT to_regclass(\0)),
                family AS (SELECT id FROM target UNION SELECT relid FROM target, pg_partition_tree(id))
            SELECT (SELECT count(*) FROM pg_trigger JOIN family ON tgrelid = id WHERE NOT tgisinternal)
                + (SELECT count(*) FROM pg_rewrite JOIN family ON ev_class = id)";
        db.number(sql, &[table.quoted.as_str().into()])
    }

    /// A scan that cannot be avoided is then given a huge cost, which would start the JIT compiler for every statement.
    fn range_settings(&self) -> Settings {
        &[("enable_seqscan", "off"), ("jit", "off")]
    }

    fn page_use(&self, db: &Db, table: &Table, key: &[String]) -> Result<Option<PageUse>> {
        let number = |sql: &str, params: &[Value]| db.list(sql, params).map(|found| found.concat().parse::<f64>().ok());
        // An update keeps each row's old version beside its new one.
        let share =
            "SELECT 2.0 * pg_total_relation_size(to_regclass(\0)) / pg_size_bytes(current_setting('shared_buffers'))";
        let pages = format!(
            "SELECT avg(is_new::int) FROM (SELECT page <> lag(page) OVER () AS is_new
                FROM (SELECT (ctid::text::point)[0] AS page FROM {} AS t ORDER BY t.{} LIMIT 1000) AS walk) AS steps",
            table.quoted,
            key.join(", t.")
        );
        let share = number(share, &[table.quoted.as_str().into()])?.filter(|&share| share > 0.0);
        let Some(share_of_cache) = share else { return Ok(None) };
        Ok(number(&pages, &[])?.map(|pages_per_row| PageUse { share_of_cache, pages_per_row }))
    }

    fn variable(&self, name: &str) -> String {
        name.to_owned()
    }

    fn assign(&self, variables: &[String], query: &str) -> Vec<String> {
        vec![format!("{query} INTO {}", variables.join(", "))]
    }

    fn script(&self, script: &Script) -> String {
        let declared: Vec<_> = script.variables.iter().map(|(name, column)| format!("{name} {column}%TYPE")).collect();
        let block = format!(
            "#variable_conflict use_column\nDECLARE\n{}BEGIN\n{}  WHILE {} IS NOT NULL LOOP\n{}    COMMIT;\n  END LOOP;\nEND",
            Script::lines(&declared, "  "),
            Script::lines(&script.start, "  "),
            script.variables[0].0,
            Script::lines(&script.body, "    "),
        );
        let quotes = (0..).map(|length| format!("${}$", "_".repeat(length)));
        let quote = quotes.into_iter().find(|quote| !block.contains(quote)).expect("the block is finite");
        format!("-- Outside any transaction, since it commits each chunk.\nDO {quote}\n{block} {quote};\n")
    }

    /// Behind a pooler each statement travels with its settings, and a block that is not alone may not commit.
    fn run_script(&self, db: &Db, script: &Script) -> Result<()> {
        let text = self.script(script);
        db.run(&if db.is_pooled()? { text.replace("    COMMIT;\n  END LOOP;", "END LOOP;") } else { text })
    }
}
