//! What the sizes so far leave in doubt about a strategy.

use std::fmt;

use super::findings;
use super::memory_need;
use super::metrics::Models;
use super::model::{LEAST_SIZES, Model};
use crate::results::{Growth, Metric, RunOptions, StrategyResult, WorkUnit};

/// Under this size, memory that grows is as likely to be a chunk that is filling.
const ROWS_PAST_USUAL_CHUNK: u64 = 10_000;
/// Far enough for a fixed cost to fade, and for a small leak to show.
const ROWS_TO_TRUST: u64 = 125_000;
/// A job may work in chunks that no statement shows. This is twice the largest that is common.
pub const ROWS_PAST_ANY_CHUNK: u64 = 250_000;
/// A time whose range reaches further above it than this share is worth a larger size.
const ROUGH_TIME: f64 = 0.35;

/// The size from which a class of memory needs no more confirming.
pub fn trusted_rows(strategy: &StrategyResult, growth: Growth) -> u64 {
    if strategy.is_users_own && growth != Growth::Flat { ROWS_PAST_ANY_CHUNK } else { ROWS_TO_TRUST }
}

/// What a larger size would tell, the most needed first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// How its memory grows.
    Memory,
    /// Whether it fits the budget, which lies within the forecast's range.
    Budget,
    /// How the database's work, a statement or the time grows.
    Work,
    /// Whether memory that has grown so far levels off.
    Chunk,
    /// Whether what has held at small sizes goes on holding.
    Confirmation,
}

impl fmt::Display for Doubt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Doubt::Memory => "how its memory grows",
            Doubt::Budget => "whether it fits the budget",
            Doubt::Work => "how its work grows",
            Doubt::Chunk => "whether its memory levels off",
            Doubt::Confirmation => "whether its figures hold at larger sizes",
        })
    }
}

#[derive(Clone, Copy)]
pub struct Convergence {
    /// None if more rows would teach nothing.
    pub doubt: Option<Doubt>,
    pub has_time_forecast: bool,
    pub has_quadratic_work: bool,
}

impl Convergence {
    pub fn of(strategy: &StrategyResult, options: &RunOptions) -> Convergence {
        let models = Models::fit(strategy);
        Convergence {
            doubt: doubt(strategy, &models, options),
            has_time_forecast: models.get(Metric::Time).is_some(),
            has_quadratic_work: models.get(Metric::DbWork).is_some_and(|work| work.growth == Growth::Quadratic),
        }
    }
}

fn doubt(strategy: &StrategyResult, models: &Models, options: &RunOptions) -> Option<Doubt> {
    let RunOptions { forecast, budget, max_wait, .. } = *options;
    let (rows, growth) = (strategy.last_ok()?.rows, models.growth());
    let is_unclear = |metric| growth.get(&metric) == Some(&Growth::Unclear);
    if strategy.ok_points().count() < LEAST_SIZES || is_unclear(Metric::Rss) || is_unclear(Metric::Heap) {
        return Some(Doubt::Memory);
    }
    let (memory, is_below_forecast) = (models.get(Metric::Rss), rows < forecast);
    let straddles = |(memory, budget): (&Model, u64)| {
        let need = memory.at(forecast as f64);
        let heap = memory_need::heap_limit(memory, forecast);
        (need.low..need.high).contains(&(budget as f64)) && heap.is_none_or(|heap| !heap.is_surely_reached())
    };
    let is_small = |growth| is_below_forecast && rows < trusted_rows(strategy, growth);
    let has_own_statements = strategy.last_ok()?.sql.as_ref().is_some_and(|sql| !sql.statements.is_empty());
    // Bytes read may stay unclear at any size, and the statements tell more.
    let is_work_unclear =
        is_unclear(Metric::DbWork) && !(has_own_statements && strategy.work_unit == Some(WorkUnit::BytesRead));
    let is_time_rough = models.get(Metric::Time).is_some_and(|time| {
        let time = time.at(10.0 * rows as f64);
        time.high > (1.0 + ROUGH_TIME) * time.value
            && strategy.last_timed().is_some_and(|point| point.slowdown.is_none())
    });
    let grows = memory.is_some_and(|memory| memory.growth != Growth::Flat && is_small(memory.growth));
    let doubts = [
        (Doubt::Memory, grows && rows < ROWS_PAST_USUAL_CHUNK),
        (Doubt::Budget, is_below_forecast && memory.zip(budget).is_some_and(straddles)),
        (Doubt::Work, max_wait.is_some() && is_unclear(Metric::LongestTransaction)),
        (Doubt::Work, is_work_unclear || findings::need_larger_sizes(strategy, options)),
        (Doubt::Chunk, grows),
        (
            Doubt::Confirmation,
            is_small(Growth::Flat)
                || is_below_forecast
                    && (is_unclear(Metric::Time)
                        || is_time_rough && rows < ROWS_PAST_ANY_CHUNK && strategy.is_users_own),
        ),
    ];
    doubts.into_iter().find(|&(_, holds)| holds).map(|(doubt, _)| doubt)
}
