//! What a MySQL table's engine, types and sequences mean for a writer.

use super::catalog::THIS_TABLE;
use super::{Mysql, narrow_types, rollback};
use crate::db::Db;
use crate::db::table::{Table, is_true};
use crate::db::write::destination::{Destination, Mode, cannot_undo};
use crate::db::write::import_lock::ImportLock;
use crate::db::write::sequence::Sequence;
use crate::db::write::target::{COLLIDES, Target, Writing, given};
use crate::error::{Details, Result};
use crate::row::{Column, Kind, Value};

/// MySQL has no way to raise an error in an expression but to overflow.
const OVERFLOW: &str = "EXP(1000 +";

impl Writing for Mysql {
    fn inspect(&self, db: &Db, table: &Table, columns: &[Column], mode: Mode) -> Result<Destination> {
        if let Some(reason) = rollback::why_irreversible(db, table, mode)? {
            return Err(cannot_undo(table, &reason));
        }
        let takes_bulk = db.number("SELECT @@local_infile", &[])? == Some(1);
        let mut destination = Destination { takes_bulk, ..Destination::default() };
        let details = format!(
            "SELECT column_name, column_type, column_default FROM information_schema.columns WHERE {THIS_TABLE}"
        );
        for detail in db.strings(&details, &[table.schema.as_str(), table.name.as_str()].map(Value::from))? {
            let Some(place) = columns.iter().position(|column| column.name == detail[0]) else { continue };
            destination.narrow_types.extend(narrow_types::of(&detail[1]).map(|narrow| (place, narrow)));
            destination.sequences.extend(sequence(db, place, &detail[2])?);
        }
        let server = &db.strings("SELECT @@max_allowed_packet, VERSION()", &[])?[0];
        Ok(Destination {
            max_bytes: server[0].parse().ok(),
            lacks_row_alias: server[1].contains("MariaDB"),
            ..destination
        })
    }

    /// The server keeps a description of each parameter.
    fn statement_rows(&self, width: usize) -> usize {
        8192 / width
    }

    /// A first row that matches nothing gives the columns their types.
    fn numbered_rows(&self, target: &Target, rows: usize) -> String {
        let table = &target.table.quoted;
        let parameters = target.all(|at| match target.columns[at].kind {
            // In a UNION, MariaDB cuts a bare parameter to its length modulo 65,536, or crashes. A key cannot have
            // this cast, which would clash with its collation: see `needs_own_statement`.
            Kind::Text if !target.key.contains(&at) => "CAST(? AS CHAR)".to_owned(),
            _ => target.parameter(at),
        });
        let typed = target.all(|at| match target.columns[at].kind {
            // A union with a narrower type would cut a value before the strict check could see it.
            Kind::Text if target.key.contains(&at) => format!("{} AS {}", target.name(at), given(at)),
            _ => format!("NULL AS {}", given(at)),
        });
        let rows: String = (0..rows).map(|number| format!(" UNION ALL SELECT {number}, {parameters}")).collect();
        format!("(SELECT -1 AS column1, {typed} FROM {table} WHERE FALSE{rows})")
    }

    fn import_lock(&self) -> ImportLock {
        const NAME: &str = "CONCAT('rowgauge ', CRC32(CONCAT_WS('.', DATABASE(), ?)))";
        ImportLock {
            take: Some(format!("SELECT GET_LOCK({NAME}, 86400)")),
            release: Some(format!("SELECT RELEASE_LOCK({NAME})")),
        }
    }

    /// A BIT column would take a string's bytes for its bits.
    fn is_cast_on_insert(&self, column: &Column) -> bool {
        column.sql_type == "bit"
    }

