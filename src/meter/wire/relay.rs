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

/// A question that the relay asks on a client's session just before it ends.
#[derive(Clone, Copy)]
pub struct LastQuestion {
    /// What the client sends to say goodbye.
    pub goodbye: &'static [u8],
    /// Sent ahead of the goodbye. It is given the start of the client's first message.
    pub question: fn(&[u8]) -> Vec<u8>,
}

#[derive(Default)]
pub struct Traffic {
    pub round_trips: AtomicU64,
    pub bytes: AtomicU64,
    /// For each connection, the server's answer to the last question, if the client said goodbye.
    pub last_answers: Mutex<Vec<Option<Vec<u8>>>>,
}

pub struct Relay {
    pub address: SocketAddr,
    traffic: Arc<Traffic>,
    closing: Arc<AtomicBool>,
    acceptor: Option<JoinHandle<()>>,
}

/// One connection's state, shared by its two directions.
#[derive(Default)]
struct Turn {
    /// When the client last spoke, if the server has not answered since.
    asked: Mutex<Option<Instant>>,
    said_goodbye: AtomicBool,
}

impl Relay {
    pub fn start(
        loopback: IpAddr,
        upstream: Endpoint,
        latency: Duration,
        last: Option<LastQuestion>,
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
                    scope.spawn(move || _ = carry(client, upstream, latency, last, traffic));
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

fn carry(
    client: TcpStream,
    upstream: &Endpoint,
    latency: Duration,
    last: Option<LastQuestion>,
    traffic: &Traffic,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    let server = connect(upstream)?;
    let turn = Turn::default();
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = requests(&client, &server, last, &turn, traffic);
            let _ = server.shutdown(if turn.said_goodbye.load(SeqCst) { Shutdown::Write } else { Shutdown::Both });
        });
        let last_answer = answers(&server, &client, latency, &turn, traffic).ok().flatten();
        traffic.last_answers.lock().unwrap_or_else(PoisonError::into_inner).push(last_answer);
        let _ = server.shutdown(Shutdown::Both);
        client.shutdown(Shutdown::Both)
    })
}

const BUFFER: usize = 64 * 1024;

fn requests(
    mut client: &TcpStream,
    mut server: &TcpStream,
    last: Option<LastQuestion>,
    turn: &Turn,
    traffic: &Traffic,
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER];
    let mut hello = None;
    loop {
        let read = client.read(&mut buffer)?;
        if read == 0 {
            return Ok(());
        }
        let hello = hello.get_or_insert_with(|| buffer[..read.min(32)].to_vec());
        let mut sent = &buffer[..read];
        traffic.bytes.fetch_add(read as u64, SeqCst);
        *turn.asked.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        // Data can end in the same bytes, but only a goodbye is followed by the end of the connection.
        if let Some(last) = last.filter(|last| sent.ends_with(last.goodbye) && has_hung_up(client)) {
            turn.said_goodbye.store(true, SeqCst);
            server.write_all(&sent[..read - last.goodbye.len()])?;
            server.write_all(&(last.question)(hello))?;
            sent = last.goodbye;
        }
        server.write_all(sent)?;
    }
}

fn has_hung_up(client: &TcpStream) -> bool {
    let _ = client.set_read_timeout(Some(Duration::from_millis(200)));
    let hung_up = matches!(client.peek(&mut [0]), Ok(0));
    let _ = client.set_read_timeout(None);
    hung_up
}

fn answers(
    mut server: &TcpStream,
    mut client: &TcpStream,
    latency: Duration,
    turn: &Turn,
    traffic: &Traffic,
) -> io::Result<Option<Vec<u8>>> {
    let mut buffer = vec![0; BUFFER];
    loop {
        let read = server.read(&mut buffer)?;
        if read == 0 {
            return Ok(None);
        }
        if turn.said_goodbye.load(SeqCst) {
            buffer.truncate(read);
            server.read_to_end(&mut buffer)?;
            return Ok(Some(buffer));
        }
        traffic.bytes.fetch_add(read as u64, SeqCst);
        // The start of an answer pays the whole round trip. The rest streams behind it, as on a real link.
        if turn.asked.lock().unwrap_or_else(PoisonError::into_inner).take().is_some() {
            traffic.round_trips.fetch_add(1, SeqCst);
            thread::sleep(latency);
        }
        client.write_all(&buffer[..read])?;
    }
}
