//! The protocol of MySQL and MariaDB.

mod guard;
mod login;
mod packets;
mod rename;

use std::io;

use rowgauge_io::db::Engine;

use self::guard::SourceGuard;
use self::rename::Renamer;
use super::link::Link;
use super::protocol::{Clients, Protocol, Route, Session};

struct Mysql {
    route: Route,
}

pub fn serve(route: &Route) -> Option<Box<dyn Protocol>> {
    (route.server.engine == Engine::Mysql).then(|| Box::new(Mysql { route: route.clone() }) as _)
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
        Ok(Some(Session { server, guard, decoder: None }))
    }
}
