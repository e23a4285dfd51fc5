//! Growth, forecast and verdict on curves whose truth is known.

use crate::results::{Churn, Destination, Growth::*, Metric, Metric::*, Outcome, Point, Results, StrategyResult};

const MIB: f64 = 1024.0 * 1024.0;
const DOUBLING: [u64; 6] = [5000, 10_000, 20_000, 40_000, 80_000, 160_000];

type Curve<'a> = (Metric, &'a dyn Fn(f64) -> f64);

fn strategy(name: &str, sizes: &[u64], curves: &[Curve]) -> StrategyResult {
    let point = |&rows: &u64| Point {
        rows,
        metrics: curves.iter().map(|(metric, curve)| (*metric, curve(rows as f64))).collect(),
        ..Point::default()
    };
    StrategyResult { name: name.into(), points: sizes.iter().map(point).collect(), ..StrategyResult::default() }
}

fn concluded(strategies: Vec<StrategyResult>, budget: Option<f64>) -> Results {
    let mut results = Results { strategies, ..Results::default() };
    (results.options.forecast, results.options.budget) = (10_000_000, budget.map(|bytes| bytes as u64));
    super::conclude(&mut results);
    results
}

fn judged(strategy: StrategyResult) -> StrategyResult {
    concluded(vec![strategy], None).strategies.remove(0)
}

#[test]
fn a_cache_that_fills_is_not_growth() {
    let cached = |sizes: &[u64]| {
        let mut strategy = strategy("", sizes, &[(Heap, &|rows| 2e5 + (70.0 * rows).min(2.1e6))]);
        strategy.points.iter_mut().for_each(|point| point.fits_cache = point.rows < 32_000);
        judged(strategy).growth[&Heap]
    };
    assert_eq!([cached(&DOUBLING[..3]), cached(&[10_000, 30_000, 100_000]), cached(&DOUBLING)], [Unclear, Flat, Flat]);
    let unknown_cache = strategy("", &DOUBLING, &[(Rss, &|rows| 20.0 * MIB + 500.0 * rows.min(100_000.0))]);
    assert_eq!(judged(unknown_cache).growth[&Rss], Unclear);
}

#[test]
fn sizes_under_the_chunk_are_not_growth() {
    let paged = |sizes: &[u64]| {
        judged(StrategyResult {
            chunk: Some(50_000),
            ..strategy("", sizes, &[(Rss, &|rows| 9.0 * MIB + 1300.0 * rows.min(50_000.0))])
        })
        .growth[&Rss]
    };
    assert_eq!([paged(&DOUBLING[..4]), paged(&DOUBLING)], [Unclear, Flat]);
}

#[test]
fn a_doubling_vec_is_linear_wherever_the_sizes_fall() {
    let heap = |rows: f64| 64.0 * (rows as u64).next_power_of_two() as f64;
    for sizes in [&DOUBLING[..], &[10_000, 30_000, 100_000], &[32_000, 65_000, 66_000, 100_000, 131_000]] {
        let found = judged(strategy("", sizes, &[(Heap, &heap), (Rss, &|rows| 9.0 * MIB + 64.0 * rows)]));
        assert_eq!(found.growth[&Heap], Linear, "{sizes:?}");
        assert!((found.estimate(Rss).unwrap().value / (9.0 * MIB + 64e7) - 1.0).abs() < 0.01);
    }
}

#[test]
fn a_leak_too_small_for_rss_is_seen_in_the_heap() {
    let found =
        judged(strategy("", &DOUBLING[..4], &[(Heap, &|rows| 2e6 + 8.0 * rows), (Rss, &|rows| 9e6 + 8.0 * rows)]));
    assert_eq!((found.growth[&Heap], found.growth[&Rss]), (Linear, Unclear));
}

#[test]
fn counters_tell_a_square_term_from_n_log_n() {
    let work = |curve: &dyn Fn(f64) -> f64| judged(strategy("", &DOUBLING, &[(DbWork, curve)])).growth[&DbWork];
    assert_eq!(work(&|_| 12.0), Flat);
    assert_eq!(work(&|rows| (rows / 7000.0).ceil() + 3.0), Linear);
    assert_eq!(work(&|rows| rows * rows.log2()), Linear);
    assert_eq!(work(&|rows| 100.0 * rows + rows * rows / 10_000.0), Quadratic);
    assert_eq!(work(&|rows| rows.powf(1.5)), Unclear);
}

