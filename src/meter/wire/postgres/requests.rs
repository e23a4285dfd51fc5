//! Reads what the client sends, adds the probes, and lists the answers to expect.

use std::collections::{HashMap, VecDeque};
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use memchr::memmem;
use rowgauge_io::db::cost::POSTGRES_SESSION_WORK;

use super::awaited::{Awaited, Call, Queue, Run};
use super::messages::{self, HEADER, message};
use super::probe::{self, Insertions, Probe};
use super::statement::{Kind, Statement, classify};
use crate::meter::statements::{StatementId, Syntax};
use crate::meter::wire::frames::{Fields, Frames, Part};
use crate::meter::wire::recorder::{Gap, Names, Recorder};
use crate::meter::wire::script::{Script, Splitter};

/// A longer Query passes as it arrives, and so gets no probes.
const LONGEST_HELD: usize = 32 << 20;
/// Of other messages, this is enough for the names and counts at their start.
const LONGEST_HEAD: usize = 256 << 10;
/// A Bind gives its number of parameters in 16 bits.
const MOST_PARAMETERS: u64 = u16::MAX as u64;

/// A statement with its parameters, or a cursor.
struct Portal {
    statement: Rc<Statement>,
    /// Taken when it is first run. Any later run fetches more of its rows.
    call: Option<Call>,
    outlasts_transaction: bool,
}

/// The message that is being read.
#[derive(Default)]
struct Request {
    header: [u8; HEADER],
    length: usize,
    head: Vec<u8>,
    /// Whether it waits until it is whole.
    is_held: bool,
    /// The strings that have ended so far. A Parse has a name before its SQL.
    strings: usize,
    splitter: Option<Splitter>,
}

pub struct Requests {
    recorder: Arc<Recorder>,
    frames: Frames<HEADER>,
    request: Request,
    prepared: Names<Vec<u8>, Option<Rc<Statement>>>,
    portals: Names<Vec<u8>, Portal>,
    /// The calls that are about to go to the server.
    calls: Vec<StatementId>,
}

/// What one message adds to.
struct Sending<'a> {
    queue: &'a mut Queue,
    to_server: &'a mut VecDeque<u8>,
    now: Duration,
}

impl Requests {
    pub fn new(recorder: Arc<Recorder>) -> Requests {
        let (prepared, portals) = (Names(HashMap::new()), Names(HashMap::new()));
        Requests {
            recorder,
            frames: messages::frames(),
            request: Request::default(),
            prepared,
            portals,
            calls: Vec::new(),
        }
    }

    pub fn hold_calls(&mut self, client: BorrowedFd) {
        self.recorder.hold(&mut self.calls, client);
    }

    pub fn read(&mut self, mut bytes: &[u8], now: Duration, queue: &mut Queue, to_server: &mut VecDeque<u8>) {
        if queue.is_between_transactions {
            self.portals.0.retain(|_, portal| portal.outlasts_transaction);
        }
        while let Some(part) = self.frames.next(&mut bytes) {
            match part {
                Part::Start(header @ [tag, ..], length) => {
                    let is_held = tag == b'Q' && length <= LONGEST_HELD || tag == b'E' && length <= LONGEST_HEAD;
                    let syntax = Syntax::Postgres { backslashes: queue.has_backslashes };
                    let splitter = matches!(tag, b'Q' | b'P').then(|| Splitter::new(syntax));
                    self.request = Request { header, length, is_held, splitter, ..Request::default() };
                    to_server.extend(if is_held { &[][..] } else { &header });
                }
                Part::Body(body) => {
                    self.request.add(body);
                    to_server.extend(if self.request.is_held { &[] } else { body });
                }
                Part::End => {
                    let request = std::mem::take(&mut self.request);
                    self.complete(request, &mut Sending { queue, to_server, now });
                }
            }
        }
    }

