//! A statement that holds a value for each row, and so meets the database's limit at some size.

use rowgauge_io::text::units;

use super::{Evidence, Search};
use crate::results::{Finding, FindingCost, FindingKind, Measure};

/// These stream their rows, and have no limit.
const BULK_VERBS: [&str; 2] = ["COPY", "LOAD"];

pub fn search(evidence: &Evidence) -> Search {
    let mut search = Search::default();
    let limits = evidence.options.statement_limits;
    for statement in evidence.statements.iter().filter(|statement| !statement.starts_with_any(&BULK_VERBS)) {
        let measures = [
            (Measure::Parameters, limits.map(|limits| limits.parameters)),
            (Measure::Bytes, limits.map(|limits| limits.bytes)),
        ];
        let trends = measures.map(|(measure, limit)| (measure, limit, statement.trend(measure)));
        // The limit that it meets first may be that of the unclear figure.
        let is_unclear = trends.iter().any(|(.., trend)| trend.follows_rows().is_none());
        let growing = trends.iter().filter(|(.., trend)| trend.follows_rows() == Some(true));
        let with_end = growing.map(|(measure, limit, trend)| {
            (limit.filter(|_| !is_unclear).and_then(|limit| trend.rows_at(limit as f64)), measure, limit, trend)
        });
        let Some((end, &measure, limit, trend)) = with_end.min_by_key(|(end, ..)| end.unwrap_or(u64::MAX)) else {
            if is_unclear {
                search.doubt("the growth of the size", statement.text);
            }
            continue;
        };
        let shown = |figure: f64| match measure {
            Measure::Parameters => format!("{} parameters", units::count(figure)),
            _ => units::bytes(figure),
        };
        let (database, last) = (&evidence.options.engine, statement.last().get(measure).unwrap_or_default());
        let summary = match end.zip(*limit) {
            // SQLite can be built with a higher limit.
            Some((_, limit)) if last > limit as f64 => {
                format!(
                    "A statement grows with the rows, and is already past {database}'s usual limit of {}.",
                    shown(limit as f64)
                )
            }
            Some((rows, limit)) => format!(
                "A statement grows with the rows, and passes {database}'s limit of {} at {}.",
                shown(limit as f64),
                units::rows(rows)
            ),
            None => "A statement grows with the rows.".to_owned(),
        };
        search.found.push(Finding {
            evidence: evidence.at_largest(&shown(last)),
            cost: FindingCost {
                text: trend.at(evidence.forecast()).map(shown).unwrap_or_default(),
                fails_at: end.filter(|&rows| rows <= evidence.options.forecast),
                ..FindingCost::default()
            },
            ..evidence.finding(FindingKind::GrowingStatement, Some(statement.text), summary)
        });
    }
    search
}
