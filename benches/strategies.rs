//! The built-in strategies under criterion. `ROWGAUGE_JOB` picks another job, and `ROWGAUGE_OPTIONS` adds options.

use rowgauge::{Harness, Job};

#[global_allocator]
static ALLOCATOR: rowgauge::Allocator = rowgauge::Allocator;

fn main() -> std::process::ExitCode {
    let job = std::env::var("ROWGAUGE_JOB").map_or(Job::Export, |name| name.parse().expect("ROWGAUGE_JOB names a job"));
    Harness::new().job(job).options(&std::env::var("ROWGAUGE_OPTIONS").unwrap_or_default()).bench()
}
