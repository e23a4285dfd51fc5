//! Creates the tables that rowgauge owns, and marks them as its own.

use super::table::Table;
use super::{Db, Engine};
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

/// MySQL can index a VARCHAR of this length.
const LONGEST_VARCHAR: u32 = 255;
/// InnoDB refuses a table whose row could pass about this.
const MYSQL_ROW_BYTES: u32 = 7500;
/// What it allows for a value that is kept outside the row.
const MYSQL_POINTER_BYTES: u32 = 40;

impl TableDef {
    fn is_indexed(&self, column: &ColumnDef) -> bool {
        let mut indexes = self.indexes.iter().map(|(columns, _)| columns).chain([&self.key]);
        column.references.is_some() || indexes.any(|columns| columns.contains(&column.name))
    }
}

impl SqlType {
    /// The most that it takes of a row in MySQL.
    fn mysql_bytes(&self) -> u32 {
        match *self {
            SqlType::Text(length @ ..=LONGEST_VARCHAR) => 4 * length,
            SqlType::Blob(length @ ..=LONGEST_VARCHAR) => length,
            SqlType::Uuid => 4 * 36,
            SqlType::Text(_) | SqlType::Blob(_) => MYSQL_POINTER_BYTES,
            _ => 8,
        }
    }

    /// A type for the same values that MySQL can keep outside the row.
    fn unbounded(&self) -> SqlType {
        match self {
            short if short.mysql_bytes() <= MYSQL_POINTER_BYTES => short.clone(),
            SqlType::Text(_) | SqlType::Uuid => SqlType::Text(u32::MAX),
            SqlType::Blob(_) => SqlType::Blob(u32::MAX),
            other => other.clone(),
        }
    }

