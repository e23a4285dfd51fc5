//! A PostgreSQL connection. It speaks the simple protocol, where values are the server's own text.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, SinkExt, Stream, StreamExt};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, SimpleQueryMessage};

use super::admin::SESSION_WORK;
use super::pooler::{self, NEW_TYPE_LOOKUPS, Pooled};
use super::{Postgres, binary, binary_input, login, settings, text, types};
use crate::db::connection::row_builder::RowBuilder;
use crate::db::driver::{self, Access, Cancel, Connect, Driver, Fetch, root_cause};
use crate::db::observer::{Event, notify};
use crate::db::url::{DbUrl, Server};
use crate::error::{Error, Result};
use crate::row::{Column, EachRow, Value};

pub struct PostgresDriver {
    server: Server,
    /// Taken on drop, which makes the driver end the session.
    client: Option<Client>,
    connection: JoinHandle<()>,
    runtime: Runtime,
    /// Borrowed for as long as a result is being read.
    row: RefCell<RowBuilder>,
    abandoned: Cell<bool>,
    in_transaction: Cell<bool>,
    loads_binary: Cell<bool>,
    pooled: Option<Pooled>,
    /// The digits after the point that the type `money` keeps.
    money_scale: Option<u32>,
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Error {
        let Some(refusal) = error.as_db_error() else {
            return Error::unavailable(format!("lost the connection to PostgreSQL: {}", root_cause(&error)));
        };
        let message = refusal
            .detail()
            .map_or_else(|| refusal.message().to_owned(), |detail| format!("{}: {detail}", refusal.message()));
        let message = message.replace('\n', " ");
        let code = refusal.code().code().to_owned();
        match code.as_str() {
            "40P01" | "40001" => Error::Deadlock(message.into()),
            "42501" | "55P03" => Error::unavailable(message),
            code if code.starts_with("08") || code.starts_with("57P") => {
                Error::unavailable(format!("lost the connection to PostgreSQL: {message}"))
            }
            code if ["53", "57", "58", "XX"].contains(&&code[..2]) => Error::unavailable(message),
            _ => Error::rejected(message),
        }
        .with_sqlstate(Some(&code))
        .caused_by(error)
    }
}

impl Connect for Postgres {
    fn connect(&self, url: &DbUrl, access: Access, timeout: Option<Duration>) -> Result<Box<dyn Driver>> {
        let server = url.server().expect("only a server's URL leads here");
        let runtime = new_runtime()?;
        let (client, connection) = login::connect(&runtime, server)?;
        let mut postgres = PostgresDriver {
            server: server.clone(),
            client: Some(client),
            connection,
            runtime,
            row: RefCell::default(),
            abandoned: Cell::new(false),
            in_transaction: Cell::new(false),
            loads_binary: Cell::new(true),
            pooled: None,
            money_scale: None,
        };
        let pin = settings::query(access, driver::server_timeout(timeout));
        let [backend, money_scale, for_each_transaction] = postgres.strings(&pin)?.swap_remove(0);
        postgres.money_scale = money_scale.parse().ok();
        if for_each_transaction.is_empty() {
            notify(Event::SessionOpened(backend.parse().unwrap_or(0)));
        } else {
            postgres.pooled = Some(Pooled::new(for_each_transaction));
        }
        Ok(Box::new(postgres))
    }
}

impl PostgresDriver {
    fn client(&self) -> &Client {
        self.client.as_ref().expect("present until dropped")
    }

