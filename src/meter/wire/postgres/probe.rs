//! Queries that go just before and after one of the job's statements, in its transaction.
//!
//! A session's statistics are exact only within a transaction, and its locks last just as long.

use std::collections::HashMap;
use std::time::Duration;

use super::messages::message;
use crate::meter::wire::frames::Fields;
use crate::meter::wire::sampler::Work;
use crate::results::Blocks;

#[derive(Clone, Copy, PartialEq)]
pub enum Probe {
    Clock,
    /// Parallel workers keep statistics of their own, so none may start.
    ClockAndNoWorkers,
    ClockAndWorkers,
    Work,
    Locks,
}

impl Probe {
    pub const ALL: [Probe; 5] =
        [Probe::Clock, Probe::ClockAndNoWorkers, Probe::ClockAndWorkers, Probe::Work, Probe::Locks];

    /// Objects from 16384 up are the user's.
    pub fn sql(self) -> &'static str {
        match self {
            Probe::Clock => "SELECT extract(epoch FROM clock_timestamp())",
            Probe::ClockAndNoWorkers => {
                "SELECT extract(epoch FROM clock_timestamp()), set_config('max_parallel_workers', '0', true)"
            }
            Probe::ClockAndWorkers => {
                "SELECT extract(epoch FROM clock_timestamp()), set_config('max_parallel_workers', NULL, true)"
            }
            // An index counts the entries that it returned, and a table the rows of its sequential scans.
            Probe::Work => {
                "SELECT * FROM (SELECT oid, relname, relkind, pg_stat_get_xact_tuples_returned(oid) AS examined, \
                    pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid) \
                        + pg_stat_get_xact_tuples_deleted(oid) AS changed, \
                    pg_stat_get_xact_numscans(oid) AS scans, pg_stat_get_xact_blocks_fetched(oid) AS pages \
                 FROM pg_catalog.pg_class WHERE oid >= 16384) rowgauge WHERE examined + changed + scans + pages > 0"
            }
            // The row for a table's `ctid` is written once, so its age tells whether this transaction made the table.
            Probe::Locks => {
                "SELECT c.oid, relname, mode FROM pg_catalog.pg_locks JOIN pg_catalog.pg_class c ON c.oid = relation \
                 JOIN pg_catalog.pg_attribute a ON attrelid = c.oid AND attnum = -1 \
                 WHERE pid = pg_backend_pid() AND locktype = 'relation' AND c.oid >= 16384 AND relpersistence <> 't' \
                 AND age(a.xmin) > 0 AND (mode = 'AccessExclusiveLock' AND relkind IN ('r', 'p', 'm') \
                    OR mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock') AND relkind IN ('r', 'p')) \
                 ORDER BY mode"
            }
        }
    }

    /// The messages that run it in the extended protocol, which leave the client's unnamed statement and portal alone.
    pub fn messages(self) -> [Vec<u8>; 6] {
        const NAME: &[u8] = b"rowgauge\0";
        let close = |what: &[u8]| message(b'C', &[what, NAME]);
        [
            // An error may have left the last one behind.
            close(b"S"),
            message(b'P', &[NAME, self.sql().as_bytes(), &[0; 3]]),
            message(b'B', &[NAME, NAME, &[0; 6]]),
            message(b'E', &[NAME, &[0; 4]]),
            close(b"P"),
            close(b"S"),
        ]
    }
}

/// The probes before a statement and after it. Each list starts and ends with the server's clock.
pub fn around(reads_work: bool, reads_locks: bool) -> [Vec<Probe>; 2] {
    use Probe::*;
    let locks = reads_locks.then_some(Locks);
    if reads_work {
        [
            vec![ClockAndNoWorkers, Work, Clock],
            [Clock, Work].into_iter().chain(locks).chain([ClockAndWorkers]).collect(),
        ]
    } else {
        [vec![Clock, Clock], [Clock].into_iter().chain(locks).chain([Clock]).collect()]
    }
}

#[derive(Default)]
struct Relation {
    /// None for an index, or for what holds a table's long values.
    table: Option<String>,
    examined: u64,
    changed: u64,
    scans: u64,
    pages: u64,
}

/// What the probes on one side of a statement said.
#[derive(Default)]
pub struct Reading {
    first_clock: Option<f64>,
    last_clock: f64,
    relations: HashMap<u64, Relation>,
    /// Each table's id and name.
    pub locks: Vec<(u64, String, Blocks)>,
}

