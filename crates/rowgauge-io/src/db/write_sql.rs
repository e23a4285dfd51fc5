//! The statements that insert, upsert and update many rows at once.

use super::Engine;
use super::batch::Mode;
use super::destination::Destination;
use super::table::Table;
use crate::row::{Column, Kind, Value};

pub struct Target {
    pub engine: Engine,
    pub mariadb: bool,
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

/// A temporary table of numbered rows. PostgreSQL reads them by COPY several times as fast as it parses them as VALUES.
pub const STAGE: &str = "pg_temp.rowgauge_stage";
/// MySQL has no way to raise an error in an expression but to overflow.
const OVERFLOW: &str = "EXP(1000 +";
const COLLIDES: &str = "it collides, on another unique index, with a row that has a different key";

impl Target {
    fn name(&self, at: usize) -> String {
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

    fn list(&self, places: impl Iterator<Item = usize>, separator: &str, each: impl Fn(usize) -> String) -> String {
        places.map(each).collect::<Vec<_>>().join(separator)
    }

    fn parameter(&self, at: usize) -> String {
        self.engine.typed_parameter(&self.columns[at])
    }

    fn all(&self, each: impl Fn(usize) -> String) -> String {
        self.list(0..self.columns.len(), ", ", each)
    }

    /// Its parameters are the rows, end to end. A single update takes the other columns, then the key.
    pub fn statement(&self, rows: usize) -> String {
        let statement = self.plain_statement(rows);
        if self.destination.resolves_conflicts { statement.replacen(' ', " OR ABORT ", 1) } else { statement }
    }

    /// Whether the database reports one row for each row that is given.
    pub fn counts_every_row(&self) -> bool {
        self.mode == Mode::Insert
            || self.mode == Mode::Upsert && self.engine != Engine::Mysql && !self.set_on_conflict().is_empty()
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
        // Only a BIT column needs its cast here: it would take a string's bytes for its bits.
        let row = self.all(|at| {
            if self.columns[at].sql_type == "bit" { self.parameter(at) } else { self.engine.parameter().into() }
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
            if self.engine == Engine::Postgres { " OVERRIDING SYSTEM VALUE" } else { "" },
            if self.mode == Mode::Upsert { self.on_conflict() } else { String::new() },
        )
    }

    /// Makes [`STAGE`], with the table's own types and collations.
    pub fn create_stage(&self) -> String {
        let columns = self.all(|at| format!("{} AS {}", self.typed_null(at), given(at)));
        format!("CREATE TEMP TABLE {STAGE} ON COMMIT DROP AS SELECT 0 AS column1, {columns} WITH NO DATA")
    }

    /// Upserts or updates the rows that are in [`STAGE`].
    pub fn staged_statement(&self) -> String {
        match self.mode {
            Mode::Update => self.update_from(STAGE),
            _ => self.insert(&format!("SELECT {} FROM {STAGE} ORDER BY column1", self.all(given))),
        }
    }

    fn typed_null(&self, at: usize) -> String {
        format!("(NULL::{}).{}", self.table.quoted, self.name(at))
    }

    fn on_conflict(&self) -> String {
        let key = || self.key.iter().copied();
        if self.engine != Engine::Mysql {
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
            return format!(" ON CONFLICT ({}) DO {action}", self.list(key(), ", ", |at| self.name(at)));
        }
        let new = |at| {
            if self.mariadb { format!("VALUES({})", self.name(at)) } else { format!("rowgauge_new.{}", self.name(at)) }
        };
        let old = |at| format!("{}.{}", self.table.quoted, self.name(at));
        // MySQL updates the row that any unique index collides with, which may be a row with another key.
        let same = self.list(key(), " AND ", |at| format!("{} <=> {}", old(at), new(at)));
        let first = old(self.key[0]);
        let guard = format!("{first} = IF({same} OR {OVERFLOW} ISNULL({first}) + RAND()), {first}, {first})");
        let guarded =
            self.table.has_other_unique_index || self.table.indexes.iter().filter(|index| index.unique).count() > 1;
        let set = self.others().map(|at| format!("{} = {}", old(at), new(at)));
        let set: Vec<_> =
            (guarded || self.key.len() == self.columns.len()).then_some(guard).into_iter().chain(set).collect();
        format!("{} ON DUPLICATE KEY UPDATE {}", if self.mariadb { "" } else { " AS rowgauge_new" }, set.join(", "))
    }

    /// Why the database may report fewer rows than it was given.
    pub fn why_skipped(&self) -> String {
        let skipped = "a trigger or rule of the table skipped the row";
        let guarded = self.mode == Mode::Upsert && self.table.has_other_unique_index;
        if guarded { format!("{COLLIDES}, or {skipped}") } else { skipped.to_owned() }
    }

    /// Puts the refusal of MySQL's guard into words.
    pub fn explain(&self, refusal: String) -> String {
        let guard = self.mode == Mode::Upsert && refusal.to_uppercase().contains("EXP(");
        if guard { COLLIDES.to_owned() } else { refusal }
    }

    /// The rows as a derived table, each after its number. On a server, a first row that matches nothing gives
    /// the columns the table's own types and collations.
    pub fn numbered_rows(&self, rows: usize) -> String {
        let table = &self.table.quoted;
        let parameters = self.all(|at| match (self.engine, self.columns[at].kind) {
            // In a UNION, MariaDB cuts a bare parameter to its length modulo 65,536, or crashes. A key cannot have
            // this cast, which would clash with its collation: see `needs_own_statement`.
            (Engine::Mysql, Kind::Text) if !self.key.contains(&at) => "CAST(? AS CHAR)".to_owned(),
            _ => self.parameter(at),
        });
        let values = || (0..rows).map(|number| format!("({number}, {parameters})")).collect::<Vec<_>>().join(", ");
        match self.engine {
            Engine::Sqlite => format!("(VALUES {})", values()),
            Engine::Postgres => {
                format!("(VALUES (-1, {}), {})", self.all(|at| self.typed_null(at)), values())
            }
            Engine::Mysql => {
                let typed = self.all(|at| match self.columns[at].kind {
                    // A union with a narrower type would cut a value before the strict check could see it.
                    Kind::Text if self.key.contains(&at) => format!("{} AS {}", self.name(at), given(at)),
                    _ => format!("NULL AS {}", given(at)),
                });
                let rows: String =
                    (0..rows).map(|number| format!(" UNION ALL SELECT {number}, {parameters}")).collect();
                format!("(SELECT -1 AS column1, {typed} FROM {table} WHERE FALSE{rows})")
            }
        }
    }

    /// Whether one of these rows has a value too long to be a bare parameter in [`Target::numbered_rows`].
    pub fn needs_own_statement(&self, params: &[Value]) -> bool {
        const LONGEST_VARCHAR: usize = 16_383;
        let is_bare = |at| self.key.contains(&at) || !matches!(self.columns[at].kind, Kind::Text | Kind::Blob);
        let is_long = |row: &[Value]| (0..row.len()).any(|at| row[at].byte_len() > LONGEST_VARCHAR && is_bare(at));
        self.engine == Engine::Mysql && self.mode == Mode::Update && params.chunks(self.columns.len()).any(is_long)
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

    pub fn bulk_load(&self) -> String {
        let table = &self.table.quoted;
        if self.engine == Engine::Postgres {
            return format!("COPY {table} ({}) FROM STDIN", self.all(|at| self.name(at)));
        }
        let decoded = |at: usize| match (self.columns[at].kind, self.columns[at].sql_type.as_str()) {
            (Kind::Blob, _) => Some(format!("UNHEX(@v{at})")),
            (_, "bit" | "year") => Some(format!("CAST(@v{at} AS UNSIGNED)")),
            _ => None,
        };
        let set: Vec<_> =
            (0..self.columns.len()).filter_map(|at| Some(format!("{} = {}", self.name(at), decoded(at)?))).collect();
        format!(
            "LOAD DATA LOCAL INFILE 'rows' INTO TABLE {table} CHARACTER SET utf8mb4 \
             FIELDS TERMINATED BY X'09' ESCAPED BY X'5C' LINES TERMINATED BY X'0A' ({}){}{}",
            self.all(|at| decoded(at).map_or_else(|| self.name(at), |_| format!("@v{at}"))),
            if set.is_empty() { "" } else { " SET " },
            set.join(", "),
        )
    }
}

/// The name that VALUES gives to a column after the row's number.
fn given(at: usize) -> String {
    format!("column{}", at + 2)
}
