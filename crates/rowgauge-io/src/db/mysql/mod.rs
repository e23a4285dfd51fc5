//! MySQL and MariaDB.

pub mod catalog;
pub mod client_options;
#[cfg(feature = "mysql")]
mod connection;
pub mod copy;
#[cfg(feature = "mysql")]
mod login;
mod narrow_types;
mod option_file;
mod rollback;
#[cfg(feature = "mysql")]
mod settings;
pub mod snapshot;
#[cfg(feature = "mysql")]
mod values;
pub mod writing;

#[cfg(feature = "mysql")]
pub use connection::Mysql;
