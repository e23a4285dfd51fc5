//! Writes a page of rows to a table, exactly, or names the row that cannot be written.

use std::ops::Range;

pub use super::destination::Mode;
use super::target::{Stage, Target};
use crate::db::capabilities::Savepoints;
use crate::db::read::resolve::parse_plain;
use crate::db::{Db, Fetch, Table};
use crate::error::{Details, Error, Result, refuse};
use crate::row::page::Page;
use crate::row::{Column, Value, recycle};

/// What a write did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// Rows that were inserted or that matched a row to update.
    pub rows: u64,
    /// Rows that matched nothing, in update mode.
    pub unmatched: u64,
}

const STATEMENT_BYTES: usize = 4 << 20;

pub struct Batch {
    db: Db,
    target: Target,
    /// For each column that is written, its place in a row.
    places: Vec<usize>,
    width: usize,
    bulk: bool,
    /// Taken when it is created.
    stage_to_create: Option<String>,
    stage: Option<Stage>,
    max_rows: usize,
    /// The server's limit on a statement.
    max_bytes: usize,
    /// The last statement, by its number of rows.
    statement: (usize, String),
    params: Vec<Value<'static>>,
    rows_before_page: u64,
    pub written: Written,
}

impl Batch {
    /// Checks that rows of `columns` can be written to `table`. `bulk` allows the server's bulk path.
    pub fn new(db: &Db, table: Table, columns: &[Column], mode: Mode, key: Option<&str>, bulk: bool) -> Result<Batch> {
        let engine = db.engine();
        let name = table.name.clone();
        let (mut places, mut written) = (Vec::new(), Vec::new());
        for (place, column) in columns.iter().enumerate() {
            let at = table.column(&column.name)?;
            if written.contains(&at) {
                refuse!("the column `{}` is given twice", column.name);
            }
            if !table.columns[at].generated {
                places.push(place);
                written.push(at);
            }
        }
        let key = match (mode, key, table.key()) {
            (Mode::Insert, ..) => Vec::new(),
            (_, Some(key), _) => parse_plain(&table.columns, key)?,
            (_, None, Some(key)) => key.to_vec(),
            (_, None, None) => refuse!("`{name}` has no primary key; name the columns to match rows by with --key"),
        };
        let key_names = || key.iter().map(|&at| table.columns[at].name.as_str()).collect::<Vec<_>>().join(", ");
        let Some(key_places) =
            key.iter().map(|at| written.iter().position(|other| other == at)).collect::<Option<Vec<_>>>()
        else {
            refuse!("the rows lack the key ({}) that they are to be matched by", key_names());
        };
        let unique = table.has_unique_index_on(&key);
        if mode == Mode::Upsert && !unique {
            refuse!(
                "an upsert needs a plain unique index on its key, and `{name}` has none on ({}); one that is partial, deferrable, invalid, or compares otherwise than its columns does not count",
                key_names()
            );
        }
        let columns: Vec<_> = written.iter().map(|&at| table.columns[at].clone()).collect();
        let destination = engine.inspect(db, &table, &columns, mode)?;
        let mut target = Target { engine, table, destination, columns, mode, key: key_places, unique };
        if target.columns.is_empty() || mode == Mode::Update && target.others().next().is_none() {
            refuse!("the rows have no column to write");
        }
        if mode == Mode::Update {
            let set: Vec<_> = target.others().collect();
            target.destination.sequences.retain(|sequence| set.contains(&sequence.column));
        }
        if let Some(denied) = target.destination.sequences.iter().find_map(|sequence| sequence.denied.clone()) {
            return Err(Error::unavailable(denied));
        }
        let width = target.columns.len();
        Ok(Batch {
            db: db.clone(),
            width,
            places,
            bulk: bulk && mode == Mode::Insert && target.destination.takes_bulk,
            stage_to_create: None,
            stage: None,
            max_rows: if target.destination.row_by_row { 1 } else { engine.statement_rows(width) },
            max_bytes: target.destination.max_bytes.unwrap_or(usize::MAX),
            statement: (0, String::new()),
            params: Vec::new(),
            rows_before_page: 0,
            written: Written::default(),
            target,
        })
    }

    /// Opens the bulk path to upserts and updates, if there is one. Call it in a transaction that lasts until the last row.
    pub fn allow_staging(&mut self) {
        if self.target.mode != Mode::Insert {
            (self.stage_to_create, self.stage) = self.target.engine.stage(&self.target).unzip();
        }
    }

    /// Whether these rows go by the bulk path. The stage is made for the first that repay it.
    fn goes_in_bulk(&mut self, rows: usize) -> Result<bool> {
        const LEAST_STAGED_VALUES: usize = 8000;
        if self.target.mode != Mode::Insert && rows * self.width < LEAST_STAGED_VALUES {
            return Ok(false);
        }
        if let Some(create) = self.stage_to_create.take() {
            // A privilege, an event trigger or the limit on columns may stand in the way, and statements then do.
            let create = || self.db.run(&create).map_err(|error| Error::rejected(error.to_string()));
            self.bulk = match self.db.attempt(create) {
                Err(Error::Rejected(_)) => false,
                created => created.map(|()| true)?,
            };
        }
        Ok(self.bulk)
    }

