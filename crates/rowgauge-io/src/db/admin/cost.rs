//! What a client cost the database, and how to stop what a killed one left running.

use crate::db::{Db, DbUrl};
use crate::error::Result;

/// The rows ever examined in a scratch database, where the server counts them by database.
pub fn database_work(url: &DbUrl) -> Result<Option<u64>> {
    url.engine().as_server().map_or(Ok(None), |server| server.database_work(url))
}

/// Makes new sessions on a scratch database use the indexes that they would use on large tables, or undoes that.
/// Returns whether the database can do so.
pub fn plan_as_large(url: &DbUrl, wanted: bool) -> Result<bool> {
    url.engine().as_server().map_or(Ok(false), |server| server.plan_as_large(url, wanted))
}

/// Stops the statement of a session that we opened. One that has already ended is no error.
pub fn cancel_session(db: &Db, id: u64) {
    let _ = db.engine().as_server().map(|server| server.cancel_session(db, id));
}
