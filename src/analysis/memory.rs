//! The growth of a peak. It is judged on the largest sizes alone, since caches fill at the small ones.

use super::model::Curve;
use super::series::{self, Sample, curvature, exponent, slope};
use crate::results::metric::SQLITE_CACHE_BYTES;
use crate::results::{Growth, Metric, StrategyResult};

const KIB: f64 = 1024.0;
/// What a session's temporary table may grow to before the server moves it to disk.
const SERVER_BUFFERS: f64 = 16.0 * 1024.0 * KIB;
/// Over fewer added rows than these, a real leak would hide in the noise.
const ROWS_TO_SEE_IN_HEAP: f64 = 2000.0;
const ROWS_TO_SEE_IN_RSS: f64 = 10_000.0;

/// What the page caches of its SQLite connections hold when they are full.
fn page_caches(strategy: &StrategyResult) -> f64 {
    (SQLITE_CACHE_BYTES * strategy.workers.unwrap_or(1)) as f64
}

/// How far two runs of the same thing differ.
fn noise(strategy: &StrategyResult, metric: Metric, value: f64) -> f64 {
    let extra_workers = (strategy.workers.unwrap_or(1) - 1) as f64;
    match metric {
        // How many buffers the workers touch at once depends on their timing.
        Metric::Rss => 320.0 * KIB + 0.015 * value + 1024.0 * KIB * extra_workers,
        Metric::Heap => 24.0 * KIB + 0.005 * value + 0.2 * value * extra_workers.min(1.0),
        _ => 64.0 * KIB + 0.03 * value,
    }
}

pub fn curve(strategy: &StrategyResult, metric: Metric, measured: &[Sample]) -> Option<Curve> {
    let samples = series::for_growth(strategy, measured);
    let growth = classify(strategy, metric, &samples)?;
    let [.., before, last] = &samples[..] else { return None };
    let noise = noise(strategy, metric, last.value);
    let cache = page_caches(strategy);
    match (growth, samples.last_chunk::<3>()) {
        (Growth::Flat, _) => {
            let band = noise.max(0.04 * last.value);
            let filling = if last.fits_cache && metric != Metric::ServerMemory { cache } else { 0.0 };
            let creeping =
                if metric == Metric::Rss && last.value - before.value > noise { heap(strategy) / 2.0 } else { 0.0 };
            let rises = samples
                .last_chunk::<3>()
                .filter(|_| heap(strategy) == 0.0)
                .map(|[first, ..]| slope(first, before).min(slope(before, last)));
            Some(Curve {
                creep: rises.unwrap_or(0.0).max(0.0),
                ..Curve::flat(last.value, [band, band + filling.max(creeping)])
            })
        }
        (Growth::Quadratic, Some(three)) => {
            let per_row_squared = curvature(three);
            let per_row = slope(before, last) - per_row_squared * (before.rows + last.rows);
            Some(Curve {
                creep: 0.0,
                growth,
                start: last.value,
                per_row,
                per_row_squared,
                gain: [0.6, 1.5],
                noise: [noise; 2],
            })
        }
        (_, three) => {
            let steady = three.map(|[first, ..]| first).filter(|first| !first.fits_cache);
            let (from, recent) = (steady.unwrap_or(before), slope(before, last));
            let rise = last.value - from.value;
            let per_row = slope(from, last);
            let doubt = 0.04 + (recent / per_row - 1.0).abs() + noise / 2.0 / rise;
            let filling = if from.fits_cache { cache * (1.0 - from.rows / last.rows) / rise } else { 0.0 };
            // A buffer that doubles holds up to twice what it uses, and the sizes cannot tell where in its cycle it is.
            let gain = if metric == Metric::Heap {
                [0.65 - doubt - filling, 1.6 + doubt]
            } else {
                [1.0 - doubt - filling, 1.0 + doubt]
            };
            Some(Curve {
                creep: 0.0,
                growth,
                start: last.value,
                per_row,
                per_row_squared: 0.0,
                gain: gain.map(|gain| gain.max(0.0)),
                noise: [noise; 2],
            })
        }
    }
}

fn heap(strategy: &StrategyResult) -> f64 {
    strategy.last_ok().and_then(|point| point.get(Metric::Heap)).unwrap_or(0.0)
}

fn classify(strategy: &StrategyResult, metric: Metric, samples: &[Sample]) -> Option<Growth> {
    let other =
        |metric| own_class(strategy, metric, &series::for_growth(strategy, &series::measured(strategy, metric)));
    let [.., before, last] = samples else { return None };
    let own = own_class(strategy, metric, samples);
    let heap_known = heap(strategy) > 0.0;
    let rise_in_two_steps = last.value - samples[samples.len().saturating_sub(3)].value;
    match (metric, own) {
        // The heap is exact and shows a leak that is within the noise of RSS, so RSS is flat only if the heap is.
        (Metric::Rss, Some(Growth::Flat)) if heap_known => other(Metric::Heap).filter(|&heap| heap == Growth::Flat),
        (Metric::Rss, Some(Growth::Flat)) => {
            let noise = noise(strategy, metric, last.value);
            let creeps = rise_in_two_steps > noise
                && last.value - before.value > noise / 2.0
                && last.value - before.value > rise_in_two_steps / 4.0;
            own.filter(|_| last.rows - before.rows >= ROWS_TO_SEE_IN_RSS && !creeps)
        }
        // A flat heap whose buffers are touched little by little makes RSS creep, but never by more than that heap.
        (Metric::Rss, _)
            if other(Metric::Heap) == Some(Growth::Flat)
                && rise_in_two_steps <= heap(strategy) + 2.0 * noise(strategy, metric, last.value) =>
        {
            Some(Growth::Flat)
        }
        // Doubling makes the heap a staircase, while RSS follows the pages that are really used.
        (Metric::Heap, None | Some(Growth::Quadratic))
            if other(Metric::Rss) == Some(Growth::Linear) && last.value > 1.2 * before.value =>
        {
            Some(Growth::Linear)
        }
        _ => own,
    }
}

fn own_class(strategy: &StrategyResult, metric: Metric, samples: &[Sample]) -> Option<Growth> {
    let [.., before, last] = samples else { return None };
    let (rise, noise) = (last.value - before.value, noise(strategy, metric, last.value));
    let three = samples.last_chunk::<3>();
    // Growth would show in both steps, so a small rise after none is one page that was a little larger than any before.
    let one_off = three
        .is_some_and(|[first, ..]| rise <= 0.08 * last.value && before.value - first.value <= rise / 8.0)
        && metric == Metric::Heap;
    if rise <= noise || one_off {
        return (last.rows - before.rows >= ROWS_TO_SEE_IN_HEAP).then_some(Growth::Flat);
    }
    let first = three.map_or(before, |[first, ..]| first);
    let cache = match metric {
        Metric::ServerMemory => SERVER_BUFFERS,
        _ if first.fits_cache => page_caches(strategy),
        _ => 0.0,
    };
    if last.value - first.value <= 1.5 * cache + 2.0 * noise {
        return None;
    }
    match three {
        Some(three) => match exponent(three)? {
            0.75..1.45 => Some(Growth::Linear),
            1.8..2.3 => Some(Growth::Quadratic),
            _ => None,
        },
        // Two sizes show no bend, so only a rise that keeps pace with the rows counts.
        None => (0.5..1.3).contains(&series::rough_exponent(before, last)).then_some(Growth::Linear),
    }
}
