//! What it takes to keep scratch databases on a server. `admin` is a session outside them.

use std::path::PathBuf;

use super::scratch::ScratchDb;
use crate::db::dialect::Settings;
use crate::db::{Db, DbUrl};
use crate::error::Result;

/// Where a server says that it listens, on its own machine.
#[derive(Default)]
pub struct Listening {
    pub port: Option<u16>,
    /// A bare file name stands for that socket in any folder.
    pub sockets: Vec<PathBuf>,
}

pub fn listening(db: &Db) -> Result<Listening> {
    db.engine().as_server().map_or_else(|| Ok(Listening::default()), |server| server.listening(db))
}

pub trait Admin {
    fn listening(&self, db: &Db) -> Result<Listening>;

    /// Lists the databases whose names start with `rowgauge`.
    fn databases_query(&self) -> &'static str;

    /// Gives 1 if it took the lock that its parameter names. The lock lasts at least as long as the transaction.
    fn try_lock_query(&self) -> &'static str;

    /// What a session needs so as to make and drop databases, even from one that is read-only by default.
    fn admin_settings(&self) -> Settings {
        &[]
    }

    /// Without `options` it is in UTF-8.
    fn create_database(&self, admin: &Db, name: &str, options: Option<&str>) -> Result<()>;

    /// The statement that lets `CURRENT_USER` create scratch databases.
    fn grant_statement(&self, user: &str) -> String;

    /// Creates `to`, which has just been dropped, as an exact copy of `from`.
    fn copy_database(&self, admin: &Db, from: &ScratchDb, to: &ScratchDb) -> Result<()>;

    fn end_sessions(&self, admin: &Db, database: &str) -> Result<()>;

    /// Stops the statement of a session that we opened.
    fn cancel_session(&self, admin: &Db, id: u64) -> Result<()>;

    /// Text that changes with any change to the database's rows or tables. None if that cannot be told.
    fn write_mark(&self, url: &DbUrl) -> Result<Option<String>>;

    /// Makes new sessions use the indexes that they would use on large tables, or undoes that. False if it cannot.
    fn plan_as_large(&self, _url: &DbUrl, _wanted: bool) -> Result<bool> {
        Ok(false)
    }

    /// The rows ever examined in a database, where the server counts them by database.
    fn database_work(&self, _url: &DbUrl) -> Result<Option<u64>> {
        Ok(None)
    }
}
