//! The lines behind statements and memory, in each language. The jobs in `samples/lines` mark the right ones.

use std::process::Command;

use rowgauge::results::Lines;
use rowgauge::{AnyResult, Harness, Job, Task};

use crate::support::*;

const LOOK_UP: &str = "SELECT id FROM people WHERE id = ?";

on!([sqlite]: a_job_that_skips_the_hook_is_told_why, a_whole_result_is_held_by_its_line, source_with_a_password_is_left_out);
on!([postgres]: node_through_a_pool, java_in_a_thread, php_through_the_relay);

/// Profiles a job of `samples/lines`, with the user's `own` hook in place. Asserts its lines, and that its output is the same with our hook.
fn check(site: &Site, own: &str, command: &str, file: &str, variable: &str) {
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/lines/.");
    assert!(Command::new("cp").args(["-r", samples]).arg(site.path("")).status().unwrap().success());
    let job = format!("{own} sh -c '{command} > output && (cksum < output; tail -n 1 output) >> outputs-{{rows}}'");
    let printed = site.run(&format!("profile SERVER --dataset people --rows 40k --command \"{job}\""), 0);

    let lines = lines_of(site);
    let marked =
        |mark: &str| format!("{file}:{}", site.read(file).lines().position(|line| line.ends_with(mark)).unwrap() + 1);
    assert_eq!(lines.statements.get(LOOK_UP).map(|place| &place.line), Some(&marked(" sends")), "{lines:#?}");
    let keeper = lines.memory.first().unwrap_or_else(|| panic!("{lines:#?}"));
    assert_eq!((&keeper.place.line, keeper.is_exact), (&marked(" keeps"), true), "{lines:#?}");
    assert_eq!(keeper.variable.as_deref(), Some(variable));
    assert!((200.0..2000.0).contains(&keeper.bytes_per_row), "{keeper:?}");
    says(printed, &[&marked(" sends"), &marked(" keeps")]);

    // The counting trial has no hook, and the explaining one has.
    let outputs = site.read("outputs-40000");
    let (without, with) = outputs.split_at(outputs.len() / 2);
    assert_eq!((without, outputs.lines().count()), (with, 4));
    says(with, &["own hook ran"]);
}

fn lines_of(site: &Site) -> Lines {
    site.results().strategies.swap_remove(0).lines.unwrap()
}

#[test]
#[ignore = "needs python3"]
fn python_in_the_threads_of_a_child() {
    check(&Site::sqlite(), "PYTHONPATH=own", "python3 job.py {db}", "job.py", "texts");
}

#[test]
#[ignore = "needs PHP"]
fn php_in_an_included_file() {
    check(&Site::sqlite(), "PHP_INI_SCAN_DIR=:own", "php job.php {db}", "Report.php", "$this->texts");
}

#[test]
#[ignore = "needs Ruby"]
fn ruby_in_a_child() {
    check(&Site::sqlite(), "RUBYOPT=-r./own/hook", "ruby job.rb {db}", "job.rb", "texts");
}

fn node_through_a_pool(site: &Site) {
    let own = concat!(
        "NODE_PATH=",
        env!("CARGO_MANIFEST_DIR"),
        "/target/drivers/node_modules NODE_OPTIONS=--require=./own/hook.cjs"
    );
    check(site, own, "node job.js", "job.js", "texts");
}

fn java_in_a_thread(site: &Site) {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/lines/Job.java");
    assert!(Command::new("javac").arg("-d").arg(site.path("classes")).arg(source).status().unwrap().success());
    let own = r#"JAVA_TOOL_OPTIONS='-Down.hook=\"own hook ran\"'"#;
    check(site, own, "java -cp classes:/usr/share/java/postgresql.jar Job {db_jdbc} {db_user}", "Job.java", "texts");
}

