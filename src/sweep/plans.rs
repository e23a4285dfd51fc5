//! A planner scans a small table where it would use an index on a large one, so linear work can look quadratic.
//!
//! When work first outgrows the rows, the counting trial is run again with scans turned off. If the work then collapses,
//! there is an index that the planner will turn to, and the whole sweep is measured that way.

use std::collections::BTreeMap;

use rowgauge_io::db::cost;
use rowgauge_io::error::Result;

use super::{Spent, Sweep};
use crate::analysis::findings::SAMPLING_NOISE;
use crate::analysis::model::{BEND, Model};
use crate::results::{Growth, Metric, Point, StrategyResult};
use crate::trial::Purpose;

/// Stands for all statements together, where they were not seen one by one.
const WHOLE_JOB: &str = "";

fn work(point: &Point, statement: &str) -> Option<f64> {
    match statement {
        WHOLE_JOB => point.get(Metric::DbWork),
        text => Some(point.sql.as_ref()?.statements.get(text)?.examined? as f64),
    }
}

/// Whether the work has been through the table several times, and grew faster than the rows.
fn outgrows_rows(series: &[(u64, f64)]) -> bool {
    let Some(&[(smaller, was), (rows, now)]) = series.last_chunk() else { return false };
    let is_quadratic = Model::of_counts(series, SAMPLING_NOISE).is_some_and(|model| model.growth == Growth::Quadratic);
    is_quadratic || now >= 3.0 * rows as f64 && now / rows as f64 > (1.0 + 2.0 * BEND) * was / smaller as f64
}

fn suspects(result: &StrategyResult) -> Vec<String> {
    let texts = result.last_ok().into_iter().flat_map(|point| &point.sql).flat_map(|sql| sql.statements.keys());
    let is_suspect = |statement: &str| {
        let series = result.ok_points().filter_map(|point| Some((point.rows, work(point, statement)?)));
        outgrows_rows(&series.collect::<Vec<_>>())
    };
    let suspects: Vec<_> = texts.filter(|text| is_suspect(text)).cloned().collect();
    if suspects.is_empty() && is_suspect(WHOLE_JOB) { vec![WHOLE_JOB.to_owned()] } else { suspects }
}

impl Sweep {
    /// Checks the plans of the strategies that have just been measured, and measures all sizes again if they would turn.
    /// It then returns what the last of them cost, with the total of all.
    pub(super) fn check_plans(&mut self, active: &[(usize, u64)]) -> Result<Option<Spent>> {
        for &(index, _) in active {
            if !self.plans_as_large && self.would_turn(index)? {
                self.plans_as_large = true;
                return self.measure_again().map(Some);
            }
        }
        Ok(None)
    }

    fn would_turn(&mut self, index: usize) -> Result<bool> {
        let is_ours = self.strategies[index].is_built_in() || self.runner.data.own().is_some();
        if is_ours || !self.has_no_failure(index) {
            return Ok(false);
        }
        let mut suspects = suspects(&self.results[index]);
        suspects.retain(|statement| self.plans_checked.insert((index, statement.clone())));
        let Some(mut fixture) = self.last_fixture.take_if(|_| !suspects.is_empty()) else { return Ok(false) };
        let mut again = None;
        // This asks only whether the database has such a setting.
        if cost::plan_as_large(fixture.start_url(), false)? {
            fixture.plans_as_large = Some(true);
            let mut results = self.apart(|sweep| sweep.trial(&mut fixture, index, &Purpose::Counting).map(drop))?;
            again = results[index].points.pop();
            fixture.plans_as_large = Some(false);
        }
        self.last_fixture = Some(fixture);
        let Some((again, usual)) = again.as_ref().zip(self.results[index].last_ok()) else { return Ok(false) };
        let collapsed = |statement: &String| {
            work(again, statement)
                .zip(work(usual, statement))
                .is_some_and(|(again, usual)| again < (1.0 - BEND) * usual)
        };
        Ok(suspects.iter().any(collapsed))
    }

    fn measure_again(&mut self) -> Result<Spent> {
        let mut sizes = BTreeMap::<u64, Vec<(usize, u64)>>::new();
        let repeats = self.most_repeats();
        for index in (0..self.results.len()).filter(|&index| self.has_no_failure(index)).collect::<Vec<_>>() {
            self.results[index].planned_as_large = true;
            for point in std::mem::take(&mut self.results[index].points) {
                let was_timed = point.get(Metric::Time).is_some();
                sizes.entry(point.rows).or_default().push((index, if was_timed { repeats } else { 0 }));
            }
        }
        sizes.iter().try_fold(Spent::default(), |so_far, (&rows, active)| {
            let spent = self.step(rows, active)?;
            Ok(Spent { in_all: so_far.in_all + spent.in_all, ..spent })
        })
    }
}
