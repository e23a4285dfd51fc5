//! A connection to any database, and its transactions.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::driver::{Access, Driver, Fetch};
use super::observer::{self, Event, notify};
use super::placeholders;
use super::watchdog::Watch;
use crate::db::capabilities::Savepoints;
use crate::db::{DbUrl, Engine};
use crate::error::{Error, Result};
use crate::row::{Column, EachRow, OwnedValue, Value, owned};

/// For a statement on a user's own database, and for a trial.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// A connection. Clones share it, and with it any transaction.
///
/// ```
/// # let (_folder, db) = rowgauge_io::example_shop()?;
/// let db = rowgauge_io::Db::open("shop.db")?;
/// db.execute("INSERT INTO people VALUES (?, ?)", &[4.into(), "Cy".into()])?;
/// db.query("SELECT name FROM people WHERE id = $1", &[4.into()], &mut |row| {
///     assert_eq!(row[0].as_str(), Some("Cy"));
///     Ok(())
/// })?;
/// # Ok::<(), rowgauge_io::Error>(())
/// ```
#[derive(Clone)]
pub struct Db(Rc<Connection>);

/// A connection that no one shares, and that can therefore move to another thread.
pub struct Connection {
    url: DbUrl,
    access: Access,
    cancelling: Cancelling,
    /// None once a result was given up half way: closing costs less than reading the rest.
    link: RefCell<Option<Link>>,
    state: Cell<State>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    /// In a transaction that rowgauge began for its own work.
    Internal,
    /// In a transaction from [`Db::transaction`].
    User,
    /// In such a transaction, and one of its statements has failed.
    Failed,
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
            return Ok(Link { driver: url.engine().connect(url, access, None)?, watch: None });
        };
        let driver = url.engine().connect(url, access, timeout)?;
        Ok(Link { watch: Watch::start(timeout, || driver.canceller()), driver })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some(observer) = observer::installed().filter(|_| !self.driver.is_abandoned()) {
            observer.closing(&*self.driver);
        }
    }
}

impl std::fmt::Debug for Db {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Db").field(&self.url().to_string()).finish()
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

    /// The same, in a session that may write.
    #[doc(hidden)]
    pub fn write_within(url: &DbUrl, timeout: Duration) -> Result<Db> {
        Db::new(url, Access::ReadWrite, Cancelling::OnSignal(Some(timeout)))
    }

    /// A session that goes on after a signal.
    #[doc(hidden)]
    pub fn for_clean_up(url: &DbUrl) -> Result<Db> {
        Db::new(url, Access::ReadWrite, Cancelling::Never)
    }

    fn new(url: &DbUrl, access: Access, cancelling: Cancelling) -> Result<Db> {
        let link = RefCell::new(Some(Link::open(url, access, cancelling)?));
        Ok(Connection { url: url.clone(), access, cancelling, link, state: Cell::new(State::Idle) }.into())
    }

    /// A connection that can write while this one is in the middle of a result.
    ///
    /// On a server that is a second one. On SQLite it is this one, since a second would wait for its lock.
    pub fn beside(&self) -> Result<Db> {
        if self.engine().is_server() { Db::new(self.url(), self.0.access, self.0.cancelling) } else { Ok(self.clone()) }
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

    /// The driver's own mark for a parameter. Statements may use it in place of `?` or `$1`.
    pub fn parameter(&self) -> &'static str {
        self.engine().parameter()
    }

