//! SQLite, in this process.

mod backfill;
mod catalog;
#[cfg(feature = "sqlite")]
mod connection;
mod ddl;
mod dialect;
mod exact;
mod growing;
#[cfg(feature = "sqlite")]
mod lock_wait;
#[cfg(feature = "sqlite")]
mod meter;
mod planner;
mod snapshot;
mod source_schema;
#[cfg(feature = "sqlite")]
mod statement;
mod writing;

use std::ffi::{c_int, c_void};

use crate::db::capabilities::{Capabilities, ClientUrls, OnlineChanges, Savepoints};
use crate::db::{Implementation, ServerImplementation};

pub struct Sqlite;

pub const CAPABILITIES: Capabilities = Capabilities {
    name: "SQLite",
    schemes: &["sqlite", "sqlite3"],
    example_url: "shop.db",
    clients: ClientUrls { scheme: "sqlite", rails_scheme: "sqlite3", jdbc_suffix: "" },
    has_copy: false,
    shares_snapshots_freely: true,
    has_loose_types: true,
    has_booleans: false,
    has_unsigned_integers: false,
    has_transactional_ddl: true,
    nulls_sort_first: true,
    seeks_by_tuple: true,
    savepoints: Savepoints::NotNeeded,
    online_changes: OnlineChanges::None,
};

impl Implementation for Sqlite {
    fn as_server(&self) -> Option<&dyn ServerImplementation> {
        None
    }
}

#[cfg(not(feature = "sqlite"))]
impl crate::db::driver::Connect for Sqlite {}

/// Turns off SQLite's global allocation lock. Call it before anything has used SQLite.
pub fn tune() {
    #[cfg(feature = "sqlite")]
    meter::tune();
}

/// The entry point of a SQLite extension. It takes a connection, a place for an error, and SQLite's functions.
pub type Extension = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void) -> c_int;

/// From now on SQLite's memory is counted, and `trace` gets each connection. Call it before anything has used SQLite.
///
/// With `skip_fsync`, connections do not wait for the disk, which changes no count.
pub fn start_meter(skip_fsync: bool, trace: Extension) -> crate::Result<()> {
    #[cfg(feature = "sqlite")]
    meter::install(skip_fsync, trace)?;
    Ok(())
}
