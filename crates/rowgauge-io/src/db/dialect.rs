//! The small differences between the databases' SQL.

use super::Engine;
use crate::row::{Column, Kind};

/// The function that [`Engine::shard_of`] needs on SQLite, which has no hash of its own.
pub const SQLITE_HASH: &str = "rowgauge_hash";

impl Engine {
    pub fn quote(self, name: &str) -> String {
        match self {
            Engine::Mysql => format!("`{}`", name.replace('`', "``")),
            _ => format!("\"{}\"", name.replace('"', "\"\"")),
        }
    }

    pub fn quote_all<S: AsRef<str>>(self, names: impl IntoIterator<Item = S>) -> String {
        names.into_iter().map(|name| self.quote(name.as_ref())).collect::<Vec<_>>().join(", ")
    }

    /// PostgreSQL's driver writes values in as literals, at a mark that no query can hold: `?` is an operator there.
    pub(super) fn parameter(self) -> &'static str {
        if self == Engine::Postgres { "\0" } else { "?" }
    }

    /// A parameter that compares in the column's own type. MySQL would compare a number and a string as floats.
    pub(super) fn typed_parameter(self, column: &Column) -> String {
        let cast = |to: &str| format!("CAST(? AS {to})");
        let sql_type = column.sql_type.as_str();
        match (self, column.kind) {
            (Engine::Mysql, Kind::Decimal) => cast(&format!("DECIMAL(65,{})", column.limit.unwrap_or(30))),
            // In a UNION with NULLs, MySQL would pass a float through text that is too short for it.
            (Engine::Mysql, Kind::Float | Kind::Float32) => cast("DOUBLE"),
            (Engine::Mysql, Kind::Blob) => cast("BINARY"),
            (Engine::Mysql, Kind::Integer) if sql_type == "bit" || sql_type == "bigint unsigned" => {
                cast("DECIMAL(20,0)")
            }
            _ => self.parameter().to_owned(),
        }
    }

    /// What to read so as to resume after a column's value, where the value itself compares otherwise than it sorts.
    pub(super) fn sort_value(self, column: &Column, quoted: &str) -> Option<String> {
        match (self, column.sql_type.as_str()) {
            (Engine::Mysql, _) if super::mysql::catalog::has_labels(column) => {
                Some(format!("CAST({quoted} AS UNSIGNED)"))
            }
            (Engine::Mysql, "float") => Some(format!("{quoted} + 0e0")),
            _ => None,
        }
    }

    /// Where a query bounds its key too, SQLite seeks by only one of the two bounds, and must be told which is the tighter.
    pub(super) fn preferred(self, bound: String) -> String {
        if self == Engine::Sqlite { format!("likelihood({bound}, 0.001)") } else { bound }
    }

    pub(super) fn nulls_sort_first(self) -> bool {
        self != Engine::Postgres
    }

    /// MariaDB scans from the start of the index for `(a, b) > (?, ?)`.
    pub(super) fn seeks_by_tuple(self) -> bool {
        self != Engine::Mysql
    }

    /// Which of `shards` a row belongs to: a fixed function of these columns alone.
    pub(super) fn shard_of(self, columns: &[(String, Kind)], shards: u64) -> String {
        let list = columns.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        let number = match (self, columns) {
            (_, [(_, Kind::Integer)]) => list,
            (Engine::Sqlite, _) => format!("{SQLITE_HASH}({list})"),
            (Engine::Postgres, _) => format!("('x' || substr(md5(ROW({list})::text), 1, 8))::bit(32)::bigint"),
            (Engine::Mysql, _) => {
                let parts: Vec<_> = columns.iter().map(|(name, _)| format!("CAST({name} AS BINARY)")).collect();
                format!("CRC32(CONCAT_WS(',', {}))", parts.join(", "))
            }
        };
        format!("COALESCE(({number} % {shards} + {shards}) % {shards}, 0)")
    }

    /// SQLite takes the write lock at once, since two deferred writers would deadlock.
    /// In MariaDB's ORACLE mode, BEGIN starts a block of code.
    pub(super) fn begin_writing(self) -> &'static str {
        if self == Engine::Sqlite { "BEGIN IMMEDIATE" } else { "START TRANSACTION" }
    }

    pub(super) fn version_query(self) -> &'static str {
        match self {
            Engine::Sqlite => "SELECT 'SQLite ' || sqlite_version()",
            Engine::Postgres => "SELECT 'PostgreSQL ' || split_part(current_setting('server_version'), ' ', 1)",
            Engine::Mysql => {
                "SELECT CONCAT(IF(VERSION() LIKE '%MariaDB%', 'MariaDB ', 'MySQL '), SUBSTRING_INDEX(VERSION(), '-', 1))"
            }
        }
    }

    /// One statement that copies `columns` from `source` onto the rows of `target` that `join` pairs them with.
    /// The source goes by the name `s` and the target by `t`.
    pub fn update_from(self, target: &str, source: &str, join: &str, columns: &[(String, String)]) -> String {
        let prefix = if self == Engine::Mysql { "t." } else { "" };
        let set: Vec<_> = columns.iter().map(|(to, from)| format!("{prefix}{to} = s.{from}")).collect();
        match self {
            Engine::Mysql => {
                format!("UPDATE {source} AS s STRAIGHT_JOIN {target} AS t ON {join} SET {}", set.join(", "))
            }
            _ => format!("UPDATE {target} AS t SET {} FROM {source} AS s WHERE {join}", set.join(", ")),
        }
    }

    /// Lets a session write rows in any order. PostgreSQL allows that to superusers alone.
    pub fn without_foreign_keys(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Engine::Sqlite => &[("foreign_keys", "OFF")],
            Engine::Postgres => &[],
            Engine::Mysql => &[("foreign_key_checks", "0")],
        }
    }

    /// Stops a session from waiting for the disk. For scratch data only.
    pub fn without_durability(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Engine::Sqlite => &[("synchronous", "OFF")],
            Engine::Postgres => &[("synchronous_commit", "off")],
            Engine::Mysql => &[],
        }
    }
}
