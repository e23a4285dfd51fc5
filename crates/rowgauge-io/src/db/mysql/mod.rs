//! MySQL and MariaDB.

mod address;
pub mod admin;
mod backfill;
mod catalog;
#[cfg(feature = "mysql")]
mod connection;
mod ddl;
mod definitions;
mod dialect;
mod exact;
mod growing;
#[cfg(feature = "mysql")]
mod login;
mod narrow_types;
mod option_file;
mod planner;
mod rollback;
#[cfg(feature = "mysql")]
mod settings;
mod snapshot;
mod source_schema;
#[cfg(feature = "mysql")]
mod values;
mod writing;

use crate::db::capabilities::{Capabilities, ClientUrls, OnlineChanges, Savepoints};
use crate::db::{Implementation, ServerImplementation};

pub struct Mysql;

pub const CAPABILITIES: Capabilities = Capabilities {
    name: "MySQL",
    schemes: &["mysql", "mariadb"],
    example_url: "mysql://bench@localhost",
    // MariaDB's JDBC driver takes a mysql: URL only with this suffix, and MySQL's ignores it.
    clients: ClientUrls { scheme: "mysql", rails_scheme: "mysql2", jdbc_suffix: "&permitMysqlScheme=true" },
    has_copy: false,
    shares_snapshots_freely: false,
    has_loose_types: false,
    has_booleans: false,
    has_unsigned_integers: true,
    has_transactional_ddl: false,
    nulls_sort_first: true,
    // MariaDB scans from the start of the index.
    seeks_by_tuple: false,
    savepoints: Savepoints::Replaced,
    online_changes: OnlineChanges::ByAlgorithm,
};

impl Implementation for Mysql {
    fn as_server(&self) -> Option<&dyn ServerImplementation> {
        Some(self)
    }
}

impl ServerImplementation for Mysql {}

#[cfg(not(feature = "mysql"))]
impl crate::db::driver::Connect for Mysql {}
