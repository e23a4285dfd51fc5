//! The network inside. Every address is local there, so a connection finds a listener of ours or is refused at once.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Mutex, PoisonError};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, ipproto, sockopt};

/// The index of the loopback interface in every namespace.
const LO: u32 = 1;

fn socket(family: AddressFamily, kind: SocketType, protocol: Option<Protocol>) -> Result<OwnedFd, Errno> {
    net::socket_with(family, kind, SocketFlags::CLOEXEC, protocol)
}

/// Brings the network up. A kernel may lack IPv6, so only IPv4 has to work.
pub fn start() -> io::Result<Refusals> {
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    // An `ifinfomsg`: ip link set lo up.
    configure(libc::RTM_NEWLINK, 0, &[&[0; 4], &LO.to_ne_bytes(), &up, &up])?;
    let start_family = |family: AddressFamily, ip_header| -> io::Result<_> {
        // An `rtmsg` and one attribute: ip route add local default dev lo.
        let (table, scope) = (libc::RT_TABLE_LOCAL, libc::RT_SCOPE_HOST);
        let route = [family.as_raw() as u8, 0, 0, 0, table, libc::RTPROT_STATIC, scope, libc::RTN_LOCAL, 0, 0, 0, 0];
        let body: [&[u8]; _] = [&route, &8u16.to_ne_bytes(), &libc::RTA_OIF.to_ne_bytes(), &LO.to_ne_bytes()];
        configure(libc::RTM_NEWROUTE, libc::NLM_F_CREATE, &body)?;
        Ok((capture_refusals(family, ip_header)?, ip_header as usize))
    };
    // A raw socket shows the IPv4 header, but not IPv6's.
    let mut captures = vec![start_family(AddressFamily::INET, 20)?];
    captures.extend(start_family(AddressFamily::INET6, 0));
    Ok(Refusals { captures, seen: Mutex::default() })
}

/// Sends one netlink request, and waits for its answer.
fn configure(kind: u16, flags: i32, body: &[&[u8]]) -> io::Result<()> {
    const HEADER: usize = size_of::<libc::nlmsghdr>();
    let (body, flags) = (body.concat(), (libc::NLM_F_REQUEST | libc::NLM_F_ACK | flags) as u16);
    let length = (HEADER + body.len()) as u32;
    let request = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body].concat();
    let kernel = socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    net::send(&kernel, &request, SendFlags::empty())?;
    let mut answer = [0; HEADER + 4];
    net::recv(&kernel, &mut answer, RecvFlags::empty())?;
    match i32::from_ne_bytes(*answer.last_chunk().expect("it is longer")) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}

/// None for an IPv6 address where IPv6 is off.
pub fn listen(address: SocketAddr) -> io::Result<Option<TcpListener>> {
    let bind = || {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let listener = socket(family, SocketType::STREAM, None)?;
        if address.is_ipv6() {
            sockopt::set_ipv6_freebind(&listener, true)?;
        }
        net::bind(&listener, &address)?;
        net::listen(&listener, libc::SOMAXCONN).map(|()| listener)
    };
    match bind() {
        Err(Errno::AFNOSUPPORT) if address.is_ipv6() => Ok(None),
        listener => Ok(Some(listener?.into())),
    }
}

/// A socket that receives the resets with which connections are refused: RST and ACK, with sequence number 0.
fn capture_refusals(family: AddressFamily, ip_header: u32) -> io::Result<OwnedFd> {
    use libc::{BPF_ABS, BPF_B, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    const SEQUENCE_AT: u32 = 4;
    const FLAGS_AT: u32 = 13;
    const RST_ACK: u32 = 0x14;
    let step =
        |code: u32, k, skip_unless_equal| libc::sock_filter { code: code as u16, jt: 0, jf: skip_unless_equal, k };
    let mut steps = [
        step(BPF_LD | BPF_B | BPF_ABS, ip_header + FLAGS_AT, 0),
        step(BPF_JMP | BPF_JEQ, RST_ACK, 3),
        step(BPF_LD | BPF_W | BPF_ABS, ip_header + SEQUENCE_AT, 0),
        step(BPF_JMP | BPF_JEQ, 0, 1),
        step(BPF_RET, u32::MAX, 0),
        step(BPF_RET, 0, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let capture = socket(family, SocketType::RAW, Some(ipproto::TCP))?;
    let (value, length) = ((&raw const filter).cast(), size_of_val(&filter) as libc::socklen_t);
    // SAFETY: the option takes a `sock_fprog`, and the kernel copies its steps.
    match unsafe { libc::setsockopt(capture.as_raw_fd(), libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, value, length) } {
        0 => Ok(capture),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The connections that were refused inside. The kernel keeps the first few hundred.
pub struct Refusals {
    /// Each with the length of the IP header that it shows.
    captures: Vec<(OwnedFd, usize)>,
    seen: Mutex<Vec<SocketAddr>>,
}

impl Refusals {
    pub fn read(&self) -> Vec<SocketAddr> {
        let (mut seen, mut packet) = (self.seen.lock().unwrap_or_else(PoisonError::into_inner), [0; 64]);
        for (capture, tcp) in &self.captures {
            while let Ok((.., Some(sender))) = net::recvfrom(capture, &mut packet, RecvFlags::DONTWAIT) {
                let port = u16::from_be_bytes([packet[*tcp], packet[tcp + 1]]);
                seen.extend(SocketAddr::try_from(sender).map(|sender| SocketAddr::new(sender.ip(), port)));
            }
        }
        seen.clone()
    }
}
