//! Results in, text out.

mod annotations;
mod axis;
mod cells;
mod changes;
mod chart;
mod charts;
mod ci;
pub mod files;
mod findings;
mod history;
mod html;
mod labels;
mod markdown;
mod prose;
mod tables;
mod terminal;

use std::path::Path;

use rowgauge_io::error::{OnPath, Result, refuse};
use rowgauge_io::files::stored;

pub use self::annotations::render as render_annotations;
pub use self::history::render as render_history;
pub use self::terminal::{lines as render_lines, profile as render_profile};
use crate::results::Results;

/// A form that results can be rendered in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Format {
    /// The answer, the findings and one table, in 100 columns.
    Terminal,
    /// The same, and then every other table.
    Details,
    /// One page with charts, which needs no network and no script.
    Html,
    /// Tables for a pull request or a job summary.
    Markdown,
    /// One line for each strategy and size.
    Csv,
    /// One test case for each check.
    Junit,
    /// Bencher Metric Format.
    Bencher,
    /// The contents of `results.json`.
    Json,
}

impl Results {
    /// Renders these results, and what has changed since `against` if that is given.
    pub fn render(&self, format: Format, against: Option<&Results>) -> Result<String> {
        let shows_changes = matches!(format, Format::Terminal | Format::Details | Format::Html | Format::Markdown);
        let against = against.or(self.base.as_deref().filter(|_| shows_changes));
        Ok(match (format, against) {
            (_, Some(old)) if old.job != self.job => {
                refuse!("these are results of different jobs: {} and {}", old.job, self.job)
            }
            (Format::Terminal, _) => terminal::render(self, against, false),
            (Format::Details, _) => terminal::render(self, against, true),
            (Format::Html, _) => html::render(self, against)?,
            (Format::Markdown, _) => markdown::render(self, against),
            (_, Some(_)) => refuse!("--against works with the formats terminal, markdown and html"),
            (Format::Csv, _) => ci::csv(self),
            (Format::Junit, _) => ci::junit(self),
            (Format::Bencher, _) => ci::bencher(self),
            (Format::Json, _) => serde_json::to_string_pretty(self).expect("results are plain data"),
        })
    }

    /// Writes `results.json`, `index.html` and the main charts into `folder`. A check also gets the formats for CI.
    ///
    /// It replaces an earlier report. If any other file has one of those names, it writes nothing.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        let gated = !self.checks.is_empty();
        files::of_report(gated).try_for_each(|file| file.check(folder, &[]))?;
        std::fs::create_dir_all(folder).on("create", folder)?;
        files::remove_gate_files(folder);
        stored::write_json(&folder.join("results.json"), self)?;
        let for_ci = files::GATE_FILES.iter().filter(|_| gated).map(|(file, format)| (file.name, *format));
        for (name, format) in [("index.html", Format::Html)].into_iter().chain(for_ci) {
            stored::write(&folder.join(name), self.render(format, None)?.as_bytes())?;
        }
        for (name, chart) in charts::standalone(self)? {
            stored::write(&folder.join(name), chart.as_bytes())?;
        }
        Ok(())
    }
}
