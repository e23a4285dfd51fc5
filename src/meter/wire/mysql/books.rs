//! Books one session's statements, and follows its transactions and table locks.

use std::sync::Arc;
use std::time::Duration;

use mysql_common::constants::StatusFlags;

use super::packets::Completion;
use super::statement::{Kind, Statement};
use crate::meter::statements::{TemporaryTables, Transactions};
use crate::meter::wire::recorder::{Gap, Recorder};
use crate::results::Blocks;

/// After this error the whole transaction has been rolled back.
const DEADLOCK: u16 = 1213;

pub struct Books {
    recorder: Arc<Recorder>,
    /// Whether an ALTER that copies a table lets others write to it, as MariaDB does from version 11.2.
    copies_online: bool,
    transactions: Transactions,
    /// Those of LOCK TABLES, which outlast transactions.
    table_locks: Transactions,
    temporary_tables: TemporaryTables,
}

impl Books {
    pub fn new(recorder: Arc<Recorder>, copies_online: bool) -> Books {
        let (transactions, table_locks) = Default::default();
        Books { recorder, copies_online, transactions, table_locks, temporary_tables: TemporaryTables::default() }
    }

    /// Books one answer, which has returned `rows`. `ending` is how it ended, or the number of its error.
    pub fn answer(
        &mut self,
        statement: &Statement,
        rows: u64,
        ending: Result<Completion, u16>,
        [start, end]: [Duration; 2],
    ) {
        let (ledger, id) = (&self.recorder.ledger, statement.id);
        let affected = ending.map_or(0, |completion| completion.affected_rows);
        let rows = if rows > 0 { rows } else { affected };
        ledger.answer(id, rows, end.saturating_sub(start));

        let kind = if ending.is_ok() { &statement.kind } else { &Kind::Other };
        if let Kind::Begin | Kind::Definition | Kind::Alter { .. } | Kind::LockTables(_) = kind {
            self.transactions.end(ledger, start);
        }
        if let Kind::Begin | Kind::LockTables(_) | Kind::UnlockTables = kind {
            self.table_locks.end(ledger, start);
        }
        let rows_changed = match kind {
            Kind::Write(_) if self.temporary_tables.are_written_by(ledger, id) => 0,
            Kind::Write(_) | Kind::Select { locks_rows: true, .. } => rows,
            Kind::Call => affected,
            _ => 0,
        };
        self.transactions.ran(id, start, rows_changed);
        self.table_locks.ran(id, start, 0);
        let lock_meanwhile = |table: &str, blocks| {
            let mut alone = Transactions::default();
            alone.holds_lock(table, blocks, id, start);
            alone.end(ledger, end);
        };
        match kind {
            Kind::Write(Some((table, blocks))) => lock_meanwhile(table, *blocks),
            Kind::Alter { table, blocks } if !self.temporary_tables.has(table) => {
                let by_copying = (affected > 0 && !self.copies_online).then_some(Blocks::Writers);
                blocks.or(by_copying).into_iter().for_each(|blocks| lock_meanwhile(table, blocks));
            }
            Kind::Temporary | Kind::Definition => self.temporary_tables.follow(ledger, id),
            Kind::LockTables(locks) => {
                locks.iter().for_each(|(table, blocks)| self.table_locks.holds_lock(table, *blocks, id, start));
            }
            Kind::Call => self.recorder.missed(Gap::Procedure),
            _ => {}
        }
        let is_open = match ending {
            Ok(completion) => completion.status.contains(StatusFlags::SERVER_STATUS_IN_TRANS),
            Err(code) => code != DEADLOCK,
        };
        if !is_open || matches!(kind, Kind::EndsTransaction) {
            self.transactions.end(ledger, end);
        }
    }

    /// The session has ended or been reset.
    pub fn end(&mut self, now: Duration) {
        self.transactions.end(&self.recorder.ledger, now);
        self.table_locks.end(&self.recorder.ledger, now);
        self.temporary_tables = TemporaryTables::default();
    }
}
