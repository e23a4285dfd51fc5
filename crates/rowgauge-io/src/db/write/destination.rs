//! What a writer must know about a table besides its columns and keys. Each database's `writing.rs` finds it out.

use super::sequence::Sequence;
use crate::db::{Db, Table};
use crate::error::{Error, Result};
use crate::row::Value;

/// What to do with each row.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::EnumMessage,
    strum::IntoStaticStr,
    strum::VariantArray
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Mode {
    /// Add it. A key that is already there is an error.
    #[default]
    Insert,
    /// Update the row with its key, or add it if there is none.
    Upsert,
    /// Update the row with its key. Never add one.
    Update,
}

/// Columns are given by their places among those that are written.
#[derive(Default)]
pub struct Destination {
    /// Whether COPY or LOAD DATA would be allowed, and would do all that INSERT does.
    pub takes_bulk: bool,
    /// Whether a failed statement may leave rows behind, so that it cannot be tried again in halves.
    pub row_by_row: bool,
    /// A query that counts all changes so far, where triggers write in the statement's place and no rows are reported.
    pub changes_query: Option<&'static str>,
    /// Words after INSERT or UPDATE, where the schema asks for a conflicting row to be skipped or to replace another.
    pub conflict_override: Option<&'static str>,
    /// Whether an upsert cannot give its new row a name, and must write `VALUES(column)`.
    pub lacks_row_alias: bool,
    /// The server's limit on a statement.
    pub max_bytes: Option<usize>,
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

pub fn cannot_undo(table: &Table, reason: &str) -> Error {
    Error::input(format!("a write to `{}` could not be undone on failure: {reason}", table.name))
}
