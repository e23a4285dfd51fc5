//! Makes the namespaces, and puts a command into them.

use std::ffi::{c_int, c_void};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;
use std::ptr::null_mut;
use std::sync::{Arc, mpsc};
use std::thread;

use rustix::process::{self, Pid, WaitOptions};
use rustix::thread::{CapabilitySet, capabilities, move_into_link_name_space};

/// In the order of entering: the user namespace gives the right to enter the others.
const KINDS: [&str; 3] = ["user", "net", "mnt"];
const STACK_BYTES: usize = 512 * 1024;

/// They last as long as these files are open, or a process is inside.
pub struct Namespaces(Vec<File>);

impl Namespaces {
    /// Makes new namespaces, and runs `set_up` inside with every capability. What it opens stays open here.
    pub fn create<T: Send>(set_up: impl FnOnce() -> T + Send) -> io::Result<(Namespaces, T)> {
        let ((tell_id, id), (tell_mapped, mapped)) = (mpsc::channel(), mpsc::channel());
        thread::scope(|scope| {
            let inside = scope.spawn(move || {
                in_new_namespaces(move || {
                    let _ = tell_id.send(fs::read_link("/proc/self")?);
                    mapped.recv().map_err(io::Error::other).flatten()?;
                    let files = KINDS.iter().map(|kind| File::open(format!("/proc/self/ns/{kind}")));
                    Ok((Namespaces(files.collect::<io::Result<_>>()?), set_up()))
                })
            });
            if let Ok(id) = id.recv() {
                let _ = tell_mapped.send(keep_ids(&Path::new("/proc").join(id)));
            }
            inside.join().expect("a panic inside is caught").flatten()
        })
    }

    pub fn enclose(self: Arc<Self>, command: &mut Command) {
        let enter = move || {
            // Entering a mount namespace moves a process to its root.
            let mut folder = [0; libc::PATH_MAX as usize];
            // SAFETY: getcwd writes at most the given length.
            if unsafe { libc::getcwd(folder.as_mut_ptr(), folder.len()) }.is_null() {
                return Err(io::Error::last_os_error());
            }
            self.0.iter().try_for_each(|namespace| move_into_link_name_space(namespace.as_fd(), None))?;
            // SAFETY: getcwd ended the path with a zero.
            Ok(process::chdir(unsafe { std::ffi::CStr::from_ptr(folder.as_ptr()) })?)
        };
        // SAFETY: `enter` makes only system calls, and does not allocate.
        unsafe { command.pre_exec(enter) };
    }
}

/// Runs `work` in a process that shares our memory and files, while this thread waits.
///
/// A thread cannot enter a user namespace. The process takes this thread's place, so unlike a fork it may allocate.
fn in_new_namespaces<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    extern "C" fn run(job: *mut c_void) -> c_int {
        // SAFETY: this is the `job` below, whose owner is suspended until this process ends.
        unsafe { (*job.cast::<&mut dyn FnMut()>())() };
        0
    }
    const FLAGS: c_int = libc::CLONE_VM
        | libc::CLONE_VFORK
        | libc::CLONE_FILES
        | libc::CLONE_NEWUSER
        | libc::CLONE_NEWNET
        | libc::CLONE_NEWNS
        | libc::SIGCHLD;
    let (mut work, mut result) = (Some(work), None);
    let mut job: &mut dyn FnMut() =
        &mut || result = work.take().and_then(|work| catch_unwind(AssertUnwindSafe(work)).ok());
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
    // SAFETY: CLONE_VFORK suspends this thread, so the process alone uses its thread-locals, `job` and `stack`.
    // With signals blocked, none of our handlers runs there. The thread ends afterwards, so they stay blocked.
    let id = unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, null_mut());
        libc::clone(run, stack.spare_capacity_mut().as_mut_ptr_range().end.cast(), FLAGS, (&raw mut job).cast())
    };
    if id < 0 {
        return Err(io::Error::last_os_error());
    }
    let _ = process::waitpid(Pid::from_raw(id), WaitOptions::empty());
    result.ok_or_else(|| io::Error::other("its set-up ended early"))
}

/// Maps our user and group to themselves. Root maps all others too, or it would lose its rights over their files.
fn keep_ids(process: &Path) -> io::Result<()> {
    let may_map_all = capabilities(None)?.effective.contains(CapabilitySet::SETUID | CapabilitySet::SETGID);
    if !may_map_all {
        fs::write(process.join("setgroups"), "deny")?;
    }
    for (file, own) in [("uid_map", process::geteuid().as_raw()), ("gid_map", process::getegid().as_raw())] {
        let to_itself = |range: &str| {
            let mut fields = range.split_whitespace();
            Some(format!("{0} {0} {1}\n", fields.next()?, fields.nth(1)?))
        };
        let map = match may_map_all {
            true => fs::read_to_string(Path::new("/proc/self").join(file))?.lines().filter_map(to_itself).collect(),
            false => format!("{own} {own} 1\n"),
        };
        fs::write(process.join(file), map)?;
    }
    Ok(())
}

/// Why the kernel may have refused, and how to allow it.
pub fn likely_cause(error: &io::Error) -> &'static str {
    let is = |setting: &str, value: &str| {
        fs::read_to_string(Path::new("/proc/sys").join(setting)).is_ok_and(|text| text.trim() == value)
    };
    let has_filter = fs::read_to_string("/proc/self/status").is_ok_and(|status| status.contains("Seccomp:\t2"));
    if error.raw_os_error() == Some(libc::ENOSPC) {
        "the sysctl user.max_user_namespaces, user.max_net_namespaces or user.max_mnt_namespaces is 0 or used up"
    } else if has_filter {
        "a seccomp filter is on, and Docker's default profile forbids them: run the container with \
         --security-opt seccomp=unconfined --security-opt apparmor=unconfined"
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor forbids them, as it does from Ubuntu 24.04 on: allow them with \
         sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "allow them with sudo sysctl kernel.unprivileged_userns_clone=1"
    } else {
        "it needs Linux 5.2 or later with user namespaces, outside a chroot, and no security policy that forbids them"
    }
}
