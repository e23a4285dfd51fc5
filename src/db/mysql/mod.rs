//! MySQL and MariaDB.

pub mod catalog;
#[cfg(feature = "mysql")]
mod connection;
pub mod copy;
#[cfg(feature = "mysql")]
mod login;
#[cfg(feature = "mysql")]
mod values;

#[cfg(feature = "mysql")]
pub use connection::Mysql;
