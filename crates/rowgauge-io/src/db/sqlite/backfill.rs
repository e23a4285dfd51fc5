//! A backfill in parts on SQLite, which has neither variables nor loops.

use std::collections::HashSet;

use super::Sqlite;
use crate::db::backfill::{Backfilling, Script};
use crate::db::{Db, Table};
use crate::error::{Result, refuse};

const VARIABLES: &str = "temp.rowgauge_chunk";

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
        format!(
            "-- Outside any transaction, once:\n{}\
             -- Then again and again, while the last statement gives 1. After each round, let other\n\
             -- writers in: pause for as long as the round took, up to 0.1 s.\n{}{};\n",
            Script::lines(&once(script), ""),
            Script::lines(&script.body, ""),
            is_more(script),
        )
    }

    fn run_script(&self, db: &Db, script: &Script) -> Result<()> {
        once(script).iter().try_for_each(|statement| db.run(statement))?;
        let mut starts = HashSet::new();
        while db.number(&is_more(script), &[])? == Some(1) {
            if !starts.insert(db.strings(&format!("SELECT * FROM {VARIABLES}"), &[])?) {
                refuse!("the loop does not advance");
            }
            script.body.iter().try_for_each(|statement| db.run(statement))?;
        }
        Ok(())
    }
}

fn once(script: &Script) -> Vec<String> {
    let names: Vec<_> = script.variables.iter().map(|(name, _)| name.as_str()).collect();
    let table =
        [format!("CREATE TABLE {VARIABLES} ({})", names.join(", ")), format!("INSERT INTO {VARIABLES} DEFAULT VALUES")];
    [&table[..], &script.start].concat()
}

fn is_more(script: &Script) -> String {
    format!("SELECT {} IS NOT NULL FROM {VARIABLES}", script.variables[0].0)
}