    fn link(&self) -> Result<Ref<'_, Link>> {
        if self.0.link.borrow().is_none() {
            if self.in_transaction() {
                return Err(Error::unavailable("the transaction ended when a result was given up half way"));
            }
            self.0.link.replace(Some(Link::open(self.url(), self.0.access, self.0.cancelling)?));
        }
        Ok(Ref::map(self.0.link.borrow(), |link| link.as_ref().expect("connected above")))
    }

    pub(crate) fn in_transaction(&self) -> bool {
        self.0.state.get() != State::Idle
    }

    pub(crate) fn in_user_transaction(&self) -> bool {
        matches!(self.0.state.get(), State::User | State::Failed)
    }

    fn record(&self) {
        notify(Event::Statement(self.engine()));
    }

    fn send<T>(&self, is_query: bool, statement: impl FnOnce(&dyn Driver) -> Result<T>) -> Result<T> {
        let link = self.link()?;
        let result = match &link.watch {
            Some(watch) => watch.during(is_query, || statement(&*link.driver)),
            None => statement(&*link.driver),
        };
        if result.is_err() && self.in_user_transaction() {
            self.0.state.set(State::Failed);
        }
        if link.driver.is_abandoned() {
            drop(link);
            self.0.link.take();
        }
        result
    }

    /// Runs a query, and streams its rows to `each`. PostgreSQL's values all arrive as text.
    ///
    /// On every database, mark parameters with `?`, or with `$1`, `$2` and so on. A mark inside a string, a comment or
    /// a quoted name is left alone. PostgreSQL's `?` operators need `$1`, or a statement without parameters.
    pub fn query(&self, sql: &str, params: &[Value], each: &mut EachRow) -> Result<()> {
        let (sql, params) = placeholders::for_driver(self.engine(), sql, params)?;
        self.fetch(Fetch::Stream, &sql, &params, &[], each)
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
        self.record();
        self.send(true, |driver| {
            let mut query = || driver.fetch(how, sql, params, columns, each);
            match observer::installed() {
                Some(observer) => observer.around_query(driver, &mut query),
                None => query(),
            }
        })
    }

    /// Runs a statement, and returns the number of rows that it matched. Parameters are marked as for [`Db::query`].
    pub fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        let (sql, params) = placeholders::for_driver(self.engine(), sql, params)?;
        self.execute_as_is(&sql, &params)
    }

    /// For a statement that has the driver's own marks.
    pub(crate) fn execute_as_is(&self, sql: &str, params: &[Value]) -> Result<u64> {
        self.record();
        let started = (!self.in_transaction()).then(Instant::now);
        let matched = self.send(false, |driver| driver.execute(sql, params))?;
        if let Some(started) = started {
            notify(Event::TransactionEnded(started.elapsed()));
        }
        Ok(matched)
    }

    /// Runs a statement that changes no rows: DDL, a setting, or transaction control.
    #[doc(hidden)]
    pub fn run(&self, sql: &str) -> Result<()> {
        self.record();
        self.send(false, |driver| driver.run(sql))
    }

    /// Changes settings for the rest of the transaction, or outside one for all that this connection does.
    #[doc(hidden)]
    pub fn set(&self, settings: &[(&str, &str)]) -> Result<()> {
        if settings.is_empty() { Ok(()) } else { self.send(false, |driver| driver.set(settings)) }
    }

    pub(crate) fn is_pooled(&self) -> Result<bool> {
        Ok(self.link()?.driver.is_pooled())
    }

    /// Sends rows by the server's bulk path, and returns how many it stored.
    pub(crate) fn load(&self, sql: &str, width: usize, columns: &[Column], values: &[Value]) -> Result<u64> {
        self.record();
        self.send(false, |driver| driver.load(sql, width, columns, values))
    }

    #[doc(hidden)]
    pub fn rows(&self, sql: &str, params: &[Value]) -> Result<Vec<Vec<OwnedValue>>> {
        let mut rows = Vec::new();
        self.fetch(Fetch::Stream, sql, params, &[], &mut |row| {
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

    /// The columns of a query, without running it.
    #[doc(hidden)]
    pub fn describe(&self, sql: &str) -> Result<Vec<Column>> {
        self.send(true, |driver| driver.describe(sql))
    }

    #[doc(hidden)]
    pub fn version(&self) -> Result<String> {
        Ok(self.list(self.engine().version_query(), &[])?.concat())
    }

    /// Begins a transaction. It covers all that this connection and its clones do until it ends.
    pub fn transaction(&self) -> Result<Transaction> {
        self.begin().inspect(|_| self.0.state.set(State::User))
    }

    /// Begins a transaction that writes, for code that knows which failures it can go on after.
    #[doc(hidden)]
    pub fn begin(&self) -> Result<Transaction> {
        self.begin_with(self.engine().begin_writing(), Some(Instant::now()))
    }

    pub(crate) fn begin_with(&self, begin: &str, writing_since: Option<Instant>) -> Result<Transaction> {
        if self.in_transaction() {
            return Err(Error::input("this connection is already in a transaction"));
        }
        self.run(begin)?;
        self.0.state.set(State::Internal);
        Ok(Transaction { db: self.clone(), writing_since, rolls_back: true })
    }

    /// Runs a query that may be refused, without harm to the transaction that it is in.
    pub(crate) fn probe<T>(&self, query: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.in_transaction() { self.attempt(query) } else { query() }
    }

    /// Runs `work` so that a refusal undoes it and leaves the connection as it was.
    pub(crate) fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.in_transaction() {
            let transaction = self.begin()?;
            return work().and_then(|done| transaction.commit().map(|()| done));
        }
        let (savepoints, before) = (self.engine().capabilities().savepoints, self.0.state.get());
        if savepoints == Savepoints::NotNeeded {
            return work();
        }
        self.run("SAVEPOINT rowgauge")?;
        let result = work();
        if let Err(Error::Rejected(_)) = result {
            self.run("ROLLBACK TO SAVEPOINT rowgauge")?;
            self.0.state.set(before);
        }
        if matches!(result, Ok(_) | Err(Error::Rejected(_))) && savepoints == Savepoints::Nested {
            self.run("RELEASE SAVEPOINT rowgauge")?;
        }
        result
    }
}

/// An open transaction. Dropping it rolls it back.
///
/// A [`TableWriter`](crate::TableWriter) has transactions of its own, and is refused inside one.
///
/// ```
/// # let (_folder, db) = rowgauge_io::example_shop()?;
/// let transaction = db.transaction()?;
/// db.execute("DELETE FROM people", &[])?;
/// transaction.rollback()?;
/// assert_eq!(db.execute("DELETE FROM people", &[])?, 3);
/// # Ok::<(), rowgauge_io::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "a transaction is rolled back when it is dropped"]
pub struct Transaction {
    db: Db,
    writing_since: Option<Instant>,
    rolls_back: bool,
}

impl Transaction {
    /// Keeps its changes. If any of its statements failed, it is rolled back and this is an error.
    pub fn commit(mut self) -> Result<()> {
        // A server may have undone it already, and would still answer COMMIT with success.
        if self.db.0.state.get() == State::Failed {
            return Err(Error::rejected("the transaction was rolled back, since one of its statements failed"));
        }
        self.db.run("COMMIT")?;
        self.rolls_back = false;
        self.db.0.state.set(State::Idle);
        if let Some(since) = self.writing_since {
            notify(Event::TransactionEnded(since.elapsed()));
        }
        Ok(())
    }

    /// Undoes its changes.
    pub fn rollback(mut self) -> Result<()> {
        self.undo()
    }

    fn undo(&mut self) -> Result<()> {
        self.rolls_back = false;
        let undone = self.db.run("ROLLBACK");
        self.db.0.state.set(State::Idle);
        undone
    }

    /// Lets it last for as long as the connection does.
    pub(crate) fn leave_open(mut self) {
        self.rolls_back = false;
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.rolls_back {
            // If this fails the connection is gone, and the transaction with it.
            let _ = self.undo();
        }
    }
}
