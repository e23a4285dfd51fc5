//! PostgreSQL's protocol.

mod guard;
mod login;
mod messages;

use std::io;

use rowgauge_io::db::Engine;

use self::guard::DatabaseGuard;
use super::link::Link;
use super::protocol::{Protocol, Route, Session};

struct Postgres {
    route: Route,
}

pub fn serve(route: &Route) -> Option<Box<dyn Protocol>> {
    (route.server.engine == Engine::Postgres).then(|| Box::new(Postgres { route: route.clone() }) as _)
}

impl Protocol for Postgres {
    fn open(&self, client: &mut Link) -> io::Result<Option<Session>> {
        let Some((server, _welcome)) = login::log_in(client, &self.route)? else { return Ok(None) };
        let guard = self.route.is_fenced().then(|| Box::new(DatabaseGuard::new()) as _);
        Ok(Some(Session { server, guard, decoder: None }))
    }
}
