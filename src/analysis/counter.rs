//! The growth of a count. Counts repeat exactly, so a square term shows long before it shows in the time.

use super::model::Curve;
use super::series::{self, Sample, curvature, exponent, slope};

use crate::results::{Growth, Metric, StrategyResult, WorkUnit};

pub fn curve(strategy: &StrategyResult, metric: Metric, measured: &[Sample]) -> Option<Curve> {
    let mut samples = series::for_growth(strategy, measured);
    // While the table fits SQLite's cache, reading it again reads no bytes.
    let in_bytes = strategy.work_unit_of(metric) == Some(WorkUnit::BytesRead);
    if in_bytes {
        samples.retain(|sample| !sample.fits_cache);
    }
    // Allocations for a filling cache end when it is full.
    if metric == Metric::Allocations && samples.iter().filter(|sample| !sample.fits_cache).count() >= 2 {
        samples.retain(|sample| !sample.fits_cache);
    }
    let [.., before, last] = &samples[..] else { return None };
    // A last chunk that is partly filled, or a buffer that grows once more, moves a count by a few.
    let grain = if metric == Metric::Allocations { 8.0 } else { 0.5 };
    let noise = [grain + 0.02 * last.value; 2];
    if last.value - before.value <= grain + 0.005 * last.value {
        // A command that maps the file into memory reads no bytes, however much work it does.
        let exact = metric == Metric::Statements && last.value == before.value;
        return (!in_bytes).then(|| Curve::flat(last.value, if exact { [0.0; 2] } else { noise }));
    }
    let recent = slope(before, last);
    let linear = |per_row: f64, high: f64| {
        let rounding = (2.0 / (last.value - before.value)).min(0.5);
        Curve {
            creep: 0.0,
            growth: Growth::Linear,
            start: last.value,
            per_row,
            per_row_squared: 0.0,
            gain: [0.95 - rounding, high + rounding],
            noise,
        }
    };
    let Some(three @ [first, ..]) = samples.last_chunk::<3>() else {
        // Two sizes cannot tell a fixed cost from a square term, unless there is plainly neither.
        let proportional = (0.8..1.08).contains(&series::rough_exponent(before, last)) || last.value < 200.0;
        return (proportional && !(metric == Metric::Allocations && before.fits_cache && last.value < last.rows / 2.0))
            .then(|| linear(recent, 1.3));
    };

    let bend = curvature(three);
    let off_line = (first.value + slope(first, last) * (before.rows - first.rows) - before.value).abs();
    // Which worker finds the next range, and how, depends on timing.
    let straight = off_line <= 2.0 + last.value * if strategy.workers > Some(1) { 0.12 } else { 0.002 };
    // N log N bends half as much with each doubling. A square term bends the same throughout.
    let bends_alike =
        samples.last_chunk::<4>().map(|[a, b, c, _]| (0.8..1.25).contains(&(bend / curvature(&[*a, *b, *c]))));
    match (exponent(three), bends_alike) {
        _ if straight => Some(linear(recent, 1.05)),
        (Some(1.3..2.4), None) | (Some(1.0..2.4), Some(true)) | (Some(1.8..2.4), _) => {
            let per_row = recent - bend * (before.rows + last.rows);
            Some(Curve {
                creep: 0.0,
                growth: Growth::Quadratic,
                start: last.value,
                per_row,
                per_row_squared: bend,
                gain: [0.9, 1.1],
                noise,
            })
        }
        (Some(0.8..1.16), _) => Some(linear(recent, 1.05 + 8.0 * (recent / slope(first, before) - 1.0).max(0.0))),
        _ => None,
    }
}
