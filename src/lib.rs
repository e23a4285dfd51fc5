//! Measures, forecasts and gates the memory and speed of database batch jobs, and runs the strategy that wins.
//!
//! - [`Harness`] runs your own job on grown copies of your database, and names its [`results::Finding`]s.
//! - It also puts your own function, reader or writer beside the built-in strategies, under `cargo bench` or in a test.
//! - [`Export`] and [`Import`] move a table to CSV and back.
//! - [`Transfer`] joins any [`Reader`] to any [`Writer`], with a closure between them if you like.
//! - [`Lookup`] finds rows by key, through a [`Cache`].
//!
//! Everything here blocks. Call it from a thread that is not driving an async runtime.

#![warn(missing_docs)]
// Without a server's feature, some of what its decoder shares with the others goes unused.
#![cfg_attr(not(all(feature = "postgres", feature = "mysql")), allow(dead_code, unused_imports))]

mod analysis;
mod cli;
mod command;
mod config;
mod dataset;
mod git;
mod harness;
mod job;
mod meter;
mod report;
pub mod results;
mod sweep;
mod trial;

#[doc(inline)]
pub use rowgauge_io::api::*;

#[doc(hidden)]
pub use crate::cli::main as cli_main;
pub use crate::dataset::Dataset;
pub use crate::harness::Harness;
pub use crate::job::{AnyResult, JobName as Job, Task};
pub use crate::meter::heap::Allocator;
pub use crate::report::Format;
pub use crate::results::{FindingKind, Growth, Metric, Outcome, Results};
