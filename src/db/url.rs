//! Where a database is. The type cannot print or serialize its password.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::error::{Error, Result, refuse, unknown};
use crate::meter::relay::Upstream;
use crate::secret;

#[derive(Clone, Serialize, Deserialize)]
pub enum DbUrl {
    Sqlite(PathBuf),
    Server(Box<Server>),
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
    #[serde(skip)]
    given_password: Option<String>,
    pub database: Option<String>,
    pub tls: Tls,
    pub ca_file: Option<PathBuf>,
    /// PostgreSQL's `options`.
    pub options: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tls {
    Disable,
    /// Encrypts if the server can, and checks nothing.
    Prefer,
    /// Encrypts, and checks nothing.
    Require,
    VerifyCa,
    VerifyFull,
}

const TLS_NAMES: [(Tls, &str, &str); 6] = [
    (Tls::Disable, "disable", "disabled"),
    (Tls::Prefer, "prefer", "preferred"),
    (Tls::Prefer, "allow", "preferred"),
    (Tls::Require, "require", "required"),
    (Tls::VerifyCa, "verify-ca", "verify-ca"),
    (Tls::VerifyFull, "verify-full", "verify-identity"),
];

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

fn encoded(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, RESERVED)
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl FromStr for DbUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<DbUrl> {
        let (scheme, rest) = text.split_once(':').unwrap_or(("", text));
        let server = |engine, rest| Ok(DbUrl::Server(Box::new(Server::parse(engine, rest)?)));
        match (scheme.to_ascii_lowercase().as_str(), rest.strip_prefix("//")) {
            _ if rest.trim_start_matches('/').is_empty() && !text.starts_with(['p', 'm']) => {
                refuse!("the database has no path")
            }
            ("sqlite" | "sqlite3", path) => Ok(DbUrl::Sqlite(path.unwrap_or(rest).into())),
            ("postgres" | "postgresql", Some(rest)) => server(Engine::Postgres, rest),
            ("mysql" | "mariadb", Some(rest)) => server(Engine::Mysql, rest),
            (_, Some(_)) => Err(unknown("kind of database", scheme, ["sqlite:", "postgres://", "mysql://"])),
            _ => Ok(DbUrl::Sqlite(text.into())),
        }
    }
}

