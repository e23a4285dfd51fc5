//! A backfill in parts on MySQL, where only a stored procedure can loop.

use super::Mysql;
use crate::db::backfill::{Backfilling, Script};
use crate::db::{Db, Table};
use crate::error::Result;
use crate::row::Value;

impl Backfilling for Mysql {
    fn count_triggers(&self, db: &Db, table: &Table) -> Result<Option<i64>> {
        let sql = "SELECT count(*) FROM information_schema.triggers
            WHERE event_object_schema = ? AND event_object_table = ?";
        db.number(sql, &[table.schema.as_str(), table.name.as_str()].map(Value::from))
    }

    /// The LIMIT keeps the rows from being merged into the statement, where MariaDB would run a subquery for the wrong row.
    fn upsert_rows(&self, table: &str, rows: &str, _: &[String], set: &[String]) -> String {
        let set: Vec<_> = set.iter().map(|name| format!("{table}.{name} = changed.{name}")).collect();
        format!("SELECT * FROM ({rows} LIMIT {}) AS changed ON DUPLICATE KEY UPDATE {}", u64::MAX, set.join(", "))
    }

    fn variable(&self, name: &str) -> String {
        format!("@{name}")
    }

    /// A query without rows leaves the variables as they were.
    fn assign(&self, variables: &[String], query: &str) -> Vec<String> {
        let variables: Vec<_> = variables.iter().map(|name| self.variable(name)).collect();
        vec![format!("SET {} = NULL", variables[0]), format!("{query} INTO {}", variables.join(", "))]
    }

    fn script(&self, script: &Script) -> String {
        let [create, call, drop] = self.procedure(script);
        format!(
            "-- Outside any transaction, since it commits each chunk. Only the mysql client needs DELIMITER.\n\
             DELIMITER //\n{create} //\nDELIMITER ;\n{call};\n{drop};\n"
        )
    }

    fn run_script(&self, db: &Db, script: &Script) -> Result<()> {
        self.procedure(script).iter().try_for_each(|statement| db.run(statement))
    }
}

impl Mysql {
    fn procedure(&self, script: &Script) -> [String; 3] {
        const NAME: &str = "backfill_in_chunks";
        let create = format!(
            "CREATE PROCEDURE {NAME}()\nBEGIN\n{}  WHILE {} IS NOT NULL DO\n{}    COMMIT;\n  END WHILE;\nEND",
            Script::lines(&script.start, "  "),
            self.variable(&script.variables[0].0),
            Script::lines(&script.body, "    "),
        );
        [create, format!("CALL {NAME}()"), format!("DROP PROCEDURE {NAME}")]
    }
}
