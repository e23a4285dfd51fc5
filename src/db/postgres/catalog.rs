//! What PostgreSQL says about a table, and the sequences behind its columns.

use crate::db::table::{Table, is_true};
use crate::db::{Db, Engine};
use crate::error::{Error, Result};
use crate::row::Column;

pub const TABLE_NAMES: &str = "SELECT relname FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition
    AND pg_table_is_visible(oid) AND relnamespace <> 'pg_catalog'::regnamespace ORDER BY 1";

pub const VIEW_NAMES: &str = "SELECT relname FROM pg_class WHERE relkind IN ('v', 'm')
    AND pg_table_is_visible(oid) AND relnamespace <> 'pg_catalog'::regnamespace ORDER BY 1";

pub fn table(db: &Db, schema: Option<&str>, name: &str) -> Result<Option<Table>> {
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
    let mut table = Table { name: name.clone(), quoted, columns, comment: comment.clone(), ..Table::default() };
    let oid = [oid.as_str().into()];

    let details = "SELECT attnotnull, attgenerated <> '' FROM pg_attribute
                   WHERE attrelid = \0 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
    for (column, detail) in table.columns.iter_mut().zip(db.strings(details, &oid)?) {
        (column.nullable, column.generated) = (!is_true(&detail[0]), is_true(&detail[1]));
    }
    // A key does not hold across the tables that inherit from this one.
    if !is_true(has_heirs) {
        let indexes =
            "SELECT i.indexrelid, i.indisunique, i.indisprimary, CASE WHEN i.indpred IS NULL THEN a.attname END,
                i.indoption[k.place - 1] & 1
                       FROM pg_index i CROSS JOIN unnest(i.indkey::int2[]) WITH ORDINALITY k (attnum, place)
                       LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum
                       WHERE i.indrelid = \0 AND i.indisvalid AND k.place <= i.indnkeyatts ORDER BY 1, k.place";
        table.add_indexes(&db.strings(indexes, &oid)?);
    }
    Ok(Some(table))
}

pub fn estimated_rows(db: &Db, table: &Table) -> Result<Option<i64>> {
    db.number("SELECT reltuples::bigint FROM pg_class WHERE oid = to_regclass(\0)", &[table.quoted.as_str().into()])
}

/// Statements that move each sequence past the ids in its column, and never back.
/// They survive a rollback, so they are run last, and the right to run them is checked now.
pub fn sequence_catch_ups(db: &Db, table: &Table, columns: &[Column]) -> Result<Vec<String>> {
    let sequences = db.strings(
        "SELECT a.attname, s.seqrelid::oid, s.seqrelid::regclass, s.seqstart,
                has_sequence_privilege(s.seqrelid, 'UPDATE') AND has_sequence_privilege(s.seqrelid, 'SELECT, USAGE')
         FROM pg_attribute a JOIN pg_sequence s ON s.seqrelid = pg_get_serial_sequence(\0, a.attname)::regclass
         WHERE a.attrelid = to_regclass(\0) AND a.attnum > 0 AND NOT a.attisdropped AND s.seqincrement > 0",
        &[table.quoted.as_str().into(); 2],
    )?;
    let catch_up = |sequence: &Vec<String>| {
        let [column, oid, name, start, allowed] = &sequence[..] else { unreachable!("five columns are selected") };
        if !is_true(allowed) {
            return Err(Error::Unavailable(format!(
                "the sequence behind `{column}` must be moved past the new ids, which needs: GRANT USAGE, UPDATE ON SEQUENCE {name} TO {}",
                Engine::Postgres.quote(&db.list("SELECT current_user", &[])?.concat()),
            )));
        }
        // A sequence that was restarted and not used since has no last value, so its next one is drawn and compared.
        Ok(format!(
            "SELECT setval({oid}, top) FROM (SELECT max({})::bigint AS top FROM {}) ids
             WHERE CASE WHEN top < {start} THEN false ELSE top > COALESCE(pg_sequence_last_value({oid}), nextval({oid})) END",
            Engine::Postgres.quote(column),
            table.quoted,
        ))
    };
    sequences.iter().filter(|sequence| columns.iter().any(|column| column.name == sequence[0])).map(catch_up).collect()
}
