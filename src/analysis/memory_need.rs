//! How much memory a strategy needs at a size, and how that grows. docs/memory.md explains it.
//!
//! Peak RSS is the answer for most. But a peak at start-up hides a leak, and on the JVM and Node RSS follows the garbage.
//! A steadier figure then gives the shape, and [`Overhead`] turns that figure into RSS.

use rowgauge_io::text::units;

use super::metrics::Evidence;
use super::model::{Model, Noise, Series};
use super::verdict::rough;
use crate::results::metric::Nature;
use crate::results::{Collector, Cost, Estimate, Growth, HeapLimit, Metric, Point, RuntimeHeap, StrategyResult};

#[cfg(test)]
mod tests;

const MIB: f64 = 1024.0 * 1024.0;
/// What a collection leaves is partly garbage that the next one will find.
pub const LIVE_HEAP: Noise = Noise { floor: 0.75 * MIB, share: 0.08, drift: 0.1 };
/// It is sampled, and may miss the very top.
pub const WORKING_RSS: Noise = Noise { floor: 0.5 * MIB, share: 0.02, drift: 0.1 };
/// A peak before the second half that is higher by this share could hide a leak.
const EARLY_PEAK: f64 = 0.1;
/// What a runtime's RSS moves by in the trial that counts, while its heap stays as it is.
const RUNTIME_NOISE: f64 = 2.0 * MIB;

/// The most heap for each live byte in the trial that counts, where the heap is kept small.
const SMALL_HEAP_PER_LIVE_BYTE: f64 = 2.0;

// Each of these has its low end, its likeliest figure and its high end.
/// The least heap in which a runtime can keep each byte that stays alive.
const LEAST_HEAP_PER_LIVE_BYTE: [f64; 3] = [1.0, 1.1, 1.35];
/// The garbage that piles up, as a share of the young generation.
const GARBAGE: [f64; 3] = [0.6, 1.0, 1.6];
/// What its optimising compiler and its collector's tables take.
const WARM_UP: [f64; 3] = [0.0, 10.0 * MIB, 30.0 * MIB];

/// The heap that it takes for each such byte when it has room. G1 keeps two fifths free, and lets its young generation
/// grow with the whole.
fn heap_per_live_byte(collector: Collector) -> [f64; 3] {
    match collector {
        Collector::Jvm => [1.2, 1.8, 3.0],
        Collector::V8 => [1.0, 1.3, 2.0],
    }
}

fn ends(estimate: Estimate) -> [f64; 3] {
    [estimate.low, estimate.value, estimate.high]
}

fn from_ends(figure: impl FnMut(usize) -> f64) -> Estimate {
    let [low, value, high] = std::array::from_fn(figure);
    Estimate { low, value, high }
}

fn grows(model: &Model) -> bool {
    model.growth != Growth::Flat
}

fn runtime_heap(point: &Point) -> Option<RuntimeHeap> {
    point.memory?.heap
}

fn peaks(evidence: &Evidence) -> Vec<(f64, f64)> {
    evidence.series(Metric::Rss).samples.iter().map(|sample| (sample.rows, sample.value)).collect()
}

/// What lies between the figure that gives the shape and RSS.
#[derive(Clone)]
pub struct Overhead {
    /// Rows and peak RSS, smallest first. Never empty.
    measured: Vec<(f64, f64)>,
    /// How far two runs differ in that peak.
    noise: f64,
    /// Bytes a row that may be leaking unseen. They go into the high end alone.
    unseen_per_row: f64,
    collected: Option<Collected>,
}

/// A runtime with a garbage collector.
#[derive(Clone)]
struct Collected {
    heap: RuntimeHeap,
    /// What stays alive in the heap itself. None if that does not grow.
    used: Option<Box<Model>>,
    /// The working RSS of the trial that counts, less the figure that gives the shape.
    base: f64,
    /// That figure at the largest size whose RSS is known.
    shape_at_peak: f64,
    /// The garbage that it lets pile up: its young generation, or more if more has been seen.
    garbage: f64,
}

impl Collected {
    fn used_at(&self, rows: f64) -> [f64; 3] {
        self.used.as_ref().map_or([self.heap.used as f64; 3], |used| ends(used.at(rows)))
    }

    /// Its RSS once the garbage has piled up.
    fn when_full(&self, end: usize, shape: f64, used: f64) -> f64 {
        let room = self.heap.limit.map_or(f64::MAX, |limit| (limit as f64 - used).max(0.0));
        let garbage = GARBAGE[end] * self.garbage + (heap_per_live_byte(self.heap.collector)[end] - 1.0) * used;
        self.base + shape + WARM_UP[end] + garbage.min(room)
    }
}

