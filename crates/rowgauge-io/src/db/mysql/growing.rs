//! Copies and grows a MySQL database.

use std::path::Path;
use std::time::Duration;

use super::definitions::Objects;
use super::{Mysql, source_schema};
use crate::db::growing::{Definitions, Growing, Original, require_small};
use crate::db::{Db, DbUrl};
use crate::error::{Result, refuse};

const BYTES: &str = "SELECT SUM(data_length) FROM information_schema.tables WHERE table_schema = DATABASE()";

/// A join buffer would change the order of the rows. Each server runs only its own part of this.
const PLAIN_LOOPS: &str = "SET /*M! join_cache_level = 0 */ /*!50708 optimizer_switch = 'block_nested_loop=off' */";

impl Growing for Mysql {
    fn open_original(&self, url: &DbUrl, timeout: Duration, _: &Path) -> Result<Original> {
        if url.server().is_some_and(|server| server.database.is_none()) {
            refuse!("{url} names no database to grow; put its name after the last /");
        }
        let db = Db::read_within(url, Some(timeout))?;
        require_small(db.number(BYTES, &[])?.unwrap_or(0).unsigned_abs())?;
        let snapshot = db.engine().begin_snapshot(&db, true)?;
        let objects = Objects::read(&db)?;
        let schema = source_schema::read(&db, objects.tables.iter().map(|table| table.name.as_str()))?;
        Ok(Original { db, snapshot, schema, definitions: Box::new(objects) })
    }

    fn contents_query(&self) -> &'static str {
        "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()
         UNION ALL SELECT routine_name FROM information_schema.routines WHERE routine_schema = DATABASE()"
    }

    fn each_for_each(&self, numbers: &str, rows: &str) -> String {
        format!("{numbers} c STRAIGHT_JOIN {rows} s")
    }

    /// A binary collation mixes with any other.
    fn any_text(&self) -> &'static str {
        "MEDIUMTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
    }

    fn joined(&self, parts: &[String]) -> String {
        format!("CONCAT({})", parts.join(", "))
    }

    fn whole_division(&self) -> &'static str {
        "DIV"
    }

    fn eight_hex_digits(&self, number: &str) -> String {
        format!("LPAD(LOWER(HEX({number})), 8, '0')")
    }

    fn days_after(&self, date: &str, days: &str) -> String {
        format!("DATE '{date}' + INTERVAL ({days}) DAY")
    }

    fn seconds_after(&self, moment: &str, seconds: &str) -> String {
        format!("TIMESTAMP '{moment}' + INTERVAL ({seconds}) SECOND")
    }
}

/// Moves each of MariaDB's sequences past the values of the columns that it fills.
fn advance_sequences(db: &Db) -> Result<()> {
    let filled = "SELECT table_name, column_name, column_default FROM information_schema.columns
                  WHERE table_schema = DATABASE() AND column_default LIKE 'nextval(`%`)'";
    for row in db.strings(filled, &[])? {
        let (table, column) = (db.engine().quote(&row[0]), db.engine().quote(&row[1]));
        // Without its database's name, so that no other database's is moved.
        let sequence = row[2].trim_end_matches(')').rsplit_once("`.").map_or("", |(_, name)| name);
        if let Some(largest) = db.number(&format!("SELECT MAX({column}) FROM {table}"), &[])? {
            db.run(&format!("DO SETVAL({sequence}, {largest})"))?;
        }
    }
    Ok(())
}

impl Definitions for Objects {
    fn build(&self, db: &Db, load: &mut dyn FnMut() -> Result<()>, prove: &dyn Fn() -> Result<()>) -> Result<()> {
        let mut build = || {
            let indexes = self.create_tables(db)?;
            db.run(PLAIN_LOOPS)?;
            load()?;
            indexes.iter().try_for_each(|statement| db.run(statement))?;
            advance_sequences(db)?;
            prove()?;
            self.create_the_rest(db)
        };
        // No transaction covers a definition here. The first error is the one to report.
        build().inspect_err(|_| _ = Db::for_clean_up(db.url()).and_then(|db| self.remove(&db)))
    }
}
