//! One metric over growing sizes, and the arithmetic that every judge of growth shares.

use crate::results::{Metric, Point, StrategyResult};

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub rows: f64,
    pub value: f64,
    /// The least of the repeated trials. Noise only ever adds time.
    pub least: f64,
    pub spread: f64,
    pub fits_cache: bool,
}

/// Every size that has the metric, smallest first.
pub fn measured(strategy: &StrategyResult, metric: Metric) -> Vec<Sample> {
    let sample = |point: &Point| {
        let value = point.get(metric)?;
        let least = point.samples.get(&metric).into_iter().flatten().fold(value, |least, &sample| least.min(sample));
        Some(Sample {
            rows: point.rows as f64,
            value,
            least,
            spread: point.spread(metric).unwrap_or(0.1),
            fits_cache: point.fits_cache,
        })
    };
    strategy.ok_points().filter_map(sample).collect()
}

/// The sizes that growth is judged on: none under the chunk size, where a page still grows with the table,
/// and each at least twice the one before, so that a buffer that doubles shows in every step.
pub fn for_growth(strategy: &StrategyResult, samples: &[Sample]) -> Vec<Sample> {
    let first_full_page = (strategy.chunk.unwrap_or(0) * strategy.workers.unwrap_or(1)) as f64;
    let mut kept: Vec<Sample> = Vec::new();
    for &sample in samples.iter().rev().filter(|sample| sample.rows >= first_full_page) {
        if kept.last().is_none_or(|larger| larger.rows >= 2.0 * sample.rows) {
            kept.push(sample);
        }
    }
    kept.reverse();
    kept
}

pub fn slope(a: &Sample, b: &Sample) -> f64 {
    (b.value - a.value) / (b.rows - a.rows)
}

/// The coefficient of the square in the parabola through three samples.
pub fn curvature([a, b, c]: &[Sample; 3]) -> f64 {
    (slope(b, c) - slope(a, b)) / (c.rows - a.rows)
}

/// The power p for which `fixed + factor × rows^p` passes through three samples. None unless they rise.
pub fn exponent([a, b, c]: &[Sample; 3]) -> Option<f64> {
    let steps = (c.value - b.value) / (b.value - a.value);
    let steps_at = |power: f64| (c.rows.powf(power) - b.rows.powf(power)) / (b.rows.powf(power) - a.rows.powf(power));
    (c.value > b.value && b.value > a.value).then(|| bisect(0.01, 5.0, |power| steps_at(power) > steps))
}

/// The same for two samples, taking nothing for fixed. A fixed cost makes it too low.
pub fn rough_exponent(a: &Sample, b: &Sample) -> f64 {
    (b.value / a.value).ln() / (b.rows / a.rows).ln()
}

/// The point between `low` and `high` at which `reached` turns true.
pub fn bisect(mut low: f64, mut high: f64, reached: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..64 {
        let middle = (low + high) / 2.0;
        *if reached(middle) { &mut high } else { &mut low } = middle;
    }
    high
}
