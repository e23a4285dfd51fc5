//! A file appears whole or not at all, whatever ends the run.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rowgauge::{Db, Selection};

use crate::support::*;

on!(every database: kills_leave_nothing_partial_and_resumes_match, a_closed_pipe_ends_quietly);
on!(servers: a_lost_connection_publishes_nothing);
on!([mysql]: a_slow_reader_gets_every_row);

fn files(site: &Site) -> Vec<String> {
    let mut names: Vec<_> =
        site.folder.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name.contains("out"));
    names.sort();
    names
}

fn io_counter(pid: u32, name: &str) -> Option<usize> {
    let counters = std::fs::read_to_string(format!("/proc/{pid}/io")).ok()?;
    counters.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")?.parse().ok())
}

/// `ROWGAUGE_TEST_KILLS` sets the number of kills of each kind.
fn kills_leave_nothing_partial_and_resumes_match(site: &Site) {
    let kills = std::env::var("ROWGAUGE_TEST_KILLS").map_or(4, |kills| kills.parse().unwrap());
    site.seed("orders", 20_000);
    let whole = site.table("orders");
    site.write("whole.csv", &whole);
    let mut rng = rand_xoshiro::SplitMix64::seed_from_u64(3);
    // Each kill comes once the run has read or written a random share of the file.
    let mut kill_during = |line: &str, counter: &str, reset: &dyn Fn(), check: &dyn Fn()| {
        let landed = (0..25 * kills).filter(|_| {
            reset();
            let bytes = rng.random_range(whole.len() / 10..whole.len());
            let mut child = site.command(line).stderr(Stdio::null()).spawn().unwrap();
            wait_until(|| child.try_wait().unwrap().is_some() || io_counter(child.id(), counter) >= Some(bytes));
            child.kill().unwrap();
            let status = child.wait().unwrap();
            assert!(status.code().is_none_or(|code| code == 0), "{line}: {status}");
            check();
            !status.success()
        });
        assert_eq!(landed.take(kills).count(), kills, "too few kills came before the end of: {line}");
    };
    let older = || drop(site.write("out.csv", "older"));
    let older_or_whole = || assert!(["older", &whole].contains(&site.read("out.csv").as_str()));
    kill_during("export --db DB --table orders --out out.csv --workers 2", "wchar", &older, &|| {
        older_or_whole();
        // A kill between the two steps of publishing may leave a second name for a whole file.
        assert!(files(site).iter().all(|name| name == "out.csv" || site.read(name) == whole));
    });
    let resumable = "export --db DB --table orders --out out.csv --resume --chunk 300";
    kill_during(resumable, "wchar", &older, &|| {
        older_or_whole();
        site.run(resumable, 0);
        assert!(
            site.read("out.csv") == whole
                && !site.path("out.csv.partial").exists()
                && !site.path("out.csv.checkpoint").exists()
        );
    });
    let empty = || site.sql(site.by_engine("DELETE FROM orders", "TRUNCATE orders", "TRUNCATE orders"));
    kill_during("import whole.csv --db DB --table orders --chunk 500", "rchar", &empty, &|| {
        let table = site.table("orders");
        assert!(table == whole || table.lines().count() == 1);
    });
}

#[test]
fn a_full_disk_keeps_the_older_file_and_resumes() {
    let site = Site::sqlite();
    site.seed("people", 5000);
    site.write("out.csv", "older");
    let on_small_disk = |options: &str| {
        let line = format!(
            "trap '' XFSZ; ulimit -f 200; {ROWGAUGE} export --db site.db --table people --out out.csv {options}"
        );
        printed(Command::new("bash").args(["-c", &line]).current_dir(&site.folder).output().unwrap(), 3)
    };
    says(on_small_disk("--workers 2"), &["cannot write out.csv"]);
    assert_eq!(files(&site), ["out.csv"]);
    on_small_disk("--resume --chunk 100");
    assert_eq!(site.read("out.csv"), "older");

    says(site.run("export --db DB --query 'SELECT id FROM people' --out out.csv --resume", 2), &["belongs to another"]);
    // As after a power cut: the end of what the checkpoint tells of never reached the disk.
    let mut partial = site.read("out.csv.partial");
    partial.replace_range(100_000..100_010, &"\0".repeat(10));
    site.write("out.csv.partial", partial);
    says(site.run("export --db DB --table people --out out.csv --resume", 0), &["resumed after 1,"]);
    assert!(site.read("out.csv") == site.table("people"));
    assert_eq!(files(&site), ["out.csv"]);
}

