//! What a database says about itself and its tables.

pub mod identity;
pub mod table;
