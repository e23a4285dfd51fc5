//! What MySQL says about a table.

use crate::db::table::{Table, is_true};
use crate::db::{Db, Engine};
use crate::error::Result;
use crate::row::Value;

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
    let mut table = Table {
        name: name.to_owned(),
        columns: db.describe(&format!("SELECT * FROM {quoted}"))?,
        quoted,
        not_transactional: (transactions == "NO").then(|| format!("its engine, {engine}, has no transactions")),
        comment: comment.clone(),
        ..Table::default()
    };
    let details = format!(
        "SELECT column_name, is_nullable = 'YES', COALESCE(generation_expression, '') <> ''
         FROM information_schema.columns WHERE {THIS_TABLE}"
    );
    for detail in db.strings(&details, &named)? {
        if let Some(column) = table.columns.iter_mut().find(|column| column.name == detail[0]) {
            (column.nullable, column.generated) = (is_true(&detail[1]), is_true(&detail[2]));
        }
    }
    let indexes = format!(
        "SELECT index_name, non_unique = 0, index_name = 'PRIMARY',
                CASE WHEN sub_part IS NULL AND index_type = 'BTREE' THEN column_name END
         FROM information_schema.statistics WHERE {THIS_TABLE} ORDER BY index_name, seq_in_index"
    );
    table.add_indexes(&db.strings(&indexes, &named)?);
    Ok(Some(table))
}

pub fn estimated_rows(db: &Db, table: &Table) -> Result<Option<i64>> {
    let sql = format!("SELECT table_rows FROM information_schema.tables WHERE {THIS_TABLE}");
    db.number(&sql, &[Value::Null, table.name.as_str().into()])
}
