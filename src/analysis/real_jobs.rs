//! Figures of real jobs that are easy to misread, each with the truth about it.

use super::convergence::{Convergence, Doubt};
use super::gate;
use super::model::Model;
use crate::results::{
    Growth::*, Metric, Metric::*, Outcome, Point, Results, Scattering, SqlActivity, Status, StrategyResult, Usage,
    WorkUnit,
};

const MIB: f64 = 1024.0 * 1024.0;
const FORECAST: u64 = 10_000_000;

/// A user's command, with these figures at these sizes.
fn job(sizes: &[u64], figures: &[(Metric, &[f64])]) -> StrategyResult {
    let point = |(at, &rows): (usize, &u64)| Point {
        rows,
        metrics: figures
            .iter()
            .map(|&(metric, values)| (metric, values[at] * if metric == Rss { MIB } else { 1.0 }))
            .collect(),
        ..Point::default()
    };
    let points = sizes.iter().enumerate().map(point).collect();
    StrategyResult { name: "job".into(), is_users_own: true, points, ..StrategyResult::default() }
}

/// One that streams, and takes this many microseconds a row.
fn streaming(name: &str, micros: f64) -> StrategyResult {
    let rows = [40e3, 80e3, 160e3];
    let figures: [(_, &[_]); 3] = [(Rss, &[20.0; 3]), (DbWork, &rows), (Time, &rows.map(|rows| rows * micros / 1e6))];
    StrategyResult { name: name.into(), ..job(&rows.map(|rows| rows as u64), &figures) }
}

/// Gives it one statement, which returned these rows at each size, at most `chunk` at a time.
fn reading(mut job: StrategyResult, text: &str, chunk: u64) -> StrategyResult {
    for point in &mut job.points {
        let usage = Usage { calls: 1, rows: point.rows, most_rows: point.rows.min(chunk), ..Usage::default() };
        point.sql = Some(SqlActivity { statements: [(text.to_owned(), usage)].into(), ..SqlActivity::default() });
    }
    job
}

fn concluded(strategies: Vec<StrategyResult>, budget_mib: u64) -> Results {
    let mut results = Results { strategies, ..Results::default() };
    (results.options.forecast, results.options.budget) = (FORECAST, Some(budget_mib << 20));
    super::conclude(&mut results);
    results
}

fn judged(job: StrategyResult) -> StrategyResult {
    concluded(vec![job], 512).strategies.remove(0)
}

fn fits(job: StrategyResult, budget_mib: u64) -> Status {
    gate::budget(&concluded(vec![job], budget_mib).strategies[0], FORECAST, budget_mib << 20).status
}

fn doubt(job: StrategyResult) -> Option<Doubt> {
    let results = concluded(vec![job], 512);
    Convergence::of(&results.strategies[0], &results.options).doubt
}

fn count_growth(sizes: &[u64], counts: impl IntoIterator<Item = u64>) -> Option<crate::results::Growth> {
    let points: Vec<_> = sizes.iter().zip(counts).map(|(&rows, count)| (rows, count as f64)).collect();
    Model::of_counts(&points, 0.0).map(|model| model.growth)
}

#[test]
fn a_leak_that_climbs_out_from_under_a_peak_is_never_quadratic() {
    let sizes = [40_000, 80_000, 160_000, 320_000, 640_000, 1_280_000];
    let rss = sizes.map(|rows| (12.0 + 250.0 * rows as f64 / MIB).max(60.0));
    let up_to = |count: usize| judged(job(&sizes[..count], &[(Rss, &rss)]));
    assert_eq!([up_to(4).growth[&Rss], up_to(6).growth[&Rss]], [Unclear, Linear]);
    assert_ne!(up_to(5).growth[&Rss], Quadratic);
    assert!((up_to(6).estimate(Rss).unwrap().value / (12.0 * MIB + 2.5e9) - 1.0).abs() < 0.01);
}

#[test]
fn memory_under_a_chunk_that_a_statement_shows_is_not_growth() {
    let sizes = [4000, 16_000, 64_000, 256_000, 512_000];
    let rss = sizes.map(|rows| 90.0 + 850.0 * rows.min(100_000) as f64 / MIB);
    let growth = |count: usize, text| judged(reading(job(&sizes[..count], &[(Rss, &rss)]), text, 100_000)).growth[&Rss];
    for text in ["FETCH FORWARD ? FROM c", "SELECT * FROM t WHERE id > ? ORDER BY id LIMIT ?"] {
        assert_eq!([growth(3, text), growth(4, text), growth(5, text)], [Unclear, Unclear, Flat], "{text}");
    }
    assert_eq!(growth(3, "SELECT (SELECT a FROM u LIMIT ?) FROM t"), Linear);
}

