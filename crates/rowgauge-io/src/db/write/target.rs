//! The statements that insert, upsert and update many rows at once.

use super::destination::{Destination, Mode};
use super::import_lock::ImportLock;
use crate::db::{Db, Engine, Table};
use crate::error::{Details, Result, refuse};
use crate::row::{Column, Value};

pub struct Target {
    pub engine: Engine,
    pub table: Table,
    pub destination: Destination,
    /// The columns that are written, in the order of the parameters.
    pub columns: Vec<Column>,
    pub mode: Mode,
    /// Places in `columns`.
    pub key: Vec<usize>,
    /// Whether a key matches at most one row.
    pub unique: bool,
}

/// A temporary table of numbered rows, which the bulk path fills for an upsert or an update.
#[derive(Clone, Copy)]
pub struct Stage {
    pub name: &'static str,
    /// The statements that fill it and empty it.
    pub load: &'static str,
    pub empty: &'static str,
}

pub const COLLIDES: &str = "it collides, on another unique index, with a row that has a different key";

/// How a database takes many rows at once.
pub trait Writing {
    /// Refuses a table where a write could not be all or nothing.
    fn inspect(&self, db: &Db, table: &Table, columns: &[Column], mode: Mode) -> Result<Destination>;

    /// The rows in one statement. Past these, a longer one saves no time and only costs memory.
    fn statement_rows(&self, width: usize) -> usize;

    /// The rows as a derived table, each after its number, with the table's own types and collations.
    fn numbered_rows(&self, target: &Target, rows: usize) -> String;

    fn import_lock(&self) -> ImportLock {
        ImportLock::default()
    }

    /// Whether a column's parameter needs its type in an INSERT too.
    fn is_cast_on_insert(&self, _column: &Column) -> bool {
        false
    }

    /// Words before the rows of an INSERT that let it write to identity columns.
    fn identity_override(&self) -> &'static str {
        ""
    }

    /// What follows the rows of an upsert.
    fn on_conflict(&self, target: &Target) -> String {
        target.on_conflict()
    }

    /// Whether an upsert reports one row for each row that it inserts or updates.
    fn counts_upserts(&self) -> bool {
        true
    }

    /// Whether one of these rows cannot share a statement with others.
    fn needs_own_statement(&self, _target: &Target, _params: &[Value]) -> bool {
        false
    }

    /// Inserts by the bulk path, where [`Destination::takes_bulk`] allows it.
    fn load(&self, _db: &Db, _target: &Target, _values: &[Value]) -> Result<u64> {
        refuse!("this database has no bulk path")
    }

    /// The statement that creates a stage, and that stage.
    fn stage(&self, _target: &Target) -> Option<(String, Stage)> {
        None
    }

    /// Checks deferred constraints now.
    fn check_deferred(&self, _db: &Db) -> Result<()> {
        Ok(())
    }

    fn can_send(&self, _value: Value) -> bool {
        true
    }

    /// Rewords a refusal that our own statement provoked.
    fn explain_refusal(&self, _target: &Target, refusal: Details) -> Details {
        refusal
    }
}

impl Target {
    pub fn name(&self, at: usize) -> String {
        self.engine.quote(&self.columns[at].name)
    }

    /// The columns that an update sets.
    pub fn others(&self) -> impl Iterator<Item = usize> {
        (0..self.columns.len()).filter(|at| !self.key.contains(at) && !self.destination.insert_only.contains(at))
    }

    /// The columns that an update cannot set, and that must therefore hold the given values already.
    pub fn unchangeable(&self) -> impl Iterator<Item = usize> {
        self.destination.insert_only.iter().copied().filter(|at| !self.key.contains(at))
    }

    pub fn list(&self, places: impl Iterator<Item = usize>, separator: &str, each: impl Fn(usize) -> String) -> String {
        places.map(each).collect::<Vec<_>>().join(separator)
    }

    pub fn parameter(&self, at: usize) -> String {
        self.engine.typed_parameter(&self.columns[at])
    }

    pub fn all(&self, each: impl Fn(usize) -> String) -> String {
        self.list(0..self.columns.len(), ", ", each)
    }

    /// Its parameters are the rows, end to end. A single update takes the other columns, then the key.
    pub fn statement(&self, rows: usize) -> String {
        let statement = self.plain_statement(rows);
        match self.destination.conflict_override {
            Some(words) => statement.replacen(' ', &format!(" {words} "), 1),
            None => statement,
        }
    }

    /// Whether the database reports one row for each row that is given.
    pub fn counts_every_row(&self) -> bool {
        self.mode == Mode::Insert
            || self.mode == Mode::Upsert && self.engine.counts_upserts() && !self.set_on_conflict().is_empty()
    }

