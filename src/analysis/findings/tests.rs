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
    concluded_with(&[(Metric::Rss, memory)], calls_in_a_trip, at)
}

fn concluded_with(
    growth: &[(Metric, Growth)],
    calls_in_a_trip: u64,
    at: impl Fn(u64) -> SqlActivity,
) -> StrategyResult {
    let point = |rows| {
        let sql = at(rows);
        let trips = sql.statements.values().map(|usage| usage.calls).sum::<u64>() / calls_in_a_trip;
        let metrics = [(Metric::RoundTrips, trips as f64), (Metric::Rss, 1e8)].into();
        Point { rows, metrics, sql: Some(sql), counted_seconds: Some(rows as f64 / 1e4), ..Point::default() }
    };
    let mut strategy = StrategyResult {
        points: SIZES.map(point).into(),
        growth: growth.iter().copied().collect(),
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
fn one_long_answer_is_a_leak_if_another_line_keeps_all_that_grows() {
    use crate::results::{Lines, MemoryLine, Place};
    let place = |line: &str| Place { line: line.into(), ..Place::default() };
    for (line, keeps, kind) in [
        ("job.py:9", true, FindingKind::Leak),
        ("job.py:9", false, FindingKind::WholeResult),
        ("job.py:5", true, FindingKind::WholeResult),
    ] {
        let mut strategy = concluded(Growth::Linear, 1, |rows| activity([("SELECT all", usage(1, rows, rows))]));
        let memory = vec![MemoryLine {
            place: place(line),
            bytes_per_row: 200.0,
            is_exact: true,
            keeps,
            ..MemoryLine::default()
        }];
        let statements = [("SELECT all".into(), place("job.py:5"))].into();
        strategy.lines = Some(Lines { statements, memory, ..Lines::default() });
        conclude(&mut strategy, &RunOptions::default());
        assert_eq!(strategy.findings.iter().map(|finding| finding.kind).collect::<Vec<_>>(), [kind]);
    }
}

#[test]
fn memory_that_grows_by_less_than_a_pointer_a_row_is_undecided() {
    for (per_row, is_found) in [(5.0, false), (9.0, true)] {
        let mut strategy = concluded(Growth::Linear, 1, |rows| in_chunks(rows, 500));
        strategy.costs.insert(Metric::Rss, crate::results::Cost { fixed: 1e8, per_row });
        conclude(&mut strategy, &RunOptions::default());
        let has_leak = strategy.findings.iter().any(|finding| finding.kind == FindingKind::Leak);
        assert_eq!((has_leak, strategy.undecided.contains_key(&FindingKind::Leak)), (is_found, !is_found));
    }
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

fn transaction(statement: &str, rows: u64, seconds: f64) -> Option<WritingTransaction> {
    Some(WritingTransaction { seconds, rows, statement: statement.into() })
}

#[test]
fn a_slow_small_transaction_neither_hides_a_growing_one_nor_passes_for_one() {
    let hidden = concluded(Growth::Flat, 1, |rows| SqlActivity {
        longest_transaction: transaction("UPDATE progress", 1, 0.5),
        largest_transaction: transaction("UPDATE page", rows, rows as f64 / 1e6),
        ..in_chunks(rows, 500)
    });
    assert_eq!(found(&hidden), [(FindingKind::LongTransaction, "UPDATE page")]);
    let by_chance = concluded(Growth::Flat, 1, |rows| SqlActivity {
        longest_transaction: transaction("UPDATE page", if rows == 64_000 { 500 } else { 1 }, 0.01),
        largest_transaction: transaction("UPDATE page", 500, 0.004),
        ..in_chunks(rows, 500)
    });
    assert_eq!(found(&by_chance), []);
}

#[test]
fn small_chunks_are_told_to_be_larger() {
    let at = |rows| activity([("SELECT a FROM t WHERE id > ? LIMIT ?", usage(rows / 20, rows, rows))]);
    let finding = &concluded(Growth::Flat, 1, at).findings[0];
    assert!(finding.summary.contains("every 20 rows") && finding.remedy.contains("a thousand rows"), "{finding:?}");
}

#[test]
fn a_different_statement_for_each_row_is_undecided() {
    let strategy = concluded(Growth::Flat, 1, |rows| SqlActivity {
        statements: (0..rows / 40).map(|key| (format!("SELECT a FROM t_{key}"), usage(1, 1, 1))).collect(),
        ..activity([])
    });
    assert!(strategy.undecided[&FindingKind::QueryPerRow].contains("different statements"));
}

#[test]
fn a_scan_is_timed_by_its_work_only_where_that_fills_its_calls() {
    let scan = |calls: fn(u64) -> u64, share: u64| {
        let at = |rows| Usage { seconds: 1.0, ..usage(calls(rows), 100 * calls(rows), rows * rows / share) };
        concluded(Growth::Flat, 1, |rows| activity([("SELECT a", at(rows))])).findings.remove(0)
    };
    let (slight, single) = (scan(|rows| rows / 500, 100_000), scan(|_| 1, 1));
    assert!(slight.cost.text.contains("over") && slight.cost.seconds < Some(100.0), "{slight:?}");
    assert!(single.cost.seconds > Some(5000.0) && single.remedy.contains("subquery"), "{single:?}");
}

#[test]
fn a_lock_gets_the_remedy_of_its_statement() {
    use rowgauge_io::db::OnlineChanges::{ByAlgorithm, Concurrently};
    for (statement, online, part) in [
        ("LOCK TABLES t READ", ByAlgorithm, "REPEATABLE READ"),
        ("LOCK TABLES t READ, u WRITE", ByAlgorithm, "FOR UPDATE"),
        ("UPDATE t SET a = ?", ByAlgorithm, "InnoDB"),
        ("VACUUM FULL t", Concurrently, "pg_repack"),
        ("REINDEX TABLE t", Concurrently, "REINDEX CONCURRENTLY"),
        ("TRUNCATE t", Concurrently, "new table"),
        ("ALTER TABLE t ALTER a TYPE bigint", Concurrently, "new type"),
    ] {
        assert!(remedies::remedy(FindingKind::TableLock, None, statement, Some(online)).contains(part), "{statement}");
    }
}

#[test]
fn work_that_grows_with_the_square_never_passes() {
    let growth = [(Metric::Rss, Growth::Flat), (Metric::DbWork, Growth::Quadratic)];
    let at = |rows| activity([("SELECT next", usage(rows / 2000, rows, 2 * rows + rows * rows / 800_000))]);
    assert_eq!(found(&concluded_with(&growth, 1, at)), [(FindingKind::RepeatedScan, "SELECT next")]);
    assert!(concluded_with(&growth, 1, |rows| in_chunks(rows, 500)).undecided.contains_key(&FindingKind::RepeatedScan));
}

#[test]
fn a_list_of_the_rows_that_match_by_chance_meets_the_limit_of_parameters() {
    let strategy = concluded(Growth::Flat, 1, |rows| {
        let matches = [470, 953, 1947, 3936, 7973][(rows / SIZES[0]).ilog2() as usize];
        activity([("SELECT list", Usage { most_parameters: matches, most_bytes: 2 * matches, ..usage(1, 1, rows) })])
    });
    assert_eq!(found(&strategy), [(FindingKind::GrowingStatement, "SELECT list")]);
    assert!(strategy.findings[0].summary.contains("parameters"), "{:?}", strategy.findings);
}

#[test]
fn a_search_that_passes_dead_rows_is_found_by_its_pages() {
    let with_pages = |pages: fn(u64) -> u64| {
        let at = |rows| Usage { scanned_pages: Some(pages(rows)), ..usage(rows / 500, rows, rows) };
        concluded(Growth::Flat, 1, |rows| activity([("SELECT next", at(rows))]))
    };
    assert_eq!(found(&with_pages(|rows| rows / 500 * rows / 200)), [(FindingKind::RepeatedScan, "SELECT next")]);
    assert_eq!(found(&with_pages(|rows| rows / 10)), []);
}
