//! PostgreSQL.

#[cfg(feature = "postgres")]
mod binary;
pub mod catalog;
pub mod client_options;
#[cfg(feature = "postgres")]
mod connection;
#[cfg(feature = "postgres")]
mod login;
mod narrow_types;
mod password_file;
#[cfg(feature = "postgres")]
mod pooler;
mod service_file;
#[cfg(feature = "postgres")]
mod settings;
pub mod snapshot;
#[cfg(feature = "postgres")]
mod text;
#[cfg(feature = "postgres")]
mod tls;
#[cfg(feature = "postgres")]
mod types;
pub mod writing;

#[cfg(feature = "postgres")]
pub use connection::Postgres;