impl Overhead {
    /// RSS at a size, from the figure that gives the shape at that size.
    pub fn at(&self, rows: f64, shape: Estimate) -> Estimate {
        let around = |value: f64| [value - self.noise, value, value + self.noise];
        if let Some(next) = self.measured.iter().position(|&(size, _)| size >= rows) {
            let ((from, before), (to, after)) = (self.measured[next.saturating_sub(1)], self.measured[next]);
            let value = if next == 0 { after } else { before + (after - before) * (rows - from) / (to - from) };
            return from_ends(|end| around(value)[end]);
        }
        let ((first_rows, first), (last_rows, last)) = (self.measured[0], self.measured[self.measured.len() - 1]);
        let (shape, unseen) = (ends(shape), [0.0, 0.0, self.unseen_per_row * (rows - last_rows)]);
        let Some(collected) = &self.collected else {
            return from_ends(|end| around(last)[end].max(shape[end] + unseen[end]));
        };
        let used = collected.used_at(rows);
        from_ends(|end| {
            // A job that makes little garbage takes long to fill its heap. One size does not tell how long.
            let rise =
                (around(last - first)[end] - self.noise).max(0.0) * (rows - last_rows) / (last_rows - first_rows);
            // V8 doubles its young generation only after as much has survived, so that follows the doublings of the rows.
            let (earlier_rows, earlier) = self.measured[self.measured.len().saturating_sub(3)];
            let by_doublings = (last - earlier).max(0.0) * (rows / last_rows).log(last_rows / earlier_rows);
            let rise = match (collected.heap.collector, end) {
                (Collector::V8, 0) => 0.0,
                (Collector::V8, 1) => by_doublings.min(rise + WARM_UP[end]),
                _ => rise + WARM_UP[end],
            };
            let kept =
                heap_per_live_byte(collected.heap.collector)[end] * (shape[end] - collected.shape_at_peak).max(0.0);
            let filling = if first_rows < last_rows { last + rise + kept } else { f64::MAX };
            around(last)[end].max(filling.min(collected.when_full(end, shape[end], used[end]))) + unseen[end]
        })
    }

    /// The fixed cost and the cost of a row, from those of the figure that gives the shape.
    pub fn cost(&self, shape: Cost) -> Cost {
        let peak = self.measured[self.measured.len() - 1].1;
        match &self.collected {
            None if shape.per_row > 0.0 => shape,
            None => Cost { fixed: peak, ..shape },
            Some(collected) => {
                let used = collected.used.as_ref().and_then(|used| used.cost());
                let used = used.unwrap_or(Cost { fixed: collected.heap.used as f64, per_row: 0.0 });
                Cost {
                    fixed: collected.when_full(1, shape.fixed, used.fixed),
                    per_row: shape.per_row + (heap_per_live_byte(collected.heap.collector)[1] - 1.0) * used.per_row,
                }
            }
        }
    }
}

/// A strategy's RSS. `by_peak` is the model of peak RSS alone. None if the growth is unclear.
pub fn model(evidence: &Evidence, by_peak: Option<Model>) -> Option<Model> {
    match runtime_heap(evidence.strategy.last_ok()?) {
        Some(heap) => with_collector(evidence, heap),
        None => without_collector(evidence, by_peak),
    }
}

fn without_collector(evidence: &Evidence, by_peak: Option<Model>) -> Option<Model> {
    let strategy = evidence.strategy;
    let has_early_peak = |point: &Point| {
        let figures = point.get(Metric::Rss).zip(point.get(Metric::WorkingRss));
        figures.is_some_and(|(peak, working)| peak > (1.0 + EARLY_PEAK) * working)
    };
    let (last, noise) = (strategy.last_ok()?, evidence.series(Metric::Rss).samples.last()?.noise);
    let early_peak_grows = has_early_peak(last) && by_peak.as_ref().is_some_and(grows);
    let working = match evidence.own_model(Metric::WorkingRss) {
        _ if early_peak_grows || !strategy.ok_points().rev().take(3).any(has_early_peak) => None,
        None if !by_peak.as_ref().is_some_and(grows) => return None,
        working => working.filter(grows),
    };
    // An allocator that walks through its idle pages has seen them all at some size, and a leak goes on.
    let reused = strategy.ok_points().rev().take(2).filter_map(|point| point.memory?.reused_per_row).reduce(f64::min);
    let reused = reused.filter(|per_row| per_row * last.rows as f64 > noise && last.get(Metric::Heap).is_none());
    if working.is_none() && reused.is_none() {
        return by_peak;
    }
    let overhead =
        Overhead { measured: peaks(evidence), noise, unseen_per_row: reused.unwrap_or(0.0), collected: None };
    Some(working.or(by_peak).filter(grows)?.with_overhead(overhead))
}

