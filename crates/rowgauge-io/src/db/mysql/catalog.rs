//! What MySQL says about a table.

use std::collections::BTreeMap;

use sqlparser::tokenizer::Token;

use super::Mysql;
use crate::db::table::{Catalog, SOME_COLUMNS, Table, is_true};
use crate::db::{Db, Engine};
use crate::error::{Error, Result};
use crate::row::{Column, Kind, Value};

pub const TABLE_NAMES: &str = "SELECT table_name FROM information_schema.tables
    WHERE table_schema = DATABASE() AND table_type <> 'VIEW' ORDER BY 1";

pub const VIEW_NAMES: &str =
    "SELECT table_name FROM information_schema.views WHERE table_schema = DATABASE() ORDER BY 1";

pub(super) const THIS_TABLE: &str = "table_schema = COALESCE(?, DATABASE()) AND table_name = ?";

/// These show the rows of other tables, and do not enforce the keys that they declare.
const ENGINES_WITHOUT_KEYS: [&str; 5] = ["MRG_MYISAM", "FEDERATED", "CONNECT", "SPIDER", "SPHINX"];

/// A column by the catalog's words alone, for a table that the server will not describe.
fn declared_column(detail: &[String]) -> Column {
    let [name, _, _, declared, data_type, digits] = detail else { unreachable!("six are selected") };
    let (kind, sql_type) = match data_type.as_str() {
        "bigint" if declared.contains("unsigned") => (Kind::Integer, "bigint unsigned"),
        "tinyint" if declared.starts_with("tinyint(1)") => (Kind::Bool, "tinyint(1)"),
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => (Kind::Integer, "integer"),
        own @ ("year" | "bit") => (Kind::Integer, own),
        own @ "float" => (Kind::Float32, own),
        own @ "double" => (Kind::Float, own),
        own @ "decimal" => (Kind::Decimal, own),
        own @ "date" => (Kind::Date, own),
        own @ "time" => (Kind::Time, own),
        own @ "datetime" => (Kind::Timestamp, own),
        own @ "timestamp" => (Kind::Instant, own),
        own @ ("json" | "enum" | "set") => (Kind::Text, own),
        own if ["blob", "binary", "geom", "point", "linestring", "polygon", "vector"]
            .iter()
            .any(|word| own.contains(word)) =>
        {
            (Kind::Blob, "blob")
        }
        _ => (Kind::Text, "text"),
    };
    let limit = if kind == Kind::Integer { Some(0) } else { digits.parse().ok() };
    Column { sql_type: sql_type.to_owned(), limit, ..Column::new(name, kind) }
}

/// Whether it is an ENUM or a SET. In a table, its type then lists the labels.
pub fn has_labels(column: &Column) -> bool {
    column.sql_type.starts_with("enum") || column.sql_type.starts_with("set")
}

impl Catalog for Mysql {
    fn table(&self, db: &Db, schema: Option<&str>, name: &str) -> Result<Option<Table>> {
        let named = [schema.map_or(Value::Null, Value::from), name.into()];
        let found = format!(
            "SELECT table_name, table_comment, UPPER(engine), table_schema FROM information_schema.tables WHERE {THIS_TABLE}"
        );
        let found = db.strings(&found, &named)?;
        let Some([_, comment, engine, found_schema]) = found.iter().find(|row| row[0] == name).map(Vec::as_slice)
        else {
            return Ok(None);
        };
        let quoted =
            schema.into_iter().chain([name]).map(|name| Engine::Mysql.quote(name)).collect::<Vec<_>>().join(".");
        let details = format!(
            "SELECT column_name, is_nullable = 'YES', COALESCE(generation_expression, '') <> '', column_type,
                data_type, COALESCE(numeric_scale, datetime_precision)
         FROM information_schema.columns WHERE {THIS_TABLE} ORDER BY ordinal_position"
        );
        let details = db.strings(&details, &named)?;
        // `*` would leave out invisible columns.
        let all = Engine::Mysql.quote_all(details.iter().map(|detail| &detail[0]));
        let columns = match db.describe(&format!("SELECT {all} FROM {quoted}")) {
            // A user may write to columns without the right to read them.
            Err(Error::Unavailable(_)) => details.iter().map(|detail| declared_column(detail)).collect(),
            described => described?,
        };
        let mut table = Table {
            name: name.to_owned(),
            schema: found_schema.clone(),
            columns,
            quoted,
            comment: comment.clone(),
            ..Table::default()
        };
        for (column, detail) in table.columns.iter_mut().zip(details) {
            (column.nullable, column.generated) = (is_true(&detail[1]), is_true(&detail[2]));
            if has_labels(column) {
                column.sql_type.clone_from(&detail[3]);
            }
        }
        let doubtful = ENGINES_WITHOUT_KEYS.contains(&engine.as_str());
        let indexes = format!(
            "SELECT index_name, non_unique = 0, index_name = 'PRIMARY',
                CASE WHEN sub_part IS NULL AND index_type = 'BTREE' THEN column_name END, collation = 'D', {doubtful}
         FROM information_schema.statistics WHERE {THIS_TABLE} ORDER BY index_name, seq_in_index"
        );
        table.add_indexes(&db.strings(&indexes, &named)?);
        table.has_unenforced_keys = doubtful && table.has_other_unique_index;
        // The catalog leaves out the indexes on columns that this user cannot see.
        table.has_other_unique_index |= db.describe(&format!("SELECT * FROM {}", table.quoted)).is_err();
        Ok(Some(table))
    }

    fn statement_limits(&self, db: &Db) -> Result<(u64, u64)> {
        Ok((u16::MAX.into(), db.number("SELECT @@max_allowed_packet", &[])?.unwrap_or_default().unsigned_abs()))
    }

    fn name_queries(&self) -> [&'static str; 2] {
        [TABLE_NAMES, VIEW_NAMES]
    }

    /// The catalog leaves out columns without any privilege.
    fn why_partly_hidden(&self, db: &Db, table: &Table) -> Result<Option<&'static str>> {
        let read = |list: &str| db.run(&format!("SELECT {list} FROM {} LIMIT 0", table.quoted));
        let known = Engine::Mysql.quote_all(table.columns.iter().map(|column| &column.name));
        match read("*").and_then(|()| read(&known)) {
            // This fails too if no column can be read, or if the fault is another.
            Err(Error::Unavailable(_)) => read("1").map(|()| Some(SOME_COLUMNS)),
            whole => whole.map(|()| None),
        }
    }

    fn labels(&self, _: &Db, _: &Table, column: &Column) -> Result<Vec<String>> {
        let tokens = Engine::Mysql.tokens(&column.sql_type).into_iter().filter(|_| has_labels(column));
        Ok(tokens
            .filter_map(|(token, _)| if let Token::SingleQuotedString(label) = token { Some(label) } else { None })
            .collect())
    }

    fn estimated_rows(&self, db: &Db, table: &Table) -> Result<Option<i64>> {
        let sql = format!("SELECT table_rows FROM information_schema.tables WHERE {THIS_TABLE}");
        db.number(&sql, &[Value::Null, table.name.as_str().into()])
    }

    fn identity(&self, db: &Db) -> Result<BTreeMap<String, String>> {
        let mut facts = BTreeMap::new();
        let query = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('server_uuid', 'hostname', 'port')";
        facts.extend(db.strings(query, &[])?.into_iter().map(|row| (row[0].clone(), row[1].clone())));
        // MariaDB has no UUID. Where there is one, it also outlasts a move to another host.
        if facts.contains_key("server_uuid") {
            facts.retain(|name, _| name == "server_uuid");
        }
        Ok(facts)
    }
}