fn seconds(from: f64, to: f64) -> Duration {
    Duration::try_from_secs_f64((to - from).min(u32::MAX.into())).unwrap_or_default()
}

impl Reading {
    /// Takes the body of a DataRow.
    pub fn add_row(&mut self, probe: Probe, row: &[u8]) -> Option<()> {
        let mut fields = Fields(row.get(2..)?);
        let mut text = || {
            let length = u32::from_be_bytes(fields.array()?);
            fields.bytes(length as usize).map(String::from_utf8_lossy)
        };
        match probe {
            Probe::Work => {
                let (id, name, kind) = (text()?.parse().ok()?, text()?, text()?);
                let table = ["r", "m"].contains(&&*kind).then(|| name.into());
                let [examined, changed, scans, pages] = [(); 4].map(|()| text()?.parse().ok());
                self.relations.insert(
                    id,
                    Relation { table, examined: examined?, changed: changed?, scans: scans?, pages: pages? },
                );
            }
            Probe::Locks => {
                let (id, table, mode) = (text()?.parse().ok()?, text()?.into(), text()?);
                let blocks = if mode == "AccessExclusiveLock" { Blocks::ReadersAndWriters } else { Blocks::Writers };
                self.locks.push((id, table, blocks));
            }
            _ => {
                self.last_clock = text()?.parse().ok()?;
                self.first_clock.get_or_insert(self.last_clock);
            }
        }
        Some(())
    }

    /// How long the probes took.
    pub fn took(&self) -> Duration {
        seconds(self.first_clock.unwrap_or(self.last_clock), self.last_clock)
    }

    pub fn time_since(&self, before: &Reading) -> Duration {
        seconds(before.last_clock, self.first_clock.unwrap_or(before.last_clock))
    }

    /// Also returns the rows that were changed.
    pub fn work_since(&self, before: &Reading) -> (Work, u64) {
        let (mut work, mut changed) = (Work::default(), 0u64);
        let untouched = Relation::default();
        for (id, now) in &self.relations {
            let then = before.relations.get(id).unwrap_or(&untouched);
            let examined = now.examined.saturating_sub(then.examined);
            work.examined = work.examined.saturating_add(examined);
            let Some(table) = &now.table else { continue };
            changed = changed.saturating_add(now.changed.saturating_sub(then.changed));
            if now.scans > then.scans {
                work.scanned_pages = work.scanned_pages.saturating_add(now.pages.saturating_sub(then.pages));
            }
            if examined > 0 {
                let scanned = work.scanned.entry(table.clone()).or_default();
                *scanned = scanned.saturating_add(examined);
            }
        }
        (work, changed)
    }
}

/// Where probes were put into the text of a Query: the place in the new text and the length, in characters.
#[derive(Default)]
pub struct Insertions(Vec<(usize, usize)>);

impl Insertions {
    /// `additions` are in the order of their places in `sql`.
    pub fn make(sql: &[u8], additions: &[(usize, String)]) -> (Vec<u8>, Insertions) {
        let (mut text, mut insertions, mut copied, mut characters) = (Vec::new(), Vec::new(), 0, 0);
        for (place, addition) in additions {
            let kept = &sql[copied..*place];
            characters += kept.iter().filter(|&byte| byte & 0xc0 != 0x80).count();
            insertions.push((characters, addition.len()));
            text.extend([kept, addition.as_bytes()].concat());
            (copied, characters) = (*place, characters + addition.len());
        }
        text.extend(&sql[copied..]);
        (text, Insertions(insertions))
    }

    /// The body of an error or notice, with its position as it is in the client's own text.
    pub fn undo(&self, body: &[u8]) -> Vec<u8> {
        let restored = |field: &[u8]| {
            let position: usize = str::from_utf8(field.strip_prefix(b"P")?).ok()?.parse().ok()?;
            let added = self.0.iter().map(|&(start, length)| position.saturating_sub(start + 1).min(length));
            Some(format!("P{}", position - added.sum::<usize>()).into_bytes())
        };
        let fields = body.split(|&byte| byte == 0).map(|field| restored(field).unwrap_or_else(|| field.into()));
        fields.collect::<Vec<_>>().join(&0)
    }
}
