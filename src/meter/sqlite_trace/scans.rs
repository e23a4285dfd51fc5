//! Names the tables that a statement scanned. SQLite counts only the steps, so the names come from its bytecode.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use rowgauge_io::db::{Access, Db, DbUrl};
use rowgauge_io::error::Result;
use rowgauge_io::row::{OwnedValue, Value};

use super::ring::{Record, flag};
use crate::meter::statements::{Ledger, StatementId};

const MOST_STATEMENTS: usize = 500;
const MOST_SQL_BYTES: usize = 16 << 20;
/// A loop's last instruction names the counter that it adds to: that of full scans, or of automatic indexes.
const SCAN_COUNTERS: [i64; 2] = [1, 3];

#[derive(Default)]
pub struct Scans {
    statements: BTreeMap<StatementId, Scanning>,
    sql_bytes: usize,
}

struct Scanning {
    /// The first call that scanned.
    sql: String,
    start: Record,
    calls: u64,
    steps: u64,
}

/// One loop over a whole table.
struct Scan {
    table: String,
    /// Whether one call may run it many times, since it is inside another loop, a trigger or a cascade.
    repeats: bool,
}

impl Scans {
    pub fn add(&mut self, id: StatementId, sql: &[u8], start: &Record, steps: u32) {
        if steps == 0 {
            return;
        }
        let has_room = self.statements.len() < MOST_STATEMENTS && self.sql_bytes + sql.len() <= MOST_SQL_BYTES;
        if has_room && !self.statements.contains_key(&id) {
            self.sql_bytes += sql.len();
            let sql = String::from_utf8_lossy(sql).into_owned();
            self.statements.insert(id, Scanning { sql, start: *start, calls: 0, steps: 0 });
        }
        if let Some(scanning) = self.statements.get_mut(&id) {
            scanning.calls += 1;
            scanning.steps += u64::from(steps);
        }
    }

    /// A statement that cannot be explained now, since it uses the job's own function or a table that is gone, gets no name.
    pub fn name_tables(&self, file: &Path, ledger: &Ledger) {
        // A read-only connection leaves triggers out. EXPLAIN changes nothing, and only a scratch file is ever written to.
        let writes = self.statements.values().any(|scanning| scanning.start.flags & flag::WRITES != 0);
        let access = if writes { Access::ReadWrite } else { Access::ReadOnly };
        let open = || Db::connect(&DbUrl::Sqlite(file.to_owned()), access).ok();
        let Some(db) = (!self.statements.is_empty()).then(open).flatten() else { return };
        let mut sizes = HashMap::new();
        let mut size = |table: &str| {
            let count = || db.number(&format!("SELECT count(*) FROM {}", db.engine().quote(table)), &[]);
            *sizes.entry(table.to_owned()).or_insert_with(|| count().ok().flatten().unwrap_or(0).max(1) as f64)
        };
        for (&id, scanning) in &self.statements {
            let scanned = share_out(scanning, &scans_of(&db, scanning).unwrap_or_default(), &mut size);
            ledger.update(id, |usage| usage.scanned = scanned);
        }
    }
}

fn scans_of(db: &Db, statement: &Scanning) -> Result<Vec<Scan>> {
    db.run(&format!("PRAGMA foreign_keys = {}", statement.start.flags & flag::FOREIGN_KEYS != 0))?;
    let nulls = vec![Value::Null; statement.start.parameters as usize];
    let listing = db.rows(&format!("EXPLAIN {}", statement.sql), &nulls)?;
    // The columns are addr, opcode, p1, p2, p3, p4 and p5.
    let number = |row: &[OwnedValue], column: usize| if let OwnedValue::Int(number) = row[column] { number } else { 0 };
    let is = |row: &[OwnedValue], opcodes: &[&str]| {
        opcodes.iter().any(|opcode| row[1].value() == Value::Text(opcode.as_bytes()))
    };
    let mut scans = Vec::new();
    // The programs of triggers and cascades follow the main one, and count their addresses from 0 again.
    for (index, program) in listing.chunk_by(|_, next| number(next, 0) != 0).enumerate() {
        // The jump back to address 1 only ends the program's set-up.
        let ends_loop = |row: &&Vec<_>| is(row, &["Next", "Prev", "Goto"]) && number(row, 3) > 1;
        let loop_ends: Vec<_> = program.iter().filter(ends_loop).collect();
        for end in loop_ends.iter().filter(|end| !is(end, &["Goto"]) && SCAN_COUNTERS.contains(&number(end, 6))) {
            let (address, cursor) = (number(end, 0), number(end, 2));
            let opens_it = |row: &&Vec<_>| {
                is(row, &["OpenRead", "OpenWrite", "ReopenIdx"]) && number(row, 2) == cursor && number(row, 4) == 0
            };
            let Some(open) = program.iter().find(opens_it) else { continue };
            let table =
                db.rows("SELECT tbl_name FROM sqlite_schema WHERE rootpage = ?", &[Value::Int(number(open, 3))])?;
            let is_inside = loop_ends.iter().any(|outer| (number(outer, 3)..number(outer, 0)).contains(&address));
            let repeats = index > 0 || is_inside && number(end, 6) == SCAN_COUNTERS[0];
            scans.extend(table.iter().map(|row| Scan { table: row[0].value().to_string(), repeats }));
        }
    }
    Ok(scans)
}

/// Several scans share the steps by their tables' sizes. What one pass of each cannot explain goes to those that repeat.
fn share_out(statement: &Scanning, scans: &[Scan], mut size: impl FnMut(&str) -> f64) -> BTreeMap<String, u64> {
    if let [only] = scans {
        return [(only.table.clone(), statement.steps)].into();
    }
    let sizes: Vec<_> = scans.iter().map(|scan| size(&scan.table)).collect();
    let all: f64 = sizes.iter().sum();
    let repeating: f64 = scans.iter().zip(&sizes).filter(|(scan, _)| scan.repeats).map(|(_, size)| size).sum();
    let steps = statement.steps as f64;
    let one_pass = if repeating > 0.0 { steps.min(all * statement.calls as f64) } else { steps };
    let mut scanned = BTreeMap::new();
    for (scan, size) in scans.iter().zip(sizes) {
        let repeated = if scan.repeats { (steps - one_pass) * size / repeating } else { 0.0 };
        *scanned.entry(scan.table.clone()).or_default() += (one_pass * size / all + repeated).round() as u64;
    }
    scanned.retain(|_, steps| *steps > 0);
    scanned
}
