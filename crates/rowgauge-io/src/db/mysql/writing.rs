//! What a MySQL table's engine, types and sequences mean for a writer.

use super::catalog::THIS_TABLE;
use super::{narrow_types, rollback};
use crate::db::Db;
use crate::db::batch::Mode;
use crate::db::destination::{Destination, cannot_undo};
use crate::db::sequence::Sequence;
use crate::db::table::{Table, is_true};
use crate::error::Result;
use crate::row::{Column, Value};

pub fn inspect(db: &Db, table: &Table, columns: &[Column], mode: Mode) -> Result<Destination> {
    if let Some(reason) = rollback::obstacle(db, table, mode)? {
        return Err(cannot_undo(table, &reason));
    }
    let takes_bulk = db.number("SELECT @@local_infile", &[])? == Some(1);
    let mut destination = Destination { takes_bulk, ..Destination::default() };
    let details =
        format!("SELECT column_name, column_type, column_default FROM information_schema.columns WHERE {THIS_TABLE}");
    for detail in db.strings(&details, &[table.schema.as_str(), table.name.as_str()].map(Value::from))? {
        let Some(place) = columns.iter().position(|column| column.name == detail[0]) else { continue };
        destination.narrow_types.extend(narrow_types::of(&detail[1]).map(|narrow| (place, narrow)));
        destination.sequences.extend(sequence(db, place, &detail[2])?);
    }
    Ok(destination)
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
