//! The same work through the command line and through each part of the library, and what `compare` adds to its trials.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use rowgauge::*;

use crate::forecast::EVENTS;

pub fn command_line(folder: &Path, arguments: &[&str]) -> Result<()> {
    let output = Command::new(env!("CARGO_BIN_EXE_rowgauge")).args(arguments).current_dir(folder).output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

pub fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    work().map(|()| started.elapsed().as_secs_f64())
}

/// SQLite, then each server that `scripts/servers` has started.
fn servers() -> impl Iterator<Item = (&'static str, Option<String>)> {
    let named = [("PostgreSQL", "ROWGAUGE_TEST_POSTGRES"), ("MariaDB", "ROWGAUGE_TEST_MYSQL")];
    let started = named.into_iter().filter_map(|(name, variable)| Some((name, Some(std::env::var(variable).ok()?))));
    [("SQLite", None)].into_iter().chain(started)
}

pub fn library() -> Result<()> {
    let folder = tempfile::tempdir_in("/dev/shm")?;
    let csv = &folder.path().join("events.csv").display().to_string();
    for (engine, server) in servers() {
        let url = &server.unwrap_or_else(|| folder.path().join("events.db").display().to_string());
        let cursor = || -> Result<_> {
            let db = Db::open_read_only(url)?;
            Ok(Transfer::from(Cursor::new(&db, &Source::open(&db, &Selection::table("events"))?).by_copy()))
        };
        let to_csv = |transfer: Transfer| transfer.to(&mut CsvWriter::new(File::create(csv)?)).map(drop);
        let from_csv = || {
            let db = Db::open(url)?;
            let reader = CsvReader::open(csv, &db, "events", &CsvOptions::default())?;
            Transfer::from(reader).to(&mut TableWriter::new(&db, "events", Mode::Insert)?).map(drop)
        };
        let run = |line: &[&str]| command_line(folder.path(), &[line, &["--db", url, "--table", "events"]].concat());
        let ways: [(&str, &dyn Fn() -> Result<()>); 7] = [
            ("export", &|| run(&["export", "--out", csv])),
            ("Export", &|| Export::new(url, Selection::table("events")).to_file(csv).map(drop)),
            ("Cursor to CsvWriter", &|| to_csv(cursor()?)),
            ("the same with map", &|| to_csv(cursor()?.map(|_| Ok(())))),
            ("import", &|| run(&["import", csv])),
            ("Import", &|| Import::new(url, "events").from_file(csv).map(drop)),
            ("CsvReader to TableWriter", &from_csv),
        ];
        for rows in [100, 100_000, 1_000_000] {
            println!("{engine}, {rows} rows");
            Dataset::load(EVENTS)?.seed(url, rows)?;
            for (place, (name, work)) in ways.iter().enumerate() {
                if place >= 4 {
                    let empty = if engine == "SQLite" { "DELETE FROM events" } else { "TRUNCATE events" };
                    Db::open(url)?.execute(empty, &[])?;
                }
                println!("  {name:<26}{:>9}", Metric::Time.format(seconds(work)?));
            }
        }
    }
    Ok(())
}

/// All that is not a trial's own work: seeding, starting processes, resetting, verifying, call sites and the report.
pub fn overhead() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (engine, server) in servers() {
        for job in ["export", "import", "update"] {
            let mut line = vec!["compare", job];
            line.extend(server.iter().flat_map(|url| ["--db", url]));
            line.extend(["--max-time", "20s"]);
            let all = seconds(|| command_line(folder.path(), &line))?;
            let results = Results::load(folder.path().join("reports/latest/results.json"))?;
            let points = results.strategies.iter().flat_map(|strategy| &strategy.points);
            let trials: Vec<f64> = points
                .flat_map(|point| point.samples.get(&Metric::Time).into_iter().flatten().chain(&point.counted_seconds))
                .copied()
                .collect();
            let share = 100.0 * (1.0 - trials.iter().sum::<f64>() / all);
            println!("{engine:<12}{job:<8}{all:>5.1} s{:>5} trials  {share:.0}% outside them", trials.len());
        }
    }
    Ok(())
}