    /// The stage that these rows go through, if any.
    fn stage(&self, bulk: bool) -> Option<Stage> {
        self.stage.filter(|_| bulk)
    }

    /// Writes every row, at most `chunk` to a statement.
    pub fn write(&mut self, page: &Page, chunk: usize) -> Result<()> {
        let bulk = self.goes_in_bulk(chunk.min(page.len()))?;
        let step = if bulk { chunk } else { chunk.min(self.max_rows) };
        self.rows_before_page = self.written.rows + self.written.unmatched;
        for sequence in &mut self.target.destination.sequences {
            let place = self.places[sequence.column];
            sequence.note((0..page.len()).map(|row| page.value(row, place)));
        }
        (0..page.len())
            .step_by(step)
            .try_for_each(|start| self.write_rows(page, start..page.len().min(start + step), bulk))
    }

    /// What must follow the last row.
    pub fn finish(&self) -> Result<()> {
        let sequences = &self.target.destination.sequences;
        // A deferred constraint must have its chance to fail before a sequence is moved for good.
        if !sequences.is_empty() {
            self.target.engine.check_deferred(&self.db)?;
        }
        sequences.iter().try_for_each(|sequence| sequence.move_past_new_ids(&self.db))
    }

    /// Halves what is too large or is refused. That finds the row at fault, and lets the later of two equal keys win.
    fn write_rows(&mut self, page: &Page, rows: Range<usize>, bulk: bool) -> Result<()> {
        let mut params = recycle(std::mem::take(&mut self.params));
        let admitted =
            self.target.engine.admit_rows(&self.target.columns, &self.places, page, rows.clone(), &mut params);
        admitted.map_err(|(row, at, reason)| self.refusal(page, row, Some(at), reason.into()))?;
        let bytes = || params.iter().map(|value| value.byte_len() + 16).sum::<usize>();
        let db = self.db.clone();
        let checked = match self.find_changed(&params) {
            Ok(Some((row, at, reason))) => return Err(self.refusal(page, rows.start + row, Some(at), reason.into())),
            checked => checked,
        };
        let result = checked.and_then(|_| match rows.len() {
            1 if bytes() > self.max_bytes => {
                Err(Error::rejected(format!("it is larger than the server's max_allowed_packet, {}", self.max_bytes)))
            }
            1 => self.send(&params, false),
            many if !bulk
                && (many > self.max_rows
                    || db.engine().needs_own_statement(&self.target, &params)
                    || db.engine().is_server() && bytes() > STATEMENT_BYTES.min(self.max_bytes / 2)) =>
            {
                Err(Error::rejected(String::new()))
            }
            _ => db.attempt(|| self.send(&params, bulk)),
        });
        self.params = recycle(params);
        // Inside the attempt's savepoint, this would keep the space until the commit.
        if let Some(stage) = self.stage(bulk)
            && matches!(result, Ok(_) | Err(Error::Rejected(_)))
        {
            db.run(stage.empty)?;
        }
        match result {
            Ok(matched) => {
                self.written.rows += matched;
                self.written.unmatched += rows.len() as u64 - matched;
                Ok(())
            }
            Err(Error::Rejected(_)) if rows.len() > 1 => {
                let middle = rows.start + rows.len() / 2;
                self.write_rows(page, rows.start..middle, false)?;
                self.write_rows(page, middle..rows.end, false)
            }
            Err(Error::Rejected(message)) => {
                Err(self.refusal(page, rows.start, None, db.engine().explain_refusal(&self.target, message)))
            }
            // A SQLite trigger ended the transaction.
            Err(Error::Input(message)) if rows.len() == 1 => Err(self.refusal(page, rows.start, None, message)),
            Err(error) => Err(error),
        }
    }

    /// The row and column of a value that an unusual type would change, and why.
    fn find_changed(&self, params: &[Value]) -> Result<Option<(usize, usize, String)>> {
        for (at, narrow) in &self.target.destination.narrow_types {
            let values: Vec<_> = params.iter().skip(*at).step_by(self.width).copied().collect();
            if let Some((row, reason)) = narrow.find_changed(&self.db, &values)? {
                return Ok(Some((row, *at, reason)));
            }
        }
        Ok(None)
    }

