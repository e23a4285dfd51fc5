//! Cancels a statement on the database when it passes its timeout, or when the process gets a signal.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::driver::Cancel;
use crate::error::{Details, Error, Result};
use crate::interrupt;
use crate::text::units;

const POLL: Duration = Duration::from_millis(50);
/// A request to cancel is lost if it overtakes its statement, so it is repeated.
const REPEAT_AFTER: Duration = Duration::from_millis(500);
/// How long a process that is ending waits for a server to take that request.
const CANCEL_WAIT_AT_EXIT: Duration = Duration::from_millis(1500);

static WATCHED: Mutex<Vec<Weak<Watch>>> = Mutex::new(Vec::new());

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One connection, as the watchdog sees it.
pub struct Watch {
    cancel: Cancel,
    timeout: Option<Duration>,
    /// When the statement that is running began.
    started: Mutex<Option<Instant>>,
    last_cancel: Mutex<Option<Instant>>,
    was_cancelled: AtomicBool,
    /// Held while a request to cancel is under way.
    cancelling: Mutex<()>,
}

impl Watch {
    /// None where nothing could ask for a statement to be cancelled.
    pub fn start(timeout: Option<Duration>, cancel: impl FnOnce() -> Cancel) -> Option<Arc<Watch>> {
        static WATCHDOG: Once = Once::new();
        if timeout.is_none() && !interrupt::is_handled() {
            return None;
        }
        WATCHDOG.call_once(|| {
            thread::spawn(|| {
                loop {
                    thread::sleep(POLL);
                    cancel_overdue();
                }
            });
        });
        let (started, last_cancel, was_cancelled, cancelling) = Default::default();
        let watch = Arc::new(Watch { cancel: cancel(), timeout, started, last_cancel, was_cancelled, cancelling });
        locked(&WATCHED).push(Arc::downgrade(&watch));
        Some(watch)
    }

    /// Runs one statement. A cancelled query fails even if it returns rows, as MySQL's `SLEEP` lets it.
    pub fn during<T>(&self, is_query: bool, statement: impl FnOnce() -> Result<T>) -> Result<T> {
        interrupt::check()?;
        let started = Instant::now();
        // SQLite can run a statement in the middle of another's result.
        let outer = locked(&self.started).replace(started);
        let result = statement();
        // The process must not end in the middle of that request.
        drop(locked(&self.cancelling));
        *locked(&self.started) = outer;
        let was_cancelled = self.was_cancelled.swap(false, SeqCst);
        if result.is_ok() && !(was_cancelled && is_query) {
            return result;
        }
        interrupt::check()?;
        match self.timeout.filter(|&timeout| was_cancelled || started.elapsed() >= timeout) {
            Some(timeout) => Err(Error::TimedOut(Details::from(format!(
                "a statement passed the timeout of {}, and was cancelled; --timeout allows more",
                units::seconds(timeout.as_secs_f64())
            )))),
            None => result,
        }
    }

    fn is_overdue(&self) -> bool {
        locked(&self.started).is_some_and(|started| {
            interrupt::check().is_err() || self.timeout.is_some_and(|timeout| started.elapsed() >= timeout)
        })
    }
}

/// Each request has a thread, since a server may be slow to take it.
fn cancel_overdue() -> Vec<JoinHandle<()>> {
    let mut watched = locked(&WATCHED);
    watched.retain(|watch| watch.strong_count() > 0);
    let overdue = watched.iter().filter_map(Weak::upgrade).filter(|watch| watch.is_overdue());
    let cancel = |watch: Arc<Watch>| {
        let mut last_cancel = locked(&watch.last_cancel);
        if last_cancel.is_some_and(|last| last.elapsed() < REPEAT_AFTER) {
            return None;
        }
        *last_cancel = Some(Instant::now());
        drop(last_cancel);
        watch.was_cancelled.store(true, SeqCst);
        Some(thread::spawn(move || {
            let _under_way = locked(&watch.cancelling);
            (watch.cancel)()
        }))
    };
    overdue.filter_map(cancel).collect()
}

/// For a program with nothing to clean up: a signal ends it as usual, once its statements are cancelled.
pub fn cancel_and_end_on_signal() -> Result<()> {
    let guard = interrupt::guard()?;
    thread::spawn(move || {
        while interrupt::check().is_ok() {
            thread::sleep(POLL);
        }
        let (deadline, mut requests) = (Instant::now() + CANCEL_WAIT_AT_EXIT, Vec::new());
        let is_running = || locked(&WATCHED).iter().filter_map(Weak::upgrade).any(|watch| watch.is_overdue());
        while is_running() && Instant::now() < deadline {
            requests.extend(cancel_overdue());
            // A statement whose reader is blocked on a pipe never returns.
            if !requests.is_empty() && requests.iter().all(JoinHandle::is_finished) {
                break;
            }
            thread::sleep(POLL / 10);
        }
        guard.end_process();
    });
    Ok(())
}
