//! `rowgauge report`

use std::path::PathBuf;

use clap::Args;
use rowgauge_io::error::Result;
use rowgauge_io::text::units::{parse_count, parse_size};

use crate::analysis;
use crate::report::Format;
use crate::results::Results;

/// Render saved results again, or show what changed between two runs.
#[derive(Args)]
#[command(after_help = "\
Examples:
  rowgauge report reports/latest --forecast 50M --budget 2GiB
  rowgauge report reports/latest/results.json --format html > report.html
  rowgauge report new/results.json --against old/results.json --format markdown")]
pub struct Report {
    /// A results.json, or the folder that holds it.
    results: PathBuf,
    /// Earlier results to show the changes from.
    #[arg(long, value_name = "OLD")]
    against: Option<PathBuf>,
    /// Forecast for this many rows instead, from the same measurements.
    #[arg(long, value_name = "ROWS", value_parser = parse_count)]
    forecast: Option<u64>,
    /// Judge against this memory budget instead.
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    budget: Option<u64>,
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
        let mut results = load(&self.results)?;
        if self.forecast.is_some() || self.budget.is_some() {
            results.options.forecast = self.forecast.unwrap_or(results.options.forecast);
            results.options.budget = self.budget.or(results.options.budget);
            // They were made for the earlier size and budget.
            results.checks.clear();
            analysis::conclude(&mut results);
        }
        super::print(&results.render(format, self.against.as_ref().map(load).transpose()?.as_ref())?)
    }
}
