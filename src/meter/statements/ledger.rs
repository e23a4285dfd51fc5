//! Adds up one trial's statements over all its sessions, in bounded memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::results::{Blocks, SqlActivity, TableLock, Usage, WritingTransaction};

const MOST_STATEMENTS: usize = 20_000;
const MOST_TEXT_BYTES: usize = 32 << 20;
/// Stands for all the statements past those limits.
const OTHERS: &str = "(other statements)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StatementId(usize);

#[derive(Default)]
pub struct Ledger(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    ids: HashMap<Arc<str>, StatementId>,
    statements: Vec<(Arc<str>, Usage)>,
    text_bytes: usize,
    not_measured: Option<String>,
    longest_transaction: Option<WritingTransaction>,
    largest_transaction: Option<WritingTransaction>,
    writing_transactions: Option<u64>,
    locks: Option<BTreeMap<(String, Blocks), TableLock>>,
    delivered_rows: u64,
}

impl Entries {
    fn text(&self, id: StatementId) -> String {
        self.statements[id.0].0.to_string()
    }
}

impl Ledger {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `text` has no values in it.
    pub fn statement(&self, mut text: &str) -> StatementId {
        let mut entries = self.entries();
        let is_full = entries.statements.len() >= MOST_STATEMENTS || entries.text_bytes > MOST_TEXT_BYTES;
        if is_full && !entries.ids.contains_key(text) {
            entries.not_measured.get_or_insert_with(|| "it sent too many different statements to tell apart".into());
            text = OTHERS;
        }
        if let Some(&id) = entries.ids.get(text) {
            return id;
        }
        let (id, text) = (StatementId(entries.statements.len()), Arc::<str>::from(text));
        entries.text_bytes += text.len();
        entries.ids.insert(text.clone(), id);
        entries.statements.push((text, Usage::default()));
        id
    }

    /// Counts a call as it is sent, and returns its number among the statement's calls, from 1.
    pub fn call(&self, id: StatementId, parameters: u64, bytes: u64) -> u64 {
        self.update(id, |usage| {
            usage.most_parameters = usage.most_parameters.max(parameters);
            usage.most_bytes = usage.most_bytes.max(bytes);
            usage.calls += 1;
            usage.calls
        })
    }

    /// Counts the rows that one answer returned or changed. A call through a cursor has several answers.
    pub fn answer(&self, id: StatementId, rows: u64, took: Duration) {
        self.update(id, |usage| {
            usage.rows = usage.rows.saturating_add(rows);
            usage.most_rows = usage.most_rows.max(rows);
            usage.seconds += took.as_secs_f64();
        });
    }

    pub fn text(&self, id: StatementId) -> String {
        self.entries().text(id)
    }

    pub fn update<T>(&self, id: StatementId, change: impl FnOnce(&mut Usage) -> T) -> T {
        change(&mut self.entries().statements[id.0].1)
    }

    /// Notes that the client was given `rows` more rows.
    pub fn deliver(&self, rows: u64) {
        self.entries().delivered_rows += rows;
    }

    pub fn delivered_rows(&self) -> u64 {
        self.entries().delivered_rows
    }

    /// Says why some statements were missed. The first reason is kept.
    pub fn not_measured(&self, reason: &str) {
        self.entries().not_measured.get_or_insert_with(|| reason.to_owned());
    }

    /// Says that table locks are being looked for, so that finding none means that there were none.
    pub fn watch_locks(&self) {
        self.entries().locks.get_or_insert_default();
    }

    pub(super) fn transaction(&self, held: Duration, rows: u64, statement: StatementId) {
        let (mut entries, seconds) = (self.entries(), held.as_secs_f64());
        let this = |entries: &Entries| Some(WritingTransaction { seconds, rows, statement: entries.text(statement) });
        *entries.writing_transactions.get_or_insert(0) += 1;
        if entries.longest_transaction.as_ref().is_none_or(|longest| longest.seconds < seconds) {
            entries.longest_transaction = this(&entries);
        }
        if entries.largest_transaction.as_ref().is_none_or(|largest| largest.rows < rows) {
            entries.largest_transaction = this(&entries);
        }
    }

    /// `statements` ran while it was held, and the first of them took it.
    pub(super) fn lock(&self, table: &str, blocks: Blocks, held: Duration, statements: &[StatementId]) {
        let (mut entries, seconds) = (self.entries(), held.as_secs_f64());
        let held_during: Vec<_> = statements.iter().map(|&id| entries.text(id)).collect();
        let lock =
            TableLock { table: table.to_owned(), blocks, statement: held_during[0].clone(), seconds, held_during };
        let (locks, key) = (entries.locks.get_or_insert_default(), (table.to_owned(), blocks));
        if locks.get(&key).map_or(locks.len() < MOST_STATEMENTS, |longest| longest.seconds < seconds) {
            locks.insert(key, lock);
        }
    }

    pub fn finish(&self) -> SqlActivity {
        let entries = self.entries();
        let called = entries.statements.iter().filter(|(_, usage)| usage.calls > 0);
        SqlActivity {
            statements: called.map(|(text, usage)| (text.to_string(), usage.clone())).collect(),
            not_measured: entries.not_measured.clone(),
            longest_transaction: entries.longest_transaction.clone(),
            largest_transaction: entries.largest_transaction.clone(),
            writing_transactions: entries.writing_transactions,
            locks: entries.locks.as_ref().map(|locks| locks.values().cloned().collect()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_different_statements_are_all_counted_in_bounded_memory() {
        let ledger = Ledger::default();
        for number in 0..1_000_000 {
            ledger.call(ledger.statement(&format!("SELECT c{number}")), 0, 9);
            ledger.deliver(1);
        }
        let activity = ledger.finish();
        assert_eq!(activity.statements.len(), MOST_STATEMENTS + 1);
        assert_eq!(activity.statements.values().map(|usage| usage.calls).sum::<u64>(), 1_000_000);
        assert!(activity.not_measured.is_some());
        assert_eq!(ledger.delivered_rows(), 1_000_000);
    }
}
