//! All that it takes to reach a server and log in, and how to write that as a URL again.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::{DbUrl, Parameters, Tls};
use crate::db::Engine;
use crate::db::postgres::client_options::ClientOptions;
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
    pub(in crate::db) given_password: Option<String>,
    /// Why a file that may hold the password was not used.
    pub skipped_file: Option<String>,
    pub database: Option<String>,
    pub tls: Tls,
    /// Whether the URL must state even the default mode, or else a child's environment would choose another.
    pub(in crate::db) states_tls: bool,
    pub(in crate::db) ca_file: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub postgres: ClientOptions,
}

impl Server {
    /// Takes the parameters that both kinds of server have. `choose_tls` comes next.
    pub(in crate::db) fn take_from(given: &mut Parameters, engine: Engine, default_port: u16) -> Result<Server> {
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
            postgres: ClientOptions::default(),
        })
    }

    /// `least` is what other parameters need, on this machine too, when no mode is given.
    pub(in crate::db) fn choose_tls(&mut self, given: &mut Parameters, least: Option<Tls>) -> Result<()> {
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
        if self.engine == Engine::Postgres { "PGPASSWORD" } else { "MYSQL_PWD" }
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

    /// A scratch database on this server.
    pub fn with_database(&self, name: &str) -> DbUrl {
        let postgres = self.postgres.for_new_database();
        DbUrl::Server(Box::new(Server { database: Some(name.to_owned()), postgres, ..self.clone() }))
    }

    /// What a client connects to.
    pub fn endpoint(&self) -> Endpoint {
        match (&self.socket, self.engine) {
            (Some(folder), Engine::Postgres) => Endpoint::Socket(folder.join(format!(".s.PGSQL.{}", self.port))),
            (Some(file), _) => Endpoint::Socket(file.clone()),
            (None, _) => Endpoint::Tcp(self.address.map_or_else(|| self.host.clone(), |ip| ip.to_string()), self.port),
        }
    }

    /// Whether our client can connect to one address, and check the certificate of another name.
    pub fn has_hostaddr(&self) -> bool {
        self.engine == Engine::Postgres
    }

    /// This server, reached at another address. Its certificate is still checked under its own name.
    pub fn at_address(&self, other: SocketAddr) -> DbUrl {
        // An address that is left out would come back from a child's environment.
        let address = self.address.map(|_| other.ip());
        let mut server = Server { port: other.port(), socket: None, address, ..self.clone() };
        if self.tls != Tls::VerifyFull {
            server.host = other.ip().to_string();
        } else if self.has_hostaddr() {
            server.address = Some(other.ip());
        }
        DbUrl::Server(Box::new(server))
    }

    pub(super) fn to_url(&self, password: Option<&str>) -> String {
        let postgres = self.engine == Engine::Postgres;
        let pick = |names: (&'static str, &'static str)| if postgres { names.0 } else { names.1 };
        let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.to_string_lossy().into_owned());
        let states_tls = self.states_tls || self.tls != Tls::Disable || !self.is_local();
        let parameters = [
            (pick(("host", "socket")), path(&self.socket)),
            ("hostaddr", self.address.map(|address| address.to_string())),
            (pick(("sslmode", "ssl-mode")), states_tls.then(|| pick(self.tls.names()).to_owned())),
            (pick(("sslrootcert", "ssl-ca")), path(&self.ca_file)),
            (pick(("sslcert", "ssl-cert")), path(&self.client_certificate)),
            (pick(("sslkey", "ssl-key")), path(&self.client_key)),
            ("options", self.postgres.options.clone()),
            ("channel_binding", self.postgres.channel_binding.clone()),
            ("target_session_attrs", self.postgres.target_session_attrs.clone()),
        ];
        let query: Vec<_> =
            parameters.iter().filter_map(|(key, value)| Some(format!("{key}={}", encoded(value.as_ref()?)))).collect();
        format!(
            "{}://{}{}@{}:{}/{}{}{}",
            if postgres { "postgres" } else { "mysql" },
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
