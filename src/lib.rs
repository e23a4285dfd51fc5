//! Measures, forecasts and gates the memory and speed of database batch jobs, and runs the strategy that wins.
//!
//! - [`Harness`] puts your own function, reader or writer beside the built-in strategies, under `cargo bench` or in a test.
//! - [`Export`] and [`Import`] move a table to CSV and back.
//! - [`Transfer`] joins any [`Reader`] to any [`Writer`], with a closure between them if you like.
//! - [`Lookup`] finds rows by key, through a [`Cache`].
//!
//! Everything here blocks. Call it from a thread that is not driving an async runtime.

#![warn(missing_docs)]
// Without a database's feature, some of what the others share with it goes unused.
#![cfg_attr(
    not(all(feature = "sqlite", feature = "postgres", feature = "mysql")),
    allow(dead_code, unused_imports, unused_variables)
)]

mod analysis;
mod cache;
mod calendar;
mod checksum;
mod cli;
mod csv;
mod dataset;
mod db;
mod error;
mod harness;
mod interrupt;
mod job;
mod meter;
mod metric;
mod number;
mod overwrite;
mod page;
mod report;
pub mod results;
mod row;
mod scan;
mod secret;
mod stored;
mod strategy;
mod sweep;
mod toml_lines;
mod transfer;
mod trial;
mod units;

pub use crate::cache::{Cache, MemoryCache, RedisCache};
#[doc(hidden)]
pub use crate::cli::main as cli_main;
pub use crate::csv::{CsvFormat, CsvOptions, CsvReader, CsvWriter, DateOrder, DecimalMark, Escape, Reading, Skipped};
pub use crate::dataset::Dataset;
pub use crate::db::Db;
pub use crate::db::batch::{Mode, Written};
pub use crate::db::source::{Selection, Source};
pub use crate::error::{Error, Result};
pub use crate::harness::Harness;
pub use crate::job::{AnyResult, Job, Task};
pub use crate::meter::heap::Allocator;
pub use crate::report::Format;
pub use crate::results::{Growth, Metric, Outcome, Results};
pub use crate::row::{Column, EachRow, Kind, OwnedValue, Reader, Value, Writer};
pub use crate::strategy::{Cursor, ExportStrategy, FetchAll, Keyset, Lookup, Offset, TableWriter};
pub use crate::transfer::parts::{MergeOptions, Shard, merge};
pub use crate::transfer::{Export, Exported, Import, Imported, Progress, Transfer};
