//! What one trial asked of its database. No text here holds a value.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The statements, transactions and locks of one trial.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SqlActivity {
    /// Each statement, by its text with `?` for values.
    pub statements: BTreeMap<String, Usage>,
    /// Why some statements are missing, if some are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_measured: Option<String>,
    /// The writing transaction that held its row locks the longest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub longest_transaction: Option<WritingTransaction>,
    /// The one that changed or locked the most rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub largest_transaction: Option<WritingTransaction>,
    /// How many there were.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writing_transactions: Option<u64>,
    /// The longest lock of each kind on each table. None if locks could not be seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locks: Option<Vec<TableLock>>,
}

/// All calls of one statement in one trial.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// The times that it was run. Fetching more of its rows is not a call.
    pub calls: u64,
    /// The rows that it returned or changed.
    pub rows: u64,
    /// The most rows in one answer. Each fetch from a cursor is an answer of its own.
    pub most_rows: u64,
    /// The rows that a server examined for it, or SQLite's VM steps. With many calls it is estimated from a sample.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub examined: Option<u64>,
    /// The tables that were scanned in full for it, with the rows so read. A cascade or trigger may name one that it does not.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub scanned: BTreeMap<String, u64>,
    /// On PostgreSQL, the pages of the tables that it scanned. Dead rows fill pages, and are not counted as examined.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scanned_pages: Option<u64>,
    /// The most parameters that were bound to one call.
    pub most_parameters: u64,
    /// The bytes of its largest call, values included.
    pub most_bytes: u64,
    /// The seconds from each call to the end of its answer.
    pub seconds: f64,
}

/// A transaction that changed rows. A statement outside any transaction is one by itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WritingTransaction {
    /// From its first write to its end.
    pub seconds: f64,
    /// The rows that it changed or locked.
    pub rows: u64,
    /// The statement that changed the most.
    pub statement: String,
}

/// A lock on a whole table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TableLock {
    /// The table.
    pub table: String,
    /// Who had to wait.
    pub blocks: Blocks,
    /// The statement that took it.
    pub statement: String,
    /// How long it was held.
    pub seconds: f64,
    /// The statements that ran while it was held, that one included.
    pub held_during: Vec<String>,
}

/// Who waits for a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Blocks {
    /// Those who change the table.
    Writers,
    /// Those who read it too.
    ReadersAndWriters,
}
