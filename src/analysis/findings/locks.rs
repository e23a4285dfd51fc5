//! Locks that are held for longer as the rows grow: on rows by one transaction, or on a whole table.

use rowgauge_io::text::units;

use super::series::{StatementSeries, Trend};
use super::{Evidence, Search, rough_in_unit};
use crate::results::{
    Blocks, Finding, FindingCost, FindingKind, Growth, Measure, Metric, Point, SqlActivity, TableLock,
    WritingTransaction,
};

/// The clock alone shows that a hold grows only if that is this share of the job's time. A busy machine stretches any short one.
const LEAST_SHARE_OF_TIME: f64 = 0.2;

/// One hold on locks at each size: its seconds, and the rows that were handled meanwhile.
struct Holds {
    seconds: Trend,
    rows: Trend,
    last_seconds: f64,
    share_of_time: f64,
}

impl Holds {
    fn of(evidence: &Evidence, hold: impl Fn(&Point, &SqlActivity) -> Option<(f64, f64)>) -> Option<Holds> {
        let at = |&(point, sql): &(&Point, &SqlActivity)| Some((point.rows, hold(point, sql)?));
        let holds: Vec<_> = evidence.sizes.iter().filter_map(at).collect();
        let (point, sql) = evidence.sizes.last()?;
        let last_seconds = hold(point, sql)?.0;
        Some(Holds {
            seconds: Trend::of_seconds(holds.iter().map(|&(size, (seconds, _))| (size, seconds)).collect()),
            rows: Trend::of_matches(holds.iter().map(|&(size, (_, rows))| (size, rows)).collect()),
            last_seconds,
            share_of_time: point.counted_seconds.map_or(0.0, |seconds| last_seconds / seconds),
        })
    }

    /// The seconds at the forecast size, if they grow. Err if that is unclear.
    fn forecast(&self, rows: f64) -> Result<Option<f64>, ()> {
        let by_clock =
            if self.share_of_time >= LEAST_SHARE_OF_TIME { self.seconds.follows_rows() } else { Some(false) };
        match (self.rows.follows_rows(), by_clock) {
            (_, Some(true)) => Ok(self.seconds.at(rows)),
            (Some(true), _) => Ok(self.rows.factor_at(rows).map(|factor| self.last_seconds * factor)),
            (Some(false), Some(false)) => Ok(None),
            _ => Err(()),
        }
    }
}

fn cost(seconds: f64) -> FindingCost {
    let seconds = rough_in_unit(Metric::Time, seconds);
    FindingCost {
        text: format!("held for {}", units::seconds(seconds)),
        seconds: Some(seconds),
        ..FindingCost::default()
    }
}

/// The largest transaction comes first, since a count of rows does not depend on how busy the machine is.
pub fn long_transaction(evidence: &Evidence) -> Search {
    let largest = transaction(evidence, |sql| sql.largest_transaction.as_ref());
    if !largest.found.is_empty() {
        return largest;
    }
    let longest = transaction(evidence, |sql| sql.longest_transaction.as_ref());
    Search { doubt: largest.doubt.or(longest.doubt), ..longest }
}

fn transaction(evidence: &Evidence, pick: fn(&SqlActivity) -> Option<&WritingTransaction>) -> Search {
    let mut search = Search::default();
    let holds = Holds::of(evidence, |_, sql| {
        // Which of many chunks is the slowest is chance, so its own rows would jump about.
        let largest = sql.largest_transaction.as_ref().or(pick(sql))?;
        Some((pick(sql)?.seconds, largest.rows as f64))
    });
    let Some((holds, picked)) = holds.zip(evidence.sizes.last().and_then(|(_, sql)| pick(sql))) else {
        return search;
    };
    let statement = evidence.statement(&picked.statement);
    // Chunks that grow slower by a repeated scan need that mended, and no more commits.
    let is_scanning = |statement: &StatementSeries| statement.trend(Measure::Examined).growth() == Growth::Quadratic;
    if holds.rows.follows_rows() == Some(false) && statement.is_some_and(is_scanning) {
        return search;
    }
    match holds.forecast(evidence.forecast()) {
        Ok(Some(seconds)) => {
            let who = if evidence.options.on_server { "its row locks" } else { "every other writer out" };
            let summary = format!("One transaction grows with the rows, and keeps {who} until it ends.");
            let is_read = statement.is_some_and(|statement| statement.starts_with_any(&["SELECT"]));
            let verb = if is_read { "locked for" } else { "changed in" };
            let measured = format!("{} {verb} {}", units::rows(picked.rows), units::seconds(picked.seconds));
            search.found.push(Finding {
                evidence: evidence.at_largest(&format!("{measured},")),
                cost: cost(seconds),
                ..evidence.finding(FindingKind::LongTransaction, Some(&picked.statement), summary)
            });
        }
        Ok(None) => {}
        Err(()) => search.doubt("the length of the transaction", &picked.statement),
    }
    search
}

