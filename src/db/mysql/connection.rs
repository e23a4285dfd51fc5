//! A MySQL or MariaDB connection.

use std::cell::{Cell, RefCell, RefMut};
use std::io::Write;
use std::sync::mpsc;

use mysql::consts::CapabilityFlags;
use mysql::prelude::Queryable;
use mysql::{Conn, LocalInfileHandler, OptsBuilder, SslOpts};

use super::values;
use crate::db::driver::{self, CONNECT_TIMEOUT, Driver, Fetch, KEEPALIVE, KEEPALIVE_PROBES};
use crate::db::row_builder::RowBuilder;
use crate::db::url::{Server, Tls};
use crate::db::{Access, cost};
use crate::error::{Error, Result};
use crate::meter::activity;
use crate::row::{Column, EachRow, Value};

/// Strict mode turns most silent changes into errors. The timeouts let a slow consumer keep its connection.
const SETTINGS: &str = "SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, sql_select_limit = DEFAULT,
    net_write_timeout = 86400, net_read_timeout = 3600, wait_timeout = 604800,
    sql_mode = CONCAT_WS(',', NULLIF(REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', ''), ''), 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')";

pub struct Mysql {
    connection: RefCell<Conn>,
    row: RefCell<RowBuilder>,
    abandoned: Cell<bool>,
}

/// The driver wraps each cause in `Kind { … }`.
fn cause(error: &mysql::Error) -> String {
    match error {
        mysql::Error::MySqlError(refusal) => refusal.message.replace('\n', " "),
        other => {
            let text = other.to_string();
            text.rsplit("{ ").next().unwrap_or(&text).trim_end_matches([' ', '}']).to_owned()
        }
    }
}

impl From<mysql::Error> for Error {
    fn from(error: mysql::Error) -> Error {
        const DEADLOCK: u16 = 1213;
        const DENIED: [u16; 6] = [1044, 1045, 1142, 1143, 1227, 1370];
        const OUT_OF_RESOURCES: [u16; 8] = [1021, 1030, 1037, 1041, 1114, 1205, 1317, 1969];
        const ENDED: [u16; 4] = [1053, 1152, 1153, 1927];
        let message = cause(&error);
        match &error {
            mysql::Error::MySqlError(refusal) if !ENDED.contains(&refusal.code) => match refusal.code {
                DEADLOCK => Error::Deadlock(message),
                code if DENIED.contains(&code) || OUT_OF_RESOURCES.contains(&code) => Error::Unavailable(message),
                _ => Error::Rejected(message),
            },
            mysql::Error::DriverError(mysql::DriverError::MismatchedStmtParams(..)) => Error::Input(message),
            _ => Error::Unavailable(format!("lost the connection to MySQL: {message}")),
        }
    }
}

fn options(server: &Server, tls: Tls) -> OptsBuilder {
    let ssl = SslOpts::default()
        .with_root_cert_path(server.ca_file.clone())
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

impl Mysql {
    pub fn connect(server: &Server, access: Access) -> Result<Mysql> {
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
        let mut connection = match receive.recv_timeout(CONNECT_TIMEOUT) {
            Ok(connected) => connected.map_err(|error| driver::cannot_connect(server, &cause(&error)))?,
            Err(_) => return Err(driver::cannot_connect(server, "it does not answer")),
        };
        connection.query_drop(SETTINGS)?;
        if access == Access::ReadOnly {
            connection.query_drop("SET SESSION TRANSACTION READ ONLY")?;
        }
        activity::session_opened(connection.connection_id().into());
        Ok(Mysql { connection: RefCell::new(connection), row: RefCell::default(), abandoned: Cell::new(false) })
    }

    fn connection(&self) -> Result<RefMut<'_, Conn>> {
        self.connection.try_borrow_mut().map_err(|_| driver::busy())
    }
}

/// The rows that the last statement matched, unless it altered or skipped a value, which MySQL only warns of.
fn matched_exactly(connection: &mut Conn) -> Result<u64> {
    const HARMLESS: [u16; 3] = [1287, 1592, 1681];
    let matched = connection.affected_rows();
    if connection.warnings() > 0 {
        let warnings: Vec<(String, u16, String)> = connection.query("SHOW WARNINGS")?;
        if let Some((.., message)) = warnings.into_iter().find(|(_, code, _)| !HARMLESS.contains(code)) {
            return Err(Error::Rejected(message));
        }
    }
    Ok(matched)
}

impl Driver for Mysql {
    fn fetch(&self, how: Fetch, sql: &str, params: &[Value], _: &[Column], each: &mut EachRow) -> Result<()> {
        let mut connection = self.connection()?;
        let mut result = connection.exec_iter(sql, values::parameters(params))?;
        let columns: Vec<_> = result.columns().as_ref().iter().map(values::describe).collect();
        let row = &mut *self.row.borrow_mut();
        let mut emit = |fetched: mysql::Row| {
            row.emit(columns.len(), |place, out| Ok(values::value(&fetched[place], &columns[place], out)), each)
        };
        if how == Fetch::Buffered {
            return result.collect::<Result<Vec<_>, _>>()?.into_iter().try_for_each(emit);
        }
        while let Some(fetched) = result.next() {
            if let Err(error) = emit(fetched?) {
                // Dropping the result would read the rest of it.
                std::mem::forget(result);
                self.abandoned.set(true);
                return Err(error);
            }
        }
        Ok(())
    }

    fn is_abandoned(&self) -> bool {
        self.abandoned.get()
    }

    fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        let mut connection = self.connection()?;
        connection.exec_drop(sql, values::parameters(params))?;
        matched_exactly(&mut connection)
    }

    fn run(&self, sql: &str) -> Result<()> {
        Ok(self.connection()?.query_drop(sql)?)
    }

    fn load(&self, sql: &str, width: usize, values: &[Value]) -> Result<u64> {
        let mut data = Vec::with_capacity(values.iter().map(|value| value.byte_len() + 12).sum());
        driver::push_tab_separated(&mut data, values, width, crate::row::push_hex);
        let mut connection = self.connection()?;
        // Whatever file the server asks for, it gets these rows and nothing else.
        connection.set_local_infile_handler(Some(LocalInfileHandler::new(move |_, server| server.write_all(&data))));
        let loaded = connection.query_drop(sql);
        connection.set_local_infile_handler(None);
        loaded?;
        matched_exactly(&mut connection)
    }

    fn describe(&self, sql: &str) -> Result<Vec<Column>> {
        Ok(self.connection()?.prep(sql)?.columns().iter().map(values::describe).collect())
    }
}

impl Drop for Mysql {
    fn drop(&mut self) {
        if activity::is_counting() && !self.abandoned.get() {
            activity::METERING_ROUND_TRIPS.add(1);
            let status =
                self.connection.get_mut().query::<(String, u64), _>(cost::MYSQL_SESSION_STATUS).unwrap_or_default();
            let session =
                cost::mysql_session(|name| status.iter().find(|(other, _)| other == name).map(|&(_, value)| value));
            activity::DB_WORK.add(session.work.unwrap_or(0));
            activity::SERVER_MEMORY.add(session.memory.unwrap_or(0));
        }
    }
}
