//! The statements that each do one part of a backfill.

use serde::{Deserialize, Serialize};

use super::PageUse;
use super::clauses::{self, Assignment};
use crate::db::paging::{Filter, Key, Sql};
use crate::db::table::Index;
use crate::db::{Db, Source, Table};
use crate::error::{Error, Result, refuse};
use crate::row::{Value, borrowed};

#[derive(Clone, Serialize, Deserialize)]
pub struct Backfill {
    /// The rows whose keys the work is divided by.
    pub(super) walked: Source,
    pub(super) target: Table,
    change: Change,
    lacks_upsert: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Change {
    /// The walked table is the target.
    InPlace { assignments: Vec<Assignment>, condition: Option<String> },
    /// Each row of `from` is copied onto the target's row whose key is in its column `link`.
    Copied { from: String, link: String, columns: Vec<usize> },
}

/// Which statement does a part.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Update,
    Upsert,
}

impl Backfill {
    /// `UPDATE source SET set WHERE condition`.
    pub fn in_place(db: &Db, source: &Source, set: &[String], condition: Option<&str>) -> Result<Backfill> {
        let engine = db.engine();
        let Some(target) = source.table.clone() else { refuse!("--set changes a table; name it with --table") };
        // SQLite lets a primary key hold NULLs, and production may have some where these rows have none.
        let may_be_null = |&(at, _): &(usize, bool)| target.columns.get(at).is_some_and(|column| column.nullable);
        let walked =
            source.by_rowid().filter(|_| source.order().iter().any(may_be_null)).unwrap_or_else(|| source.clone());
        require_key(&walked, &target, walked.order().iter().any(may_be_null))?;
        let mut assignments = Vec::new();
        for sql in set {
            assignments.extend(clauses::assignments(engine, &target, sql).map_err(|error| error.at("--set"))?);
        }
        let changed: Vec<_> = assignments.iter().flat_map(|assignment| assignment.columns.clone()).collect();
        for (number, &at) in changed.iter().enumerate() {
            let name = &target.columns[at].name;
            if source.order().iter().any(|&(column, _)| column == at) {
                refuse!("--set changes `{name}`, {}", Backfill::WHY_KEY_STAYS);
            }
            if changed[..number].contains(&at) {
                refuse!("--set gives `{name}` two values");
            }
        }
        let condition = condition.map(|sql| clauses::condition(engine, sql).map_err(|error| error.at("--where")));
        let lacks_upsert = why_upsert_differs(db, &target, &assignments)?.map(str::to_owned);
        let change = Change::InPlace { assignments, condition: condition.transpose()? };
        let mut backfill = Backfill { walked: walked.with_whole_key(), target, change, lacks_upsert };
        let rehearse = |sql: Sql| db.execute_as_is(&sql.text, &[]);
        let no_rows = Filter::of("1 = 0");
        rehearse(backfill.statement(Form::Update, &no_rows)).map_err(|error| backfill.refusal(error))?;
        if backfill.lacks_upsert.is_none()
            && let Err(error) = rehearse(backfill.statement(Form::Upsert, &no_rows))
        {
            backfill.lacks_upsert = Some(format!("the database refuses it as an upsert: {error}"));
        }
        Ok(backfill)
    }

    pub const WHY_KEY_STAYS: &str = "which is part of the key that the rows are walked by, so rows would be skipped or \
        changed twice; name another unique column with --key";

    /// Copies the `columns` of each row of `source` onto the row of `target` whose key is in `link`.
    pub fn copying(source: &Source, link: &str, target: Table, columns: &[&str]) -> Result<Backfill> {
        let Some(from) = source.table.as_ref().filter(|_| target.key().is_some_and(|key| key.len() == 1)) else {
            refuse!("`{}` needs a primary key of one column", target.name)
        };
        let columns = columns.iter().map(|name| target.column(name)).collect::<Result<_>>()?;
        let change = Change::Copied { from: from.quoted.clone(), link: source.engine.quote(link), columns };
        Ok(Backfill { walked: source.with_whole_key().aliased("s"), target, change, lacks_upsert: None })
    }

