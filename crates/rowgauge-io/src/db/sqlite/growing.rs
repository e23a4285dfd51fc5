//! Copies and grows a SQLite database.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::Sqlite;
use super::source_schema::{self, FullText};
use crate::db::growing::{Definitions, Growing, Original, require_small};
use crate::db::{Db, DbUrl};
use crate::error::{Error, OnPath, Result};

/// A virtual table makes its own shadow tables.
const OBJECTS: &str =
    "SELECT type, name, sql FROM sqlite_schema WHERE sql IS NOT NULL AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\'
    AND NOT (type = 'table' AND name IN (SELECT name FROM pragma_table_list WHERE type = 'shadow')) ORDER BY rowid";

/// The first three can be set only while the file is empty.
const PRAGMAS: [&str; 5] = ["encoding", "page_size", "auto_vacuum", "user_version", "application_id"];

struct Stored {
    pragmas: Vec<String>,
    is_wal: bool,
    /// Each statement has the kind and name of what it makes.
    before_rows: Vec<(String, String)>,
    after_rows: Vec<(String, String)>,
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Whether reading it would change or leave a file: SQLite rolls a journal back, and makes the side files of WAL mode.
fn reading_would_write(path: &Path) -> io::Result<bool> {
    const WAL_VERSION_AT: usize = 18;
    let mut header = Vec::new();
    File::open(path)?.take(100).read_to_end(&mut header)?;
    let has = |suffix| beside(path, suffix).exists();
    Ok(if header.get(WAL_VERSION_AT) == Some(&2) { !has("-wal") || !has("-shm") } else { has("-journal") })
}

/// The file to read: the source, or where that would write, a copy of its files as they were at one moment.
fn readable(path: &Path, folder: &Path, timeout: Duration) -> Result<PathBuf> {
    const SUFFIXES: [&str; 3] = ["", "-wal", "-journal"];
    let state = || -> [Option<(u64, SystemTime)>; 3] {
        SUFFIXES
            .map(|suffix| fs::metadata(beside(path, suffix)).and_then(|file| Ok((file.len(), file.modified()?))).ok())
    };
    let (started, copy) = (Instant::now(), folder.join("source"));
    while reading_would_write(path)? {
        let before = state();
        // File times are coarse. After this pause, any write gives a later one.
        std::thread::sleep(Duration::from_millis(20));
        for suffix in SUFFIXES {
            let _ = fs::remove_file(beside(&copy, suffix));
            match File::open(beside(path, suffix)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                file => _ = io::copy(&mut file?, &mut File::create(beside(&copy, suffix))?)?,
            }
        }
        if state() == before {
            return Ok(copy);
        } else if started.elapsed() > timeout {
            return Err(Error::unavailable("it keeps changing; stop what writes to it"));
        }
        crate::interrupt::check()?;
    }
    Ok(path.to_owned())
}

impl Growing for Sqlite {
    fn open_original(&self, url: &DbUrl, timeout: Duration, folder: &Path) -> Result<Original> {
        let path = url.file().expect("SQLite has no server");
        // The side files are beside the file that a link leads to.
        let real = fs::canonicalize(path).on("open", path)?;
        require_small(fs::metadata(&real)?.len())?;
        let db = Db::read_within(&DbUrl::Sqlite(readable(&real, folder, timeout).on("read", path)?), Some(timeout))?;
        let snapshot = db.begin_with("BEGIN", None)?;
        let schema = source_schema::read(&db)?;
        let pragma = |name: &str| Ok::<_, Error>(db.list(&format!("PRAGMA {name}"), &[])?.concat());
        let set = |name| Ok(format!("PRAGMA {name} = '{}'", pragma(name)?));
        let mut stored = Stored {
            pragmas: PRAGMAS.into_iter().map(set).collect::<Result<_>>()?,
            is_wal: pragma("journal_mode")? == "wal",
            before_rows: Vec::new(),
            after_rows: Vec::new(),
        };
        let mut rebuilds = Vec::new();
        for row in db.strings(OBJECTS, &[])? {
            let (what, quoted) = (format!("{} `{}`", row[0], row[1]), db.engine().quote(&row[1]));
            if FullText::of(&row[2]) == Some(FullText::OfAnotherTable) {
                rebuilds.push((what.clone(), format!("INSERT INTO {quoted} ({quoted}) VALUES ('rebuild')")));
            }
            if row[0] == "table" { &mut stored.before_rows } else { &mut stored.after_rows }
                .push((what, row[2].clone()));
        }
        // A new virtual table has already put rows into these.
        for table in schema.tables.iter().filter(|table| table.is_internal) {
            stored.before_rows.push((format!("table `{}`", table.name), format!("DELETE FROM {}", table.quoted)));
        }
        stored.after_rows.extend(rebuilds.into_iter().chain(bookkeeping(&db)?));
        Ok(Original { db, snapshot, schema, definitions: Box::new(stored) })
    }

    fn contents_query(&self) -> &'static str {
        "SELECT name FROM sqlite_schema"
    }

    /// The table's own ON CONFLICT clause could drop a row in silence.
    fn insert_into(&self, table: &str, columns: &str) -> String {
        format!("INSERT OR ABORT INTO {table} ({columns})")
    }

    fn each_for_each(&self, numbers: &str, rows: &str) -> String {
        format!("{numbers} c CROSS JOIN {rows} s")
    }

    fn eight_hex_digits(&self, number: &str) -> String {
        format!("printf('%08x', {number})")
    }

    fn days_after(&self, date: &str, days: &str) -> String {
        format!("date('{date}', ({days}) || ' days')")
    }

    fn seconds_after(&self, moment: &str, seconds: &str) -> String {
        format!("datetime('{moment}', ({seconds}) || ' seconds')")
    }
}

/// Statements that fill SQLite's own tables, where the source has them.
fn bookkeeping(db: &Db) -> Result<Vec<(String, String)>> {
    let has =
        |name: &str| Ok::<_, Error>(!db.list("SELECT 1 FROM sqlite_schema WHERE name = ?", &[name.into()])?.is_empty());
    let mut statements = Vec::new();
    if has("sqlite_sequence")? {
        for row in db.strings("SELECT quote(name), CAST(seq AS INTEGER) FROM sqlite_sequence", &[])? {
            let (name, last) = (&row[0], &row[1]);
            statements.push(format!("UPDATE sqlite_sequence SET seq = max(seq, {last}) WHERE name = {name}"));
            statements.push(format!(
                "INSERT INTO sqlite_sequence SELECT {name}, {last} WHERE {name} NOT IN (SELECT name FROM sqlite_sequence)"
            ));
        }
    }
    statements.extend(has("sqlite_stat1")?.then(|| "ANALYZE main".to_owned()));
    Ok(statements.into_iter().map(|sql| ("counters and statistics".to_owned(), sql)).collect())
}

impl Definitions for Stored {
    fn build(&self, db: &Db, load: &mut dyn FnMut() -> Result<()>, prove: &dyn Fn() -> Result<()>) -> Result<()> {
        let make =
            |(what, sql): &(String, String)| db.run(sql).map_err(|error| error.at(format_args!("copying the {what}")));
        db.set(db.engine().without_foreign_keys())?;
        db.set(&[("cache_size", "-16384")])?;
        self.pragmas.iter().try_for_each(|pragma| db.run(pragma))?;
        let whole = db.begin()?;
        self.before_rows.iter().try_for_each(make)?;
        load()?;
        self.after_rows.iter().try_for_each(make)?;
        prove()?;
        whole.commit()?;
        if self.is_wal { db.set(&[("journal_mode", "WAL")]) } else { Ok(()) }
    }
}
