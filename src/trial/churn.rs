//! Another session that writes during a trial. Beside an export it inserts, updates and deletes.
//! Beside a job that writes it only takes rows' locks, and so leaves the job's result as it is.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rowgauge_io::db::batch::Mode;
use rowgauge_io::db::table::Table;
use rowgauge_io::db::{Access, Db, DbUrl};
use rowgauge_io::error::{Error, Result, refuse};
use rowgauge_io::row::{OwnedValue, Writer, borrowed, owned};
use rowgauge_io::strategy::TableWriter;

use super::digest::{RowHasher, RowSet};
use super::verify::ExpectedRows;
use crate::results::Churn;

const WRITES_OF_EACH_KIND: u64 = 1000;
/// Few, so that the writer soon comes round to a row that the job has locked.
const ROWS_LOCKED: u64 = 16;
const LEAST_PAUSE: Duration = Duration::from_millis(1);

pub struct Churner {
    url: DbUrl,
    table: Table,
    key: Vec<usize>,
    /// Early rows, which a reader will have passed already.
    deletes: Vec<Vec<OwnedValue>>,
    updates: Vec<Vec<OwnedValue>>,
    /// Late rows, which are taken out before the trial.
    inserts: Vec<Vec<OwnedValue>>,
    /// The keys of the rows to lock, spread over the table.
    locks: Vec<Vec<OwnedValue>>,
    /// The hashes of the rows that are left alone, sorted.
    untouched: Vec<u64>,
}

impl Churner {
    /// `export` has the rows that an export must write.
    pub fn prepare(url: &DbUrl, table: Option<&Table>, export: Option<&ExpectedRows>) -> Result<Churner> {
        let Some((table, key)) = table.and_then(|table| Some((table.clone(), table.key()?.to_vec()))) else {
            refuse!("--churn needs a table with a primary key; name one with --table");
        };
        let (deletes, updates, inserts, locks, untouched) = Default::default();
        let mut churner = Churner { url: url.clone(), table, key, deletes, updates, inserts, locks, untouched };
        let Some(expected) = export else { return churner.choose_rows_to_lock().map(|()| churner) };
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

    fn key_names(&self, db: &Db) -> Vec<String> {
        self.key.iter().map(|&at| db.engine().quote(&self.table.columns[at].name)).collect()
    }

    fn choose_rows_to_lock(&mut self) -> Result<()> {
        let (db, table) = (self.connect()?, &self.table.quoted);
        let total = db.number(&format!("SELECT count(*) FROM {table}"), &[])?.unwrap_or(0).unsigned_abs();
        let (keys, mut number) = (self.key_names(&db).join(", "), 0);
        db.query(&format!("SELECT {keys} FROM {table} ORDER BY {keys}"), &[], &mut |key| {
            if number % total.div_ceil(ROWS_LOCKED) == 0 {
                self.locks.push(owned(key));
            }
            number += 1;
            Ok(())
        })
    }

    /// Sets each row to what it is, round and round.
    fn lock_rows(&self, db: &Db, over: &AtomicBool) -> Result<Churn> {
        let plain =
            (0..self.table.columns.len()).find(|at| !self.key.contains(at) && !self.table.columns[*at].generated);
        let column = db.engine().quote(&self.table.columns[plain.unwrap_or(self.key[0])].name);
        let sql = format!(
            "UPDATE {} SET {column} = {column} WHERE {}",
            self.table.quoted,
            self.table.key_condition(db.engine(), &self.key)
        );
        let mut churn = Churn::default();
        for key in self.locks.iter().cycle().take_while(|_| !over.load(Relaxed)) {
            let started = Instant::now();
            // The job may deadlock with it, outlast its patience or drop its column. The wait is what counts.
            churn.writes += u64::from(db.execute(&sql, &borrowed(key)).is_ok());
            churn.longest_wait = churn.longest_wait.max(started.elapsed().as_secs_f64());
            std::thread::sleep(LEAST_PAUSE);
        }
        Ok(churn)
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
        let condition = self.table.key_condition(db.engine(), &self.key);
        db.execute(&format!("DELETE FROM {} WHERE {condition}", self.table.quoted), &key).map(drop)
    }

    /// Runs `trial` while writing, with the writes spread over the `seconds` that it is expected to take.
    pub fn during<T>(&self, seconds: f64, trial: impl FnOnce() -> Result<T>) -> Result<(T, Churn)> {
        let (connection, over) = (self.connect()?.into_connection(), AtomicBool::new(false));
        let pause = Duration::from_secs_f64(seconds / (3 * self.deletes.len().max(1)) as f64).max(LEAST_PAUSE);
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| match self.locks.is_empty() {
                true => self.write(&connection.into(), pause, &over),
                false => self.lock_rows(&connection.into(), &over),
            });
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
