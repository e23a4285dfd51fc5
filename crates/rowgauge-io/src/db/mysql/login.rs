//! Reaches a MySQL or MariaDB server and logs in.

use std::path::Path;
use std::sync::mpsc;

use mysql::consts::CapabilityFlags;
use mysql::{ClientIdentity, Conn, OptsBuilder, SslOpts};

use crate::db::driver::{self, CONNECT_TIMEOUT, KEEPALIVE, KEEPALIVE_PROBES};
use crate::db::url::{Server, Tls};
use crate::error::{OnPath, Result};

/// The driver wraps each cause in `Kind { … }`.
pub fn cause(error: &mysql::Error) -> String {
    match error {
        mysql::Error::MySqlError(refusal) => refusal.message.replace('\n', " "),
        other => {
            let text = other.to_string();
            text.rsplit("{ ").next().unwrap_or(&text).trim_end_matches([' ', '}']).to_owned()
        }
    }
}

pub fn sqlstate(error: &mysql::Error) -> Option<&str> {
    if let mysql::Error::MySqlError(refusal) = error { Some(&refusal.state) } else { None }
}

fn options(server: &Server, tls: Tls) -> OptsBuilder {
    let ssl = SslOpts::default()
        .with_root_cert_path(server.own_ca().map(Path::to_owned))
        .with_client_identity(
            server
                .client_identity()
                .map(|(certificate, key)| ClientIdentity::new(certificate.to_owned(), key.to_owned())),
        )
        .with_danger_accept_invalid_certs(matches!(tls, Tls::Prefer | Tls::Require))
        .with_danger_skip_domain_validation(tls != Tls::VerifyFull);
    let options = OptsBuilder::new()
        .ip_or_hostname(Some(&server.host))
        .tcp_port(server.port)
        .socket(server.socket.as_ref().map(|file| file.to_string_lossy()))
        // Left on, it would quietly leave TCP, and any relay with it.
        .prefer_socket(false)
        .user(Some(&server.user))
        .pass(server.password())
        .db_name(server.database.as_ref())
        .ssl_opts((tls != Tls::Disable).then_some(ssl))
        .additional_capabilities(CapabilityFlags::CLIENT_FOUND_ROWS)
        .stmt_cache_size(8)
        .tcp_connect_timeout(Some(CONNECT_TIMEOUT))
        .tcp_keepalive_time_ms(Some(KEEPALIVE.as_millis() as u32));
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    let options = options
        .tcp_keepalive_probe_interval_secs(Some(KEEPALIVE.as_secs() as u32))
        .tcp_keepalive_probe_count(Some(KEEPALIVE_PROBES));
    options
}

pub fn connect(server: &Server) -> Result<Conn> {
    // The driver would not say which file it cannot open.
    let identity = server.client_identity().into_iter().flat_map(<[&Path; 2]>::from);
    for file in identity.chain(server.own_ca().filter(|_| server.tls != Tls::Disable)) {
        std::fs::File::open(file).on("read", file)?;
    }
    // The driver has no limit on a handshake that would not also limit every query.
    let (send, receive) = mpsc::channel();
    let target = server.clone();
    std::thread::spawn(move || {
        let _ = send.send(match Conn::new(options(&target, target.tls)) {
            Err(mysql::Error::DriverError(mysql::DriverError::TlsNotSupported)) if target.tls == Tls::Prefer => {
                Conn::new(options(&target, Tls::Disable))
            }
            connected => connected,
        });
    });
    match receive.recv_timeout(CONNECT_TIMEOUT) {
        Ok(connected) => connected.map_err(|error| {
            driver::cannot_connect(server, &cause(&error)).with_sqlstate(sqlstate(&error)).caused_by(error)
        }),
        Err(_) => Err(driver::cannot_connect(server, "it does not answer")),
    }
}