    fn complete(&mut self, mut request: Request, sending: &mut Sending) {
        let script = request.splitter.take().map(Splitter::finish);
        let mut fields = Fields(&request.head);
        let step = |call| Awaited::Step { call, is_probe: false };
        let awaited = match (request.header[0], script) {
            // After an error the server ignores all but a Sync.
            (tag, _) if sending.queue.awaits_sync && tag != b'S' => return request.release(sending.to_server),
            (b'Q', Some(script)) => return self.query(&request, &script, sending),
            (b'E', _) => return self.execute(&request, sending),
            (b'P', Some(script)) => step(self.parse(&mut fields, &script)),
            (b'B', _) => step(self.bind(&mut fields, request.length)),
            (b'C', _) => {
                match fields.byte().zip(fields.string()) {
                    Some((b'S', name)) => drop(self.prepared.0.remove(name)),
                    Some((_, name)) => drop(self.portals.0.remove(name)),
                    None => {}
                }
                step(None)
            }
            (b'D', _) => step(None),
            (b'S', _) => return sending.queue.sync(),
            (b'F', _) => return sending.queue.push_simple(Awaited::Ready(Insertions::default())),
            (b'c' | b'f', _) => return sending.queue.is_copying = false,
            _ => return,
        };
        sending.queue.push(awaited);
    }

    /// Each returns the call to count if the server refuses that step.
    fn parse(&mut self, fields: &mut Fields, script: &Script) -> Option<Call> {
        let name = fields.string()?;
        let statement = script.statements.first().map(|sql| Rc::new(classify(sql, fields.string(), &self.recorder)));
        self.prepared.insert(name.into(), statement.clone());
        statement.map(|statement| Call { id: statement.id, parameters: statement.placeholders, bytes: statement.bytes })
    }

    fn bind(&mut self, fields: &mut Fields, length: usize) -> Option<Call> {
        let (portal, name) = (fields.string()?, fields.string()?);
        self.portals.0.remove(portal);
        let statement = self.known(self.prepared.0.get(name).cloned())??;
        let formats = u16::from_be_bytes(fields.array()?);
        fields.bytes(2 * usize::from(formats))?;
        let bound = u16::from_be_bytes(fields.array()?).into();
        let parameters = if statement.placeholders > MOST_PARAMETERS { statement.placeholders } else { bound };
        let call = Call { id: statement.id, parameters, bytes: statement.bytes + length as u64 };
        self.portals.insert(portal.into(), Portal { statement, call: Some(call), outlasts_transaction: false });
        Some(call)
    }

    fn known<T>(&self, found: Option<T>) -> Option<T> {
        if found.is_none() {
            self.recorder.missed(Gap::UnknownStatement);
        }
        found
    }

    fn execute(&mut self, request: &Request, sending: &mut Sending) {
        let portal = Fields(&request.head).string().and_then(|name| self.portals.0.get_mut(name));
        let found = portal.map(|portal| (portal.statement.clone(), portal.call.take()));
        let (can_probe, is_in_block) = (request.is_held && sending.queue.can_probe, sending.queue.is_in_block);
        let run = found.map(|(statement, call)| self.run(statement, call, can_probe, is_in_block, sending.now));
        let [before, after] = run.as_ref().map(Run::probes).unwrap_or_default();
        send_probes(&before, sending);
        request.release(sending.to_server);
        sending.queue.push(Awaited::Run(run));
        send_probes(&after, sending);
    }

    fn query(&mut self, request: &Request, script: &Script, sending: &mut Sending) {
        // It takes the place of the unnamed statement and portal.
        self.prepared.0.remove(&[][..]);
        self.portals.0.remove(&[][..]);
        if !script.has_all {
            self.recorder.missed(Gap::Undecoded);
        }
        let is_metering = memmem::find(&request.head, POSTGRES_SESSION_WORK.as_bytes()).is_some();
        let can_probe = request.is_held && sending.queue.can_probe && script.is_closed && script.has_all;
        let is_in_block = sending.queue.is_in_block || script.statements.len() > 1;
        let mut additions = Vec::new();
        for sql in &script.statements {
            let run = (!is_metering).then(|| {
                let statement = Rc::new(classify(sql, request.head.get(sql.place.clone()), &self.recorder));
                let call = Call { id: statement.id, parameters: 0, bytes: statement.bytes };
                self.run(statement, Some(call), can_probe, is_in_block, sending.now)
            });
            let [before, after] = run.as_ref().map(Run::probes).unwrap_or_default();
            additions.extend(before.iter().map(|probe| (sql.place.start, format!("{};", probe.sql()))));
            // The statement may end in a comment.
            additions.extend(after.iter().map(|probe| (sql.place.end, format!("\n;{}", probe.sql()))));
            let awaited = Awaited::probes(&before).chain([Awaited::Run(run)]).chain(Awaited::probes(&after));
            awaited.for_each(|awaited| sending.queue.push_simple(awaited));
        }
        if script.statements.is_empty() {
            sending.queue.push_simple(Awaited::Run(None));
        }
        if additions.is_empty() {
            request.release(sending.to_server);
            return sending.queue.push_simple(Awaited::Ready(Insertions::default()));
        }
        let (text, insertions) = Insertions::make(&request.head, &additions);
        sending.to_server.extend(message(b'Q', &[&text]));
        sending.queue.push_simple(Awaited::Ready(insertions));
    }

