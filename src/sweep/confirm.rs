//! The real run that a forecast is held against.

use rowgauge_io::error::Result;

use super::Sweep;
use crate::results::{Metric, Outcome, Point};

impl Sweep {
    /// Really runs at the forecast size, and keeps the result apart from what the forecast was made of.
    pub fn confirm(&mut self, rows: u64) -> Result<()> {
        let limits = self.runner.limits;
        let mut active = Vec::new();
        let rows = self.within_own_data(&[rows])?[0];
        for index in (0..self.strategies.len()).filter(|&index| self.has_no_failure(index)).collect::<Vec<_>>() {
            let result = &mut self.results[index];
            let beyond = |metric, limit: f64| {
                result
                    .forecast
                    .as_ref()
                    .filter(|forecast| forecast.rows == rows)
                    .and(result.estimate(metric))
                    .is_some_and(|estimate| estimate.low > limit)
            };
            let limit = [
                (Metric::Rss, limits.memory as f64, "--memory-limit"),
                (Metric::Time, limits.time.as_secs_f64(), "--timeout"),
            ];
            match limit.into_iter().find(|&(metric, limit, _)| beyond(metric, limit)) {
                Some((.., option)) => {
                    let detail = Some(format!("its whole forecast range is beyond {option}"));
                    result.confirmed = Some(Point { rows, outcome: Outcome::NotRun, detail, ..Point::default() });
                }
                None => active.push((index, self.schedule.repeats.unwrap_or(3))),
            }
        }
        if !active.is_empty() {
            // At the real size, the planner's own choice is the fact.
            let plans_as_large = std::mem::take(&mut self.plans_as_large);
            let has_key = self
                .last_fixture
                .take()
                .is_some_and(|fixture| fixture.busy_table().is_some_and(|table| table.key().is_some()));
            self.schedule.churn |= self.runner.max_wait.is_some() && has_key;
            let facts = self.apart(|sweep| sweep.measure(rows, &active).map(drop))?;
            self.plans_as_large = plans_as_large;
            active.iter().for_each(|&(index, _)| self.results[index].confirmed = facts[index].points.last().cloned());
        }
        Ok(())
    }
}
