//! After a sweep, runs the trials that explain its findings: where each one is, and whether an index ends it.

use rowgauge_io::error::{Error, Result};

use super::session::Session;
use crate::analysis::findings::pages_by_offset;
use crate::report::files;
use crate::results::{Finding, FindingKind, Results};
use crate::sweep::Wanted;
use crate::trial::Purpose;

/// Each takes a trial or a few.
const MOST_SCANS_TRIED: usize = 3;
const PROFILE_ROWS: u64 = 20_000;

impl Session {
    pub(super) fn explain_findings(&mut self) -> Result<()> {
        for (index, result) in self.results().strategies.iter().enumerate() {
            let Some(largest) = result.last_ok().filter(|_| !self.sweep.strategies[index].is_built_in()) else {
                continue;
            };
            let wanted = Wanted {
                statements: result.findings.iter().any(|finding| finding.statement.is_some()),
                memory: result
                    .findings
                    .iter()
                    .any(|finding| matches!(finding.kind, FindingKind::Leak | FindingKind::WholeResult)),
            };
            self.sweep.explain(index, wanted)?;
            let may_lack_index = |finding: &&Finding| {
                finding.kind == FindingKind::RepeatedScan && !finding.statement.as_deref().is_some_and(pages_by_offset)
            };
            let scans: Vec<_> = result.findings.iter().filter(may_lack_index).take(MOST_SCANS_TRIED).collect();
            if !scans.is_empty() && self.sweep.runner.data.own().is_none() {
                let mut fixture = self.sweep.fixture(largest.rows)?;
                scans.iter().try_for_each(|finding| self.sweep.prove_index(&mut fixture, index, finding))?;
            }
        }
        Ok(())
    }

    /// The statements and lines of the session's one strategy, at one size.
    pub fn profile_lines(mut self) -> Result<Results> {
        self.check_outputs(files::of_report(false))?;
        let mut fixture = self.sweep.fixture(self.config.rows.last().copied().unwrap_or(PROFILE_ROWS))?;
        self.sweep.trial(&mut fixture, 0, &Purpose::Counting)?;
        drop(fixture);
        let strategy = &self.sweep.results[0];
        if let Some(point) = strategy.trouble() {
            let why = [&point.detail, &point.evidence].into_iter().flatten().cloned().collect::<Vec<_>>().join("\n");
            return Err(Error::unavailable(format!("{}: {}: {why}", strategy.name, point.outcome)));
        }
        self.sweep.explain(0, Wanted { statements: true, memory: true })?;
        let results = self.results();
        self.finish(results)
    }
}
