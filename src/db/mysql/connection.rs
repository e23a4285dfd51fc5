//! A MySQL or MariaDB connection.

use std::cell::{Cell, RefCell, RefMut};
use std::io::Write;

use mysql::prelude::Queryable;
use mysql::{Conn, LocalInfileHandler};

use super::login::{self, cause};
use super::values;
use crate::db::driver::{self, Driver, Fetch};
use crate::db::row_builder::RowBuilder;
use crate::db::url::Server;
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

impl Mysql {
    pub fn connect(server: &Server, access: Access) -> Result<Mysql> {
        let mut connection = login::connect(server)?;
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
