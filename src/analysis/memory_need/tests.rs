//! Recorded sweeps, held against real runs at 25 times their largest size. All figures are MiB.

use super::MIB;
use crate::analysis::{conclude, gate};
use crate::results::{Collector, Growth, MemoryDetail, Metric, Point, Results, RuntimeHeap, Status, StrategyResult};

const FORECAST: u64 = 4_000_000;

/// Peak RSS, working RSS and live heap at each size.
type Sweep = [[f64; 3]];

const JDBC_STREAMS: &Sweep = &[[78.1, 56.2, 3.6], [83.4, 58.4, 3.8], [88.0, 59.1, 3.8], [111.7, 58.6, 3.8]];
const JDBC_BUFFERS: &Sweep = &[[80.9, 62.2, 7.3], [86.4, 66.3, 11.2], [98.1, 75.5, 19.4], [154.7, 89.8, 34.6]];
const JDBC_STREAMS_IN_512: &Sweep = &[[70.1, 58.2, 3.6], [76.1, 59.1, 3.7], [96.4, 58.6, 3.8], [88.6, 59.4, 3.8]];
const JDBC_BUFFERS_IN_512: &Sweep = &[[73.4, 62.1, 7.3], [81.0, 66.9, 11.1], [91.7, 74.0, 19.0], [126.2, 90.7, 34.6]];
const NODE_PAGES: &Sweep = &[[67.4, 61.1, 12.5], [81.1, 61.8, 12.4], [102.3, 61.9, 12.9], [108.5, 62.9, 13.0]];
const NODE_PAGES_IN_512: &Sweep = &[[64.1, 60.3, 12.2], [66.2, 61.0, 12.3], [67.9, 61.9, 12.9], [68.4, 61.4, 13.0]];
const NODE_LOADS: &Sweep = &[[72.8, 63.6, 15.2], [85.5, 68.6, 20.4], [110.4, 81.5, 31.8], [133.7, 105.1, 52.6]];
const NODE_KEEPS_MAP: &Sweep = &[[72.3, 64.1, 14.0], [82.6, 66.6, 17.5], [113.5, 74.8, 22.5], [128.8, 87.8, 31.1]];
const NODE_KEEPS_BUFFERS_IN_512: &Sweep =
    &[[65.7, 63.5, 14.3], [72.0, 66.7, 18.0], [78.3, 73.8, 24.2], [88.1, 87.0, 37.2]];

/// The heap limit and the young generation.
type Heap = Option<(Collector, [f64; 2])>;

const JVM: Heap = Some((Collector::Jvm, [6026.0, 226.0]));
const JVM_IN_512: Heap = Some((Collector::Jvm, [128.0, 64.0]));
const NODE: Heap = Some((Collector::V8, [4099.0, 48.0]));
const NODE_IN_512: Heap = Some((Collector::V8, [259.0, 3.0]));

/// The sizes double up to 160k rows.
fn recorded(sweep: &Sweep, heap: Heap) -> StrategyResult {
    let point = |(step, &[rss, working, live]): (usize, &[f64; 3])| {
        let figures = [(Metric::Rss, rss), (Metric::WorkingRss, working), (Metric::LiveHeap, live)];
        let figures = figures.into_iter().filter(|&(_, mib)| mib > 0.0).map(|(metric, mib)| (metric, mib * MIB));
        let heap = heap.map(|(collector, [limit, young])| RuntimeHeap {
            collector,
            limit: Some((limit * MIB) as u64),
            young: (young * MIB) as u64,
            used: (live * MIB) as u64,
        });
        Point {
            rows: 160_000 >> (sweep.len() - 1 - step),
            metrics: figures.collect(),
            memory: Some(MemoryDetail { reused_per_row: None, heap }),
            ..Point::default()
        }
    };
    StrategyResult { points: sweep.iter().enumerate().map(point).collect(), ..StrategyResult::default() }
}

fn judged(strategy: StrategyResult, budget: Option<f64>) -> StrategyResult {
    let mut results = Results { strategies: vec![strategy], ..Results::default() };
    (results.options.forecast, results.options.budget) = (FORECAST, budget.map(|mib| (mib * MIB) as u64));
    conclude(&mut results);
    results.strategies.remove(0)
}

#[track_caller]
fn assert_forecast(strategy: StrategyResult, growth: Growth, fact: f64, tolerance: f64) {
    let strategy = judged(strategy, None);
    assert_eq!(strategy.growth[&Metric::Rss], growth);
    let [low, value, high] = super::ends(strategy.estimate(Metric::Rss).unwrap()).map(|bytes| bytes / MIB);
    assert!(
        (value / fact - 1.0).abs() <= tolerance && (low..=high).contains(&fact),
        "{low} {value} {high}, not {fact}"
    );
}

