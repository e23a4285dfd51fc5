//! Where a database is. The type cannot print or serialize its password.

mod file_path;
mod parameters;
mod server;
mod tls;

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use self::parameters::Parameters;
pub use self::server::{Addresses, Endpoint, Server};
pub use self::tls::Tls;
use crate::db::Engine;
use crate::error::{Error, Result, refuse, unknown};
use crate::text::secret;

#[derive(Clone, Serialize, Deserialize)]
pub enum DbUrl {
    Sqlite(PathBuf),
    Server(Box<Server>),
}

pub fn in_home(name: &str) -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(name))
}

impl FromStr for DbUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<DbUrl> {
        let (scheme, rest) = text.split_once(':').unwrap_or(("", text));
        let is_scheme = scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
        let named = Engine::ALL
            .into_iter()
            .find(|engine| engine.capabilities().schemes.contains(&&*scheme.to_ascii_lowercase()));
        let is_embedded = named == Some(Engine::EMBEDDED);
        if (is_embedded || scheme.is_empty()) && rest.trim_start_matches('/').is_empty() {
            refuse!("the database has no path");
        }
        let server = match (named, rest.strip_prefix("//")) {
            (_, path) if is_embedded => return Ok(DbUrl::Sqlite(path.unwrap_or(rest).into())),
            (Some(engine), Some(rest)) => engine.server().resolve(Parameters::of_url(rest)?)?,
            (None, Some(_)) if is_scheme => {
                let start = |engine: Engine| {
                    format!("{}:{}", engine.capabilities().schemes[0], if engine.is_server() { "//" } else { "" })
                };
                return Err(unknown("kind of database", scheme, Engine::ALL.map(start)));
            }
            _ => return file_path::parse(text).map(DbUrl::Sqlite),
        };
        server.password().inspect(|password| secret::remember(password));
        Ok(DbUrl::Server(Box::new(server)))
    }
}

impl DbUrl {
    pub fn engine(&self) -> Engine {
        self.server().map_or(Engine::EMBEDDED, |server| server.engine)
    }

    pub fn server(&self) -> Option<&Server> {
        match self {
            DbUrl::Sqlite(_) => None,
            DbUrl::Server(server) => Some(server),
        }
    }

    pub fn file(&self) -> Option<&Path> {
        if let DbUrl::Sqlite(path) = self { Some(path) } else { None }
    }

    /// The URL with its password, for a child's environment alone.
    pub fn reveal(&self) -> String {
        self.server().map_or_else(|| self.to_string(), |server| server.to_url(server.password().as_deref()))
    }
}

impl Server {
    /// A scratch database on this server.
    pub fn with_database(&self, name: &str) -> DbUrl {
        let mut server = Server { database: Some(name.to_owned()), ..self.clone() };
        self.engine.server().adapt_to_new_database(&mut server);
        DbUrl::Server(Box::new(server))
    }

    /// This database, reached through a relay that logs in to the server itself, so that the client needs no TLS.
    pub fn through_relay(&self, relay: SocketAddr) -> DbUrl {
        // What is left out would come back from a child's environment.
        let mut server = Server {
            host: relay.ip().to_string(),
            port: relay.port(),
            socket: None,
            address: self.address.map(|_| relay.ip()),
            tls: Tls::Disable,
            states_tls: self.states_tls || self.tls != Tls::Disable,
            ca_file: None,
            client_certificate: None,
            client_key: None,
            ..self.clone()
        };
        self.engine.server().adapt_to_relay(&mut server);
        DbUrl::Server(Box::new(server))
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
        let relayed = server("postgres://db.example/shop").through_relay(([127, 0, 0, 1], 9).into());
        assert!(relayed.to_string().ends_with("@127.0.0.1:9/shop?sslmode=disable"), "{relayed}");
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
