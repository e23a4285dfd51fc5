//! One consistent state of the data, for one reader or several.

use super::query;
use super::source::{Origin, Selection};
use crate::db::{Access, Connection, Db, Table, Transaction};
use crate::error::Result;

/// A transaction in which every read sees the same state.
///
/// Its tables are locked against DDL before that state is fixed: a table that is rewritten later looks empty in it.
pub struct Snapshot {
    pub(crate) db: Db,
    pub(crate) transaction: Transaction,
    /// What takes those locks.
    pub(crate) locks: Option<String>,
    /// The table's name as SQL, unless a query is read.
    pub(crate) table: Option<String>,
}

impl Snapshot {
    pub fn begin(db: &Db, selection: &Selection) -> Result<Snapshot> {
        let (table, sql) = match &selection.origin {
            Origin::Table(name) => {
                let table = Table::open(db, name)?.quoted;
                (Some(table.clone()), format!("SELECT * FROM {table}"))
            }
            Origin::Query(sql) => (None, query::without_terminator(db.engine(), sql).to_owned()),
        };
        Snapshot::reading(db, table, &sql)
    }

    /// For one COPY, which on its own would fix its state first and wait for its locks afterwards.
    pub fn for_copy(db: &Db, sql: &str) -> Result<Option<Snapshot>> {
        let is_needed = db.engine().has_copy() && !db.in_transaction();
        is_needed.then(|| Snapshot::reading(db, None, &sql.replace(db.parameter(), "NULL"))).transpose()
    }

    fn reading(db: &Db, table: Option<String>, sql: &str) -> Result<Snapshot> {
        let locks = db.engine().lock_statement(db, table.as_deref(), sql)?;
        let transaction = db.engine().begin_snapshot(db, false)?;
        locks.iter().try_for_each(|locks| db.run(locks))?;
        Ok(Snapshot { db: db.clone(), transaction, locks, table })
    }

    /// Fails if what was read cannot be trusted.
    pub fn end(self) -> Result<()> {
        self.db.engine().verify_snapshot(&self.db)
    }

    /// Opens up to `count` connections that all see one state, until they are closed. It may be a later state than this.
    pub fn share(self, count: usize) -> Result<Vec<Connection>> {
        let db = self.db.clone();
        let mut readers = (0..count).map(|_| Db::connect(db.url(), Access::ReadOnly)).collect::<Result<Vec<_>>>()?;
        let transactions = db.engine().share_snapshot(self, &mut readers)?;
        transactions.into_iter().for_each(Transaction::leave_open);
        Ok(readers.into_iter().map(Db::into_connection).collect())
    }
}

pub trait Snapshots {
    /// The statement that locks what `sql` reads against DDL. `table` is given unless it is a user's query.
    fn lock_statement(&self, _db: &Db, _table: Option<&str>, _sql: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// Unless `at_once`, a server may fix the state with the first read.
    fn begin_snapshot(&self, db: &Db, at_once: bool) -> Result<Transaction>;

    /// Ends `first`, and begins transactions that all see one state. It may keep fewer readers.
    fn share_snapshot(&self, first: Snapshot, readers: &mut Vec<Db>) -> Result<Vec<Transaction>>;

    /// Why two statements of one transaction could see different states of these rows, if they could.
    fn lacks_snapshot(&self, _db: &Db, _selection: &Selection) -> Result<Option<String>> {
        Ok(None)
    }

    /// Fails if a table that this transaction has read was replaced after its state was fixed.
    fn verify_snapshot(&self, _db: &Db) -> Result<()> {
        Ok(())
    }
}

pub fn begin_all(readers: &[Db]) -> Result<Vec<Transaction>> {
    readers.iter().map(|reader| reader.engine().begin_snapshot(reader, true)).collect()
}
