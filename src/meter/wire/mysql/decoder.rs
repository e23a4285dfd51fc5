//! Follows a session one command at a time, as the server does. A command that comes early waits for its turn.

use std::collections::{HashMap, VecDeque};
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use mysql_common::constants::{CapabilityFlags, StatusFlags};
use rowgauge_io::db::cost::MYSQL_SESSION_STATUS;

use super::answers::{Event, Stage};
use super::books::Books;
use super::login::Agreed;
use super::packets::{self, Completion, FULL_PACKET, HEADER, command, packets};
use super::probe::Probes;
use super::requests::{Request, Requests};
use super::statement::{Kind, Statement, Tables, classify};
use crate::meter::statements::{StatementId, Syntax};
use crate::meter::wire::frames::{Fields, Frames, Part};
use crate::meter::wire::protocol::{Decoder, Outbox};
use crate::meter::wire::recorder::{Gap, Names, Recorder};

/// Enough of a payload to read how an answer ended, or a row of a probe's.
const LONGEST_HEAD: usize = 128;
/// MariaDB's id for the statement that was prepared last.
const LAST_PREPARED: u32 = u32::MAX;
/// The error that stands for a session that ended in mid-answer.
const CONNECTION_LOST: u16 = 2013;

struct Prepared {
    statement: Rc<Statement>,
    parameters: u64,
    /// Sent ahead of its next call.
    long_data_bytes: u64,
}

/// What a command asks for.
struct Task {
    first_stage: Stage,
    /// Those whose answers are still to come.
    statements: VecDeque<Rc<Statement>>,
    /// The parameters of each call, and its bytes beside those of its SQL. None if rows are being fetched.
    call: Option<(u64, u64)>,
    /// Whether the session's state is lost with it.
    is_closing: bool,
}

impl Task {
    fn answered_by(first_stage: Stage) -> Task {
        Task { first_stage, statements: VecDeque::new(), call: None, is_closing: false }
    }
}

pub struct MysqlDecoder {
    recorder: Arc<Recorder>,
    tables: Arc<Tables>,
    capabilities: CapabilityFlags,
    status: StatusFlags,
    requests: Requests,
    prepared: Names<u32, Prepared>,
    last_prepared: u32,
    books: Books,
    probes: Probes,

    task: Task,
    /// The calls that are about to go to the server.
    calls: Vec<StatementId>,
    /// While a probe is out, the packets of the command that waits for it.
    behind_probe: Option<Vec<u8>>,
    stage: Stage,
    sends_file: bool,
    /// Whether something could not be decoded, so that all now passes unread.
    is_lost: bool,

    frames: Frames<HEADER>,
    packet_length: usize,
    payload_head: Vec<u8>,
    payload_length: usize,
    rows: u64,
    undelivered_rows: u64,
    /// When the server started on what it is doing, by the session's clock.
    started: Duration,
    /// The time that probes have taken. The session's clock leaves it out.
    paused: Duration,
}

/// Such as `5.5.5-10.11.6-MariaDB`. None for MySQL.
fn mariadb_version(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim_start_matches("5.5.5-").split('.').map(|number| number.parse().unwrap_or(0));
    version.contains("MariaDB").then(|| (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)))
}

impl MysqlDecoder {
    pub fn new(recorder: Arc<Recorder>, tables: Arc<Tables>, agreed: &Agreed) -> MysqlDecoder {
        let mariadb = mariadb_version(&agreed.version);
        MysqlDecoder {
            books: Books::new(recorder.clone(), mariadb >= Some((11, 2))),
            recorder,
            tables,
            capabilities: agreed.capabilities,
            status: agreed.status,
            requests: Requests::new(agreed.capabilities),
            prepared: Names(HashMap::new()),
            last_prepared: 0,
            probes: Probes::new(mariadb.is_some()),
            task: Task::answered_by(Stage::Done),
            calls: Vec::new(),
            behind_probe: None,
            stage: Stage::Done,
            sends_file: false,
            is_lost: false,
            frames: packets::frames(),
            packet_length: 0,
            payload_head: Vec::new(),
            payload_length: 0,
            rows: 0,
            undelivered_rows: 0,
            started: Duration::ZERO,
            paused: Duration::ZERO,
        }
    }

    fn clock(&self, now: Duration) -> Duration {
        now.saturating_sub(self.paused)
    }

