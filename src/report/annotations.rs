//! Findings as GitHub Actions' workflow commands, which show on the lines of a pull request.

use std::path::Path;

use super::findings;
use crate::results::{Results, Status};

fn escaped(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    escaped(text).replace(':', "%3A").replace(',', "%2C")
}

/// `folder` is the working folder, relative to the repository.
pub fn render(results: &Results, folder: &Path) -> String {
    let annotate = |shown: findings::Shown| {
        let finding = shown.finding;
        let fails =
            results.checks.iter().any(|check| check.kind == Some(finding.kind) && check.status == Status::Failed);
        let place = finding.line.as_ref().and_then(|line| line.rsplit_once(':')).map(|(file, line)| {
            format!("file={},line={},", property(&folder.join(file).to_string_lossy()), property(line))
        });
        let statement = finding.statement.as_deref().map(findings::brief);
        let parts = [Some(&finding.summary), statement.as_ref(), Some(&shown.figures), Some(&finding.remedy)];
        format!(
            "::{} {}title={}::{}\n",
            if fails { "error" } else { "warning" },
            place.unwrap_or_default(),
            property(&format!("rowgauge: {}", finding.kind)),
            escaped(&parts.into_iter().flatten().cloned().collect::<Vec<_>>().join("\n"))
        )
    };
    findings::shown(results).into_iter().map(annotate).collect()
}
