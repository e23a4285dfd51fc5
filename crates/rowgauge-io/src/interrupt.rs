//! Turns Ctrl-C into an error, so that scratch data and child processes are cleaned up on the way out.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;

use crate::error::{Error, Result};

struct Signals {
    received: Arc<AtomicBool>,
    number: Arc<AtomicUsize>,
    /// While set, a signal ends the process as it would without us.
    unguarded: Arc<AtomicBool>,
}

static SIGNALS: LazyLock<Signals> = LazyLock::new(|| Signals {
    received: Arc::default(),
    number: Arc::default(),
    unguarded: Arc::new(AtomicBool::new(true)),
});
/// The number of live guards, once the handlers are installed.
static GUARDS: Mutex<Option<usize>> = Mutex::new(None);

/// While one lives, the first signal only makes [`check`] fail. A second ends the process.
pub struct Guard(());

pub fn guard() -> Result<Guard> {
    let mut guards = GUARDS.lock().unwrap_or_else(PoisonError::into_inner);
    if guards.is_none() {
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            flag::register_conditional_default(signal, SIGNALS.unguarded.clone())?;
            flag::register_conditional_default(signal, SIGNALS.received.clone())?;
            flag::register_usize(signal, SIGNALS.number.clone(), signal as usize)?;
            flag::register(signal, SIGNALS.received.clone())?;
        }
    }
    *guards.get_or_insert(0) += 1;
    SIGNALS.unguarded.store(false, Relaxed);
    Ok(Guard(()))
}

/// Whether a signal would now make [`check`] fail.
pub fn is_handled() -> bool {
    !SIGNALS.unguarded.load(Relaxed)
}

impl Guard {
    /// Lets the signal that was received end the process after all.
    pub fn end_process(self) {
        let _ = signal_hook::low_level::emulate_default_handler(SIGNALS.number.load(Relaxed) as i32);
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(guards) = GUARDS.lock().unwrap_or_else(PoisonError::into_inner).as_mut() {
            *guards -= 1;
            SIGNALS.unguarded.store(*guards == 0, Relaxed);
        }
    }
}

pub fn check() -> Result<()> {
    if SIGNALS.received.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
}
