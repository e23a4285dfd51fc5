//! SQLite, in this process.

pub mod catalog;
#[cfg(feature = "sqlite")]
mod connection;
#[cfg(feature = "sqlite")]
mod lock_wait;
#[cfg(feature = "sqlite")]
pub mod meter;
#[cfg(feature = "sqlite")]
mod statement;
pub mod writing;

#[cfg(feature = "sqlite")]
pub use connection::Sqlite;
