//! Lets a program watch what this crate does. Without an observer, each event costs one branch.

use std::sync::OnceLock;
use std::time::Duration;

use super::driver::Driver;
use crate::db::Engine;
use crate::error::Result;

pub enum Event {
    /// A server session with this id is ours alone.
    SessionOpened(u64),
    /// A statement is about to be sent.
    Statement(Engine),
    /// A transaction that writes was open for this long.
    TransactionEnded(Duration),
    /// Keys were asked of a cache, and it lacked some.
    CacheRead { keys: u64, misses: u64 },
    /// A worker has handled this many rows.
    WorkerDone(u64),
}

pub trait Observer: Sync {
    fn event(&self, event: Event);

    /// Must call `query` once. It may use the session before and after.
    fn around_query(&self, session: &dyn Driver, query: &mut dyn FnMut() -> Result<()>) -> Result<()>;

    /// The last chance to use a session.
    fn closing(&self, session: &dyn Driver);
}

static OBSERVER: OnceLock<&'static dyn Observer> = OnceLock::new();

/// A process has at most one, and keeps the first.
pub fn install(observer: &'static dyn Observer) {
    let _ = OBSERVER.set(observer);
}

pub(crate) fn installed() -> Option<&'static dyn Observer> {
    OBSERVER.get().copied()
}

pub(crate) fn notify(event: Event) {
    if let Some(observer) = installed() {
        observer.event(event);
    }
}