    /// Words an error of the single statement.
    pub fn refusal(&self, error: Error) -> Error {
        match error {
            Error::Input(reason) | Error::Rejected(reason) => Error::input(format!(
                "the database refuses the update: {reason}\n  {}",
                self.statement(Form::Update, &Filter::default()).text
            )),
            error => error,
        }
    }

    pub fn target(&self) -> &Table {
        &self.target
    }

    /// All the rows that the work is divided by.
    pub fn walked(&self) -> &Source {
        &self.walked
    }

    /// Those of them that are to be changed.
    pub fn pending(&self) -> Source {
        self.walked.restricted(self.condition().map(|condition| format!("({condition})")))
    }

    pub fn condition(&self) -> Option<&str> {
        if let Change::InPlace { condition, .. } = &self.change { condition.as_deref() } else { None }
    }

    /// Whether it is the user's own statement.
    pub fn is_in_place(&self) -> bool {
        matches!(self.change, Change::InPlace { .. })
    }

    /// Why an upsert would not do just what the update does, if it would not.
    pub fn lacks_upsert(&self) -> Option<&str> {
        self.lacks_upsert.as_deref()
    }

    /// The key of a row that was read.
    pub fn key_of(&self, row: &[Value]) -> Key {
        self.walked.key.iter().map(|part| row[part.value].into()).collect()
    }

    /// The key's columns as SQL.
    pub fn key_names(&self) -> Vec<String> {
        self.walked.key.iter().map(|part| self.walked.expressions[part.column].clone()).collect()
    }

    fn name(&self, column: usize) -> String {
        self.walked.engine.quote(&self.target.columns[column].name)
    }

    fn names(&self, columns: impl IntoIterator<Item = usize>) -> Vec<String> {
        columns.into_iter().map(|column| self.name(column)).collect()
    }

    /// The statement for the walked rows that pass a filter.
    pub(super) fn statement(&self, form: Form, filter: &Filter) -> Sql {
        let (engine, table) = (self.walked.engine, &self.target.quoted);
        let key = self.target.key().unwrap_or_default();
        let Sql { text: chosen, params } = self.pending().conditions(filter);
        let after = |word: &str| if chosen.is_empty() { String::new() } else { format!(" {word} {chosen}") };
        let upsert = |values: Vec<(usize, String)>, set: Vec<usize>, from: &str| {
            let list: Vec<_> = values.iter().map(|(at, value)| format!("{value} AS {}", self.name(*at))).collect();
            // SQLite cannot tell ON CONFLICT from a join's ON without a WHERE.
            let rows = format!("SELECT {} FROM {from} WHERE 1 = 1{}", list.join(", "), after("AND"));
            let rows = engine.upsert_rows(table, &rows, &self.names(key.to_vec()), &self.names(set));
            let columns = self.names(values.iter().map(|(at, _)| *at)).join(", ");
            format!("INSERT INTO {table} ({columns}){} {rows}", engine.identity_override())
        };
        let text = match (&self.change, form) {
            (Change::InPlace { assignments, .. }, Form::Update) => {
                let assign = |Assignment { columns, value }: &Assignment| match &self.names(columns.clone())[..] {
                    [only] => format!("{only} = {value}"),
                    names => format!("({}) = {value}", names.join(", ")),
                };
                let set = assignments.iter().map(assign).collect::<Vec<_>>().join(", ");
                format!("UPDATE {table} SET {set}{}", after("WHERE"))
            }
            (Change::InPlace { assignments, .. }, Form::Upsert) => {
                let value = |at: usize| {
                    let new = assignments.iter().find(|assignment| assignment.columns == [at]);
                    (at, new.map_or_else(|| self.name(at), |new| new.value.clone()))
                };
                let stored = (0..self.target.columns.len()).filter(|&at| !self.target.columns[at].generated);
                let set = assignments.iter().map(|assignment| assignment.columns[0]);
                upsert(stored.map(value).collect(), set.collect(), table)
            }
            (Change::Copied { from, link, columns }, Form::Update) => {
                let pairs: Vec<_> = columns.iter().map(|&at| (self.name(at), self.name(at))).collect();
                engine.update_from(table, from, &format!("t.{} = s.{link}{}", self.name(key[0]), after("AND")), &pairs)
            }
            (Change::Copied { from, link, columns }, Form::Upsert) => {
                let values = columns.iter().map(|&at| (at, format!("s.{}", self.name(at))));
                let values = [(key[0], format!("s.{link}"))].into_iter().chain(values);
                upsert(values.collect(), columns.clone(), &format!("{from} AS s"))
            }
        };
        Sql { text, params }
    }

