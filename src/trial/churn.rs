//! Another session that inserts, updates and deletes during a trial.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rowgauge_io::db::batch::Mode;
use rowgauge_io::db::source::Source;
use rowgauge_io::db::table::Table;
use rowgauge_io::db::{Access, Db, DbUrl};
use rowgauge_io::error::{Error, Result, refuse};
use rowgauge_io::row::{OwnedValue, Writer, borrowed, owned};
use rowgauge_io::strategy::TableWriter;

use super::digest::{RowHasher, RowSet};
use super::verify::ExpectedRows;
use crate::results::Churn;

const WRITES_OF_EACH_KIND: u64 = 1000;

pub struct Churner {
    url: DbUrl,
    table: Table,
    key: Vec<usize>,
    /// Early rows, which a reader will have passed already.
    deletes: Vec<Vec<OwnedValue>>,
    updates: Vec<Vec<OwnedValue>>,
    /// Late rows, which are taken out before the trial.
    inserts: Vec<Vec<OwnedValue>>,
    /// The hashes of the rows that are left alone, sorted.
    untouched: Vec<u64>,
}

impl Churner {
    pub fn prepare(url: &DbUrl, source: &Source, expected: &ExpectedRows) -> Result<Churner> {
        let Some((table, key)) = source.table.as_ref().and_then(|table| Some((table.clone(), table.key()?.to_vec())))
        else {
            refuse!("--churn needs a table with a primary key");
        };
        let (deletes, updates, inserts, untouched) = Default::default();
        let mut churner = Churner { url: url.clone(), table, key, deletes, updates, inserts, untouched };
        let total = expected.digest.rows;
        let each_kind = WRITES_OF_EACH_KIND.min(total / 20).max(1);
        let (mut number, mut hasher) = (0, RowHasher::default());
        expected.rows.each(&mut |row| {
            match number % 2 {
                0 if number < 2 * each_kind => churner.deletes.push(owned(row)),
                0 if number + 2 * each_kind >= total => churner.inserts.push(owned(row)),
                1 if (number / 2) % (total / each_kind / 2).max(1) == 0 => churner.updates.push(owned(row)),
                _ => churner.untouched.push(hasher.hash(&expected.rows.columns, row).0 as u64),
            }
            number += 1;
            Ok(())
        })?;
        churner.untouched.sort_unstable();
        let db = churner.connect()?;
        let transaction = db.begin()?;
        churner.inserts.iter().try_for_each(|row| churner.delete(&db, row))?;
        transaction.commit()?;
        Ok(churner)
    }

    fn connect(&self) -> Result<Db> {
        let db = Db::connect(&self.url, Access::ReadWrite)?;
        // What is left of a write's time is then the wait for its lock.
        db.set(db.engine().without_durability())?;
        db.set(db.engine().without_foreign_keys())?;
        Ok(db)
    }

    fn delete(&self, db: &Db, row: &[OwnedValue]) -> Result<()> {
        let key: Vec<_> = self.key.iter().map(|&at| row[at].value()).collect();
        db.execute(&self.table.delete_statement(db.engine(), &self.key), &key).map(drop)
    }

    /// Runs `trial` while writing, with the writes spread over the `seconds` that it is expected to take.
    pub fn during<T>(&self, seconds: f64, trial: impl FnOnce() -> Result<T>) -> Result<(T, Churn)> {
        let (connection, over) = (self.connect()?.into_connection(), AtomicBool::new(false));
        let pause = Duration::from_secs_f64((seconds / (3 * self.deletes.len().max(1)) as f64).max(0.001));
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| self.write(&connection.into(), pause, &over));
            let result = trial();
            over.store(true, Relaxed);
            Ok((result?, writer.join().expect("the writer does not panic")?))
        })
    }

    fn write(&self, db: &Db, pause: Duration, over: &AtomicBool) -> Result<Churn> {
        let writer = |mode| {
            let mut writer = TableWriter::for_table(db, self.table.clone(), mode).chunk(1).commit_each_chunk();
            writer.begin(&self.table.columns).map(|()| writer)
        };
        // A table that is all key has nothing to update.
        let (mut inserter, mut updater) = (writer(Mode::Insert)?, writer(Mode::Update).ok());
        let mut churn = Churn::default();
        for step in (0..3 * self.deletes.len()).take_while(|_| !over.load(Relaxed)) {
            let (row, started) = (step / 3, Instant::now());
            let result = match (step % 3, self.updates.get(row).zip(updater.as_mut()), self.inserts.get(row)) {
                (0, ..) => self.delete(db, &self.deletes[row]),
                // The row takes the values of the one that was just deleted, which no unique index can object to.
                (1, Some((target, updater)), _) => {
                    let mut changed = borrowed(&self.deletes[row]);
                    self.key.iter().for_each(|&at| changed[at] = target[at].value());
                    updater.write(&changed)
                }
                (2, _, Some(new)) => inserter.write(&borrowed(new)),
                _ => continue,
            };
            churn.longest_wait = churn.longest_wait.max(started.elapsed().as_secs_f64());
            match result {
                Ok(()) => churn.writes += 1,
                // It waited for as long as the database lets a writer wait.
                Err(Error::Unavailable(_)) if churn.longest_wait > 10.0 => {}
                Err(error) => return Err(error.at("--churn")),
            }
            std::thread::sleep(pause);
        }
        Ok(churn)
    }

    /// Counts the untouched rows that `output` lacks or repeats.
    pub fn judge(&self, output: &RowSet, churn: &mut Churn) -> Result<()> {
        let (mut seen, mut hasher) = (vec![false; self.untouched.len()], RowHasher::default());
        output.each(&mut |row| {
            if let Ok(at) = self.untouched.binary_search(&(hasher.hash(&output.columns, row).0 as u64)) {
                churn.repeated += u64::from(std::mem::replace(&mut seen[at], true));
            }
            Ok(())
        })?;
        churn.missed = seen.iter().filter(|&&seen| !seen).count() as u64;
        Ok(())
    }
}
