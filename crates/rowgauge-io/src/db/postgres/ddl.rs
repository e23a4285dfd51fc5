//! Creates and empties tables on PostgreSQL.

use super::Postgres;
use crate::db::admin::ddl::{self, ColumnDef, Ddl, SqlType, TableDef};
use crate::db::{Db, Source};
use crate::error::Result;

impl Ddl for Postgres {
    fn column_types(&self, table: &TableDef) -> Vec<String> {
        let name = |column: &ColumnDef| match &column.sql_type {
            SqlType::Blob(_) => "BYTEA".into(),
            other => other.standard_name(),
        };
        table.columns.iter().map(name).collect()
    }

    fn create_table(&self, db: &Db, _: &TableDef, name: &str, parts: &str, mark: &str) -> Result<()> {
        db.run(&format!("CREATE TABLE {name} ({parts}); COMMENT ON TABLE {name} IS '{mark}'"))
    }

    fn adds_key_after_rows(&self) -> bool {
        true
    }

    fn create_copy(&self, db: &Db, name: &str, source: &Source, _: &[usize], key_list: &str) -> Result<()> {
        db.run(&format!("CREATE TABLE {name} AS {}", ddl::without_rows(source)))?;
        db.run(&format!("ALTER TABLE {name} ADD PRIMARY KEY ({key_list})"))
    }

    fn empty_table(&self, db: &Db, name: &str) -> Result<()> {
        db.run(&format!("TRUNCATE {name} CASCADE"))
    }

    fn settle_table(&self, db: &Db, name: &str) -> Result<()> {
        // A partitioned table takes no such setting.
        let _ = db.run(&format!("ALTER TABLE {name} SET (autovacuum_enabled = false)"));
        db.run(&format!("VACUUM ANALYZE {name}"))
    }
}
