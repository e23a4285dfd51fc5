//! Scratch databases on PostgreSQL, and the rows that its sessions examine.

use std::time::{Duration, Instant};

use super::Postgres;
use crate::db::admin::scratch::ScratchDb;
use crate::db::admin::server::{Admin, Listening};
use crate::db::dialect::Settings;
use crate::db::url::Addresses;
use crate::db::{Access, Db, DbUrl, Engine};
use crate::error::{Error, Result};

// For a table this counts the rows of sequential scans, and for an index the entries that it returned.
// Objects from 16384 up are the user's.
pub const SESSION_WORK: &str = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE oid >= 16384";
const DATABASE_WORK: &str =
    "SELECT COALESCE(sum(pg_stat_get_tuples_returned(oid)), 0) FROM pg_class WHERE oid >= 16384";
// The catalogs show changes to tables. A server that keeps no statistics gives another number each time.
const DATABASE_WRITES: &str = "SELECT CASE WHEN current_setting('track_counts')::bool
        THEN sum(pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid))
            + (SELECT COALESCE(sum(hashint8(last_value) & 2147483647), 0) FROM pg_sequences)
        ELSE (random() * 1e15)::bigint END
    FROM pg_class WHERE NOT relisshared";

/// What `ALTER DATABASE … SET` has stored, and no copy inherits: pairs of a role, or none, and `name = value`.
pub struct DatabaseSettings(Vec<Vec<String>>);

impl DatabaseSettings {
    /// A source may be read-only by default, but a copy is there to be written to.
    pub fn of(db: &Db, database: &str) -> Result<DatabaseSettings> {
        let stored = "
            SELECT quote_ident(rolname), format('%s = %s', name,
                CASE WHEN name ~ '^(search_path|temp_tablespaces|.*_libraries)$' AND value !~ '^(\"\")?$' THEN value
                    ELSE quote_literal(replace(value, '\"\"', '')) END)
            FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase LEFT JOIN pg_roles r ON r.oid = setrole,
                unnest(setconfig) setting, split_part(setting, '=', 1) name, substr(setting, length(name) + 2) value
            WHERE datname = \0 AND name <> 'default_transaction_read_only'";
        db.strings(stored, &[database.into()]).map(DatabaseSettings)
    }

    /// Passes over those that this user may not make, or whose role the server lacks.
    pub fn apply(&self, db: &Db, database: &str) -> Result<()> {
        self.0.iter().try_for_each(|row| {
            let role = if row[0].is_empty() { String::new() } else { format!("ROLE {} IN", row[0]) };
            run_if_allowed(db, &format!("ALTER {role} DATABASE {} SET {}", db.engine().quote(database), row[1]))
        })
    }
}

/// Runs a statement that may name a missing role or need a privilege, and does nothing then.
pub fn run_if_allowed(db: &Db, statement: &str) -> Result<()> {
    const DENIED: &str = "42501";
    let as_refusal =
        |error: Error| if error.sqlstate() == Some(DENIED) { Error::rejected(error.to_string()) } else { error };
    match db.attempt(|| db.run(statement).map_err(as_refusal)) {
        Err(Error::Rejected(_)) => Ok(()),
        result => result,
    }
}

impl Admin for Postgres {
    /// An ordinary role may not read the sockets' folders, but their names hold the port. So do a pooler's.
    fn listening(&self, db: &Db) -> Result<Listening> {
        let port = db.list("SELECT current_setting('port')", &[])?.concat().parse().ok();
        let ports = port.into_iter().chain(db.url().server().map(|server| server.port));
        Ok(Listening { port, sockets: ports.map(|port| self.socket_file("".as_ref(), port)).collect() })
    }

    fn databases_query(&self) -> &'static str {
        "SELECT datname FROM pg_database WHERE datname LIKE 'rowgauge%'"
    }

    /// An advisory lock belongs to the database that it was taken in, so the others are searched too.
    fn try_lock_query(&self) -> &'static str {
        "WITH lock AS (SELECT hashtext(\0) & 2147483647 AS key)
             SELECT (NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND classid = 7471 AND objid = key::oid)
                     AND pg_try_advisory_xact_lock(7471, key))::int FROM lock"
    }

    fn admin_settings(&self) -> Settings {
        &[("default_transaction_read_only", "off")]
    }

    fn create_database(&self, admin: &Db, name: &str, options: Option<&str>) -> Result<()> {
        if let Some(options) = options {
            return admin.run(&format!("CREATE DATABASE {name} TEMPLATE template0 {options}"));
        }
        // The locale of a cluster in another encoding does not go with UTF-8.
        let encoding =
            admin.list("SELECT pg_encoding_to_char(encoding) FROM pg_database WHERE datname = 'template0'", &[])?;
        let locale = if encoding == ["UTF8"] { "" } else { "LOCALE 'C'" };
        admin.run(&format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8' {locale}"))
    }

    fn grant_statement(&self, user: &str) -> String {
        format!("ALTER ROLE {} CREATEDB", Engine::Postgres.quote(user))
    }

    fn copy_database(&self, admin: &Db, from: &ScratchDb, to: &ScratchDb) -> Result<()> {
        // A pooler keeps its sessions, and a template may have none.
        self.end_sessions(admin, from.name())?;
        admin.run(&format!("CREATE DATABASE {} TEMPLATE {}", to.name(), from.name()))?;
        DatabaseSettings::of(admin, from.name())?.apply(admin, to.name())
    }

    fn end_sessions(&self, admin: &Db, database: &str) -> Result<()> {
        let sql =
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = \0 AND usename = current_user";
        admin.rows(sql, &[database.into()]).map(drop)
    }

    fn cancel_session(&self, admin: &Db, id: u64) -> Result<()> {
        admin.run(&format!(
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE pid = {id} AND application_name = 'rowgauge'"
        ))
    }

    fn write_mark(&self, url: &DbUrl) -> Result<Option<String>> {
        Ok(statistic(url, DATABASE_WRITES)?.map(|writes| writes.to_string()))
    }

    /// A scan that cannot be avoided is then given a huge cost, which would start the JIT compiler for every query.
    fn plan_as_large(&self, url: &DbUrl, wanted: bool) -> Result<bool> {
        let db = Db::connect(url, Access::ReadWrite)?;
        let name = Engine::Postgres.quote(&db.list("SELECT current_database()", &[])?.concat());
        for setting in ["enable_seqscan", "jit"] {
            db.run(&format!("ALTER DATABASE {name} SET {setting} = {}", if wanted { "off" } else { "DEFAULT" }))?;
        }
        Ok(true)
    }

    fn database_work(&self, url: &DbUrl) -> Result<Option<u64>> {
        statistic(url, DATABASE_WORK)
    }
}

/// A total from the database's statistics. A session reports its own as it ends, so this waits for that.
fn statistic(url: &DbUrl, query: &str) -> Result<Option<u64>> {
    const OTHERS: &str = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
        AND pid <> pg_backend_pid() AND backend_type <> 'autovacuum worker'";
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
        "SELECT work FROM ({query} OFFSET 0) total (work)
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
