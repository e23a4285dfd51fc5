//! Turns the hook's records into the ledger's calls, transactions and locks.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use twox_hash::XxHash3_128;

use super::hook::LAP;
use super::names::Names;
use super::ring::{self, Record, flag, kind};
use super::scans::Scans;
use crate::meter::lines::Collector;
use crate::meter::statements::{Effect, Ledger, StatementId, Transactions};
use crate::results::{Blocks, SqlActivity};

const MOST_CACHED: usize = 10_000;
/// The most new tables, and statements since the first of them, that one connection remembers.
const MOST_REMEMBERED: usize = 200;

pub struct Calls {
    pub ledger: Ledger,
    pub seen: Seen,
    lines: Option<Arc<Collector>>,
    names: Names,
    scans: Scans,
    origin: u64,
    /// By the hash of the SQL, so that SQL which comes again is not read again.
    statements: HashMap<u128, Arc<Statement>>,
    /// By process and address.
    connections: BTreeMap<(u32, u64), Connection>,
}

/// The evidence of whether all was traced.
#[derive(Default)]
pub struct Seen {
    pub connections: u64,
    /// The connections that could write.
    pub writers: u64,
    /// Whether any connection reported more than its opening.
    pub any_event: bool,
}

struct Statement {
    id: StatementId,
    effect: Effect,
}

struct Call {
    statement: Arc<Statement>,
    /// With its values. It is kept in case the call scans.
    sql: Vec<u8>,
    start: Record,
    started: Duration,
    rows: u64,
    laps: u64,
}

#[derive(Default)]
struct Connection {
    /// The start of some long SQL.
    text: Vec<u8>,
    /// The thread that waits in the call that starts next.
    held: Option<u32>,
    /// A job may run other statements while it reads the rows of one.
    running: Vec<Call>,
    /// SQLite ends a call that finds the schema changed, and runs it again without a new start.
    last_ended: Option<Call>,
    last_event: Duration,
    transactions: Transactions,
    temporary_tables: Vec<String>,
    /// The tables that the open transaction has made, and the statements since the first of them.
    new_tables: Vec<String>,
    since_new_table: Vec<(StatementId, Duration)>,
}

impl Calls {
    pub fn new(names: Names, lines: Option<Arc<Collector>>) -> Calls {
        Calls {
            names,
            lines,
            ledger: Ledger::default(),
            seen: Seen::default(),
            scans: Scans::default(),
            origin: ring::now(),
            statements: HashMap::new(),
            connections: BTreeMap::new(),
        }
    }

    fn since_start(&self, at: u64) -> Duration {
        Duration::from_nanos(at.saturating_sub(self.origin))
    }

    pub fn take(&mut self, record: &Record, text: &[u8]) {
        let (key, now) = ((record.process, record.connection), self.since_start(record.at));
        if matches!(record.kind, kind::OPEN | kind::CLOSE) {
            self.connections.remove(&key).into_iter().for_each(|connection| connection.close(&self.ledger, now));
        }
        if record.kind == kind::OPEN {
            self.seen.connections += 1;
            self.seen.writers += u64::from(record.flags & flag::WRITES != 0);
            return;
        }
        self.seen.any_event = true;
        if record.kind == kind::CLOSE {
            return;
        }
        let connection = self.connections.entry(key).or_default();
        connection.last_event = now;
        connection.text.extend_from_slice(text);
        match record.kind {
            kind::HELD => connection.held = Some(record.rows),
            kind::START => {
                let (sql, held) = (std::mem::take(&mut connection.text), connection.held.take());
                if connection.running.iter().any(|call| call.start.statement == record.statement) {
                    return;
                }
                if self.statements.len() == MOST_CACHED {
                    self.statements.clear();
                }
                let statement = self.statements.entry(XxHash3_128::oneshot(&sql)).or_insert_with(|| {
                    let text = self.names.text_of(&sql);
                    Arc::new(Statement { id: self.ledger.statement(&text), effect: Effect::of(&text) })
                });
                self.ledger.call(statement.id, record.parameters.into(), sql.len() as u64);
                if let Some(lines) = &self.lines {
                    lines.started(&self.ledger, statement.id, held.map(|thread| (record.process, thread)));
                }
                connection.last_ended = None;
                connection.running.push(Call {
                    statement: statement.clone(),
                    sql,
                    start: *record,
                    started: now,
                    rows: 0,
                    laps: 0,
                });
            }
            kind::LAP => connection
                .running
                .last_mut()
                .or(connection.last_ended.as_mut())
                .into_iter()
                .for_each(|call| call.laps += 1),
            kind::ROWS | kind::END => {
                let Some(index) = connection.find(record) else { return };
                if record.rows > 0 {
                    connection.running[index].rows += u64::from(record.rows);
                    self.ledger.deliver(record.rows.into());
                }
                if record.kind == kind::END {
                    let call = connection.running.remove(index);
                    let scan_steps = record.scan_steps.saturating_sub(call.start.scan_steps);
                    self.scans.add(call.statement.id, &call.sql, &call.start, scan_steps);
                    connection.end(call, record, &self.ledger, now);
                }
            }
            _ => {}
        }
    }

