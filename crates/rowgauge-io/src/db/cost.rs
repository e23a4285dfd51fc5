//! What a client cost the database, and how to stop what a killed one left running.

use std::time::{Duration, Instant};

use super::url::{Server, Tls};
use super::{Access, Db, DbUrl, Engine};
use crate::error::Result;
use crate::meter::relay::LastQuestion;
use crate::metric::{BYTES_READ, ROWS_EXAMINED, VM_STEPS};

/// What `db_work` counts. Only from outside can a command's SQLite be seen.
pub fn work_unit(engine: Engine, is_command: bool) -> &'static str {
    match engine {
        Engine::Sqlite if is_command => BYTES_READ,
        Engine::Sqlite => VM_STEPS,
        _ => ROWS_EXAMINED,
    }
}

/// Turns off SQLite's global allocation lock. Call it before anything has used SQLite.
pub fn tune_sqlite() {
    #[cfg(feature = "sqlite")]
    super::sqlite::meter::tune();
}

/// From now on SQLite's memory and work are counted. Call it before anything has used SQLite.
///
/// `hurried` connections do not wait for the disk, which changes no count.
pub fn meter_sqlite(hurried: bool) -> Result<()> {
    #[cfg(feature = "sqlite")]
    super::sqlite::meter::install(hurried)?;
    Ok(())
}

// For a table this counts the rows of sequential scans, and for an index the entries that it returned.
// Objects from 16384 up are the user's.
pub(super) const POSTGRES_SESSION_WORK: &str =
    "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE oid >= 16384";
const POSTGRES_DATABASE_WORK: &str =
    "SELECT COALESCE(sum(pg_stat_get_tuples_returned(oid)), 0) FROM pg_class WHERE oid >= 16384";

/// The rows ever examined in a scratch database, where the server counts them by database, as PostgreSQL does.
/// A session reports its own as it ends, so this waits for that.
pub fn database_work(url: &DbUrl) -> Result<Option<u64>> {
    const OTHERS: &str = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
        AND pid <> pg_backend_pid() AND backend_type <> 'autovacuum worker'";
    if url.engine() != Engine::Postgres {
        return Ok(None);
    }
    let db = Db::connect(url, Access::ReadOnly)?;
    let deadline = Instant::now() + Duration::from_secs(10);
    while db.number(OTHERS, &[])? != Some(0) {
        if Instant::now() > deadline {
            return Ok(None);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(db.number(POSTGRES_DATABASE_WORK, &[])?.map(i64::unsigned_abs))
}

pub(super) const MYSQL_SESSION_STATUS: &str = "SHOW SESSION STATUS WHERE Variable_name LIKE 'Handler\\_read\\_%'
    OR Variable_name IN ('Handler_icp_attempts', 'Handler_icp_match', 'Max_memory_used', 'Questions')";

#[derive(Default)]
pub struct SessionCost {
    pub work: Option<u64>,
    pub memory: Option<u64>,
    pub statements: Option<u64>,
}

pub(super) fn mysql_session(status: impl Fn(&str) -> Option<u64>) -> SessionCost {
    let reads =
        ["first", "key", "last", "next", "prev", "rnd", "rnd_next"].map(|read| status(&format!("Handler_read_{read}")));
    // Rows that MariaDB turns down inside the index never reach the handler's counts.
    let filtered = status("Handler_icp_attempts").unwrap_or(0).saturating_sub(status("Handler_icp_match").unwrap_or(0));
    SessionCost {
        work: reads.into_iter().sum::<Option<u64>>().map(|reads| reads + filtered),
        memory: status("Max_memory_used"),
        statements: status("Questions").map(|questions| questions.saturating_sub(1)),
    }
}

/// What a relay can ask about a foreign client's session as it ends. It cannot see into TLS or compression.
pub fn last_question(server: &Server) -> Option<LastQuestion> {
    (server.engine == Engine::Mysql && server.tls == Tls::Disable).then_some(MYSQL_LAST_QUESTION)
}

/// The session's status, ahead of its COM_QUIT.
const MYSQL_LAST_QUESTION: LastQuestion = LastQuestion {
    goodbye: &[1, 0, 0, 0, 1],
    question: |hello| {
        const COM_QUERY: u8 = 3;
        const QUERY_ATTRIBUTES: u8 = 1 << 3;
        // A client that agreed on query attributes must say that it sends none.
        let attributes: &[u8] =
            if hello.get(7).is_some_and(|flags| flags & QUERY_ATTRIBUTES != 0) { &[0, 1] } else { &[] };
        let payload = [&[COM_QUERY], attributes, MYSQL_SESSION_STATUS.as_bytes()].concat();
        [&(payload.len() as u32).to_le_bytes()[..], &payload].concat()
    },
};

/// Reads the answer to that question, whose rows are a name and a number, each after its length.
pub fn last_answer(answer: &[u8]) -> SessionCost {
    mysql_session(|name| {
        let field = [&[name.len() as u8], name.as_bytes()].concat();
        let (&length, rest) = answer[memchr::memmem::find(answer, &field)? + field.len()..].split_first()?;
        str::from_utf8(rest.get(..length.into())?).ok()?.parse().ok()
    })
}

/// Stops the statement of a session that we opened. One that has already ended is no error.
pub fn cancel_session(db: &Db, id: u64) {
    let _ = match db.engine() {
        Engine::Sqlite => Ok(()),
        Engine::Postgres => db.run(&format!(
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE pid = {id} AND application_name = 'rowgauge'"
        )),
        Engine::Mysql => db.run(&format!("KILL {id}")),
    };
}