impl Server {
    /// Parses what follows `scheme://`. A general URL parser rejects the `user@/db?host=/dir` that psql takes.
    fn parse(engine: Engine, text: &str) -> Result<Server> {
        const ENCODE_IT: &str = "the URL cannot be read; percent-encode any / ? # or @ in its password (/ is %2F)";
        let (text, query) = text.split_once('?').unwrap_or((text, ""));
        let (authority, database) = text.split_once('/').unwrap_or((text, ""));
        if database.contains('@')
            || query.split('&').any(|pair| pair.split('=').next().is_some_and(|key| key.contains('@')))
        {
            refuse!("{ENCODE_IT}");
        }
        let (login, place) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (host, port) = place.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((place, ""));

        let in_url = [
            ("host", host.trim_matches(['[', ']'])),
            ("port", port),
            ("user", user),
            ("password", password),
            ("dbname", database),
        ];
        let variables: &[_] = match engine {
            Engine::Postgres => &[
                ("host", "PGHOST"),
                ("port", "PGPORT"),
                ("user", "PGUSER"),
                ("dbname", "PGDATABASE"),
                ("sslmode", "PGSSLMODE"),
                ("sslrootcert", "PGSSLROOTCERT"),
            ],
            _ => &[("host", "MYSQL_HOST"), ("port", "MYSQL_TCP_PORT")],
        };
        let from_environment =
            variables.iter().filter_map(|&(key, variable)| Some((key, std::env::var(variable).ok()?)));
        let pairs =
            query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let settings =
            from_environment.chain(in_url.into_iter().chain(pairs).map(|(key, value)| (key, decoded(value))));

        let mut server = Server {
            engine,
            host: "localhost".into(),
            port: if engine == Engine::Postgres { 5432 } else { 3306 },
            socket: None,
            address: None,
            user: std::env::var("USER").unwrap_or_else(|_| "root".into()),
            given_password: None,
            database: None,
            tls: Tls::Disable,
            ca_file: None,
            options: None,
        };
        let mut tls = None;
        for (key, value) in settings.filter(|(_, value)| !value.is_empty()) {
            match key.to_ascii_lowercase().replace('_', "-").as_str() {
                "host" | "socket" | "unix-socket" if value.starts_with('/') => server.socket = Some(value.into()),
                "host" => (server.host, server.socket) = (value, None),
                "port" => {
                    server.port = value.parse().map_err(|_| Error::Input("the URL's port is not a number".into()))?
                }
                "hostaddr" => {
                    server.address =
                        Some(value.parse().map_err(|_| Error::Input("hostaddr is not an IP address".into()))?)
                }
                "user" => server.user = value,
                "password" => server.given_password = Some(value),
                "dbname" => server.database = Some(value),
                "sslrootcert" | "ssl-ca" => server.ca_file = (value != "system").then(|| value.into()),
                "options" if engine == Engine::Postgres => server.options = Some(value),
                "sslmode" | "ssl-mode" => {
                    let wanted = value.to_ascii_lowercase().replace('_', "-");
                    let found = TLS_NAMES.iter().find(|(_, postgres, mysql)| wanted == *postgres || wanted == *mysql);
                    tls = Some(found.ok_or_else(|| unknown("sslmode", &value, TLS_NAMES.map(|names| names.1)))?.0);
                }
                // rowgauge sets these itself.
                "application-name" | "connect-timeout" | "client-encoding" | "charset" => {}
                _ => {
                    return Err(unknown(
                        "URL parameter",
                        key,
                        ["host", "port", "user", "socket", "sslmode", "sslrootcert", "options"],
                    ));
                }
            }
        }
        server.tls = match tls {
            _ if server.socket.is_some() => Tls::Disable,
            // As in psql and mysql, naming a CA asks for it to be used.
            Some(Tls::Require) if server.ca_file.is_some() => Tls::VerifyCa,
            Some(tls) => tls,
            None if server.ca_file.is_some() || !server.is_local() => Tls::VerifyFull,
            None => Tls::Disable,
        };
        server.password().inspect(|password| secret::remember(password));
        Ok(server)
    }

