//! A statement whose work grows faster than the rows.

use rowgauge_io::text::units;

use super::series::{StatementSeries, Trend};
use super::{Evidence, Search, remedies, scaled_seconds};
use crate::results::{Finding, FindingCost, FindingKind, Growth, Measure, Metric, WorkUnit};

/// Between the power of a sort and that of a square.
const SUSPECT_POWER: f64 = 1.4;

/// A server examines about this many rows in the time that any call takes.
const ROWS_IN_A_CALLS_OWN_TIME: u64 = 2000;

/// A table of one row, which is updated again and again, swells to a few pages.
const FEW_PAGES: u64 = 20;

pub fn pages_by_offset(statement: &str) -> bool {
    let statement = statement.to_ascii_uppercase();
    ["OFFSET ?", "LIMIT ?, ?", "LIMIT ?,?"].iter().any(|paging| statement.contains(paging))
}

pub fn search(evidence: &Evidence) -> Search {
    let mut search = Search::default();
    let total = evidence
        .strategy
        .growth
        .get(&Metric::DbWork)
        .filter(|_| evidence.strategy.work_unit != Some(WorkUnit::BytesRead));
    let is_total_sound = matches!(total, Some(Growth::Flat | Growth::Linear));
    for statement in &evidence.statements {
        let examined = statement.trend(Measure::Examined);
        let is_repeated = statement.is_query() && statement.trend(Measure::Calls).follows_rows() != Some(false);
        match (statement.last().examined, examined.growth()) {
            (Some(_), Growth::Quadratic) => search.found.push(finding(evidence, statement, &examined)),
            (Some(_), Growth::Unclear) if examined.power() > SUSPECT_POWER => {
                search.doubt("the growth of the work", statement.text)
            }
            (None, _) if is_repeated && !is_total_sound => search.doubt("the work", statement.text),
            _ if statement.last().scanned_pages >= Some(FEW_PAGES * statement.last().calls) => {
                let pages = statement.scanned_pages();
                match pages.growth() {
                    Growth::Quadratic => search.found.push(of_dead_rows(evidence, statement, &pages)),
                    Growth::Unclear if pages.power() > SUSPECT_POWER => {
                        search.doubt("the growth of the work", statement.text)
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
    // The total is counted, so it shows a square that is still within the noise of sampling.
    if search.found.is_empty() && total == Some(&Growth::Quadratic) {
        for statement in &evidence.statements {
            let examined = Trend::of_counts(statement.figures(Measure::Examined).collect(), 0.0);
            if examined.growth() == Growth::Quadratic {
                search.found.push(finding(evidence, statement, &examined));
            }
        }
        if search.found.is_empty() {
            search
                .doubt
                .get_or_insert("its work grows with the square of the rows, and no statement shows that yet".into());
        }
    }
    search
}

fn of_dead_rows(evidence: &Evidence, statement: &StatementSeries, pages: &Trend) -> Finding {
    let summary = "Each call scans from the start, past the dead rows that the job has left.";
    let shown = |pages: f64| format!("{} pages scanned", units::count(pages));
    Finding {
        evidence: evidence.at_largest(&shown(statement.last().scanned_pages.unwrap_or_default() as f64)),
        cost: FindingCost {
            text: pages.at(evidence.forecast()).map(shown).unwrap_or_default(),
            seconds: scaled_seconds(evidence, statement, pages),
            ..FindingCost::default()
        },
        ..evidence.finding(FindingKind::RepeatedScan, Some(statement.text), summary)
    }
}

fn finding(evidence: &Evidence, statement: &StatementSeries, examined: &Trend) -> Finding {
    let usage = statement.last();
    let unit = if evidence.options.on_server { WorkUnit::RowsExamined } else { WorkUnit::VmSteps };
    let work = |figure: f64| format!("{} {unit}", units::count(figure));
    let table = usage.scanned.iter().max_by_key(|(_, rows)| **rows).map(|(table, _)| table.as_str());
    let is_named = |table: &str| {
        let name = table.rsplit('.').next().unwrap_or(table);
        statement.text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word.eq_ignore_ascii_case(name))
    };
    let proof = evidence.strategy.index_proofs.get(statement.text);
    let by_offset = pages_by_offset(statement.text) && proof.is_none();
    let summary = match table {
        _ if by_offset => "It pages by OFFSET, so each page reads all those before it.".to_owned(),
        Some(table) if !is_named(table) => format!("A foreign key or trigger scans {table} again for each row."),
        Some(table) => format!("It scans {table} again and again."),
        None => "It reads the same rows again and again.".to_owned(),
    };
    // Until the scan is what a call spends its time on, that time is known only to grow with the calls.
    let is_mostly_scan = usage.examined >= Some(usage.calls.saturating_mul(ROWS_IN_A_CALLS_OWN_TIME));
    let calls = statement.trend(Measure::Calls);
    let seconds = scaled_seconds(evidence, statement, if is_mostly_scan { examined } else { &calls });
    let at_least = if is_mostly_scan { "" } else { "over " };
    let time = seconds.map(|seconds| format!(", {at_least}{}", units::seconds(seconds))).unwrap_or_default();
    let mut finding = Finding {
        table: table.map(str::to_owned),
        evidence: evidence.at_largest(&work(usage.examined.unwrap_or_default() as f64)),
        cost: FindingCost {
            text: work(examined.at(evidence.forecast()).unwrap_or_default()) + &time,
            seconds,
            ..FindingCost::default()
        },
        ..evidence.finding(FindingKind::RepeatedScan, Some(statement.text), summary)
    };
    if let Some(proof) = proof {
        finding.remedy = format!(
            "Add an index: {}. At {}, that cut {} to {}.",
            proof.index,
            units::rows(proof.rows),
            work(proof.examined_before as f64),
            units::count(proof.examined_after as f64)
        );
    } else if !by_offset {
        finding.remedy =
            remedies::for_scan(table.filter(|table| !is_named(table)), calls.follows_rows() != Some(false));
    }
    finding
}
