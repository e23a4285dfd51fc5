//! One consistent state of the data, for one reader or several.

use super::source::{Origin, Selection};
use super::table::Table;
use super::{Access, Connection, Db, Engine, Transaction, mysql, postgres, query};
use crate::error::{Error, Result};

/// A transaction in which every read sees the same state.
///
/// Its tables are locked against DDL before that state is fixed: a table that is rewritten later looks empty in it.
pub struct Snapshot {
    db: Db,
    transaction: Transaction,
    /// What takes those locks.
    locks: Option<String>,
    /// The table's name as SQL, unless a query is read.
    table: Option<String>,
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
        let is_needed = db.engine().has_copy() && !db.0.in_transaction.get();
        is_needed.then(|| Snapshot::reading(db, None, &sql.replace(db.parameter(), "NULL"))).transpose()
    }

    fn reading(db: &Db, table: Option<String>, sql: &str) -> Result<Snapshot> {
        let locks = match db.engine() {
            Engine::Sqlite => None,
            Engine::Postgres => postgres::snapshot::lock_statement(db, sql)?,
            Engine::Mysql => table.as_ref().map(|table| format!("SELECT 1 FROM {table} LIMIT 0")),
        };
        let transaction = begin(db, false)?;
        locks.iter().try_for_each(|locks| db.run(locks))?;
        Ok(Snapshot { db: db.clone(), transaction, locks, table })
    }

    /// Fails if what was read cannot be trusted.
    pub fn end(self) -> Result<()> {
        verify(&self.db)
    }

    /// Opens up to `count` connections that all see one state, until they are closed. It may be a later state than this.
    pub fn share(self, count: usize) -> Result<Vec<Connection>> {
        let Snapshot { db, transaction, locks, table } = self;
        let mut readers = (0..count).map(|_| Db::connect(db.url(), Access::ReadOnly)).collect::<Result<Vec<_>>>()?;
        let transactions = match db.engine() {
            Engine::Sqlite => {
                drop(transaction);
                share_sqlite(&db, &mut readers)?
            }
            Engine::Postgres => {
                let transactions = begin_all(&readers)?;
                postgres::snapshot::share(&db, &readers, locks.as_deref())?;
                drop(transaction);
                transactions
            }
            Engine::Mysql => {
                drop(transaction);
                let (Some(table), Some(locks)) = (table, locks) else {
                    return Err(Error::input(
                        "on MySQL, several workers can share a snapshot of a table, but not of a query",
                    ));
                };
                mysql::snapshot::while_writers_wait(&db, &readers, &table, || {
                    let transactions = begin_all(&readers)?;
                    readers.iter().try_for_each(|reader| reader.run(&locks)).map(|()| transactions)
                })?
            }
        };
        transactions.into_iter().for_each(Transaction::leave_open);
        Ok(readers.into_iter().map(Db::into_connection).collect())
    }
}

/// Why two statements of one transaction could see different states of these rows, if they could.
pub fn lacking(db: &Db, selection: &Selection) -> Result<Option<String>> {
    match (db.engine(), &selection.origin) {
        (Engine::Mysql, Origin::Table(name)) => mysql::snapshot::lacking(db, &Table::open(db, name)?.quoted),
        (Engine::Mysql, Origin::Query(sql)) => mysql::snapshot::lacking(db, sql),
        (Engine::Sqlite | Engine::Postgres, _) => Ok(None),
    }
}

/// Fails if a table that this transaction has read was replaced after its state was fixed.
pub fn verify(db: &Db) -> Result<()> {
    if db.engine() == Engine::Postgres { postgres::snapshot::verify(db) } else { Ok(()) }
}

/// Unless `at_once`, a server fixes the state with the first read.
fn begin(db: &Db, at_once: bool) -> Result<Transaction> {
    match db.engine() {
        Engine::Sqlite => {
            let transaction = db.transaction("BEGIN", None)?;
            // A bare BEGIN pins nothing.
            db.run("SELECT count(*) FROM sqlite_schema")?;
            Ok(transaction)
        }
        Engine::Postgres => db.transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", None),
        Engine::Mysql => {
            db.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
            let now = if at_once { "WITH CONSISTENT SNAPSHOT," } else { "" };
            db.transaction(&format!("START TRANSACTION {now} READ ONLY"), None)
        }
    }
}

fn begin_all(readers: &[Db]) -> Result<Vec<Transaction>> {
    readers.iter().map(|reader| begin(reader, true)).collect()
}

fn share_sqlite(idle: &Db, readers: &mut Vec<Db>) -> Result<Vec<Transaction>> {
    const ATTEMPTS: usize = 50;
    // This moves when any other connection commits.
    let version = || idle.number("PRAGMA data_version", &[]);
    for _ in 0..ATTEMPTS {
        let (before, transactions) = (version()?, begin_all(readers)?);
        if version()? == before {
            return Ok(transactions);
        }
    }
    // Writers never paused for long enough, and one reader needs no pause.
    readers.truncate(1);
    begin_all(readers)
}
