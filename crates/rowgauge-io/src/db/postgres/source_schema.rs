//! Reads from PostgreSQL's catalog what limits the rows that can be added to each table.

use crate::db::growing::{Holds, Schema, SourceColumn, SourceTable};
use crate::db::table::is_true;
use crate::db::{Db, Engine};
use crate::error::Result;

/// An extension fills its own tables.
const TABLES: &str = "
    SELECT CASE WHEN pg_table_is_visible(c.oid) THEN relname::text ELSE nspname || '.' || relname END,
        format('%I.%I', nspname, relname), relkind = 'r'
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND relnatts > 0 AND NOT relispartition AND nspname !~ '^pg_' AND nspname <> 'information_schema'
        AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
    ORDER BY nspname, relname";

/// Each query that follows has the name of a table first. What is on a partition counts as its root's.
const ROOTS: &str = "
    WITH RECURSIVE roots (oid, name) AS (
        SELECT c.oid, format('%I.%I', nspname, r.relname)
        FROM pg_class c JOIN pg_class r ON r.oid = COALESCE(pg_partition_root(c.oid)::oid, c.oid)
        JOIN pg_namespace n ON n.oid = r.relnamespace WHERE c.relkind IN ('r', 'p') AND c.oid >= 16384),
    bases (oid, base, modifier, is_checked, is_required) AS (
        SELECT oid, oid, -1, false, false FROM pg_type WHERE typtype <> 'd'
        UNION ALL SELECT t.oid, base, greatest(typtypmod, modifier),
            is_checked OR EXISTS (SELECT FROM pg_constraint WHERE contypid = t.oid), is_required OR typnotnull
        FROM pg_type t JOIN bases ON bases.oid = typbasetype)";

const COLUMNS: &str = "
    SELECT name, attname, format_type(base, greatest(atttypmod, modifier)), typname, greatest(atttypmod, modifier) - 4,
        NOT attnotnull AND NOT is_required, is_checked, CASE WHEN attgenerated <> '' THEN pg_get_expr(adbin, adrelid) END,
        attidentity <> '' OR pg_get_expr(adbin, adrelid) LIKE 'nextval(%'
    FROM roots JOIN pg_class c USING (oid) JOIN pg_attribute ON attrelid = c.oid JOIN bases ON bases.oid = atttypid
    JOIN pg_type t ON t.oid = base LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE NOT relispartition AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum";

/// Of an exclusion constraint, only the parts that must be equal count.
const KEYS: &str = "
    SELECT name, c.relname, indisprimary, NOT COALESCE((to_jsonb(i) ->> 'indnullsnotdistinct')::bool, false),
        CASE WHEN indisexclusion AND (SELECT oprname FROM pg_constraint JOIN pg_operator o ON o.oid = conexclop[place]
                                      WHERE conindid = indexrelid AND conrelid = indrelid LIMIT 1) <> '=' THEN ''
            ELSE COALESCE('\"' || replace(attname, '\"', '\"\"') || '\"', pg_get_indexdef(indexrelid, place, false)) END
    FROM roots JOIN pg_index i ON indrelid = roots.oid JOIN pg_class c ON c.oid = indexrelid
    CROSS JOIN generate_series(1, indnkeyatts) place
    LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[place - 1]
    WHERE (indisunique OR indisexclusion) AND indisvalid AND NOT c.relispartition ORDER BY name, c.relname, place";

/// The second column tells a list of partitions that has no default.
const CHECKS: &str = "
    SELECT name, false, pg_get_expr(conbin, conrelid) FROM roots JOIN pg_constraint ON conrelid = roots.oid
    WHERE contype = 'c'
    UNION ALL SELECT name, partstrat = 'l' AND partdefid = 0, substring(pg_get_partkeydef(partrelid) FROM '\\(.*')
    FROM roots JOIN pg_partitioned_table ON partrelid = roots.oid WHERE partstrat <> 'h'";

const REFERENCES: &str = "
    SELECT child.name, k.oid, parent.name, convalidated, a.attname, b.attname
    FROM pg_constraint k JOIN roots child ON child.oid = conrelid JOIN roots parent ON parent.oid = confrelid
    CROSS JOIN generate_subscripts(conkey, 1) place
    JOIN pg_attribute a ON a.attrelid = conrelid AND a.attnum = conkey[place]
    JOIN pg_attribute b ON b.attrelid = confrelid AND b.attnum = confkey[place]
    WHERE contype = 'f' AND conparentid = 0 ORDER BY child.name, conname, k.oid, place";

