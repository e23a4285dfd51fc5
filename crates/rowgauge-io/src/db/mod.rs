//! One connection type over SQLite, PostgreSQL and MySQL. All SQL dialect lives under this module.

pub mod batch;
pub mod cost;
pub mod ddl;
mod destination;
mod dialect;
pub mod driver;
mod engine;
mod exact;
pub mod identity;
mod key;
mod mysql;
pub mod observer;
pub mod paging;
pub mod planner;
mod postgres;
mod query;
mod row_builder;
pub mod scratch;
mod sequence;
pub mod snapshot;
pub mod source;
mod sqlite;
pub mod table;
pub mod turn;
pub mod url;
pub mod watchdog;
mod write_sql;

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::driver::Driver;
pub use self::driver::Fetch;
pub use self::engine::Engine;
pub use self::url::DbUrl;
use self::observer::{Event, notify};
use self::watchdog::Watch;
use crate::error::{Error, Result};
use crate::row::page::Page;
use crate::row::{Column, EachRow, OwnedValue, Value, owned};

/// Tells a profile to charge what this module allocates to its caller.
pub const FILE: &str = file!();

/// For a statement on a user's own database, and for a trial.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ReadOnly,
    ReadWrite,
    /// As `ReadWrite`, and a missing SQLite file is created.
    Create,
}

/// A connection. Clones share it, and with it any transaction.
#[derive(Clone)]
pub struct Db(Rc<Connection>);

/// A connection that no one shares, and that can therefore move to another thread.
pub struct Connection {
    url: DbUrl,
    access: Access,
    cancelling: Cancelling,
    /// None once a result was given up half way: closing costs less than reading the rest.
    link: RefCell<Option<Link>>,
    in_transaction: Cell<bool>,
}

/// What cancels a connection's statements.
#[derive(Clone, Copy)]
enum Cancelling {
    Never,
    /// A signal, and this timeout if there is one.
    OnSignal(Option<Duration>),
}

struct Link {
    driver: Box<dyn Driver>,
    watch: Option<Arc<Watch>>,
}

impl Link {
    fn open(url: &DbUrl, access: Access, cancelling: Cancelling) -> Result<Link> {
        let Cancelling::OnSignal(timeout) = cancelling else {
            return Ok(Link { driver: driver::connect(url, access, None)?, watch: None });
        };
        let driver = driver::connect(url, access, timeout)?;
        Ok(Link { watch: Watch::start(timeout, || driver.canceller()), driver })
    }

    fn send<T>(&self, is_query: bool, statement: impl FnOnce(&dyn Driver) -> Result<T>) -> Result<T> {
        match &self.watch {
            Some(watch) => watch.during(is_query, || statement(&*self.driver)),
            None => statement(&*self.driver),
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some(observer) = observer::installed().filter(|_| !self.driver.is_abandoned()) {
            observer.closing(&*self.driver);
        }
    }
}

impl From<Connection> for Db {
    fn from(connection: Connection) -> Db {
        Db(Rc::new(connection))
    }
}

impl Db {
    /// Opens a SQLite path or a `sqlite:`, `postgres://` or `mysql://` URL.
    pub fn open(url: &str) -> Result<Db> {
        Db::connect(&url.parse()?, Access::ReadWrite)
    }

    /// Opens a session that the database does not let write.
    pub fn open_read_only(url: &str) -> Result<Db> {
        Db::connect(&url.parse()?, Access::ReadOnly)
    }

    #[doc(hidden)]
    pub fn connect(url: &DbUrl, access: Access) -> Result<Db> {
        Db::new(url, access, Cancelling::OnSignal(None))
    }

    /// A read-only session in which no statement takes longer than `timeout`.
    #[doc(hidden)]
    pub fn read_within(url: &DbUrl, timeout: Option<Duration>) -> Result<Db> {
        Db::new(url, Access::ReadOnly, Cancelling::OnSignal(timeout))
    }

    /// A session that goes on after a signal.
    #[doc(hidden)]
    pub fn for_clean_up(url: &DbUrl) -> Result<Db> {
        Db::new(url, Access::ReadWrite, Cancelling::Never)
    }

