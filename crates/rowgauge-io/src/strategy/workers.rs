//! Runs one job on several threads, each with a connection of its own. One failure stops them all.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use crate::db::observer::{Event, notify};
use crate::db::{Connection, Db};
use crate::error::{Error, Result};

/// More connections than any server gives one job.
pub const MAX_WORKERS: u64 = 256;

pub struct Worker<'a> {
    pub db: Db,
    pub index: u64,
    pub count: u64,
    stopped: &'a AtomicBool,
}

impl Worker<'_> {
    /// Fails once another worker has.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// `work` returns the rows that it handled. The result is their sum, or the first failure.
pub fn run(connections: Vec<Connection>, work: impl Fn(&Worker) -> Result<u64> + Sync) -> Result<u64> {
    let (stopped, total) = (&AtomicBool::new(false), Mutex::new(Ok(0)));
    let count = connections.len() as u64;
    std::thread::scope(|scope| {
        for (index, connection) in (0..).zip(connections) {
            let (work, total) = (&work, &total);
            scope.spawn(move || {
                let _stops_the_rest = StopOnPanic(stopped);
                let result = work(&Worker { db: connection.into(), index, count, stopped });
                if let Ok(total_rows) = &mut *total.lock().unwrap_or_else(PoisonError::into_inner)
                    && let Ok(rows) = result
                {
                    *total_rows += rows;
                    return notify(Event::WorkerDone(rows));
                }
                if let Err(error) = result
                    && !stopped.swap(true, Relaxed)
                {
                    *total.lock().unwrap_or_else(PoisonError::into_inner) = Err(error);
                }
            });
        }
    });
    total.into_inner().unwrap_or_else(PoisonError::into_inner)
}

struct StopOnPanic<'a>(&'a AtomicBool);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        self.0.fetch_or(std::thread::panicking(), Relaxed);
    }
}
