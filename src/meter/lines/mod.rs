//! Finds the lines of the user's code behind its statements and its memory, in a trial that measures nothing else.
//!
//! A hook in each of the job's processes writes stacks and sizes to a log. While a statement is held on its way to the
//! database, the hook is asked for the stack of the thread that sent it. All judging is done here.

mod ask;
mod hooks;
mod jvm;
mod log;
pub mod memory;
pub mod native;
mod sender;
pub mod source;
mod statements;

use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rowgauge_io::db::scratch::ScratchFolder;
use rowgauge_io::error::Result;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use self::ask::{Asker, Caller};
pub use self::hooks::FOLDER_VARIABLE;
use self::log::{Record, Stack};
use super::sqlite_trace::hook::is_sampled;
use super::statements::{Ledger, StatementId};
use super::variable::Variable;

const PULSE: Duration = Duration::from_millis(5);
/// Past this many, a job with ever new statements is left to run.
const MOST_QUESTIONS: u64 = 5000;

/// Which lines to look for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
    pub statements: bool,
    pub memory: bool,
}

/// Gathers what the hooks of one trial see.
pub struct Collector {
    wanted: Wanted,
    calls: Mutex<HashMap<StatementId, Calls>>,
    asker: Arc<Mutex<Asker>>,
    /// Dropping it ends the pulse.
    _running: Sender<()>,
    folder: TempDir,
}

/// All calls of one statement.
struct Calls {
    text: String,
    count: u64,
    first: Instant,
    last: Instant,
    /// The number of each call that was asked about, and of the question.
    questions: Vec<(u64, u64)>,
}

/// What one trial's hooks saw.
pub struct Collected {
    calls: Vec<Calls>,
    /// By the number of the question.
    answers: HashMap<u64, Stack>,
    /// A log for each process.
    logs: Vec<Vec<Record>>,
    /// Why lines may be missing.
    pub problem: Option<String>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Collector {
    pub fn start(wanted: Wanted, scratch: &ScratchFolder) -> Result<Arc<Collector>> {
        let folder = tempfile::Builder::new().prefix("lines-").tempdir_in(scratch.join(""))?;
        hooks::write(folder.path(), wanted)?;
        let asker = Arc::new(Mutex::new(Asker::new(folder.path(), wanted)));
        let ((running, ended), for_pulse) = (mpsc::channel(), asker.clone());
        thread::spawn(move || {
            while wanted.memory && ended.recv_timeout(PULSE) == Err(RecvTimeoutError::Timeout) {
                locked(&for_pulse).pulse();
            }
        });
        Ok(Arc::new(Collector { wanted, calls: Mutex::default(), asker, _running: running, folder }))
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// What puts the hooks in place.
    pub fn variables(&self) -> Vec<Variable> {
        hooks::variables(self.folder.path(), self.wanted)
    }

    /// Notes a call that `client` has sent. It must not be passed on to the server until this returns.
    pub fn sent(&self, ledger: &Ledger, id: StatementId, client: BorrowedFd) {
        self.call(ledger, id, |number| is_sampled(number).then_some(Caller::Client(client)));
    }

    /// Notes a call to SQLite. `held` is the process and thread that wait in it until this returns, if they do.
    pub fn started(&self, ledger: &Ledger, id: StatementId, held: Option<(u32, u32)>) {
        self.call(ledger, id, |_| held.map(|(process, thread)| Caller::Thread { process, thread }));
    }

    fn call<'a>(&self, ledger: &Ledger, id: StatementId, to_ask: impl FnOnce(u64) -> Option<Caller<'a>>) {
        let now = Instant::now();
        let number = {
            let mut all = locked(&self.calls);
            let new = || Calls { text: ledger.text(id), count: 0, first: now, last: now, questions: Vec::new() };
            let calls = all.entry(id).or_insert_with(new);
            (calls.count, calls.last) = (calls.count + 1, now);
            calls.count
        };
        if let Some(question) = to_ask(number).and_then(|caller| locked(&self.asker).ask(caller)) {
            locked(&self.calls).entry(id).and_modify(|calls| calls.questions.push((number, question)));
        }
    }

    /// Call it once the job has ended.
    pub fn finish(&self) -> Collected {
        let calls = locked(&self.calls).drain().map(|(_, calls)| calls).collect();
        locked(&self.asker).finish(calls)
    }
}
