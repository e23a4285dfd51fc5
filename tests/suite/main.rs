//! The conformance suite. Tests that need a server or a browser are ignored unless `scripts/test` runs them.

#[macro_use]
mod support;

mod against;
mod backfill;
mod cancelling;
mod catalog;
mod commands;
mod connecting;
mod csv_conventions;
mod csv_dialects;
mod csv_files;
mod csv_writer;
mod custom_job;
mod datasets;
mod errors;
mod exporting;
mod findings;
mod gate;
mod growing;
mod harness;
mod jobs;
mod layers;
mod library;
mod lines;
mod logging_in;
mod memory;
mod outputs;
mod paging;
mod plans;
mod pooling;
mod report_snapshots;
mod reports;
mod round_trip;
mod settings;
mod shards;
mod shop;
mod sizes;
mod snapshots;
mod sqlite_trace;
mod values;
mod writing;

#[global_allocator]
static ALLOCATOR: rowgauge::Allocator = rowgauge::Allocator;