    /// Behind a pooler, a statement that is not in a transaction takes its settings with it.
    fn with_settings<'a>(&self, sql: &'a str) -> Cow<'a, str> {
        match &self.pooled {
            Some(pooled) if !self.in_transaction.get() => pooled.after_settings(sql).into(),
            _ => sql.into(),
        }
    }

    fn exchange(&self, sql: &str) -> Result<Vec<SimpleQueryMessage>> {
        let _idle = self.row.try_borrow_mut().map_err(|_| driver::connection_in_use())?;
        let send = |sql: &str| self.runtime.block_on(self.client().simple_query(sql));
        let answer = match self.with_settings(sql) {
            Cow::Borrowed(sql) => send(sql),
            Cow::Owned(with_settings) => match send(&with_settings) {
                // Such as VACUUM, which must be alone in its message.
                Err(error) if error.code() == Some(&SqlState::ACTIVE_SQL_TRANSACTION) => send(sql),
                answer => answer,
            },
        };
        if let Some(in_transaction) = leaves_transaction_open(sql) {
            self.in_transaction.set(in_transaction && answer.is_ok());
        }
        Ok(answer?)
    }

    /// NULL is empty.
    fn strings<const WIDTH: usize>(&self, sql: &str) -> Result<Vec<[String; WIDTH]>> {
        let strings = |message: &SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => Some(std::array::from_fn(|at| row.get(at).unwrap_or_default().to_owned())),
            _ => None,
        };
        Ok(self.exchange(sql)?.iter().filter_map(strings).collect())
    }

    fn number(&self, sql: &str) -> Result<u64> {
        Ok(self.strings(sql)?.first().and_then(|[number]| number.parse().ok()).unwrap_or(0))
    }

    /// Keeps one server session for `work`, whose prepared statement takes several messages.
    fn in_one_session<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.pooled.is_none() || self.in_transaction.get() {
            return work();
        }
        self.run("BEGIN")?;
        let result = work();
        if self.abandoned.get() {
            return result;
        }
        let ended = self.run(if result.is_ok() { "COMMIT" } else { "ROLLBACK" });
        result.and_then(|done| ended.map(|()| done))
    }

    fn prepare(&self, sql: &str) -> Result<Vec<Column>> {
        let statement = self.runtime.block_on(self.client().prepare(sql))?;
        let column = |described: &tokio_postgres::Column| match types::column(described) {
            money if money.sql_type == "money" => Column { limit: self.money_scale, ..money },
            column => column,
        };
        Ok(statement.columns().iter().map(column).collect())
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
        if how == Fetch::Copy {
            return self.in_one_session(|| self.copy_out(sql, columns, each));
        }
        let row = &mut *self.row.try_borrow_mut().map_err(|_| driver::connection_in_use())?;
        let sql = &*self.with_settings(sql);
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
    fn copy_out(&self, sql: &str, columns: &[Column], each: &mut EachRow) -> Result<()> {
        let row = &mut *self.row.try_borrow_mut().map_err(|_| driver::connection_in_use())?;
        let forms: Option<Vec<_>> = columns.iter().map(binary::Form::of).collect();
        let copy = format!("COPY ({sql}\n) TO STDOUT (FORMAT {})", if forms.is_some() { "binary" } else { "text" });
        self.drain(self.runtime.block_on(self.client().copy_out(&copy))?, |message| match &forms {
            Some(forms) => binary::emit_row(row, &message, forms, each),
            None => text::emit_copy_line(row, &message, columns, each),
        })
    }
}

impl Driver for PostgresDriver {
    fn fetch(&self, how: Fetch, sql: &str, params: &[Value], columns: &[Column], each: &mut EachRow) -> Result<()> {
        self.read(how, &text::with_literals(sql, params)?, columns, each)
    }

    /// The session's own statistics are exact only within a transaction.
    fn rows_examined_by(&self, query: &mut dyn FnMut() -> Result<()>) -> Result<Option<u64>> {
        let was_in_transaction = self.in_transaction.get();
        let (begin, end) = if was_in_transaction { ("", "") } else { ("BEGIN;", "; COMMIT") };
        let examined = SESSION_WORK;
        let before = self.number(&format!("{begin} SET LOCAL max_parallel_workers_per_gather = 0; {examined}"))?;
        query()?;
        let after = self.number(&format!("{examined}{end}"))?;
        self.in_transaction.set(was_in_transaction);
        Ok(Some(after.saturating_sub(before)))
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
        self.exchange(sql).map(drop)
    }

