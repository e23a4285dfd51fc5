//! The right result of the user's backfill: what its single statement leaves in a copy of the data.

use rowgauge_io::db::backfill::{Backfill, Form};
use rowgauge_io::db::paging::Filter;
use rowgauge_io::db::scratch::ScratchDb;
use rowgauge_io::db::{Access, Db, DbUrl, Table};
use rowgauge_io::error::{Result, refuse};

use super::Runner;
use super::digest::{Digest, Place, RowHasher, RowSet};
use crate::job::Expected;

/// What the user wrote.
#[derive(Default)]
pub struct Clauses {
    pub set: Vec<String>,
    pub condition: Option<String>,
    /// Whether some strategy is the user's own code, which might change other tables too.
    pub guards_other_tables: bool,
}

pub struct SingleStatement {
    backfill: Backfill,
    after: ScratchDb,
    /// The rows that it changed.
    pub rows: u64,
    /// The other tables, as far as no trigger changed them.
    unchanged: Vec<String>,
}

fn rows(url: &DbUrl, query: &str) -> Result<RowSet> {
    let columns = Db::connect(url, Access::ReadOnly)?.describe(query)?;
    Ok(RowSet { columns, place: Place::Query(url.clone(), query.to_owned().into(), None) })
}

fn digest(url: &DbUrl, query: &str) -> Result<Digest> {
    Ok(Digest { order: 0, ..rows(url, query)?.digest()? })
}

/// One for each row.
fn hashes(url: &DbUrl, query: &str) -> Result<Vec<u64>> {
    let (rows, mut hasher, mut hashes) = (rows(url, query)?, RowHasher::default(), Vec::new());
    rows.each(&mut |row| {
        hashes.push(hasher.hash(&rows.columns, row).1 as u64);
        Ok(())
    })?;
    Ok(hashes)
}

fn agree(one: &ScratchDb, other: &ScratchDb, query: &str) -> Result<bool> {
    Ok(digest(one.url(), query)? == digest(other.url(), query)?)
}

fn run(runner: &Runner, backfill: &Backfill, before: &ScratchDb) -> Result<(ScratchDb, u64)> {
    let after = ScratchDb::reserve(runner.data.server.as_ref(), &runner.folder)?;
    after.copy_from(before)?;
    let db = Db::write_within(after.url(), runner.limits.time)?;
    db.set(db.engine().without_durability())?;
    let rows = backfill.apply(&db, Form::Update, &Filter::default()).map_err(|error| backfill.refusal(error))?;
    Ok((after, rows))
}

impl SingleStatement {
    pub fn run(runner: &Runner, clauses: &Clauses, backfill: &Backfill, before: &ScratchDb) -> Result<SingleStatement> {
        let (after, rows) = run(runner, backfill, before)?;
        let target = backfill.target();
        if !agree(before, &after, &format!("SELECT {} FROM {}", backfill.key_names().join(", "), target.quoted))? {
            refuse!("through a trigger or a generated column, the update changes a column {}", Backfill::WHY_KEY_STAYS);
        }
        let (db, mut unchanged) = (before.connect()?, Vec::new());
        for name in Table::names(&db)?.iter().filter(|name| clauses.guards_other_tables && **name != target.name) {
            let name = db.engine().quote(name);
            unchanged.extend(agree(before, &after, &format!("SELECT * FROM {name}"))?.then_some(name));
        }
        Ok(SingleStatement { backfill: backfill.clone(), after, rows, unchanged })
    }

    /// Of an `unsteady` column it reads only whether it is NULL, and then also whether each row is still to be done.
    fn query(&self, unsteady: &[String]) -> String {
        let (engine, target) = (self.after.url().engine(), self.backfill.target());
        let flag = |condition: &str, name: &str| format!("CASE WHEN {condition} THEN 1 ELSE 0 END AS {name}");
        let value = |name: &String| match engine.quote(name) {
            quoted if unsteady.contains(name) => flag(&format!("{quoted} IS NULL"), &quoted),
            quoted => quoted,
        };
        let pending = self.backfill.condition().filter(|_| !unsteady.is_empty());
        let list = target.columns.iter().map(|column| value(&column.name));
        let list: Vec<_> = list.chain(pending.map(|condition| flag(condition, "still_to_be_done"))).collect();
        format!("SELECT {} FROM {}", list.join(", "), target.quoted)
    }

    pub fn expected(&self, unsteady: &[String]) -> Vec<Expected> {
        let target = (self.backfill.target().name.clone(), self.query(unsteady));
        let others = self.unchanged.iter().map(|name| (name.clone(), format!("SELECT * FROM {name}")));
        let same = |(name, query)| Expected::SameAs { name, query, database: self.after.url().clone() };
        [target].into_iter().chain(others).map(same).collect()
    }

    /// An unsteady column must still have changed in the rows in which the single statement changes it, and in no others.
    pub fn fault_in_unsteady_columns(
        &self,
        runner: &Runner,
        before: &ScratchDb,
        found: &DbUrl,
    ) -> Result<Option<String>> {
        /// A new value may equal the old one by chance.
        const FEW_ROWS: usize = 2;
        let (key, table) = (self.backfill.key_names().join(", "), &self.backfill.target().quoted);
        for name in runner.unsteady_columns.borrow().iter() {
            let query = format!("SELECT {} FROM {table} ORDER BY {key}", found.engine().quote(name));
            let (old, expected) = (hashes(before.url(), &query)?, hashes(self.after.url(), &query)?);
            let differing = |url: &DbUrl| -> Result<usize> {
                let rows = old.iter().zip(&expected).zip(hashes(url, &query)?);
                Ok(rows.filter(|((old, expected), new)| (old == expected) != (*old == new)).count())
            };
            let rows = differing(found)?;
            if rows > FEW_ROWS && rows > FEW_ROWS + 3 * differing(run(runner, &self.backfill, before)?.0.url())? {
                return Ok(Some(format!(
                    "it does not change {name} in the same rows as the single statement: {rows} differ"
                )));
            }
        }
        Ok(None)
    }

    /// Runs it again, and returns the columns in which the two runs differ, as by a clock or by chance.
    pub fn unsteady_columns(&self, runner: &Runner, before: &ScratchDb) -> Result<Vec<String>> {
        let (again, _) = run(runner, &self.backfill, before)?;
        let (target, key, mut unsteady) = (self.backfill.target(), self.backfill.key_names().join(", "), Vec::new());
        if agree(&self.after, &again, &self.query(&[]))? {
            return Ok(unsteady);
        }
        for column in &target.columns {
            let query = format!("SELECT {key}, {} FROM {}", again.url().engine().quote(&column.name), target.quoted);
            unsteady.extend((!agree(&self.after, &again, &query)?).then(|| column.name.clone()));
        }
        if !agree(&self.after, &again, &self.query(&unsteady))? {
            refuse!("two runs of the update change different rows, so it has no right result to hold strategies to");
        }
        Ok(unsteady)
    }
}
