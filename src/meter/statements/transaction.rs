//! Follows one session's writes and table locks to the end of each transaction.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Ledger, StatementId};
use crate::results::Blocks;

const MOST_LOCKS: usize = 1000;
const MOST_STATEMENTS_UNDER_A_LOCK: usize = 50;

/// All its times are on one clock, which may start anywhere.
#[derive(Default)]
pub struct Transactions {
    first_write: Option<Duration>,
    rows_changed: BTreeMap<StatementId, u64>,
    locks: Vec<HeldLock>,
}

struct HeldLock {
    table: String,
    blocks: Blocks,
    since: Duration,
    statements: Vec<StatementId>,
}

impl Transactions {
    /// Notes a statement that started at `started`, and changed or locked this many rows.
    pub fn ran(&mut self, statement: StatementId, started: Duration, rows_changed: u64) {
        if rows_changed > 0 {
            self.first_write.get_or_insert(started);
            let rows = self.rows_changed.entry(statement).or_default();
            *rows = rows.saturating_add(rows_changed);
        }
        for lock in &mut self.locks {
            if lock.statements.len() < MOST_STATEMENTS_UNDER_A_LOCK && !lock.statements.contains(&statement) {
                lock.statements.push(statement);
            }
        }
    }

    /// Notes a lock that is held now. If it is new, `statement`, which started at `since`, took it.
    pub fn holds_lock(&mut self, table: &str, blocks: Blocks, statement: StatementId, since: Duration) {
        let is_known = self.locks.iter().any(|lock| lock.table == table && lock.blocks >= blocks);
        if !is_known && self.locks.len() < MOST_LOCKS {
            self.locks.push(HeldLock { table: table.to_owned(), blocks, since, statements: vec![statement] });
        }
    }

    /// Ends the transaction, by a commit, a rollback or the end of the session.
    pub fn end(&mut self, ledger: &Ledger, now: Duration) {
        let busiest = self.rows_changed.iter().max_by_key(|(_, rows)| **rows);
        if let Some((since, (&statement, _))) = self.first_write.take().zip(busiest) {
            let rows = self.rows_changed.values().fold(0, |sum: u64, &rows| sum.saturating_add(rows));
            ledger.transaction(now.saturating_sub(since), rows, statement);
        }
        self.rows_changed.clear();
        for lock in self.locks.drain(..) {
            ledger.lock(&lock.table, lock.blocks, now.saturating_sub(lock.since), &lock.statements);
        }
    }
}