/// The rows that were read or written while a lock was held, for each time that it was taken.
fn rows_under(evidence: &Evidence, lock: &TableLock, point: &Point, sql: &SqlActivity) -> f64 {
    let usages = || lock.held_during.iter().filter_map(|text| Some((text, sql.statements.get(text)?)));
    let mut rows: f64 = usages().map(|(_, usage)| usage.rows.max(usage.examined.unwrap_or(0)) as f64).sum();
    // The rows of an index build show only in the database's total.
    if usages().any(|(text, usage)| {
        usage.examined.is_none() && evidence.statement(text).is_some_and(StatementSeries::builds_index)
    }) {
        let booked: u64 = sql.statements.values().filter_map(|usage| usage.examined).sum();
        rows += (point.get(Metric::DbWork).unwrap_or(0.0) - booked as f64).max(0.0);
    }
    rows / sql.statements.get(&lock.statement).map_or(1, |usage| usage.calls.max(1)) as f64
}

/// A lock's seconds at the forecast size, if they grow.
fn forecast_of(evidence: &Evidence, lock: &TableLock) -> Result<Option<f64>, ()> {
    let hold = |point: &Point, sql: &SqlActivity| {
        let same = sql.locks.as_ref()?.iter().find(|other| other.table == lock.table && other.blocks == lock.blocks)?;
        Some((same.seconds, rows_under(evidence, same, point, sql)))
    };
    Holds::of(evidence, hold).map_or(Ok(None), |holds| holds.forecast(evidence.forecast()))
}

pub fn table_locks(evidence: &Evidence) -> Search {
    let mut search = Search::default();
    let Some(locks) = evidence.sizes.last().and_then(|(_, sql)| sql.locks.as_ref()) else {
        return Search { doubt: Some("its locks could not be seen".into()), ..search };
    };
    // Of two locks on one table, the stronger comes first, and stands for both.
    let mut told: Vec<&TableLock> = Vec::new();
    for lock in locks.iter().rev() {
        let seconds = match forecast_of(evidence, lock) {
            Ok(Some(seconds)) if !told.iter().any(|other| other.table == lock.table) => seconds,
            Ok(_) => continue,
            Err(()) => {
                search.doubt("the length of the lock", &lock.statement);
                continue;
            }
        };
        let together: Vec<_> =
            locks.iter().filter(|other| (&other.statement, other.blocks) == (&lock.statement, lock.blocks)).collect();
        let tables: Vec<_> = together.iter().map(|other| other.table.as_str()).collect();
        told.extend(together);
        let who = if lock.blocks == Blocks::Writers { "writers" } else { "readers and writers" };
        let slowest = lock
            .held_during
            .iter()
            .filter_map(|text| evidence.statement(text))
            .max_by(|a, b| a.last().seconds.total_cmp(&b.last().seconds));
        let during = slowest
            .filter(|slowest| slowest.text != lock.statement)
            .map(|slowest| format!(", mostly for `{}`", slowest.text));
        search.found.push(Finding {
            table: Some(lock.table.clone()),
            evidence: evidence.at_largest(&format!("held for {}", units::seconds(lock.seconds)))
                + &during.unwrap_or_default(),
            cost: cost(seconds),
            ..evidence.finding(
                FindingKind::TableLock,
                Some(&lock.statement),
                format!("It blocks the {who} of {}.", tables.join(" and ")),
            )
        });
    }
    search
}
