//! One side of a relayed connection: a socket, perhaps under TLS. It works whether or not the socket blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, LazyLock};

use rowgauge_io::db::driver::CONNECT_TIMEOUT;
use rowgauge_io::db::tls;
use rowgauge_io::db::url::{Endpoint, Server};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName};
use rustls::{ClientConnection, Connection, ServerConfig, ServerConnection};

/// For clients that ask for TLS. No one has signed it, and its key never leaves this process.
static THROWAWAY_IDENTITY: LazyLock<ServerConfig> = LazyLock::new(|| {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).expect("the name is valid");
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    ServerConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(vec![made.cert.into()], key.into()))
        .expect("the key is the certificate's")
});

pub struct Socket {
    /// It may be a Unix socket, since reading, writing and shutting down are the same calls on either kind.
    pub stream: Arc<TcpStream>,
    pub bytes: u64,
    pub round_trips: u64,
    has_asked: bool,
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (&*self.stream).read(buffer)?;
        self.bytes += count as u64;
        self.round_trips += u64::from(std::mem::take(&mut self.has_asked));
        Ok(count)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = (&*self.stream).write(bytes)?;
        self.bytes += count as u64;
        self.has_asked = true;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Link {
    pub socket: Socket,
    tls: Option<Connection>,
}

impl Link {
    pub fn new(socket: OwnedFd) -> Link {
        let stream = TcpStream::from(socket);
        // A Unix socket has no such delay to turn off.
        let _ = stream.set_nodelay(true);
        Link { socket: Socket { stream: Arc::new(stream), bytes: 0, round_trips: 0, has_asked: false }, tls: None }
    }

    pub fn connect(endpoint: &Endpoint) -> io::Result<Link> {
        let link = Link::new(match endpoint {
            Endpoint::Tcp(host, port) => {
                let mut connected = Err(ErrorKind::NotFound.into());
                for address in (host.as_str(), *port).to_socket_addrs()? {
                    connected = connected.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
                }
                connected?.into()
            }
            Endpoint::Socket(path) => UnixStream::connect(path)?.into(),
        });
        link.socket.stream.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        Ok(link)
    }

    /// Starts TLS as a client of `server`, checking as much as its mode asks.
    pub fn connect_tls(&mut self, server: &Server) -> io::Result<()> {
        let config = tls::client_config(server).map_err(io::Error::other)?;
        let name = ServerName::try_from(server.host.clone()).map_err(io::Error::other)?;
        self.shake_hands(ClientConnection::new(Arc::new(config), name).map_err(io::Error::other)?.into())
    }

    /// Starts TLS as a server. `protocol` is its name for ALPN.
    pub fn accept_tls(&mut self, protocol: Option<&str>) -> io::Result<()> {
        let mut config = THROWAWAY_IDENTITY.clone();
        config.alpn_protocols.extend(protocol.map(Vec::from));
        config.send_tls13_tickets = 0;
        self.shake_hands(ServerConnection::new(Arc::new(config)).map_err(io::Error::other)?.into())
    }

    fn shake_hands(&mut self, mut tls: Connection) -> io::Result<()> {
        while tls.is_handshaking() {
            tls.complete_io(&mut self.socket)?;
        }
        self.tls = Some(tls);
        Ok(())
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    pub fn peer_certificate(&self) -> Option<&CertificateDer<'static>> {
        self.tls.as_ref()?.peer_certificates()?.first()
    }

    /// Whether a read would give something that the socket no longer shows.
    pub fn has_unread(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| !tls.wants_read())
    }

    /// Whether something that was written has not reached the socket.
    pub fn has_unsent(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.wants_write())
    }

    /// Reads the body of a log-in message, which is never long.
    pub fn read_body(&mut self, length: usize) -> io::Result<Vec<u8>> {
        if length > 1 << 20 {
            return Err(malformed());
        }
        let mut body = vec![0; length];
        self.read_exact(&mut body).map(|()| body)
    }
}

pub fn malformed() -> io::Error {
    io::Error::other("a log-in message is malformed")
}

impl Read for Link {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else { return self.socket.read(buffer) };
        loop {
            match tls.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => return read,
            }
            tls.read_tls(&mut self.socket)?;
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

impl Write for Link {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        let Some(tls) = &mut self.tls else { return self.socket.write(bytes) };
        let count = tls.writer().write(bytes)?;
        // The bytes are taken, so a failure is left for the next call to report.
        let _ = self.flush();
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut self.socket)?;
        }
        Ok(())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // Without this, the other side logs an error.
        self.tls.iter_mut().for_each(|tls| tls.send_close_notify());
        let _ = self.socket.stream.set_nonblocking(true).and_then(|()| self.flush());
    }
}
