//! What a connection to each database has to provide.

use std::time::Duration;

use crate::db::url::{DbUrl, Server};
use crate::error::{Error, Result, refuse};
use crate::row::{Column, EachRow, Value};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A silent peer is probed after this long, and given up after `KEEPALIVE_PROBES` more such waits.
pub const KEEPALIVE: Duration = Duration::from_secs(10);
pub const KEEPALIVE_PROBES: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ReadOnly,
    ReadWrite,
    /// As `ReadWrite`, and a missing SQLite file is created.
    Create,
}

#[derive(Default)]
pub struct SessionCost {
    pub work: Option<u64>,
    pub memory: Option<u64>,
    pub statements: Option<u64>,
}

/// How a result travels from the database.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fetch {
    /// Row by row.
    Stream,
    /// Whole, into the driver, before the first row is seen.
    Buffered,
    /// By PostgreSQL's COPY. Elsewhere the same as `Stream`.
    Copy,
}

/// Stops the statement that a connection is running. It is called on another thread.
pub type Cancel = Box<dyn Fn() + Send + Sync>;

pub trait Driver: Send {
    fn fetch(&self, how: Fetch, sql: &str, params: &[Value], columns: &[Column], each: &mut EachRow) -> Result<()>;

    /// Whether a result was left unread, so that the connection is best closed.
    fn is_abandoned(&self) -> bool {
        false
    }

    /// Returns the rows matched. A value that the database would alter is an [`Error::Rejected`].
    fn execute(&self, sql: &str, params: &[Value]) -> Result<u64>;

    fn run(&self, sql: &str) -> Result<()>;

    /// Runs the dialect's bulk statement over rows laid end to end. `columns` are theirs, where those are known.
    fn load(&self, _sql: &str, _width: usize, _columns: &[Column], _values: &[Value]) -> Result<u64> {
        refuse!("this database has no bulk path")
    }

    fn describe(&self, sql: &str) -> Result<Vec<Column>>;

    fn canceller(&self) -> Cancel;

    /// Changes settings for the rest of the transaction, or outside one for all that this connection does.
    fn set(&self, settings: &[(&str, &str)]) -> Result<()>;

    /// Runs `query`, and returns the rows that it examined where the session can count them. That takes two round trips.
    fn rows_examined_by(&self, query: &mut dyn FnMut() -> Result<()>) -> Result<Option<u64>> {
        query().map(|()| None)
    }

    /// What the session has cost so far, where the server keeps count. That takes one round trip.
    fn session_cost(&self) -> Option<SessionCost> {
        None
    }

    /// Whether a pooler stands between, which may have only one server session to give.
    fn is_pooled(&self) -> bool {
        false
    }
}

pub trait Connect {
    /// The default is for a database whose Cargo feature is off.
    fn connect(&self, url: &DbUrl, _access: Access, _timeout: Option<Duration>) -> Result<Box<dyn Driver>> {
        refuse!("this rowgauge was built without {}; turn on its Cargo feature", url.engine())
    }
}

/// The watchdog cancels first. The server's own limit is for when this process has been killed.
pub fn server_timeout(timeout: Option<Duration>) -> Option<Duration> {
    timeout.map(|timeout| timeout.saturating_add(Duration::from_secs(1)))
}

pub fn cannot_connect(server: &Server, cause: &str) -> Error {
    let tls = ["certificate", "tls", "ssl"].iter().any(|word| cause.to_lowercase().contains(word));
    let hint =
        if tls { " (the URL takes sslrootcert=FILE and sslmode=verify-full|verify-ca|require|disable)" } else { "" };
    let skipped = server.skipped_file.as_ref().map(|reason| format!("; {reason}")).unwrap_or_default();
    Error::unavailable(crate::text::secret::redact(&format!("cannot connect to {server}: {cause}{hint}{skipped}")))
}

pub fn connection_in_use() -> Error {
    Error::input("this connection is in the middle of a result; use `Db::beside` for a second one")
}

/// The deepest cause of an error, which is the one that says what happened.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

/// Appends rows in the tab-separated form that COPY and LOAD DATA share. `blob` writes what they do not share.
pub fn push_tab_separated(out: &mut Vec<u8>, values: &[Value], width: usize, blob: fn(&[u8], &mut Vec<u8>)) {
    for row in values.chunks(width) {
        for value in row {
            match value {
                Value::Null => out.extend_from_slice(b"\\N"),
                Value::Text(text) => push_escaped(text, out),
                Value::Blob(bytes) => blob(bytes, out),
                number => number.spell(out),
            }
            out.push(b'\t');
        }
        out.pop();
        out.push(b'\n');
    }
}

pub fn push_escaped(text: &[u8], out: &mut Vec<u8>) {
    if !crate::row::scan::has_any(text, *b"\\\t\n\r") {
        return out.extend_from_slice(text);
    }
    for &byte in text {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            _ => out.push(byte),
        }
    }
}
