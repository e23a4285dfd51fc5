//! A statement that is sent for each row, or for every few.

use rowgauge_io::text::units;

use super::series::StatementSeries;
use super::{Evidence, Search, scaled_seconds};
use crate::results::{Finding, FindingCost, FindingKind, Measure, Metric};

/// This many rows are a page. Fewer are a few.
pub const PAGE_ROWS: u64 = 50;
/// A job may send a statement this many times for each of its pages, such as to note its progress.
const CALLS_FOR_A_PAGE: u64 = 4;

/// Whether it takes a range of keys, and not the rows of one parent.
fn is_one_chunk(statement: &StatementSeries) -> bool {
    let text = statement.text.to_ascii_uppercase().replace([' ', '"', '`'], "");
    ["ID>?", "ID>=?", "IDBETWEEN?"].iter().any(|range| text.contains(range)) && !text.contains("ID=?")
}

pub fn search(evidence: &Evidence) -> Search {
    let (mut search, Some(&(point, sql))) = (Search::default(), evidence.sizes.last()) else {
        return Search::default();
    };
    let is_paged = |statement: &&StatementSeries| statement.last().rows >= PAGE_ROWS * statement.last().calls;
    let pages = evidence.statements.iter().filter(is_paged).map(|statement| statement.last().calls).max().unwrap_or(0);
    // In the job's own process, SQLite computes `SELECT quote(?)` like any function.
    let touches_rows = |statement: &StatementSeries| {
        evidence.options.on_server || statement.is_write() || statement.text.to_ascii_uppercase().contains("FROM")
    };
    let candidates = evidence.statements.iter().filter(|statement| statement.is_query() && touches_rows(statement));
    for statement in candidates.filter(|statement| !is_paged(statement)) {
        let calls = statement.last().calls;
        // A batch is many calls that wait for no answer. On SQLite, where nothing waits, it is many writes in one transaction.
        let is_batched = match point.get(Metric::RoundTrips) {
            Some(round_trips) if evidence.options.on_server => round_trips * (CALLS_FOR_A_PAGE as f64) < calls as f64,
            _ => statement.is_write() && sql.writing_transactions.unwrap_or(0) * CALLS_FOR_A_PAGE < calls,
        };
        if calls * PAGE_ROWS < point.rows || calls <= CALLS_FOR_A_PAGE * pages || is_batched {
            continue;
        }
        let trend = statement.trend(Measure::Calls);
        match trend.follows_rows().zip(trend.at(evidence.forecast())) {
            Some((true, forecast)) => {
                let seconds = scaled_seconds(evidence, statement, &trend);
                let verb = if statement.is_write() { "write" } else { "query" };
                let chunk = Some((statement.last().rows + calls / 2) / calls)
                    .filter(|&rows| rows > 1 && is_one_chunk(statement));
                let summary = match chunk {
                    Some(rows) => format!("It sends a {verb} for every {rows} rows."),
                    None => format!("It sends a {verb} for each row."),
                };
                let time =
                    seconds.map(|seconds| format!(", {} of waiting", units::seconds(seconds))).unwrap_or_default();
                let mut finding = Finding {
                    evidence: evidence.at_largest(&format!("{} calls", units::count(calls as f64))),
                    cost: FindingCost {
                        text: format!("{} calls{time}", units::count(forecast)),
                        seconds,
                        ..FindingCost::default()
                    },
                    ..evidence.finding(FindingKind::QueryPerRow, Some(statement.text), summary)
                };
                if chunk.is_some() {
                    finding.remedy = "Use chunks of a thousand rows or so.".into();
                }
                search.found.push(finding);
            }
            _ if trend.follows_rows().is_none() => search.doubt("the growth of the calls", statement.text),
            _ => {}
        }
    }
    search
}
