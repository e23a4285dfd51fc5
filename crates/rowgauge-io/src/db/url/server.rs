//! All that it takes to reach a server and log in, and how to write that as a URL again.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::parameters::Parameters;
use super::tls::Tls;
use crate::db::Engine;
use crate::error::{Result, refuse};

/// In place of a CA's file, this asks for the public CAs.
const SYSTEM_CAS: &str = "system";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

fn encoded(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, RESERVED)
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Endpoint {
    Tcp(String, u16),
    Socket(PathBuf),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Server {
    pub engine: Engine,
    pub host: String,
    pub port: u16,
    /// PostgreSQL's socket folder or MySQL's socket file, used in place of the host.
    pub socket: Option<PathBuf>,
    /// Where to connect while TLS still checks `host`.
    pub address: Option<IpAddr>,
    pub user: String,
    /// Looked up once, so that it also serves for a relay's port and a scratch database's name.
    #[serde(skip)]
    pub(crate) given_password: Option<String>,
    /// Why a file that may hold the password was not used.
    pub skipped_file: Option<String>,
    pub database: Option<String>,
    pub tls: Tls,
    /// Whether the URL must state even the default mode, or else a child's environment would choose another.
    pub(crate) states_tls: bool,
    pub(crate) ca_file: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    /// The parameters that only its engine has.
    pub(crate) own_options: Vec<(String, String)>,
}

/// How a kind of server is addressed.
pub trait Addresses {
    /// Completes a URL from the environment and the files that the server's own client reads.
    fn resolve(&self, url: Parameters) -> Result<Server>;

    fn password_variable(&self) -> &'static str;

    /// What a URL calls the socket, the TLS mode, the CA, the client's certificate and its key.
    fn parameter_names(&self) -> [&'static str; 5];

    fn tls_name(&self, tls: Tls) -> &'static str;

    fn socket_file(&self, socket: &Path, _port: u16) -> PathBuf {
        socket.to_owned()
    }

    /// Changes the options that would not work without TLS.
    fn adapt_to_relay(&self, _server: &mut Server) {}

    /// Changes the options that would not work in an empty database.
    fn adapt_to_new_database(&self, _server: &mut Server) {}
}

impl Server {
    /// Takes the parameters that all servers have. `choose_tls` comes next.
    pub(crate) fn take_from(given: &mut Parameters, engine: Engine, default_port: u16) -> Result<Server> {
        // rowgauge sets these itself.
        given.retain(|key, _| !["application_name", "connect_timeout", "client_encoding", "charset"].contains(&key));
        let (folder, host) = match given.take("host") {
            Some(host) if host.contains(',') => refuse!("several hosts are not supported; name one"),
            Some(host) if host.starts_with('/') => (Some(host), None),
            Some(host) if host.contains([' ', '=', '@']) => refuse!("the host is neither a name nor a socket's path"),
            host => (None, host),
        };
        Ok(Server {
            engine,
            host: host.unwrap_or_else(|| "localhost".into()),
            port: given.take_parsed("port", "a port number")?.unwrap_or(default_port),
            socket: given.take("socket").or(folder).map(PathBuf::from),
            address: None,
            user: given.take("user").or_else(|| std::env::var("USER").ok()).unwrap_or_else(|| "root".into()),
            given_password: given.take("password"),
            skipped_file: None,
            database: given.take("dbname"),
            tls: Tls::Disable,
            states_tls: false,
            ca_file: given.take("sslrootcert").map(PathBuf::from),
            client_certificate: given.take("sslcert").map(PathBuf::from),
            client_key: given.take("sslkey").map(PathBuf::from),
            own_options: Vec::new(),
        })
    }

    /// `least` is what other parameters need, on this machine too, when no mode is given.
    pub(crate) fn choose_tls(&mut self, given: &mut Parameters, least: Option<Tls>) -> Result<()> {
        let mode = given.take("sslmode").as_deref().map(Tls::parse).transpose()?;
        self.states_tls = mode.is_some() || least.is_some() || self.ca_file.is_some();
        self.tls = match mode {
            _ if self.socket.is_some() => Tls::Disable,
            Some(mode) if mode != Tls::VerifyFull && self.ca_file.is_some() && self.own_ca().is_none() => {
                refuse!(
                    "sslrootcert=system needs sslmode=verify-full, since anyone can get a certificate from a public CA"
                )
            }
            // As in psql and mysql, naming a CA asks for it to be used.
            Some(Tls::Require) if self.ca_file.is_some() => Tls::VerifyCa,
            Some(mode) => mode,
            None if self.ca_file.is_some() || !self.is_local() => Tls::VerifyFull,
            None => least.unwrap_or(Tls::Disable),
        };
        if self.socket.is_some() {
            self.ca_file = None;
        }
        Ok(())
    }

    /// The file of the CA to trust. Without one, the public CAs are trusted.
    pub fn own_ca(&self) -> Option<&Path> {
        self.ca_file.as_deref().filter(|file| *file != Path::new(SYSTEM_CAS))
    }

    /// The files of the client's certificate and of its key, which may be the same.
    pub fn client_identity(&self) -> Option<(&Path, &Path)> {
        let certificate = self.client_certificate.as_deref().filter(|_| self.tls != Tls::Disable)?;
        Some((certificate, self.client_key.as_deref().unwrap_or(certificate)))
    }

    pub fn password_variable(&self) -> &'static str {
        self.engine.server().password_variable()
    }

    pub fn own_option(&self, name: &str) -> Option<&str> {
        self.own_options.iter().find(|option| option.0 == name).map(|option| option.1.as_str())
    }

    pub fn password(&self) -> Option<String> {
        self.given_password.clone().or_else(|| std::env::var(self.password_variable()).ok())
    }

    pub fn loopback(&self) -> Option<IpAddr> {
        let named = self.host.eq_ignore_ascii_case("localhost").then_some(Ipv4Addr::LOCALHOST.into());
        self.address.or(named).or_else(|| self.host.parse().ok()).filter(IpAddr::is_loopback)
    }

    pub fn is_local(&self) -> bool {
        self.socket.is_some() || self.loopback().is_some()
    }

    /// What a client connects to.
    pub fn endpoint(&self) -> Endpoint {
        match &self.socket {
            Some(socket) => Endpoint::Socket(self.engine.server().socket_file(socket, self.port)),
            None => Endpoint::Tcp(self.address.map_or_else(|| self.host.clone(), |ip| ip.to_string()), self.port),
        }
    }

    pub(super) fn to_url(&self, password: Option<&str>) -> String {
        let [socket, mode, ca, certificate, key] = self.engine.server().parameter_names();
        let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.to_string_lossy().into_owned());
        let states_tls = self.states_tls || self.tls != Tls::Disable || !self.is_local();
        let parameters = [
            (socket, path(&self.socket)),
            ("hostaddr", self.address.map(|address| address.to_string())),
            (mode, states_tls.then(|| self.engine.server().tls_name(self.tls).to_owned())),
            (ca, path(&self.ca_file)),
            (certificate, path(&self.client_certificate)),
            (key, path(&self.client_key)),
        ];
        let given = parameters.iter().filter_map(|(key, value)| Some((*key, value.as_ref()?)));
        let own = self.own_options.iter().map(|(key, value)| (key.as_str(), value));
        let query: Vec<_> = given.chain(own).map(|(key, value)| format!("{key}={}", encoded(value))).collect();
        format!(
            "{}://{}{}@{}:{}/{}{}{}",
            self.engine.capabilities().schemes[0],
            encoded(&self.user),
            password.map(|password| format!(":{}", encoded(password))).unwrap_or_default(),
            if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() },
            self.port,
            encoded(self.database.as_deref().unwrap_or_default()),
            if query.is_empty() { "" } else { "?" },
            query.join("&"),
        )
    }
}

impl fmt::Display for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.to_url(None))
    }
}