    pub fn finish(self, file: &Path) -> SqlActivity {
        let now = self.since_start(ring::now());
        for connection in self.connections.into_values() {
            let end = if connection.running.is_empty() { connection.last_event } else { now };
            connection.close(&self.ledger, end);
        }
        if self.seen.any_event {
            self.ledger.watch_locks();
        }
        self.scans.name_tables(file, &self.ledger);
        self.ledger.finish()
    }
}

impl Connection {
    /// The running call that a record belongs to. Statements inside others, such as a virtual table's, have none.
    fn find(&mut self, record: &Record) -> Option<usize> {
        let is_its = |call: &Call| call.start.statement == record.statement;
        // Another statement at the same address has counters of its own.
        let goes_on = |call: &mut Call| is_its(call) && (record.kind == kind::ROWS || record.steps > call.start.steps);
        self.running.extend(self.last_ended.take_if(goes_on));
        self.running.iter().rposition(is_its)
    }

    fn end(&mut self, call: Call, end: &Record, ledger: &Ledger, now: Duration) {
        let changed = match &call.statement.effect {
            _ if end.flags & flag::WRITES == 0 => 0,
            // With RETURNING, a call that is reset early has not counted its changes yet.
            Effect::ChangesRows(_) if call.rows > 0 => call.rows,
            _ if end.total_changes != call.start.total_changes => end.changes.into(),
            _ => 0,
        };
        // The laps tell roughly where the counter would stand if it did not wrap around.
        let (first, last) = (u64::from(call.start.steps), u64::from(end.steps));
        let wraps = (first + call.laps * u64::from(LAP) + (1 << 31)).saturating_sub(last) >> 32;
        self.book(&call, changed, (last + (wraps << 32)).saturating_sub(first), ledger, now);
        if end.flags & flag::IN_TRANSACTION == 0 {
            self.end_transaction(ledger, now);
        }
        let start =
            Record { steps: end.steps, scan_steps: end.scan_steps, total_changes: end.total_changes, ..call.start };
        self.last_ended = Some(Call { start, started: now, rows: 0, laps: 0, ..call });
    }

    fn book(&mut self, call: &Call, mut changed: u64, steps: u64, ledger: &Ledger, now: Duration) {
        let Statement { id, effect } = &*call.statement;
        ledger.answer(*id, call.rows.max(changed), now.saturating_sub(call.started));
        ledger.update(*id, |usage| *usage.examined.get_or_insert(0) += steps);

        let has = |tables: &[String], table: &str| tables.iter().any(|other| other.eq_ignore_ascii_case(table));
        match effect {
            Effect::Creates { table, is_temporary } => {
                let tables = if *is_temporary { &mut self.temporary_tables } else { &mut self.new_tables };
                tables.extend((tables.len() < MOST_REMEMBERED).then(|| table.clone()));
            }
            Effect::ChangesRows(table) if has(&self.temporary_tables, table) => changed = 0,
            Effect::ChangesSchema(table) if !has(&self.temporary_tables, table) && !has(&self.new_tables, table) => {
                // A rebuild has held the lock since it made the new table.
                let since = self.since_new_table.first().map_or(call.started, |first| first.1);
                self.transactions.holds_lock(table, Blocks::Writers, *id, since);
                self.since_new_table.iter().for_each(|&(earlier, started)| self.transactions.ran(earlier, started, 0));
            }
            _ => {}
        }
        let since = &mut self.since_new_table;
        if !self.new_tables.is_empty() && since.len() < MOST_REMEMBERED && since.iter().all(|earlier| earlier.0 != *id)
        {
            since.push((*id, call.started));
        }
        self.transactions.ran(*id, call.started, changed);
    }

    fn end_transaction(&mut self, ledger: &Ledger, now: Duration) {
        self.transactions.end(ledger, now);
        self.new_tables.clear();
        self.since_new_table.clear();
    }

    /// Of a call that never ended, only the whole laps of its work are known.
    fn close(mut self, ledger: &Ledger, now: Duration) {
        for call in std::mem::take(&mut self.running) {
            self.book(&call, 0, call.laps * u64::from(LAP), ledger, now);
        }
        self.end_transaction(ledger, now);
    }
}
