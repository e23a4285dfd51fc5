//! What a report says in words, besides the verdict.

use rowgauge_io::text::units;

use super::cells::{Cell, Tone};
use crate::results::{Outcome, Results, Status};

pub fn heading(results: &Results) -> String {
    let options = &results.options;
    let mut text = format!("{} of {} on {}", results.job, options.data, results.environment.database);
    for (seconds, what) in [(options.latency, "per round trip"), (options.row_cost, "of CPU per row")] {
        if seconds > 0.0 {
            text += &format!(", with {} {what}", units::seconds(seconds));
        }
    }
    text
}

/// One line for the whole gate, and each check that did not pass.
pub fn gate(results: &Results) -> Option<(Cell, Vec<String>)> {
    let count = |status| results.checks.iter().filter(|check| check.status == status).count();
    let (passed, undecided, failed) = (count(Status::Passed), count(Status::Undecided), count(Status::Failed));
    let summary = match results.checks.iter().map(|check| check.status).max()? {
        Status::Passed if passed == 1 => Cell::toned("The gate passed its one check.", Tone::Good),
        Status::Passed => Cell::toned(format!("The gate passed all {passed} checks."), Tone::Good),
        Status::Undecided => Cell::toned(
            format!("The gate could not decide {undecided} of {} checks.", results.checks.len()),
            Tone::Warning,
        ),
        Status::Failed => {
            Cell::toned(format!("The gate failed {failed} of {} checks.", results.checks.len()), Tone::Bad)
        }
    };
    let open = results.checks.iter().filter(|check| check.status != Status::Passed);
    let label = |status| if status == Status::Failed { "FAILED" } else { "UNDECIDED" };
    Some((
        summary,
        open.map(|check| format!("{} {}, {}: {}", label(check.status), check.strategy, check.subject, check.message))
            .collect(),
    ))
}

/// What went wrong, a paragraph each. `evidence` adds the rows that differ, which may be the user's own.
pub fn troubles(results: &Results, evidence: bool) -> Vec<String> {
    let mut notes = Vec::new();
    if results.environment.debug_build {
        notes.push("This is an unoptimised build, so the times of built-in strategies and functions say little. Memory and counts hold.".to_owned());
    }
    for strategy in &results.strategies {
        if !strategy.left_out.is_empty() {
            let (name, parts) = (&strategy.name, strategy.left_out.join("; "));
            notes.push(format!("{name}: not compared, since two runs of the reference differ in it: {parts}."));
        }
        for point in strategy.points.iter().chain(&strategy.confirmed).filter(|point| point.outcome != Outcome::Ok) {
            let size = if point.outcome == Outcome::NotRun && strategy.last_ok().is_none() {
                String::new()
            } else {
                format!(" at {}", units::rows(point.rows))
            };
            let more = point
                .evidence
                .as_ref()
                .filter(|_| evidence)
                .map(|evidence| format!("\n{evidence}"))
                .unwrap_or_default();
            notes.push(format!(
                "{}: {}{size}: {}{more}",
                strategy.name,
                point.outcome,
                point.detail.as_deref().unwrap_or_default()
            ));
        }
    }
    notes
}
