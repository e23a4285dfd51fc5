//! What a writer must know about a table besides its columns and keys. Each database's `writing.rs` finds it out.

use super::batch::Mode;
use super::sequence::Sequence;
use super::table::Table;
use super::{Db, Engine, mysql, postgres, sqlite};
use crate::error::{Error, Result};
use crate::row::{Column, Value};

/// Columns are given by their places among those that are written.
#[derive(Default)]
pub struct Destination {
    /// Whether COPY or LOAD DATA would be allowed, and would do all that INSERT does.
    pub takes_bulk: bool,
    /// Whether a failed statement may leave rows behind, so that it cannot be tried again in halves.
    pub row_by_row: bool,
    /// Whether triggers write in the statement's place, and the database then reports no rows.
    pub written_by_triggers: bool,
    /// Whether the schema asks for a conflicting row to be skipped, or to replace another.
    pub resolves_conflicts: bool,
    /// The columns that can be inserted, but not updated.
    pub insert_only: Vec<usize>,
    pub narrow_types: Vec<(usize, Box<dyn NarrowType>)>,
    pub sequences: Vec<Sequence>,
}

/// An unusual type that changes values in ways that a [`Column`] does not describe.
pub trait NarrowType {
    /// The place of a value that would not be stored as it is given, and why.
    fn find_changed(&self, db: &Db, values: &[Value]) -> Result<Option<(usize, String)>>;
}

impl Destination {
    /// Refuses a table where a write could not be all or nothing.
    pub fn inspect(db: &Db, table: &Table, columns: &[Column], mode: Mode) -> Result<Destination> {
        match db.engine() {
            Engine::Sqlite => sqlite::writing::inspect(db, table),
            Engine::Postgres => postgres::writing::inspect(db, table, columns, mode),
            Engine::Mysql => mysql::writing::inspect(db, table, columns, mode),
        }
    }
}

pub fn cannot_undo(table: &Table, reason: &str) -> Error {
    Error::input(format!("a write to `{}` could not be undone on failure: {reason}", table.name))
}