    /// Passes on as much of what the client has sent as the server is ready for.
    fn advance(&mut self, now: Duration, out: &mut Outbox) {
        if self.sends_file || self.stage == Stage::LogIn {
            self.sends_file &= !self.requests.pass(&mut out.to_server);
        }
        while self.stage == Stage::Done && !self.is_lost {
            let backslashes = !self.status.contains(StatusFlags::SERVER_STATUS_NO_BACKSLASH_ESCAPES);
            let Some(request) = self.requests.next(Syntax::Mysql { backslashes }, &mut out.to_server) else { break };
            let Some(task) = self.task_of(&request) else {
                out.to_server.extend(request.held);
                self.lose_track();
                break;
            };
            let is_call = task.call.is_some() && task.first_stage != Stage::Prepared;
            self.calls.extend(task.statements.iter().filter(|_| is_call).map(|statement| statement.id));
            self.task = task;
            let wants_probe = match self.task.first_stage {
                _ if self.task.is_closing => !request.is_sent && self.probes.is_wanted_before_closing(),
                Stage::Prepared => false,
                _ => self.probes.is_wanted_before(
                    self.task.statements.make_contiguous(),
                    !request.is_sent,
                    &self.recorder,
                ),
            };
            if wants_probe { self.probe(request.held, now, out) } else { self.send(request.held, now, out) }
        }
        if self.is_lost {
            self.requests.release(&mut out.to_server);
        }
    }

    fn lose_track(&mut self) {
        self.is_lost = true;
        self.recorder.missed(Gap::Undecoded);
    }

    fn probe(&mut self, waiting: Vec<u8>, now: Duration, out: &mut Outbox) {
        out.to_server.extend(packets(0, &packets::query(MYSQL_SESSION_STATUS, self.capabilities)));
        (self.behind_probe, self.stage) = (Some(waiting), Stage::Result { may_open_cursor: false });
        self.started = self.clock(now);
    }

    fn send(&mut self, packets: Vec<u8>, now: Duration, out: &mut Outbox) {
        out.to_server.extend(packets);
        (self.stage, self.started, self.rows) = (self.task.first_stage, self.clock(now), 0);
        if self.task.is_closing {
            self.books.end(self.started);
            self.prepared.0.clear();
        }
    }

    /// None if it cannot be told how the server will answer.
    fn task_of(&mut self, request: &Request) -> Option<Task> {
        let mut fields = Fields(&request.head);
        let (kind, id) = (fields.byte()?, fields.array().map(u32::from_le_bytes));
        let id = id.map(|id| if id == LAST_PREPARED { self.last_prepared } else { id });
        let result = Stage::Result { may_open_cursor: false };
        Some(match kind {
            command::QUERY if request.head.ends_with(MYSQL_SESSION_STATUS.as_bytes()) => {
                self.probes.client_probed();
                Task::answered_by(result)
            }
            command::QUERY => self.task_of_sql(request, result),
            command::PREPARE => self.task_of_sql(request, Stage::Prepared),
            command::EXECUTE | command::BULK_EXECUTE | command::FETCH => {
                let may_open_cursor = kind == command::EXECUTE && fields.byte()? & 1 != 0;
                let mut task = Task::answered_by(if kind == command::FETCH {
                    Stage::Rows
                } else {
                    Stage::Result { may_open_cursor }
                });
                if let Some(prepared) = self.prepared.0.get_mut(&id?) {
                    task.statements.push_back(prepared.statement.clone());
                    let bytes = request.length as u64 + std::mem::take(&mut prepared.long_data_bytes);
                    task.call = (kind != command::FETCH).then_some((prepared.parameters, bytes));
                } else if id != Some(0) {
                    self.recorder.missed(Gap::UnknownStatement);
                }
                task
            }
            command::LONG_DATA => {
                self.prepared.0.entry(id?).and_modify(|prepared| prepared.long_data_bytes += request.length as u64);
                Task::answered_by(Stage::Done)
            }
            command::CLOSE => {
                self.prepared.0.remove(&id?);
                Task::answered_by(Stage::Done)
            }
            command::QUIT => Task { is_closing: true, ..Task::answered_by(Stage::Done) },
            command::RESET_CONNECTION => Task { is_closing: true, ..Task::answered_by(Stage::Last(1)) },
            command::CHANGE_USER => Task { is_closing: true, ..Task::answered_by(Stage::LogIn) },
            command::FIELD_LIST => Task::answered_by(Stage::Rows),
            command::PROCESS_INFO => Task::answered_by(result),
            command::BINLOG_DUMP | command::BINLOG_DUMP_GTID => return None,
            _ => Task::answered_by(Stage::Last(1)),
        })
    }

    fn task_of_sql(&mut self, request: &Request, first_stage: Stage) -> Task {
        if request.script.as_ref().is_none_or(|script| !script.has_all) {
            self.recorder.missed(Gap::Undecoded);
        }
        let statements = request.script.iter().flat_map(|script| &script.statements);
        let statements: VecDeque<_> =
            statements.map(|sql| Rc::new(classify(sql, &self.tables, &self.recorder))).collect();
        let mut parameters = 0;
        if first_stage == Stage::Prepared {
            // It counts as a call only if it fails.
            (parameters, self.last_prepared) = (statements.front().map_or(0, |statement| statement.placeholders), 0);
        }
        Task { first_stage, statements, call: Some((parameters, 0)), is_closing: false }
    }