    pub fn password_variable(&self) -> &'static str {
        if self.engine == Engine::Postgres { "PGPASSWORD" } else { "MYSQL_PWD" }
    }

    pub fn password(&self) -> Option<String> {
        self.given_password.clone().or_else(|| std::env::var(self.password_variable()).ok())
    }

    fn loopback(&self) -> Option<IpAddr> {
        let named = self.host.eq_ignore_ascii_case("localhost").then_some(Ipv4Addr::LOCALHOST.into());
        self.address.or(named).or_else(|| self.host.parse().ok()).filter(IpAddr::is_loopback)
    }

    pub fn is_local(&self) -> bool {
        self.socket.is_some() || self.loopback().is_some()
    }

    pub fn with_database(&self, name: &str) -> DbUrl {
        DbUrl::Server(Box::new(Server { database: Some(name.to_owned()), ..self.clone() }))
    }

    /// Where a relay for this server listens, and where it connects to.
    pub fn relay_ends(&self) -> (IpAddr, Upstream) {
        let upstream = match (&self.socket, self.engine) {
            (Some(folder), Engine::Postgres) => Upstream::Socket(folder.join(format!(".s.PGSQL.{}", self.port))),
            (Some(file), _) => Upstream::Socket(file.clone()),
            (None, _) => Upstream::Tcp(self.address.map_or_else(|| self.host.clone(), |ip| ip.to_string()), self.port),
        };
        (self.loopback().unwrap_or(Ipv4Addr::LOCALHOST.into()), upstream)
    }

    /// Whether a client can reach this server through a relay and still check its certificate.
    /// For another host that takes an address apart from the name, which only our PostgreSQL client is sure to honour.
    pub fn can_relay(&self, own_client: bool) -> bool {
        self.is_local() || self.tls != Tls::VerifyFull || own_client && self.engine == Engine::Postgres
    }

    /// This server as seen through a relay. TLS passes through it untouched.
    pub fn through(&self, relay: SocketAddr) -> DbUrl {
        let mut server = Server { port: relay.port(), socket: None, address: None, ..self.clone() };
        if self.tls != Tls::VerifyFull {
            server.host = relay.ip().to_string();
        } else if self.engine == Engine::Postgres {
            server.address = Some(relay.ip());
        }
        DbUrl::Server(Box::new(server))
    }

    fn to_url(&self, password: Option<&str>) -> String {
        let postgres = self.engine == Engine::Postgres;
        let path = |path: &PathBuf| path.to_string_lossy().into_owned();
        let names =
            TLS_NAMES.iter().find(|names| names.0 == self.tls).filter(|_| self.tls != Tls::Disable || !self.is_local());
        let parameters = [
            self.socket.as_ref().map(|socket| (if postgres { "host" } else { "socket" }, path(socket))),
            self.address.map(|address| ("hostaddr", address.to_string())),
            names.map(|names| {
                if postgres {
                    ("sslmode", names.1.to_owned())
                } else {
                    ("ssl-mode", names.2.replace('-', "_").to_uppercase())
                }
            }),
            self.ca_file.as_ref().map(|file| (if postgres { "sslrootcert" } else { "ssl-ca" }, path(file))),
            self.options.clone().map(|options| ("options", options)),
        ];
        let query: Vec<_> =
            parameters.iter().flatten().map(|(key, value)| format!("{key}={}", encoded(value))).collect();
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

impl DbUrl {
    pub fn engine(&self) -> Engine {
        self.server().map_or(Engine::Sqlite, |server| server.engine)
    }

    pub fn server(&self) -> Option<&Server> {
        match self {
            DbUrl::Sqlite(_) => None,
            DbUrl::Server(server) => Some(server),
        }
    }

    /// The URL with its password, for a child's environment alone.
    pub fn reveal(&self) -> String {
        self.server().map_or_else(|| self.to_string(), |server| server.to_url(server.password().as_deref()))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.to_url(None))
    }
}

impl fmt::Display for DbUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            DbUrl::Sqlite(path) => path.display().fmt(formatter),
            DbUrl::Server(server) => server.fmt(formatter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(url: &str) -> Server {
        url.parse::<DbUrl>().unwrap().server().unwrap().clone()
    }

    #[test]
    fn a_password_is_decoded_and_never_shown() {
        let url: DbUrl = "postgresql://app:p%40ss%2F+w@localhost:6543/shop".parse().unwrap();
        assert_eq!(url.server().unwrap().password().unwrap(), "p@ss/+w");
        assert_eq!(url.to_string(), "postgres://app@localhost:6543/shop");
        assert!(!serde_json::to_string(&url).unwrap().contains("ss/"));
        for broken in ["mysql://app:top/secret@db/shop", "mysql://app:top?secret@db/shop", "mysql://app:secret/shop"] {
            let message = broken.parse::<DbUrl>().err().unwrap().to_string();
            assert!(!message.contains("secret"), "{message}");
        }
    }

    #[test]
    fn another_host_gets_verified_tls_unless_the_url_says_otherwise() {
        assert_eq!(server("postgres://db.example/shop").tls, Tls::VerifyFull);
        assert_eq!(server("mysql://db.example/shop").tls, Tls::VerifyFull);
        assert_eq!(server("mysql://db.example/shop?ssl-mode=REQUIRED").tls, Tls::Require);
        assert_eq!(server("postgres://[::1]/shop").tls, Tls::Disable);
        let relayed = server("postgres://db.example/shop").through(([127, 0, 0, 1], 9).into());
        assert_eq!(server(&relayed.to_string()).tls, Tls::VerifyFull);
        assert_eq!(relayed.server().unwrap().host, "db.example");
    }

    #[test]
    fn sockets_are_written_as_psql_and_mysql_users_write_them() {
        for url in [
            "postgres://app@/shop?host=/run/db",
            "postgres://%2Frun%2Fdb/shop",
            "mysql://localhost/shop?socket=/run/db",
        ] {
            assert_eq!(server(url).socket, Some("/run/db".into()), "{url}");
        }
    }
}
