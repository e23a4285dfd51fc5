//! A PostgreSQL connection. It speaks the simple protocol, where values are the server's own text.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, SinkExt, Stream, StreamExt};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio_postgres::{Client, SimpleQueryMessage};

use super::{binary, login, text, types};
use crate::db::driver::{self, Driver, Fetch, root_cause};
use crate::db::row_builder::RowBuilder;
use crate::db::url::Server;
use crate::db::{Access, cost};
use crate::error::{Error, Result};
use crate::meter::activity;
use crate::row::{Column, EachRow, Value};

/// Fixes every setting that changes how a value is spelled.
const SETTINGS: &str = "SET DateStyle = ISO; SET IntervalStyle = postgres; SET TimeZone = 'UTC';
    SET extra_float_digits = 3; SET bytea_output = hex; SET client_min_messages = error";

pub struct Postgres {
    /// Taken on drop, which makes the connection say goodbye.
    client: Option<Client>,
    connection: JoinHandle<()>,
    runtime: Runtime,
    /// Borrowed for as long as a result is being read.
    row: RefCell<RowBuilder>,
    abandoned: Cell<bool>,
    in_transaction: Cell<bool>,
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Error {
        let Some(refusal) = error.as_db_error() else {
            return Error::Unavailable(format!("lost the connection to PostgreSQL: {}", root_cause(&error)));
        };
        let message = refusal
            .detail()
            .map_or_else(|| refusal.message().to_owned(), |detail| format!("{}: {detail}", refusal.message()));
        let message = message.replace('\n', " ");
        match refusal.code().code() {
            "40P01" | "40001" => Error::Deadlock(message),
            "42501" | "55P03" => Error::Unavailable(message),
            code if code.starts_with("08") || code.starts_with("57P") => {
                Error::Unavailable(format!("lost the connection to PostgreSQL: {message}"))
            }
            code if ["53", "57", "58", "XX"].contains(&&code[..2]) => Error::Unavailable(message),
            _ => Error::Rejected(message),
        }
    }
}

impl Postgres {
    pub fn connect(server: &Server, access: Access) -> Result<Postgres> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (client, connection) = login::connect(&runtime, server)?;
        let postgres = Postgres {
            client: Some(client),
            connection,
            runtime,
            row: RefCell::default(),
            abandoned: Cell::new(false),
            in_transaction: Cell::new(false),
        };
        let read_only = if access == Access::ReadOnly { "SET default_transaction_read_only = on;" } else { "" };
        activity::session_opened(postgres.number(&format!("{SETTINGS}; {read_only} SELECT pg_backend_pid()"))?);
        Ok(postgres)
    }

    fn client(&self) -> &Client {
        self.client.as_ref().expect("present until dropped")
    }

    fn exchange(&self, sql: &str) -> Result<Vec<SimpleQueryMessage>> {
        let _idle = self.row.try_borrow_mut().map_err(|_| driver::busy())?;
        Ok(self.runtime.block_on(self.client().simple_query(sql))?)
    }

    fn number(&self, sql: &str) -> Result<u64> {
        let number = |message: &SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => row.get(0)?.parse().ok(),
            _ => None,
        };
        Ok(self.exchange(sql)?.iter().find_map(number).unwrap_or(0))
    }

    /// Enters the runtime only when nothing has arrived, and calls `each` outside it, where it may use another connection.
    fn drain<T>(
        &self,
        stream: impl Stream<Item = Result<T, tokio_postgres::Error>>,
        mut each: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut stream = pin!(stream);
        while let Some(item) = stream.next().now_or_never().unwrap_or_else(|| self.runtime.block_on(stream.next())) {
            each(item?).inspect_err(|_| self.abandoned.set(true))?;
        }
        Ok(())
    }

    fn read(&self, how: Fetch, sql: &str, columns: &[Column], each: &mut EachRow) -> Result<()> {
        let row = &mut *self.row.try_borrow_mut().map_err(|_| driver::busy())?;
        if how == Fetch::Copy {
            return self.copy_out(sql, columns, row, each);
        }
        let mut emit = |message: &SimpleQueryMessage| {
            let SimpleQueryMessage::Row(values) = message else { return Ok(()) };
            let value = |place, scratch| {
                Ok(text::value(values.try_get(place)?.map(str::as_bytes), columns.get(place), scratch))
            };
            row.emit(values.len(), value, each)
        };
        match how {
            Fetch::Buffered => self.runtime.block_on(self.client().simple_query(sql))?.iter().try_for_each(emit),
            _ => self.drain(self.runtime.block_on(self.client().simple_query_raw(sql))?, |message| emit(&message)),
        }
    }

    /// The server sends each row as a message of its own.
    fn copy_out(&self, sql: &str, columns: &[Column], row: &mut RowBuilder, each: &mut EachRow) -> Result<()> {
        let forms: Option<Vec<_>> = columns.iter().map(binary::Form::of).collect();
        let copy = format!("COPY ({sql}\n) TO STDOUT (FORMAT {})", if forms.is_some() { "binary" } else { "text" });
        self.drain(self.runtime.block_on(self.client().copy_out(&copy))?, |message| match &forms {
            Some(forms) => binary::emit_row(row, &message, forms, each),
            None => text::emit_copy_line(row, &message, columns, each),
        })
    }

    /// Counts the rows that `read` examines, by the session's own statistics. They are exact only within a transaction.
    fn counting_work(&self, read: impl FnOnce() -> Result<()>) -> Result<()> {
        let (begin, end) = if self.in_transaction.get() { ("", "") } else { ("BEGIN;", "; COMMIT") };
        let examined = cost::POSTGRES_SESSION_WORK;
        let before = self.number(&format!("{begin} SET LOCAL max_parallel_workers_per_gather = 0; {examined}"))?;
        read()?;
        activity::DB_WORK.add(self.number(&format!("{examined}{end}"))?.saturating_sub(before));
        activity::METERING_ROUND_TRIPS.add(2);
        Ok(())
    }
}

