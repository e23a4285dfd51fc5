//! What is seen on the wire between a client and its server.

pub mod mysql;
pub mod relay;
