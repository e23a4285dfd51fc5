//! What a report says in words, besides the verdict.

use rowgauge_io::text::units;

use super::cells::{Cell, Tone};
use crate::results::{Check, Outcome, Results, Status};

pub fn heading(results: &Results) -> String {
    let options = &results.options;
    let (data, database) = (&options.data, &results.environment.database);
    let mut text = match results.lone_job() {
        Some(job) => format!("{} on {data}, on {database}", job.name),
        None => format!("{} of {data} on {database}", results.job),
    };
    for (seconds, what) in [(options.latency, "per round trip"), (options.row_cost, "of CPU per row")] {
        if seconds > 0.0 {
            text += &format!(", with {} {what}", units::seconds(seconds));
        }
    }
    text
}

/// What was run, and at which sizes.
pub fn extent(results: &Results) -> String {
    let sizes = || results.strategies.iter().flat_map(|strategy| &strategy.points).map(|point| point.rows);
    let span = match sizes().min().zip(sizes().max()) {
        Some((least, most)) if least < most => {
            format!(", from {} to {}", units::count(least as f64), units::rows(most))
        }
        Some((_, only)) => format!(", at {}", units::rows(only)),
        None => String::new(),
    };
    let took =
        results.environment.seconds.map(|seconds| format!(", in {}", units::seconds(seconds))).unwrap_or_default();
    format!("Measured {}{span}{took}.", heading(results))
}

/// The statements of the pick, after their title.
pub fn script(results: &Results) -> Option<(String, &str)> {
    Some((format!("{}, for {}", results.verdict.pick.as_ref()?, results.options.engine), results.script()?))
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
    // Checks that say the same are told together.
    let mut lines: Vec<(&Check, Vec<&str>, &str)> = Vec::new();
    for check in open {
        // The rest of a finding is shown with the findings.
        let is_shown =
            check.kind.is_some() && results.strategy(&check.strategy).is_some_and(|strategy| !strategy.is_built_in());
        let message = if is_shown { check.message.lines().next().unwrap_or_default() } else { &check.message };
        let is_same = |(other, _, said): &&mut (&Check, Vec<&str>, &str)| {
            check.kind.is_some() && (&other.strategy, other.status, *said) == (&check.strategy, check.status, message)
        };
        match lines.last_mut().filter(is_same) {
            Some((_, subjects, _)) if subjects.contains(&check.subject.as_str()) => {}
            Some((_, subjects, _)) => subjects.push(&check.subject),
            None => lines.push((check, vec![&check.subject], message)),
        }
    }
    let line = |(check, subjects, message): &(&Check, Vec<&str>, &str)| {
        format!("{} {}, {}: {message}", label(check.status), check.strategy, subjects.join(", "))
    };
    Some((summary, lines.iter().map(line).collect()))
}

/// What went wrong, a paragraph each. `evidence` adds the rows that differ, which may be the user's own.
pub fn troubles(results: &Results, evidence: bool) -> Vec<String> {
    let mut notes = Vec::new();
    if results.environment.debug_build {
        notes.push("This is an unoptimised build, so the times of built-in strategies and functions say little. Memory and counts hold.".to_owned());
    }
    let partly_compared: Vec<_> = results.strategies.iter().filter(|strategy| !strategy.left_out.is_empty()).collect();
    for alike in partly_compared.chunk_by(|a, b| a.left_out == b.left_out) {
        let names = alike.iter().map(|strategy| strategy.name.as_str()).collect::<Vec<_>>().join(", ");
        let parts = alike[0].left_out.join("; ");
        notes.push(format!("{names}: not compared, since two runs of the reference differ in it: {parts}."));
    }
    for strategy in &results.strategies {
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
