//! One consistent state of the data, for one reader or several.

use super::source::Source;
use super::{Access, Connection, Db, Engine, Transaction};
use crate::error::{Error, Result};

/// Begins a transaction in which every read sees the same state.
pub fn begin(db: &Db) -> Result<Transaction> {
    match db.engine() {
        Engine::Sqlite => {
            let transaction = db.transaction("BEGIN", None)?;
            // A bare BEGIN pins nothing.
            db.run("SELECT count(*) FROM sqlite_schema")?;
            Ok(transaction)
        }
        Engine::Postgres => db.transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", None),
        Engine::Mysql => {
            db.run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
            db.transaction("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY", None)
        }
    }
}

/// Opens up to `count` connections that all see one state, until they are closed.
pub fn share(db: &Db, source: &Source, count: usize) -> Result<Vec<Connection>> {
    const ATTEMPTS: usize = 50;
    let mut readers = (0..count).map(|_| Db::connect(db.url(), Access::ReadOnly)).collect::<Result<Vec<_>>>()?;
    let begin_all = |readers: &[Db]| readers.iter().map(begin).collect::<Result<Vec<_>>>();
    let transactions = match db.engine() {
        _ if count == 1 => begin_all(&readers)?,
        Engine::Sqlite => {
            // This moves when any other connection commits.
            let version = || db.number("PRAGMA data_version", &[]);
            let attempt = || -> Result<_> {
                let (before, transactions) = (version()?, begin_all(&readers)?);
                Ok((version()? == before).then_some(transactions))
            };
            match (0..ATTEMPTS).find_map(|_| attempt().transpose()) {
                Some(transactions) => transactions?,
                // Writers never paused for long enough, and one reader needs no pause.
                None => {
                    readers.truncate(1);
                    begin_all(&readers)?
                }
            }
        }
        Engine::Postgres => {
            let transactions = begin_all(&readers)?;
            let snapshot = readers[0].list("SELECT pg_export_snapshot()", &[])?.concat();
            for reader in &readers[1..] {
                // DDL that queues between two readers would otherwise hold the later one for ever.
                reader.execute(
                    "SET TRANSACTION SNAPSHOT \0; SET LOCAL lock_timeout = '60s'",
                    &[snapshot.as_str().into()],
                )?;
            }
            transactions
        }
        Engine::Mysql => {
            let Some(table) = &source.table else {
                return Err(Error::Input(
                    "on MySQL, several workers can share a snapshot of a table, but not of a query".into(),
                ));
            };
            db.run("SET SESSION lock_wait_timeout = 10")?;
            db.run(&format!("LOCK TABLES {} READ", table.quoted))
                .map_err(|error| error.at("several workers need a brief lock (LOCK TABLES) to share a snapshot"))?;
            let transactions = begin_all(&readers);
            db.run("UNLOCK TABLES")?;
            transactions?
        }
    };
    transactions.into_iter().for_each(Transaction::leave_open);
    Ok(readers.into_iter().map(Db::into_connection).collect())
}
