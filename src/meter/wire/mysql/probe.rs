//! Asks a session for its counters between two of the job's commands.
//!
//! The probe resets what ROW_COUNT(), FOUND_ROWS() and SHOW WARNINGS tell, so it goes just before a statement that
//! would reset them anyway. One probe ends the sample of a statement, and starts that of the next.

use std::collections::HashMap;
use std::rc::Rc;

use rowgauge_io::db::cost::{SessionCost, mysql_session};

use super::statement::{Kind, Statement};
use crate::meter::wire::frames::Fields;
use crate::meter::wire::recorder::{Recorder, Sample};
use crate::meter::wire::sampler::Work;

/// More than the probe returns.
const MOST_COUNTERS: usize = 100;

#[derive(Default)]
pub struct Probes {
    counters: HashMap<Vec<u8>, u64>,
    /// The probes since the session started or was reset.
    sent: u64,
    /// The rows that a probe itself examines, once that is known.
    own_work: Option<u64>,
    last_work: Option<u64>,
    /// The sample that the next probe ends, and the one that it starts.
    open: Option<Sample>,
    next: Option<Sample>,
    /// Whether the next probe is the last before the counters are lost.
    is_closing: bool,
    /// The session's cost up to the last such probe.
    cost: Option<SessionCost>,
    has_uncounted_work: bool,

    has_warnings: bool,
    has_found_rows: bool,
    follows_set_next: bool,
}

impl Probes {
    /// MariaDB leaves SHOW STATUS out of the session's counts of rows.
    pub fn new(is_mariadb: bool) -> Probes {
        Probes { own_work: is_mariadb.then_some(0), ..Probes::default() }
    }

    /// Whether to probe before these statements, which one command runs. `can_hold` if that has not been sent.
    pub fn is_wanted_before(&mut self, statements: &[Rc<Statement>], can_hold: bool, recorder: &Recorder) -> bool {
        let Some(first) = statements.first() else { return false };
        let is_unseen = can_hold
            && !first.looks_back
            && !self.follows_set_next
            && (first.clears_warnings || !self.has_warnings)
            && (matches!(first.kind, Kind::Select { .. }) || !self.has_found_rows);
        let working: Vec<_> = statements.iter().filter(|statement| statement.has_work).collect();
        // The work of several cannot be told apart.
        for statement in &working {
            self.next = recorder.sample(statement.id, is_unseen && working.len() == 1);
        }
        if !is_unseen && working.iter().any(|statement| statement.clears_warnings || !statement.looks_back) {
            self.open = None;
        }
        self.has_uncounted_work = true;
        is_unseen && (self.open.is_some() || self.next.is_some())
    }

    /// Whether to probe before the session ends or is reset.
    pub fn is_wanted_before_closing(&mut self) -> bool {
        self.is_closing = self.has_uncounted_work;
        self.is_closing
    }

    /// Notes how one of the job's statements ended.
    pub fn ran(&mut self, statement: &Statement, has_warnings: bool) {
        self.has_warnings = has_warnings || self.has_warnings && !statement.clears_warnings;
        self.follows_set_next = matches!(statement.kind, Kind::SetsNext);
        if let Kind::Select { counts_found_rows, .. } = statement.kind {
            self.has_found_rows = counts_found_rows;
        }
    }

    /// Notes that the client has sent the same query itself, to measure.
    pub fn client_probed(&mut self) {
        self.sent += 1;
    }

    pub fn add_row(&mut self, row: &[u8]) -> Option<()> {
        let mut fields = Fields(row);
        let (name, value) =
            (fields.counted_bytes()?, str::from_utf8(fields.counted_bytes()?).ok()?.parse::<u64>().ok()?);
        // Several are added up.
        (self.counters.len() < MOST_COUNTERS && value < 1 << 56).then(|| _ = self.counters.insert(name.into(), value))
    }

    /// Ends a probe's answer, and returns whether another must follow at once.
    pub fn answered(&mut self, recorder: &Recorder) -> bool {
        let counters = std::mem::take(&mut self.counters);
        let SessionCost { work, memory, statements } = mysql_session(|name| counters.get(name.as_bytes()).copied());
        let earlier = self.sent;
        self.sent += 1;
        if let (None, Some(work)) = (self.own_work, work) {
            // Two probes in a row differ by what one costs.
            let Some(first) = self.last_work.replace(work) else { return true };
            self.own_work = Some(work.saturating_sub(first));
        }
        let work = work.map(|work| work.saturating_sub(earlier.saturating_mul(self.own_work.unwrap_or(0))));
        if let (Some(sample), Some(examined)) =
            (self.open, work.zip(self.last_work).and_then(|(now, then)| now.checked_sub(then)))
        {
            recorder.examined(sample, Work { examined, ..Work::default() });
        }
        (self.open, self.last_work) = (self.next.take(), work);
        if std::mem::take(&mut self.is_closing) {
            let add = |now: Option<u64>, before: Option<u64>| now?.checked_add(before?);
            let before = self.cost.take().unwrap_or(SessionCost { work: Some(0), memory: None, statements: Some(0) });
            let statements = add(statements.map(|count| count.saturating_sub(earlier)), before.statements);
            let cost =
                Some(SessionCost { work: add(work, before.work), memory: memory.max(before.memory), statements });
            *self = Probes { own_work: self.own_work, cost, ..Probes::default() };
        }
        false
    }

    pub fn end(&mut self, recorder: &Recorder) {
        match self.cost.take() {
            _ if self.has_uncounted_work => recorder.session_cost(SessionCost::default()),
            Some(cost) => recorder.session_cost(cost),
            None => {}
        }
    }
}