#[test]
fn a_cursors_chunk_shows_though_its_first_row_is_fetched_alone() {
    // pandas, in chunks of 50,000 rows.
    let (sizes, rss) = ([1000, 4000, 16_000, 64_000, 256_000, 512_000], [104.8, 108.5, 124.9, 181.3, 252.1, 253.6]);
    let growth = [3, 4, 5, 6].map(|count| {
        let mut job = reading(job(&sizes[..count], &[(Rss, &rss)]), "SELECT * FROM events", 50_001);
        let statements =
            job.points.iter_mut().flat_map(|point| &mut point.sql).flat_map(|sql| sql.statements.values_mut());
        statements.for_each(|usage| usage.most_rows -= 1);
        judged(job).growth[&Rss]
    });
    assert_eq!(growth, [Unclear, Unclear, Unclear, Flat]);
}

/// RSS in MiB and CPU seconds up to 16k rows, and then both at 256k. A linear count stands in for their statements.
#[test]
fn recorded_sweeps_forecast_sixteen_times_their_size() {
    let sizes = [250, 1000, 4000, 16_000];
    let recorded = [
        (
            "Doctrine, keeping its entities",
            Linear,
            [34.16, 35.53, 40.97, 57.89],
            [0.0515, 0.0584, 0.0824, 0.1894],
            [387.11, 2.4809],
        ),
        ("PDO, buffered", Linear, [27.67, 27.92, 29.05, 33.33], [0.0269, 0.031, 0.0382, 0.0662], [120.49, 0.6449]),
        ("PDO, unbuffered", Flat, [27.45, 27.58, 27.55, 27.55], [0.0277, 0.0304, 0.0376, 0.0652], [27.55, 0.5786]),
        (
            "PyMySQL, filling a cache",
            Linear,
            [20.48, 20.64, 21.32, 23.88],
            [0.0715, 0.0749, 0.0992, 0.2266],
            [75.05, 2.4582],
        ),
        ("PyMySQL, streaming", Flat, [20.52, 20.7, 20.79, 20.79], [0.0711, 0.0827, 0.0976, 0.2078], [20.79, 2.3886]),
    ];
    for (name, growth, rss, cpu, facts) in recorded {
        let job = job(&sizes, &[(Rss, &rss), (Cpu, &cpu), (Statements, &sizes.map(|rows| rows as f64))]);
        let models = super::metrics::Models::fit(&job);
        assert_eq!(models.growth()[&Rss], growth, "{name}");
        for (metric, fact, tolerance) in [(Rss, facts[0] * MIB, 0.1), (Cpu, facts[1], 0.25)] {
            let found = models.get(metric).unwrap().at(256e3);
            let is_close = (found.value / fact - 1.0).abs() < tolerance;
            assert!(is_close && (found.low..=found.high).contains(&fact), "{name} {metric}: {found:?}, not {fact}");
        }
    }
}

#[test]
fn a_run_that_was_cut_short_is_undecided_unless_it_has_proof() {
    let growing = || job(&[10_000, 20_000, 40_000], &[(Rss, &[98.0, 106.0, 122.0])]);
    assert_eq!((fits(growing(), 512), doubt(growing())), (Status::Failed, Some(Doubt::Chunk)));
    let cut = || StrategyResult { cut_short: Some("time ran out".into()), ..growing() };
    assert_eq!([fits(cut(), 512), fits(cut(), 100)], [Status::Undecided, Status::Failed]);
    assert!(concluded(vec![cut()], 512).verdict.sentences.contains(&"The run was cut short: time ran out.".into()));
}

#[test]
fn a_fall_ends_the_sizes_that_are_used() {
    let sizes = [5000, 10_000, 20_000, 40_000, 80_000, 160_000];
    let examined = [25_000, 101_000, 402_000, 8000, 16_000, 32_000];
    let growth = [3, 4, 5, 6].map(|count| count_growth(&sizes[..count], examined));
    assert_eq!(growth, [Some(Quadratic), None, None, Some(Linear)]);
}

