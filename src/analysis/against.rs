//! The checks of a job against the same job of another commit, which took turns with it. Only what is new or worse fails.

use rowgauge_io::text::units;

use super::baseline::{Tolerance, check_rise};
use super::baseline_statements::RecordedStatements;
use super::deny::Accepted;
use super::gate::{self, check};
use crate::results::{Check, Finding, FindingKind, Growth, Metric, Outcome, Point, Status, StrategyResult, WorkUnit};

const MIB: f64 = 1024.0 * 1024.0;

/// The two sides at the largest size that both finished.
pub struct Pair<'a> {
    base: &'a StrategyResult,
    now: &'a StrategyResult,
    was: &'a Point,
    is: &'a Point,
}

/// A crash that the base has too, at the same size, is not new.
pub fn outcome(base: &StrategyResult, now: &StrategyResult) -> Check {
    let ending = |strategy: &StrategyResult| strategy.trouble().map(|point| (point.rows, point.outcome));
    let own = gate::outcome(now);
    match ending(now) {
        Some((_, outcome))
            if ending(base) == ending(now) && now.last_ok().is_some() && outcome != Outcome::WrongOutput =>
        {
            Check { status: Status::Passed, message: format!("as in the base, {}", own.message), ..own }
        }
        Some((_, Outcome::Failed)) if base.last_ok().is_some() => Check { status: Status::Failed, ..own },
        _ => own,
    }
}

impl<'a> Pair<'a> {
    pub fn of(base: &'a StrategyResult, now: &'a StrategyResult) -> Option<Pair<'a>> {
        let with_base = |is: &'a Point| Some((base.ok_points().find(|was| was.rows == is.rows)?, is));
        now.ok_points().rev().find_map(with_base).map(|(was, is)| Pair { base, now, was, is })
    }

    /// RSS follows a runtime's garbage, so what stays alive stands in for it where that is known.
    fn steady(&self, metric: Metric) -> Metric {
        let is_collected = [self.was, self.is].iter().all(|point| point.get(Metric::LiveHeap).is_some());
        if metric == Metric::Rss && is_collected { Metric::LiveHeap } else { metric }
    }

    /// What a change may add whatever the size: a module, a few statements, a look-up table.
    fn slack(&self, metric: Metric) -> f64 {
        match (metric, self.now.work_unit) {
            (Metric::Rss | Metric::LiveHeap, _) => 4.0 * MIB,
            (Metric::DbWork, Some(WorkUnit::RowsExamined)) => 1000.0,
            (Metric::DbWork, Some(WorkUnit::BytesRead)) => MIB,
            (Metric::DbWork, _) => 10_000.0,
            _ => 10.0,
        }
    }

    /// Whether the figure is larger by more than two runs of one program differ.
    fn has_risen(&self, metric: Metric) -> bool {
        const NOISE: f64 = 0.03;
        let metric = self.steady(metric);
        let figures = self.was.get(metric).zip(self.is.get(metric));
        figures.is_none_or(|(was, is)| is > (1.0 + NOISE) * was + self.slack(metric) / 2.0)
    }

    /// With equal figures, two classes differ only by chance.
    fn growth(&self, metric: Metric) -> Option<Check> {
        let was = *self.base.growth.get(&metric).filter(|&&growth| growth != Growth::Unclear)?;
        let check = gate::growth(self.now, metric, was, "was");
        Some(if self.has_risen(metric) { check } else { Check { status: Status::Passed, ..check } })
    }

    /// Whether the base may well have the finding too, and only fell short of the evidence.
    fn may_be_old(&self, finding: &Finding) -> bool {
        match finding.kind {
            FindingKind::WholeResult | FindingKind::Leak => !self.has_risen(Metric::Rss),
            kind => {
                let was_sent =
                    |text: &String| self.was.sql.as_ref().is_some_and(|sql| sql.statements.contains_key(text));
                self.base.undecided.contains_key(&kind)
                    && finding.statement.as_ref().is_some_and(was_sent)
                    && !self.has_risen(Metric::Statements)
                    && !self.has_risen(Metric::DbWork)
            }
        }
    }

    pub fn checks(&self, tolerances: &[Tolerance], accepted: &[Accepted], on_server: bool) -> Vec<Check> {
        let (name, rows) = (&self.now.name, self.is.rows);
        let metrics = Metric::ALL.iter().copied().filter(|metric| metric.tolerance().is_some());
        let mut checks = Vec::new();
        for metric in metrics.filter(|&metric| metric != Metric::DbWork || self.base.work_unit == self.now.work_unit) {
            let Some(before) = self.was.get(self.steady(metric)) else { continue };
            let figures = (before, self.is.get(self.steady(metric)));
            let rise = check_rise(self.now, metric, figures, tolerances, on_server, self.slack(metric));
            checks.push(gate::metric_check(name, self.steady(metric), &format!("at {}", units::rows(rows)), rise));
            checks.extend(self.growth(metric));
        }
        let is_excused = |finding: &Finding| self.may_be_old(finding) || accepted.iter().any(|one| one.covers(finding));
        match RecordedStatements::at(self.base, rows) {
            Some(statements) => checks.extend(statements.check(self.now, is_excused)),
            None if self.now.workers > Some(1) => {}
            None => checks.push(check(name, "statements", Status::Undecided, "those of the base were not measured")),
        }
        checks
    }
}
