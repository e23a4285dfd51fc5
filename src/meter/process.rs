//! What the kernel knows about this process and its finished children.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, Receiver};

use procfs_core::FromRead;
use procfs_core::process::{Io, Status};
use rustix::process::{self, Pid, WaitId, WaitIdOptions};
use rustix::time::{ClockId, clock_gettime};

const MAXRSS_UNIT: u64 = if cfg!(target_os = "macos") { 1 } else { 1024 };

fn usage(who: libc::c_int) -> libc::rusage {
    // SAFETY: `rusage` is plain numbers, and getrusage only fills it in.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage
    }
}

fn exact_peak_rss() -> Option<u64> {
    Some(Status::from_file("/proc/self/status").ok()?.vmhwm? * 1024)
}

/// Whether [`peak_rss`] starts from the memory of the process that started this one.
pub fn inherits_peak_rss() -> bool {
    exact_peak_rss().is_none()
}

/// This process's own peak.
pub fn peak_rss() -> u64 {
    exact_peak_rss().unwrap_or_else(|| usage(libc::RUSAGE_SELF).ru_maxrss as u64 * MAXRSS_UNIT)
}

/// Seconds of CPU used by this process and the children that it has waited for.
pub fn cpu_seconds() -> f64 {
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN]
        .map(usage)
        .iter()
        .map(|used| seconds(used.ru_utime) + seconds(used.ru_stime))
        .sum()
}

/// Seconds of CPU used by this thread.
pub fn thread_cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// Bytes read by this process and the children that it has waited for.
pub fn bytes_read() -> Option<u64> {
    Some(Io::from_file("/proc/self/io").ok()?.rchar)
}

/// Makes the command end when the thread that starts it does, however that ends.
///
/// It also makes `spawn` fork. A forked child starts its peak RSS from our few private pages,
/// where one from `posix_spawn` would inherit our whole peak.
pub fn tie_to_parent(command: &mut Command) -> &mut Command {
    // SAFETY: prctl is async-signal-safe, and nothing else runs between fork and exec.
    unsafe {
        command.pre_exec(|| {
            #[cfg(target_os = "linux")]
            let _ = process::set_parent_process_death_signal(Some(process::Signal::KILL));
            Ok(())
        })
    }
}

/// Gives the command the same addresses in every run. Which pages of its code get mapped depends on them, and moves RSS by 5%.
pub fn fix_addresses(command: &mut Command) -> &mut Command {
    // SAFETY: personality is async-signal-safe. Where it is not allowed, RSS is only noisier.
    unsafe {
        command.pre_exec(|| {
            #[cfg(target_os = "linux")]
            libc::personality(libc::ADDR_NO_RANDOMIZE as libc::c_ulong);
            Ok(())
        })
    }
}

/// Makes this process the parent of descendants whose own parent ends, so that none can leave its tree.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = process::set_child_subreaper(Some(process::getpid()));
}

/// A channel that hears when the child has ended. Its status is left for its owner to collect.
pub fn exit_of(child: &Child) -> Receiver<()> {
    let ((ended, exit), id) = (mpsc::channel(), WaitId::Pid(Pid::from_child(child)));
    std::thread::spawn(move || {
        let _ = process::waitid(id, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        ended.send(())
    });
    exit
}

/// A path that runs this program again, even after a rebuild has replaced its file.
pub fn own_program() -> PathBuf {
    let as_called = std::env::args_os().next().and_then(|name| which::which(name).ok());
    let paths = [std::env::current_exe().ok(), Some("/proc/self/exe".into()), as_called];
    paths.into_iter().flatten().find(|program| program.exists()).unwrap_or_default()
}

/// Waits for the child, and returns its status and the peak RSS of the largest process in its tree.
pub fn wait_with_peak(child: Child) -> io::Result<(ExitStatus, u64)> {
    let mut status = 0;
    // SAFETY: `rusage` is plain numbers; wait4 fills in it and `status`, for a child that we own.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        if libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage) < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok((ExitStatus::from_raw(status), usage.ru_maxrss as u64 * MAXRSS_UNIT))
    }
}
