//! Scratch databases on MySQL, and what its sessions cost.

use super::Mysql;
use super::catalog::{TABLE_NAMES, VIEW_NAMES};
use super::definitions::Objects;
use crate::db::admin::scratch::ScratchDb;
use crate::db::admin::server::{Admin, Listening};
use crate::db::driver::SessionCost;
use crate::db::{Access, Db, DbUrl, Engine};
use crate::error::Result;
use crate::files::checksum::fingerprint;

pub const SESSION_STATUS: &str = "SHOW SESSION STATUS WHERE Variable_name LIKE 'Handler\\_read\\_%'
    OR Variable_name IN ('Handler_icp_attempts', 'Handler_icp_match', 'Max_memory_used', 'Questions')";

pub fn session_cost(status: impl Fn(&str) -> Option<u64>) -> SessionCost {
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

impl Admin for Mysql {
    fn listening(&self, db: &Db) -> Result<Listening> {
        let port = db.list("SELECT @@port", &[])?.concat().parse().ok().filter(|&port| port != 0);
        let socket = db.list("SELECT IF(@@socket LIKE '/%', @@socket, CONCAT(@@datadir, @@socket))", &[])?.concat();
        Ok(Listening { port, sockets: vec![socket.into()] })
    }

    fn databases_query(&self) -> &'static str {
        "SELECT schema_name FROM information_schema.schemata WHERE schema_name LIKE 'rowgauge%'"
    }

    fn try_lock_query(&self) -> &'static str {
        "SELECT GET_LOCK(?, 0)"
    }

    fn create_database(&self, admin: &Db, name: &str, _: Option<&str>) -> Result<()> {
        admin.run(&format!("CREATE DATABASE {name} CHARACTER SET utf8mb4"))
    }

    fn grant_statement(&self, user: &str) -> String {
        let (user, host) = user.rsplit_once('@').unwrap_or((user, "%"));
        format!("GRANT ALL ON `rowgauge\\_scratch\\_%`.* TO '{user}'@'{host}'")
    }

    fn copy_database(&self, admin: &Db, from: &ScratchDb, to: &ScratchDb) -> Result<()> {
        self.create_database(admin, to.name(), None)?;
        copy_contents(&from.connect()?, &to.connect()?)?;
        to.settle()
    }

    fn end_sessions(&self, admin: &Db, database: &str) -> Result<()> {
        let sessions = admin.list("SELECT id FROM information_schema.processlist WHERE db = ?", &[database.into()])?;
        // One may have ended since.
        sessions.iter().filter_map(|id| id.parse().ok()).for_each(|id| _ = self.cancel_session(admin, id));
        Ok(())
    }

    fn write_mark(&self, url: &DbUrl) -> Result<Option<String>> {
        let (db, mut facts) = (Db::connect(url, Access::ReadOnly)?, Vec::new());
        for table in db.list(TABLE_NAMES, &[])? {
            for statement in ["SHOW CREATE TABLE", "CHECKSUM TABLE"] {
                facts.push(db.strings(&format!("{statement} {}", Engine::Mysql.quote(&table)), &[])?);
            }
        }
        const OTHERS: &str = "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE()
            UNION ALL SELECT routine_name FROM information_schema.routines WHERE routine_schema = DATABASE()";
        Ok(Some(fingerprint(&(facts, db.list(VIEW_NAMES, &[])?, db.list(OTHERS, &[])?))))
    }

    fn cancel_session(&self, admin: &Db, id: u64) -> Result<()> {
        admin.run(&format!("KILL {id}"))
    }
}

/// Copies tables, rows, routines, views and triggers from the database of `from` into the empty one of `to`.
fn copy_contents(from: &Db, to: &Db) -> Result<()> {
    let objects = Objects::read(from)?;
    let indexes = objects.create_tables(to)?;
    let source = Engine::Mysql.quote(&objects.database);
    for table in &objects.tables {
        let stored = "SELECT column_name FROM information_schema.columns
                      WHERE table_schema = DATABASE() AND table_name = ? AND COALESCE(generation_expression, '') = ''";
        let columns = Engine::Mysql.quote_all(from.list(stored, &[table.name.as_str().into()])?);
        let table = Engine::Mysql.quote(&table.name);
        to.run(&format!("INSERT INTO {table} ({columns}) SELECT {columns} FROM {source}.{table}"))?;
    }
    indexes.iter().try_for_each(|statement| to.run(statement))?;
    objects.create_the_rest(to)
}
