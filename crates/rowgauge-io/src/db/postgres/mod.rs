//! PostgreSQL.

mod address;
pub mod admin;
mod backfill;
#[cfg(feature = "postgres")]
mod binary;
#[cfg(feature = "postgres")]
mod binary_input;
mod catalog;
#[cfg(feature = "postgres")]
mod connection;
mod ddl;
mod dialect;
mod dump;
mod exact;
mod growing;
#[cfg(feature = "postgres")]
mod login;
mod narrow_types;
mod password_file;
mod planner;
#[cfg(feature = "postgres")]
mod pooler;
mod service_file;
#[cfg(feature = "postgres")]
mod settings;
mod snapshot;
mod source_schema;
#[cfg(feature = "postgres")]
mod text;
#[cfg(feature = "postgres")]
mod types;
mod writing;

use crate::db::capabilities::{Capabilities, ClientUrls, OnlineChanges, Savepoints};
use crate::db::{Implementation, ServerImplementation};

pub struct Postgres;

pub const CAPABILITIES: Capabilities = Capabilities {
    name: "PostgreSQL",
    schemes: &["postgres", "postgresql"],
    example_url: "postgres://bench@localhost/postgres",
    clients: ClientUrls { scheme: "postgresql", rails_scheme: "postgresql", jdbc_suffix: "" },
    has_copy: true,
    shares_snapshots_freely: true,
    has_loose_types: false,
    has_booleans: true,
    has_unsigned_integers: false,
    has_transactional_ddl: true,
    nulls_sort_first: false,
    seeks_by_tuple: true,
    savepoints: Savepoints::Nested,
    online_changes: OnlineChanges::Concurrently,
};

impl Implementation for Postgres {
    fn as_server(&self) -> Option<&dyn ServerImplementation> {
        Some(self)
    }
}

impl ServerImplementation for Postgres {}

#[cfg(not(feature = "postgres"))]
impl crate::db::driver::Connect for Postgres {}
