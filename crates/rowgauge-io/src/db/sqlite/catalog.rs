//! What SQLite says about a table.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use super::Sqlite;
use crate::db::table::{Catalog, Index, Table, is_true};
use crate::db::{Db, Engine};
use crate::error::{OnPath, Result};
use crate::row::Kind;

pub const TABLE_NAMES: &str =
    "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' ORDER BY name";

pub const VIEW_NAMES: &str = "SELECT name FROM sqlite_schema WHERE type = 'view' ORDER BY name";

/// The function that tells a column's collation, which no pragma does.
pub const COLLATION: &str = "rowgauge_collation";

/// SQLite's own rules of affinity come first, then what people mean by the types that it treats as numeric.
pub fn kind_of(declared: &str) -> Kind {
    let declared = declared.to_ascii_uppercase();
    let rules: [(&[&str], Kind); 9] = [
        (&["INT"], Kind::Integer),
        (&["CHAR", "CLOB", "TEXT"], Kind::Text),
        (&["BLOB"], Kind::Blob),
        (&["REAL", "FLOA", "DOUB"], Kind::Float),
        (&["BOOL"], Kind::Bool),
        (&["DATETIME", "TIMESTAMP"], Kind::Timestamp),
        (&["DATE"], Kind::Date),
        (&["TIME"], Kind::Time),
        (&["DEC", "NUM", "MONEY"], Kind::Decimal),
    ];
    match rules.iter().find(|(words, _)| words.iter().any(|word| declared.contains(word))) {
        Some(&(_, kind)) => kind,
        None if declared.is_empty() || declared == "ANY" => Kind::Any,
        None => Kind::Other,
    }
}

impl Catalog for Sqlite {
    fn table(&self, db: &Db, schema: Option<&str>, name: &str) -> Result<Option<Table>> {
        let found = db.strings(
            "SELECT l.name, l.type = 'table' AND NOT l.wr, s.sql FROM pragma_table_list(?) l
         LEFT JOIN sqlite_schema s ON s.name = l.name AND s.type <> 'trigger' WHERE l.schema = ?",
            &[name.into(), schema.unwrap_or("main").into()],
        )?;
        let Some([name, has_rowid, definition]) = found.first().map(Vec::as_slice) else { return Ok(None) };
        let quoted = Engine::Sqlite.quote(name);
        let columns = db.describe(&format!("SELECT * FROM {quoted}"))?;
        let mut table = Table { name: name.clone(), quoted, columns, comment: definition.clone(), ..Table::default() };
        let named = [name.as_str().into()];

        let details =
            db.strings("SELECT \"notnull\", hidden > 1, pk > 0 FROM pragma_table_xinfo(?) WHERE hidden <> 1", &named)?;
        for (column, detail) in table.columns.iter_mut().zip(&details) {
            (column.nullable, column.generated) = (!is_true(&detail[0]), is_true(&detail[1]));
        }
        // An index under another collation than its column's does not make the column's order total.
        let indexes = format!(
        "SELECT l.name, l.\"unique\", l.origin = 'pk',
                CASE WHEN NOT l.partial AND i.cid >= 0 AND upper(i.coll) = upper({COLLATION}(?1, i.name)) THEN i.name END,
                i.desc, false
         FROM pragma_index_list(?1) l, pragma_index_xinfo(l.name) i WHERE i.key ORDER BY l.name, i.seqno"
    );
        let indexes = db.strings(&indexes, &named)?;
        table.add_indexes(&indexes);

        if is_true(has_rowid) {
            let free = |alias: &&str| !table.columns.iter().any(|column| column.name.eq_ignore_ascii_case(alias));
            table.rowid = ["rowid", "_rowid_", "oid"].into_iter().find(free).map(str::to_owned);
            // A primary key without an index of its own is the rowid under another name.
            let alias = details.iter().position(|detail| is_true(&detail[2]));
            if let Some(alias) = alias.filter(|_| !indexes.iter().any(|index| is_true(&index[2]))) {
                table.columns[alias].nullable = false;
                table
                    .indexes
                    .insert(0, Index { columns: vec![alias], against: Vec::new(), unique: true, primary: true });
            }
        }
        Ok(Some(table))
    }

    fn referencing_columns(&self, db: &Db, table: &Table) -> Result<Vec<String>> {
        db.list("SELECT \"from\" FROM pragma_foreign_key_list(?) WHERE seq = 0", &[table.name.as_str().into()])
    }

    /// As it is built by default. Debian's build takes 250,000 parameters.
    fn statement_limits(&self, _: &Db) -> Result<(u64, u64)> {
        Ok((32_766, 1_000_000_000))
    }

    fn name_queries(&self) -> [&'static str; 2] {
        [TABLE_NAMES, VIEW_NAMES]
    }

    fn estimated_rows(&self, db: &Db, table: &Table) -> Result<Option<i64>> {
        let Some(rowid) = &table.rowid else { return Ok(None) };
        let end = |end| format!("(SELECT {end}({rowid}) FROM {})", table.quoted);
        db.number(&format!("SELECT {} - {} + 1", end("max"), end("min")), &[])
    }

    fn identity(&self, db: &Db) -> Result<BTreeMap<String, String>> {
        let mut facts = BTreeMap::new();
        // The path and the device number depend on where a host has mounted the file. These two do not.
        let path = db.url().file().expect("SQLite has no server");
        let file = path.metadata().on("read", path)?;
        facts.insert("inode".into(), file.ino().to_string());
        let created = file.created().ok().and_then(|time| jiff::Timestamp::try_from(time).ok());
        facts.extend(created.map(|time| ("created".into(), time.to_string())));
        Ok(facts)
    }
}
