//! What is said of one job of the user's own: whether it will survive, and at what cost.

use rowgauge_io::text::units;

use super::memory_need::runs_out_of_heap;
use super::verdict::rough_in_unit;
use crate::results::{FindingKind, Growth, Metric, Outcome, Results, StrategyResult, Verdict};

fn size(results: &Results, rows: u64) -> String {
    units::rows(rows) + &results.options.table.as_ref().map(|table| format!(" of {table}")).unwrap_or_default()
}

fn needs(results: &Results, job: &StrategyResult) -> String {
    let fact =
        job.confirmed.as_ref().filter(|point| point.rows == results.options.forecast && point.outcome == Outcome::Ok);
    // A scan that is still a small part of the time will be most of it at the forecast size.
    let leaves_out_scan = job.growth.get(&Metric::Time) != Some(&Growth::Quadratic)
        && job.findings.iter().any(|finding| finding.kind == FindingKind::RepeatedScan);
    let figure = |metric: Metric| match fact {
        Some(point) => point.get(metric).map(|value| metric.format(value)),
        None if metric == Metric::Time && leaves_out_scan => None,
        None => job.estimate(metric).map(|estimate| metric.format(rough_in_unit(metric, estimate.value))),
    };
    let (at, verb) = (size(results, results.options.forecast), if fact.is_some() { "took" } else { "needs about" });
    match (figure(Metric::Rss), figure(Metric::Time)) {
        (Some(memory), Some(time)) => format!("At {at} this job {verb} {memory} and {time}."),
        (Some(memory), None) => format!("At {at} this job {verb} {memory}; its time is unclear."),
        (None, Some(time)) => format!("At {at} this job {verb} {time}; its memory is unclear."),
        (None, None) => format!("What this job needs at {at} is unclear; larger sizes would tell."),
    }
}

fn ending(results: &Results, job: &StrategyResult) -> Option<String> {
    let point = job.trouble()?;
    let at = size(results, point.rows);
    Some(match point.outcome {
        Outcome::WrongOutput => format!("This job gives a wrong result at {at}."),
        Outcome::OutOfMemory => format!("This job runs out of memory at {at}."),
        Outcome::Timeout => format!("This job timed out at {at}."),
        Outcome::Failed => format!("This job fails at {at}."),
        Outcome::Ok | Outcome::NotRun => "This job was not run.".to_owned(),
    })
}

/// Also returns whether it fits.
fn budget(results: &Results, job: &StrategyResult) -> Option<(bool, String)> {
    if let Some(heap) = job.heap_limit_in_the_way() {
        return Some((false, format!("It {}.", runs_out_of_heap(heap))));
    }
    let (budget, rss) = results.options.budget.zip(job.estimate(Metric::Rss))?;
    let limit = units::bytes(budget as f64);
    Some(match job.outgrows_budget_at.filter(|_| rss.value > budget as f64) {
        Some(0) => (false, format!("It needs more than {limit} at any size.")),
        Some(rows) => (
            false,
            format!("It goes over {limit} at about {}.", units::rows(super::verdict::rough(rows as f64) as u64)),
        ),
        None if rss.high > budget as f64 => (false, format!("It may go over {limit}.")),
        None => (true, format!("It fits in {limit}.")),
    })
}

pub fn decide(results: &Results, job: &StrategyResult) -> Verdict {
    let ending = ending(results, job);
    if let Some(reason) = job.shown_nothing.as_ref().filter(|_| ending.is_none()) {
        return Verdict { pick: None, sentences: vec![format!("This run has shown nothing: {reason}.")] };
    }
    let has_ended = ending.is_some();
    let dies_at = job.findings.iter().filter(|finding| finding.kind == FindingKind::GrowingStatement);
    let dies_at = dies_at.filter_map(|finding| finding.cost.fails_at).min().filter(|_| !has_ended);
    let mut sentences: Vec<_> = ending.into_iter().collect();
    sentences.extend(dies_at.map(|_| {
        format!(
            "At {} this job sends a statement that is too large for the database.",
            size(results, results.options.forecast)
        )
    }));
    let budget = budget(results, job).filter(|(fits, _)| !fits || sentences.is_empty());
    if sentences.is_empty() || job.outcome() == Outcome::Timeout && job.forecast.is_some() {
        sentences.push(needs(results, job));
    }
    let fits = budget.as_ref().map_or(job.growth.get(&Metric::Rss) == Some(&Growth::Flat), |(fits, _)| *fits);
    sentences.extend(budget.map(|(_, sentence)| sentence));
    let is_sound = !has_ended && job.findings.is_empty() && job.undecided.is_empty();
    sentences.extend(is_sound.then(|| "No fault was found.".to_owned()));
    Verdict { pick: (is_sound && fits).then(|| job.name.clone()), sentences }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_linear_time_is_not_given_for_a_job_with_a_repeated_scan() {
        let results = Results::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/findings.json")).unwrap();
        let mut job = results.strategies[0].clone();
        assert!(needs(&results, &job).contains("days"));
        job.growth.insert(Metric::Time, Growth::Linear);
        assert!(!needs(&results, &job).contains("days"));
    }
}
