//! What a client cost the database, and how to stop what a killed one left running.

use std::time::{Duration, Instant};

use super::{Access, Db, DbUrl, Engine};
use crate::error::Result;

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
    let mut db = Db::connect(url, Access::ReadOnly)?;
    if db.is_pooled()? {
        // A pooler keeps its sessions. Ours may be one that the client used, so it is ended too, and that is an error.
        let _ = db.run(
            "SELECT pg_terminate_backend(pid) FROM (SELECT pid FROM pg_stat_activity
             WHERE datname = current_database() AND usename = current_user ORDER BY pid = pg_backend_pid()) sessions",
        );
        db = Db::connect(url, Access::ReadOnly)?;
    }
    let deadline = Instant::now() + Duration::from_secs(10);
    while db.number(OTHERS, &[])? != Some(0) {
        if Instant::now() > deadline {
            return Ok(None);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    // Before version 15, a session may be shown statistics that are half a second old.
    let now = db.list("SELECT clock_timestamp()", &[])?.concat();
    let if_fresh = format!(
        "SELECT work FROM ({POSTGRES_DATABASE_WORK} OFFSET 0) total (work)
         WHERE CASE WHEN work >= 0 THEN COALESCE(pg_stat_get_snapshot_timestamp() >= \0, true) END"
    );
    while Instant::now() < deadline {
        if let Some(work) = db.number(&if_fresh, &[now.as_str().into()])? {
            return Ok(Some(work.unsigned_abs()));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(None)
}

pub const MYSQL_SESSION_STATUS: &str = "SHOW SESSION STATUS WHERE Variable_name LIKE 'Handler\\_read\\_%'
    OR Variable_name IN ('Handler_icp_attempts', 'Handler_icp_match', 'Max_memory_used', 'Questions')";

#[derive(Default)]
pub struct SessionCost {
    pub work: Option<u64>,
    pub memory: Option<u64>,
    pub statements: Option<u64>,
}

pub fn mysql_session(status: impl Fn(&str) -> Option<u64>) -> SessionCost {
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
