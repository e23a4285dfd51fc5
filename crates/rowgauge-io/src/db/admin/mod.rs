//! The tables and databases that rowgauge owns, and what sessions cost.

pub mod cost;
pub mod ddl;
pub mod scratch;
pub mod server;
