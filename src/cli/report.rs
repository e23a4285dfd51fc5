//! `rowgauge report`

use std::path::{Path, PathBuf};

use clap::Args;
use rowgauge_io::error::{OnPath, Result, refuse};
use rowgauge_io::text::units::{parse_count, parse_size};

use crate::analysis;
use crate::report::{Format, files, render_history};
use crate::results::Results;

/// Render saved results again, show what changed between two runs, or draw many over their commits.
#[derive(Args)]
#[command(after_help = "\
Examples:
  rowgauge report reports/latest --forecast 50M --budget 2GiB
  rowgauge report reports/latest/results.json --format html > report.html
  rowgauge report new/results.json --against old/results.json --format markdown
  rowgauge report history/ --format html > history.html")]
pub struct Report {
    /// A results.json, or the folder that holds it. Several, or a folder of them, are a history.
    #[arg(required = true)]
    results: Vec<PathBuf>,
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

/// A file, a report's folder, or any other folder with all the results under it.
fn gather(path: &Path, all: &mut Vec<Results>) -> Result<()> {
    let own = path.join("results.json");
    if !path.is_dir() || own.exists() {
        return Results::load(if path.is_dir() { &own } else { path }).map(|results| all.push(results));
    }
    for entry in path.read_dir().on("read", path)? {
        let (entry, is_json) = (entry?, |path: &Path| path.extension().is_some_and(|extension| extension == "json"));
        let is_results =
            |path: &Path| is_json(path) && std::fs::read_to_string(path).is_ok_and(|text| files::is_results(&text));
        if entry.file_type()?.is_dir() || is_results(&entry.path()) {
            gather(&entry.path(), all)?;
        }
    }
    Ok(())
}

impl Report {
    pub fn run(self) -> Result<()> {
        let load = |path: &PathBuf| Results::load(if path.is_dir() { path.join("results.json") } else { path.clone() });
        let format = if self.details { Format::Details } else { self.format };
        let mut all = Vec::new();
        self.results.iter().try_for_each(|path| gather(path, &mut all))?;
        if all.len() > 1 {
            if self.against.is_some() || self.forecast.is_some() || self.budget.is_some() {
                refuse!("--against, --forecast and --budget apply to one run, and these are {}", all.len());
            }
            return super::print(&render_history(&all, format)?);
        }
        let Some(mut results) = all.pop() else { refuse!("there are no results in {}", self.results[0].display()) };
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
