//! One connection type over every database.
//!
//! All that is particular to a database is in its own folder, which has a file for each trait of [`Implementation`].
//! The rest reaches it through [`Engine`], so this file is the only one that names those folders.

mod admin;
pub mod backfill;
mod capabilities;
mod catalog;
mod connection;
mod dialect;
pub mod growing;
mod mysql;
mod postgres;
mod read;
mod sqlite;
pub mod url;
mod write;

pub use self::admin::ddl;
pub use self::admin::server::listening;
pub use self::capabilities::OnlineChanges;
pub use self::catalog::table::Table;
pub use self::catalog::{identity, table};
pub use self::connection::driver::{self, Access, Fetch};
pub use self::connection::session::{Connection, DEFAULT_TIMEOUT, Db, Transaction};
#[cfg(feature = "tls")]
pub use self::connection::tls;
pub use self::connection::{observer, watchdog};
pub use self::read::source::{Selection, Source};
pub use self::read::{paging, planner, snapshot, source};
pub use self::url::DbUrl;
pub use self::write::destination::Mode;
pub use self::write::{batch, import_lock};

pub mod cost {
    pub use super::admin::cost::*;
    pub use super::connection::driver::SessionCost;
    pub use super::mysql::admin::{SESSION_STATUS as MYSQL_SESSION_STATUS, session_cost as mysql_session};
    pub use super::postgres::admin::SESSION_WORK as POSTGRES_SESSION_WORK;
    pub use super::sqlite::{start_meter as meter_sqlite, tune as tune_sqlite};
}

pub mod scratch {
    pub use super::admin::scratch::{remove_database_file as remove_sqlite, *};
}

/// Tells a profile to charge what this module allocates to its caller.
pub const FILE: &str = file!();

macro_rules! engines {
    ($($engine:ident in $folder:ident),*) => {
        /// Which database. It dereferences to its [`Implementation`]. Checkpoints and part records store these names.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum Engine { $($engine),* }

        impl Engine {
            pub const ALL: [Engine; [$(Engine::$engine),*].len()] = [$(Engine::$engine),*];

            fn implementation(self) -> &'static dyn Implementation {
                match self { $(Engine::$engine => &$folder::$engine),* }
            }

            /// Plain data, so that it can be read for each value.
            #[inline]
            fn capabilities(self) -> &'static capabilities::Capabilities {
                match self { $(Engine::$engine => &$folder::CAPABILITIES),* }
            }
        }
    };
}

engines!(Sqlite in sqlite, Postgres in postgres, Mysql in mysql);

/// What every database provides: one trait for each job.
pub trait Implementation:
    driver::Connect
    + dialect::Dialect
    + table::Catalog
    + planner::Planner
    + snapshot::Snapshots
    + write::target::Writing
    + write::exact::ExactValues
    + ddl::Ddl
    + growing::Growing
    + backfill::Backfilling
{
    /// None for a database that is a file.
    fn as_server(&self) -> Option<&dyn ServerImplementation>;
}

/// What a server provides besides.
pub trait ServerImplementation: url::Addresses + admin::server::Admin {}

impl Engine {
    /// The one that needs no server.
    pub const EMBEDDED: Engine = Engine::Sqlite;

    fn server(self) -> &'static dyn ServerImplementation {
        self.implementation().as_server().expect("only a server's URL leads here")
    }
}

impl std::ops::Deref for Engine {
    type Target = dyn Implementation;

    fn deref(&self) -> &Self::Target {
        self.implementation()
    }
}
