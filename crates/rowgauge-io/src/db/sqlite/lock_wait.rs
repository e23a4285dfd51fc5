//! Waits for another connection's lock. SQLite's own wait cannot be interrupted.

use std::ffi::{c_int, c_void};
use std::time::Duration;

use rusqlite::{Connection, ffi};

use crate::interrupt;

const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Each pause is a millisecond longer than the last, up to this many.
const LONGEST_PAUSE: usize = 20;

pub fn limit(connection: &Connection, timeout: Option<Duration>) {
    let millis = timeout.unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT).as_millis() as usize;
    // SAFETY: the connection is open, and the handler's argument is a number that is never dereferenced.
    unsafe { ffi::sqlite3_busy_handler(connection.handle(), Some(pause), std::ptr::without_provenance_mut(millis)) };
}

/// Returns whether to try the lock again.
extern "C" fn pause(limit_millis: *mut c_void, earlier_pauses: c_int) -> c_int {
    let (pauses, rising) = (earlier_pauses as usize, (earlier_pauses as usize).min(LONGEST_PAUSE));
    let waited = rising * (rising + 1) / 2 + (pauses - rising) * LONGEST_PAUSE;
    if waited >= limit_millis.addr() || interrupt::check().is_err() {
        return 0;
    }
    std::thread::sleep(Duration::from_millis((pauses + 1).min(LONGEST_PAUSE) as u64));
    1
}
