//! What a protocol gives the relay: a log-in, a guard behind the fence, and a decoder in a counting trial.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use rowgauge_io::db::url::{Endpoint, Server};
use rowgauge_io::db::{Access, Db, DbUrl};
use rowgauge_io::text::secret;

use super::link::Link;
use super::peer;
use super::recorder::Recorder;

/// Where a relay leads, and for whom.
#[derive(Clone)]
pub struct Route {
    pub server: Server,
    pub clients: Clients,
    pub recorder: Option<Arc<Recorder>>,
}

#[derive(Clone)]
pub enum Clients {
    /// Any user of this machine can connect.
    Local,
    /// Only the job can connect, and its settings may name the source.
    Fenced { source_database: Option<String> },
}

impl Route {
    pub fn is_fenced(&self) -> bool {
        matches!(self.clients, Clients::Fenced { .. })
    }

    /// For what the relay asks before the trial starts.
    pub fn own_session(&self) -> rowgauge_io::Result<Db> {
        Db::connect(&DbUrl::Server(Box::new(self.server.clone())), Access::ReadOnly)
    }

    pub fn password(&self) -> Option<String> {
        self.server.password().filter(|password| !password.is_empty())
    }

    /// Whether the client may use the relay's log-in. `knows` tells whether it has the given password.
    pub fn admits(
        &self,
        client: &mut Link,
        knows: impl FnOnce(&mut Link, &str) -> io::Result<bool>,
    ) -> io::Result<bool> {
        match self.password() {
            _ if self.is_fenced() => Ok(true),
            Some(password) => knows(client, &password),
            None => Ok(peer::is_own_user(&client.socket.stream)),
        }
    }

    /// What a client that is not admitted is told.
    pub fn refusal(&self) -> &'static str {
        match self.password() {
            Some(_) => "rowgauge's relay takes only the password of the database that it was given",
            None => {
                "the database has no password, so rowgauge's relay serves only the user who runs it, and only on Linux"
            }
        }
    }

    /// What a client is told when the relay cannot log in.
    pub fn failure(&self, error: &io::Error) -> String {
        secret::redact(&format!("rowgauge's relay cannot connect to {}: {error}", self.server))
    }
}

/// Takes the same time wherever the two differ.
pub fn is_same_secret(given: &[u8], known: &[u8]) -> bool {
    given.len() == known.len() && given.iter().zip(known).fold(0, |differ, (a, b)| differ | (a ^ b)) == 0
}

pub trait Protocol: Send + Sync {
    /// Logs the client in, and logs in to the server. None if the client has been refused, or wanted no session.
    fn open(&self, client: &mut Link) -> io::Result<Option<Session>>;
}

pub struct Session {
    pub server: Link,
    pub guard: Option<Box<dyn Guard>>,
    pub decoder: Option<Box<dyn Decoder>>,
}

/// Keeps what a fenced client sends away from the source.
pub trait Guard {
    /// Returns what to send to the server.
    fn client_sent(&mut self, bytes: &[u8]) -> Vec<u8>;
}

/// The bytes that wait to be sent.
#[derive(Default)]
pub struct Outbox {
    pub to_server: VecDeque<u8>,
    pub to_client: VecDeque<u8>,
}

/// Follows one session and passes its bytes on. It may add probes, whose answers it keeps from the client.
pub trait Decoder {
    fn client_sent(&mut self, bytes: &[u8], now: Duration, out: &mut Outbox);

    fn server_sent(&mut self, bytes: &[u8], now: Duration, out: &mut Outbox);

    /// Called before what is in the outbox goes to the server.
    fn hold_calls(&mut self, client: BorrowedFd);

    /// The client's bytes that wait for an answer from the server.
    fn backlog(&self) -> usize {
        0
    }

    /// Called once the client has gone, and again for as long as it returns true to wait for the server.
    fn lingers(&mut self, _now: Duration, _out: &mut Outbox) -> bool {
        false
    }

    fn end(&mut self, now: Duration);
}

/// Passes everything on, the log-in too.
pub struct Plain(pub Endpoint);

impl Protocol for Plain {
    fn open(&self, _client: &mut Link) -> io::Result<Option<Session>> {
        Ok(Some(Session { server: Link::connect(&self.0)?, guard: None, decoder: None }))
    }
}
