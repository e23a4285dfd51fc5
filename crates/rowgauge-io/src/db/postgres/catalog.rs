//! What PostgreSQL says about a table.

use std::collections::BTreeMap;

use super::Postgres;
use crate::db::table::{Catalog, SOME_COLUMNS, Table, is_true};
use crate::db::{Db, Engine};
use crate::error::{Error, Result};
use crate::row::Column;

pub const TABLE_NAMES: &str = "SELECT relname FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition
    AND pg_table_is_visible(oid) AND relnamespace <> 'pg_catalog'::regnamespace ORDER BY 1";

pub const VIEW_NAMES: &str = "SELECT relname FROM pg_class WHERE relkind IN ('v', 'm')
    AND pg_table_is_visible(oid) AND relnamespace <> 'pg_catalog'::regnamespace ORDER BY 1";

/// NOT NULL does not hold for the rows that were there before a NOT VALID one, nor in heirs or foreign tables.
const COLUMNS: &str = "SELECT attnotnull AND NOT (c.relkind = 'r' AND c.relhassubclass) AND c.relkind <> 'f'
        AND NOT EXISTS (SELECT FROM pg_partition_tree(c.oid) JOIN pg_foreign_table ON ftrelid = relid)
        AND NOT EXISTS (SELECT FROM pg_constraint
                        WHERE conrelid = c.oid AND contype = 'n' AND conkey = ARRAY[attnum] AND NOT convalidated),
        attgenerated <> ''
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE attrelid = \0 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/// An index is doubtful if it is checked late, or if its equality may not be its column's. All deterministic collations
/// agree on equality, and so does a `pattern_ops` class with the default one.
const INDEXES: &str = "SELECT i.indexrelid, i.indisunique, i.indisprimary, CASE WHEN i.indpred IS NULL THEN a.attname END,
        i.indoption[k.place - 1] & 1,
        NOT i.indimmediate OR i.indisexclusion
        OR NOT (o.opcdefault OR o.opcnamespace = 'pg_catalog'::regnamespace AND o.opcname ~ '_pattern_ops$')
        OR i.indcollation[k.place - 1] <> a.attcollation AND EXISTS (SELECT FROM pg_collation
            WHERE oid IN (i.indcollation[k.place - 1], a.attcollation) AND NOT collisdeterministic)
        OR EXISTS (
            WITH RECURSIVE types (oid) AS (SELECT a.atttypid UNION SELECT typbasetype FROM types JOIN pg_type USING (oid))
            SELECT FROM types JOIN pg_opclass own
                ON own.opcintype = CASE WHEN types.oid = 'varchar'::regtype THEN 'text'::regtype::oid ELSE types.oid END
            WHERE own.opcdefault AND own.opcmethod = o.opcmethod AND own.opcintype <> o.opcintype)
    FROM pg_index i CROSS JOIN unnest(i.indkey::int2[]) WITH ORDINALITY k (attnum, place)
    JOIN pg_opclass o ON o.oid = i.indclass[k.place - 1]
    LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum
    WHERE i.indrelid = \0 AND i.indisvalid AND k.place <= i.indnkeyatts ORDER BY 1, k.place";

impl Catalog for Postgres {
    fn table(&self, db: &Db, schema: Option<&str>, name: &str) -> Result<Option<Table>> {
        let quote = |name| Engine::Postgres.quote(name);
        let wanted = schema.into_iter().chain([name]).map(quote).collect::<Vec<_>>().join(".");
        let found = db.strings(
        "SELECT c.oid, n.nspname, c.relname, obj_description(c.oid, 'pg_class'), c.relkind = 'r' AND c.relhassubclass
         FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
         WHERE c.oid = to_regclass(\0) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')",
        &[wanted.as_str().into()],
    )?;
        let Some([oid, schema, name, comment, has_heirs]) = found.first().map(Vec::as_slice) else { return Ok(None) };
        let quoted = format!("{}.{}", quote(schema), quote(name));
        let columns = db.describe(&format!("SELECT * FROM {quoted}"))?;
        let mut table = Table {
            name: name.clone(),
            schema: schema.clone(),
            quoted,
            columns,
            comment: comment.clone(),
            ..Table::default()
        };
        let oid = [oid.as_str().into()];

        for (column, detail) in table.columns.iter_mut().zip(db.strings(COLUMNS, &oid)?) {
            (column.nullable, column.generated) = (!is_true(&detail[0]), is_true(&detail[1]));
        }
        // A key does not hold across the tables that inherit from this one.
        if !is_true(has_heirs) {
            table.add_indexes(&db.strings(INDEXES, &oid)?);
        }
        Ok(Some(table))
    }

