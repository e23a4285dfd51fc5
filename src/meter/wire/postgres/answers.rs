//! Reads what the server sends, keeps the probes' answers from the client, and books each statement.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::awaited::{Awaited, Call, Queue, Run};
use super::messages::{self, HEADER, message};
use super::probe::Reading;
use super::statement::Kind;
use crate::meter::statements::{TemporaryTables, Transactions, is_among};
use crate::meter::wire::frames::{Fields, Frames, Part};
use crate::meter::wire::recorder::{Gap, Recorder};
use crate::results::Blocks;

/// A longer error or notice passes as it arrives.
const LONGEST_KEPT: usize = 1 << 20;
/// In these, a byte of a character can look like a quote or a backslash.
const UNSAFE_ENCODINGS: [&str; 7] = ["SJIS", "SHIFT_JIS_2004", "BIG5", "GBK", "UHC", "GB18030", "JOHAB"];

/// A run that has had its answer.
struct Answered {
    run: Run,
    rows: u64,
    rows_changed: u64,
}

/// What becomes of the message that is being read.
#[derive(Clone, Copy, PartialEq)]
enum Handling {
    Pass,
    /// It is read whole, and passed on if it turns out to be the client's.
    Keep,
    Drop,
}

pub struct Answers {
    recorder: Arc<Recorder>,
    frames: Frames<HEADER>,
    header: [u8; HEADER],
    handling: Handling,
    body: Vec<u8>,
    /// Of the answer that is being read.
    rows: u64,
    undelivered_rows: u64,
    /// The run whose later probes are being read.
    probed: Option<Answered>,
    /// The CommandComplete of a Query's last statement, which without probes would come only after its commit.
    withheld: Vec<u8>,
    before: Reading,
    reading: Reading,
    transactions: Transactions,
    temporary_tables: TemporaryTables,
    /// The names that locked tables had at first, by their ids.
    locked: HashMap<u64, String>,
    /// The time that probes have taken. The session's clock leaves it out.
    paused: Duration,
    last_end: Duration,
}

impl Answers {
    pub fn new(recorder: Arc<Recorder>) -> Answers {
        Answers {
            recorder,
            frames: messages::frames(),
            header: [0; HEADER],
            handling: Handling::Pass,
            body: Vec::new(),
            rows: 0,
            undelivered_rows: 0,
            probed: None,
            withheld: Vec::new(),
            before: Reading::default(),
            reading: Reading::default(),
            transactions: Transactions::default(),
            temporary_tables: TemporaryTables::default(),
            locked: HashMap::new(),
            paused: Duration::ZERO,
            last_end: Duration::ZERO,
        }
    }

    pub fn clock(&self, now: Duration) -> Duration {
        now.saturating_sub(self.paused)
    }

    pub fn read(&mut self, mut bytes: &[u8], now: Duration, queue: &mut Queue, to_client: &mut VecDeque<u8>) {
        while let Some(part) = self.frames.next(&mut bytes) {
            match (part, self.handling) {
                (Part::Start(header, length), _) => {
                    (self.header, self.handling) = (header, handling(header[0], length, queue));
                    self.body.clear();
                    to_client.extend(if self.handling == Handling::Pass { &header[..] } else { &[] });
                }
                (Part::Body(body), Handling::Pass) => to_client.extend(body),
                (Part::Body(body), Handling::Keep) => self.body.extend(body),
                (Part::Body(_), Handling::Drop) => {}
                (Part::End, _) => self.complete(now, queue, to_client),
            }
        }
        if self.undelivered_rows > 0 {
            self.recorder.ledger.deliver(std::mem::take(&mut self.undelivered_rows));
        }
    }

