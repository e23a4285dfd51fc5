//! Growth, forecast, verdict and gate: pure functions of results.

pub mod against;
mod answer;
pub mod baseline;
mod baseline_statements;
mod cache_misses;
mod chunks;
pub mod convergence;
pub mod deny;
pub mod findings;
pub mod gate;
pub mod history;
mod memory_need;
pub mod metrics;
pub mod model;
#[cfg(test)]
mod real_jobs;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeMap;

use self::metrics::Models;
use self::model::BEND;
use crate::results::metric::Nature;
use crate::results::{Check, Estimate, Forecast, Growth, Metric, Outcome, Point, Results, StrategyResult};

/// Fills in everything that follows from the measured points.
pub fn conclude(results: &mut Results) {
    add_speed_ups(&mut results.strategies);
    for strategy in &mut results.strategies {
        let models = Models::fit(strategy);
        let rows = results.options.forecast;
        strategy.growth = models.growth();
        strategy.costs = models.classed().filter_map(|(metric, model)| Some((metric, model.cost()?))).collect();
        let has_run = strategy.confirmed.as_ref().is_some_and(|fact| fact.rows == rows && fact.outcome == Outcome::Ok);
        strategy.forecast =
            Some(forecast(strategy, &models, rows)).filter(|forecast| has_run || !forecast.metrics.is_empty());
        disprove_classes(strategy);
        strategy.heap_limit =
            models.get(Metric::Rss).filter(|_| !has_run).and_then(|rss| memory_need::heap_limit(rss, rows));
        strategy.outgrows_budget_at = results.options.budget.and_then(|budget| {
            outgrows(strategy, &models, budget).into_iter().chain(strategy.heap_limit.map(|heap| heap.reached_at)).min()
        });
    }
    results.strategies.iter_mut().for_each(|strategy| findings::conclude(strategy, &results.options));
    decide(results);
}

fn decide(results: &mut Results) {
    results.verdict = results.lone_job().map_or_else(|| verdict::decide(results), |job| answer::decide(results, job));
    results.verdict.pick = results.verdict.pick.take().filter(|name| !verdict::failed_gate(results, name));
    results.verdict.sentences.extend(verdict::caveats(results));
}

/// Adds the gate's checks. What failed one is no longer recommended.
pub fn add_checks(results: &mut Results, checks: Vec<Check>) {
    results.checks = checks;
    decide(results);
}

fn forecast(strategy: &StrategyResult, models: &Models, rows: u64) -> Forecast {
    let mut metrics: BTreeMap<_, _> = models.classed().map(|(metric, model)| (metric, model.at(rows as f64))).collect();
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
    Forecast { rows, metrics }
}

/// A real run that is far outside the range disproves the class. Time is too noisy to disprove anything.
fn disprove_classes(strategy: &mut StrategyResult) {
    let Some((forecast, fact)) = strategy.forecast.as_ref().zip(strategy.confirmed.as_ref()) else { return };
    for (metric, range) in forecast.metrics.iter().filter(|_| forecast.rows == fact.rows) {
        let is_far_off = |fact: f64| fact > (1.0 + BEND) * range.high || fact < range.low / 2.0;
        if matches!(metric.nature(), Nature::Memory | Nature::Counter) && fact.get(*metric).is_some_and(is_far_off) {
            strategy.growth.insert(*metric, Growth::Unclear);
            strategy.costs.remove(metric);
        }
    }
}

/// The size at which memory passes the budget. With a confirming run, it goes straight from the last size through that.
fn outgrows(strategy: &StrategyResult, models: &Models, budget: u64) -> Option<u64> {
    let budget = budget as f64;
    let by_model = models.get(Metric::Rss).and_then(|model| model.rows_at(budget));
    let rss = |point: &Point| Some((point.rows as f64, point.get(Metric::Rss)?));
    let Some(((from, last), (to, fact))) =
        strategy.last_ok().and_then(rss).zip(strategy.confirmed.as_ref().and_then(rss))
    else {
        return by_model;
    };
    let is_level = fact <= budget && strategy.growth.get(&Metric::Rss) != Some(&Growth::Linear);
    match last > budget || to <= from {
        true => by_model.or((last > budget).then_some(from as u64)),
        false => (fact > last && !is_level).then(|| (from + (to - from) * (budget - last) / (fact - last)) as u64),
    }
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
