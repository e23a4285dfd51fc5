//! The fence as user, network and mount namespaces, which need no privilege.

mod mounts;
mod names;
mod namespaces;
mod network;
mod routes;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use rowgauge_io::db::DbUrl;
use rowgauge_io::db::scratch::ScratchFolder;
use rowgauge_io::error::{Error, Result, refuse};
use tempfile::TempDir;

use self::names::Names;
use self::namespaces::Namespaces;
use self::network::Refusals;
use self::routes::Routes;
use super::reach::LOOPBACK;
use super::{Reach, SourceAddresses, no_fence};

/// The most attempts that one message names.
const ATTEMPTS_SHOWN: usize = 5;

/// The fence of one trial.
pub struct Fence {
    namespaces: Arc<Namespaces>,
    database: Option<(Vec<OwnedFd>, SocketAddr)>,
    names: Arc<Names>,
    refusals: Refusals,
    masked_sockets: Vec<PathBuf>,
    _routes: Routes,
    /// Holds the files that are mounted over the machine's.
    folder: TempDir,
}

impl Fence {
    /// Whether the kernel lets this process build one.
    pub fn check() -> Result<()> {
        let null = Path::new("/dev/null");
        let rehearsal = || network::start().and_then(|_| mounts::cover(null, null));
        Namespaces::create(rehearsal).and_then(|(_, done)| done).map_err(|error| {
            no_fence(&format!(
                "the kernel refuses to make its namespaces ({error}); {}",
                namespaces::likely_cause(&error)
            ))
        })
    }

    pub fn build(
        source: Option<&SourceAddresses>,
        copy: &DbUrl,
        reach: &[Reach],
        scratch: &ScratchFolder,
    ) -> Result<Fence> {
        let source = source.cloned().unwrap_or_default();
        if !source.files.is_empty() && copy.file().is_none() {
            refuse!("the copy of a SQLite database must be a SQLite file");
        }
        let (mut known_names, mut open) = (source.names.clone(), BTreeMap::new());
        for route in reach {
            source.check(route)?;
            let outside = route.resolve()?;
            known_names.extend(outside.iter().map(|address| (route.host.clone(), address.ip())));
            open.extend(outside.iter().map(|&inside| (inside, outside.clone())));
            if route.host == "localhost" {
                open.extend(LOOPBACK.map(|ip| (SocketAddr::new(ip, route.port), outside.clone())));
            }
        }
        let names = Arc::new(Names::new(known_names));
        let scratch = scratch.join("").canonicalize()?;
        let folder = tempfile::Builder::new().prefix("fence-").tempdir_in(&scratch)?;
        let (own_sockets, masked_sockets) = mounts::machine_sockets(&source.sockets, &scratch);

        let set_up = || -> io::Result<_> {
            let refusals = network::start()?;
            let mut listeners = Vec::new();
            for (&inside, outside) in &open {
                listeners.extend(network::listen(inside)?.map(|listener| (listener, outside.clone())));
            }
            let name_server = UdpSocket::bind(names::SERVER)?;
            let mut covers = mounts::Covers::new(folder.path())?;
            covers.file("/etc/hosts", &names.hosts_file())?;
            covers.file("/etc/resolv.conf", &format!("nameserver {}\n", names::SERVER.ip()))?;
            covers.mail_programs()?;
            covers.mask_sockets(&masked_sockets)?;
            let database = match copy {
                DbUrl::Sqlite(copy) => {
                    source.files.iter().try_for_each(|file| covers.database_file(file, &scratch.join(copy)))?;
                    None
                }
                DbUrl::Server(_) => {
                    let (mut listeners, address) = database_ports(&source)?;
                    listeners.push(covers.listen_at(&own_sockets)?.into());
                    Some((listeners, address))
                }
            };
            Ok((refusals, listeners, name_server, database))
        };
        let failed = |error: io::Error| {
            Fence::check().err().unwrap_or_else(|| Error::unavailable(format!("cannot build the fence: {error}")))
        };
        let (namespaces, inside) = Namespaces::create(set_up).map_err(failed)?;
        let (refusals, listeners, name_server, database) = inside.map_err(failed)?;
        let _routes = Routes::start(listeners, name_server, names.clone())?;
        Ok(Fence { namespaces: Arc::new(namespaces), database, names, refusals, masked_sockets, _routes, folder })
    }

    /// For a copy on a server: the TCP and Unix listeners inside that must lead to it, and the address of one.
    pub fn take_database_listeners(&mut self) -> Option<(Vec<OwnedFd>, SocketAddr)> {
        self.database.take()
    }

    /// Makes the command run inside, in the folder where it would have run.
    pub fn enclose(&self, command: &mut Command) {
        self.namespaces.clone().enclose(command);
    }

    /// What to tell a job that failed, if the fence may be why. `log` is the end of its output.
    pub fn advice(&self, log: &str) -> Option<String> {
        let mut refused: Vec<Reach> = Vec::new();
        for address in self.refusals.read() {
            let attempt = Reach { host: self.names.name_of(address.ip()), port: address.port() };
            if !refused.contains(&attempt) {
                refused.push(attempt);
            }
        }
        let never_connected = |name: &String| refused.iter().all(|attempt| attempt.host != *name);
        let looked_up = self.names.looked_up().into_iter().filter(never_connected);
        let is_in_log =
            |path: &&PathBuf| path.file_name().is_some_and(|name| log.contains(&format!("/{}", name.display())));

        let mut lines: Vec<String> = (refused.iter())
            .map(|to| {
                format!("it tried to reach {to}, which the fence does not let through; open it with --reach {to}")
            })
            .collect();
        if mounts::mail_was_tried(self.folder.path()) {
            lines.push("it tried to send mail with sendmail, which the fence does not allow".into());
        }
        lines.extend(
            looked_up.map(|name| {
                format!("it looked up {name}, which is outside the fence; open it with --reach {name}:PORT")
            }),
        );
        lines.extend(self.masked_sockets.iter().filter(is_in_log).map(|path| {
            format!("the fence closes the socket {}; use that service's TCP port, with --reach", path.display())
        }));
        lines.truncate(ATTEMPTS_SHOWN);
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

/// Listens on the source's addresses, or on a fresh one if it has none.
fn database_ports(source: &SourceAddresses) -> io::Result<(Vec<OwnedFd>, SocketAddr)> {
    let mut addresses: Vec<_> = source.tcp.iter().copied().collect();
    addresses.sort_by_key(|address| address.ip() != LOOPBACK[0]);
    if addresses.is_empty() {
        addresses.push(SocketAddr::new(LOOPBACK[0], 0));
    }
    let listeners: Vec<_> =
        addresses.into_iter().filter_map(|address| network::listen(address).transpose()).collect::<io::Result<_>>()?;
    let first = listeners[0].local_addr()?;
    Ok((listeners.into_iter().map(OwnedFd::from).collect(), first))
}