    fn qualified_names(&self, db: &Db) -> Result<Vec<String>> {
        const OTHERS: &str = "SELECT nspname || '.' || relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't' AND NOT pg_table_is_visible(c.oid)
              AND nspname NOT IN ('pg_catalog', 'information_schema') ORDER BY 1";
        db.list(OTHERS, &[])
    }

    fn referencing_columns(&self, db: &Db, table: &Table) -> Result<Vec<String>> {
        const COLUMNS: &str =
            "SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
            WHERE contype = 'f' AND conrelid = to_regclass(\0) ORDER BY attnum";
        db.list(COLUMNS, &[table.quoted.as_str().into()])
    }

    fn statement_limits(&self, _: &Db) -> Result<(u64, u64)> {
        Ok((u16::MAX.into(), 1 << 30))
    }

    fn name_queries(&self) -> [&'static str; 2] {
        [TABLE_NAMES, VIEW_NAMES]
    }

    fn why_partly_hidden(&self, db: &Db, table: &Table) -> Result<Option<&'static str>> {
        const SOME_ROWS: &str = "row-level security applies to it";
        let found = db.strings(
            "SELECT row_security_active(c.oid), relkind = 'v', (
             SELECT count(DISTINCT has_column_privilege(c.oid, attnum, 'SELECT')) > 1 FROM pg_attribute
             WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
         FROM pg_class c WHERE c.oid = to_regclass(\0)",
            &[table.quoted.as_str().into()],
        )?;
        match found.concat().iter().map(|answer| is_true(answer)).collect::<Vec<_>>()[..] {
            [true, ..] => Ok(Some(SOME_ROWS)),
            [_, _, true] => Ok(Some(SOME_COLUMNS)),
            // With `row_security` off, the server refuses a view that a policy on any table under it would filter.
            [_, true, _] => {
                let read = format!(
                    "SET LOCAL row_security = off; SELECT FROM {} LIMIT 0; SET LOCAL row_security = DEFAULT",
                    table.quoted
                );
                match db.run(&read) {
                    Err(Error::Unavailable(message)) if message.contains("row-level security") => Ok(Some(SOME_ROWS)),
                    read => read.map(|()| None),
                }
            }
            _ => Ok(None),
        }
    }

    fn labels(&self, db: &Db, table: &Table, column: &Column) -> Result<Vec<String>> {
        let labels = "SELECT enumlabel FROM pg_enum JOIN pg_attribute ON atttypid = enumtypid
                      WHERE attrelid = to_regclass(\0) AND attname = \0 ORDER BY enumsortorder";
        db.list(labels, &[table.quoted.as_str().into(), column.name.as_str().into()])
    }

    fn estimated_rows(&self, db: &Db, table: &Table) -> Result<Option<i64>> {
        db.number("SELECT reltuples::bigint FROM pg_class WHERE oid = to_regclass(\0)", &[table.quoted.as_str().into()])
    }

    fn identity(&self, db: &Db) -> Result<BTreeMap<String, String>> {
        let mut facts = BTreeMap::new();
        for (name, query) in [
            ("system_identifier", "SELECT system_identifier FROM pg_catalog.pg_control_system()"),
            ("database_oid", "SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()"),
        ] {
            match db.probe(|| db.list(query, &[])) {
                Ok(value) => _ = facts.insert(name.into(), value.concat()),
                // The privilege can be revoked. A lost connection fails the next statement too.
                Err(Error::Rejected(_) | Error::Unavailable(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(facts)
    }
}
