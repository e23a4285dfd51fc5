//! Reaches a PostgreSQL server and logs in.

use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres::{Client, Config, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::db::connection::tls;
use crate::db::driver::{self, CONNECT_TIMEOUT, KEEPALIVE, KEEPALIVE_PROBES, root_cause};
use crate::db::url::{Server, Tls};
use crate::error::Result;

pub fn tls_connector(server: &Server) -> Result<MakeRustlsConnect> {
    tls::client_config(server).map(MakeRustlsConnect::new)
}

fn config(server: &Server) -> Config {
    let mut config = Config::new();
    config.user(&server.user).port(server.port).application_name("rowgauge");
    config.keepalives_idle(KEEPALIVE).keepalives_interval(KEEPALIVE).keepalives_retries(KEEPALIVE_PROBES);
    config.ssl_mode(match server.tls {
        Tls::Disable => SslMode::Disable,
        Tls::Prefer => SslMode::Prefer,
        _ => SslMode::Require,
    });
    config.channel_binding(match server.own_option("channel_binding") {
        Some("disable") => ChannelBinding::Disable,
        Some("require") => ChannelBinding::Require,
        _ => ChannelBinding::Prefer,
    });
    match &server.socket {
        Some(folder) => config.host_path(folder),
        None => config.host(&server.host),
    };
    server.address.map(|address| config.hostaddr(address));
    server.password().map(|password| config.password(password));
    server.database.as_ref().map(|database| config.dbname(database));
    server.own_option("options").map(|options| config.options(options));
    config
}

/// Whether the session is of the kind that `target_session_attrs` asks for. The driver knows only two of the kinds.
async fn is_of_kind(client: &Client, kind: &str) -> Result<bool, tokio_postgres::Error> {
    let question = match kind {
        "read-write" => "SELECT 1 WHERE pg_catalog.current_setting('transaction_read_only') = 'off'",
        "read-only" => "SELECT 1 WHERE pg_catalog.current_setting('transaction_read_only') = 'on'",
        "primary" => "SELECT 1 WHERE NOT pg_catalog.pg_is_in_recovery()",
        "standby" => "SELECT 1 WHERE pg_catalog.pg_is_in_recovery()",
        _ => return Ok(true),
    };
    Ok(client.simple_query(question).await?.iter().any(|message| matches!(message, SimpleQueryMessage::Row(_))))
}

/// Also returns the task that carries the client's messages.
pub fn connect(runtime: &Runtime, server: &Server) -> Result<(Client, JoinHandle<()>)> {
    let (config, tls) = (config(server), tls_connector(server)?);
    let kind = server.own_option("target_session_attrs").unwrap_or("any");
    let log_in = async {
        let (client, connection) = config.connect(tls).await?;
        // Whoever is waiting for an answer hears of a failure.
        let carrier = runtime.spawn(async { _ = connection.await });
        Ok::<_, tokio_postgres::Error>(is_of_kind(&client, kind).await?.then_some((client, carrier)))
    };
    let cause = match runtime.block_on(async { tokio::time::timeout(CONNECT_TIMEOUT, log_in).await }) {
        Ok(Ok(Some(connected))) => return Ok(connected),
        Ok(Ok(None)) => format!("it is not {kind}, which target_session_attrs asks for"),
        Ok(Err(error)) => {
            let cause = error.as_db_error().map_or_else(|| root_cause(&error), |refusal| refusal.message().to_owned());
            return Err(driver::cannot_connect(server, &cause)
                .with_sqlstate(error.code().map(|code| code.code()))
                .caused_by(error));
        }
        Err(_) => "it does not answer".into(),
    };
    Err(driver::cannot_connect(server, &cause))
}
