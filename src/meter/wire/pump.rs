//! Carries one session's bytes both ways.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::link::Link;
use super::protocol::{Outbox, Session};

const READ_BYTES: usize = 64 * 1024;
/// A side is not read while this much of what it sent still waits.
const MOST_WAITING_BYTES: usize = 256 * 1024;

pub struct Pump {
    pub round_trips: u64,
    pub bytes: u64,
    client: Link,
    session: Session,
    latency: Duration,
    started: Instant,
    out: Outbox,
    /// Whether the client has sent something that has had no answer.
    has_asked: bool,
}

impl Pump {
    /// The decoder's times count from `started`.
    pub fn new(client: Link, session: Session, latency: Duration, started: Instant) -> Pump {
        // The relay's log-in costs what the client's own would have.
        let (round_trips, bytes) = (session.server.socket.round_trips, session.server.socket.bytes);
        std::thread::sleep(latency * round_trips as u32);
        Pump { round_trips, bytes, client, session, latency, started, out: Outbox::default(), has_asked: false }
    }

    /// Runs until either side has gone.
    pub fn run(&mut self) {
        let has_shared_state =
            self.session.decoder.is_some() || self.client.is_encrypted() || self.session.server.is_encrypted();
        // A failure closes the client's connection, and the client reports that.
        let _ = if has_shared_state { self.carry_by_polling() } else { self.carry_on_two_threads() };
        self.session.decoder.iter_mut().for_each(|decoder| decoder.end(self.started.elapsed()));
    }

    /// For timed trials, since a thread that blocks on each side takes half the CPU time that polling does.
    fn carry_on_two_threads(&mut self) -> io::Result<()> {
        let (client, server) = (&*self.client.socket.stream, &*self.session.server.socket.stream);
        server.set_read_timeout(None)?;
        let (has_asked, guard) = (AtomicBool::new(false), &mut self.session.guard);
        let (mut sent, mut received) = (0, 0);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                received = copy(server, client, |bytes, mut client| {
                    if has_asked.swap(false, SeqCst) {
                        self.round_trips += 1;
                        std::thread::sleep(self.latency);
                    }
                    client.write_all(bytes)
                });
            });
            sent = copy(client, server, |bytes, mut server| {
                has_asked.store(true, SeqCst);
                server.write_all(guard.as_mut().map(|guard| guard.client_sent(bytes)).as_deref().unwrap_or(bytes))
            });
        });
        self.bytes += sent + received;
        Ok(())
    }

    fn carry_by_polling(&mut self) -> io::Result<()> {
        self.client.socket.stream.set_nonblocking(true)?;
        self.session.server.socket.stream.set_nonblocking(true)?;
        let mut buffer = vec![0; READ_BYTES];
        let (mut has_client, mut has_server) = (true, true);
        loop {
            let mut decoder = self.session.decoder.iter_mut();
            let lingers = !has_client && decoder.any(|decoder| decoder.lingers(self.started.elapsed(), &mut self.out));
            self.session.decoder.iter_mut().for_each(|decoder| decoder.hold_calls(self.client.socket.stream.as_fd()));
            // What a side said before it went can still be read.
            let for_server = send(&mut self.session.server, &mut self.out.to_server);
            let for_client = send(&mut self.client, &mut self.out.to_client);
            if !has_server && !for_client || !has_client && !for_server && !lingers {
                return Ok(());
            }
            let backlog = self.session.decoder.as_ref().map_or(0, |decoder| decoder.backlog());
            let reads_client = has_client && has_server && self.out.to_server.len() + backlog < MOST_WAITING_BYTES;
            let reads_server = has_server && self.out.to_client.len() < MOST_WAITING_BYTES;
            let [client_spoke, server_spoke] =
                wait([(&self.client, reads_client, for_client), (&self.session.server, reads_server, for_server)])?;
            if client_spoke {
                match receive(&mut self.client, &mut buffer) {
                    Some(bytes) => self.client_sent(bytes),
                    None => has_client = false,
                }
            }
            if server_spoke {
                match receive(&mut self.session.server, &mut buffer) {
                    Some(bytes) => self.server_sent(bytes),
                    None => has_server = false,
                }
            }
        }
    }

    fn client_sent(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        self.has_asked |= !bytes.is_empty();
        let guarded = self.session.guard.as_mut().map(|guard| guard.client_sent(bytes));
        let bytes = guarded.as_deref().unwrap_or(bytes);
        match &mut self.session.decoder {
            Some(decoder) => decoder.client_sent(bytes, self.started.elapsed(), &mut self.out),
            None => self.out.to_server.extend(bytes),
        }
    }

    fn server_sent(&mut self, bytes: &[u8]) {
        let before = self.out.to_client.len();
        match &mut self.session.decoder {
            Some(decoder) => decoder.server_sent(bytes, self.started.elapsed(), &mut self.out),
            None => self.out.to_client.extend(bytes),
        }
        let passed_on = self.out.to_client.len() - before;
        self.bytes += passed_on as u64;
        // The start of an answer pays the whole round trip. The rest streams behind it, as on a real link.
        if passed_on > 0 && std::mem::take(&mut self.has_asked) {
            self.round_trips += 1;
            std::thread::sleep(self.latency);
        }
    }
}

/// Gives `pass_on` all that is read, then hangs up on the other side. Returns the number of bytes.
fn copy(mut from: &TcpStream, to: &TcpStream, mut pass_on: impl FnMut(&[u8], &TcpStream) -> io::Result<()>) -> u64 {
    let (mut buffer, mut total) = (vec![0; READ_BYTES], 0);
    loop {
        match from.read(&mut buffer) {
            Ok(count @ 1..) if pass_on(&buffer[..count], to).is_ok() => total += count as u64,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            _ => break,
        }
    }
    let _ = to.shutdown(Shutdown::Both);
    total
}

/// Sends what the socket takes now, and returns whether some is left. What is meant for a side that has gone is dropped.
fn send(link: &mut Link, waiting: &mut VecDeque<u8>) -> bool {
    let mut sent = link.flush();
    while sent.is_ok() && !waiting.is_empty() {
        sent = link.write(waiting.as_slices().0).map(|count| drop(waiting.drain(..count)));
    }
    match sent {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => true,
        sent => {
            waiting.clear();
            sent.is_ok() && link.has_unsent()
        }
    }
}

/// None if that side has gone.
fn receive<'a>(link: &mut Link, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    match link.read(buffer) {
        Ok(count @ 1..) => Some(&buffer[..count]),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Some(&[]),
        _ => None,
    }
}

/// Each side comes with whether to read it and whether to write to it. Returns which can be read.
fn wait(sides: [(&Link, bool, bool); 2]) -> io::Result<[bool; 2]> {
    let mut polled = sides.map(|(link, reads, writes)| {
        let flag = |is_wanted, flag| if is_wanted { flag } else { PollFlags::empty() };
        PollFd::new(&*link.socket.stream, flag(reads, PollFlags::IN) | flag(writes, PollFlags::OUT))
    });
    let unread = sides.map(|(link, reads, _)| reads && link.has_unread());
    // A socket that has hung up would end every wait at once, even if nothing is asked of it.
    let wanted = match sides.map(|(_, reads, writes)| reads || writes) {
        [false, _] => 1..2,
        [_, false] => 0..1,
        _ => 0..2,
    };
    let no_time = unread.contains(&true).then(Timespec::default);
    rustix::io::retry_on_intr(|| poll(&mut polled[wanted.clone()], no_time.as_ref()))?;
    Ok([0, 1].map(|at| unread[at] || sides[at].1 && !(polled[at].revents() - PollFlags::OUT).is_empty()))
}
