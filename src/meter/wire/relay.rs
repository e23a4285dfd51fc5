//! A loopback relay between any client and its server. It counts round trips and bytes, and can delay each answer.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rowgauge_io::db::url::Endpoint;

/// A query that the relay sends on a client's session, just before the client's COM_QUIT.
#[derive(Clone, Copy)]
pub struct QueryBeforeQuit {
    pub quit_packet: &'static [u8],
    /// Makes the query's packet, given the start of the client's handshake.
    pub query_packet: fn(&[u8]) -> Vec<u8>,
}

#[derive(Default)]
pub struct Traffic {
    pub round_trips: AtomicU64,
    pub bytes: AtomicU64,
    /// For each connection, the server's reply to that query, if the client sent COM_QUIT.
    pub status_replies: Mutex<Vec<Option<Vec<u8>>>>,
}

pub struct Relay {
    pub address: SocketAddr,
    traffic: Arc<Traffic>,
    closing: Arc<AtomicBool>,
    acceptor: Option<JoinHandle<()>>,
}

/// One connection's state, shared by its two directions.
#[derive(Default)]
struct Session {
    /// When the client last sent something, if the server has not answered since.
    requested_at: Mutex<Option<Instant>>,
    has_quit: AtomicBool,
}

impl Relay {
    pub fn start(
        loopback: IpAddr,
        upstream: Endpoint,
        latency: Duration,
        before_quit: Option<QueryBeforeQuit>,
    ) -> io::Result<Relay> {
        let listener = TcpListener::bind((loopback, 0))?;
        let address = listener.local_addr()?;
        let (traffic, closing) = (Arc::<Traffic>::default(), Arc::<AtomicBool>::default());
        let shared = (traffic.clone(), closing.clone());
        let acceptor = thread::spawn(move || {
            let (traffic, closing) = (&*shared.0, &*shared.1);
            thread::scope(|scope| {
                for client in listener.incoming().flatten().take_while(|_| !closing.load(SeqCst)) {
                    let upstream = &upstream;
                    // A failure closes the client's connection, and the client reports that.
                    scope.spawn(move || _ = forward(client, upstream, latency, before_quit, traffic));
                }
            });
        });
        Ok(Relay { address, traffic, closing, acceptor: Some(acceptor) })
    }

    /// Waits for the connections to end.
    pub fn finish(self) -> Arc<Traffic> {
        self.traffic.clone()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.closing.store(true, SeqCst);
        if let (Ok(_wakes_the_acceptor), Some(acceptor)) = (TcpStream::connect(self.address), self.acceptor.take()) {
            let _ = acceptor.join();
        }
    }
}

fn connect(upstream: &Endpoint) -> io::Result<TcpStream> {
    match upstream {
        Endpoint::Tcp(host, port) => {
            let server = TcpStream::connect((host.as_str(), *port))?;
            server.set_nodelay(true)?;
            Ok(server)
        }
        // Reading, writing and shutting down are the same calls on either kind of socket.
        Endpoint::Socket(path) => Ok(OwnedFd::from(UnixStream::connect(path)?).into()),
    }
}

fn forward(
    client: TcpStream,
    upstream: &Endpoint,
    latency: Duration,
    before_quit: Option<QueryBeforeQuit>,
    traffic: &Traffic,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    let server = connect(upstream)?;
    let session = Session::default();
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = requests(&client, &server, before_quit, &session, traffic);
            let _ = server.shutdown(if session.has_quit.load(SeqCst) { Shutdown::Write } else { Shutdown::Both });
        });
        let status_reply = responses(&server, &client, latency, &session, traffic).ok().flatten();
        traffic.status_replies.lock().unwrap_or_else(PoisonError::into_inner).push(status_reply);
        let _ = server.shutdown(Shutdown::Both);
        client.shutdown(Shutdown::Both)
    })
}

const BUFFER: usize = 64 * 1024;

fn requests(
    mut client: &TcpStream,
    mut server: &TcpStream,
    before_quit: Option<QueryBeforeQuit>,
    session: &Session,
    traffic: &Traffic,
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER];
    let mut handshake = None;
    loop {
        let read = client.read(&mut buffer)?;
        if read == 0 {
            return Ok(());
        }
        let handshake = handshake.get_or_insert_with(|| buffer[..read.min(32)].to_vec());
        let mut sent = &buffer[..read];
        traffic.bytes.fetch_add(read as u64, SeqCst);
        *session.requested_at.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        // Data can end in the same bytes, but only COM_QUIT is followed by the end of the connection.
        if let Some(query) = before_quit.filter(|query| sent.ends_with(query.quit_packet) && is_closed(client)) {
            session.has_quit.store(true, SeqCst);
            server.write_all(&sent[..read - query.quit_packet.len()])?;
            server.write_all(&(query.query_packet)(handshake))?;
            sent = query.quit_packet;
        }
        server.write_all(sent)?;
    }
}

fn is_closed(client: &TcpStream) -> bool {
    let _ = client.set_read_timeout(Some(Duration::from_millis(200)));
    let closed = matches!(client.peek(&mut [0]), Ok(0));
    let _ = client.set_read_timeout(None);
    closed
}

fn responses(
    mut server: &TcpStream,
    mut client: &TcpStream,
    latency: Duration,
    session: &Session,
    traffic: &Traffic,
) -> io::Result<Option<Vec<u8>>> {
    let mut buffer = vec![0; BUFFER];
    loop {
        let read = server.read(&mut buffer)?;
        if read == 0 {
            return Ok(None);
        }
        if session.has_quit.load(SeqCst) {
            buffer.truncate(read);
            server.read_to_end(&mut buffer)?;
            return Ok(Some(buffer));
        }
        traffic.bytes.fetch_add(read as u64, SeqCst);
        // The start of an answer pays the whole round trip. The rest streams behind it, as on a real link.
        if session.requested_at.lock().unwrap_or_else(PoisonError::into_inner).take().is_some() {
            traffic.round_trips.fetch_add(1, SeqCst);
            thread::sleep(latency);
        }
        client.write_all(&buffer[..read])?;
    }
}
