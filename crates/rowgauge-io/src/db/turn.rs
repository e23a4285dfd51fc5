//! Makes two imports into one table take turns, since in opposite orders they would deadlock.

use super::table::Table;
use super::{Db, Engine};
use crate::error::Result;

/// Waits for the turn. Call it in a transaction.
pub fn take(db: &Db, table: &Table) -> Result<()> {
    let name = [table.quoted.as_str().into()];
    match db.engine() {
        Engine::Sqlite => Ok(()),
        Engine::Postgres => {
            db.rows("SELECT pg_advisory_xact_lock(hashtextextended('rowgauge ' || \0, 0))", &name).map(drop)
        }
        Engine::Mysql => db.rows(&format!("SELECT GET_LOCK({MYSQL_TURN}, 86400)"), &name).map(drop),
    }
}

/// MySQL's lock outlasts the transaction.
pub fn end(db: &Db, table: &Table) {
    if db.engine() == Engine::Mysql {
        // If this fails the connection is gone, and the lock with it.
        let _ = db.rows(&format!("SELECT RELEASE_LOCK({MYSQL_TURN})"), &[table.quoted.as_str().into()]);
    }
}

const MYSQL_TURN: &str = "CONCAT('rowgauge ', CRC32(CONCAT_WS('.', DATABASE(), ?)))";