    /// How a walk by the key meets the table's pages, if it often moves to another.
    pub fn scattered_page_use(&self, db: &Db) -> Result<Option<PageUse>> {
        const LEAST_PAGES_PER_ROW: f64 = 0.05;
        // SQLite's rowid is no column, and rows are stored in its order.
        let column = |&(at, _): &(usize, bool)| (at < self.target.columns.len()).then(|| self.name(at));
        let key: Option<Vec<_>> = self.walked.order().iter().map(column).collect();
        let Some(key) = key.filter(|_| self.is_in_place()) else { return Ok(None) };
        Ok(db.engine().page_use(db, &self.target, &key)?.filter(|pages| pages.pages_per_row >= LEAST_PAGES_PER_ROW))
    }

    /// Readies a session for statements over ranges of keys.
    pub fn prepare_for_ranges(&self, db: &Db) -> Result<()> {
        db.set(db.engine().range_settings())
    }

    /// Changes the rows that pass a filter, and returns how many the database reports.
    pub fn apply(&self, db: &Db, form: Form, filter: &Filter) -> Result<u64> {
        const ATTEMPTS: usize = 20;
        let sql = self.statement(form, filter);
        let run = || db.execute_as_is(&sql.text, &borrowed(&sql.params));
        // The server undoes the statement that it chose to end a deadlock, and with it any transaction.
        let is_final = |result: &Result<u64>| !matches!(result, Err(Error::Deadlock(_))) || db.in_transaction();
        (1..ATTEMPTS).map(|_| run()).find(is_final).unwrap_or_else(run)
    }
}

/// Each part must be reached by an index, and no row may be in two parts.
fn require_key(source: &Source, table: &Table, may_be_null: bool) -> Result<()> {
    let key: Vec<_> = source.order().iter().map(|&(column, _)| column).collect();
    let is_unique = table
        .indexes
        .iter()
        .any(|index| (index.unique || index.primary) && index.columns.iter().all(|column| key.contains(column)));
    let is_indexed = table.indexes.iter().any(|index| index.columns.first() == key.first());
    let reason = match source.lacks_ranges() {
        None if may_be_null => "the columns of its key may hold NULLs",
        None if source.has_table_key() || source.is_by_rowid() || is_unique && is_indexed => return Ok(()),
        Some(reason) if table.key().is_some() => reason,
        _ if table.key().is_some() => "no index starts with the first column of --key",
        _ => "it needs a primary key, or a unique index on columns without NULLs",
    };
    refuse!("`{}` has no key that a backfill can walk it by: {reason}", table.name)
}

fn why_upsert_differs(db: &Db, table: &Table, assignments: &[Assignment]) -> Result<Option<&'static str>> {
    let engine = db.engine();
    let reads_earlier = |(number, later): (usize, &Assignment)| {
        let mut earlier = assignments[..number].iter().flat_map(|earlier| &earlier.columns);
        earlier.any(|&at| clauses::mentions(engine, &later.value, &table.columns[at].name))
    };
    let other_unique = |index: &&Index| index.unique && Some(&index.columns[..]) != table.key();
    let changes_unique = table.indexes.iter().filter(other_unique).any(|index| {
        assignments.iter().any(|assignment| assignment.columns.iter().any(|at| index.columns.contains(at)))
    });
    let reasons = [
        (!table.key().is_some_and(|key| table.has_unique_index_on(key)), "the table has no plain unique key"),
        (assignments.iter().any(|assignment| assignment.columns.len() > 1), "one value sets several columns"),
        (assignments.iter().enumerate().any(reads_earlier), "one value reads a column that another sets"),
        (changes_unique || table.has_other_unique_index, "a row could collide with another on a second unique index"),
        (engine.count_triggers(db, table)? != Some(0), "the table has triggers, which would take it for an insert"),
    ];
    Ok(reasons.into_iter().find(|(holds, _)| *holds).map(|(_, reason)| reason))
}