impl Driver for Postgres {
    fn fetch(&self, how: Fetch, sql: &str, params: &[Value], columns: &[Column], each: &mut EachRow) -> Result<()> {
        let sql = text::with_literals(sql, params)?;
        let mut read = || self.read(how, &sql, columns, each);
        if activity::is_counting_in_shared_database() { self.counting_work(read) } else { read() }
    }

    fn is_abandoned(&self) -> bool {
        self.abandoned.get()
    }

    fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        match self.exchange(&text::with_literals(sql, params)?)?.last() {
            Some(SimpleQueryMessage::CommandComplete(rows)) => Ok(*rows),
            _ => Ok(0),
        }
    }

    fn run(&self, sql: &str) -> Result<()> {
        if sql.starts_with("BEGIN") || sql == "COMMIT" || sql == "ROLLBACK" {
            self.in_transaction.set(sql.starts_with("BEGIN"));
        }
        self.exchange(sql).map(drop)
    }

    fn load(&self, sql: &str, width: usize, values: &[Value]) -> Result<u64> {
        // Small pieces let the server work on one while we spell the next.
        const ROWS_PER_PIECE: usize = 256;
        let _idle = self.row.try_borrow_mut().map_err(|_| driver::busy())?;
        self.runtime.block_on(async {
            let mut sink = pin!(self.client().copy_in::<_, Bytes>(sql).await?);
            for rows in values.chunks(ROWS_PER_PIECE * width) {
                let mut piece = Vec::with_capacity(rows.iter().map(|value| value.byte_len() + 12).sum());
                driver::push_tab_separated(&mut piece, rows, width, text::push_escaped_blob);
                sink.send(piece.into()).await?;
            }
            Ok(sink.finish().await?)
        })
    }

    fn describe(&self, sql: &str) -> Result<Vec<Column>> {
        let statement = self.runtime.block_on(self.client().prepare(sql))?;
        Ok(statement.columns().iter().map(types::column).collect())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.client = None;
        if !self.abandoned.get() {
            self.runtime
                .block_on(async { _ = tokio::time::timeout(Duration::from_secs(1), &mut self.connection).await });
        }
    }
}