    /// A value that only the server can read refuses its rows, and makes the later ones go as text.
    fn load(&self, sql: &str, width: usize, columns: &[Column], values: &[Value]) -> Result<u64> {
        // Small pieces let the server work on one while we spell the next.
        const ROWS_PER_PIECE: usize = 256;
        let first = &values[..values.len().min(ROWS_PER_PIECE * width)];
        let forms = columns.iter().map(binary::Form::of).collect::<Option<Vec<_>>>().filter(|forms| {
            !forms.is_empty()
                && self.loads_binary.get()
                && binary_input::push_rows(&mut Vec::new(), forms, first).is_some()
        });
        let copy = async {
            self.row.try_borrow().map_err(|_| driver::connection_in_use())?;
            let sql = format!("{sql}{}", if forms.is_some() { " (FORMAT binary)" } else { "" });
            let mut sink = pin!(self.client().copy_in::<_, Bytes>(&sql).await?);
            let mut start = if forms.is_some() { binary::HEADER } else { &[] };
            for rows in values.chunks(ROWS_PER_PIECE * width) {
                let mut piece = Vec::with_capacity(rows.iter().map(|value| value.byte_len() + 14).sum());
                piece.extend_from_slice(std::mem::take(&mut start));
                match &forms {
                    Some(forms) => binary_input::push_rows(&mut piece, forms, rows).ok_or_else(|| {
                        self.loads_binary.set(false);
                        Error::rejected(String::new())
                    })?,
                    None => driver::push_tab_separated(&mut piece, rows, width, text::push_escaped_blob),
                }
                sink.send(piece.into()).await?;
            }
            Ok(sink.finish().await?)
        };
        self.in_one_session(|| self.runtime.block_on(copy))
    }

    fn describe(&self, sql: &str) -> Result<Vec<Column>> {
        let Some(pooled) = &self.pooled else { return self.prepare(sql) };
        self.in_one_session(|| {
            self.run(&format!("{} SAVEPOINT rowgauge_describe", pooled.prepare_type_lookups()))?;
            let columns = self.prepare(sql);
            let undo = if columns.is_ok() { "" } else { "ROLLBACK TO rowgauge_describe;" };
            let new = self.strings(&format!("{undo} RELEASE rowgauge_describe; {NEW_TYPE_LOOKUPS}"))?;
            self.run(&pooled.remove_type_lookups(new.into_iter().map(Into::into)))?;
            columns
        })
    }

    fn canceller(&self) -> Cancel {
        let (token, server) = (self.client().cancel_token(), self.server.clone());
        let is_pooled = self.pooled.is_some();
        Box::new(move || {
            let (Ok(runtime), Ok(tls)) = (new_runtime(), login::tls_connector(&server)) else { return };
            let request = async {
                if is_pooled {
                    _ = pooler::cancel(&token, &server, tls).await
                } else {
                    _ = token.cancel_query(tls).await
                }
            };
            _ = runtime.block_on(async { tokio::time::timeout(driver::CONNECT_TIMEOUT, request).await });
        })
    }

    fn set(&self, settings: &[(&str, &str)]) -> Result<()> {
        let statements = |scope: &str| -> String {
            settings.iter().map(|(name, value)| format!("SET {scope} {name} = {value};")).collect()
        };
        match &self.pooled {
            _ if self.in_transaction.get() => self.run(&statements("LOCAL")),
            Some(pooled) => {
                pooled.add_settings(&statements("LOCAL"));
                Ok(())
            }
            None => self.run(&statements("SESSION")),
        }
    }

    fn is_pooled(&self) -> bool {
        self.pooled.is_some()
    }
}

/// None for a statement that neither begins nor ends a transaction.
fn leaves_transaction_open(sql: &str) -> Option<bool> {
    let mut words = sql.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let is_any = |word: &str, any: &[&str]| any.iter().any(|other| word.eq_ignore_ascii_case(other));
    match words.next()? {
        first if is_any(first, &["BEGIN", "START"]) => Some(true),
        first if is_any(first, &["COMMIT", "END", "ROLLBACK", "ABORT"]) => {
            Some(words.take(2).any(|word| is_any(word, &["TO", "CHAIN"])))
        }
        _ => None,
    }
}

fn new_runtime() -> std::io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

impl Drop for PostgresDriver {
    fn drop(&mut self) {
        self.client = None;
        if !self.abandoned.get() {
            self.runtime
                .block_on(async { _ = tokio::time::timeout(Duration::from_secs(1), &mut self.connection).await });
        }
    }
}
