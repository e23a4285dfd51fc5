//! Creates and empties tables on MySQL.

use super::Mysql;
use crate::db::admin::ddl::{self, ColumnDef, Ddl, SqlType, TableDef};
use crate::db::{Db, Source};
use crate::error::Result;

/// MySQL can index a VARCHAR of this length.
const LONGEST_VARCHAR: u32 = 255;
/// InnoDB refuses a table whose row could pass about this.
const ROW_BYTES: u32 = 7500;
/// What it allows for a value that is kept outside the row.
const POINTER_BYTES: u32 = 40;

fn is_indexed(table: &TableDef, column: &ColumnDef) -> bool {
    let mut indexes = table.indexes.iter().map(|(columns, _)| columns).chain([&table.key]);
    column.references.is_some() || indexes.any(|columns| columns.contains(&column.name))
}

/// The most that it takes of a row.
fn row_bytes(column: &ColumnDef) -> u32 {
    match column.sql_type {
        SqlType::Text(length @ ..=LONGEST_VARCHAR) => 4 * length,
        SqlType::Blob(length @ ..=LONGEST_VARCHAR) => length,
        SqlType::Uuid => 4 * 36,
        SqlType::Text(_) | SqlType::Blob(_) => POINTER_BYTES,
        _ => 8,
    }
}

impl Ddl for Mysql {
    fn column_types(&self, table: &TableDef) -> Vec<String> {
        let too_wide = table.columns.iter().map(row_bytes).sum::<u32>() > ROW_BYTES;
        let name = |column: &ColumnDef| {
            let in_row = !too_wide || is_indexed(table, column) || row_bytes(column) <= POINTER_BYTES;
            match &column.sql_type {
                SqlType::Text(length @ ..=LONGEST_VARCHAR) if in_row => format!("VARCHAR({})", length.max(&1)),
                SqlType::Blob(length @ ..=LONGEST_VARCHAR) if in_row => format!("VARBINARY({})", length.max(&1)),
                SqlType::Uuid if in_row => "CHAR(36)".into(),
                SqlType::Text(_) | SqlType::Uuid => "LONGTEXT".into(),
                SqlType::Blob(_) => "LONGBLOB".into(),
                SqlType::Timestamp(digits) => format!("DATETIME({digits})"),
                other => other.standard_name(),
            }
        };
        table.columns.iter().map(name).collect()
    }

    fn create_table(&self, db: &Db, table: &TableDef, name: &str, parts: &str, mark: &str) -> Result<()> {
        if table.key.is_empty() {
            // Only MySQL has these, and only for an administrator. For others the server says what it needs.
            let _ = db.set(&[("sql_require_primary_key", "0"), ("sql_generate_invisible_primary_key", "0")]);
        }
        db.run(&format!("CREATE TABLE {name} ({parts}) ENGINE = InnoDB CHARACTER SET utf8mb4 COMMENT '{mark}'"))
    }

    /// A server may refuse a table without a key, or give it one of its own.
    fn create_copy(&self, db: &Db, name: &str, source: &Source, _: &[usize], key_list: &str) -> Result<()> {
        db.run(&format!("CREATE TABLE {name} (PRIMARY KEY ({key_list})) AS {}", ddl::without_rows(source)))
    }

    fn empty_table(&self, db: &Db, name: &str) -> Result<()> {
        db.run(&format!("TRUNCATE {name}"))
    }

    fn settle_table(&self, db: &Db, name: &str) -> Result<()> {
        db.run(&format!("ANALYZE TABLE {name}"))
    }
}
