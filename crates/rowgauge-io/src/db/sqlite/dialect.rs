//! SQLite's SQL.

use super::Sqlite;
use crate::db::dialect::{Dialect, Settings};

/// SQLite has no hash of its own, so each connection is given this function.
pub const HASH: &str = "rowgauge_hash";

impl Dialect for Sqlite {
    fn parser(&self) -> &'static dyn sqlparser::dialect::Dialect {
        &sqlparser::dialect::SQLiteDialect {}
    }

    fn version_query(&self) -> &'static str {
        "SELECT 'SQLite ' || sqlite_version()"
    }

    fn hash_of(&self, columns: &[&str]) -> String {
        format!("{HASH}({})", columns.join(", "))
    }

    /// SQLite seeks by only one of two bounds.
    fn preferred(&self, bound: String) -> String {
        format!("likelihood({bound}, 0.001)")
    }

    /// It takes the write lock at once, since two deferred writers would deadlock.
    fn begin_writing(&self) -> &'static str {
        "BEGIN IMMEDIATE"
    }

    fn without_foreign_keys(&self) -> Settings {
        &[("foreign_keys", "OFF")]
    }

    fn without_durability(&self) -> Settings {
        &[("synchronous", "OFF")]
    }
}
