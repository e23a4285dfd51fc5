//! Reads from MySQL's catalog what limits the rows that can be added to each table.

use crate::db::growing::{Holds, Schema, SourceColumn, SourceTable};
use crate::db::table::is_true;
use crate::db::{Db, Engine};
use crate::error::{Error, Result};

const COLUMNS: &str = "
    SELECT table_name, column_name, CONCAT(column_type, COALESCE(CONCAT(' COLLATE ', collation_name), ''), ' NULL'),
        data_type, COALESCE(character_maximum_length, numeric_precision - numeric_scale), is_nullable = 'YES',
        generation_expression, extra LIKE '%auto_increment%'
    FROM information_schema.columns WHERE table_schema = DATABASE() ORDER BY ordinal_position";

/// MariaDB has no index on an expression.
const KEYS: &str = "
    SELECT table_name, index_name, column_name, sub_part, /*M! NULL */ /*!80013 expression */
    FROM information_schema.statistics WHERE table_schema = DATABASE() AND non_unique = 0
    ORDER BY BINARY table_name, index_name, seq_in_index";

const CHECKS: &str = "
    SELECT t.table_name, check_clause FROM information_schema.table_constraints t
    JOIN information_schema.check_constraints c
        ON c.constraint_name = t.constraint_name /*M! AND c.table_name = t.table_name */
    WHERE t.table_schema = DATABASE() AND c.constraint_schema = DATABASE() AND constraint_type = 'CHECK'";

/// The second column tells a list of partitions that has no default.
const PARTITIONS: &str = "
    SELECT table_name, MIN(partition_method LIKE 'LIST%' AND partition_description <> 'DEFAULT'), partition_expression
    FROM information_schema.partitions
    WHERE table_schema = DATABASE() AND (partition_method LIKE 'LIST%' OR partition_method LIKE 'RANGE%')
    GROUP BY table_name, partition_expression";

const REFERENCES: &str = "
    SELECT table_name, constraint_name, referenced_table_name, column_name, referenced_column_name
    FROM information_schema.key_column_usage WHERE table_schema = DATABASE() AND referenced_table_schema = DATABASE()
    ORDER BY BINARY table_name, constraint_name, ordinal_position";

/// `size` is in characters, or in digits before the point.
fn holds(data_type: &str, declared: &str, size: usize) -> Holds {
    let bits = |bits: u32| Holds::Number((1 << (bits - u32::from(!declared.contains("unsigned")))) - 1);
    match data_type {
        "tinyint" if declared.starts_with("tinyint(1)") => Holds::Fixed,
        "tinyint" => bits(8),
        "smallint" => bits(16),
        "mediumint" | "float" => bits(24),
        "int" => bits(32),
        "double" => bits(53),
        "bigint" => bits(64),
        "decimal" => Holds::digits(size as u32),
        "uuid" => Holds::Text(36),
        "date" => Holds::Date,
        "datetime" | "timestamp" => Holds::Timestamp,
        text if text.ends_with("char") || text.ends_with("text") => Holds::Text(size),
        bytes if bytes.ends_with("binary") || bytes.ends_with("blob") => Holds::Bytes,
        _ => Holds::Fixed,
    }
}

fn table_of<'a>(schema: &'a mut Schema, row: &[String]) -> Option<&'a mut SourceTable> {
    schema.tables.iter_mut().find(|table| table.name == row[0])
}

pub fn read<'a>(db: &Db, names: impl Iterator<Item = &'a str>) -> Result<Schema> {
    let engine = Engine::Mysql;
    let tables = names.map(|name| SourceTable::new(name, &engine.quote(name))).collect();
    let mut schema = Schema { tables, ..Schema::default() };
    for row in db.strings(COLUMNS, &[])? {
        let [_, name, sql_type, data_type, size, nullable, generated, counts] = &row[..] else {
            unreachable!("eight are selected")
        };
        let Some(table) = table_of(&mut schema, &row) else { continue };
        if !generated.is_empty() {
            table.generated.push((name.clone(), generated.clone()));
            continue;
        }
        table.columns.push(SourceColumn {
            name: name.clone(),
            sql_type: sql_type.clone(),
            holds: holds(data_type, sql_type, size.parse().unwrap_or(usize::MAX)),
            nullable: is_true(nullable),
            // A TIMESTAMP ends in 2038.
            is_checked: data_type == "timestamp",
        });
        if is_true(counts) {
            table.add_key(engine, name, &[engine.quote(name)], false, true);
        }
    }
    for key in db.strings(KEYS, &[])?.chunk_by(|a, b| a[..2] == b[..2]) {
        let Some(table) = table_of(&mut schema, &key[0]) else { continue };
        let part = |row: &Vec<String>| if row[2].is_empty() { row[4].clone() } else { engine.quote(&row[2]) };
        table.add_key(engine, &key[0][1], &key.iter().map(part).collect::<Vec<_>>(), key[0][1] == "PRIMARY", true);
        // Only the start of such a value tells it from others.
        for (at, prefix) in
            key.iter().filter_map(|row| table.column(&row[2]).zip(row[3].parse().ok())).collect::<Vec<_>>()
        {
            if let Holds::Text(length) = &mut table.columns[at].holds {
                *length = usize::min(*length, prefix);
            }
        }
    }
    let checks = match db.strings(CHECKS, &[]) {
        // Before 8.0.16, MySQL has none.
        Err(Error::Rejected(_)) => Vec::new(),
        checks => checks?,
    };
    for row in checks {
        table_of(&mut schema, &row).into_iter().for_each(|table| table.add_check(engine, &row[1]));
    }
    for row in db.strings(PARTITIONS, &[])? {
        match table_of(&mut schema, &row) {
            Some(table) if is_true(&row[1]) => table.add_closed_list(engine, &row[2]),
            Some(table) => table.add_check(engine, &row[2]),
            None => {}
        }
    }
    for key in db.strings(REFERENCES, &[])?.chunk_by(|a, b| a[..2] == b[..2]) {
        let pairs: Vec<_> = key.iter().map(|row| [row[3].as_str(), &row[4]]).collect();
        schema.add_reference([&engine.quote(&key[0][0]), &engine.quote(&key[0][2])], &pairs, false);
    }
    Ok(schema)
}
