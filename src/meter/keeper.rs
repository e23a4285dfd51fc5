//! A small process between us and a job. It kills all the job's processes when the job ends, and when we do.
//!
//! It is a fork that never calls exec, so it must not allocate or take a lock.

use std::ffi::CStr;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::ptr::null_mut;

use rustix::fs::{Mode, OFlags, open};
use rustix::process::{self, Pid, Signal, WaitOptions, kill_process, wait};

use super::process::{adopt_orphans, tie_to_parent};

/// The descriptors that are closed where they cannot be listed.
const MOST_FILES: RawFd = 4096;

/// Dropping it ends the job, and waits for that.
pub struct Keeper {
    pub process: Child,
    /// The id of the job's first process.
    pub job: u32,
    /// Brings that id, and later the job's status.
    reports: PipeReader,
}

impl Keeper {
    pub fn spawn(command: &mut Command) -> io::Result<Keeper> {
        let ((reports, writer), parent) = (io::pipe()?, process::getpid());
        let pipe = writer.as_raw_fd();
        // SAFETY: `fork_job` keeps to what is allowed between fork and exec.
        unsafe { command.process_group(0).pre_exec(move || fork_job(parent, pipe)) };
        let mut keeper = Keeper { process: tie_to_parent(command).spawn()?, job: 0, reports };
        drop(writer);
        keeper.job = keeper.next_report()? as u32;
        Ok(keeper)
    }

    /// The job's status, once none of its processes is left.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        Ok(self.process.try_wait()?.map(|own| self.next_report().map_or(own, ExitStatus::from_raw)))
    }

    fn next_report(&mut self) -> io::Result<i32> {
        let mut bytes = [0; 4];
        self.reports.read_exact(&mut bytes).map(|()| i32::from_ne_bytes(bytes))
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            // The child is not reaped, so the id is still its own.
            let _ = kill_process(Pid::from_child(&self.process), Signal::TERM);
            let _ = self.process.wait();
        }
    }
}

/// Returns in the job's process. The calling one becomes the keeper.
fn fork_job(parent: Pid, pipe: RawFd) -> io::Result<()> {
    // SAFETY: these calls fill in only the signal sets, which are plain numbers, and this process has one thread.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, &mut before);
        adopt_orphans();
        #[cfg(target_os = "linux")]
        {
            let _ = process::set_parent_process_death_signal(Some(Signal::TERM));
            // Under our own name, `killall rowgauge` would end it before it could act.
            let _ = rustix::thread::set_name(c"job-keeper");
        }
        if process::getppid() != Some(parent) {
            libc::_exit(1);
        }
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                // A job that signals its own group must not reach the keeper.
                let _ = process::setpgid(None, None);
                libc::sigprocmask(libc::SIG_SETMASK, &before, null_mut());
                Ok(())
            }
            job => {
                keep(Pid::from_raw_unchecked(job), BorrowedFd::borrow_raw(pipe), &all);
                libc::_exit(0)
            }
        }
    }
}

fn keep(job: Pid, pipe: BorrowedFd, signals: &libc::sigset_t) {
    let report = |number: i32| _ = rustix::io::write(pipe, &number.to_ne_bytes());
    report(job.as_raw_pid());
    // `spawn` waits until one of these is closed, and others hold locks and connections.
    let close = |file, listing| {
        if file != pipe.as_raw_fd() && file != listing {
            // SAFETY: no code runs later that uses the file.
            unsafe { libc::close(file) };
        }
    };
    if !each_number_in(c"/proc/self/fd", close) {
        (0..MOST_FILES).for_each(|file| close(file, -1));
    }
    let mut signal = 0;
    // SAFETY: sigwait only fills in `signal`.
    'running: while unsafe { libc::sigwait(signals, &mut signal) } == 0 {
        if signal == libc::SIGTERM {
            let _ = kill_process(job, Signal::KILL);
        }
        while let Ok(Some((ended, status))) = wait(WaitOptions::NOHANG) {
            if ended == job {
                report(status.as_raw());
                break 'running;
            }
        }
    }
    // Without `/proc`, only those that stayed in its group can be found.
    let _ = process::kill_process_group(job, Signal::KILL);
    // The children of each one that dies become ours. Only we reap them, so no id can have been reused.
    while wait(WaitOptions::NOHANG).is_ok() && kill_children() {
        let _ = wait(WaitOptions::empty());
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
    }
}

/// Returns whether there was one that we may kill.
fn kill_children() -> bool {
    let mut killed = false;
    each_number_in(c"/proc", |pid, _| {
        killed |= parent_of(pid) == Some(std::process::id())
            && Pid::from_raw(pid).is_some_and(|pid| kill_process(pid, Signal::KILL).is_ok());
    });
    killed
}

/// Parsed here, since `procfs` allocates.
fn parent_of(pid: i32) -> Option<u32> {
    let (mut path, mut stat) = ([0u8; 32], [0u8; 256]);
    write!(&mut path[..], "/proc/{pid}/stat").ok()?;
    let file = open(CStr::from_bytes_until_nul(&path).ok()?, OFlags::RDONLY, Mode::empty()).ok()?;
    rustix::io::read(file, &mut stat).ok()?;
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split(' ').nth(2)?.parse().ok()
}

/// Calls `each` with every name in `folder` that is a number, and with the descriptor that lists them. False if it cannot.
#[cfg_attr(not(target_os = "linux"), allow(unused))]
fn each_number_in(folder: &CStr, mut each: impl FnMut(i32, RawFd)) -> bool {
    #[cfg(target_os = "linux")]
    if let Ok(listing) = open(folder, OFlags::RDONLY | OFlags::DIRECTORY, Mode::empty()) {
        let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
        let mut entries = rustix::fs::RawDir::new(&listing, &mut buffer);
        while let Some(Ok(entry)) = entries.next() {
            if let Some(number) = entry.file_name().to_str().ok().and_then(|name| name.parse().ok()) {
                each(number, listing.as_raw_fd());
            }
        }
        return true;
    }
    false
}
