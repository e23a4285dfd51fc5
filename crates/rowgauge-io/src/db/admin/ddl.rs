//! Creates the tables that rowgauge owns, and marks them as its own.

use crate::db::{Db, Engine, Source, Table};
use crate::error::Result;

#[derive(Clone, Debug, PartialEq)]
pub enum SqlType {
    Int,
    Float,
    Decimal {
        precision: u32,
        scale: u32,
    },
    Bool,
    /// At most this many characters.
    Text(u32),
    Blob(u32),
    Uuid,
    Date,
    /// With this many digits after the second.
    Timestamp(u32),
}

pub struct ColumnDef {
    pub name: String,
    pub sql_type: SqlType,
    pub nullable: bool,
    /// The table and column that it refers to.
    pub references: Option<(String, String)>,
}

pub struct TableDef {
    pub name: String,
    pub columns: Vec<ColumnDef>,
    pub key: Vec<String>,
    /// Each with whether it is unique.
    pub indexes: Vec<(Vec<String>, bool)>,
}

/// How a database creates, empties and analyzes tables. `name` is always quoted.
pub trait Ddl {
    /// The type of each column. See [`SqlType::standard_name`].
    fn column_types(&self, table: &TableDef) -> Vec<String>;

    /// Creates a table of these columns and constraints, with `mark` in its [`Table::comment`].
    fn create_table(&self, db: &Db, table: &TableDef, name: &str, parts: &str, mark: &str) -> Result<()>;

    fn adds_key_after_rows(&self) -> bool {
        false
    }

    fn adds_references_after_rows(&self) -> bool {
        true
    }

    /// See [`create_copy`]. `key_list` names the columns at `key`.
    fn create_copy(&self, db: &Db, name: &str, source: &Source, key: &[usize], key_list: &str) -> Result<()>;

    fn empty_table(&self, db: &Db, name: &str) -> Result<()>;

    /// Brings a table's statistics up to date, and stops background work on it.
    fn settle_table(&self, _db: &Db, _name: &str) -> Result<()> {
        Ok(())
    }
}

impl SqlType {
    /// The name that most databases know it by.
    pub(crate) fn standard_name(&self) -> String {
        match self {
            SqlType::Int => "BIGINT".into(),
            SqlType::Float => "DOUBLE PRECISION".into(),
            SqlType::Decimal { precision, scale } => format!("DECIMAL({precision},{scale})"),
            SqlType::Bool => "BOOLEAN".into(),
            SqlType::Text(_) => "TEXT".into(),
            SqlType::Blob(_) => "BLOB".into(),
            SqlType::Uuid => "UUID".into(),
            SqlType::Date => "DATE".into(),
            SqlType::Timestamp(_) => "TIMESTAMP".into(),
        }
    }
}

/// It holds the name, since a comment survives RENAME and LIKE. In hex, so that it needs no escaping.
fn mark(name: &str) -> String {
    format!("made by rowgauge as {}.", const_hex::encode(name))
}

pub fn is_ours(table: &Table) -> bool {
    table.comment.contains(&mark(&table.name))
}

fn reference(engine: Engine, column: &ColumnDef) -> Option<String> {
    let (table, target) = column.references.as_ref()?;
    Some(format!(
        "FOREIGN KEY ({}) REFERENCES {} ({})",
        engine.quote(&column.name),
        engine.quote(table),
        engine.quote(target)
    ))
}

/// Creates the table with no more than it must have before its rows. [`complete`] adds the rest.
pub fn create(db: &Db, table: &TableDef) -> Result<()> {
    let engine = db.engine();
    let column = |(column, sql_type): (&ColumnDef, String)| {
        format!("{} {sql_type}{}", engine.quote(&column.name), if column.nullable { "" } else { " NOT NULL" })
    };
    let mut parts: Vec<_> = table.columns.iter().zip(engine.column_types(table)).map(column).collect();
    if !table.key.is_empty() && !engine.adds_key_after_rows() {
        parts.push(format!("PRIMARY KEY ({})", engine.quote_all(&table.key)));
    }
    if !engine.adds_references_after_rows() {
        parts.extend(table.columns.iter().filter_map(|column| reference(engine, column)));
    }
    engine.create_table(db, table, &engine.quote(&table.name), &parts.join(", "), &mark(&table.name))
}

/// Adds keys and indexes, which are cheaper to build than to keep up during a load.
pub fn complete(db: &Db, table: &TableDef) -> Result<()> {
    let engine = db.engine();
    let name = engine.quote(&table.name);
    if !table.key.is_empty() && engine.adds_key_after_rows() {
        db.run(&format!("ALTER TABLE {name} ADD PRIMARY KEY ({})", engine.quote_all(&table.key)))?;
    }
    for (number, (columns, unique)) in table.indexes.iter().enumerate() {
        let index = engine.quote(&format!("rowgauge_{number}_{}", &table.name[..table.name.floor_char_boundary(48)]));
        db.run(&format!(
            "CREATE {}INDEX {index} ON {name} ({})",
            if *unique { "UNIQUE " } else { "" },
            engine.quote_all(columns)
        ))?;
    }
    let references = table
        .columns
        .iter()
        .filter(|_| engine.adds_references_after_rows())
        .filter_map(|column| reference(engine, column));
    references.into_iter().try_for_each(|reference| db.run(&format!("ALTER TABLE {name} ADD {reference}")))
}

/// Whether creating a table can be undone with the transaction that it is in.
pub fn is_transactional(engine: Engine) -> bool {
    engine.capabilities().has_transactional_ddl
}

/// Makes an empty table named `name` that can take the rows of `source`, in the same database or in SQLite.
/// Its columns are `c1`, `c2` and so on.
pub fn create_copy(db: &Db, name: &str, source: &Source, key: &[usize]) -> Result<()> {
    let key_list: Vec<_> = key.iter().map(|&at| copied_name(at)).collect();
    db.engine().create_copy(db, name, source, key, &key_list.join(", "))
}

pub(crate) fn copied_name(at: usize) -> String {
    format!("c{}", at + 1)
}

/// A query that has the columns of a copy, and no rows.
pub(crate) fn without_rows(source: &Source) -> String {
    let list: Vec<_> =
        (0..source.width).map(|at| format!("{} AS {}", source.expressions[at], copied_name(at))).collect();
    format!("{} LIMIT 0", source.select(&list.join(", ")))
}

/// Removes every row, and the space that they took.
pub fn empty(db: &Db, table: &Table) -> Result<()> {
    db.set(db.engine().without_foreign_keys())?;
    db.engine().empty_table(db, &table.quoted)
}
