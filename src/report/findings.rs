//! What a report says of findings, statements and locks.

use rowgauge_io::text::units;

use super::cells::{Cell, Table, Tone};
use super::tables::growth_cell;
use crate::results::{
    Blocks, Finding, FindingKind, Measure, Metric, Place, Results, SqlActivity, Statement, StrategyResult, Usage,
    WorkUnit,
};

/// More are in `results.json`.
const MOST_STATEMENTS: usize = 30;

/// One finding, as every format shows it.
pub struct Shown<'a> {
    pub finding: &'a Finding,
    /// With its number, and its strategy where there are several.
    pub title: String,
    /// What was measured, and what that becomes.
    pub figures: String,
    pub place: Option<&'a Place>,
}

fn place_of<'a>(strategy: &'a StrategyResult, finding: &Finding) -> Option<&'a Place> {
    let lines = strategy.lines.as_ref()?;
    let mut places = lines.statements.values().chain(lines.memory.iter().map(|line| &line.place));
    places.find(|place| Some(&place.line) == finding.line.as_ref())
}

/// The findings of the user's own code. A built-in strategy's are only named in the table, since there is nothing to change.
pub fn shown(results: &Results) -> Vec<Shown<'_>> {
    let of_user = results.strategies.iter().filter(|strategy| !strategy.is_built_in());
    let all = of_user.flat_map(|strategy| strategy.findings.iter().map(move |finding| (strategy, finding)));
    let show = |((strategy, finding), number): ((_, _), u32)| {
        let (strategy, finding): (&StrategyResult, &Finding) = (strategy, finding);
        let whose = if results.strategies.len() > 1 { format!("{}: ", strategy.name) } else { String::new() };
        let cost = match finding.cost.text.as_str() {
            "" => String::new(),
            cost => format!("; at {}, {cost}", units::count(results.options.forecast as f64)),
        };
        Shown {
            finding,
            title: format!("{number}. {whose}{}", finding.summary),
            figures: format!("{}{cost}", finding.evidence),
            place: place_of(strategy, finding),
        }
    };
    all.zip(1..).map(show).collect()
}

pub fn kinds(strategy: &StrategyResult) -> Option<Cell> {
    let mut kinds: Vec<_> = strategy.findings.iter().map(|finding| finding.kind).collect();
    kinds.sort_unstable();
    kinds.dedup();
    let names: Vec<_> = kinds.iter().map(FindingKind::to_string).collect();
    (!names.is_empty()).then(|| Cell::toned(names.join(", "), Tone::Bad))
}

pub fn missing_lines(strategy: &StrategyResult) -> Option<String> {
    let lines = strategy.lines.as_ref()?;
    let which = if lines.statements.is_empty() && lines.memory.is_empty() { "No lines" } else { "No more lines" };
    Some(format!("{which} are named, since {}.", lines.not_found.as_ref()?))
}

/// What could not be looked for in the user's own code, and why its lines are missing.
pub fn gaps(results: &Results) -> Vec<String> {
    let mut notes = Vec::new();
    for strategy in results.strategies.iter().filter(|strategy| !strategy.is_built_in() && strategy.last_ok().is_some())
    {
        let whose = if results.strategies.len() > 1 { format!("{}: ", strategy.name) } else { String::new() };
        let mut reasons: Vec<(&String, Vec<String>)> = Vec::new();
        let is_checked = |kind: &FindingKind| results.checks.iter().any(|check| check.kind == Some(*kind));
        for (kind, reason) in strategy.undecided.iter().filter(|(kind, _)| !is_checked(kind)) {
            match reasons.iter_mut().find(|(other, _)| *other == reason) {
                Some((_, kinds)) => kinds.push(kind.to_string()),
                None => reasons.push((reason, vec![kind.to_string()])),
            }
        }
        notes.extend(
            reasons
                .iter()
                .map(|(reason, kinds)| format!("{whose}Not ruled out: {}, since {reason}.", kinds.join(", "))),
        );
        notes.extend(missing_lines(strategy).map(|note| format!("{whose}{note}")));
        let shown_nothing =
            strategy.shown_nothing.as_ref().filter(|_| results.strategies.len() > 1 && results.checks.is_empty());
        notes.extend(shown_nothing.map(|reason| format!("{whose}It has shown nothing: {reason}.")));
    }
    notes
}

/// Folds a long list of columns, which says the least.
pub fn brief(statement: &str) -> String {
    const LONGEST_LIST: usize = 24;
    let upper = statement.to_ascii_uppercase();
    let list = match upper.find("SELECT ") {
        Some(start) => upper[start..].find(" FROM ").map(|length| start + "SELECT ".len()..start + length),
        None => upper.find('(').zip(upper.find(") VALUES")).map(|(open, close)| open + 1..close),
    };
    match list.filter(|list| list.len() > LONGEST_LIST) {
        Some(list) => format!("{}…{}", &statement[..list.start], &statement[list.end..]),
        None => statement.to_owned(),
    }
}

