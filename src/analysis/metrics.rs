//! A strategy's metrics as models: the noise of each, and which steadier metric lends it a shape.

use std::collections::BTreeMap;

use super::cache_misses::CacheMisses;
use super::chunks::Chunks;
use super::convergence::trusted_rows;
use super::findings::Trend;
use super::memory_need;
use super::model::{Model, Noise, Sample, Series};
use crate::results::metric::{Nature, SQLITE_CACHE_BYTES};
use crate::results::{Growth, Metric, Point, SqlActivity, StrategyResult, WorkUnit};

const KIB: f64 = 1024.0;
const RSS: Noise = Noise { floor: 256.0 * KIB, share: 0.01, drift: 0.06 };
/// A buffer that doubles holds up to twice what it uses, and the sizes cannot tell where in its cycle it is.
const HEAP: Noise = Noise { floor: 24.0 * KIB, share: 0.005, drift: 0.55 };
const SERVER_MEMORY: Noise = Noise { floor: 64.0 * KIB, share: 0.03, drift: 0.25 };
/// A buffer that grows once more adds a few.
const ALLOCATIONS: Noise = Noise { floor: 8.0, share: 0.01, drift: 0.05 };
const TIME: Noise = Noise { floor: 0.002, share: 0.15, drift: 0.22 };
/// The share that is added to the noise where timing decides which worker does what.
const PARALLEL: f64 = 0.12;
/// The share that is added to the noise of a time on a busy machine.
const BUSY: f64 = 0.6;
/// The most that a planner's own reads are taken to add to the rows examined.
const PLANNING: f64 = 0.02;
/// The share of a flat heap by which its largest chunk may outdo the others.
const ONE_STEP: f64 = 0.08;
/// What a session's temporary table may grow to before the server moves it to disk.
const SERVER_BUFFERS: f64 = 16.0 * 1024.0 * KIB;
/// A virtual machine may hand free memory back to its host. Touching it again took up to this much longer than touching
/// memory that was freed a moment ago, which is all that a small trial needs.
const FRESH_MEMORY_SECONDS_PER_BYTE: f64 = 2.0 / (KIB * KIB * KIB);
const SQLITE_PAGE_BYTES: f64 = 4.0 * KIB;

fn noise(metric: Metric) -> Noise {
    match (metric, metric.nature()) {
        (Metric::Heap, _) => HEAP,
        (Metric::LiveHeap, _) => memory_need::LIVE_HEAP,
        (Metric::WorkingRss, _) => memory_need::WORKING_RSS,
        (Metric::ServerMemory, _) => SERVER_MEMORY,
        (Metric::Allocations, _) => ALLOCATIONS,
        (Metric::LongestTransaction, _) => Noise::WAIT,
        (_, Nature::Memory) => RSS,
        (_, Nature::Duration) => TIME,
        _ => Noise::COUNT,
    }
}

/// A size's time, as nearly as can be told without what other programs added to it.
pub fn quiet_time(strategy: &StrategyResult, point: &Point) -> Option<f64> {
    let time = point.get(Metric::Time)?;
    let Some(slowdown) = point.slowdown else { return Some(time) };
    let cpu = (point.get(Metric::Cpu).unwrap_or(0.0) / strategy.workers.unwrap_or(1) as f64).min(time);
    // Load does not change CPU time, which is all the time of a job that waits for nothing.
    let waits = point.get(Metric::RoundTrips).is_some() || time / slowdown > 2.0 * cpu;
    Some(if waits { cpu.max(time / slowdown) } else { cpu })
}

fn sample(strategy: &StrategyResult, point: &Point, metric: Metric, mut noise: Noise) -> Option<Sample> {
    let value = if metric == Metric::Time { quiet_time(strategy, point) } else { point.get(metric) }?;
    let workers = strategy.workers.unwrap_or(1) as f64;
    noise.share += match metric.nature() {
        Nature::Duration if point.slowdown.is_some() && metric != Metric::Cpu => BUSY,
        Nature::Memory | Nature::Counter if workers > 1.0 => PARALLEL,
        _ => 0.0,
    };
    if matches!(metric, Metric::Statements | Metric::RoundTrips) {
        // A last chunk that is partly filled adds a call to each statement of the loop.
        let statements = point.sql.iter().flat_map(|sql| sql.statements.values());
        noise.floor *= statements.filter(|usage| usage.calls > 1).count().max(1) as f64;
    }
    if strategy.work_unit_of(metric) == Some(WorkUnit::RowsExamined) {
        // To plan a range near the end of an index, PostgreSQL reads that end, once for each call.
        noise.floor += point.get(Metric::Statements).unwrap_or(0.0).min(PLANNING * value);
    }
    let page_caches = if point.fits_cache { SQLITE_CACHE_BYTES as f64 * workers } else { 0.0 };
    let cache = match (metric, metric.nature()) {
        (Metric::ServerMemory, _) if value < SERVER_BUFFERS => SERVER_BUFFERS,
        (Metric::Allocations, _) => page_caches / SQLITE_PAGE_BYTES,
        (_, Nature::Memory) => page_caches,
        _ => 0.0,
    };
    Some(Sample { cache, ..noise.sample(point.rows, value) })
}