fn within(strategy: StrategyResult, budget: f64) -> (Status, String) {
    let check = gate::budget(&judged(strategy, Some(budget)), FORECAST, (budget * MIB) as u64);
    (check.status, check.message)
}

#[test]
fn garbage_is_not_growth_but_is_in_the_forecast() {
    assert_forecast(recorded(JDBC_STREAMS, JVM), Growth::Flat, 314.0, 0.25);
    assert_forecast(recorded(JDBC_STREAMS_IN_512, JVM_IN_512), Growth::Flat, 136.0, 0.25);
    assert_forecast(recorded(NODE_PAGES, NODE), Growth::Flat, 120.0, 0.25);
    assert_forecast(recorded(NODE_PAGES_IN_512, NODE_IN_512), Growth::Flat, 69.0, 0.25);
    assert_eq!(within(recorded(JDBC_STREAMS_IN_512, JVM_IN_512), 512.0).0, Status::Passed);
}

#[test]
fn a_size_that_was_not_timed_does_not_lower_the_forecast() {
    let mut strategy = recorded(JDBC_STREAMS, JVM);
    strategy.points[3].metrics.remove(&Metric::Rss);
    assert_forecast(strategy, Growth::Flat, 314.0, 0.25);
}

#[test]
fn what_stays_alive_is_growth() {
    assert_forecast(recorded(JDBC_BUFFERS, JVM), Growth::Linear, 1461.0, 0.25);
    assert_forecast(recorded(NODE_LOADS, NODE), Growth::Linear, 1241.0, 0.25);
    assert_forecast(recorded(NODE_KEEPS_MAP, NODE), Growth::Linear, 919.0, 0.25);
}

#[test]
fn buffers_take_memory_but_do_not_fill_the_heap() {
    let mut strategy = recorded(NODE_KEEPS_BUFFERS_IN_512, NODE_IN_512);
    strategy
        .points
        .iter_mut()
        .filter_map(|point| point.memory.as_mut()?.heap.as_mut())
        .for_each(|heap| heap.used = 9 << 20);
    assert!(judged(strategy.clone(), None).heap_limit.is_none());
    assert_forecast(strategy, Growth::Linear, 670.0, 0.25);
}

#[test]
fn a_job_fails_at_its_heap_limit_though_its_rss_would_fit() {
    let (status, message) = within(recorded(JDBC_BUFFERS_IN_512, JVM_IN_512), 4096.0);
    assert_eq!(status, Status::Failed);
    assert!(message.contains("runs out of heap at about 5") && message.contains("128 MiB"), "{message}");
}

#[test]
fn native_memory_is_growth_beside_a_flat_heap() {
    let strategy = recorded(&[[90.0, 66.0, 3.6], [100.0, 76.0, 3.8], [125.0, 96.0, 3.8], [190.0, 136.0, 3.8]], JVM);
    let strategy = judged(strategy, None);
    assert_eq!(strategy.growth[&Metric::Rss], Growth::Linear);
    assert!((strategy.costs[&Metric::Rss].per_row / 524.0 - 1.0).abs() < 0.01);
    assert!(strategy.heap_limit.is_none());
}

#[test]
fn a_job_that_makes_no_garbage_does_not_fill_its_heap() {
    assert_forecast(recorded(&[[66.0, 56.0, 3.6]; 4], JVM), Growth::Flat, 66.0, 0.25);
}

#[test]
fn a_leak_shows_under_a_start_up_peak() {
    let leak = |step: i32| 20.0 + 5.0 * 2f64.powi(step);
    let sweep = [0, 1, 2, 3].map(|step| [108.0, leak(step), 0.0]);
    assert_forecast(recorded(&sweep, None), Growth::Linear, 1020.0, 0.01);
    // Where it comes out from under the peak, RSS alone bends like a square.
    let sweep = [0, 1, 2, 3].map(|step| [leak(step).max(36.0), leak(step), 0.0]);
    assert_forecast(recorded(&sweep, None), Growth::Linear, 1020.0, 0.01);
    assert_forecast(recorded(&[[108.0, 29.0, 0.0]; 4], None), Growth::Flat, 108.0, 0.01);
}

#[test]
fn flat_rss_is_unclear_while_idle_pages_are_being_filled() {
    let growth = |reused: [f64; 3]| {
        let mut strategy = recorded(&[[127.0, 127.0, 0.0]; 3], None);
        for (point, per_row) in strategy.points.iter_mut().zip(reused) {
            point.memory = Some(MemoryDetail { reused_per_row: Some(per_row), heap: None });
        }
        judged(strategy, None).growth[&Metric::Rss]
    };
    assert_eq!(growth([80.0, 80.0, 82.0]), Growth::Unclear);
    assert_eq!(growth([900.0, 300.0, 0.0]), Growth::Flat);
}
