//! MySQL's SQL.

use super::Mysql;
use super::catalog::has_labels;
use crate::db::dialect::{Dialect, Settings};
use crate::row::{Column, Kind};

impl Dialect for Mysql {
    fn parser(&self) -> &'static dyn sqlparser::dialect::Dialect {
        &sqlparser::dialect::MySqlDialect {}
    }

    fn version_query(&self) -> &'static str {
        "SELECT CONCAT(IF(VERSION() LIKE '%MariaDB%', 'MariaDB ', 'MySQL '), SUBSTRING_INDEX(VERSION(), '-', 1))"
    }

    fn hash_of(&self, columns: &[&str]) -> String {
        let parts: Vec<_> = columns.iter().map(|name| format!("CAST({name} AS BINARY)")).collect();
        format!("CRC32(CONCAT_WS(',', {}))", parts.join(", "))
    }

    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    /// MySQL would compare a number and a string as floats.
    fn typed_parameter(&self, column: &Column) -> String {
        let cast = |to: &str| format!("CAST(? AS {to})");
        match (column.kind, column.sql_type.as_str()) {
            (Kind::Decimal, _) => cast(&format!("DECIMAL(65,{})", column.limit.unwrap_or(30))),
            // In a UNION with NULLs, MySQL would pass a float through text that is too short for it.
            (Kind::Float | Kind::Float32, _) => cast("DOUBLE"),
            (Kind::Blob, _) => cast("BINARY"),
            (Kind::Integer, "bit" | "bigint unsigned") => cast("DECIMAL(20,0)"),
            _ => self.parameter().to_owned(),
        }
    }

    fn sort_value(&self, column: &Column, quoted: &str) -> Option<String> {
        if has_labels(column) {
            return Some(format!("CAST({quoted} AS UNSIGNED)"));
        }
        (column.sql_type == "float").then(|| format!("{quoted} + 0e0"))
    }

    fn update_from(&self, target: &str, source: &str, join: &str, columns: &[(String, String)]) -> String {
        let set: Vec<_> = columns.iter().map(|(to, from)| format!("t.{to} = s.{from}")).collect();
        format!("UPDATE {source} AS s STRAIGHT_JOIN {target} AS t ON {join} SET {}", set.join(", "))
    }

    fn without_foreign_keys(&self) -> Settings {
        &[("foreign_key_checks", "0")]
    }
}