fn largest_sql(strategy: &StrategyResult) -> Option<(u64, &SqlActivity)> {
    strategy.ok_points().rev().find_map(|point| Some((point.rows, point.sql.as_ref()?)))
}

/// The slowest first. `text` gives what is shown of each statement.
pub fn statements(results: &Results, strategy: &StrategyResult, text: fn(&str) -> String) -> Option<Table> {
    let (rows, sql) = largest_sql(strategy)?;
    let all =
        strategy.statements.iter().filter_map(|statement| Some((statement, sql.statements.get(&statement.text)?)));
    let lines: Vec<(&Statement, &Usage)> = all.take(MOST_STATEMENTS).collect();
    let some = match strategy.statements.len() {
        count if count > MOST_STATEMENTS => {
            format!("The {MOST_STATEMENTS} slowest of {} statements", units::exact(count as u64))
        }
        _ => "Statements".to_owned(),
    };
    let work = if results.options.on_server { WorkUnit::RowsExamined } else { WorkUnit::VmSteps }.to_string();
    let table = Table::new(format!("{some} of {} at {}", strategy.name, units::rows(rows)))
        .with("statement", false, &lines, |(statement, _)| Some(text(&statement.text).into()))
        .with("line", false, &lines, |(statement, _)| statement.line.as_ref().map(Cell::from));
    let is_swept = strategy.ok_points().count() > 1;
    let columns = [
        ("calls", Measure::Calls, Metric::Statements),
        ("rows", Measure::Rows, Metric::Statements),
        (work.as_str(), Measure::Examined, Metric::DbWork),
        ("time", Measure::Time, Metric::Time),
        ("parameters", Measure::Parameters, Metric::Statements),
        ("size", Measure::Bytes, Metric::NetworkBytes),
    ];
    let with_measure = |table: Table, (header, measure, like): (&str, Measure, Metric)| {
        table.with(header, true, &lines, |(statement, usage)| {
            let figure = like.format(usage.get(measure)?);
            Some(match statement.growth.get(&measure).filter(|_| is_swept && measure != Measure::Time) {
                Some(&growth) => growth_cell(growth, like, format!("{figure} {growth}")),
                None => figure.into(),
            })
        })
    };
    columns.into_iter().fold(table, with_measure).if_filled()
}

pub fn locks(strategy: &StrategyResult, text: fn(&str) -> String) -> Option<Table> {
    let (rows, sql) = largest_sql(strategy)?;
    let locks = sql.locks.as_ref()?;
    Table::new(format!("Table locks of {} at {}", strategy.name, units::rows(rows)))
        .with("table", false, locks, |lock| Some(lock.table.as_str().into()))
        .with("stops", false, locks, |lock| {
            Some(if lock.blocks == Blocks::Writers { "writers" } else { "everyone" }.into())
        })
        .with("held", true, locks, |lock| Some(units::seconds(lock.seconds).into()))
        .with("forecast", true, locks, |lock| {
            let is_its = |finding: &&Finding| {
                finding.kind == FindingKind::TableLock && finding.statement.as_ref() == Some(&lock.statement)
            };
            let finding = strategy.findings.iter().find(is_its)?;
            Some(Cell::toned(units::seconds(finding.cost.seconds?), Tone::Bad))
        })
        .with("taken by", false, locks, |lock| Some(text(&lock.statement).into()))
        .if_filled()
}

pub fn memory_lines(strategy: &StrategyResult) -> Option<Table> {
    let lines = &strategy.lines.as_ref()?.memory;
    Table::new(format!("Lines of {} whose memory grows", strategy.name))
        .with("line", false, lines, |line| {
            Some(
                if line.is_exact { line.place.line.clone() } else { format!("at or below {}", line.place.line) }.into(),
            )
        })
        .with("function", false, lines, |line| line.place.function.as_ref().map(Cell::from))
        .with("variable", false, lines, |line| line.variable.as_ref().map(Cell::from))
        .with("for each row", true, lines, |line| Some(units::bytes(line.bytes_per_row).into()))
        .if_filled()
}

/// Those three tables, for one strategy.
pub fn tables(results: &Results, strategy: &StrategyResult, text: fn(&str) -> String) -> Vec<Table> {
    [statements(results, strategy, text), locks(strategy, text), memory_lines(strategy)].into_iter().flatten().collect()
}
