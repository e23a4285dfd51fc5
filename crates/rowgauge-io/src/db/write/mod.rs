//! Writing rows to a table, exactly.

pub mod batch;
pub mod destination;
pub mod exact;
pub mod import_lock;
pub mod sequence;
pub mod target;
