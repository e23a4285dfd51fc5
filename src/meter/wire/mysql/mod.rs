//! The protocol of MySQL and MariaDB.

mod answers;
mod books;
mod decoder;
mod guard;
mod login;
mod packets;
mod probe;
mod rename;
mod requests;
mod statement;

use std::io;
use std::sync::Arc;

use rowgauge_io::db::Engine;
use rowgauge_io::row::Value;

pub use self::decoder::MysqlDecoder;
use self::guard::SourceGuard;
#[cfg(test)]
pub use self::login::Agreed;
use self::rename::Renamer;
use self::statement::Tables;
use super::link::Link;
use super::protocol::{Clients, Protocol, Route, Session};

const WITHOUT_ROW_LOCKS: &str = "SELECT table_name FROM information_schema.tables
    WHERE table_schema = DATABASE() AND engine IN ('MyISAM', 'Aria', 'MEMORY')";

struct Mysql {
    route: Route,
    tables: Arc<Tables>,
}

pub fn serve(route: &Route) -> Option<Box<dyn Protocol>> {
    if route.server.engine != Engine::Mysql {
        return None;
    }
    let mut tables = Tables::default();
    let mut add = |row: &[Value]| {
        tables.locked_whole.extend(row.iter().map(Value::to_string));
        Ok(())
    };
    if let Some(recorder) = &route.recorder
        && route.own_session().and_then(|db| db.query(WITHOUT_ROW_LOCKS, &[], &mut add)).is_ok()
    {
        recorder.ledger.watch_locks();
    }
    Some(Box::new(Mysql { route: route.clone(), tables: Arc::new(tables) }))
}

impl Protocol for Mysql {
    fn open(&self, client: &mut Link) -> io::Result<Option<Session>> {
        let Some((server, agreed)) = login::log_in(client, &self.route)? else { return Ok(None) };
        let guard = match (&self.route.clients, &self.route.server.database) {
            (Clients::Fenced { source_database }, Some(scratch)) => {
                let names = source_database.iter().map(String::as_bytes).chain(agreed.database.as_deref());
                let renamer = Renamer::new(names, scratch, agreed.status);
                Some(Box::new(SourceGuard::new(renamer, agreed.capabilities)) as _)
            }
            _ => None,
        };
        let decoder = |recorder| Box::new(MysqlDecoder::new(recorder, self.tables.clone(), &agreed)) as _;
        Ok(Some(Session { server, guard, decoder: self.route.recorder.clone().map(decoder) }))
    }
}