    /// Names the line, and the column and value if they are known or the database's message points at them.
    fn refusal(&self, page: &Page, row: usize, column: Option<usize>, reason: Details) -> Error {
        let columns = &self.target.columns;
        let value = |at: usize| page.value(row, self.places[at]);
        let words: Vec<_> = reason.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let named = || (0..columns.len()).find(|&at| words.contains(&columns[at].name.as_str()));
        let quoted = || {
            (0..columns.len())
                .find(|&at| ['"', '\''].iter().any(|quote| reason.contains(&format!("{quote}{}{quote}", value(at)))))
        };
        let unsendable = || (0..columns.len()).find(|&at| !self.target.engine.can_send(value(at)));
        let backquoted = || (0..columns.len()).find(|&at| reason.starts_with(&format!("`{}`", columns[at].name)));
        let place = match page.lines.get(row) {
            Some(line) => format!("line {line}"),
            None => format!("row {}", self.rows_before_page + row as u64 + 1),
        };
        let at = column.or_else(unsendable).or_else(backquoted).or_else(named).or_else(quoted);
        let place = match at {
            Some(at) => format!("{place}, column `{}`, value {}", columns[at].name, value(at).excerpt()),
            None => place,
        };
        Error::Input(reason).at(place).located(page.lines.get(row).copied(), at.map(|at| columns[at].name.as_str()))
    }

    /// Returns how many of the rows were written.
    fn send(&mut self, params: &[Value], bulk: bool) -> Result<u64> {
        let rows = params.len() / self.width;
        let affected = match bulk {
            true if let Some(stage) = self.stage => self.execute_staged(stage, params)?,
            true => self.target.engine.load(&self.db, &self.target, params)?,
            false if let Some(changes) = self.target.destination.changes_query => {
                let before = self.db.number(changes, &[])?;
                self.execute(params)?;
                (self.db.number(changes, &[])? != before).into()
            }
            false => {
                self.check_unchangeable(|| self.target.numbered_rows(rows), params)?;
                self.execute(params)?
            }
        };
        match self.target.mode {
            _ if affected != rows as u64 && self.target.counts_every_row() => {
                let skipped = self.target.why_skipped();
                // Without a savepoint, the rows that were taken cannot be tried again.
                let can_retry = self.target.engine.capabilities().savepoints != Savepoints::NotNeeded;
                Err(if can_retry { Error::rejected(skipped) } else { Error::input(skipped) })
            }
            Mode::Update if rows == 1 => Ok(affected.min(1)),
            Mode::Update if affected != rows as u64 || !self.target.unique => self.settle_repeats(params, bulk),
            _ => Ok(rows as u64),
        }
    }

    /// Refuses rows that would need a new value in a column that cannot be updated.
    fn check_unchangeable(&self, numbered_rows: impl Fn() -> String, params: &[Value]) -> Result<()> {
        for at in self.target.unchangeable() {
            if let Some(held) = self.db.list(&self.target.differing(&numbered_rows(), at), params)?.first() {
                return Err(Error::rejected(format!(
                    "`{}` is GENERATED ALWAYS, and the row with this key has {held}; leave the column out to keep that",
                    self.target.columns[at].name
                )));
            }
        }
        Ok(())
    }

    fn execute_staged(&self, stage: Stage, params: &[Value]) -> Result<u64> {
        let mut numbered = Vec::with_capacity(params.len() + params.len() / self.width);
        for (number, row) in (0..).zip(params.chunks(self.width)) {
            numbered.push(Value::Int(number));
            numbered.extend_from_slice(row);
        }
        self.db.load(stage.load, self.width + 1, &[], &numbered)?;
        self.check_unchangeable(|| stage.name.to_owned(), &[])?;
        self.db.execute_as_is(&self.target.staged_statement(stage.name), &[])
    }

    fn execute(&mut self, params: &[Value]) -> Result<u64> {
        let rows = params.len() / self.width;
        if self.statement.0 != rows {
            self.statement = (rows, self.target.statement(rows));
        }
        if self.target.mode == Mode::Update && rows == 1 {
            let reordered = self.target.others().chain(self.target.key.iter().copied());
            return self.db.execute_as_is(&self.statement.1, &reordered.map(|at| params[at]).collect::<Vec<_>>());
        }
        self.db.execute_as_is(&self.statement.1, params)
    }

    /// An update that joins several rows to one takes any of them, so the last of each is applied again.
    /// The server says which keys are equal. Returns how many rows matched.
    fn settle_repeats(&mut self, params: &[Value], bulk: bool) -> Result<u64> {
        let (mut matched, mut winners) = (0, Vec::new());
        let (rows, bound) = if let Some(stage) = self.stage(bulk) {
            (stage.name.to_owned(), &[][..])
        } else {
            (self.target.numbered_rows(params.len() / self.width), params)
        };
        self.db.fetch(Fetch::Stream, &self.target.matches(&rows), bound, &[], &mut |row| {
            let [last, count] = [0, 1].map(|at| row[at].as_i64().unwrap_or(0) as usize);
            matched += count as u64;
            if count > 1 {
                winners.extend_from_slice(&params[last * self.width..][..self.width]);
            }
            Ok(())
        })?;
        if !winners.is_empty() {
            self.execute(&winners)?;
        }
        Ok(matched)
    }
}
