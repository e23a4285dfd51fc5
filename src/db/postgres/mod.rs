//! PostgreSQL.

#[cfg(feature = "postgres")]
mod binary;
pub mod catalog;
#[cfg(feature = "postgres")]
mod connection;
#[cfg(feature = "postgres")]
mod login;
#[cfg(feature = "postgres")]
mod text;
#[cfg(feature = "postgres")]
mod tls;
#[cfg(feature = "postgres")]
mod types;

#[cfg(feature = "postgres")]
pub use connection::Postgres;
