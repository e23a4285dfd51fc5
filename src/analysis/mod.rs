//! Growth, forecast, verdict and gate: pure functions of results.

mod answer;
pub mod baseline;
mod baseline_statements;
pub mod convergence;
mod counter;
pub mod deny;
mod duration;
pub mod findings;
pub mod gate;
mod memory;
pub mod model;
mod series;
#[cfg(test)]
mod tests;
mod verdict;

use self::model::Models;
use crate::results::metric::Nature;
use crate::results::{Estimate, Forecast, Growth, Metric, Results, StrategyResult};

/// Fills in everything that follows from the measured points.
pub fn conclude(results: &mut Results) {
    add_speed_ups(&mut results.strategies);
    for strategy in &mut results.strategies {
        let models = Models::fit(strategy);
        let rows = results.options.forecast;
        strategy.growth = models.growth();
        strategy.costs = models.classed().filter_map(|(metric, model)| Some((metric, model.cost()?))).collect();
        let mut metrics: std::collections::BTreeMap<_, _> =
            models.classed().map(|(metric, model)| (metric, model.at(rows as f64))).collect();
        let per_size = strategy
            .last_timed()
            .and_then(|point| Some(point.get(Metric::RowsPerSecond)? * point.get(Metric::Time)? / point.rows as f64));
        if let Some((time, per_size)) = metrics.get(&Metric::Time).zip(per_size).filter(|(time, _)| time.low > 0.0) {
            let handled = per_size * rows as f64;
            metrics.insert(
                Metric::RowsPerSecond,
                Estimate { value: handled / time.value, low: handled / time.high, high: handled / time.low },
            );
        }
        // A real run that is far above the range disproves the class. Time is too noisy to disprove anything.
        for (metric, fact) in
            strategy.confirmed.iter().filter(|point| point.rows == rows).flat_map(|point| &point.metrics)
        {
            if matches!(metric.nature(), Nature::Memory | Nature::Counter)
                && metrics.get(metric).is_some_and(|estimate| *fact > 1.25 * estimate.high)
            {
                strategy.growth.insert(*metric, Growth::Unclear);
            }
        }
        strategy.forecast = (!metrics.is_empty()).then_some(Forecast { rows, metrics });
        strategy.outgrows_budget_at =
            results.options.budget.and_then(|budget| models.get(Metric::Rss)?.rows_at(budget as f64));
    }
    results.strategies.iter_mut().for_each(|strategy| findings::conclude(strategy, &results.options));
    results.verdict = results.lone_job().map_or_else(|| verdict::decide(results), |job| answer::decide(results, job));
}

/// A split job is held against the same strategy on one worker, or else against the plain way to do the job.
fn add_speed_ups(strategies: &mut [StrategyResult]) {
    let all = strategies.to_vec();
    for strategy in strategies.iter_mut().filter(|strategy| strategy.workers.is_some()) {
        let alone = all
            .iter()
            .find(|other| other.does == strategy.does && other.chunk == strategy.chunk && other.workers == Some(1));
        let Some(alone) = alone.or_else(|| all.iter().find(|other| other.is_serial_reference)) else {
            continue;
        };
        for point in &mut strategy.points {
            let time_alone =
                alone.ok_points().find(|other| other.rows == point.rows).and_then(|other| other.get(Metric::Time));
            point
                .metrics
                .extend(time_alone.zip(point.get(Metric::Time)).map(|(alone, split)| (Metric::SpeedUp, alone / split)));
        }
    }
}
