//! PostgreSQL's protocol.

mod answers;
mod awaited;
mod guard;
mod login;
mod messages;
mod probe;
mod requests;
mod statement;

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use rowgauge_io::db::Engine;

use self::answers::Answers;
use self::awaited::Queue;
use self::guard::DatabaseGuard;
use self::probe::Probe;
use self::requests::Requests;
use super::link::Link;
use super::protocol::{Decoder, Outbox, Protocol, Route, Session};
use super::recorder::Recorder;

struct Postgres {
    route: Route,
    can_probe: bool,
}

pub fn serve(route: &Route) -> Option<Box<dyn Protocol>> {
    if route.server.engine != Engine::Postgres {
        return None;
    }
    // A probe that failed would fail the job's statement, so they are tried first.
    let probes = Probe::ALL.map(Probe::sql).join(";");
    let can_probe = route.recorder.is_some() && route.own_session().and_then(|db| db.run(&probes)).is_ok();
    route.recorder.iter().filter(|_| can_probe).for_each(|recorder| recorder.ledger.watch_locks());
    Some(Box::new(Postgres { route: route.clone(), can_probe }))
}

impl Protocol for Postgres {
    fn open(&self, client: &mut Link) -> io::Result<Option<Session>> {
        let Some((server, welcome)) = login::log_in(client, &self.route)? else { return Ok(None) };
        let guard = self.route.is_fenced().then(|| Box::new(DatabaseGuard::new()) as _);
        let decoder = self.route.recorder.clone().map(|recorder| decoder(recorder, self.can_probe, &welcome));
        Ok(Some(Session { server, guard, decoder }))
    }
}

struct PostgresDecoder {
    requests: Requests,
    answers: Answers,
    queue: Queue,
}

/// `welcome` is what the server said at the log-in.
pub fn decoder(recorder: Arc<Recorder>, can_probe: bool, welcome: &[u8]) -> Box<dyn Decoder> {
    let (mut answers, mut queue) = (Answers::new(recorder.clone()), Queue { can_probe, ..Queue::default() });
    answers.read(welcome, Duration::ZERO, &mut queue, &mut VecDeque::new());
    Box::new(PostgresDecoder { requests: Requests::new(recorder), answers, queue })
}

impl Decoder for PostgresDecoder {
    fn client_sent(&mut self, bytes: &[u8], now: Duration, out: &mut Outbox) {
        self.requests.read(bytes, self.answers.clock(now), &mut self.queue, &mut out.to_server);
    }

    fn server_sent(&mut self, bytes: &[u8], now: Duration, out: &mut Outbox) {
        self.answers.read(bytes, now, &mut self.queue, &mut out.to_client);
    }

    fn hold_calls(&mut self, client: BorrowedFd) {
        self.requests.hold_calls(client);
    }

    fn end(&mut self, now: Duration) {
        self.answers.end(now, &mut self.queue);
    }
}
