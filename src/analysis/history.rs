//! Many runs of one job, in the order of their commits, and the places where a figure stepped.

use std::collections::{BTreeMap, BTreeSet};

use super::metrics::Models;
use crate::results::metric::Nature;
use crate::results::{FindingKind, Metric, Outcome, Results, StrategyResult, median};

/// A level is the median of up to this many runs.
const WINDOW: usize = 5;

/// One strategy of one job, on the same data.
pub struct History<'a> {
    /// Oldest first.
    pub runs: Vec<(&'a Results, &'a StrategyResult)>,
    /// The size that the figures are for.
    pub rows: u64,
    /// For each run, its figure.
    pub figures: BTreeMap<Metric, Vec<Option<f64>>>,
    pub steps: Vec<Step>,
}

pub struct Step {
    /// The first run after it.
    pub run: usize,
    pub change: Change,
}

pub enum Change {
    Level { metric: Metric, before: f64, after: f64 },
    Finding { kind: FindingKind, is_new: bool },
    Outcome(Outcome),
}

/// The least share by which a level moves in a step, and the runs that must show it on each side.
fn evidence(metric: Metric) -> (f64, usize) {
    match (metric, metric.nature()) {
        (Metric::LongestTransaction, _) => (1.0, 3),
        (_, Nature::Duration) => (0.25, 3),
        (_, Nature::Memory) => (0.1, 1),
        _ => (0.05, 1),
    }
}

fn steps(metric: Metric, figures: &[(usize, f64)], same_machine: impl Fn(usize, usize) -> bool) -> Vec<Step> {
    let (share, least_runs) = evidence(metric);
    let level = |runs: &[(usize, f64)]| median(&mut runs.iter().map(|run| run.1).collect::<Vec<_>>());
    let (mut start, mut steps) = (0, Vec::new());
    for at in 1..figures.len() {
        if metric.nature() == Nature::Duration && !same_machine(figures[at - 1].0, figures[at].0) {
            start = at;
        }
        let Some(later) = figures.get(at..at + least_runs).filter(|_| at - start >= least_runs) else { continue };
        let before = level(&figures[start.max(at.saturating_sub(WINDOW))..at]);
        let is_above = later.iter().all(|run| run.1 > (1.0 + share) * before);
        if is_above || later.iter().all(|run| (1.0 + share) * run.1 < before) {
            steps.push(Step { run: figures[at].0, change: Change::Level { metric, before, after: level(later) } });
            start = at;
        }
    }
    steps
}

fn finding_steps(runs: &[(&Results, &StrategyResult)]) -> Vec<Step> {
    let kinds: BTreeSet<_> = runs.iter().flat_map(|(_, job)| &job.findings).map(|finding| finding.kind).collect();
    let of_kind = |kind: FindingKind| {
        let known = runs.iter().enumerate().filter_map(|(run, (_, job))| {
            let has_it = job.findings.iter().any(|finding| finding.kind == kind);
            (has_it || !job.undecided.contains_key(&kind) && !job.statements.is_empty()).then_some((run, has_it))
        });
        let known: Vec<_> = known.collect();
        let changes = known.windows(2).filter(|pair| pair[0].1 != pair[1].1);
        changes
            .map(|pair| Step { run: pair[1].0, change: Change::Finding { kind, is_new: pair[1].1 } })
            .collect::<Vec<_>>()
    };
    kinds.into_iter().flat_map(of_kind).collect()
}

