//! An UPDATE of many rows, done in parts. Only keys are ever sent to the database.

mod clauses;
mod engine;
mod parts;
mod script;

pub use self::engine::{Backfilling, PageUse, Script};
pub use self::parts::{Backfill, Form};