    fn on_conflict(&self, target: &Target) -> String {
        let key = || target.key.iter().copied();
        let new = |at| {
            if target.destination.lacks_row_alias {
                format!("VALUES({})", target.name(at))
            } else {
                format!("rowgauge_new.{}", target.name(at))
            }
        };
        let old = |at| format!("{}.{}", target.table.quoted, target.name(at));
        // MySQL updates the row that any unique index collides with, which may be a row with another key.
        let same = target.list(key(), " AND ", |at| format!("{} <=> {}", old(at), new(at)));
        let first = old(target.key[0]);
        let guard = format!("{first} = IF({same} OR {OVERFLOW} ISNULL({first}) + RAND()), {first}, {first})");
        let guarded =
            target.table.has_other_unique_index || target.table.indexes.iter().filter(|index| index.unique).count() > 1;
        let set = target.others().map(|at| format!("{} = {}", old(at), new(at)));
        let set: Vec<_> =
            (guarded || target.key.len() == target.columns.len()).then_some(guard).into_iter().chain(set).collect();
        format!(
            "{} ON DUPLICATE KEY UPDATE {}",
            if target.destination.lacks_row_alias { "" } else { " AS rowgauge_new" },
            set.join(", ")
        )
    }

    fn counts_upserts(&self) -> bool {
        false
    }

    /// A long value cannot be a bare parameter in `numbered_rows`.
    fn needs_own_statement(&self, target: &Target, params: &[Value]) -> bool {
        const LONGEST_VARCHAR: usize = 16_383;
        let is_bare = |at| target.key.contains(&at) || !matches!(target.columns[at].kind, Kind::Text | Kind::Blob);
        let is_long = |row: &[Value]| (0..row.len()).any(|at| row[at].byte_len() > LONGEST_VARCHAR && is_bare(at));
        target.mode == Mode::Update && params.chunks(target.columns.len()).any(is_long)
    }

    fn load(&self, db: &Db, target: &Target, values: &[Value]) -> Result<u64> {
        let table = &target.table.quoted;
        let decoded = |at: usize| match (target.columns[at].kind, target.columns[at].sql_type.as_str()) {
            (Kind::Blob, _) => Some(format!("UNHEX(@v{at})")),
            (_, "bit" | "year") => Some(format!("CAST(@v{at} AS UNSIGNED)")),
            _ => None,
        };
        let set: Vec<_> = (0..target.columns.len())
            .filter_map(|at| Some(format!("{} = {}", target.name(at), decoded(at)?)))
            .collect();
        let sql = format!(
            "LOAD DATA LOCAL INFILE 'rows' INTO TABLE {table} CHARACTER SET utf8mb4 \
             FIELDS TERMINATED BY X'09' ESCAPED BY X'5C' LINES TERMINATED BY X'0A' ({}){}{}",
            target.all(|at| decoded(at).map_or_else(|| target.name(at), |_| format!("@v{at}"))),
            if set.is_empty() { "" } else { " SET " },
            set.join(", "),
        );
        db.load(&sql, target.columns.len(), &target.columns, values)
    }

    fn explain_refusal(&self, target: &Target, refusal: Details) -> Details {
        let by_guard = target.mode == Mode::Upsert && refusal.to_uppercase().contains("EXP(");
        if by_guard { refusal.reworded(COLLIDES) } else { refusal }
    }
}

/// MariaDB's sequence, if a column's default is ``nextval(`schema`.`name`)``.
fn sequence(db: &Db, column: usize, default: &str) -> Result<Option<Sequence>> {
    let name = default.strip_prefix("nextval(").and_then(|rest| rest.strip_suffix(')'));
    let is_one_name = |name: &&str| name.split('`').step_by(2).all(|between| ["", "."].contains(&between));
    let Some(name) = name.filter(is_one_name).map(str::to_owned) else { return Ok(None) };
    let found = db.strings(&format!("SELECT minimum_value, maximum_value, increment >= 0 FROM {name}"), &[])?.concat();
    Ok(Some(Sequence {
        column,
        range: found[0].parse().unwrap_or(i64::MIN)..=found[1].parse().unwrap_or(i64::MAX),
        ascending: is_true(&found[2]),
        move_past: Box::new(move |id| format!("DO SETVAL({name}, {id})")),
        denied: None,
        furthest: None,
    }))
}
