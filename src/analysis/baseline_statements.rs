//! What a baseline keeps of a strategy's statements and findings, and which of them are new or worse.

use std::collections::BTreeMap;

use rowgauge_io::text::units;
use serde::{Deserialize, Serialize};

use super::deny;
use super::gate::check;
use crate::results::{Check, Finding, FindingKind, Status, StrategyResult, Usage};

/// The share of all calls, or of all work, that one statement may add.
const TOLERANCE: f64 = 0.05;
/// Rows examined are estimated from a sample of the calls.
const SAMPLING_TOLERANCE: f64 = 0.25;
/// A job may gain a few statements that run once, or read a few more rows of a look-up table.
const FEW: [f64; 2] = [10.0, 1000.0];
const MOST_NAMED: usize = 5;

/// At the largest size.
#[derive(Serialize, Deserialize)]
pub struct RecordedStatements {
    rows: u64,
    statements: BTreeMap<String, Counts>,
    findings: Vec<(FindingKind, Option<String>)>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Counts {
    calls: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    examined: Option<u64>,
}

impl Counts {
    fn of(usage: &Usage) -> Counts {
        Counts { calls: usage.calls, examined: usage.examined }
    }

    fn figures(self) -> [f64; 2] {
        [self.calls, self.examined.unwrap_or(0)].map(|count| count as f64)
    }
}

fn sum<'a>(counts: impl Iterator<Item = &'a Counts>) -> [f64; 2] {
    counts.map(|counts| counts.figures()).fold([0.0; 2], |sum, figures| [sum[0] + figures[0], sum[1] + figures[1]])
}

/// The first table that a statement names.
fn table_of(statement: &Option<String>) -> Option<String> {
    let statement = statement.as_ref()?.to_lowercase().replace(['"', '`'], "");
    let mut words = statement.split([' ', '(', ')', ',']).filter(|word| !word.is_empty());
    words.find(|word| ["from", "update", "into", "table", "on"].contains(word)).and(words.next()).map(str::to_owned)
}

fn statements_at(strategy: &StrategyResult, rows: u64) -> Option<BTreeMap<String, Counts>> {
    let sql =
        strategy.ok_points().find(|point| point.rows == rows)?.sql.as_ref().filter(|sql| sql.not_measured.is_none())?;
    Some(sql.statements.iter().map(|(text, usage)| (text.clone(), Counts::of(usage))).collect())
}

impl RecordedStatements {
    pub fn of(strategy: &StrategyResult) -> Option<RecordedStatements> {
        RecordedStatements::at(strategy, strategy.last_ok()?.rows)
    }

    /// How several workers share the work varies from run to run, so theirs are not kept.
    pub fn at(strategy: &StrategyResult, rows: u64) -> Option<RecordedStatements> {
        let statements = statements_at(strategy, rows).filter(|_| strategy.workers <= Some(1))?;
        let findings = strategy.findings.iter().map(|finding| (finding.kind, finding.statement.clone())).collect();
        Some(RecordedStatements { rows, statements, findings })
    }

    /// A statement whose text has changed keeps its finding, as long as its table has no more of that kind than it had.
    fn new_findings<'a>(&self, strategy: &'a StrategyResult) -> impl Iterator<Item = &'a Finding> {
        strategy.findings.iter().filter(|finding| {
            let is_alike = |kind, statement: &Option<String>| {
                kind == finding.kind && table_of(statement) == table_of(&finding.statement)
            };
            let was_there = self.findings.contains(&(finding.kind, finding.statement.clone()));
            let now = strategy.findings.iter().filter(|other| is_alike(other.kind, &other.statement)).count();
            !was_there && now > self.findings.iter().filter(|(kind, statement)| is_alike(*kind, statement)).count()
        })
    }

    pub fn check(&self, strategy: &StrategyResult, is_excused: impl Fn(&Finding) -> bool) -> Vec<Check> {
        let (name, subject) = (&strategy.name, format!("statements at {}", units::rows(self.rows)));
        let Some(now) = statements_at(strategy, self.rows) else {
            return vec![check(name, subject, Status::Undecided, "they are no longer measured")];
        };
        let total = sum(self.statements.values());
        // A new statement may be an old one in other words.
        let gone = sum(self.statements.iter().filter(|(text, _)| !now.contains_key(*text)).map(|(_, counts)| counts));
        let mut worse = Vec::new();
        for (text, counts) in &now {
            let was = self.statements.get(text).map(|was| was.figures());
            let (before, after) = (was.unwrap_or(gone), counts.figures());
            let noise = [0.0, if counts.calls > 1 { SAMPLING_TOLERANCE * before[1] } else { 0.0 }];
            let Some(at) = (0..2).find(|&at| after[at] - before[at] > (TOLERANCE * total[at]).max(FEW[at]) + noise[at])
            else {
                continue;
            };
            let what = format!("{} {}", units::count(after[at]), ["calls", "examined"][at]);
            let change =
                was.map_or(format!("new, with {what}"), |was| format!("{what}, and it had {}", units::count(was[at])));
            let line = strategy
                .statements
                .iter()
                .find(|statement| statement.text == *text)
                .and_then(|statement| statement.line.as_ref());
            let line = line.map(|line| format!("\n{line}")).unwrap_or_default();
            worse.push((after[at] / total[at].max(1.0), format!("{change}{line}\n{text}")));
        }
        worse.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut checks: Vec<_> = worse
            .into_iter()
            .take(MOST_NAMED)
            .map(|(_, message)| check(name, &subject, Status::Failed, message))
            .collect();
        checks.extend(checks.is_empty().then(|| check(name, &subject, Status::Passed, "none is new or worse")));
        checks.extend(self.new_findings(strategy).filter(|finding| !is_excused(finding)).map(|finding| Check {
            kind: Some(finding.kind),
            ..check(name, format!("new {}", finding.kind), Status::Failed, deny::message(finding))
        }));
        checks
    }
}
