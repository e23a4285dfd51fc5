//! What each database provides so that a copy of it can be made, with its rows multiplied.

mod row_file;
mod schema;

use std::path::Path;
use std::time::Duration;

pub use self::row_file::RowFile;
pub use self::schema::{Holds, Reference, Schema, SourceColumn, SourceTable, UniqueKey};
use crate::db::{Db, DbUrl, Transaction};
use crate::error::{Error, Result, refuse};
use crate::row::Value;
use crate::text::units;

/// The most that a source may hold.
pub const MOST_SOURCE_ROWS: u64 = 1_000_000;
const MOST_SOURCE_BYTES: u64 = 2 << 30;

/// A source, open at one moment of its history.
pub struct Original {
    pub db: Db,
    pub snapshot: Transaction,
    pub schema: Schema,
    pub definitions: Box<dyn Definitions>,
}

/// All that a database is, apart from its rows.
pub trait Definitions {
    /// What `CREATE DATABASE` must say for a copy, where that cannot be changed later.
    fn database_options(&self) -> Option<&str> {
        None
    }

    /// How an existing database differs from those options, if it does.
    fn difference(&self, _db: &Db) -> Result<Option<String>> {
        Ok(None)
    }

    /// Makes the copy in the empty `db`, and leaves that empty if it fails.
    ///
    /// `load` finds the tables without triggers and foreign keys. `prove` finds them whole.
    fn build(&self, db: &Db, load: &mut dyn FnMut() -> Result<()>, prove: &dyn Fn() -> Result<()>) -> Result<()>;
}

/// The defaults are standard SQL.
pub trait Growing {
    /// No statement takes longer than `timeout`. It may put files into `folder`.
    fn open_original(&self, url: &DbUrl, timeout: Duration, folder: &Path) -> Result<Original>;

    /// Lists what an empty database would not have.
    fn contents_query(&self) -> &'static str;

    /// Adds rows, laid end to end, to a temporary table.
    fn add_rows(&self, db: &Db, table: &str, width: usize, values: &[Value]) -> Result<()> {
        let row = format!("({})", vec!["?"; width].join(","));
        let sql = format!("INSERT INTO {table} VALUES {}", vec![row; values.len() / width].join(","));
        db.execute_as_is(&sql, values).map(drop)
    }

    /// The start of a statement that stores a query's values as they are, or fails.
    fn insert_into(&self, table: &str, columns: &str) -> String {
        format!("INSERT INTO {table} ({columns})")
    }

    /// Every row of `rows`, as `s`, for the first of `numbers`, as `c`, then for the next. Those have a column `n`.
    fn each_for_each(&self, numbers: &str, rows: &str) -> String;

    /// The type of a column that takes any text.
    fn any_text(&self) -> &'static str {
        "TEXT"
    }

    /// NULL if any part is.
    fn joined(&self, parts: &[String]) -> String {
        parts.join(" || ")
    }

    /// The character at a place, counted from 1, of a text that needs no escaping.
    fn character_of(&self, text: &str, place: &str) -> String {
        format!("substr('{text}', {place}, 1)")
    }

    /// The operator that divides whole numbers.
    fn whole_division(&self) -> &'static str {
        "/"
    }

    /// A number below 2³² as eight small hexadecimal digits.
    fn eight_hex_digits(&self, number: &str) -> String;

    fn bytes_of_hex(&self, digits: &str) -> String {
        format!("unhex({digits})")
    }

    /// A date plus a number of days.
    fn days_after(&self, date: &str, days: &str) -> String;

    /// A timestamp plus a number of seconds.
    fn seconds_after(&self, moment: &str, seconds: &str) -> String;

    /// A value in the column's type, where storing it would not convert it.
    fn converted(&self, value: String, _column: &SourceColumn) -> String {
        value
    }

    /// A column in a form that can be compared with one of any other type.
    fn comparable(&self, column: String) -> String {
        column
    }
}

pub fn too_large(what: &str) -> Error {
    Error::input(format!(
        "the source is too large to copy: it has {what}, and --grow takes up to {} and {}. \
         Grow a development database, or a part of this one",
        units::rows(MOST_SOURCE_ROWS),
        units::bytes(MOST_SOURCE_BYTES as f64)
    ))
}

pub(crate) fn require_small(bytes: u64) -> Result<()> {
    if bytes > MOST_SOURCE_BYTES { Err(too_large(&units::bytes(bytes as f64))) } else { Ok(()) }
}

pub fn require_empty(db: &Db) -> Result<()> {
    match db.list(db.engine().contents_query(), &[])?.first() {
        Some(name) => refuse!("{} is not empty: it has `{name}`. A grown copy goes into an empty database", db.url()),
        None => Ok(()),
    }
}

/// Why the empty `table` refuses the rows of `insert`, if it does. It is left empty.
pub fn refusal(db: &Db, table: &SourceTable, insert: &str) -> Result<Option<Error>> {
    let mut was_taken = false;
    let undone = db.attempt(|| -> Result<()> {
        db.execute_as_is(insert, &[])?;
        was_taken = true;
        Err(Error::rejected("undo it"))
    });
    match undone {
        Err(error @ Error::Rejected(_)) => {
            // Not every table can roll back.
            db.run(&format!("DELETE FROM {}", table.own_rows))?;
            Ok((!was_taken).then_some(error))
        }
        other => other.map(|()| None),
    }
}
