//! `rowgauge merge`

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use rowgauge_io::error::Result;
use rowgauge_io::text::units;
use rowgauge_io::transfer::parts::MergeOptions;

use super::progress::Meter;

/// Join the parts of a sharded export. It refuses a missing, repeated, damaged, stale or foreign part.
#[derive(Args)]
#[command(after_help = "Example:\n  rowgauge merge parts --out orders.csv")]
pub struct Merge {
    /// The parts, or the folder that holds them.
    #[arg(required = true)]
    parts: Vec<PathBuf>,
    /// The file to write, or - for standard output.
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Accepts this long between one part's end and the next one's start. [default: 6h, or any within a named run]
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    max_gap: Option<Duration>,
    /// Accepts parts from different servers or files, such as the replicas of one database.
    #[arg(long)]
    any_source: bool,
}

impl Merge {
    pub fn run(self) -> Result<()> {
        let meter = Meter::new();
        let (rows, parts) =
            MergeOptions::default().max_gap(self.max_gap).any_source(self.any_source).merge(&self.parts, &self.out)?;
        meter.finish(
            &format!("Merged {} from {parts} parts into {}", units::exact_rows(rows), self.out.display()),
            rows,
            &[],
        );
        Ok(())
    }
}