    fn end_payload(&mut self, now: Duration, out: &mut Outbox) {
        let event = self.stage.next(&self.payload_head, self.payload_length, self.capabilities);
        if self.behind_probe.is_some() {
            return self.end_payload_of_probe(event, now, out);
        }
        match event {
            Some(Event::Row) if !self.task.statements.is_empty() => {
                self.rows += 1;
                self.undelivered_rows += 1;
            }
            Some(Event::Completed { completion, has_rows }) => {
                self.status = completion.status;
                // A procedure's result sets are followed by its own ending.
                let is_call =
                    self.task.statements.front().is_some_and(|statement| matches!(statement.kind, Kind::Call));
                if !(is_call && has_rows && self.stage != Stage::Done) {
                    self.book(Ok(completion), now);
                }
            }
            Some(Event::Failed { code }) => self.book(Err(code), now),
            Some(Event::Prepared { id, parameters }) => {
                if let Some(statement) = self.task.statements.pop_front() {
                    self.prepared.insert(id, Prepared { statement, parameters: parameters.into(), long_data_bytes: 0 });
                    self.last_prepared = id;
                }
            }
            Some(Event::WantsFile) => self.sends_file = true,
            Some(Event::Undecoded) => self.lose_track(),
            Some(Event::Row) | None => {}
        }
        self.sends_file &= self.stage != Stage::Done;
    }

    fn end_payload_of_probe(&mut self, event: Option<Event>, now: Duration, out: &mut Outbox) {
        match event {
            Some(Event::Row) => _ = self.probes.add_row(&self.payload_head),
            Some(Event::Undecoded) => self.lose_track(),
            _ => {}
        }
        if let Some(waiting) = self.behind_probe.take_if(|_| self.stage == Stage::Done) {
            self.paused = now.saturating_sub(self.started);
            let wants_another = self.probes.answered(&self.recorder);
            if wants_another && !self.is_lost { self.probe(waiting, now, out) } else { self.send(waiting, now, out) }
        }
    }

    fn book(&mut self, ending: Result<Completion, u16>, now: Duration) {
        let Some(statement) = self.task.statements.pop_front() else { return };
        if let Some((parameters, bytes)) = self.task.call {
            self.recorder.ledger.call(statement.id, parameters, statement.bytes + bytes);
        }
        let end = self.clock(now);
        self.books.answer(&statement, std::mem::take(&mut self.rows), ending, [self.started, end]);
        self.probes.ran(&statement, !ending.is_ok_and(|completion| completion.warnings == 0));
        self.started = end;
    }
}

impl Decoder for MysqlDecoder {
    fn hold_calls(&mut self, client: BorrowedFd) {
        self.recorder.hold(&mut self.calls, client);
    }

    fn client_sent(&mut self, bytes: &[u8], now: Duration, out: &mut Outbox) {
        self.requests.unread.extend(bytes);
        self.advance(now, out);
    }

    fn server_sent(&mut self, mut bytes: &[u8], now: Duration, out: &mut Outbox) {
        while !self.is_lost
            && let Some(part) = self.frames.next(&mut bytes)
        {
            let is_for_client = self.behind_probe.is_none();
            match part {
                Part::Start(header, length) => {
                    if self.packet_length < FULL_PACKET {
                        self.payload_head.clear();
                        self.payload_length = 0;
                    }
                    (self.packet_length, self.payload_length) = (length, self.payload_length + length);
                    out.to_client.extend(if is_for_client { &header[..] } else { &[] });
                }
                Part::Body(body) => {
                    self.payload_head.extend(&body[..body.len().min(LONGEST_HEAD - self.payload_head.len())]);
                    out.to_client.extend(if is_for_client { body } else { &[] });
                }
                Part::End if self.packet_length < FULL_PACKET => {
                    self.end_payload(now, out);
                    self.advance(now, out);
                }
                Part::End => {}
            }
        }
        out.to_client.extend(bytes);
        if self.undelivered_rows > 0 {
            self.recorder.ledger.deliver(std::mem::take(&mut self.undelivered_rows));
        }
    }

    fn backlog(&self) -> usize {
        self.requests.unread.len()
    }

    fn lingers(&mut self, now: Duration, out: &mut Outbox) -> bool {
        if self.stage == Stage::Done && !self.is_lost && self.probes.is_wanted_before_closing() {
            self.task = Task { is_closing: true, ..Task::answered_by(Stage::Done) };
            self.probe(Vec::new(), now, out);
        }
        self.behind_probe.is_some() || self.backlog() > 0 && !self.sends_file
    }

    fn end(&mut self, now: Duration) {
        if self.stage != Stage::Done && self.behind_probe.is_none() {
            self.book(Err(CONNECTION_LOST), now);
        }
        self.books.end(self.clock(now));
        self.probes.end(&self.recorder);
    }
}
