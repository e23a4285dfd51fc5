//! SQLite's snapshots. Connections share one by all beginning while no one commits.

use super::Sqlite;
use crate::db::snapshot::{Snapshot, Snapshots, begin_all};
use crate::db::{Db, Transaction};
use crate::error::Result;

impl Snapshots for Sqlite {
    fn begin_snapshot(&self, db: &Db, _: bool) -> Result<Transaction> {
        let transaction = db.begin_with("BEGIN", None)?;
        // A bare BEGIN pins nothing.
        db.run("SELECT count(*) FROM sqlite_schema")?;
        Ok(transaction)
    }

    fn share_snapshot(&self, first: Snapshot, readers: &mut Vec<Db>) -> Result<Vec<Transaction>> {
        const ATTEMPTS: usize = 50;
        drop(first.transaction);
        // This moves when any other connection commits.
        let version = || first.db.number("PRAGMA data_version", &[]);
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
}