#[test]
fn time_takes_its_shape_from_the_counters() {
    let time = |rows: f64| 0.002 + 2e-7 * rows + 1e-12 * rows * rows;
    let found = judged(strategy("", &DOUBLING, &[(DbWork, &|rows| 7.0 * rows + rows * rows / 5000.0), (Time, &time)]));
    assert_eq!(found.growth[&Time], Quadratic);
    assert!((found.estimate(Time).unwrap().value / time(1e7) - 1.0).abs() < 0.01);
    let in_the_code = judged(strategy("", &DOUBLING, &[(DbWork, &|rows| rows), (Time, &|rows| 1e-9 * rows * rows)]));
    assert_eq!(in_the_code.growth[&Time], Quadratic);
}

fn rival(name: &str, fixed_mib: f64, bytes_per_row: f64, micros_per_row: f64) -> StrategyResult {
    strategy(
        name,
        &DOUBLING,
        &[
            (Rss, &|rows| fixed_mib * MIB + bytes_per_row * rows),
            (Time, &|rows| micros_per_row * rows / 1e6),
            (DbWork, &|rows| rows),
        ],
    )
}

fn verdict(strategies: Vec<StrategyResult>, budget_mib: Option<f64>) -> (Option<String>, String) {
    let verdict = concluded(strategies, budget_mib.map(|mib| mib * MIB)).verdict;
    (verdict.pick, verdict.sentences.join(" "))
}

#[test]
fn the_fastest_that_fits_is_picked() {
    let field = || vec![rival("load", 10.0, 277.0, 1.0), rival("walk", 12.0, 0.0, 2.0), rival("crawl", 10.0, 0.0, 9.0)];
    assert_eq!(
        verdict(field(), Some(512.0)).1,
        "Use walk: it is the fastest strategy that fits in 512 MiB, about 20 s and 12 MiB at 10M rows. \
         Of the others, load is faster but passes 512 MiB at about 1.9M rows."
    );
    assert!(verdict(field(), None).1.contains("load is faster but grows to about 2.6 GiB"));
    assert_eq!(verdict(field(), Some(4096.0)).0.unwrap(), "load");
    // Its likeliest figure fits this, but not its whole range.
    assert_eq!(verdict(field(), Some(2700.0)).0.unwrap(), "walk");
    let (pick, text) = verdict(field(), Some(5.0));
    assert!(pick.is_none() && text.starts_with("Nothing fits in 5 MiB at 10M rows: the leanest, crawl"), "{text}");
}

#[test]
fn a_tie_goes_to_less_memory() {
    let (pick, text) = verdict(vec![rival("big", 40.0, 0.0, 1.0), rival("small", 10.0, 0.0, 1.03)], None);
    assert!(pick.unwrap() == "small" && text.contains("ties with big"), "{text}");
}

#[test]
fn what_is_wrong_or_of_another_kind_is_never_picked() {
    let (mut wrong, mut skips) = (rival("wrong", 10.0, 0.0, 0.1), rival("skips", 10.0, 0.0, 0.1));
    wrong.points[5].outcome = Outcome::WrongOutput;
    skips.points[2].churn = Some(Churn { missed: 3, ..Churn::default() });
    let table = StrategyResult { destination: Destination::Table, ..rival("table", 10.0, 0.0, 0.1) };
    assert_eq!(verdict(vec![wrong, skips, table, rival("slow", 10.0, 0.0, 5.0)], None).0.unwrap(), "slow");
}

#[test]
fn a_commands_small_leak_is_never_forecast_as_nothing() {
    let leaking = |bytes: f64| judged(strategy("", &DOUBLING[2..5], &[(Rss, &|rows| 18.0 * MIB + bytes * rows)]));
    assert_eq!(leaking(12.0).growth[&Rss], Unclear);
    assert!(leaking(4.0).estimate(Rss).unwrap().high > 18.0 * MIB + 3.9e7);
}

