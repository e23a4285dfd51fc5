//! What becomes of the strategies that were not picked.

use rowgauge_io::text::units;

use super::{Judge, forecast, growth, rough, rough_in_unit};
use crate::analysis::gate;
use crate::analysis::memory_need::runs_out_of_heap;
use crate::results::{Growth, Metric, Outcome, StrategyResult};

impl Judge<'_> {
    fn outcome(&self, strategy: &StrategyResult, pick: Option<&StrategyResult>) -> Option<String> {
        let name = &strategy.name;
        if let Some(point) = strategy.trouble() {
            let rows = units::rows(point.rows);
            return match point.outcome {
                Outcome::WrongOutput => Some(format!("{name} gives a wrong result")),
                Outcome::OutOfMemory => Some(format!("{name} ran out of memory at {rows}")),
                Outcome::Timeout => Some(format!("{name} timed out at {rows}")),
                Outcome::Failed => Some(format!("{name} failed at {rows}")),
                Outcome::Ok | Outcome::NotRun => None,
            };
        }
        if let Some(churn) = strategy.worst_churn().filter(|churn| churn.wrong_rows() > 0) {
            return Some(format!(
                "{name} missed {} and repeated {} while another session wrote",
                units::exact_rows(churn.missed),
                churn.repeated
            ));
        }
        if let Some(reason) = &strategy.shown_nothing {
            return Some(format!("{name} has shown nothing, since {reason}"));
        }
        let faster = pick.is_some_and(|pick| pick.destination == strategy.destination && !self.ties(pick, strategy));
        let lead = if faster { format!("{name} is faster but") } else { name.clone() };
        let rss = strategy.estimate(Metric::Rss);
        let time = forecast(strategy, Metric::Time).map(|time| units::seconds(rough_in_unit(Metric::Time, time)));
        let slower = pick
            .filter(|pick| pick.destination == strategy.destination)
            .map_or(1.0, |pick| self.time(strategy) / self.time(pick));
        match (self.budget, rss) {
            _ if let Some(heap) = strategy.heap_limit_in_the_way() => {
                Some(format!("{lead} {}", runs_out_of_heap(heap)))
            }
            (Some(budget), Some(rss)) if rss.value > budget => {
                Some(match strategy.outgrows_budget_at.filter(|&rows| rows > 0) {
                    Some(rows) => format!(
                        "{lead} passes {} at about {}",
                        units::bytes(budget),
                        units::rows(rough(rows as f64) as u64)
                    ),
                    None => format!("{lead} needs more than {} at any size", units::bytes(budget)),
                })
            }
            (Some(budget), Some(rss)) if rss.high > budget => Some(format!("{lead} may pass {}", units::bytes(budget))),
            (None, Some(rss)) if growth(strategy, Metric::Rss) != Some(Growth::Flat) => {
                Some(format!("{lead} grows to about {}", units::bytes(rough_in_unit(Metric::Rss, rss.value))))
            }
            _ if pick.is_some_and(|pick| pick.name == *name) => None,
            _ if [Metric::Time, Metric::DbWork]
                .iter()
                .any(|&metric| growth(strategy, metric) == Some(Growth::Quadratic)) =>
            {
                let is_known = strategy.estimate(Metric::Time).is_some_and(|time| time.high < 2.0 * time.value);
                Some(format!(
                    "{name}'s {} is quadratic{}",
                    if growth(strategy, Metric::DbWork) == Some(Growth::Quadratic) { "work" } else { "time" },
                    time.filter(|_| is_known).map(|time| format!(": about {time}")).unwrap_or_default()
                ))
            }
            _ if faster && !self.spares_writers(strategy) => Some(match gate::longest_wait(strategy) {
                Some(wait) if Some(wait.value) > self.results.options.max_wait => {
                    format!(
                        "{lead} makes a writer wait about {}",
                        units::seconds(rough_in_unit(Metric::Time, wait.value))
                    )
                }
                Some(wait) => format!("{lead} may make a writer wait {}", units::seconds(rough(wait.high))),
                None => format!("{lead} makes a writer wait for a time that is unclear"),
            }),
            _ if self.failed_gate(strategy) => Some(format!("{lead} failed a check")),
            _ if slower > 10.0 => Some(format!("{name} takes about {}", time?)),
            _ => None,
        }
    }

    /// It starts with a word of its own, since a name keeps its case.
    pub(super) fn outcomes(&self, pick: Option<&StrategyResult>) -> Option<String> {
        let outcomes: Vec<_> =
            self.results.strategies.iter().filter_map(|strategy| self.outcome(strategy, pick)).collect();
        (!outcomes.is_empty()).then(|| {
            format!("{} {}.", if pick.is_some() { "Of the others," } else { "In this run," }, outcomes.join("; "))
        })
    }
}
