//! What MySQL says about a table.

use crate::db::table::{Table, is_true};
use crate::db::{Db, Engine};
use crate::error::Result;
use crate::row::{Column, Value};

pub const TABLE_NAMES: &str = "SELECT table_name FROM information_schema.tables
    WHERE table_schema = DATABASE() AND table_type <> 'VIEW' AND table_name <> 'rowgauge_scratch' ORDER BY 1";

pub const VIEW_NAMES: &str =
    "SELECT table_name FROM information_schema.views WHERE table_schema = DATABASE() ORDER BY 1";

const THIS_TABLE: &str = "table_schema = COALESCE(?, DATABASE()) AND table_name = ?";

pub fn table(db: &Db, schema: Option<&str>, name: &str) -> Result<Option<Table>> {
    let named = [schema.map_or(Value::Null, Value::from), name.into()];
    let found = format!(
        "SELECT table_name, table_comment, t.engine, e.transactions FROM information_schema.tables t
         LEFT JOIN information_schema.engines e ON e.engine = t.engine WHERE {THIS_TABLE}"
    );
    let found = db.strings(&found, &named)?;
    let Some([_, comment, engine, transactions]) = found.iter().find(|row| row[0] == name).map(Vec::as_slice) else {
        return Ok(None);
    };
    let quoted = schema.into_iter().chain([name]).map(|name| Engine::Mysql.quote(name)).collect::<Vec<_>>().join(".");
    let details = format!(
        "SELECT column_name, is_nullable = 'YES', COALESCE(generation_expression, '') <> '', column_type
         FROM information_schema.columns WHERE {THIS_TABLE} ORDER BY ordinal_position"
    );
    let details = db.strings(&details, &named)?;
    // `*` would leave out invisible columns.
    let all = Engine::Mysql.quote_all(details.iter().map(|detail| &detail[0]));
    let mut table = Table {
        name: name.to_owned(),
        columns: db.describe(&format!("SELECT {all} FROM {quoted}"))?,
        quoted,
        not_transactional: (transactions == "NO").then(|| format!("its engine, {engine}, has no transactions")),
        comment: comment.clone(),
        ..Table::default()
    };
    for (column, detail) in table.columns.iter_mut().zip(details) {
        (column.nullable, column.generated) = (is_true(&detail[1]), is_true(&detail[2]));
        if has_labels(column) {
            column.sql_type.clone_from(&detail[3]);
        }
    }
    let indexes = format!(
        "SELECT index_name, non_unique = 0, index_name = 'PRIMARY',
                CASE WHEN sub_part IS NULL AND index_type = 'BTREE' THEN column_name END, collation = 'D'
         FROM information_schema.statistics WHERE {THIS_TABLE} ORDER BY index_name, seq_in_index"
    );
    table.add_indexes(&db.strings(&indexes, &named)?);
    Ok(Some(table))
}

/// Whether it is an ENUM or a SET. In a table, its type then lists the labels.
pub fn has_labels(column: &Column) -> bool {
    column.sql_type.starts_with("enum") || column.sql_type.starts_with("set")
}

pub fn estimated_rows(db: &Db, table: &Table) -> Result<Option<i64>> {
    let sql = format!("SELECT table_rows FROM information_schema.tables WHERE {THIS_TABLE}");
    db.number(&sql, &[Value::Null, table.name.as_str().into()])
}
