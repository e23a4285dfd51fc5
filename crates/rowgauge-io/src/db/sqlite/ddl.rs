//! Creates and empties tables on SQLite.

use super::Sqlite;
use crate::db::admin::ddl::{self, ColumnDef, Ddl, SqlType, TableDef};
use crate::db::{Db, Source};
use crate::error::Result;

impl Ddl for Sqlite {
    fn column_types(&self, table: &TableDef) -> Vec<String> {
        let name = |column: &ColumnDef| match &column.sql_type {
            SqlType::Int => "INTEGER".into(),
            SqlType::Uuid => "TEXT".into(),
            other => other.standard_name(),
        };
        table.columns.iter().map(name).collect()
    }

    fn create_table(&self, db: &Db, _: &TableDef, name: &str, parts: &str, mark: &str) -> Result<()> {
        db.run(&format!("CREATE TABLE {name} (/* {mark} */ {parts})"))
    }

    fn adds_references_after_rows(&self) -> bool {
        false
    }

    /// A column without a type stores whatever it is given, unchanged.
    fn create_copy(&self, db: &Db, name: &str, source: &Source, key: &[usize], key_list: &str) -> Result<()> {
        let column =
            |at: usize| ddl::copied_name(at) + if source.has_integer_key() && key == [at] { " INTEGER" } else { "" };
        let columns: Vec<_> = (0..source.width).map(column).collect();
        db.run(&format!("CREATE TABLE {name} ({}, PRIMARY KEY ({key_list}))", columns.join(", ")))
    }

    fn empty_table(&self, db: &Db, name: &str) -> Result<()> {
        db.run(&format!("DELETE FROM {name}")).and_then(|()| db.run("VACUUM"))
    }
}
