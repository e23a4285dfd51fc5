//! What a database can do. Code outside its folder asks these questions, and never which database it is.

use std::fmt;

use crate::db::Engine;

pub struct Capabilities {
    pub name: &'static str,
    /// What its URLs start with, the usual one first.
    pub schemes: &'static [&'static str],
    pub example_url: &'static str,
    pub clients: ClientUrls,
    pub has_copy: bool,
    /// Whether readers can share a snapshot without making writers wait.
    pub shares_snapshots_freely: bool,
    /// Whether a column keeps a value of any type, and is given numbers as such and not as text.
    pub has_loose_types: bool,
    /// Otherwise a boolean column holds any small number.
    pub has_booleans: bool,
    pub has_unsigned_integers: bool,
    /// Whether creating a table can be undone with the transaction that it is in.
    pub has_transactional_ddl: bool,
    pub nulls_sort_first: bool,
    /// Whether an index serves `(a, b) > (?, ?)`.
    pub seeks_by_tuple: bool,
    pub savepoints: Savepoints,
    pub online_changes: OnlineChanges,
}

/// How other programs write its URL.
pub struct ClientUrls {
    /// That of JDBC and of most frameworks.
    pub scheme: &'static str,
    pub rails_scheme: &'static str,
    pub jdbc_suffix: &'static str,
}

/// How a failed statement is undone inside a transaction.
#[derive(Clone, Copy, PartialEq)]
pub enum Savepoints {
    /// The database does that by itself.
    NotNeeded,
    /// A savepoint replaces the last one of its name.
    Replaced,
    /// Savepoints pile up until they are released.
    Nested,
}

/// How a table is changed while others go on using it.
#[derive(Clone, Copy, PartialEq)]
pub enum OnlineChanges {
    None,
    /// By `CONCURRENTLY` and `NOT VALID`.
    Concurrently,
    /// By `ALGORITHM` and `LOCK`.
    ByAlgorithm,
}

macro_rules! questions {
    ($($name:ident)*) => { $(#[inline] pub fn $name(self) -> bool { self.capabilities().$name })* };
}

impl Engine {
    questions!(has_copy shares_snapshots_freely has_loose_types has_booleans has_unsigned_integers);

    /// A server has round trips, a driver that can buffer a result, and a bulk path for inserts.
    pub fn is_server(self) -> bool {
        self.as_server().is_some()
    }

    pub fn clients(self) -> &'static ClientUrls {
        &self.capabilities().clients
    }

    pub fn online_changes(self) -> OnlineChanges {
        self.capabilities().online_changes
    }

    pub fn example_url(self) -> &'static str {
        self.capabilities().example_url
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.capabilities().name)
    }
}
