use super::*;
use crate::results::{Blocks, Growth, StatementLimits, TableLock, Usage, WritingTransaction};

const SIZES: [u64; 5] = [4000, 8000, 16_000, 32_000, 64_000];

fn usage(calls: u64, rows: u64, examined: u64) -> Usage {
    let (most_rows, seconds) = (rows.div_ceil(calls), examined as f64 / 1e6);
    Usage { calls, rows, most_rows, examined: Some(examined), most_bytes: 80, seconds, ..Usage::default() }
}

fn activity(statements: impl IntoIterator<Item = (&'static str, Usage)>) -> SqlActivity {
    let statements = statements.into_iter().map(|(text, usage)| (text.to_owned(), usage)).collect();
    SqlActivity { statements, locks: Some(Vec::new()), ..SqlActivity::default() }
}

/// Each call is a round trip, unless `calls_in_a_trip` says otherwise.
fn concluded(memory: Growth, calls_in_a_trip: u64, at: impl Fn(u64) -> SqlActivity) -> StrategyResult {
    let point = |rows| {
        let sql = at(rows);
        let trips = sql.statements.values().map(|usage| usage.calls).sum::<u64>() / calls_in_a_trip;
        let metrics = [(Metric::RoundTrips, trips as f64), (Metric::Rss, 1e8)].into();
        Point { rows, metrics, sql: Some(sql), counted_seconds: Some(rows as f64 / 1e4), ..Point::default() }
    };
    let mut strategy = StrategyResult {
        points: SIZES.map(point).into(),
        growth: [(Metric::Rss, memory)].into(),
        ..StrategyResult::default()
    };
    let options = RunOptions {
        engine: "PostgreSQL".into(),
        on_server: true,
        forecast: 5_000_000,
        statement_limits: Some(StatementLimits { parameters: 65_535, bytes: 1 << 30 }),
        ..RunOptions::default()
    };
    conclude(&mut strategy, &options);
    strategy
}

#[track_caller]
fn found(strategy: &StrategyResult) -> Vec<(FindingKind, &str)> {
    assert_eq!(strategy.undecided, [].into());
    strategy.findings.iter().map(|finding| (finding.kind, finding.statement.as_deref().unwrap_or_default())).collect()
}

fn in_chunks(rows: u64, chunk: u64) -> SqlActivity {
    let pages = rows / chunk;
    let longest =
        WritingTransaction { seconds: 0.004 + rows as f64 / 1e7, rows: chunk + 1, statement: "UPDATE page".into() };
    SqlActivity {
        longest_transaction: Some(longest),
        ..activity([
            ("SELECT page", Usage { most_rows: chunk, ..usage(pages + 1, rows, rows) }),
            ("UPDATE page", Usage { most_parameters: chunk, ..usage(pages, rows, rows) }),
            ("UPDATE progress", usage(pages, pages, pages)),
            ("COMMIT", usage(pages, 0, 0)),
        ])
    }
}

#[test]
fn honest_chunks_raise_nothing() {
    for chunk in [100, 500, 2000] {
        assert_eq!(found(&concluded(Growth::Flat, 1, |rows| in_chunks(rows, chunk))), []);
    }
}

#[test]
fn growing_memory_is_a_whole_result_or_else_a_leak() {
    let whole = concluded(Growth::Linear, 1, |rows| activity([("SELECT all", usage(1, rows, rows))]));
    assert_eq!(found(&whole), [(FindingKind::WholeResult, "SELECT all")]);
    assert_eq!(found(&concluded(Growth::Linear, 1, |rows| in_chunks(rows, 500))), [(FindingKind::Leak, "")]);
    assert_eq!(found(&concluded(Growth::Flat, 1, |rows| activity([("SELECT all", usage(1, rows, rows))]))), []);
}

#[test]
fn a_call_for_each_row_counts_only_if_it_waits_for_its_answer() {
    let at = |rows| activity([("SELECT page", usage(rows / 500, rows, rows)), ("INSERT one", usage(rows, rows, 0))]);
    assert_eq!(found(&concluded(Growth::Flat, 1, at)), [(FindingKind::QueryPerRow, "INSERT one")]);
    assert_eq!(found(&concluded(Growth::Flat, 200, at)), []);
}

#[test]
fn many_calls_that_do_not_grow_are_no_finding() {
    let at = |rows| activity([("SELECT all", usage(1, rows, rows)), ("SELECT country", usage(3000, 3000, 3000))]);
    assert_eq!(found(&concluded(Growth::Flat, 1, at)), []);
}

#[test]
fn a_scan_by_a_cascade_names_its_table() {
    let scanning =
        |rows| Usage { scanned: [("items".into(), rows * rows)].into(), ..usage(rows / 500, rows, rows * rows) };
    let strategy = concluded(Growth::Flat, 1, |rows| activity([("DELETE FROM orders", scanning(rows))]));
    assert_eq!(found(&strategy), [(FindingKind::RepeatedScan, "DELETE FROM orders")]);
    assert!(strategy.findings[0].summary.contains("trigger scans items"));
}

#[test]
fn a_growing_list_says_where_it_meets_the_limit_and_comes_before_what_is_only_slow() {
    let list = |rows| Usage { most_parameters: rows / 10, ..usage(1, rows, rows) };
    let strategy = concluded(Growth::Flat, 1, |rows| {
        activity([("SELECT one", usage(rows, rows, rows)), ("SELECT list", list(rows))])
    });
    assert_eq!(
        found(&strategy),
        [(FindingKind::GrowingStatement, "SELECT list"), (FindingKind::QueryPerRow, "SELECT one")]
    );
    assert!(strategy.findings[0].cost.fails_at.unwrap().abs_diff(655_350) < 10);
}

#[test]
fn a_lock_counts_if_the_work_under_it_grows() {
    let migration = |held_during: &'static [&str]| {
        concluded(Growth::Flat, 1, |rows| {
            let lock = TableLock {
                table: "orders".into(),
                blocks: Blocks::ReadersAndWriters,
                statement: "ALTER".into(),
                seconds: 0.002,
                held_during: held_during.iter().map(|&text| text.into()).collect(),
            };
            SqlActivity {
                locks: Some(vec![lock]),
                ..activity([("ALTER", usage(1, 0, 0)), ("CREATE INDEX", usage(1, 0, rows))])
            }
        })
    };
    assert_eq!(found(&migration(&["ALTER", "CREATE INDEX"])), [(FindingKind::TableLock, "ALTER")]);
    assert_eq!(found(&migration(&["ALTER"])), []);
}

#[test]
fn what_was_not_measured_is_undecided() {
    let strategy =
        concluded(Growth::Linear, 1, |_| SqlActivity { not_measured: Some("no reason".into()), ..activity([]) });
    assert_eq!((strategy.findings.len(), strategy.undecided.len()), (0, FindingKind::VARIANTS.len()));
}

#[test]
fn a_job_that_matches_no_row_or_a_fixed_number_has_shown_nothing() {
    let shown_nothing =
        |usage: fn(u64) -> Usage| concluded(Growth::Flat, 1, |rows| activity([("SELECT", usage(rows))])).shown_nothing;
    assert!(shown_nothing(|rows| usage(1, 0, rows)).unwrap().contains("no rows"));
    assert!(shown_nothing(|_| usage(1, 100, 100)).unwrap().contains("no more work"));
    assert_eq!(shown_nothing(|rows| usage(1, 1, rows)), None);
}
