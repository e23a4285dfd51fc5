//! `rowgauge report`

use std::path::PathBuf;

use clap::Args;
use rowgauge_io::error::Result;

use crate::report::Format;
use crate::results::Results;

/// Render saved results again, or show what changed between two runs.
#[derive(Args)]
#[command(after_help = "\
Examples:
  rowgauge report reports/latest/results.json --format html > report.html
  rowgauge report new/results.json --against old/results.json --format markdown")]
pub struct Report {
    /// A results.json, or the folder that holds it.
    results: PathBuf,
    /// Earlier results to show the changes from.
    #[arg(long, value_name = "OLD")]
    against: Option<PathBuf>,
    /// The form to print.
    #[arg(long, default_value = "terminal", ignore_case = true)]
    format: Format,
    /// Short for --format details.
    #[arg(long, conflicts_with = "format")]
    details: bool,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let load = |path: &PathBuf| Results::load(if path.is_dir() { path.join("results.json") } else { path.clone() });
        let format = if self.details { Format::Details } else { self.format };
        super::print(&load(&self.results)?.render(format, self.against.as_ref().map(load).transpose()?.as_ref())?)
    }
}
