//! The files of a report folder, and how to tell each from a user's file of the same name.

use std::path::Path;

use rowgauge_io::error::Result;
use rowgauge_io::files::overwrite::{self, Input, Replaces, has_keys};
use serde_json::{Map, Value};

use super::{Format, chart};
use crate::results::Results;

pub struct ReportFile {
    pub name: &'static str,
    is_ours: fn(&str) -> bool,
}

const fn file(name: &'static str, is_ours: fn(&str) -> bool) -> ReportFile {
    ReportFile { name, is_ours }
}

pub const PROFILE: ReportFile =
    file("dhat-heap.json", |text| has_keys(text, &["dhatFileVersion"]) && text.contains("rowgauge"));

static EVERY_REPORT: [ReportFile; 5] = [
    file("results.json", is_results),
    file("index.html", |text| text.contains("<h1><small>rowgauge</small>")),
    file("decision.svg", is_chart),
    file("memory.svg", is_chart),
    file("throughput.svg", is_chart),
];

pub(super) static GATE_FILES: [(ReportFile, Format); 4] = [
    (file("summary.md", |text| text.starts_with("## rowgauge: ")), Format::Markdown),
    (file("results.csv", |text| text.starts_with("job,strategy,rows,outcome,digest,")), Format::Csv),
    (file("junit.xml", |text| text.contains("<testsuites name=\"rowgauge\"")), Format::Junit),
    (file("bencher.json", is_bencher), Format::Bencher),
];

pub fn is_results(text: &str) -> bool {
    has_keys(text, &["format", "job", "environment", "rowgauge"])
}

fn is_chart(text: &str) -> bool {
    text.starts_with("<svg") && text.contains(chart::DARK)
}

/// Ours names each benchmark JOB/STRATEGY/ROWS, and gives it an RSS.
fn is_bencher(text: &str) -> bool {
    let is_ours = |(name, measures): (&String, &Value)| name.matches('/').count() >= 2 && measures.get("rss").is_some();
    serde_json::from_str::<Map<_, _>>(text).is_ok_and(|benchmarks| benchmarks.iter().all(is_ours))
}

impl ReportFile {
    /// Refuses a folder in which this file would replace one that is not ours.
    pub fn check(&self, folder: &Path, inputs: &[Input]) -> Result<()> {
        overwrite::check(&folder.join(self.name), Replaces::Earlier("report", self.is_ours), inputs)
    }
}

/// What [`Results::save`] may write.
pub fn of_report(gated: bool) -> impl Iterator<Item = &'static ReportFile> {
    EVERY_REPORT.iter().chain(GATE_FILES.iter().map(|(file, _)| file).filter(move |_| gated))
}

/// Removes what an earlier check left in a report folder, so that CI never takes its pass for a later one's.
pub fn remove_gate_files(folder: &Path) {
    if Results::load(folder.join("results.json")).is_ok_and(|earlier| !earlier.checks.is_empty()) {
        for (file, _) in GATE_FILES.iter().filter(|(file, _)| file.check(folder, &[]).is_ok()) {
            let _ = std::fs::remove_file(folder.join(file.name));
        }
    }
}
