//! The checks on findings. What could not be looked for is undecided.

use std::str::FromStr;

use rowgauge_io::error::{Error, Result, refuse, unknown};
use strum::VariantArray;

use super::gate::check;
use crate::results::{Check, Finding, FindingKind, Status, StrategyResult};

fn kind_named(name: &str, also: &[&str]) -> Result<FindingKind> {
    let kinds = FindingKind::VARIANTS.iter().map(FindingKind::to_string).chain(also.iter().map(|&word| word.into()));
    name.trim().replace('_', "-").parse().map_err(|_| unknown("kind of finding", name, kinds))
}

/// One kind of finding, or all.
#[derive(Clone, Copy, Debug)]
pub struct Denied(pub Option<FindingKind>);

impl FromStr for Denied {
    type Err = Error;

    fn from_str(text: &str) -> Result<Denied> {
        if text.trim().eq_ignore_ascii_case("all") {
            Ok(Denied(None))
        } else {
            kind_named(text, &["all"]).map(Some).map(Denied)
        }
    }
}

/// `KIND`, or `KIND:TEXT` for the findings whose statement or line holds the text.
#[derive(Clone, Debug)]
pub struct Accepted {
    kind: FindingKind,
    text: Option<String>,
}

/// Letter case, quotes and spacing do not count, so that the text is easy to type.
fn plain(text: &str) -> String {
    text.replace(['"', '`'], "").to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}

impl FromStr for Accepted {
    type Err = Error;

    fn from_str(text: &str) -> Result<Accepted> {
        let (kind, part) = text.split_once(':').map_or((text, None), |(kind, part)| (kind, Some(plain(part))));
        if part.as_deref() == Some("") {
            refuse!("write it as KIND, or as KIND:TEXT with a part of the statement");
        }
        Ok(Accepted { kind: kind_named(kind, &[])?, text: part })
    }
}

impl Accepted {
    pub(super) fn covers(&self, finding: &Finding) -> bool {
        let is_file_or_line = |part: &str| {
            let line = plain(finding.line.as_deref().unwrap_or_default());
            line == part || line.rsplit_once(':').is_some_and(|(file, _)| file == part)
        };
        let is_in_statement =
            |part: &str| finding.statement.as_deref().is_some_and(|statement| plain(statement).contains(part));
        self.kind == finding.kind
            && self.text.as_deref().is_none_or(|part| is_in_statement(part) || is_file_or_line(part))
    }
}

/// A finding in one piece of text, for a check's message.
pub fn message(finding: &Finding) -> String {
    let parts = [Some(&finding.summary), finding.line.as_ref(), finding.statement.as_ref(), Some(&finding.remedy)];
    parts.into_iter().flatten().cloned().collect::<Vec<_>>().join("\n")
}

pub fn checks(strategy: &StrategyResult, denied: &[Denied], accepted: &[Accepted]) -> Vec<Check> {
    let is_denied = |kind: &&FindingKind| {
        denied.iter().any(|Denied(named)| named.is_none_or(|named| named == **kind))
            && !accepted.iter().any(|accepted| accepted.kind == **kind && accepted.text.is_none())
    };
    let mut checks = Vec::new();
    for &kind in FindingKind::VARIANTS.iter().filter(is_denied) {
        let of_kind = |status, message: String| Check {
            kind: Some(kind),
            ..check(&strategy.name, kind.to_string(), status, message)
        };
        let found = strategy.findings.iter().filter(|finding| finding.kind == kind);
        let (passed, failed): (Vec<_>, Vec<_>) =
            found.partition(|finding| accepted.iter().any(|accepted| accepted.covers(finding)));
        checks.extend(failed.iter().map(|finding| of_kind(Status::Failed, message(finding))));
        checks.extend(failed.is_empty().then(|| match (strategy.undecided.get(&kind), passed.len()) {
            (Some(reason), _) => of_kind(Status::Undecided, reason.clone()),
            (None, 0) => of_kind(Status::Passed, "none found".into()),
            (None, count) => of_kind(Status::Passed, format!("{count} found, and accepted")),
        }));
    }
    checks
}

/// Only there if the job did no more work on more rows.
pub fn shown_nothing(strategy: &StrategyResult) -> Option<Check> {
    let reason = strategy.shown_nothing.as_ref()?;
    Some(check(&strategy.name, "work", Status::Undecided, format!("it has shown nothing: {reason}")))
}
