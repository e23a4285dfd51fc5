//! Makes a second import into a table wait for the first, since in opposite orders they would deadlock.

use crate::db::{Db, Table};
use crate::error::Result;

/// Queries whose parameter is the table's name.
#[derive(Default)]
pub struct ImportLock {
    /// None where writers wait for each other anyway.
    pub take: Option<String>,
    /// None for a lock that ends with the transaction.
    pub release: Option<String>,
}

/// Waits for the lock. Call it in a transaction.
pub fn take(db: &Db, table: &Table) -> Result<()> {
    run(db, table, db.engine().import_lock().take)
}

pub fn release(db: &Db, table: &Table) {
    // If this fails the connection is gone, and the lock with it.
    let _ = run(db, table, db.engine().import_lock().release);
}

fn run(db: &Db, table: &Table, query: Option<String>) -> Result<()> {
    query.map_or(Ok(()), |query| db.rows(&query, &[table.quoted.as_str().into()]).map(drop))
}