    /// Where only the key is given it is set to itself, if a conflict has to be seen.
    fn set_on_conflict(&self) -> Vec<usize> {
        let mut set: Vec<_> = self.others().collect();
        if set.is_empty() && (self.table.has_other_unique_index || self.unchangeable().next().is_some()) {
            set.extend(self.key.iter().find(|at| !self.destination.insert_only.contains(at)));
        }
        set
    }

    fn plain_statement(&self, rows: usize) -> String {
        let table = &self.table.quoted;
        if self.mode == Mode::Update && rows == 1 {
            let assign = |at| format!("{} = {}", self.name(at), self.parameter(at));
            let key = self.list(self.key.iter().copied(), " AND ", assign);
            return format!("UPDATE {table} SET {} WHERE {key}", self.list(self.others(), ", ", assign));
        }
        if self.mode == Mode::Update {
            return self.update_from(&self.numbered_rows(rows));
        }
        let row = self.all(|at| {
            if self.engine.is_cast_on_insert(&self.columns[at]) {
                self.parameter(at)
            } else {
                self.engine.parameter().into()
            }
        });
        self.insert(&format!("VALUES {}", vec![format!("({row})"); rows].join(", ")))
    }

    fn update_from(&self, numbered_rows: &str) -> String {
        let columns: Vec<_> = self.others().map(|at| (self.name(at), given(at))).collect();
        self.engine.update_from(&self.table.quoted, numbered_rows, &self.join(), &columns)
    }

    fn insert(&self, rows: &str) -> String {
        format!(
            "INSERT INTO {} ({}){} {rows}{}",
            self.table.quoted,
            self.all(|at| self.name(at)),
            self.engine.identity_override(),
            if self.mode == Mode::Upsert { self.engine.on_conflict(self) } else { String::new() },
        )
    }

    /// Upserts or updates the rows that are in a stage.
    pub fn staged_statement(&self, stage: &str) -> String {
        match self.mode {
            Mode::Update => self.update_from(stage),
            _ => self.insert(&format!("SELECT {} FROM {stage} ORDER BY column1", self.all(given))),
        }
    }

    fn on_conflict(&self) -> String {
        let key = || self.key.iter().copied();
        let set =
            self.list(self.set_on_conflict().into_iter(), ", ", |at| format!("{0} = excluded.{0}", self.name(at)));
        // The conflict may be on another index of the same columns, which finds different keys equal.
        let same = self.list(key(), " AND ", |at| {
            let equals = if self.columns[at].nullable { "IS NOT DISTINCT FROM" } else { "=" };
            format!("{}.{name} {equals} excluded.{name}", self.table.quoted, name = self.name(at))
        });
        let action = match set.is_empty() {
            true => "NOTHING".to_owned(),
            false if self.table.has_other_unique_index => format!("UPDATE SET {set} WHERE {same}"),
            false => format!("UPDATE SET {set}"),
        };
        format!(" ON CONFLICT ({}) DO {action}", self.list(key(), ", ", |at| self.name(at)))
    }

    /// Why the database may report fewer rows than it was given.
    pub fn why_skipped(&self) -> String {
        let skipped = "a trigger or rule of the table skipped the row";
        let guarded = self.mode == Mode::Upsert && self.table.has_other_unique_index;
        if guarded { format!("{COLLIDES}, or {skipped}") } else { skipped.to_owned() }
    }

    pub fn numbered_rows(&self, rows: usize) -> String {
        self.engine.numbered_rows(self, rows)
    }

    /// `(0, ?, ?), (1, ?, ?)` and so on.
    pub fn numbered_values(&self, rows: usize) -> String {
        let parameters = self.all(|at| self.parameter(at));
        (0..rows).map(|number| format!("({number}, {parameters})")).collect::<Vec<_>>().join(", ")
    }

    /// Finds a row whose key is in the table with another value in the column `at`.
    pub fn differing(&self, numbered_rows: &str, at: usize) -> String {
        let (table, name) = (&self.table.quoted, self.name(at));
        let differs = format!("t.{name} IS DISTINCT FROM s.{}", given(at));
        format!(
            "SELECT t.{name} FROM {numbered_rows} AS s JOIN {table} AS t ON {} WHERE {differs} LIMIT 1",
            self.join()
        )
    }

    fn join(&self) -> String {
        self.list(self.key.iter().copied(), " AND ", |at| format!("t.{} = s.{}", self.name(at), given(at)))
    }

    /// For each key that the rows match: the number of the last row that has it, and how many do.
    pub fn matches(&self, numbered_rows: &str) -> String {
        format!(
            "SELECT max(s.column1), count(DISTINCT s.column1) FROM {numbered_rows} AS s JOIN {} AS t ON {} GROUP BY {}",
            self.table.quoted,
            self.join(),
            self.list(self.key.iter().copied(), ", ", |at| format!("t.{}", self.name(at))),
        )
    }
}

/// The name that VALUES gives to a column after the row's number.
pub fn given(at: usize) -> String {
    format!("column{}", at + 2)
}
