//! After a sweep, runs the trials that explain its findings: where each one is, and whether an index ends it.

use rowgauge_io::error::Result;

use super::session::Session;
use crate::analysis::findings::pages_by_offset;
use crate::report::files;
use crate::results::{Finding, FindingKind, Results, Status};
use crate::sweep::Wanted;
use crate::trial::Purpose;

/// Each takes a trial or a few.
const MOST_SCANS_TRIED: usize = 3;
const PROFILE_ROWS: u64 = 20_000;

impl Session {
    pub(super) fn explain_findings(&mut self) -> Result<()> {
        let results = self.results();
        for (index, result) in results.strategies.iter().enumerate() {
            let Some(largest) = result.last_ok().filter(|_| !self.sweep.strategies[index].is_built_in()) else {
                continue;
            };
            let is_worse =
                self.checks_against_base(&results, result).iter().flatten().any(|check| check.status == Status::Failed);
            let wanted = Wanted {
                statements: is_worse || result.findings.iter().any(|finding| finding.statement.is_some()),
                memory: result
                    .findings
                    .iter()
                    .any(|finding| matches!(finding.kind, FindingKind::Leak | FindingKind::WholeResult)),
            };
            let may_lack_index = |finding: &&Finding| {
                finding.kind == FindingKind::RepeatedScan && !finding.statement.as_deref().is_some_and(pages_by_offset)
            };
            let scans: Vec<_> = result.findings.iter().filter(may_lack_index).take(MOST_SCANS_TRIED).collect();
            if !scans.is_empty() && self.sweep.runner.data.own().is_none() {
                self.sweep.with_fixture(largest.rows, |sweep, fixture| {
                    scans.iter().try_for_each(|finding| sweep.prove_index(fixture, index, finding))
                })?;
                // It now has an index that the job's own data lacks.
                self.sweep.last_fixture = None;
            }
            self.sweep.explain(index, wanted)?;
        }
        Ok(())
    }

    /// The statements and lines of the session's one strategy, at one size.
    pub fn profile_lines(mut self) -> Result<Results> {
        self.check_outputs(files::of_report(false))?;
        let rows = self.config.rows.last().copied().unwrap_or(PROFILE_ROWS);
        self.sweep.with_fixture(rows, |sweep, fixture| sweep.trial(fixture, 0, &Purpose::Counting))?;
        self.sweep.results[0].require_success()?;
        self.sweep.explain(0, Wanted { statements: true, memory: true })?;
        let results = self.results();
        self.finish(results)
    }
}
