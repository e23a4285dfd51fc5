//! Memory that grows: by one whole result, or by what is kept of rows that arrive in pieces.

use rowgauge_io::text::units;

use super::series::StatementSeries;
use super::{Evidence, Search};
use crate::results::{Finding, FindingCost, FindingKind, Growth, Measure, Metric};

/// A result with a smaller share of all the rows that arrive, such as a list of categories, is not what fills the memory.
const LEAST_SHARE_OF_ROWS: f64 = 0.02;

/// The lines' bytes are estimates.
const NEARLY_ALL: f64 = 0.75;
/// To keep anything of each row takes at least this.
const POINTER_BYTES: f64 = 8.0;

pub fn search(evidence: &Evidence, kind: FindingKind) -> Search {
    let doubt = |reason: String| Search { found: Vec::new(), doubt: Some(reason) };
    match evidence.strategy.growth.get(&Metric::Rss) {
        Some(Growth::Flat) => return Search::default(),
        Some(Growth::Linear | Growth::Quadratic) => {}
        _ => return doubt("the growth of its memory is unclear; larger sizes would tell".into()),
    }
    let (strategy, is_exact) = (evidence.strategy, evidence.strategy.growth.contains_key(&Metric::Heap));
    if let Some(cost) = strategy.costs.get(&Metric::Rss).filter(|cost| cost.per_row < POINTER_BYTES && !is_exact) {
        let bytes = units::bytes(cost.per_row);
        return doubt(format!(
            "its memory grows by only {bytes} a row, which may be garbage that is not yet collected"
        ));
    }
    if let Some(gap) = evidence.gap() {
        return doubt(format!("its memory grows, and the cause is not known, since {gap}"));
    }
    let reads = || evidence.statements.iter().filter(|statement| !statement.is_write() && !statement.changes_schema());
    let all_rows: f64 = reads().map(|statement| statement.last().rows as f64).sum();
    let largest = reads()
        .filter(|statement| statement.last().most_rows as f64 >= LEAST_SHARE_OF_ROWS * all_rows)
        .filter(|statement| statement.trend(Measure::MostRows).follows_rows() != Some(false))
        .max_by_key(|statement| (statement.last().most_rows, statement.text.len()))
        .filter(|statement| !is_streamed(evidence, statement));
    let found = match (kind, largest) {
        (FindingKind::WholeResult, Some(statement)) => Some(whole_result(evidence, statement)),
        (FindingKind::Leak, None) => Some(leak(evidence)),
        _ => None,
    };
    Search { found: found.into_iter().collect(), doubt: None }
}

/// The wire does not show whether a driver buffers one long answer. It does not, if other lines keep all that grows.
fn is_streamed(evidence: &Evidence, statement: &StatementSeries) -> bool {
    let Some((lines, sender)) = evidence.strategy.lines.as_ref().zip(evidence.line_of(statement.text)) else {
        return false;
    };
    let all: f64 = lines.memory.iter().map(|line| line.bytes_per_row).sum();
    let keepers = lines.memory.iter().filter(|line| line.keeps && line.place.line != sender);
    keepers.map(|line| line.bytes_per_row).sum::<f64>() > NEARLY_ALL * all
}

fn per_row(evidence: &Evidence) -> String {
    let cost = evidence.strategy.costs.get(&Metric::Rss);
    cost.map(|cost| format!(": {} for each row", units::bytes(cost.per_row))).unwrap_or_default()
}

fn with_cost(evidence: &Evidence, finding: Finding, also_measured: &str) -> Finding {
    let strategy = evidence.strategy;
    let bytes = strategy.estimate(Metric::Rss).map(|estimate| estimate.value);
    let rss = strategy.last_ok().and_then(|point| point.known_rss()).unwrap_or_default();
    Finding {
        evidence: evidence.at_largest(&format!("{} of RSS{also_measured}", units::bytes(rss))),
        cost: FindingCost {
            text: bytes.map(units::bytes).unwrap_or_default(),
            bytes,
            seconds: None,
            fails_at: strategy.outgrows_budget_at.filter(|&rows| rows <= evidence.options.forecast),
        },
        ..finding
    }
}

fn whole_result(evidence: &Evidence, statement: &StatementSeries) -> Finding {
    let summary = format!("It holds a whole result in memory{}.", per_row(evidence));
    let finding = evidence.finding(FindingKind::WholeResult, Some(statement.text), summary);
    let rows = format!(", and {} in one answer,", units::rows(statement.last().most_rows));
    let mut finding = with_cost(evidence, finding, &rows);
    if let Some(rows) = statement.trend(Measure::MostRows).at(evidence.forecast()) {
        finding.cost.text = format!("{} rows at once, {}", units::count(rows), finding.cost.text);
    }
    finding
}

fn leak(evidence: &Evidence) -> Finding {
    let lines = evidence.strategy.lines.iter().flat_map(|lines| &lines.memory);
    let line = lines.take(1).find(|line| line.is_exact);
    let keeper = line.and_then(|line| line.variable.as_ref()).map(|name| format!(", in `{name}`")).unwrap_or_default();
    let summary = format!("It keeps memory as rows pass{keeper}{}.", per_row(evidence));
    let finding = evidence.finding(FindingKind::Leak, None, summary);
    with_cost(evidence, Finding { line: line.map(|line| line.place.line.clone()), ..finding }, "")
}
