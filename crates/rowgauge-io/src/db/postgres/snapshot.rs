//! Keeps TRUNCATE, a rewrite or a swap of tables from emptying a snapshot: none of them keeps the older rows for it.

use super::Postgres;
use crate::db::snapshot::{Snapshot, Snapshots, begin_all};
use crate::db::{Db, Transaction};
use crate::error::{Error, Result};

/// The user's own relations that this transaction has a lock on. Those from 16384 up are the user's.
const LOCKED: &str = "SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND relation >= 16384";

impl Snapshots for Postgres {
    /// It covers the tables that this user may lock, and takes no snapshot.
    fn lock_statement(&self, db: &Db, _: Option<&str>, sql: &str) -> Result<Option<String>> {
        let _holds_the_locks = db.begin_with("BEGIN READ ONLY", None)?;
        match db.describe(sql) {
            // Whoever runs it reports that.
            Err(Error::Rejected(_)) => return Ok(None),
            described => described?,
        };
        let lockable = format!(
        "SELECT oid::regclass FROM pg_class WHERE oid IN ({LOCKED}) AND relkind IN ('r', 'p', 'v')
         AND has_table_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE') ORDER BY relkind DESC, oid"
    );
        let tables = db.list(&lockable, &[])?;
        Ok((!tables.is_empty()).then(|| format!("LOCK TABLE {} IN ACCESS SHARE MODE", tables.join(", "))))
    }

    fn begin_snapshot(&self, db: &Db, _: bool) -> Result<Transaction> {
        db.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", None)
    }

    fn share_snapshot(&self, first: Snapshot, readers: &mut Vec<Db>) -> Result<Vec<Transaction>> {
        let transactions = begin_all(readers)?;
        let snapshot = first.db.list("SELECT pg_export_snapshot()", &[])?.concat();
        for reader in readers {
            // DDL that queues between two readers would otherwise hold the later one for ever.
            reader
                .execute("SET TRANSACTION SNAPSHOT \0; SET LOCAL lock_timeout = '60s'", &[snapshot.as_str().into()])?;
            first.locks.iter().try_for_each(|locks| reader.run(&format!("{locks} NOWAIT")))?;
        }
        Ok(transactions)
    }

    /// Covers the tables that could not be locked beforehand, such as one that a function reads.
    fn verify_snapshot(&self, db: &Db) -> Result<()> {
        // `pg_class` is read as the snapshot has it, and the functions tell of the present.
        let replaced = format!(
            "SELECT l.relation::regclass FROM ({LOCKED}) l LEFT JOIN pg_class c ON c.oid = l.relation
         WHERE (pg_identify_object('pg_class'::regclass, l.relation, 0)).type = 'table'
           AND c.relfilenode IS DISTINCT FROM COALESCE(pg_relation_filenode(l.relation), 0)"
        );
        match db.list(&replaced, &[])?.first() {
            Some(table) => Err(Error::unavailable(format!(
                "the table {table} was rewritten or replaced as the export began, so its rows were not seen; run it again"
            ))),
            None => Ok(()),
        }
    }
}
