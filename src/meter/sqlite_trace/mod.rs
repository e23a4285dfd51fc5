//! Traces SQLite from inside a job's processes, and adds up the statements outside them.
//!
//! `hook` runs in the job: compiled in for our own process, and as a preloaded library for a command.

mod calls;
pub mod hook;
mod names;
// Only build.rs compiles it for use.
#[cfg(all(clippy, target_os = "linux"))]
mod preload;
mod ring;
mod scans;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::ffi::{CStr, CString, OsStr};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rowgauge_io::db::scratch::ScratchFolder;
use rowgauge_io::error::{Error, OnPath, Result};
use tempfile::TempDir;

use self::calls::Calls;
use self::names::Names;
use self::ring::{MOST_TEXT, Ring};
use super::file_watch::FileWatch;
use super::lines::Collector;
use crate::results::SqlActivity;

/// Empty on a system that it is not built for.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/sqlite_trace.so"));
const LIBRARY_FILE: &str = "sqlite_trace.so";
const RING_FILE: &str = "ring";
const READ_EVERY: Duration = Duration::from_millis(1);

const UNSEEN: &str = "it opened the file with a SQLite that cannot be traced, such as the copy built into \
                      better-sqlite3 or sqlite-jdbc, or without the environment that it was given";
const OWN_TRACE: &str = "it replaced rowgauge's SQLite trace with its own";
const BROKEN: &str = "the SQLite trace broke off, since one of its processes was stopped or killed";

pub struct SqliteTrace {
    file: PathBuf,
    /// Dropping it tells the reader that no more will come.
    running: Sender<()>,
    reader: JoinHandle<Calls>,
    delivered_rows: Arc<AtomicU64>,
    folder: TempDir,
}

fn variable(name: &CStr) -> &OsStr {
    OsStr::from_bytes(name.to_bytes())
}

impl SqliteTrace {
    pub fn start(file: &Path, scratch: &ScratchFolder, lines: Option<Arc<Collector>>) -> Result<SqliteTrace> {
        let folder = tempfile::Builder::new().prefix("trace-").tempdir_in(scratch.join(""))?;
        let (file, path) = (file.canonicalize().on("open", file)?, folder.path().join(RING_FILE));
        fs::write(folder.path().join(LIBRARY_FILE), LIBRARY)?;
        // Written out, since a mapping with holes would crash on a full disk.
        File::create(&path)?.write_all(&vec![0; size_of::<Ring>()])?;
        let ring = CString::new(path.as_os_str().as_bytes()).ok().and_then(|path| Ring::map(&path));
        let ring = ring.ok_or_else(|| Error::unavailable(format!("cannot map {}", path.display())))?;
        ring.holds_calls.store(lines.is_some(), Relaxed);
        // The schema is read first, so that the watch sees only the job.
        let mut calls = Calls::new(Names::of(&file), lines);
        let mut watch = FileWatch::start(&file);
        let (running, ended) = mpsc::channel();
        let delivered_rows = Arc::new(AtomicU64::new(0));
        let so_far = delivered_rows.clone();
        let reader = thread::spawn(move || {
            let (mut text, mut is_last_round) = ([0; MOST_TEXT], false);
            while !is_last_round {
                is_last_round = ended.recv_timeout(READ_EVERY) != Err(RecvTimeoutError::Timeout);
                watch.iter_mut().for_each(FileWatch::update);
                while let Some(record) = ring.read(&mut text) {
                    calls.take(&record, &text[..record.text_length.into()]);
                }
                so_far.store(calls.ledger.delivered_rows(), Relaxed);
            }
            if let Some(reason) = what_was_missed(&calls, ring, watch) {
                calls.ledger.not_measured(reason);
            }
            // SAFETY: this thread had the only reference to the mapping.
            unsafe { libc::munmap((&raw const *ring).cast_mut().cast(), size_of::<Ring>()) };
            calls
        });
        Ok(SqliteTrace { file, running, reader, delivered_rows, folder })
    }

    /// Traces the trial that `command` runs. A command that it launches needs [`preload_into`] too.
    pub fn attach(&self, command: &mut Command) {
        command.env(variable(hook::FILE_VARIABLE), &self.file);
        command.env(variable(hook::RING_VARIABLE), self.folder.path().join(RING_FILE));
    }

    /// The rows that the job has read so far.
    pub fn delivered_rows(&self) -> u64 {
        self.delivered_rows.load(Relaxed)
    }

    /// Call it once the job has ended, in whatever way.
    pub fn finish(self) -> SqlActivity {
        drop(self.running);
        self.reader.join().expect("the reader does not panic").finish(&self.file)
    }
}

fn what_was_missed(calls: &Calls, ring: &Ring, watch: Option<FileWatch>) -> Option<&'static str> {
    let seen = &calls.seen;
    let is_unseen = match watch {
        // SQLite opens a file for writing unless it is told otherwise, and other readers of the file don't.
        Some(watch) => watch.writers() > seen.writers || watch.was_opened() && seen.connections == 0,
        None => seen.connections == 0,
    };
    let reasons = [
        (ring.is_broken.load(Relaxed), BROKEN),
        (is_unseen, UNSEEN),
        (seen.connections > 0 && !seen.any_event, OWN_TRACE),
    ];
    reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
}

/// In a traced trial's process, makes a command load the library, after any that its user preloads.
pub fn preload_into(command: &mut Command) {
    const PRELOAD: &str = "LD_PRELOAD";
    let given = |name: &OsStr| {
        let assigned = command.get_envs().find(|variable| variable.0 == name).and_then(|(_, value)| value);
        assigned.map(OsStr::to_owned).or_else(|| std::env::var_os(name))
    };
    let Some(ring) = given(variable(hook::RING_VARIABLE)) else { return };
    let library = Path::new(&ring).with_file_name(LIBRARY_FILE).into_os_string();
    // The loader splits the list at these, and has no way to quote them.
    if LIBRARY.is_empty() || library.as_bytes().iter().any(|byte| b" :".contains(byte)) {
        return;
    }
    let users = given(PRELOAD.as_ref());
    command.env(PRELOAD, users.into_iter().chain([library]).collect::<Vec<_>>().join(OsStr::new(":")));
}
