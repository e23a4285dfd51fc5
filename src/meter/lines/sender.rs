//! Finds the process and thread at the other end of a connection, from `/proc`.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use procfs_core::FromRead;
use procfs_core::net::{UnixNetEntries, UnixState};

use crate::meter::wire::peer;

/// How long a client gets from sending a statement to waiting for its answer.
const LONGEST_WAIT: Duration = Duration::from_millis(300);

/// The client's end of a connection.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum End {
    /// Its own address, and ours.
    Tcp(SocketAddr, SocketAddr),
    /// A Unix socket tells only the process that connected it.
    Unix(u32),
}

impl End {
    pub fn of(ours: BorrowedFd) -> Option<End> {
        let addresses = rustix::net::getpeername(ours).ok().flatten().zip(rustix::net::getsockname(ours).ok());
        let tcp = addresses.and_then(|(theirs, ours)| Some(End::Tcp(theirs.try_into().ok()?, ours.try_into().ok()?)));
        #[cfg(target_os = "linux")]
        let tcp =
            tcp.or_else(|| Some(End::Unix(rustix::net::sockopt::socket_peercred(ours).ok()?.pid.as_raw_pid() as u32)));
        tcp
    }

    /// The inodes of the sockets that may be this end, if it is in the network of one of these processes.
    pub fn inodes(&self, pids: &[u32]) -> Vec<u64> {
        match *self {
            End::Tcp(theirs, ours) => {
                let mut with_sockets = pids.iter().rev().filter(|&&pid| !sockets(pid).is_empty());
                with_sockets
                    .find_map(|pid| peer::socket(&format!("/proc/{pid}"), theirs, ours))
                    .map(|socket| socket.inode)
                    .into_iter()
                    .collect()
            }
            End::Unix(pid) => {
                let all =
                    UnixNetEntries::from_file(format!("/proc/{pid}/net/unix")).map(|all| all.0).unwrap_or_default();
                let own = sockets(pid);
                let connected =
                    all.iter().filter(|socket| socket.state == UnixState::CONNECTED).map(|socket| socket.inode);
                connected.filter(|inode| own.iter().any(|(_, own)| own == inode)).collect()
            }
        }
    }
}

pub struct Sender {
    pub process: u32,
    pub thread: Option<u32>,
    /// The descriptors that may be the connection's.
    pub sockets: Vec<u64>,
}

fn numbers_in(folder: &str) -> Vec<u64> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// Each descriptor that is a socket, with its inode.
fn sockets(pid: u32) -> Vec<(u64, u64)> {
    let inode = |fd: u64| {
        let target = fs::read_link(format!("/proc/{pid}/fd/{fd}")).ok()?;
        Some((fd, target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()?))
    };
    numbers_in(&format!("/proc/{pid}/fd")).into_iter().filter_map(inode).collect()
}

/// Waits until a thread of one of these processes is blocked on one of these sockets. It cannot move on from there.
pub fn find(pids: &[u32], inodes: &[u64]) -> Option<Sender> {
    let holder = |&process: &u32| {
        let sockets = sockets(process).into_iter().filter(|(_, inode)| inodes.contains(inode));
        Some(Sender { process, thread: None, sockets: sockets.map(|(fd, _)| fd).collect() })
            .filter(|found| !found.sockets.is_empty())
    };
    let mut holders: Vec<_> = pids.iter().filter_map(holder).collect();
    let deadline = Instant::now() + LONGEST_WAIT;
    while !holders.is_empty() && Instant::now() < deadline {
        let mut waiting = Vec::new();
        for (at, Sender { process, sockets, .. }) in holders.iter().enumerate() {
            for thread in numbers_in(&format!("/proc/{process}/task")) {
                let Ok(call) = fs::read_to_string(format!("/proc/{process}/task/{thread}/syscall")) else { continue };
                waiting.extend(waits_on(*process, &call, sockets).unwrap_or(false).then_some((at, thread as u32)));
            }
        }
        match waiting[..] {
            [(at, thread)] => return Some(Sender { thread: Some(thread), ..holders.swap_remove(at) }),
            [] if fs::read(format!("/proc/{}/syscall", holders[0].process)).is_ok() => {
                std::thread::sleep(Duration::from_micros(100))
            }
            _ => break,
        }
    }
    holders.pop().filter(|_| holders.is_empty())
}

/// Whether a system call, as `/proc` shows it, waits on one of these descriptors.
#[cfg(target_os = "linux")]
fn waits_on(pid: u32, call: &str, sockets: &[u64]) -> Option<bool> {
    #[cfg(not(target_arch = "x86_64"))]
    use libc::{SYS_epoll_pwait as SYS_epoll_wait, SYS_ppoll as SYS_poll, SYS_pselect6 as SYS_select};
    use libc::{SYS_epoll_pwait, SYS_ppoll, SYS_pselect6, SYS_read, SYS_recvfrom, SYS_recvmsg, SYS_sendto, SYS_write};
    #[cfg(target_arch = "x86_64")]
    use libc::{SYS_epoll_wait, SYS_poll, SYS_select};

    let mut words = call.split_whitespace();
    let number: libc::c_long = words.next()?.parse().ok()?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (first, second) = (argument()?, argument()?);
    let memory = |address: u64, length: u64| {
        let mut bytes = vec![0; length.min(8192) as usize];
        File::open(format!("/proc/{pid}/mem")).ok()?.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    };
    if [SYS_read, SYS_recvfrom, SYS_recvmsg, SYS_write, SYS_sendto].contains(&number) {
        Some(sockets.contains(&first))
    } else if [SYS_poll, SYS_ppoll].contains(&number) {
        let polled = memory(first, second.saturating_mul(8))?;
        Some(polled.chunks(8).any(|entry| sockets.iter().any(|&fd| entry[..4] == (fd as i32).to_ne_bytes())))
    } else if [SYS_select, SYS_pselect6].contains(&number) {
        let set = memory(second, first.div_ceil(8))?;
        Some(sockets.iter().any(|fd| set.get(*fd as usize / 8).is_some_and(|byte| byte >> (fd % 8) & 1 == 1)))
    } else if [SYS_epoll_wait, SYS_epoll_pwait].contains(&number) {
        let watched = fs::read_to_string(format!("/proc/{pid}/fdinfo/{first}")).ok()?;
        let descriptor = |line: &str| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok();
        Some(watched.lines().filter_map(descriptor).any(|fd| sockets.contains(&fd)))
    } else {
        None
    }
}

#[cfg(not(target_os = "linux"))]
fn waits_on(_: u32, _: &str, _: &[u64]) -> Option<bool> {
    None
}

/// SIGURG does nothing to a process that has no hook.
pub fn signal(process: u32, thread: u32) {
    #[cfg(target_os = "linux")]
    // SAFETY: tgkill takes only numbers.
    unsafe {
        libc::syscall(libc::SYS_tgkill, process, thread, libc::SIGURG)
    };
}
