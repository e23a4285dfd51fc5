//! Every address by which a job's settings may name the source database.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use rowgauge_io::db::url::Endpoint;
use rowgauge_io::db::{Access, Db, DbUrl, listening};
use rowgauge_io::error::{OnPath, Result, refuse};

use super::reach::{LOOPBACK, Reach};

/// Where Debian puts the machine's own name.
const OWN_NAME: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 1, 1));

/// Found once for a run, since it asks the server.
#[derive(Clone, Default)]
pub struct SourceAddresses {
    /// A SQLite file, with links resolved, and where the base's settings have it.
    pub files: Vec<PathBuf>,
    pub(super) tcp: BTreeSet<SocketAddr>,
    /// The server's host name, and what it resolves to.
    pub(super) names: Vec<(String, IpAddr)>,
    /// A bare file name stands for that socket in any folder.
    pub(super) sockets: Vec<PathBuf>,
}

impl SourceAddresses {
    pub fn find(source: &DbUrl) -> Result<SourceAddresses> {
        let mut found = SourceAddresses::default();
        let server = match source {
            DbUrl::Sqlite(path) => {
                return Ok(SourceAddresses { files: vec![path.canonicalize().on("open", path)?], ..found });
            }
            DbUrl::Server(server) => server,
        };
        let own = own_addresses();
        let mut ports = Vec::new();
        match server.endpoint() {
            Endpoint::Socket(path) => found.sockets.extend(path.canonicalize()),
            Endpoint::Tcp(host, port) => {
                found.tcp.extend(Reach { host, port }.resolve()?);
                found.names.extend(found.tcp.iter().map(|address| (server.host.to_ascii_lowercase(), address.ip())));
                ports.push(port);
            }
        }
        let mut hosts = LOOPBACK.to_vec();
        if found.tcp.iter().all(|address| address.ip().is_loopback() || own.contains(&address.ip())) {
            // Behind a pooler, these differ from the URL's.
            let listening = listening(&Db::connect(source, Access::ReadOnly)?)?;
            ports.extend(listening.port);
            found.sockets.extend(listening.sockets);
            hosts.extend(own.into_iter().chain([OWN_NAME]));
        }
        found.tcp.extend(ports.iter().flat_map(|&port| hosts.iter().map(move |&ip| SocketAddr::new(ip, port))));
        Ok(found)
    }

    /// Refuses a route that would lead to the source itself.
    pub fn check(&self, reach: &Reach) -> Result<()> {
        let is_source = |address: &SocketAddr| {
            let ip = if address.ip().is_loopback() { LOOPBACK[0] } else { address.ip() };
            self.tcp.contains(&SocketAddr::new(ip, address.port()))
        };
        if reach.resolve()?.iter().any(is_source) {
            refuse!(
                "--reach {reach} is the source's own server, where the job could change the original; \
                 leave it out, since that address already leads to the copy"
            );
        }
        Ok(())
    }
}

/// The addresses of this machine's interfaces, but for link-local ones, which mean nothing inside the fence.
fn own_addresses() -> Vec<IpAddr> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    interfaces.iter().filter(|interface| !interface.is_link_local()).map(|interface| interface.ip()).collect()
}
