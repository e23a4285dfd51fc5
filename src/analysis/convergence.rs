//! What the sizes so far have shown of a strategy.

use super::model::Models;
use crate::results::{Growth, Metric, StrategyResult};

#[derive(Clone, Copy)]
pub struct Convergence {
    /// Whether more rows would teach nothing: the classes are known, and a fit without the largest size predicts it.
    pub settled: bool,
    pub flat_heap: bool,
    pub has_time_forecast: bool,
}

impl Convergence {
    pub fn of(strategy: &StrategyResult) -> Convergence {
        let models = Models::fit(strategy);
        Convergence {
            settled: is_settled(strategy, &models),
            flat_heap: models.get(Metric::Heap).is_some_and(|model| model.growth == Growth::Flat),
            has_time_forecast: models.get(Metric::Time).is_some(),
        }
    }
}

fn is_settled(strategy: &StrategyResult, now: &Models) -> bool {
    let Some(last) = strategy.last_ok() else { return false };
    let mut earlier = strategy.clone();
    earlier.points.retain(|point| point.rows < last.rows);
    let before = Models::fit(&earlier);
    [Metric::Rss, Metric::Heap, Metric::DbWork, Metric::Time].into_iter().all(|metric| {
        let Some(fact) = last.get(metric) else { return true };
        now.get(metric).zip(before.get(metric)).is_some_and(|(now, before)| {
            let predicted = before.at(last.rows as f64);
            now.growth == before.growth && (predicted.low..=predicted.high).contains(&fact)
        })
    })
}
