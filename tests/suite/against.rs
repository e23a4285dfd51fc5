//! `check --against`, and results over commits.

use std::process::Command;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use rowgauge::results::Status;
use rowgauge::{FindingKind, Results};

use crate::support::*;

const CHECK: &str = "check --grow dev.db --table orders --rows 500,2k,8k --against HEAD";
const JOINED: &str = r#"
def report(db):
    for row in db.execute("SELECT o.id, c.name FROM orders o JOIN customers c ON c.id = o.customer_id"):
        print(row)
"#;
const PER_ROW: &str = r#"
def report(db):
    for id, customer in db.execute("SELECT id, customer_id FROM orders"):
        print((id, *db.execute("SELECT name FROM customers WHERE id = ?", [customer]).fetchone()))
"#;
const PER_CUSTOMER: &str = r#"
def report(db):
    print(db.execute("SELECT sum((SELECT count(*) FROM orders WHERE customer_id = c.id)) FROM customers c").fetchone())
"#;
const JOB: &str = r#"import pathlib, sqlite3, shop, helper
shop.report(sqlite3.connect(pathlib.Path(__file__).parent / "dev.db"))
"#;

fn git(site: &Site, line: &str) -> String {
    let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"];
    let mut git = Command::new("git");
    printed(git.args(identity).args(shell_words::split(line).unwrap()).current_dir(&site.folder).output().unwrap(), 0)
}

/// A repository whose job imports from `src`, and from a folder that git ignores.
fn project(code: &str) -> Site {
    let mut site = Site::sqlite();
    site.url = site.write("dev.db", "").display().to_string();
    site.sql(
        "CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INT REFERENCES customers); CREATE INDEX by_customer ON orders (customer_id);
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100) INSERT INTO customers SELECT i, 'c' || i FROM n;
INSERT INTO orders (customer_id) SELECT id FROM customers, (VALUES (1), (2))",
    );
    ["src", "vendor", "migrations"].iter().for_each(|folder| std::fs::create_dir(site.path(folder)).unwrap());
    let files = [
        ("job.py", JOB),
        ("src/shop.py", code),
        ("vendor/helper.py", ""),
        (".gitignore", "*.db\n/tmp\n/vendor\n/reports\n/dist\n__pycache__\n"),
    ];
    files.iter().for_each(|(name, text)| _ = site.write(name, text));
    site.write("migrate.py", "import glob, sqlite3\ndb = sqlite3.connect('dev.db')\ndb.executescript('CREATE TABLE IF NOT EXISTS log (a); INSERT INTO log VALUES (1)')\nfor file in glob.glob('migrations/*'):\n    db.executescript(open(file).read())\n");
    git(&site, "init --quiet --initial-branch=main");
    git(&site, "add .");
    git(&site, "commit --quiet --message=first");
    site
}

#[track_caller]
fn check(site: &Site, options: &str, status: i32) -> String {
    site.run(&format!("{CHECK} --multiply customers {options} -- PYTHONPATH=src:vendor python3 job.py"), status)
}

fn failed_kinds(results: &Results) -> Vec<FindingKind> {
    results.checks.iter().filter(|check| check.status == Status::Failed).filter_map(|check| check.kind).collect()
}

#[test]
fn only_a_new_finding_fails_and_the_repository_stays_as_it_is() {
    let site = project(JOINED);
    site.write("src/shop.py", PER_ROW);
    let state = || {
        (
            std::fs::read(site.path(".git/index")).unwrap(),
            git(&site, "for-each-ref"),
            git(&site, "worktree list"),
            site.read("src/shop.py"),
        )
    };
    let before = state();
    says(check(&site, "", 1), &["new query-per-row", "src/shop.py:4", "SELECT name FROM customers WHERE id = ?"]);
    assert_eq!(failed_kinds(&site.results()), [FindingKind::QueryPerRow]);
    assert!(state() == before && site.scratch_files() == 0);

    git(&site, "commit --quiet --all --message=second");
    site.write("src/shop.py", format!("# Both have it now.{PER_ROW}"));
    says(check(&site, "", 0), &["has too is not new"]);
    let results = site.results();
    assert_eq!((results.strategies[0].findings.len(), results.base.unwrap().strategies[0].findings.len()), (1, 1));
}

#[test]
fn another_reader_of_the_working_tree_is_not_taken_for_the_base() {
    let site = project(JOINED);
    site.write("src/shop.py", format!("# A comment.{JOINED}"));
    let changed = site.path("src/shop.py");
    let (checking, checked) = std::sync::mpsc::channel::<()>();
    let reader = std::thread::spawn(move || {
        while checked.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
            std::fs::read(&changed).unwrap();
        }
    });
    says(check(&site, "", 0), &["The gate passed"]);
    drop(checking);
    reader.join().unwrap();
}

