//! What the kernel knows about this process and its finished children.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, Receiver};

/// The value of `name: value` in a file under `/proc`.
pub(super) fn proc_field(path: &str, name: &str) -> Option<String> {
    field(&std::fs::read_to_string(path).ok()?, name).map(str::to_owned)
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
}

/// The bytes of `name: 123 kB`.
pub(super) fn kilobytes(text: &str, name: &str) -> Option<u64> {
    Some(field(text, name)?.strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// The parent's id, from the start of a process's `stat` file.
pub(super) fn parent_in(stat: &[u8]) -> Option<u32> {
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split(' ').nth(2)?.parse().ok()
}

/// This process's own peak. `getrusage` would report the parent's, if that was larger.
pub fn peak_rss() -> Option<u64> {
    kilobytes(&std::fs::read_to_string("/proc/self/status").ok()?, "VmHWM")
}

/// Seconds of CPU used by this process and the children that it has waited for.
pub fn cpu_seconds() -> f64 {
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let used = |who| {
        // SAFETY: `rusage` is plain numbers, and getrusage only fills it in.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(who, &mut usage);
            usage
        };
        seconds(usage.ru_utime) + seconds(usage.ru_stime)
    };
    used(libc::RUSAGE_SELF) + used(libc::RUSAGE_CHILDREN)
}

/// Seconds of CPU used by this thread.
pub fn thread_cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: clock_gettime only fills in `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// Bytes read by this process and the children that it has waited for.
pub fn bytes_read() -> Option<u64> {
    proc_field("/proc/self/io", "rchar")?.parse().ok()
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
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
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
    // SAFETY: this only sets a flag of the calling process.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
    }
}

/// A channel that hears when the child has ended. Its status is left for its owner to collect.
pub fn exit_of(child: &Child) -> Receiver<()> {
    let ((ended, exit), id) = (mpsc::channel(), child.id());
    std::thread::spawn(move || {
        // SAFETY: `siginfo_t` is plain numbers, and waitid only fills it in.
        unsafe { libc::waitid(libc::P_PID, id, &mut std::mem::zeroed(), libc::WEXITED | libc::WNOWAIT) };
        ended.send(())
    });
    exit
}

/// A path that runs this program again, even after a rebuild has replaced its file.
pub fn own_program() -> PathBuf {
    std::env::current_exe().ok().filter(|program| program.exists()).unwrap_or_else(|| "/proc/self/exe".into())
}

/// Waits for the child, and returns its status and the peak RSS of the largest process in its tree.
pub fn wait_with_peak(child: Child) -> io::Result<(ExitStatus, u64)> {
    const MAXRSS_UNIT: u64 = if cfg!(target_os = "macos") { 1 } else { 1024 };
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
