//! The answers that the server owes, in order, and what else both directions of a session must know.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use super::probe::{Insertions, Probe};
use super::statement::{Kind, Statement};
use crate::meter::statements::StatementId;
use crate::meter::wire::recorder::Sample;

#[derive(Clone, Copy)]
pub struct Call {
    pub id: StatementId,
    pub parameters: u64,
    pub bytes: u64,
}

/// One answer of a statement's.
pub struct Run {
    pub statement: Rc<Statement>,
    /// None if it fetches more rows of an earlier call.
    pub call: Option<Call>,
    pub sample: Option<Sample>,
    pub reads_locks: bool,
    pub sent: Duration,
}

impl Run {
    pub fn is_probed(&self) -> bool {
        self.sample.is_some() || self.reads_locks
    }
}

pub enum Awaited {
    /// The answer to a Parse, Bind, Describe or Close. If it is an error, that counts as the call.
    Step {
        call: Option<Call>,
        is_probe: bool,
    },
    /// None if it is empty, or is not the job's.
    Run(Option<Run>),
    /// `is_last` of those on one side of a statement.
    Probe {
        probe: Probe,
        is_last: bool,
    },
    Ready(Insertions),
}

impl Awaited {
    pub fn probes(probes: &[Probe]) -> impl Iterator<Item = Awaited> {
        probes.iter().enumerate().map(|(at, &probe)| Awaited::Probe { probe, is_last: at + 1 == probes.len() })
    }
}

#[derive(Default)]
pub struct Queue {
    /// Each with whether it belongs to a simple Query.
    pub answers: VecDeque<(Awaited, bool)>,
    pub can_probe: bool,
    pub has_backslashes: bool,
    /// Whether a transaction was open at the last ReadyForQuery, and nothing sent since can have ended it.
    pub is_in_block: bool,
    /// Whether no transaction was open at the last ReadyForQuery, and nothing has been sent since.
    pub is_between_transactions: bool,
    /// Whether the server, after an error, ignores what comes before the next Sync.
    pub awaits_sync: bool,
    /// Whether the server, in a COPY, ignores a Sync.
    pub is_copying: bool,
}

impl Queue {
    pub fn push(&mut self, awaited: Awaited) {
        self.add(awaited, false);
    }

    pub fn push_simple(&mut self, awaited: Awaited) {
        self.add(awaited, true);
    }

    fn add(&mut self, awaited: Awaited, is_simple: bool) {
        self.is_between_transactions = false;
        self.is_in_block &=
            !matches!(&awaited, Awaited::Run(Some(run)) if matches!(run.statement.kind, Kind::EndsTransaction));
        self.answers.push_back((awaited, is_simple));
    }

    pub fn sync(&mut self) {
        self.awaits_sync = false;
        if !self.is_copying {
            self.push(Awaited::Ready(Insertions::default()));
        }
    }

    pub fn front(&self) -> Option<&Awaited> {
        self.answers.front().map(|(awaited, _)| awaited)
    }

    pub fn pop(&mut self) -> Option<Awaited> {
        self.answers.pop_front().map(|(awaited, _)| awaited)
    }

    /// Removes what an error makes the server skip: the rest of a Query, or else all up to a Sync.
    pub fn skip(&mut self) -> Vec<Awaited> {
        let in_simple = self.answers.front().is_some_and(|&(_, is_simple)| is_simple);
        let is_end =
            |(awaited, is_simple): &(Awaited, bool)| matches!(awaited, Awaited::Ready(_)) && *is_simple == in_simple;
        let end = self.answers.iter().position(is_end);
        (self.awaits_sync, self.is_copying) = (end.is_none(), false);
        self.answers.drain(..end.unwrap_or(self.answers.len())).map(|(awaited, _)| awaited).collect()
    }
}