    fn complete(&mut self, now: Duration, queue: &mut Queue, to_client: &mut VecDeque<u8>) {
        let tag = self.header[0];
        match (tag, queue.front()) {
            (b'D', Some(&Awaited::Probe { probe, .. })) => {
                return self.reading.add_row(probe, &self.body).unwrap_or_default();
            }
            (b'C', Some(&Awaited::Probe { is_last, .. })) => {
                queue.pop();
                if is_last {
                    self.end_reading(now, queue);
                    to_client.extend(self.withheld.drain(..));
                }
                return;
            }
            (b'D' | b'd', Some(Awaited::Run(run))) => {
                self.rows += 1;
                self.undelivered_rows += u64::from(run.is_some());
            }
            (b'C' | b'I' | b's', Some(Awaited::Run(_))) => {
                let withholds = self.end_run(now, queue);
                if withholds && self.handling == Handling::Keep {
                    return self.withheld = [&self.header[..], &self.body].concat();
                }
            }
            (b'1' | b'2' | b'3' | b'T' | b'n', Some(Awaited::Step { .. })) => drop(queue.pop()),
            (b'E' | b'N', _) => {
                self.restore_position(queue);
                if tag == b'E' {
                    self.fail(now, queue);
                }
            }
            (b'G', _) if queue.answers.front().is_some_and(|&(_, is_simple)| !is_simple) => {
                queue.is_copying = true;
                queue.answers.retain(|(awaited, is_simple)| *is_simple || !matches!(awaited, Awaited::Ready(_)));
            }
            (b'Z', _) => self.ready(now, queue),
            (b'S', _) => _ = note_setting(&self.body, queue),
            (b'1' | b'2' | b'3' | b'C' | b'D' | b's' | b'W', _) => {
                queue.can_probe = false;
                self.recorder.missed(Gap::Undecoded);
            }
            _ => {}
        }
        if self.handling == Handling::Keep {
            to_client.extend(self.header);
            to_client.extend(&self.body);
        }
    }

    fn restore_position(&mut self, queue: &Queue) {
        let mut of_query = queue.answers.iter().take_while(|(_, is_simple)| *is_simple);
        let ready = of_query.find(|(awaited, _)| matches!(awaited, Awaited::Ready(_)));
        if let (Some((Awaited::Ready(insertions), _)), Handling::Keep) = (ready, self.handling) {
            let restored = message(self.header[0], &[&insertions.undo(&self.body)]);
            self.header.copy_from_slice(&restored[..HEADER]);
            self.body = restored[HEADER..].into();
        }
    }

    /// Returns whether the message that ended it is to be withheld.
    fn end_run(&mut self, now: Duration, queue: &mut Queue) -> bool {
        let (returned, is_simple) = (std::mem::take(&mut self.rows), queue.answers[0].1);
        queue.is_copying = false;
        let Some(Awaited::Run(Some(run))) = queue.pop() else { return false };
        // Such as `INSERT 0 5`. A suspended portal has no tag.
        let command = str::from_utf8(Fields(&self.body).string().unwrap_or_default()).unwrap_or_default();
        let counted = command.rsplit(' ').next().and_then(|count| count.parse().ok());
        let rows = match command.split(' ').next() {
            Some("COPY") => counted.unwrap_or(returned),
            Some("MOVE") => 0,
            _ if returned > 0 || run.call.is_none() => returned,
            _ => counted.unwrap_or(0),
        };
        let writes = matches!(run.statement.kind, Kind::Query { writes: true } | Kind::CopyIn);
        let answered = Answered { rows, rows_changed: if writes { rows } else { 0 }, run };
        if !answered.run.is_probed() {
            self.book(&answered, self.clock(now), &[]);
            return false;
        }
        self.probed = Some(answered);
        is_simple && is_last_run(queue)
    }

    fn end_reading(&mut self, now: Duration, queue: &Queue) {
        let reading = std::mem::take(&mut self.reading);
        self.paused += reading.took();
        let Some(mut answered) = self.probed.take() else { return self.before = reading };
        if let Some(sample) = answered.run.sample {
            let (work, changed) = reading.work_since(&self.before);
            self.recorder.examined(sample, work);
            // A WITH clause, a function, a trigger or a cascade may change rows that the answer does not count.
            if !matches!(answered.run.statement.kind, Kind::Definition { .. }) {
                answered.rows_changed = answered.rows_changed.max(changed);
            }
        }
        // The answers to a batch of statements arrive together, so there only the server can tell when each ended.
        let by_server = self.start_of(&answered.run) + reading.time_since(&self.before);
        let end = if is_last_run(queue) { self.clock(now) } else { by_server };
        let mut first_name = |id: u64, table: String| self.locked.entry(id).or_insert(table).clone();
        let locks: Vec<_> =
            reading.locks.into_iter().map(|(id, table, blocks)| (first_name(id, table), blocks)).collect();
        self.book(&answered, end, &locks);
    }

    fn start_of(&self, run: &Run) -> Duration {
        run.sent.max(self.last_end)
    }

    fn count(&self, call: Option<Call>) {
        call.inspect(|call| _ = self.recorder.ledger.call(call.id, call.parameters, call.bytes));
    }