#[test]
fn refusals_leave_every_file_as_it_was() {
    let site = Site::sqlite();
    site.seed("people", 100);
    site.write("out.csv", "older");
    std::os::unix::fs::symlink("site.db", site.path("link.csv")).unwrap();
    for (options, status, message) in [
        ("--out out.csv --max-rows 99", 3, "--max-rows"),
        ("--out out.csv --max-rows 99 --workers 2 --chunk 7", 3, "--max-rows"),
        ("--out site.db", 2, "the database itself"),
        ("--out link.csv", 2, "the database itself"),
        ("--out ./tmp/../site.db-wal", 2, "the database itself"),
        ("--out nowhere/out.csv", 2, "cannot write nowhere/out.csv"),
        ("--out /dev/full", 3, "No space left"),
        ("--out - --resume", 2, "need a file"),
        ("--out out.csv --strategy copy", 2, "only PostgreSQL"),
    ] {
        says(site.run(&format!("export --db DB --table people {options}"), status), &[message]);
    }
    says(site.run("export --db out.csv --table people --out -", 2), &["not a SQLite database"]);
    says(site.run("export --db absent.db --table people --out -", 2), &["cannot open absent.db"]);
    assert_eq!(
        (site.read("out.csv").as_str(), site.table("people").lines().count(), site.path("absent.db").exists()),
        ("older", 101, false)
    );
    site.run("export --db DB --table people --out out.csv --max-rows 100", 0);
}

#[test]
fn no_cell_of_a_spreadsheet_runs() {
    let site = Site::sqlite();
    site.sql("CREATE TABLE t (\"=a\" TEXT, n REAL); INSERT INTO t VALUES ('=1+1', -1.5), (' @x', NULL), ('-2', 1), ('a;=b', 2), ('+a\"', 3)");
    let expected = "\u{feff}\"'=a\",n\n\"'=1+1\",-1.5\n\"' @x\",\n-2,1.0\n\"a;=b\",2.0\n\"'+a\"\"\",3.0\n";
    assert_eq!(text(site.export(Selection::table("t")).spreadsheet(true)).unwrap(), expected);
    assert!(site.table("t").starts_with("=a,n\n=1+1,"));
}

fn a_closed_pipe_ends_quietly(site: &Site) {
    site.seed("people", 20_000);
    for options in ["", "--workers 2"] {
        let mut export = site
            .command(&format!("export --db DB --table people --out - {options}"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        export.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        assert_eq!(printed(export.wait_with_output().unwrap(), 0), "");
    }
}

fn a_lost_connection_publishes_nothing(site: &Site) {
    site.seed("people", 20_000);
    let others = site.by_engine(
        "",
        "SELECT 'SELECT pg_terminate_backend(' || pid || '), pg_sleep(0.1)' FROM pg_stat_activity WHERE datname = current_database() AND state <> 'idle' AND pid <> pg_backend_pid()",
        "SELECT CONCAT('KILL ', id) FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()",
    );
    for (workers, resume) in [(1, false), (2, false), (1, true)] {
        let cut = |_| {
            site.rows(if resume { others.replace("AND state <> 'idle'", "") } else { others.to_owned() }.as_str())
                .iter()
                .for_each(|kill| _ = Db::open(&site.url).unwrap().execute(kill, &[]))
        };
        let strategy = (workers == 1).then_some(rowgauge::ExportStrategy::Keyset);
        let export = site
            .export(Selection::table("people"))
            .strategy(strategy)
            .workers(workers)
            .chunk(500)
            .resume(resume)
            .on_progress(cut);
        let error = export.to_file(site.path("out.csv")).unwrap_err();
        assert_eq!((error.status(), site.path("out.csv").exists()), (3, false), "{error}");
        says(error, &["lost the connection"]);
    }
    assert!(
        site.export(Selection::table("people")).resume(true).to_file(site.path("out.csv")).unwrap().resumed_rows > 0
    );
    assert!(site.read("out.csv") == site.table("people"));
}

fn a_slow_reader_gets_every_row(site: &Site) {
    site.seed("orders", 150_000);
    // Every session of ours sets its own, so the other tests do not feel this.
    site.sql("SET GLOBAL net_write_timeout = 1");
    let mut paused = false;
    let pause = |_| std::thread::sleep(Duration::from_secs(if std::mem::replace(&mut paused, true) { 0 } else { 3 }));
    let exported =
        rowgauge::Export::new(&site.url, Selection::table("orders")).on_progress(pause).to_writer(std::io::sink());
    site.sql("SET GLOBAL net_write_timeout = DEFAULT");
    assert_eq!(exported.unwrap().rows, 150_000);
}

#[test]
fn a_resume_does_not_trust_rowids_across_a_vacuum() {
    let site = Site::sqlite();
    site.sql(
        "CREATE TABLE t (a TEXT); INSERT INTO t VALUES (1), (2), (3), (4), (5), (6); DELETE FROM t WHERE rowid < 3",
    );
    site.run("export --db DB --table t --out out.csv --resume --chunk 2 --max-rows 3", 3);
    site.sql("VACUUM");
    says(site.run("export --db DB --table t --out out.csv --resume", 2), &["VACUUM"]);
}

#[test]
fn standard_output_by_its_path_is_appended_to() {
    let site = Site::sqlite();
    site.seed("people", 1);
    let log = std::fs::File::options().append(true).open(site.write("log", "keep\n")).unwrap();
    printed(site.command("export --db DB --table people --out /dev/stdout").stdout(log).output().unwrap(), 0);
    assert!(site.read("log").starts_with("keep\nid,"));
}