#[test]
fn bytes_read_are_linear_over_the_interpreters_own_reads() {
    let mut job = job(&[20_000, 40_000, 80_000], &[(DbWork, &[9.94e6, 11.395e6, 14.305e6])]);
    (job.work_unit, job.points[0].fits_cache) = (Some(WorkUnit::BytesRead), true);
    assert_eq!(judged(job).growth[&DbWork], Linear);
}

#[test]
fn one_more_round_trip_is_flat_and_one_more_chunk_is_not() {
    let doubling = [1250, 2500, 5000, 10_000, 20_000, 40_000];
    assert_eq!(count_growth(&doubling, [7, 7, 7, 7, 7, 8]), Some(Flat));
    for sizes in [&doubling[..], &[250, 1000, 4000, 16_000, 64_000]] {
        for (chunk, count) in (100..50_000).step_by(100).flat_map(|chunk| (3..=sizes.len()).map(move |n| (chunk, n))) {
            let sizes = &sizes[..count];
            let growth = count_growth(sizes, sizes.iter().map(|rows| rows.div_ceil(chunk) + 1));
            // Until there is a second chunk, the calls are those of a job that has none.
            assert!(
                sizes[count - 1] <= chunk || matches!(growth, None | Some(Linear)),
                "{chunk} {sizes:?}: {growth:?}"
            );
        }
    }
}

#[test]
fn two_statements_for_each_chunk_are_linear() {
    let mut job = job(&[16_000, 64_000, 256_000], &[(Statements, &[9.0, 27.0, 105.0])]);
    for point in &mut job.points {
        let usage = |more| Usage { calls: point.rows.div_ceil(5000) + more, ..Usage::default() };
        let statements = [("SELECT".to_owned(), usage(1)), ("UPDATE".to_owned(), usage(0))].into();
        point.sql = Some(SqlActivity { statements, ..SqlActivity::default() });
    }
    assert_eq!(judged(job).growth[&Statements], Linear);
}

#[test]
fn two_sizes_name_no_growth() {
    let waits = [(5000, 0.031), (10_000, 0.033), (20_000, 0.030)];
    assert!(Model::of_seconds(&waits[..2]).is_none());
    assert_eq!(Model::of_seconds(&waits).unwrap().growth, Flat);
    assert_eq!(count_growth(&[5000, 10_000], [80_001, 80_001]), None);
}

#[test]
fn a_range_widens_with_the_miss_and_with_the_distance() {
    let width = |last: f64, rows: f64| {
        let range = Model::of_counts(&[(1000, 1e3), (2000, 2e3), (4000, last)], 0.0).unwrap().at(rows);
        (range.high - range.low) / range.value
    };
    assert!(width(3800.0, 1e6) > 2.0 * width(4000.0, 1e6) && width(3800.0, 1e6) > 1.5 * width(3800.0, 4400.0));
}

#[test]
fn start_up_is_no_part_of_the_cost_of_a_row() {
    let rows = [1e3, 4e3, 16e3, 64e3];
    // The first 5,000 rows run before the compiler has warmed up.
    let time = |rows: f64| 0.8 + 1e-4 * rows.min(5000.0) + 2e-5 * rows;
    let found = judged(job(&rows.map(|rows| rows as u64), &[(DbWork, &rows), (Time, &rows.map(time))]));
    assert!((found.estimate(Time).unwrap().value / time(1e7) - 1.0).abs() < 0.01);
}

fn ending(mut job: StrategyResult, outcome: Outcome, slowdown: Option<f64>) -> StrategyResult {
    job.points.push(Point { rows: 320_000, outcome, slowdown, ..Point::default() });
    job
}

#[test]
fn a_crash_that_comes_with_size_is_a_failure_at_that_size() {
    let results = concluded(vec![ending(streaming("mine", 1.0), Outcome::Failed, None), streaming("other", 9.0)], 512);
    let check = gate::outcome(&results.strategies[0]);
    assert!(check.status == Status::Failed && check.message.starts_with("failed at 320k rows"), "{check:?}");
    assert_eq!((results.status(), results.verdict.pick.as_deref()), (1, Some("other")));
}

#[test]
fn a_timeout_keeps_what_was_learnt_and_fails_only_on_a_quiet_machine() {
    let timed_out = |slowdown| judged(ending(streaming("job", 1.0), Outcome::Timeout, slowdown));
    assert_eq!(timed_out(None).growth[&DbWork], Linear);
    assert_eq!(
        [None, Some(5.0)].map(|busy| gate::outcome(&timed_out(busy)).status),
        [Status::Failed, Status::Undecided]
    );
}