/// What stays alive in the heap itself, if that grows.
fn used_heap(evidence: &Evidence) -> Option<Model> {
    let used = |point: &Point| Some((point.rows, runtime_heap(point)?.used as f64));
    let points: Vec<_> = evidence.strategy.ok_points().filter_map(used).collect();
    let usable_from = evidence.series(Metric::LiveHeap).usable_from;
    let series = Series { usable_from, ..Series::new(&points, Nature::Memory, LIVE_HEAP) };
    // It is a part of the live heap, and the noise of a part must not hide its growth.
    Model::with_shape(series, evidence.own_model(Metric::LiveHeap)?.growth).filter(grows)
}

/// For each of the last two steps, the rows added and the rise in working RSS that the live heap does not explain.
fn native_rises(strategy: &StrategyResult) -> Vec<(f64, f64)> {
    let figures =
        |point: &Point| Some([point.rows as f64, point.get(Metric::WorkingRss)?, point.get(Metric::LiveHeap)?]);
    let points: Vec<_> = strategy.ok_points().rev().filter_map(figures).take(3).collect();
    let rise = |pair: &[[f64; 3]]| {
        let [rows, working, live] = std::array::from_fn(|figure| pair[0][figure] - pair[1][figure]);
        (rows, working - SMALL_HEAP_PER_LIVE_BYTE * live.max(0.0) - RUNTIME_NOISE)
    };
    points.windows(2).map(rise).collect()
}

fn with_collector(evidence: &Evidence, heap: RuntimeHeap) -> Option<Model> {
    let strategy = evidence.strategy;
    let (last, native) = (strategy.last_ok()?, native_rises(strategy));
    let working = last.get(Metric::WorkingRss)?;
    // Direct buffers, a native library or another program. Under a small heap, RSS shows them.
    let grows_natively = native.first().is_some_and(|&(_, rise)| rise > RUNTIME_NOISE + WORKING_RSS.share * working);
    let (shape, unseen_per_row) = if grows_natively {
        let mut series = evidence.series(Metric::WorkingRss);
        series.samples.iter_mut().for_each(|sample| sample.noise += RUNTIME_NOISE);
        (Model::fit(series).filter(grows)?, 0.0)
    } else {
        let least = native.iter().map(|(rows, rise)| rise / rows).reduce(f64::min);
        (evidence.own_model(Metric::LiveHeap)?, least.unwrap_or(0.0).max(0.0))
    };

    let mut measured = peaks(evidence);
    if measured.is_empty() {
        measured.push((last.rows as f64, working));
    }
    let (peak_rows, peak) = measured[measured.len() - 1];
    let (base, shape_at_peak) = (working - shape.at(last.rows as f64).value, shape.at(peak_rows).value);
    let garbage = (heap.young as f64).max(peak - base - shape_at_peak - WARM_UP[1]);
    let collected = Collected { heap, used: used_heap(evidence).map(Box::new), base, shape_at_peak, garbage };
    Some(shape.with_overhead(Overhead { measured, noise: RUNTIME_NOISE, unseen_per_row, collected: Some(collected) }))
}

/// Where a live heap that grows meets its runtime's limit. `rss` is the strategy's [`model`].
pub fn heap_limit(rss: &Model, forecast: u64) -> Option<HeapLimit> {
    let collected = rss.overhead()?.collected.as_ref()?;
    let (bytes, used) = (collected.heap.limit?, collected.used_at(forecast as f64));
    Some(HeapLimit {
        bytes,
        needed: from_ends(|end| LEAST_HEAP_PER_LIVE_BYTE[end] * used[end]),
        reached_at: collected.used.as_ref()?.rows_at(bytes as f64 / LEAST_HEAP_PER_LIVE_BYTE[1])?,
    })
}

/// Follows the name of a job that may reach its heap limit.
pub fn runs_out_of_heap(heap: HeapLimit) -> String {
    format!(
        "{} out of heap at about {}: its runtime's limit is {}",
        if heap.is_surely_reached() { "runs" } else { "may run" },
        units::rows(rough(heap.reached_at as f64) as u64),
        units::bytes(heap.bytes as f64)
    )
}
