//! Reaches a PostgreSQL server and logs in.

use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config};

use super::tls;
use crate::db::driver::{self, CONNECT_TIMEOUT, KEEPALIVE, KEEPALIVE_PROBES, root_cause};
use crate::db::url::{Server, Tls};
use crate::error::Result;

fn config(server: &Server) -> Config {
    let mut config = Config::new();
    config.user(&server.user).port(server.port).application_name("rowgauge");
    config.keepalives_idle(KEEPALIVE).keepalives_interval(KEEPALIVE).keepalives_retries(KEEPALIVE_PROBES);
    config.ssl_mode(match server.tls {
        Tls::Disable => SslMode::Disable,
        Tls::Prefer => SslMode::Prefer,
        _ => SslMode::Require,
    });
    match &server.socket {
        Some(folder) => config.host_path(folder),
        None => config.host(&server.host),
    };
    server.address.map(|address| config.hostaddr(address));
    server.password().map(|password| config.password(password));
    server.database.as_ref().map(|database| config.dbname(database));
    server.options.as_ref().map(|options| config.options(options));
    config
}

/// Also returns the task that carries the client's messages.
pub fn connect(runtime: &Runtime, server: &Server) -> Result<(Client, JoinHandle<()>)> {
    let (config, tls) = (config(server), tls::connector(server)?);
    match runtime.block_on(async { tokio::time::timeout(CONNECT_TIMEOUT, config.connect(tls)).await }) {
        // Whoever is waiting for an answer hears of a failure.
        Ok(Ok((client, connection))) => Ok((client, runtime.spawn(async { _ = connection.await }))),
        Ok(Err(error)) => {
            let cause = error.as_db_error().map_or_else(|| root_cause(&error), |refusal| refusal.message().to_owned());
            Err(driver::cannot_connect(server, &cause))
        }
        Err(_) => Err(driver::cannot_connect(server, "it does not answer")),
    }
}