/// A strategy's metrics that have a growth. None for one that is unclear.
pub struct Models(BTreeMap<Metric, Option<Model>>);

/// What the models of one strategy are made from.
pub struct Evidence<'a> {
    pub strategy: &'a StrategyResult,
    chunks: Chunks,
}

impl Evidence<'_> {
    pub fn series(&self, metric: Metric) -> Series {
        self.series_with(metric, noise(metric))
    }

    fn series_with(&self, metric: Metric, noise: Noise) -> Series {
        Series {
            samples: self
                .strategy
                .ok_points()
                .filter_map(|point| sample(self.strategy, point, metric, noise))
                .collect(),
            nature: metric.nature(),
            drift: noise.drift,
            usable_from: self.chunks.full_from as f64,
        }
    }

    /// A metric's model on its own figures alone.
    pub fn own_model(&self, metric: Metric) -> Option<Model> {
        Model::fit(self.series(metric))
    }

    fn own_growth(&self, metric: Metric) -> Option<Growth> {
        self.own_model(metric).map(|model| model.growth)
    }

    fn count(&self, metric: Metric) -> Option<Model> {
        let model = self.own_model(metric)?;
        // Reading a table again reads no bytes while it fits SQLite's cache, or if the file is mapped into memory.
        let is_blind = self.strategy.work_unit_of(metric) == Some(WorkUnit::BytesRead)
            && (model.growth == Growth::Flat || self.strategy.ok_points().rev().take(2).any(|point| point.fits_cache));
        (!is_blind).then_some(model)
    }

    /// The heap is exact, and shows a leak that is within the noise of RSS. So RSS is flat if, and only if, the heap is.
    fn rss(&self) -> Option<Model> {
        let Some(heap) = self.strategy.last_ok()?.get(Metric::Heap) else { return self.own_model(Metric::Rss) };
        let mut series = self.series(Metric::Rss);
        let usable = series.usable();
        let rise = usable.last()?.value - usable[usable.len().saturating_sub(3)].value;
        // A flat heap whose buffers are touched little by little makes RSS creep, but never by more than that heap.
        if self.heap().is_some_and(|heap| heap.growth == Growth::Flat) && rise <= heap + 2.0 * usable.last()?.noise {
            if rise > usable.last()?.noise {
                series.samples.last_mut()?.cache += heap.min(2.0 * rise);
            }
            return Model::with_shape(series, Growth::Flat);
        }
        Model::fit(series).filter(|model| model.growth != Growth::Flat)
    }

    /// Doubling makes the heap a staircase, while RSS follows the pages that are really used.
    fn heap(&self) -> Option<Model> {
        match self.own_model(Metric::Heap) {
            Some(model) if model.growth != Growth::Quadratic => Some(model),
            None if self.has_one_step(Metric::Heap) => Model::with_shape(self.series(Metric::Heap), Growth::Flat),
            _ if self.own_growth(Metric::Rss) == Some(Growth::Linear) => {
                Model::with_shape(self.series(Metric::Heap), Growth::Linear)
            }
            own => own,
        }
    }

    /// Growth would show in both steps. A small rise after none is one chunk that was larger than any before it.
    fn has_one_step(&self, metric: Metric) -> bool {
        let Some(&[first, before, last]) = self.series(metric).usable().last_chunk() else { return false };
        let rise = last.value - before.value;
        rise > last.noise && rise <= ONE_STEP * last.value && before.value - first.value <= rise / 8.0
    }

    fn memory(&self, metric: Metric) -> Option<Model> {
        let model = match metric {
            Metric::Rss => memory_need::model(self, self.rss()),
            Metric::Heap => self.heap(),
            _ => self.own_model(metric),
        }?;
        let strategy = self.strategy;
        let stopped_early = strategy.cut_short.is_some()
            && strategy.is_users_own
            && strategy.last_ok()?.rows < trusted_rows(strategy, model.growth);
        let may_be_a_chunk = model.growth != Growth::Flat && self.chunks.is_one_filling;
        (!stopped_early && !may_be_a_chunk).then_some(model)
    }

    /// The longest transaction is all of the work, or else one chunk of it. The number of transactions tells which.
    fn transaction(&self, known: &BTreeMap<Metric, Growth>) -> Option<Model> {
        let metric = Metric::LongestTransaction;
        let counts = |count: fn(&SqlActivity) -> Option<u64>| {
            let points = self.strategy.ok_points().filter(|point| point.rows >= self.chunks.full_from);
            Trend::of_matches(
                points.filter_map(|point| Some((point.rows, count(point.sql.as_ref()?)? as f64))).collect(),
            )
        };
        let (number, rows) =
            (counts(|sql| sql.writing_transactions), counts(|sql| Some(sql.largest_transaction.as_ref()?.rows)));
        let scans = known.get(&Metric::DbWork) == Some(&Growth::Quadratic);
        let of_all_work = |shape| Model::with_shape(self.series_with(metric, TIME), shape);
        match (number.keeps_pace(), rows.keeps_pace()) {
            (Some(true), Some(false)) if !scans => {
                Model::with_shape(self.series(metric), Growth::Flat).map(Model::with_long_tail)
            }
            (Some(false), Some(true)) => of_all_work(if scans { Growth::Quadratic } else { Growth::Linear }),
            _ => self.own_model(metric).filter(|own| own.growth != Growth::Flat || !scans),
        }
    }

    /// The clock is noisy, so time takes its shape from the counts, and only its cost from the clock.
    fn time(&self, metric: Metric, known: &BTreeMap<Metric, Growth>) -> Option<Model> {
        let unit = self.strategy.work_unit;
        // A server's work is not the client's CPU, and bytes read may be unclear for any job.
        let work = known.get(&Metric::DbWork).copied().filter(|&growth| match unit {
            Some(WorkUnit::RowsExamined) => metric == Metric::Time,
            Some(WorkUnit::BytesRead) => growth != Growth::Unclear,
            _ => true,
        });
        // Where a slight bend of that work leaves its class open, the clock would not show it either.
        let is_slight =
            |&growth: &Growth| growth == Growth::Unclear && self.series(Metric::DbWork).is_nearly_straight();
        let work =
            work.map(|growth| if is_slight(&growth) && self.strategy.is_users_own { Growth::Linear } else { growth });
        let others = [Metric::Statements, Metric::RoundTrips, Metric::NetworkBytes, Metric::Allocations];
        let others = others.iter().filter_map(|count| known.get(count).copied());
        let counted = others.filter(|&growth| growth != Growth::Unclear).chain(work).max();
        // The code may have a square term that no count shows. It then shows in CPU time, which load does not change.
        let has_cpu = known.contains_key(&Metric::Cpu);
        let own = self.own_model(metric).filter(|own| {
            own.growth != Growth::Quadratic || !has_cpu || known.get(&Metric::Cpu) == Some(&Growth::Quadratic)
        });
        match counted {
            _ if own.as_ref().is_some_and(|own| own.growth == Growth::Quadratic) => own,
            Some(Growth::Unclear) => None,
            Some(Growth::Quadratic) => Model::with_shape(self.series(metric), Growth::Quadratic),
            Some(Growth::Linear) => {
                Model::with_shape(self.series(metric), Growth::Linear).filter(|model| !model.was_outrun())
            }
            Some(Growth::Flat) => own,
            // Start-up may hide the cost of the rows.
            None => own.filter(|own| own.growth != Growth::Flat),
        }
    }
}

