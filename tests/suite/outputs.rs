//! No output replaces a database, an input, or a user's file in a report folder.

use std::os::unix::fs::symlink;

use rowgauge::Results;

use crate::support::*;

const CHECK: &str = "check --strategy cursor --rows 50 --repeats 1 --budget 100GiB --forecast 50";

/// Asserts that the command is refused, and leaves `file` as it was.
#[track_caller]
fn spares(site: &Site, line: &str, file: &str, message: &str) {
    let before = std::fs::read(site.path(file)).ok();
    let output = site.command(line).output().unwrap();
    assert!(std::fs::read(site.path(file)).ok() == before, "{line} changed {file}");
    says(printed(output, 2), &[message]);
}

#[test]
fn a_baseline_never_replaces_the_database_that_is_read() {
    let site = Site::sqlite();
    site.seed("people", 50);
    let check = "check --strategy cursor --rows 50 --repeats 1 --db DB --table people --save-baseline site.db";
    spares(&site, check, "site.db", "the database itself");
}

#[test]
fn a_report_never_replaces_a_users_page() {
    let site = Site::sqlite();
    std::fs::create_dir(site.path("site")).unwrap();
    site.write("site/index.html", "<h1>Mine</h1>");
    spares(&site, &format!("{CHECK} --report site"), "site/index.html", "that rowgauge wrote");
}

#[test]
fn no_output_replaces_a_database() {
    let site = Site::sqlite();
    site.seed("people", 50);
    site.run("export --db DB --table people --shard 0/1 --out part.csv", 0);
    std::fs::create_dir(site.path("report")).unwrap();
    let export = "export --db DB --table people --out";
    for (line, file) in [
        (format!("{export} other.db"), "other.db"),
        (format!("{export} a --resume"), "a.partial"),
        (format!("{export} b --resume"), "b.checkpoint"),
        (format!("{export} c --shard 0/2"), "c.part.json"),
        ("merge part.csv --out merged".into(), "merged"),
        (format!("{CHECK} --save-baseline base"), "base"),
        (format!("{CHECK} --report report"), "report/junit.xml"),
        ("profile cursor --rows 50 --report report".into(), "report/dhat-heap.json"),
        ("init --db DB --table people --force".into(), "rowgauge.toml"),
    ] {
        std::fs::copy(&site.url, site.path(file)).unwrap();
        spares(&site, &line, file, "SQLite database");
    }
    std::fs::remove_file(site.path("rowgauge.toml")).unwrap();
    symlink("other.db", site.path("link")).unwrap();
    symlink("other.db-wal", site.path("dangling")).unwrap();
    for file in ["link", "dangling", "other.db-wal", "other.db-shm", "other.db-journal"] {
        spares(&site, &format!("{export} {file}"), file, "SQLite database");
    }
    spares(&site, "merge part.csv --out part.csv.part.json", "part.csv.part.json", "one of the parts");
}

#[test]
fn a_report_or_baseline_never_replaces_a_users_file() {
    let site = Site::sqlite();
    let results = Results::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/results.json")).unwrap();
    site.write("job", "touch ran");
    let check = "check --command 'sh job {db}' --rows 5 --budget 1GiB";
    let charts = ["decision.svg", "memory.svg", "throughput.svg"];
    let for_ci = ["summary.md", "results.csv", "junit.xml", "bencher.json"];
    for name in ["index.html", "results.json"].iter().chain(&charts).chain(&for_ci) {
        let file = site.write(name, r#"{"about": "my notes on rowgauge"}"#);
        spares(&site, &format!("{check} --report ."), name, "that rowgauge wrote");
        if !for_ci.contains(name) {
            spares(&site, "compare --command 'sh job {db}' --report .", name, "that rowgauge wrote");
            refused(results.save(site.path("")), &[name]);
        }
        std::fs::remove_file(file).unwrap();
    }
    site.write("spec.toml", include_str!("../samples/spec.toml"));
    site.write("rowgauge.toml", "repeats = 1");
    site.write("old.json", include_str!("../samples/results.json"));
    for file in ["spec.toml", "rowgauge.toml", "job", "old.json"] {
        spares(&site, &format!("{check} --save-baseline {file}"), file, "not a baseline");
    }
    spares(&site, &format!("{check} --report r --save-baseline r/results.json"), "r/results.json", "also the baseline");
    assert!(!site.path("ran").exists(), "the refusal comes before the work");
}

#[test]
fn an_earlier_report_baseline_or_profile_is_replaced() {
    let site = Site::sqlite();
    site.write("base.json", include_str!("../samples/baseline.json"));
    site.write("results.json", include_str!("../samples/results.json"));
    Results::load(site.path("results.json")).unwrap().save(site.path("")).unwrap();
    for _ in 0..2 {
        site.run("check --strategy cursor --rows 50,100 --repeats 1 --report . --save-baseline base.json", 0);
        site.run("profile cursor --rows 50 --report .", 0);
    }
    assert_ne!(site.read("base.json"), include_str!("../samples/baseline.json"));
    site.write("summary.md", "mine");
    site.run("compare --strategy cursor --rows 50 --repeats 1 --report .", 0);
    assert_eq!((site.read("summary.md").as_str(), site.path("junit.xml").exists()), ("mine", false));
}
