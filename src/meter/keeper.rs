//! A small process between us and a job. It kills all the job's processes when the job ends, and when we do.
//!
//! It is a fork that never calls exec, so it must not use Rust's allocator or take a lock.

use std::ffi::CStr;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::ptr::null_mut;

use libc::pid_t;

use super::process::{adopt_orphans, parent_in, tie_to_parent};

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
        let ((reports, writer), parent) = (io::pipe()?, std::process::id() as pid_t);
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
            // SAFETY: kill has no memory effects. The child is not reaped, so the id is still its own.
            unsafe { libc::kill(self.process.id() as pid_t, libc::SIGTERM) };
            let _ = self.process.wait();
        }
    }
}

/// Returns in the job's process. The calling one becomes the keeper.
fn fork_job(parent: pid_t, pipe: RawFd) -> io::Result<()> {
    // SAFETY: these calls fill in only the signal sets, which are plain numbers, and this process has one thread.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, &mut before);
        adopt_orphans();
        #[cfg(target_os = "linux")]
        {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
            // Under our own name, `killall rowgauge` would end it before it could act.
            libc::prctl(libc::PR_SET_NAME, c"job-keeper".as_ptr());
        }
        if libc::getppid() != parent {
            libc::_exit(1);
        }
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                // A job that signals its own group must not reach the keeper.
                libc::setpgid(0, 0);
                libc::sigprocmask(libc::SIG_SETMASK, &before, null_mut());
                Ok(())
            }
            job => keep(job, pipe, &all),
        }
    }
}

fn keep(job: pid_t, pipe: RawFd, signals: &libc::sigset_t) -> ! {
    // SAFETY: each call reads or fills in only the local that it is given. No code runs later that uses a closed file.
    unsafe {
        let report = |number: i32| libc::write(pipe, number.to_ne_bytes().as_ptr().cast(), 4);
        report(job);
        // `spawn` waits until one of these is closed, and others hold locks and connections.
        each_number_in(c"/proc/self/fd", |file, listing| _ = file != pipe && file != listing && libc::close(file) == 0);
        let (mut signal, mut status) = (0, 0);
        'running: while libc::sigwait(signals, &mut signal) == 0 {
            if signal == libc::SIGTERM {
                libc::kill(job, libc::SIGKILL);
            }
            while let ended @ 1.. = libc::waitpid(-1, &mut status, libc::WNOHANG) {
                if ended == job {
                    report(status);
                    break 'running;
                }
            }
        }
        // The children of each one that dies become ours. Only we reap them, so no id can have been reused.
        while libc::waitpid(-1, null_mut(), libc::WNOHANG) >= 0 && kill_children() {
            libc::waitpid(-1, null_mut(), 0);
            while libc::waitpid(-1, null_mut(), libc::WNOHANG) > 0 {}
        }
        libc::_exit(0)
    }
}

/// Returns whether there was one that we may kill.
fn kill_children() -> bool {
    let mut killed = false;
    each_number_in(c"/proc", |pid, _| {
        let (mut path, mut stat) = ([0u8; 32], [0u8; 256]);
        let _ = write!(&mut path[..], "/proc/{pid}/stat");
        // SAFETY: `path` ends in a zero, and read stays within `stat`.
        unsafe {
            let file = libc::open(path.as_ptr().cast(), libc::O_RDONLY);
            libc::read(file, stat.as_mut_ptr().cast(), stat.len());
            libc::close(file);
            killed |= parent_in(&stat) == Some(std::process::id()) && libc::kill(pid, libc::SIGKILL) == 0;
        }
    });
    killed
}

/// Calls `each` with every name in `folder` that is a number, and with the descriptor that lists them.
fn each_number_in(folder: &CStr, mut each: impl FnMut(i32, RawFd)) {
    // SAFETY: an entry is used only until the next is read. The C library keeps its own allocator usable after fork.
    unsafe {
        let listing = libc::opendir(folder.as_ptr());
        if listing.is_null() {
            return;
        }
        while let entry = libc::readdir(listing)
            && !entry.is_null()
        {
            let name = CStr::from_ptr((&raw const (*entry).d_name).cast());
            if let Some(number) = name.to_str().ok().and_then(|name| name.parse().ok()) {
                each(number, libc::dirfd(listing));
            }
        }
        libc::closedir(listing);
    }
}
