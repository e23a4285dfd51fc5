//! What a client cost the database, and how to stop what a killed one left running.

use crate::db::{Db, DbUrl};
use crate::error::Result;

/// The rows ever examined in a scratch database, where the server counts them by database.
pub fn database_work(url: &DbUrl) -> Result<Option<u64>> {
    url.engine().as_server().map_or(Ok(None), |server| server.database_work(url))
}

/// Stops the statement of a session that we opened. One that has already ended is no error.
pub fn cancel_session(db: &Db, id: u64) {
    let _ = db.engine().as_server().map(|server| server.cancel_session(db, id));
}
