//! `rowgauge merge`

use std::path::PathBuf;

use clap::Args;

use super::progress::Meter;
use crate::error::Result;
use crate::transfer::parts;
use crate::units;

/// Join the parts of a sharded export. It refuses a missing, repeated, damaged or foreign part.
#[derive(Args)]
#[command(after_help = "Example:\n  rowgauge merge parts --out orders.csv")]
pub struct Merge {
    /// The parts, or the folder that holds them.
    #[arg(required = true)]
    parts: Vec<PathBuf>,
    /// The file to write, or - for standard output.
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl Merge {
    pub fn run(self) -> Result<()> {
        let meter = Meter::new();
        let (rows, parts) = parts::merge(&self.parts, &self.out)?;
        meter.finish(
            &format!("Merged {} from {parts} parts into {}", units::exact_rows(rows), self.out.display()),
            rows,
            &[],
        );
        Ok(())
    }
}
