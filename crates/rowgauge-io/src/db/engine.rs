//! The databases, and what each can do. Code outside `db` asks these questions, and never which database it is.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Engine {
    Sqlite,
    Postgres,
    Mysql,
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Engine::Sqlite => "SQLite",
            Engine::Postgres => "PostgreSQL",
            Engine::Mysql => "MySQL",
        })
    }
}

impl Engine {
    pub const ALL: [Engine; 3] = [Engine::Sqlite, Engine::Postgres, Engine::Mysql];
    /// The one that needs no server.
    pub const EMBEDDED: Engine = Engine::Sqlite;

    /// A server has round trips, a driver that can buffer a result, and a bulk path for inserts.
    pub fn is_server(self) -> bool {
        self != Engine::EMBEDDED
    }

    pub fn has_copy(self) -> bool {
        self == Engine::Postgres
    }

    /// Whether readers can share a snapshot without making writers wait.
    pub fn shares_snapshots_freely(self) -> bool {
        self != Engine::Mysql
    }

    /// Whether a column keeps a value of any type, and is given numbers as such and not as text.
    pub fn has_loose_types(self) -> bool {
        self == Engine::Sqlite
    }

    /// Otherwise a boolean column holds any small number.
    pub fn has_booleans(self) -> bool {
        self == Engine::Postgres
    }

    pub fn has_unsigned_integers(self) -> bool {
        self == Engine::Mysql
    }

    pub fn example_url(self) -> &'static str {
        match self {
            Engine::Sqlite => "shop.db",
            Engine::Postgres => "postgres://bench@localhost/postgres",
            Engine::Mysql => "mysql://bench@localhost",
        }
    }
}
