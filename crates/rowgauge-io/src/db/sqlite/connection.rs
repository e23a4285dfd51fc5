//! A SQLite connection and its cache of statements.

use std::cell::RefCell;
use std::hash::Hasher;
use std::time::Duration;

use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::catalog::{COLLATION, kind_of};
use super::dialect::HASH;
use super::statement::Statement;
use super::{Sqlite, lock_wait};
use crate::db::DbUrl;
use crate::db::driver::{Access, Cancel, Connect, Driver, Fetch};
use crate::error::{Error, OnPath, Result, refuse};
use crate::row::{Column, EachRow, Value};

const STATEMENTS_CACHED: usize = 8;

pub struct SqliteDriver {
    // Declared first, so that the statements are finalized before the connection closes.
    cache: RefCell<Vec<(String, Statement)>>,
    connection: Connection,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Error {
        use ErrorCode::*;
        let message = error.to_string();
        match error.sqlite_error_code() {
            Some(NotADatabase) => Error::input("it is not a SQLite database"),
            Some(CannotOpen | ReadOnly | PermissionDenied) => Error::input(message),
            Some(ConstraintViolation | TypeMismatch | TooBig | Unknown) | None => Error::rejected(message),
            Some(_) => Error::unavailable(message),
        }
        .caused_by(error)
    }
}

impl Connect for Sqlite {
    fn connect(&self, url: &DbUrl, access: Access, timeout: Option<Duration>) -> Result<Box<dyn Driver>> {
        let path = url.file().expect("SQLite has no server");
        if access != Access::Create {
            std::fs::metadata(path).on("open", path)?;
        }
        let flags = match access {
            Access::ReadOnly => OpenFlags::SQLITE_OPEN_READ_ONLY,
            Access::ReadWrite => OpenFlags::SQLITE_OPEN_READ_WRITE,
            Access::Create => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
        };
        // An absolute path is never taken for `:memory:` or a URI.
        let absolute = std::path::absolute(path).on("open", path)?;
        let open = |flags| -> rusqlite::Result<Connection> {
            let connection = Connection::open_with_flags(&absolute, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
            lock_wait::limit(&connection, timeout);
            connection.query_row("PRAGMA schema_version", [], |_| Ok(()))?;
            connection.create_scalar_function(HASH, -1, FunctionFlags::SQLITE_DETERMINISTIC, hash)?;
            connection.create_scalar_function(COLLATION, 2, FunctionFlags::SQLITE_DIRECTONLY, collation)?;
            Ok(connection)
        };
        let connection = match open(flags) {
            // A writer was killed, and only a connection that may write can roll its journal back.
            Err(error) if error.sqlite_extended_error_code() == Some(rusqlite::ffi::SQLITE_READONLY_ROLLBACK) => {
                open(OpenFlags::SQLITE_OPEN_READ_WRITE).and_then(|_| open(flags))
            }
            opened => opened,
        };
        Ok(Box::new(SqliteDriver { cache: RefCell::default(), connection: connection.on("open", path)? }))
    }
}

impl SqliteDriver {
    fn step_through(&self, sql: &str, params: &[Value], each: &mut EachRow) -> Result<()> {
        let cached = {
            let mut cache = self.cache.borrow_mut();
            cache.iter().rposition(|(text, _)| text == sql).map(|at| cache.remove(at))
        };
        let (text, mut statement) = match cached {
            Some(entry) => entry,
            None => (sql.to_owned(), Statement::prepare(&self.connection, sql)?),
        };
        let in_transaction = !self.connection.is_autocommit();
        let result = statement.run(params, each);
        let mut cache = self.cache.borrow_mut();
        if cache.len() == STATEMENTS_CACHED {
            cache.remove(0);
        }
        cache.push((text, statement));
        match result {
            // The schema asked for a rollback. Going on would write outside any transaction.
            Err(Error::Rejected(message)) if in_transaction && self.connection.is_autocommit() => {
                Err(Error::Input(message))
            }
            result => result,
        }
    }
}

impl Driver for SqliteDriver {
    fn fetch(&self, _: Fetch, sql: &str, params: &[Value], _: &[Column], each: &mut EachRow) -> Result<()> {
        self.step_through(sql, params, each)
    }

    fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        self.step_through(sql, params, &mut |_| Ok(()))?;
        Ok(self.connection.changes())
    }

    fn run(&self, sql: &str) -> Result<()> {
        self.step_through(sql, &[], &mut |_| Ok(()))
    }

    fn canceller(&self) -> Cancel {
        let handle = self.connection.get_interrupt_handle();
        Box::new(move || handle.interrupt())
    }

    fn set(&self, settings: &[(&str, &str)]) -> Result<()> {
        settings.iter().try_for_each(|(name, value)| self.run(&format!("PRAGMA {name} = {value}")))
    }

    fn describe(&self, sql: &str) -> Result<Vec<Column>> {
        let statement = self.connection.prepare(sql)?;
        if !statement.readonly() {
            refuse!("the query must only read");
        }
        let column = |column: rusqlite::Column| {
            let declared = column.decl_type().unwrap_or_default();
            Column { sql_type: declared.to_owned(), ..Column::new(column.name(), kind_of(declared)) }
        };
        Ok(statement.columns().map(column).collect())
    }
}

/// Stored parts depend on this hash, so it must never change.
fn hash(call: &mut Context) -> rusqlite::Result<i64> {
    let mut hasher = twox_hash::XxHash64::with_seed(0);
    for index in 0..call.len() {
        match call.get_raw(index) {
            ValueRef::Null => {}
            ValueRef::Integer(number) => hasher.write(&number.to_le_bytes()),
            ValueRef::Real(number) => hasher.write(&number.to_le_bytes()),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => hasher.write(bytes),
        }
        hasher.write(&[0]);
    }
    Ok((hasher.finish() >> 1) as i64)
}

fn collation(call: &mut Context) -> rusqlite::Result<Option<String>> {
    let (table, column) = (call.get::<String>(0)?, call.get::<String>(1)?);
    // SAFETY: the connection is only asked about its schema, on its own thread, within this call.
    let connection = unsafe { call.get_connection()? };
    let (_, collation, ..) = connection.column_metadata(None, table.as_str(), column.as_str())?;
    Ok(collation.map(|name| name.to_string_lossy().into_owned()))
}