    fn new(url: &DbUrl, access: Access, cancelling: Cancelling) -> Result<Db> {
        let link = RefCell::new(Some(Link::open(url, access, cancelling)?));
        Ok(Connection { url: url.clone(), access, cancelling, link, in_transaction: Cell::new(false) }.into())
    }

    /// A connection that can write while this one is in the middle of a result.
    ///
    /// On a server that is a second one. On SQLite it is this one, since a second would wait for its lock.
    pub fn beside(&self) -> Result<Db> {
        if self.engine() == Engine::Sqlite {
            Ok(self.clone())
        } else {
            Db::new(self.url(), self.0.access, self.0.cancelling)
        }
    }

    #[doc(hidden)]
    pub fn into_connection(self) -> Connection {
        Rc::into_inner(self.0).expect("the connection has no clones")
    }

    #[doc(hidden)]
    pub fn url(&self) -> &DbUrl {
        &self.0.url
    }

    #[doc(hidden)]
    pub fn engine(&self) -> Engine {
        self.0.url.engine()
    }

    /// How a parameter is marked in SQL for this database. Build statements with it in place of `?` or `$1`.
    pub fn parameter(&self) -> &'static str {
        self.engine().parameter()
    }

    fn link(&self) -> Result<Ref<'_, Link>> {
        if self.0.link.borrow().is_none() {
            if self.0.in_transaction.get() {
                return Err(Error::unavailable("the transaction ended when a result was given up half way"));
            }
            self.0.link.replace(Some(Link::open(self.url(), self.0.access, self.0.cancelling)?));
        }
        Ok(Ref::map(self.0.link.borrow(), |link| link.as_ref().expect("connected above")))
    }

    fn record(&self, sql: &str) {
        notify(Event::Statement(self.engine(), sql));
    }

    /// Runs a query, and streams its rows to `each`. PostgreSQL's values all arrive as text.
    pub fn query(&self, sql: &str, params: &[Value], each: &mut EachRow) -> Result<()> {
        self.fetch(Fetch::Stream, sql, params, &[], each)
    }

    /// Runs a query whose result has these `columns`.
    pub(crate) fn fetch(
        &self,
        how: Fetch,
        sql: &str,
        params: &[Value],
        columns: &[Column],
        each: &mut EachRow,
    ) -> Result<()> {
        self.record(sql);
        let link = self.link()?;
        let result = link.send(true, |driver| {
            let mut query = || driver.fetch(how, sql, params, columns, each);
            match observer::installed() {
                Some(observer) => observer.around_query(driver, &mut query),
                None => query(),
            }
        });
        if link.driver.is_abandoned() {
            drop(link);
            self.0.link.take();
        }
        result
    }

    /// Runs a statement, and returns the number of rows that it matched.
    pub fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        self.record(sql);
        let started = (!self.0.in_transaction.get()).then(Instant::now);
        let matched = self.link()?.send(false, |driver| driver.execute(sql, params))?;
        if let Some(started) = started {
            notify(Event::TransactionEnded(started.elapsed()));
        }
        Ok(matched)
    }

    /// Runs a statement that changes no rows: DDL, a setting, or transaction control.
    #[doc(hidden)]
    pub fn run(&self, sql: &str) -> Result<()> {
        self.record(sql);
        self.link()?.send(false, |driver| driver.run(sql))
    }

    /// Changes settings for the rest of the transaction, or outside one for all that this connection does.
    #[doc(hidden)]
    pub fn set(&self, settings: &[(&str, &str)]) -> Result<()> {
        if settings.is_empty() { Ok(()) } else { self.link()?.send(false, |driver| driver.set(settings)) }
    }

    pub(crate) fn is_pooled(&self) -> Result<bool> {
        Ok(self.link()?.driver.is_pooled())
    }

    /// Sends rows by the server's bulk path, and returns how many it stored.
    fn load(&self, sql: &str, width: usize, values: &[Value]) -> Result<u64> {
        self.record(sql);
        self.link()?.send(false, |driver| driver.load(sql, width, values))
    }

    #[doc(hidden)]
    pub fn rows(&self, sql: &str, params: &[Value]) -> Result<Vec<Vec<OwnedValue>>> {
        let mut rows = Vec::new();
        self.query(sql, params, &mut |row| {
            rows.push(owned(row));
            Ok(())
        })?;
        Ok(rows)
    }

    /// Rows as strings, for catalog queries. NULL is empty.
    pub(crate) fn strings(&self, sql: &str, params: &[Value]) -> Result<Vec<Vec<String>>> {
        let text = |value: OwnedValue| match value.value() {
            Value::Blob(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            value => value.to_string(),
        };
        Ok(self.rows(sql, params)?.into_iter().map(|row| row.into_iter().map(text).collect()).collect())
    }

    /// The first value of each row.
    pub(crate) fn list(&self, sql: &str, params: &[Value]) -> Result<Vec<String>> {
        Ok(self.strings(sql, params)?.into_iter().filter_map(|row| row.into_iter().next()).collect())
    }

    #[doc(hidden)]
    pub fn number(&self, sql: &str, params: &[Value]) -> Result<Option<i64>> {
        Ok(self.list(sql, params)?.first().and_then(|text| text.parse().ok()))
    }

    /// Appends a query's rows to a page.
    pub(crate) fn fill(&self, page: &mut Page, sql: &paging::Sql, columns: &[Column]) -> Result<()> {
        sql.fetch(self, Fetch::Stream, columns, &mut |row| {
            page.push(row);
            Ok(())
        })
    }

    /// The columns of a query, without running it.
    #[doc(hidden)]
    pub fn describe(&self, sql: &str) -> Result<Vec<Column>> {
        self.link()?.send(true, |driver| driver.describe(sql))
    }

    #[doc(hidden)]
    pub fn version(&self) -> Result<String> {
        Ok(self.list(self.engine().version_query(), &[])?.concat())
    }

    /// Begins a transaction that writes.
    #[doc(hidden)]
    pub fn begin(&self) -> Result<Transaction> {
        self.transaction(self.engine().begin_writing(), Some(Instant::now()))
    }

    fn transaction(&self, begin: &str, writing_since: Option<Instant>) -> Result<Transaction> {
        if self.0.in_transaction.get() {
            return Err(Error::input("this connection is already in a transaction"));
        }
        self.run(begin)?;
        self.0.in_transaction.set(true);
        Ok(Transaction { db: self.clone(), writing_since, rolls_back: true })
    }

    /// Runs a query that may be refused, without harm to the transaction that it is in.
    fn probe<T>(&self, query: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.0.in_transaction.get() { self.attempt(query) } else { query() }
    }

    /// Runs `work` so that a refusal undoes it and leaves the connection as it was.
    fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.0.in_transaction.get() {
            let transaction = self.begin()?;
            return work().and_then(|done| transaction.commit().map(|()| done));
        }
        // SQLite undoes a failed statement by itself.
        if self.engine() == Engine::Sqlite {
            return work();
        }
        self.run("SAVEPOINT rowgauge")?;
        let result = work();
        if let Err(Error::Rejected(_)) = result {
            self.run("ROLLBACK TO SAVEPOINT rowgauge")?;
        }
        if matches!(result, Ok(_) | Err(Error::Rejected(_))) && self.engine() == Engine::Postgres {
            self.run("RELEASE SAVEPOINT rowgauge")?;
        }
        result
    }
}

/// An open transaction. Dropping it rolls it back.
pub struct Transaction {
    db: Db,
    writing_since: Option<Instant>,
    rolls_back: bool,
}

impl Transaction {
    pub fn commit(mut self) -> Result<()> {
        self.db.run("COMMIT")?;
        self.rolls_back = false;
        self.db.0.in_transaction.set(false);
        if let Some(since) = self.writing_since {
            notify(Event::TransactionEnded(since.elapsed()));
        }
        Ok(())
    }

    /// Lets it last for as long as the connection does.
    fn leave_open(mut self) {
        self.rolls_back = false;
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.rolls_back {
            // If this fails the connection is gone, and the transaction with it.
            let _ = self.db.run("ROLLBACK");
            self.db.0.in_transaction.set(false);
        }
    }
}
