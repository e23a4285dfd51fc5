//! What the decoders of one trial have seen, over all its sessions.

use std::collections::HashMap;
use std::hash::Hash;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rowgauge_io::db::cost::SessionCost;

use super::sampler::{Sampler, Work};
use crate::meter::lines::Collector;
use crate::meter::statements::{Ledger, StatementId};
use crate::results::SqlActivity;

#[derive(Default)]
pub struct Recorder {
    pub ledger: Ledger,
    lines: Option<Arc<Collector>>,
    /// The scratch database's name, which differs from trial to trial, and what statements show in its place.
    alias: Option<(String, String)>,
    samplers: Mutex<HashMap<StatementId, Sampler>>,
    cost: Mutex<Option<SessionCost>>,
}

pub struct Recorded {
    pub sql: SqlActivity,
    /// Each figure is known only if every session gave it.
    pub cost: SessionCost,
}

/// A run whose work is being measured.
#[derive(Clone, Copy)]
pub struct Sample {
    statement: StatementId,
    stratum: usize,
}

/// Something that could not be seen.
pub enum Gap {
    Undecoded,
    UnknownStatement,
    Procedure,
    Locks,
}

/// What a session has named, such as its prepared statements. Past a limit they are forgotten.
pub struct Names<K, V>(pub HashMap<K, V>);

impl<K: Hash + Eq, V> Names<K, V> {
    pub fn insert(&mut self, name: K, value: V) {
        if self.0.len() >= 200_000 {
            self.0.clear();
        }
        self.0.insert(name, value);
    }
}

impl Recorder {
    pub fn new(scratch: Option<&str>, source: Option<&str>) -> Recorder {
        let alias = scratch.map(|scratch| (scratch.to_owned(), source.unwrap_or("scratch").to_owned()));
        Recorder { alias, ..Recorder::default() }
    }

    pub fn telling(self, lines: Option<Arc<Collector>>) -> Recorder {
        Recorder { lines, ..self }
    }

    /// In an explaining trial, holds these calls until it is known which lines sent them.
    pub fn hold(&self, calls: &mut Vec<StatementId>, client: BorrowedFd) {
        calls.drain(..).for_each(|id| self.lines.iter().for_each(|lines| lines.sent(&self.ledger, id, client)));
    }

    /// `text` has no values in it.
    pub fn statement(&self, text: &str) -> StatementId {
        match &self.alias {
            Some((scratch, shown)) if text.contains(scratch) => self.ledger.statement(&text.replace(scratch, shown)),
            _ => self.ledger.statement(text),
        }
    }

    pub fn missed(&self, gap: Gap) {
        self.ledger.not_measured(match gap {
            Gap::Undecoded => "some of what it sent to the server could not be decoded",
            Gap::UnknownStatement => "it ran a prepared statement whose SQL was not seen",
            Gap::Procedure => "it called a procedure, whose transactions and locks cannot be seen",
            Gap::Locks => "the locks that some of its statements took could not be read",
        });
    }

    fn samplers(&self) -> MutexGuard<'_, HashMap<StatementId, Sampler>> {
        self.samplers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts a run of the statement, which is a call or a fetch, and tells whether to measure its work.
    pub fn sample(&self, statement: StatementId, can_probe: bool) -> Option<Sample> {
        self.samplers().entry(statement).or_default().run(can_probe).map(|stratum| Sample { statement, stratum })
    }

    pub fn examined(&self, sample: Sample, work: Work) {
        self.samplers().entry(sample.statement).or_default().record(sample.stratum, work);
    }

    /// Adds a whole session's cost, on a server that counts by session.
    pub fn session_cost(&self, session: SessionCost) {
        let add = |a: Option<u64>, b: Option<u64>| a?.checked_add(b?);
        let mut total = self.cost.lock().unwrap_or_else(PoisonError::into_inner);
        *total = Some(match total.take() {
            None => session,
            Some(total) => SessionCost {
                work: add(total.work, session.work),
                memory: add(total.memory, session.memory),
                statements: add(total.statements, session.statements),
            },
        });
    }

    pub fn finish(&self) -> Recorded {
        for (statement, sampler) in self.samplers().drain() {
            if let Some(Work { examined, scanned, scanned_pages }) = sampler.estimate() {
                self.ledger.update(statement, |usage| {
                    (usage.examined, usage.scanned) = (Some(examined), scanned);
                    usage.scanned_pages = (scanned_pages > 0).then_some(scanned_pages);
                });
            }
        }
        let sql = self.ledger.finish();
        let cost = self.cost.lock().unwrap_or_else(PoisonError::into_inner).take().unwrap_or_default();
        Recorded { sql, cost }
    }
}