impl Models {
    pub fn fit(strategy: &StrategyResult) -> Models {
        let evidence = Evidence { strategy, chunks: Chunks::of(strategy) };
        let mut models = Models(BTreeMap::new());
        // Time takes its shape from the counts and from CPU, so they come first.
        for nature in [Nature::Counter, Nature::Memory, Nature::Duration] {
            for &metric in Metric::ALL.iter().rev().filter(|metric| metric.nature() == nature) {
                let model = match (metric, nature) {
                    _ if strategy.ok_points().all(|point| point.get(metric).is_none()) => continue,
                    (Metric::Time | Metric::Cpu, _) => {
                        let bytes_per_row =
                            models.get(Metric::Rss).and_then(Model::cost).map_or(0.0, |cost| cost.per_row);
                        let time = evidence.time(metric, &models.growth());
                        time.map(|time| time.with_creep(bytes_per_row * FRESH_MEMORY_SECONDS_PER_BYTE))
                    }
                    (Metric::LongestTransaction, _) => evidence.transaction(&models.growth()),
                    (_, Nature::Counter) => evidence.count(metric),
                    (_, Nature::Memory) => evidence.memory(metric),
                    _ => evidence.own_model(metric),
                };
                let misses = strategy.scattering.filter(|_| nature == Nature::Duration && metric != Metric::Cpu);
                let with_misses = |model: Model| {
                    let chunk = (model.growth == Growth::Flat).then(|| strategy.chunk.unwrap_or(1) as f64);
                    model.with_misses(misses.map(|scattering| CacheMisses { scattering, chunk }))
                };
                models.0.insert(metric, model.map(with_misses));
            }
        }
        models
    }

    pub fn get(&self, metric: Metric) -> Option<&Model> {
        self.0.get(&metric)?.as_ref()
    }

    pub fn classed(&self) -> impl Iterator<Item = (Metric, &Model)> {
        self.0.iter().filter_map(|(&metric, model)| Some((metric, model.as_ref()?)))
    }

    pub fn growth(&self) -> BTreeMap<Metric, Growth> {
        self.0
            .iter()
            .map(|(&metric, model)| (metric, model.as_ref().map_or(Growth::Unclear, |model| model.growth)))
            .collect()
    }
}
