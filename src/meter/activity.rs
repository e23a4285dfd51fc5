//! What the trial in this process asks of databases and caches. Outside a trial, nothing is recorded.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use rowgauge_io::Result;
use rowgauge_io::db::driver::Driver;
use rowgauge_io::db::observer::{self, Event, Observer};

use super::sqlite_trace::hook;
use crate::results::{Figures, Metric};

pub struct Recording {
    /// Whether this trial takes the counts that would disturb a timed one.
    pub counting: bool,
    /// Whether other sessions share the database, so that its own statistics say nothing about this trial.
    pub shared_database: bool,
    /// Receives the id of each server session, so that the parent can cancel what a killed trial left running.
    pub sessions: File,
}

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

static STATEMENTS: Counter = Counter(AtomicU64::new(0));
static DB_WORK: Counter = Counter(AtomicU64::new(0));
static SERVER_MEMORY: Counter = Counter(AtomicU64::new(0));
/// Round trips made only to measure, which the relay's count must not include.
pub static METERING_ROUND_TRIPS: Counter = Counter(AtomicU64::new(0));
static LOOKUPS: Counter = Counter(AtomicU64::new(0));
static CACHE_MISSES: Counter = Counter(AtomicU64::new(0));

pub fn start(recording: Recording) {
    observer::install(Box::leak(Box::new(recording)));
}

impl Observer for Recording {
    fn event(&self, event: Event) {
        match event {
            // Best effort: without the id, the server ends the statement when it next writes to the dead client.
            Event::SessionOpened(id) => _ = (&self.sessions).write_all(format!("{id}\n").as_bytes()),
            // SQLite's statements are traced inside it, where a user's own connections are seen too.
            Event::Statement(engine) => STATEMENTS.add(engine.is_server().into()),
            Event::TransactionEnded(open) => _ = LONGEST_TRANSACTION_NS.fetch_max(open.as_nanos() as u64, Relaxed),
            Event::CacheRead { keys, misses } => {
                LOOKUPS.add(keys);
                CACHE_MISSES.add(misses);
            }
            Event::WorkerDone(rows) => SHARD_ROWS.lock().unwrap_or_else(PoisonError::into_inner).push(rows),
        }
    }

    fn around_query(&self, session: &dyn Driver, query: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        if !(self.counting && self.shared_database) {
            return query();
        }
        if let Some(rows) = session.rows_examined_by(query)? {
            DB_WORK.add(rows);
            METERING_ROUND_TRIPS.add(2);
        }
        Ok(())
    }

    fn closing(&self, session: &dyn Driver) {
        if let Some(cost) = self.counting.then(|| session.session_cost()).flatten() {
            DB_WORK.add(cost.work.unwrap_or(0));
            SERVER_MEMORY.add(cost.memory.unwrap_or(0));
            METERING_ROUND_TRIPS.add(1);
        }
    }
}

/// The figures that were recorded. A counter that never moved was not measured.
pub fn figures() -> Figures {
    let shards = SHARD_ROWS.lock().unwrap_or_else(PoisonError::into_inner);
    let busiest = shards.iter().max().map_or(0.0, |&rows| rows as f64);
    let mut figures: Figures = [
        (Metric::Statements, (STATEMENTS.get() + hook::STATEMENTS.load(Relaxed)) as f64),
        (Metric::DbWork, (DB_WORK.get() + hook::STEPS.load(Relaxed)) as f64),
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
