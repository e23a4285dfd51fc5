//! Moves rows between SQLite, PostgreSQL, MySQL and CSV: exactly, and in flat memory.
//!
//! - [`Export`] and [`Import`] move a table to CSV and back.
//! - [`Transfer`] joins any [`Reader`] to any [`Writer`], with a closure between them if you like.
//! - [`Lookup`] finds rows by key, through a [`Cache`].
//!
//! Everything here blocks. Call it from a thread that is not driving an async runtime.
//! The crate `rowgauge` re-exports all of this, and measures it.

#![cfg_attr(doc, warn(missing_docs))]
// Without a database's feature, some of what the others share with it goes unused.
#![cfg_attr(
    not(all(feature = "sqlite", feature = "postgres", feature = "mysql")),
    allow(dead_code, unused_imports, unused_variables)
)]

/// Implements `Debug` with these fields only. A URL is never among them, since it may hold a password.
macro_rules! impl_debug {
    ($name:ident $(<$generic:tt>)? { $($field:ident),* }) => {
        impl$(<$generic>)? std::fmt::Debug for $name$(<$generic>)? {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.debug_struct(stringify!($name))$(.field(stringify!($field), &self.$field))*.finish_non_exhaustive()
            }
        }
    };
}

#[path = ""]
mod internal {
    pub mod cache;
    pub mod csv;
    pub mod db;
    pub mod error;
    pub mod files;
    pub mod interrupt;
    pub mod row;
    pub mod strategy;
    pub mod text;
    pub mod transfer;
}

// The modules are public for the crate `rowgauge` alone, and may change in any release.
// They are private to rustdoc, so that it shows and checks only `api`.
#[cfg(doc)]
use internal::*;
#[cfg(not(doc))]
#[doc(hidden)]
pub use internal::*;

#[doc(inline)]
pub use api::*;

/// Where this crate was compiled from, so that a profile knows its lines.
#[doc(hidden)]
pub const SOURCE_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

#[doc(hidden)]
pub mod api {
    pub use crate::cache::{Cache, MemoryCache, RedisCache};
    pub use crate::csv::{
        CsvFormat, CsvOptions, CsvReader, CsvWriter, DateOrder, DecimalMark, Escape, Reading, Skipped,
    };
    pub use crate::db::batch::{Mode, Written};
    pub use crate::db::source::{Selection, Source};
    pub use crate::db::{Db, Transaction};
    pub use crate::error::{Details, Error, Result};
    pub use crate::row::{Column, EachRow, Kind, OwnedValue, Reader, Value, Writer};
    pub use crate::strategy::{Cursor, ExportStrategy, FetchAll, Keyset, Lookup, Offset, TableWriter};
    pub use crate::transfer::parts::{MergeOptions, Shard, merge};
    pub use crate::transfer::{Export, Exported, Import, Imported, Progress, Transfer};
}

/// For the doc examples: moves to a temporary folder, whose `shop.db` has three `people` and an empty `archive`.
#[doc(hidden)]
pub fn example_shop() -> Result<(tempfile::TempDir, Db)> {
    let folder = tempfile::tempdir()?;
    std::env::set_current_dir(&folder)?;
    std::fs::File::create("shop.db")?;
    let db = Db::open("shop.db")?;
    for table in ["people", "archive"] {
        db.execute(&format!("CREATE TABLE {table} (id INTEGER PRIMARY KEY, name TEXT)"), &[])?;
    }
    db.execute("INSERT INTO people VALUES (1, 'Ada'), (2, 'Bo'), (3, NULL)", &[])?;
    Ok((folder, db))
}