fn php_through_the_relay(site: &Site) {
    site.fill_shop();
    site.run_on_shop("profile --rows 400 -- php shop.php lazy", 0);
    let place = lines_of(site).statements.remove("SELECT email FROM customers WHERE id = ?").unwrap();
    let text_of = |line: &str| {
        site.read("shop.php").lines().nth(line["shop.php:".len()..].parse::<usize>().unwrap() - 1).unwrap().to_owned()
    };
    says(text_of(&place.line), &["->execute($values)"]);
    says(text_of(&place.callers[0]), &["SELECT email FROM customers"]);
    assert_eq!(place.function.as_deref(), Some("rows"));
}

fn profile_python(site: &Site, options: &str, rows: &str, body: &str) -> Lines {
    site.write("job.py", format!("import sqlite3, sys\ndb = sqlite3.connect(sys.argv[1])\n{body}\n"));
    site.run(&format!("profile --dataset people --rows {rows} -- python3 {options} job.py {{db}}"), 0);
    lines_of(site)
}

fn a_job_that_skips_the_hook_is_told_why(site: &Site) {
    let lines = profile_python(site, "-I", "100", "db.execute('SELECT * FROM people').fetchall()");
    assert!(lines.statements.is_empty() && lines.memory.is_empty());
    says(lines.not_found.unwrap(), &["loaded no hook"]);
}

fn a_whole_result_is_held_by_its_line(site: &Site) {
    let body =
        "fixed = b'x' * (30 << 20)\nrows = db.execute('SELECT * FROM people').fetchall()\nfor row in rows: print(row)";
    let lines = profile_python(site, "", "60k", body);
    assert_eq!(
        lines.memory.iter().map(|line| (&*line.place.line, line.is_exact)).collect::<Vec<_>>(),
        [("job.py:4", true)]
    );
    let timeline = lines.timeline.unwrap();
    assert_eq!((&*timeline.statements[0].text, timeline.statements[0].calls), ("SELECT * FROM people", 1));
}

fn source_with_a_password_is_left_out(site: &Site) {
    let body = format!(
        "db.execute('SELECT id FROM people'){}db_password = 'tangerine'\ndb.execute('SELECT * FROM people')",
        "\n".repeat(9)
    );
    let lines = profile_python(site, "", "100", &body);
    assert_eq!(lines.statements["SELECT id FROM people"].source[2], (3, "db.execute('SELECT id FROM people')".into()));
    assert_eq!(lines.statements["SELECT * FROM people"].source, []);
    assert!(
        !(site.read("reports/latest/index.html") + &site.read("reports/latest/results.json")).contains("tangerine")
    );
}

const SENDS: u32 = line!() + 4;
fn look_up_and_keep(task: &Task) -> AnyResult {
    let (db, mut kept) = (task.open()?, Vec::new());
    for person in 0..task.rows() as i64 {
        db.number(&format!("SELECT id FROM people WHERE id = {person}"), &[])?;
        kept.push(vec![1u8; 2000]);
    }
    std::hint::black_box(kept);
    Ok(())
}

#[test]
fn a_rust_function() {
    let harness = Harness::new().job(Job::Custom).function("slow", look_up_and_keep);
    let results = harness.options("--dataset people --rows 1k,2k,4k,8k --repeats 1").compare().unwrap();
    let mut found: Vec<_> =
        results.strategies[0].findings.iter().map(|finding| (finding.kind.to_string(), finding.line.clone())).collect();
    found.sort();
    let at = |line: u32| Some(format!("tests/suite/lines.rs:{line}"));
    assert_eq!(found, [("leak".into(), at(SENDS + 1)), ("query-per-row".into(), at(SENDS))]);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test"]
fn a_rust_function_through_the_relay() {
    let options =
        format!("--db {} --dataset people --rows 200,400,800,1600 --repeats 1", setting("ROWGAUGE_TEST_POSTGRES"));
    let results =
        Harness::new().job(Job::Custom).function("slow", look_up_and_keep).options(&options).compare().unwrap();
    let lines = results.strategies[0].lines.as_ref().unwrap();
    assert_eq!(lines.statements[LOOK_UP].line, format!("tests/suite/lines.rs:{SENDS}"));
}