    /// Follows what the statement does to cursors and prepared statements, and returns the one that it is booked to.
    fn resolve(&mut self, statement: Rc<Statement>, call: &mut Option<Call>) -> Rc<Statement> {
        match &statement.kind {
            Kind::Declare { cursor, is_held } => {
                let portal = Portal { statement: statement.clone(), call: None, outlasts_transaction: *is_held };
                self.portals.insert(cursor.as_bytes().into(), portal);
            }
            // A cursor that a function opened has no query to book it to.
            Kind::Fetch { cursor } if let Some(portal) = self.portals.0.get(cursor.as_bytes()) => {
                *call = None;
                return portal.statement.clone();
            }
            Kind::Close { cursor } => drop(self.portals.0.remove(cursor.as_bytes())),
            Kind::Prepare { name, query } => self.prepared.insert(name.as_bytes().into(), Some(query.clone())),
            Kind::Execute { name } if let Some(Some(query)) = self.prepared.0.get(name.as_bytes()) => {
                call.iter_mut().for_each(|call| call.id = query.id);
                return query.clone();
            }
            Kind::Deallocate { name } => drop(self.prepared.0.remove(name.as_bytes())),
            _ => {}
        }
        statement
    }

    /// `is_in_block`: whether it is sure to be in a transaction that it cannot end.
    fn run(
        &mut self,
        sent: Rc<Statement>,
        mut call: Option<Call>,
        can_probe: bool,
        is_in_block: bool,
        now: Duration,
    ) -> Run {
        let statement = self.resolve(sent, &mut call);
        self.calls.extend(call.map(|call| call.id));
        let (has_work, may_lock) = match statement.kind {
            Kind::Routine { may_commit: true } if !is_in_block => {
                self.recorder.missed(Gap::Procedure);
                (false, false)
            }
            // A held cursor's query runs as its transaction commits, after any probe.
            Kind::Declare { is_held, .. } => (!is_held, false),
            Kind::Query { .. } | Kind::Fetch { .. } => (true, false),
            // An index is built in parallel, which sets how long its lock is held.
            Kind::Definition { is_index } => (!is_index, true),
            Kind::Routine { .. } => (true, true),
            _ => (false, false),
        };
        if may_lock && !can_probe {
            self.recorder.missed(Gap::Locks);
        }
        let sample = has_work.then(|| self.recorder.sample(statement.id, can_probe)).flatten();
        Run { statement, call, sample, reads_locks: may_lock && can_probe, sent: now }
    }
}

fn send_probes(probes: &[Probe], sending: &mut Sending) {
    for (probe, mut awaited) in probes.iter().zip(Awaited::probes(probes).map(Some)) {
        for message in probe.messages() {
            let step = Awaited::Step { call: None, is_probe: true };
            sending.queue.push(awaited.take_if(|_| message[0] == b'E').unwrap_or(step));
            sending.to_server.extend(message);
        }
    }
}

impl Run {
    fn probes(&self) -> [Vec<Probe>; 2] {
        if self.is_probed() { probe::around(self.sample.is_some(), self.reads_locks) } else { Default::default() }
    }
}

impl Request {
    fn add(&mut self, body: &[u8]) {
        let most = match self.header[0] {
            _ if self.is_held => LONGEST_HELD,
            b'd' => 0,
            _ => LONGEST_HEAD,
        };
        self.head.extend(&body[..body.len().min(most - self.head.len())]);
        let Some(splitter) = &mut self.splitter else { return };
        let (sql_string, mut rest) = (usize::from(self.header[0] == b'P'), body);
        while self.strings <= sql_string && !rest.is_empty() {
            let end = memchr::memchr(0, rest);
            if self.strings == sql_string {
                splitter.feed(&rest[..end.unwrap_or(rest.len())]);
            }
            self.strings += usize::from(end.is_some());
            rest = end.map_or(&[], |end| &rest[end + 1..]);
        }
    }

    /// Sends it as it is, if it has not been sent.
    fn release(&self, to_server: &mut VecDeque<u8>) {
        if self.is_held {
            to_server.extend(self.header);
            to_server.extend(&self.head);
        }
    }
}