impl<'a> History<'a> {
    pub fn all(results: &'a [Results]) -> Vec<History<'a>> {
        let mut sorted: Vec<_> = results.iter().collect();
        sorted.sort_by_key(|run| {
            let started = run.environment.started.parse::<jiff::Timestamp>().ok();
            let commit = run.environment.commit.as_ref().map(|commit| (commit.time, commit.place_in_second));
            (commit.or(started.map(|started| (started, 0))), started)
        });
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for run in sorted {
            for job in run.strategies.iter().filter(|job| job.outcome() != Outcome::NotRun) {
                let key =
                    (&run.job, &run.options.data, &run.options.engine, &job.name, run.lone_job().map(|job| &job.does));
                groups.entry(key).or_default().push((run, job));
            }
        }
        groups.into_values().map(History::of).collect()
    }

    fn of(runs: Vec<(&'a Results, &'a StrategyResult)>) -> History<'a> {
        let mut times_measured = BTreeMap::<u64, usize>::new();
        runs.iter()
            .flat_map(|(_, job)| job.ok_points())
            .for_each(|point| *times_measured.entry(point.rows).or_default() += 1);
        let most = times_measured.values().copied().max().unwrap_or(0);
        let rows = times_measured.into_iter().rfind(|&(_, times)| 2 * times > most).map_or(0, |(rows, _)| rows);

        let unit = runs.last().and_then(|(_, job)| job.work_unit);
        let mut figures = BTreeMap::<Metric, Vec<Option<f64>>>::new();
        for (at, (_, job)) in runs.iter().enumerate() {
            let (point, models) =
                (job.ok_points().find(|point| point.rows == rows), std::cell::LazyCell::new(|| Models::fit(job)));
            let was_busy = point.or(job.last_ok()).is_some_and(|point| point.slowdown.is_some());
            for &metric in job.growth.keys().filter(|&&metric| metric != Metric::DbWork || job.work_unit == unit) {
                let figure = point
                    .and_then(|point| point.get(metric))
                    .or_else(|| Some(models.get(metric)?.at(rows as f64).value));
                let is_disturbed = was_busy && metric.nature() == Nature::Duration && metric != Metric::Cpu;
                figures.entry(metric).or_insert_with(|| vec![None; runs.len()])[at] = figure.filter(|_| !is_disturbed);
            }
        }
        figures.retain(|&metric, figures| metric != Metric::WorkingRss && figures.iter().any(Option::is_some));

        let same_machine =
            |one: usize, other: usize| runs[one].0.environment.machine == runs[other].0.environment.machine;
        let mut all = finding_steps(&runs);
        let outcome = |run: usize| runs[run].1.outcome();
        let turns = (0..runs.len()).filter(|&run| outcome(run) != run.checked_sub(1).map_or(Outcome::Ok, outcome));
        all.extend(turns.map(|run| Step { run, change: Change::Outcome(outcome(run)) }));
        // Where a live heap is known, RSS follows the garbage.
        for (&metric, values) in
            figures.iter().filter(|(metric, _)| **metric != Metric::Rss || !figures.contains_key(&Metric::LiveHeap))
        {
            let known: Vec<_> = values.iter().enumerate().filter_map(|(run, value)| Some((run, (*value)?))).collect();
            all.extend(steps(metric, &known, same_machine));
        }
        all.sort_by_key(|step| step.run);
        History { runs, rows, figures, steps: all }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stepped_at(metric: Metric, values: &[f64]) -> Vec<usize> {
        let figures: Vec<_> = values.iter().copied().enumerate().collect();
        steps(metric, &figures, |_, _| true).iter().map(|step| step.run).collect()
    }

    #[test]
    fn a_count_steps_at_once_and_a_time_only_if_it_stays() {
        let values = [10.0, 10.2, 9.9, 16.0, 10.1, 10.0, 20.0, 20.3, 19.8, 20.0];
        assert_eq!(stepped_at(Metric::Statements, &values), [3, 4, 6]);
        assert_eq!(stepped_at(Metric::Time, &values), [6]);
    }

    #[test]
    fn a_time_does_not_step_with_the_machine() {
        let figures: Vec<_> = [1.0, 1.0, 1.0, 2.0, 2.0, 2.0].into_iter().enumerate().collect();
        assert_eq!(steps(Metric::Time, &figures, |_, _| true).len(), 1);
        assert_eq!(steps(Metric::Time, &figures, |_, run| run != 3).len(), 0);
    }
}