#[test]
fn a_confirmed_figure_replaces_the_forecast() {
    let confirmed = |job: StrategyResult, mib: f64| StrategyResult {
        confirmed: Some(Point { rows: FORECAST, metrics: [(Rss, mib * MIB)].into(), ..Point::default() }),
        ..job
    };
    let growing = job(&[80_000, 160_000, 320_000], &[(Rss, &[28.0, 36.0, 52.0]), (DbWork, &[8e4, 16e4, 32e4])]);
    assert_eq!(
        [fits(growing.clone(), 512), fits(confirmed(growing.clone(), 412.0), 512)],
        [Status::Failed, Status::Passed]
    );
    let results = concluded(vec![confirmed(growing, 412.0)], 512);
    assert_eq!(results.verdict.pick.as_deref(), Some("job"));
    assert!(results.strategies[0].outgrows_budget_at.is_none_or(|rows| rows > FORECAST));

    let unclear = judged(confirmed(job(&[80_000], &[(Rss, &[28.0])]), 412.0));
    assert_eq!(unclear.estimate(Rss).unwrap().value, 412.0 * MIB);

    let results = concluded(vec![confirmed(streaming("job", 1.0), 114.0)], 64);
    assert_eq!(results.strategies[0].estimate(Rss).unwrap().value, 114.0 * MIB);
    assert!(results.verdict.pick.is_none() && results.strategies[0].outgrows_budget_at.unwrap() < FORECAST);
}

#[test]
fn what_failed_the_gate_is_never_recommended() {
    let pick = |strategies| {
        let mut results = concluded(strategies, 512);
        super::add_checks(&mut results, vec![gate::check("fast", "db_work growth", Status::Failed, "")]);
        assert!(!results.verdict.sentences.concat().contains("Use fast"));
        results.verdict.pick
    };
    assert_eq!(pick(vec![streaming("fast", 1.0), streaming("slow", 2.0)]).as_deref(), Some("slow"));
    assert_eq!(pick(vec![streaming("fast", 1.0)]), None);
}

#[test]
fn on_a_busy_machine_the_pick_goes_by_cpu_time() {
    let busy = |name, micros, stretch| {
        let mut strategy = streaming(name, micros);
        for point in &mut strategy.points {
            let cpu = point.metrics[&Time];
            point.metrics.extend([(Cpu, cpu), (Time, stretch * cpu)]);
            point.slowdown = Some(5.0);
        }
        strategy
    };
    let verdict = concluded(vec![busy("fast", 1.0, 7.0), busy("slow", 1.3, 4.0)], 512).verdict;
    assert!(verdict.sentences[0].starts_with("Use fast") && verdict.sentences[0].contains("about 10 s"), "{verdict:?}");
}

/// Pages of a join in Node, whose plan changes a little with the size.
#[test]
fn one_slight_bend_of_a_count_does_not_make_time_quadratic() {
    let sizes = [4_000, 16_000, 64_000, 256_000, 1_024_000];
    let work = [8038.0, 32_134.0, 113_021.0, 453_318.0, 2_028_760.0];
    let paging = StrategyResult {
        work_unit: Some(WorkUnit::RowsExamined),
        ..job(&sizes, &[(DbWork, &work), (Time, &[0.13, 0.13, 0.24, 0.60, 2.24])])
    };
    let growth = judged(paging).growth;
    assert!(growth[&DbWork] != Quadratic && growth[&Time] == Linear, "{growth:?}");
}

/// Ranges of UUIDs on PostgreSQL, which took 10.5 s at 1.6M rows.
#[test]
fn a_walk_by_a_random_key_slows_once_the_cache_is_full() {
    let walk = job(&[40_000, 80_000, 160_000], &[(DbWork, &[8e4, 16e4, 32e4]), (Time, &[0.08, 0.15, 0.29])]);
    let time = |rows: Option<u64>| {
        let scattering = rows.map(|outgrows_cache_at| Scattering { outgrows_cache_at, pages_per_row: 1.0 });
        let models = super::metrics::Models::fit(&StrategyResult { scattering, ..walk.clone() });
        models.get(Time).unwrap().at(1.6e6)
    };
    assert!(time(None).high < 4.0 && time(Some(2_000_000)) == time(None));
    assert!((time(Some(340_000)).value / 10.5 - 1.0).abs() < 0.1);
}
