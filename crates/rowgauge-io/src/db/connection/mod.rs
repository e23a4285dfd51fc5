//! A connection, its transactions, and what watches over it.

pub mod driver;
pub mod observer;
pub mod placeholders;
pub mod row_builder;
pub mod session;
#[cfg(feature = "tls")]
pub mod tls;
pub mod watchdog;
