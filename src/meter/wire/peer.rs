//! Who is at the other end of a loopback connection.

use std::net::{SocketAddr, TcpStream};

use procfs_core::net::{TcpNetEntries, TcpNetEntry};
use procfs_core::{ExplicitSystemInfo, FromReadSI};

/// Whether the peer's socket belongs to the user that we run as. Only Linux tells.
pub fn is_own_user(stream: &TcpStream) -> bool {
    let (Ok(ours), Ok(theirs)) = (stream.local_addr(), stream.peer_addr()) else { return false };
    socket("/proc", theirs, ours).is_some_and(|socket| socket.uid == rustix::process::geteuid().as_raw())
}

/// A socket in the network that `folder`, which is `/proc` or a process's folder there, shows.
pub fn socket(folder: &str, local: SocketAddr, remote: SocketAddr) -> Option<TcpNetEntry> {
    // The tables are read in pieces, and so can miss a socket while others come and go.
    ["tcp", "tcp6"].repeat(3).into_iter().find_map(|table| find(&format!("{folder}/net/{table}"), local, remote))
}

fn find(table: &str, local: SocketAddr, remote: SocketAddr) -> Option<TcpNetEntry> {
    let is_little_endian = cfg!(target_endian = "little");
    let system = ExplicitSystemInfo { boot_time_secs: 0, ticks_per_second: 0, page_size: 0, is_little_endian };
    // Java reaches an IPv4 address through an IPv6 socket.
    let canonical = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    let TcpNetEntries(sockets) = TcpNetEntries::from_file(table, &system).ok()?;
    // A socket that its process has closed has no inode, and shows as root's.
    let mut open = sockets.into_iter().filter(|socket| socket.inode != 0);
    open.find(|socket| (canonical(socket.local_address), canonical(socket.remote_address)) == (local, remote))
}