    fn book(&mut self, answered: &Answered, end: Duration, locks: &[(String, Blocks)]) {
        let (run, statement) = (&answered.run, &answered.run.statement);
        let start = self.start_of(run);
        self.last_end = end.max(start);
        self.count(run.call);
        self.recorder.ledger.answer(statement.id, answered.rows, self.last_end - start);
        let is_private = self.temporary_tables.are_written_by(&self.recorder.ledger, statement.id);
        self.transactions.ran(statement.id, start, if is_private { 0 } else { answered.rows_changed });
        locks.iter().for_each(|(table, blocks)| self.transactions.holds_lock(table, *blocks, statement.id, start));
        match &statement.kind {
            Kind::Locks(tables, blocks) => {
                tables.iter().for_each(|table| self.transactions.holds_lock(table, *blocks, statement.id, start));
            }
            Kind::Definition { .. } => self.temporary_tables.follow(&self.recorder.ledger, statement.id),
            Kind::EndsTransaction => self.end_transaction(self.last_end),
            _ => {}
        }
    }

    fn end_transaction(&mut self, end: Duration) {
        self.transactions.end(&self.recorder.ledger, end.max(self.last_end));
        self.locked.clear();
    }

    /// Books the statement that an error, or the end of the session, has cut short.
    fn fail(&mut self, now: Duration, queue: &mut Queue) {
        let (rows, skipped, end) = (std::mem::take(&mut self.rows), queue.skip(), self.clock(now));
        self.withheld.clear();
        self.reading = Reading::default();
        if let Some(answered) = self.probed.take() {
            return self.book(&answered, end, &[]);
        }
        let is_probe =
            |awaited: &Awaited| matches!(awaited, Awaited::Probe { .. } | Awaited::Step { is_probe: true, .. });
        match skipped.into_iter().find(|awaited| !is_probe(awaited)) {
            Some(Awaited::Run(Some(run))) => self.book(&Answered { run, rows, rows_changed: 0 }, end, &[]),
            Some(Awaited::Step { call, .. }) => self.count(call),
            _ => {}
        }
    }

    fn ready(&mut self, now: Duration, queue: &mut Queue) {
        match queue.answers.iter().position(|(awaited, _)| matches!(awaited, Awaited::Ready(_))) {
            Some(0) => drop(queue.pop()),
            // The Query had fewer statements than it seemed to.
            Some(ready) if queue.answers[0].1 => {
                queue.answers.drain(..=ready);
                queue.can_probe = false;
                self.recorder.missed(Gap::Undecoded);
            }
            _ => {}
        }
        let is_idle = self.body == b"I";
        if is_idle {
            // In a pipeline, the clock is already past the statements that follow.
            self.end_transaction(if queue.answers.is_empty() { self.clock(now) } else { self.last_end });
        }
        if queue.answers.is_empty() {
            (queue.is_in_block, queue.is_between_transactions) = (!is_idle, is_idle);
        }
    }

    pub fn end(&mut self, now: Duration, queue: &mut Queue) {
        self.fail(now, queue);
        self.end_transaction(self.clock(now));
    }
}

fn handling(tag: u8, length: usize, queue: &Queue) -> Handling {
    match (tag, queue.front()) {
        (b'D', Some(Awaited::Probe { .. })) if length <= LONGEST_KEPT => Handling::Keep,
        (b'T' | b'D' | b'C', Some(Awaited::Probe { .. })) => Handling::Drop,
        (b'1' | b'2' | b'3', Some(Awaited::Step { is_probe: true, .. })) => Handling::Drop,
        (b'C' | b'E' | b'N' | b'S' | b'Z', _) if length <= LONGEST_KEPT => Handling::Keep,
        _ => Handling::Pass,
    }
}

/// Whether no other statement is awaited before the next ReadyForQuery.
fn is_last_run(queue: &Queue) -> bool {
    let next = queue.answers.iter().find(|(awaited, _)| matches!(awaited, Awaited::Run(_) | Awaited::Ready(_)));
    !matches!(next, Some((Awaited::Run(_), _)))
}

/// Takes the body of a ParameterStatus.
fn note_setting(body: &[u8], queue: &mut Queue) -> Option<()> {
    let mut fields = Fields(body);
    match (fields.string()?, fields.string()?) {
        (b"standard_conforming_strings", value) => queue.has_backslashes = value == b"off",
        (b"client_encoding", value) => queue.can_probe &= !is_among(value, &UNSAFE_ENCODINGS),
        _ => {}
    }
    Some(())
}