const HEIRS: &str = "
    SELECT parent.name, heir.name FROM pg_inherits JOIN roots parent ON parent.oid = inhparent
    JOIN roots heir ON heir.oid = inhrelid WHERE parent.name <> heir.name ORDER BY 1, 2";

/// `modifier` is negative for a type without one.
fn holds(base_type: &str, modifier: i64) -> Holds {
    match base_type {
        "int2" => Holds::Number(i16::MAX.into()),
        "int4" => Holds::Number(i32::MAX.into()),
        "numeric" if modifier >= 0 => Holds::digits(((modifier >> 16) - (modifier & 0x7ff)).max(0) as u32),
        "int8" | "numeric" => Holds::Number(i64::MAX.into()),
        "float4" => Holds::Number(1 << f32::MANTISSA_DIGITS),
        "float8" => Holds::Number(1 << f64::MANTISSA_DIGITS),
        "text" | "varchar" | "bpchar" | "citext" | "uuid" => Holds::Text(modifier.try_into().unwrap_or(usize::MAX)),
        "bytea" => Holds::Bytes,
        "date" => Holds::Date,
        "timestamp" | "timestamptz" => Holds::Timestamp,
        _ => Holds::Fixed,
    }
}

/// It empties the transaction's `search_path`, so that every name is written with its schema from then on.
pub fn read(db: &Db) -> Result<Schema> {
    let (engine, mut schema) = (Engine::Postgres, Schema::default());
    for row in db.strings(TABLES, &[])? {
        let own_rows = format!("{}{}", if is_true(&row[2]) { "ONLY " } else { "" }, row[1]);
        schema.tables.push(SourceTable { own_rows, ..SourceTable::new(&row[0], &row[1]) });
    }
    db.run("SET LOCAL search_path = ''; SET LOCAL standard_conforming_strings = on; SET LOCAL jit = off")?;
    let rows = |query: &str| db.strings(&format!("{ROOTS} {query}"), &[]);
    for row in rows(COLUMNS)? {
        let [table, name, sql_type, base, modifier, nullable, is_checked, generated, is_serial] = &row[..] else {
            unreachable!("nine are selected")
        };
        let Some(table) = schema.position(table).map(|at| &mut schema.tables[at]) else { continue };
        if !generated.is_empty() {
            table.generated.push((name.clone(), generated.clone()));
            continue;
        }
        table.columns.push(SourceColumn {
            name: name.clone(),
            sql_type: sql_type.clone(),
            holds: holds(base, modifier.parse().unwrap_or(-1)),
            nullable: is_true(nullable),
            is_checked: is_true(is_checked),
        });
        if is_true(is_serial) {
            table.add_key(engine, name, &[engine.quote(name)], false, true);
        }
    }
    for key in rows(KEYS)?.chunk_by(|a, b| a[..2] == b[..2]) {
        let parts: Vec<_> = key.iter().map(|row| row[4].clone()).filter(|part| !part.is_empty()).collect();
        if let Some(at) = schema.position(&key[0][0]) {
            schema.tables[at].add_key(engine, &key[0][1], &parts, is_true(&key[0][2]), is_true(&key[0][3]));
        }
    }
    for row in rows(CHECKS)? {
        match schema.position(&row[0]) {
            Some(at) if is_true(&row[1]) => schema.tables[at].add_closed_list(engine, &row[2]),
            Some(at) => schema.tables[at].add_check(engine, &row[2]),
            None => {}
        }
    }
    for key in rows(REFERENCES)?.chunk_by(|a, b| a[1] == b[1]) {
        let pairs: Vec<_> = key.iter().map(|row| [row[4].as_str(), &row[5]]).collect();
        schema.add_reference([&key[0][0], &key[0][2]], &pairs, is_true(&key[0][3]));
    }
    schema.heirs =
        rows(HEIRS)?.iter().filter_map(|row| schema.position(&row[0]).zip(schema.position(&row[1]))).collect();
    Ok(schema)
}
