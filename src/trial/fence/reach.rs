//! A route that the user opens through the fence.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use rowgauge_io::error::{Error, Result, refuse};

pub const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// A TCP service, written HOST:PORT.
#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    pub(super) host: String,
    pub(super) port: u16,
}

impl FromStr for Reach {
    type Err = Error;

    fn from_str(text: &str) -> Result<Reach> {
        let is_name =
            |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let parts = match text.parse::<SocketAddr>() {
            Ok(address) => Some((address.ip().to_string(), address.port())),
            Err(_) => text
                .split_once(':')
                .filter(|(host, _)| is_name(host))
                .and_then(|(host, port)| Some((host.to_ascii_lowercase(), port.parse().ok()?))),
        };
        match parts {
            Some((host, port @ 1..)) => Ok(Reach { host, port }),
            // The text is not repeated, since it may be a URL with a password.
            _ => refuse!("--reach takes HOST:PORT, such as localhost:6379, api.example.com:443 or [::1]:9200"),
        }
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Reach { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}

impl Reach {
    /// Its addresses outside the fence.
    pub(super) fn resolve(&self) -> Result<Vec<SocketAddr>> {
        let found = (self.host.as_str(), self.port).to_socket_addrs();
        let found = found.map_err(|error| Error::unavailable(format!("cannot look up {}: {error}", self.host)))?;
        // A client that connects to 0.0.0.0 reaches this machine.
        let plain = |ip: IpAddr| if ip.is_unspecified() { LOOPBACK[0] } else { ip.to_canonical() };
        Ok(found.map(|address| SocketAddr::new(plain(address.ip()), self.port)).collect())
    }
}
