//! Keeps TRUNCATE, a rewrite or a swap of tables from emptying a snapshot: none of them keeps the older rows for it.

use crate::db::Db;
use crate::error::{Error, Result};

/// The user's own relations that this transaction has a lock on. Those from 16384 up are the user's.
const LOCKED: &str = "SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND relation >= 16384";

/// The statement that locks the tables which `sql` names, as far as this user may. It takes no snapshot.
pub fn lock_statement(db: &Db, sql: &str) -> Result<Option<String>> {
    let _holds_the_locks = db.transaction("BEGIN READ ONLY", None)?;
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

/// Gives the transactions of `readers` the snapshot and the locks that `first` has.
pub fn share(first: &Db, readers: &[Db], locks: Option<&str>) -> Result<()> {
    let snapshot = first.list("SELECT pg_export_snapshot()", &[])?.concat();
    for reader in readers {
        // DDL that queues between two readers would otherwise hold the later one for ever.
        reader.execute("SET TRANSACTION SNAPSHOT \0; SET LOCAL lock_timeout = '60s'", &[snapshot.as_str().into()])?;
        locks.iter().try_for_each(|locks| reader.run(&format!("{locks} NOWAIT")))?;
    }
    Ok(())
}

/// Covers the tables that could not be locked beforehand, such as one that a function reads.
pub fn verify(db: &Db) -> Result<()> {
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
