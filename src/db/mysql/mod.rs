//! MySQL and MariaDB.

pub mod catalog;
pub mod client_options;
#[cfg(feature = "mysql")]
mod connection;
pub mod copy;
#[cfg(feature = "mysql")]
mod login;
mod option_file;
#[cfg(feature = "mysql")]
mod values;

#[cfg(feature = "mysql")]
pub use connection::Mysql;