#[test]
fn a_real_run_can_disprove_a_class() {
    let mut cliff = rival("cliff", 17.0, 0.0, 1.0);
    cliff.confirmed = Some(Point { rows: 10_000_000, metrics: [(Rss, 150.0 * MIB)].into(), ..Point::default() });
    let results = concluded(vec![cliff], None);
    assert_eq!((results.strategies[0].growth[&Rss], results.verdict.pick), (Unclear, None));
}

#[test]
fn a_square_term_lost_in_noise_gets_no_confident_time() {
    let time = |rows: f64| 1.2e-3 * rows * if rows > 6000.0 { 1.08 } else { 1.0 };
    let mut pages = strategy(
        "pages",
        &DOUBLING[..4],
        &[(DbWork, &|rows| rows + rows * rows / 1e4), (Time, &time), (Rss, &|_| 2e7)],
    );
    pages.points[2..].iter_mut().for_each(|point| _ = point.metrics.remove(&Time));
    assert_eq!(judged(pages.clone()).estimate(Time), None);
    assert!(verdict(vec![pages, rival("walk", 10.0, 0.0, 1.0)], None).1.ends_with("pages's work is quadratic."));
}

#[test]
fn a_machine_that_becomes_busy_makes_no_square_term_and_turns_no_verdict() {
    let load = |rows: f64| (rows / 40_000.0).max(1.0);
    let quick = strategy(
        "quick",
        &DOUBLING,
        &[
            (Rss, &|_| 2e7),
            (DbWork, &|rows| rows),
            (Cpu, &|rows| 2e-6 * rows),
            (Time, &|rows| 2e-6 * rows * load(rows)),
        ],
    );
    assert_eq!(judged(quick.clone()).growth[&Time], Unclear);
    assert_eq!(verdict(vec![rival("slow", 10.0, 0.0, 40.0), quick], None).0.unwrap(), "quick");
}

#[test]
fn a_pick_is_provisional_while_a_faster_strategy_is_unclear() {
    let curves: [Curve; 3] =
        [(Rss, &|rows| 20.0 * MIB + 500.0 * rows.min(100_000.0)), (DbWork, &|rows| rows), (Time, &|rows| rows / 1e6)];
    let text = |micros| verdict(vec![strategy("open", &DOUBLING, &curves), rival("walk", 10.0, 0.0, micros)], None).1;
    assert!(text(3.0).contains("provisional: open ran faster") && !text(0.5).contains("provisional"));
}

/// They were concluded by the released version.
#[test]
fn stored_sweeps_of_the_built_in_strategies_keep_their_classes_and_picks() {
    let samples = ["compare", "failed-check", "wrong-output"].map(|name| format!("tests/samples/{name}.json"));
    let sweeps = ["export", "import", "update", "enrich"].map(|job| format!("tests/samples/sweeps/{job}.json"));
    let mut changes = Vec::new();
    for file in samples.iter().chain(&sweeps) {
        let stored = Results::load(format!("{}/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let mut again = Results { checks: Vec::new(), ..stored.clone() };
        super::conclude(&mut again);
        if again.verdict.pick != stored.verdict.pick {
            changes.push(format!("{file}: {:?}", again.verdict));
        }
        for (was, now) in stored.strategies.iter().zip(&again.strategies) {
            for (&metric, &growth) in was.growth.iter().filter(|(_, growth)| **growth != Unclear) {
                let in_range = was.predicted(metric).zip(now.predicted(metric));
                let in_range = in_range.is_none_or(|(was, now)| (was.low..=was.high).contains(&now.value));
                // That version classed these on two sizes, and gave a square's cost to a time that showed none.
                let was_unearned = metric == LongestTransaction || (metric, growth) == (Time, Quadratic);
                if !in_range || now.growth[&metric] != growth && !(was_unearned && now.growth[&metric] == Unclear) {
                    changes.push(format!("{file}: {} {metric} was {growth}, now {}", was.name, now.growth[&metric]));
                }
            }
        }
    }
    assert!(changes.is_empty(), "{}", changes.join("\n"));
}