    fn spelled(&self, engine: Engine) -> String {
        match (self, engine) {
            (SqlType::Int, Engine::Sqlite) => "INTEGER".into(),
            (SqlType::Int, _) => "BIGINT".into(),
            (SqlType::Float, _) => "DOUBLE PRECISION".into(),
            (SqlType::Decimal { precision, scale }, _) => format!("DECIMAL({precision},{scale})"),
            (SqlType::Bool, _) => "BOOLEAN".into(),
            (SqlType::Text(length @ ..=LONGEST_VARCHAR), Engine::Mysql) => format!("VARCHAR({})", length.max(&1)),
            (SqlType::Text(_), Engine::Mysql) => "LONGTEXT".into(),
            (SqlType::Text(_), _) | (SqlType::Uuid, Engine::Sqlite) => "TEXT".into(),
            (SqlType::Blob(_), Engine::Sqlite) => "BLOB".into(),
            (SqlType::Blob(_), Engine::Postgres) => "BYTEA".into(),
            (SqlType::Blob(length @ ..=LONGEST_VARCHAR), Engine::Mysql) => format!("VARBINARY({})", length.max(&1)),
            (SqlType::Blob(_), Engine::Mysql) => "LONGBLOB".into(),
            (SqlType::Uuid, Engine::Postgres) => "UUID".into(),
            (SqlType::Uuid, Engine::Mysql) => "CHAR(36)".into(),
            (SqlType::Date, _) => "DATE".into(),
            (SqlType::Timestamp(digits), Engine::Mysql) => format!("DATETIME({digits})"),
            (SqlType::Timestamp(_), _) => "TIMESTAMP".into(),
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
    let (name, mark) = (engine.quote(&table.name), mark(&table.name));
    let row_bytes: u32 = table.columns.iter().map(|column| column.sql_type.mysql_bytes()).sum();
    let too_wide = engine == Engine::Mysql && row_bytes > MYSQL_ROW_BYTES;
    let column = |column: &ColumnDef| {
        let moved_out = (too_wide && !table.is_indexed(column)).then(|| column.sql_type.unbounded());
        format!(
            "{} {}{}",
            engine.quote(&column.name),
            moved_out.as_ref().unwrap_or(&column.sql_type).spelled(engine),
            if column.nullable { "" } else { " NOT NULL" }
        )
    };
    let mut parts: Vec<_> = table.columns.iter().map(column).collect();
    if !table.key.is_empty() && engine != Engine::Postgres {
        parts.push(format!("PRIMARY KEY ({})", engine.quote_all(&table.key)));
    }
    if engine == Engine::Sqlite {
        parts.extend(table.columns.iter().filter_map(|column| reference(engine, column)));
    }
    let parts = parts.join(", ");
    db.run(&match engine {
        Engine::Sqlite => format!("CREATE TABLE {name} (/* {mark} */ {parts})"),
        Engine::Postgres => format!("CREATE TABLE {name} ({parts}); COMMENT ON TABLE {name} IS '{mark}'"),
        Engine::Mysql => {
            if table.key.is_empty() {
                // Only MySQL has these, and only for an administrator. For others the server says what it needs.
                let _ = db.set(&[("sql_require_primary_key", "0"), ("sql_generate_invisible_primary_key", "0")]);
            }
            format!("CREATE TABLE {name} ({parts}) ENGINE = InnoDB CHARACTER SET utf8mb4 COMMENT '{mark}'")
        }
    })
}

/// Adds keys and indexes, which are cheaper to build than to keep up during a load.
pub fn complete(db: &Db, table: &TableDef) -> Result<()> {
    let engine = db.engine();
    let name = engine.quote(&table.name);
    if !table.key.is_empty() && engine == Engine::Postgres {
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
    let references =
        table.columns.iter().filter(|_| engine != Engine::Sqlite).filter_map(|column| reference(engine, column));
    references.into_iter().try_for_each(|reference| db.run(&format!("ALTER TABLE {name} ADD {reference}")))
}

/// Whether creating a table can be undone with the transaction that it is in.
pub fn is_transactional(engine: Engine) -> bool {
    engine != Engine::Mysql
}

/// Makes an empty table named `name` that can take the rows of `source`, in the same database or in SQLite.
/// Its columns are `c1`, `c2` and so on.
pub fn create_copy(db: &Db, name: &str, source: &super::source::Source, key: &[usize]) -> Result<()> {
    let engine = db.engine();
    let names: Vec<_> = (1..=source.width).map(|number| format!("c{number}")).collect();
    let key_list = key.iter().map(|&at| names[at].as_str()).collect::<Vec<_>>().join(", ");
    if engine == Engine::Sqlite {
        // A column without a type stores whatever it is given, unchanged.
        let column = |at: usize| {
            format!("{}{}", names[at], if source.has_integer_key() && key == [at] { " INTEGER" } else { "" })
        };
        let columns: Vec<_> = (0..names.len()).map(column).collect();
        return db.run(&format!("CREATE TABLE {name} ({}, PRIMARY KEY ({key_list}))", columns.join(", ")));
    }
    let list: Vec<_> =
        source.expressions.iter().zip(&names).map(|(expression, name)| format!("{expression} AS {name}")).collect();
    let no_rows = format!("{} LIMIT 0", source.select(&list.join(", ")));
    // A server may refuse a table without a key, or give it one of its own.
    if engine == Engine::Mysql {
        return db.run(&format!("CREATE TABLE {name} (PRIMARY KEY ({key_list})) AS {no_rows}"));
    }
    db.run(&format!("CREATE TABLE {name} AS {no_rows}"))?;
    db.run(&format!("ALTER TABLE {name} ADD PRIMARY KEY ({key_list})"))
}

/// Removes every row, and the space that they took.
pub fn empty(db: &Db, table: &Table) -> Result<()> {
    db.set(db.engine().without_foreign_keys())?;
    match db.engine() {
        Engine::Sqlite => db.run(&format!("DELETE FROM {}", table.quoted)).and_then(|()| db.run("VACUUM")),
        Engine::Postgres => db.run(&format!("TRUNCATE {} CASCADE", table.quoted)),
        Engine::Mysql => db.run(&format!("TRUNCATE {}", table.quoted)),
    }
}
