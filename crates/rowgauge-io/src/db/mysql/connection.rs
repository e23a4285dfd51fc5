//! A MySQL or MariaDB connection.

use std::cell::{Cell, RefCell, RefMut};
use std::io::Write;
use std::time::Duration;

use mysql::prelude::Queryable;
use mysql::{Conn, LocalInfileHandler};

use super::login::{self, cause};
use super::{Mysql, admin, settings, values};
use crate::db::connection::row_builder::RowBuilder;
use crate::db::driver::{self, Access, Cancel, Connect, Driver, Fetch, SessionCost};
use crate::db::observer::{Event, notify};
use crate::db::url::{DbUrl, Server};
use crate::error::{Error, Result};
use crate::row::{Column, EachRow, Value};

pub struct MysqlDriver {
    server: Server,
    connection: RefCell<Conn>,
    row: RefCell<RowBuilder>,
    abandoned: Cell<bool>,
}

impl From<mysql::Error> for Error {
    fn from(error: mysql::Error) -> Error {
        const DEADLOCK: u16 = 1213;
        const DENIED: [u16; 6] = [1044, 1045, 1142, 1143, 1227, 1370];
        const OUT_OF_RESOURCES: [u16; 10] = [1021, 1030, 1037, 1041, 1114, 1205, 1317, 1412, 1969, 3024];
        const ENDED: [u16; 4] = [1053, 1152, 1153, 1927];
        let message = cause(&error);
        match &error {
            mysql::Error::MySqlError(refusal) if !ENDED.contains(&refusal.code) => match refusal.code {
                DEADLOCK => Error::Deadlock(message.into()),
                code if DENIED.contains(&code) || OUT_OF_RESOURCES.contains(&code) => Error::unavailable(message),
                _ => Error::rejected(message),
            },
            mysql::Error::DriverError(mysql::DriverError::MismatchedStmtParams(..)) => Error::input(message),
            _ => Error::unavailable(format!("lost the connection to MySQL: {message}")),
        }
        .with_sqlstate(login::sqlstate(&error))
        .caused_by(error)
    }
}

impl Connect for Mysql {
    fn connect(&self, url: &DbUrl, access: Access, timeout: Option<Duration>) -> Result<Box<dyn Driver>> {
        let server = url.server().expect("only a server's URL leads here");
        let mut connection = login::connect(server)?;
        connection.query_drop(settings::statements(driver::server_timeout(timeout)))?;
        if access == Access::ReadOnly {
            connection.query_drop("SET SESSION TRANSACTION READ ONLY")?;
        }
        notify(Event::SessionOpened(connection.connection_id().into()));
        Ok(Box::new(MysqlDriver {
            server: server.clone(),
            connection: RefCell::new(connection),
            row: RefCell::default(),
            abandoned: Cell::new(false),
        }))
    }
}

impl MysqlDriver {
    fn connection(&self) -> Result<RefMut<'_, Conn>> {
        self.connection.try_borrow_mut().map_err(|_| driver::connection_in_use())
    }
}

/// The message of the last statement's first warning for which `is_fault` holds.
fn first_warning(connection: &mut Conn, is_fault: impl Fn(u16) -> bool) -> Result<Option<String>> {
    if connection.warnings() == 0 {
        return Ok(None);
    }
    let warnings: Vec<(String, u16, String)> = connection.query("SHOW WARNINGS")?;
    if warnings.is_empty() {
        return Ok(Some("the server gave a warning, which its max_error_count of 0 hides".into()));
    }
    Ok(warnings.into_iter().find(|&(_, code, _)| is_fault(code)).map(|(.., message)| message))
}

/// The rows that the last statement matched, unless it altered or skipped a value, which MySQL only warns of.
fn matched_exactly(connection: &mut Conn) -> Result<u64> {
    // Deprecations, and a statement that is unsafe to replicate.
    const HARMLESS: [u16; 5] = [1287, 1592, 1681, 3090, 3135];
    let matched = connection.affected_rows();
    first_warning(connection, |code| !HARMLESS.contains(&code))?.map_or(Ok(matched), |why| Err(Error::rejected(why)))
}

/// Fails if the server cut the last result short, or a value in it, which it also only warns of.
fn require_whole_result(connection: &mut Conn) -> Result<()> {
    // GROUP_CONCAT was cut; a value passed max_allowed_packet; a limit on recursion or on rows examined; a lost character.
    const TRUNCATION_WARNINGS: [u16; 4] = [1260, 1301, 1931, 1977];
    let cut = |why| Err(Error::unavailable(format!("the server's result may not be whole: {why}")));
    first_warning(connection, |code| TRUNCATION_WARNINGS.contains(&code))?.map_or(Ok(()), cut)
}

impl Driver for MysqlDriver {
    fn fetch(&self, how: Fetch, sql: &str, params: &[Value], _: &[Column], each: &mut EachRow) -> Result<()> {
        let mut connection = self.connection()?;
        let mut result = connection.exec_iter(sql, values::parameters(params))?;
        let columns: Vec<_> = result.columns().as_ref().iter().map(values::describe).collect();
        let row = &mut *self.row.borrow_mut();
        let mut emit = |fetched: mysql::Row| {
            row.emit(columns.len(), |place, out| Ok(values::value(&fetched[place], &columns[place], out)), each)
        };
        if how == Fetch::Buffered {
            result.collect::<Result<Vec<_>, _>>()?.into_iter().try_for_each(emit)?;
            return require_whole_result(&mut connection);
        }
        while let Some(fetched) = result.next() {
            if let Err(error) = emit(fetched?) {
                // Dropping the result would read the rest of it.
                std::mem::forget(result);
                self.abandoned.set(true);
                return Err(error);
            }
        }
        drop(result);
        require_whole_result(&mut connection)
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

    fn load(&self, sql: &str, width: usize, _: &[Column], values: &[Value]) -> Result<u64> {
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

    fn session_cost(&self) -> Option<SessionCost> {
        let status: Vec<(String, u64)> = self.connection().ok()?.query(admin::SESSION_STATUS).ok()?;
        Some(admin::session_cost(|name| status.iter().find(|(other, _)| other == name).map(|&(_, value)| value)))
    }

    fn canceller(&self) -> Cancel {
        let (server, id) = (self.server.clone(), self.connection.borrow().connection_id());
        Box::new(move || _ = login::connect(&server).map(|mut other| other.query_drop(format!("KILL QUERY {id}"))))
    }

    fn set(&self, settings: &[(&str, &str)]) -> Result<()> {
        settings.iter().try_for_each(|(name, value)| self.run(&format!("SET SESSION {name} = {value}")))
    }

    fn describe(&self, sql: &str) -> Result<Vec<Column>> {
        Ok(self.connection()?.prep(sql)?.columns().iter().map(values::describe).collect())
    }
}
