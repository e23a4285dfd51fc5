//! The hook for a Rust function, which runs in a copy of this program.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::ask::Question;
use super::hooks::FOLDER_VARIABLE;
use super::log::{Frame, Hook, Record, Stack};
use super::sender;
use crate::meter::profile;

/// The sender's own thread fills these, in a signal handler. A depth of zero means that it has not yet.
static ADDRESSES: [AtomicUsize; 200] = [const { AtomicUsize::new(0) }; 200];
static DEPTH: AtomicUsize = AtomicUsize::new(0);

extern "C" fn capture(_: libc::c_int) {
    let mut depth = 0;
    let store = |frame: &backtrace::Frame| {
        ADDRESSES[depth].store(frame.ip() as usize, SeqCst);
        depth += 1;
        depth < ADDRESSES.len()
    };
    // SAFETY: one thread is asked at a time, while it waits in a system call.
    unsafe { backtrace::trace_unsynchronized(store) };
    DEPTH.store(depth, SeqCst);
}

fn captured() -> Stack {
    let addresses = ADDRESSES[..DEPTH.load(SeqCst)].iter().map(|address| address.load(SeqCst));
    profile::users_frames(addresses)
        .into_iter()
        .map(|(file, line, function)| Frame(file.display().to_string(), line, function))
        .collect()
}

fn stack_of(thread: u32) -> Stack {
    DEPTH.store(0, SeqCst);
    sender::signal(std::process::id(), thread);
    let deadline = Instant::now() + Duration::from_secs(5);
    while DEPTH.load(SeqCst) == 0 && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(100));
    }
    captured()
}

fn log(folder: &Path, record: &Record) -> io::Result<()> {
    let mut file =
        File::options().append(true).create(true).open(folder.join(format!("{}.log", std::process::id())))?;
    file.write_all((serde_json::to_string(record)? + "\n").as_bytes())
}

#[cfg(target_os = "linux")]
fn serve(folder: &Path, ready: std::sync::mpsc::Sender<()>) -> io::Result<()> {
    // SAFETY: the set is plain numbers, and `capture` neither allocates nor locks.
    let signals = unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, libc::SIGURG);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
        libc::signal(libc::SIGURG, capture as extern "C" fn(_) as libc::sighandler_t);
        signals
    };
    // The first stack loads the unwinder and the line tables, which takes too long for a question.
    capture(0);
    captured();
    let thread = Some(rustix::thread::gettid().as_raw_pid() as u32);
    log(folder, &Record::Start(Hook { hook: "rust".into(), thread, ..Hook::default() }))?;
    drop(ready);
    // SAFETY: sigwait only fills in its second argument.
    while unsafe { libc::sigwait(&signals, &mut 0) } == 0 {
        let questions = fs::read_to_string(folder.join(format!("{}.questions", std::process::id())))?;
        let Question { id, thread, .. } = serde_json::from_str(questions.lines().next_back().unwrap_or_default())?;
        log(
            folder,
            &Record::Answer { answer: id, frames: thread.map(stack_of).unwrap_or_default(), in_sender: false },
        )?;
    }
    Ok(())
}

/// Starts a thread that answers questions about the others.
pub fn start() {
    #[cfg(target_os = "linux")]
    if let Some(folder) = std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from) {
        let (ready, wait) = std::sync::mpsc::channel();
        std::thread::spawn(move || serve(&folder, ready));
        let _ = wait.recv();
    }
}
