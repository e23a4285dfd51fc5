//! What each database must provide for a backfill.

use crate::db::dialect::Settings;
use crate::db::{Db, Table};
use crate::error::Result;

pub struct PageUse {
    /// The share of the server's cache that the table takes once it has been updated.
    pub share_of_cache: f64,
    /// The share of rows that are on another page than the row before.
    pub pages_per_row: f64,
}

/// How a database runs a backfill in parts.
pub trait Backfilling {
    /// Counts the triggers and rules of a table, by which an upsert would do more than an update.
    fn count_triggers(&self, db: &Db, table: &Table) -> Result<Option<i64>>;

    /// What follows `INSERT INTO table (columns)`. `rows` names its columns as the table does.
    fn upsert_rows(&self, _table: &str, rows: &str, key: &[String], set: &[String]) -> String {
        let set: Vec<_> = set.iter().map(|name| format!("{name} = excluded.{name}")).collect();
        format!("{rows} ON CONFLICT ({}) DO UPDATE SET {}", key.join(", "), set.join(", "))
    }

    /// Has a session reach each range of keys by the index, as it would in a large table.
    fn range_settings(&self) -> Settings {
        &[]
    }

    /// How a walk by these quoted columns meets a table's pages, where rows are not stored in the order of their key.
    fn page_use(&self, _db: &Db, _table: &Table, _key: &[String]) -> Result<Option<PageUse>> {
        Ok(None)
    }

    /// How a script reads one of its variables.
    fn variable(&self, name: &str) -> String;

    /// The statements that put the first row of a query into variables, or NULLs if it has none.
    fn assign(&self, variables: &[String], query: &str) -> Vec<String>;

    /// For the database's own client.
    fn script(&self, script: &Script) -> String;

    /// Does what that client would do with it.
    fn run_script(&self, db: &Db, script: &Script) -> Result<()>;
}

/// A loop over chunks. Each statement of its body commits by itself.
pub struct Script {
    /// Each with the column that it holds a value of. The loop ends when the first is NULL.
    pub variables: Vec<(String, String)>,
    pub start: Vec<String>,
    pub body: Vec<String>,
}

impl Script {
    /// A line for each statement.
    pub fn lines(statements: &[String], indent: &str) -> String {
        statements.iter().map(|statement| format!("{indent}{statement};\n")).collect()
    }
}
