//! Who is at the other end of a loopback connection.

use std::net::{SocketAddr, TcpStream};

use procfs_core::net::TcpNetEntries;
use procfs_core::{ExplicitSystemInfo, FromReadSI};

/// Whether the peer's socket belongs to the user that we run as. Only Linux tells.
pub fn is_own_user(stream: &TcpStream) -> bool {
    let (Ok(ours), Ok(theirs)) = (stream.local_addr(), stream.peer_addr()) else { return false };
    // The tables are read in pieces, and so can miss a socket while others come and go.
    let owner = ["/proc/net/tcp", "/proc/net/tcp6"].repeat(3).into_iter().find_map(|table| owner(table, theirs, ours));
    owner == Some(rustix::process::geteuid().as_raw())
}

fn owner(table: &str, local: SocketAddr, remote: SocketAddr) -> Option<u32> {
    let is_little_endian = cfg!(target_endian = "little");
    let system = ExplicitSystemInfo { boot_time_secs: 0, ticks_per_second: 0, page_size: 0, is_little_endian };
    // Java reaches an IPv4 address through an IPv6 socket.
    let canonical = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    let TcpNetEntries(sockets) = TcpNetEntries::from_file(table, &system).ok()?;
    // A socket that its process has closed has no inode, and shows as root's.
    let mut open = sockets.into_iter().filter(|socket| socket.inode != 0);
    let found =
        open.find(|socket| (canonical(socket.local_address), canonical(socket.remote_address)) == (local, remote));
    Some(found?.uid)
}
