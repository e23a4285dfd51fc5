//! What the trial in this process asks of databases and caches. Outside a trial, nothing is recorded.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use crate::results::{Figures, Metric};

const STATEMENTS_KEPT: usize = 10;
const STATEMENT_BYTES_KEPT: usize = 700;

pub struct Recording {
    /// Whether this trial takes the counts that would disturb a timed one.
    pub counting: bool,
    /// Whether other sessions share the database, so that its own statistics say nothing about this trial.
    pub shared_database: bool,
    /// Receives the id of each server session, so that the parent can cancel what a killed trial left running.
    pub sessions: File,
}

static RECORDING: OnceLock<Recording> = OnceLock::new();
static SQL: Mutex<String> = Mutex::new(String::new());
static SHARD_ROWS: Mutex<Vec<u64>> = Mutex::new(Vec::new());
static LONGEST_TRANSACTION_NS: AtomicU64 = AtomicU64::new(0);

pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

pub static STATEMENTS: Counter = Counter(AtomicU64::new(0));
pub static DB_WORK: Counter = Counter(AtomicU64::new(0));
pub static SERVER_MEMORY: Counter = Counter(AtomicU64::new(0));
/// Round trips made only to measure, which the relay's count must not include.
pub static METERING_ROUND_TRIPS: Counter = Counter(AtomicU64::new(0));
pub static LOOKUPS: Counter = Counter(AtomicU64::new(0));
pub static CACHE_MISSES: Counter = Counter(AtomicU64::new(0));

pub fn start(recording: Recording) {
    // Reserved now, so that the log takes nothing from the heap that is being counted.
    SQL.lock().unwrap_or_else(PoisonError::into_inner).reserve(STATEMENTS_KEPT * (STATEMENT_BYTES_KEPT + 8));
    let _ = RECORDING.set(recording);
}

pub fn is_counting() -> bool {
    RECORDING.get().is_some_and(|recording| recording.counting)
}

pub fn is_counting_in_shared_database() -> bool {
    RECORDING.get().is_some_and(|recording| recording.counting && recording.shared_database)
}

pub fn session_opened(id: u64) {
    if let Some(recording) = RECORDING.get() {
        // Best effort: without the id, the server ends the statement when it next writes to the dead client.
        let _ = (&recording.sessions).write_all(format!("{id}\n").as_bytes());
    }
}

/// Keeps the first few statements that differ in more than their numbers.
pub fn log_sql(sql: &str) {
    if !is_counting() {
        return;
    }
    const SEPARATOR: char = '\u{1e}';
    fn shape(sql: &str) -> impl Iterator<Item = u8> {
        sql.bytes().filter(|byte| !byte.is_ascii_digit())
    }
    let kept = &sql[..sql.floor_char_boundary(STATEMENT_BYTES_KEPT)];
    let mut log = SQL.lock().unwrap_or_else(PoisonError::into_inner);
    let seen = log.split_terminator(SEPARATOR).any(|other| shape(other).zip(shape(kept)).all(|(a, b)| a == b));
    if !seen && log.matches(SEPARATOR).count() < STATEMENTS_KEPT {
        log.push_str(kept);
        log.push_str(if kept.len() < sql.len() { " …" } else { "" });
        log.push(SEPARATOR);
    }
}

pub fn transaction_ended(open_for: Duration) {
    LONGEST_TRANSACTION_NS.fetch_max(open_for.as_nanos() as u64, Relaxed);
}

pub fn shard_done(rows: u64) {
    if RECORDING.get().is_some() {
        SHARD_ROWS.lock().unwrap_or_else(PoisonError::into_inner).push(rows);
    }
}

pub fn logged_sql() -> Vec<String> {
    let log = SQL.lock().unwrap_or_else(PoisonError::into_inner);
    log.split_terminator('\u{1e}').map(|sql| sql.replace('\0', "?")).collect()
}

/// The figures that were recorded. A counter that never moved was not measured.
pub fn figures() -> Figures {
    let shards = SHARD_ROWS.lock().unwrap_or_else(PoisonError::into_inner);
    let busiest = shards.iter().max().map_or(0.0, |&rows| rows as f64);
    let mut figures: Figures = [
        (Metric::Statements, STATEMENTS.get() as f64),
        (Metric::DbWork, DB_WORK.get() as f64),
        (Metric::ServerMemory, SERVER_MEMORY.get() as f64),
        (Metric::LongestTransaction, LONGEST_TRANSACTION_NS.load(Relaxed) as f64 / 1e9),
        (Metric::Imbalance, busiest * shards.len() as f64 / shards.iter().sum::<u64>() as f64),
    ]
    .into_iter()
    .filter(|&(_, value)| value > 0.0)
    .collect();
    if LOOKUPS.get() > 0 {
        figures.insert(Metric::HitRate, 1.0 - CACHE_MISSES.get() as f64 / LOOKUPS.get() as f64);
    }
    figures
}
