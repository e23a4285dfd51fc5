//! The row loop, on SQLite's C interface. rusqlite's own copies each bound value and makes three checked calls
//! for each value read, and this loop is most of the time of an export or an import.

use std::ffi::{CStr, c_int};
use std::ptr::{self, NonNull};

use rusqlite::{Connection, ffi};

use crate::error::{Error, Result, refuse};
use crate::row::{EachRow, Value, recycle};

/// It must be dropped before its connection, and move between threads only together with it.
pub struct Statement {
    raw: NonNull<ffi::sqlite3_stmt>,
    row: Vec<Value<'static>>,
}

// SAFETY: see above; `SqliteDriver` owns both.
unsafe impl Send for Statement {}

/// # Safety
/// `db` must be an open connection.
unsafe fn last_error(db: *mut ffi::sqlite3) -> Error {
    // SAFETY: SQLite always has a message, valid until the next call on the connection.
    let (code, message) = unsafe { (ffi::sqlite3_extended_errcode(db), CStr::from_ptr(ffi::sqlite3_errmsg(db))) };
    rusqlite::Error::SqliteFailure(ffi::Error::new(code), Some(message.to_string_lossy().into_owned())).into()
}

impl Statement {
    pub fn prepare(connection: &Connection, sql: &str) -> Result<Statement> {
        let Ok(length) = c_int::try_from(sql.len()) else { refuse!("the statement is too long") };
        let (mut raw, mut tail) = (ptr::null_mut(), ptr::null());
        // SAFETY: the connection is open, `sql` has `length` bytes, and `tail` is left pointing into it.
        let parsed = unsafe {
            let db = connection.handle();
            if ffi::sqlite3_prepare_v2(db, sql.as_ptr().cast(), length, &mut raw, &mut tail) != ffi::SQLITE_OK {
                return Err(last_error(db));
            }
            tail.offset_from_unsigned(sql.as_ptr().cast())
        };
        let Some(raw) = NonNull::new(raw) else { refuse!("the statement is empty") };
        let statement = Statement { raw, row: Vec::new() };
        if !sql[parsed..].trim().is_empty() {
            refuse!("give one statement at a time");
        }
        Ok(statement)
    }

    pub fn run(&mut self, params: &[Value], each: &mut EachRow) -> Result<()> {
        let raw = self.raw.as_ptr();
        // SAFETY: the statement is valid. Parameters are lent to it only until they are cleared below; after a panic
        // it is finalized without being stepped again. A row is lent to `each` only until the next step.
        unsafe {
            let result = bind(raw, params).and_then(|()| {
                let mut width = None;
                loop {
                    match ffi::sqlite3_step(raw) {
                        ffi::SQLITE_ROW => {}
                        ffi::SQLITE_DONE => return Ok(()),
                        _ => return Err(last_error(ffi::sqlite3_db_handle(raw))),
                    }
                    let width = *width.get_or_insert_with(|| ffi::sqlite3_column_count(raw));
                    let mut row = recycle(std::mem::take(&mut self.row));
                    row.extend((0..width).map(|index| value(ffi::sqlite3_column_value(raw, index))));
                    each(&row)?;
                    self.row = recycle(row);
                }
            });
            ffi::sqlite3_reset(raw);
            ffi::sqlite3_clear_bindings(raw);
            result
        }
    }
}

/// # Safety
/// `raw` must be a valid statement, and must not be stepped once `params` is gone.
unsafe fn bind(raw: *mut ffi::sqlite3_stmt, params: &[Value]) -> Result<()> {
    // SAFETY: as above. An empty slice's pointer is not null, so it binds an empty value and not NULL.
    unsafe {
        if ffi::sqlite3_bind_parameter_count(raw) as usize != params.len() {
            refuse!("the statement has parameters without values");
        }
        for (index, param) in (1..).zip(params) {
            let (lent, utf8) = (ffi::SQLITE_STATIC(), ffi::SQLITE_UTF8 as u8);
            let code = match *param {
                Value::Null => ffi::SQLITE_OK,
                Value::Int(number) => ffi::sqlite3_bind_int64(raw, index, number),
                Value::Float(number) => ffi::sqlite3_bind_double(raw, index, number),
                Value::Text(text) => {
                    ffi::sqlite3_bind_text64(raw, index, text.as_ptr().cast(), text.len() as u64, lent, utf8)
                }
                Value::Blob(blob) => {
                    ffi::sqlite3_bind_blob64(raw, index, blob.as_ptr().cast(), blob.len() as u64, lent)
                }
            };
            if code != ffi::SQLITE_OK {
                return Err(rusqlite::Error::SqliteFailure(ffi::Error::new(code), None).into());
            }
        }
    }
    Ok(())
}

/// # Safety
/// `raw` must be a value of the current row, on a connection that no other thread is using.
#[inline]
unsafe fn value<'row>(raw: *mut ffi::sqlite3_value) -> Value<'row> {
    // SAFETY: as above. The length is asked for after the pointer, as SQLite requires.
    unsafe {
        let bytes = |start: *const u8| match ffi::sqlite3_value_bytes(raw) {
            0 => &[][..],
            _ if start.is_null() => panic!("SQLite ran out of memory"),
            length => std::slice::from_raw_parts(start, length as usize),
        };
        match ffi::sqlite3_value_type(raw) {
            ffi::SQLITE_INTEGER => Value::Int(ffi::sqlite3_value_int64(raw)),
            ffi::SQLITE_FLOAT => Value::Float(ffi::sqlite3_value_double(raw)),
            ffi::SQLITE_TEXT => Value::Text(bytes(ffi::sqlite3_value_text(raw))),
            ffi::SQLITE_BLOB => Value::Blob(bytes(ffi::sqlite3_value_blob(raw).cast())),
            _ => Value::Null,
        }
    }
}

impl Drop for Statement {
    fn drop(&mut self) {
        // SAFETY: the statement is valid, and is not used again.
        unsafe { ffi::sqlite3_finalize(self.raw.as_ptr()) };
    }
}
