//! A relay between any client and its server. It counts round trips and bytes, and can delay each answer.

use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, FdFlags};

use super::link::Link;
use super::protocol::Protocol;
use super::pump::Pump;

/// How long sessions get to end by themselves once the trial has.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub sessions: u64,
    pub round_trips: u64,
    pub bytes: u64,
}

pub struct Relay {
    shared: Arc<Shared>,
    /// A byte on this stops the acceptor.
    stop: UnixStream,
    acceptor: Option<JoinHandle<()>>,
}

struct Shared {
    protocol: Box<dyn Protocol>,
    latency: Duration,
    started: Instant,
    traffic: Mutex<Traffic>,
    sockets: Mutex<Vec<Weak<TcpStream>>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Relay {
    /// `listeners` are listening TCP or Unix sockets. The decoders' times count from `started`.
    pub fn start(
        listeners: Vec<OwnedFd>,
        protocol: Box<dyn Protocol>,
        latency: Duration,
        started: Instant,
    ) -> io::Result<Relay> {
        listeners.iter().try_for_each(|listener| rustix::io::ioctl_fionbio(listener, true))?;
        let (stop, stopped) = UnixStream::pair()?;
        let shared =
            Arc::new(Shared { protocol, latency, started, traffic: Mutex::default(), sockets: Mutex::default() });
        let for_acceptor = shared.clone();
        let acceptor = thread::spawn(move || for_acceptor.accept(&listeners, &stopped));
        Ok(Relay { shared, stop, acceptor: Some(acceptor) })
    }

    /// Waits for the sessions to end, and ends those that do not.
    pub fn finish(self) -> Traffic {
        let shared = self.shared.clone();
        drop(self);
        *locked(&shared.traffic)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let (Ok(()), Some(acceptor)) = (self.stop.write_all(&[0]), self.acceptor.take()) {
            let _ = acceptor.join();
        }
    }
}

impl Shared {
    fn accept(&self, listeners: &[OwnedFd], stopped: &UnixStream) {
        let sockets = listeners.iter().map(AsFd::as_fd).chain([stopped.as_fd()]);
        let mut polled: Vec<_> = sockets.map(|socket| PollFd::from_borrowed_fd(socket, PollFlags::IN)).collect();
        thread::scope(|scope| {
            while rustix::io::retry_on_intr(|| poll(&mut polled, None)).is_ok()
                && polled[listeners.len()].revents().is_empty()
            {
                for accepted in listeners.iter().map(rustix::net::accept) {
                    match accepted {
                        Ok(client) => {
                            let client = Link::new(client);
                            self.register(&client);
                            // A failure closes the client's connection, and the client reports that.
                            scope.spawn(move || _ = self.serve(client));
                        }
                        Err(Errno::AGAIN) => {}
                        // Out of descriptors, most likely, until a session ends.
                        Err(_) => thread::sleep(Duration::from_millis(10)),
                    }
                }
            }
            self.end_sessions();
        });
    }

    fn register(&self, link: &Link) {
        let mut sockets = locked(&self.sockets);
        sockets.retain(|socket| socket.strong_count() > 0);
        sockets.push(Arc::downgrade(&link.socket.stream));
    }

    fn serve(&self, mut client: Link) -> io::Result<()> {
        rustix::io::fcntl_setfd(&*client.socket.stream, FdFlags::CLOEXEC)?;
        // On some systems it takes after its listener.
        client.socket.stream.set_nonblocking(false)?;
        let Some(session) = self.protocol.open(&mut client)? else { return Ok(()) };
        self.register(&session.server);
        let mut pump = Pump::new(client, session, self.latency, self.started);
        pump.run();
        let mut traffic = locked(&self.traffic);
        traffic.sessions += 1;
        traffic.round_trips += pump.round_trips;
        traffic.bytes += pump.bytes;
        Ok(())
    }

    fn end_sessions(&self) {
        let deadline = Instant::now() + GRACE;
        while locked(&self.sockets).iter().any(|socket| socket.strong_count() > 0) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
        locked(&self.sockets).iter().filter_map(Weak::upgrade).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }
}