#[test]
fn the_same_files_on_both_sides_do_not_pass() {
    let site = project(JOINED);
    site.write("src/shop.py", PER_ROW);
    let absolute = format!("{CHECK} -- env PYTHONPATH={}:vendor python3 job.py", site.path("src").display());
    // With its compiled form at hand, Python never opens the source.
    printed(Command::new("python3").args(["-m", "compileall", "-q"]).arg(site.path("src")).output().unwrap(), 0);
    says(site.run(&absolute, 3), &["both sides run the same files", "src/shop.py"]);

    std::fs::create_dir(site.path("dist")).unwrap();
    site.write("dist/shop.py", PER_ROW);
    let built = "-- env PYTHONPATH=dist:vendor python3 job.py";
    says(site.run(&format!("{CHECK} {built}"), 3), &["dist/shop.py is not in git", "--build"]);
    let absolute = format!(
        "--build 'cp src/shop.py dist' -- env PYTHONPATH={}:vendor python3 job.py",
        site.path("dist").display()
    );
    says(site.run(&format!("{CHECK} {absolute}"), 3), &["dist/shop.py from outside its own checkout"]);
    site.write("vendor/shop.py", PER_ROW);
    says(site.run(&format!("{CHECK} -- env PYTHONPATH=vendor python3 job.py"), 3), &["vendor/shop.py is not in git"]);
    says(site.run(&format!("{CHECK} --build 'cp src/shop.py dist' {built}"), 1), &["new query-per-row"]);
}

#[test]
fn each_side_gets_its_own_schema() {
    let site = project(PER_CUSTOMER);
    site.write("migrations/2.sql", "DROP INDEX IF EXISTS by_customer");
    says(check(&site, "", 3), &["migrations/2.sql has changed", "--migrate"]);
    says(check(&site, "--migrate 'python3 migrate.py'", 1), &["new repeated-scan", "src/shop.py:3"]);
    assert_eq!(site.rows("SELECT name FROM sqlite_schema WHERE type = 'index'"), ["by_customer"]);
    site.sql("DROP INDEX by_customer");
    says(check(&site, "--migrate 'python3 migrate.py'", 3), &["already has the working tree's migrations"]);
}

#[test]
fn the_same_kind_of_finding_on_another_table_is_new() {
    let site = project(PER_ROW);
    site.write("src/shop.py", PER_ROW.replace("name FROM customers", "customer_id FROM orders"));
    says(check(&site, "", 1), &["new query-per-row"]);
}

#[test]
fn a_job_that_the_base_lacks_is_judged_alone() {
    let site = project("");
    site.write("src/shop.py", PER_ROW);
    says(check(&site, "", 1), &["judged alone", "FAILED", "query-per-row"]);
}

#[test]
fn a_commit_that_is_not_there_gets_the_fetch() {
    let site = project(JOINED);
    git(&site, "commit --quiet --allow-empty --message=second");
    git(&site, &format!("clone --quiet --depth=1 file://{} clone", site.folder.path().display()));
    for (name, fetch) in [
        ("origin/old", "git fetch --depth=1 origin old:refs/remotes/origin/old"),
        ("HEAD~1", "git fetch --unshallow origin"),
    ] {
        let mut command = site.command(&format!("check --grow DB --against {name} -- python3 job.py"));
        says(printed(command.current_dir(site.path("clone")).output().unwrap(), 2), &["shallow", fetch]);
    }
    says(site.run("check --against HEAD --strategy cursor", 2), &["the same code on both sides"]);
}

#[test]
fn a_history_marks_the_commit_that_stepped() {
    let site = project(JOINED);
    let mut commits = Vec::new();
    for (number, code) in [JOINED, JOINED, PER_ROW, PER_ROW].iter().enumerate() {
        site.write("src/shop.py", code);
        git(&site, &format!("commit --quiet --all --allow-empty --message='<b>step {number}'"));
        commits.push(git(&site, "rev-parse --short=7 HEAD").trim().to_owned());
        let options = format!("--grow dev.db --table orders --rows 200,400,800 --report reports/{}", 9 - number);
        site.run(&format!("compare {options} -- env PYTHONPATH=src:vendor python3 job.py"), 0);
    }
    let text = site.run("report reports", 0);
    let steps: Vec<_> = text
        .lines()
        .skip_while(|line| *line != "Steps")
        .filter(|line| commits.iter().any(|commit| line.starts_with(commit)))
        .collect();
    assert!(steps.iter().all(|line| line.starts_with(&commits[2])), "{text}");
    says(steps.join(" "), &["query-per-row", "statements"]);
    let page = site.run("report reports/9 reports/7/results.json --format html", 0);
    assert!(page.contains("<svg") && page.contains(&commits[2]) && !page.contains("<b>"));
}
