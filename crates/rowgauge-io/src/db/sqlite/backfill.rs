//! A backfill in parts on SQLite, which has neither variables nor loops.

use super::Sqlite;
use crate::db::backfill::{Backfilling, Script};
use crate::db::{Db, Table};
use crate::error::Result;

const VARIABLES: &str = "temp.backfill";

impl Backfilling for Sqlite {
    fn count_triggers(&self, db: &Db, table: &Table) -> Result<Option<i64>> {
        let sql = "SELECT count(*) FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE";
        db.number(sql, &[table.name.as_str().into()])
    }

    fn variable(&self, name: &str) -> String {
        format!("(SELECT {name} FROM {VARIABLES})")
    }

    fn assign(&self, variables: &[String], query: &str) -> Vec<String> {
        vec![format!("UPDATE {VARIABLES} SET ({}) = ({query})", variables.join(", "))]
    }

    fn script(&self, script: &Script) -> String {
        let names: Vec<_> = script.variables.iter().map(|(name, _)| name.as_str()).collect();
        format!(
            "-- Outside any transaction, once:\n\
             CREATE TABLE {VARIABLES} ({});\nINSERT INTO {VARIABLES} DEFAULT VALUES;\n{}\
             -- Then again and again, while the last statement gives 1. After each round, let other\n\
             -- writers in: pause for as long as the round took, up to 0.1 s.\n\
             {}SELECT {} IS NOT NULL FROM {VARIABLES};\n",
            names.join(", "),
            Script::lines(&script.start, ""),
            Script::lines(&script.body, ""),
            names[0],
        )
    }
}
