//! `rowgauge check`, its baseline and its configuration.

use serde_json::Value;

use crate::support::*;

const SIZES: &str = "--rows 20k,40k,80k --dataset orders --repeats 1";

#[test]
fn expectations_and_budgets_pass_fail_or_stay_open() {
    let site = Site::sqlite();
    let mut check = site.command(&format!("check {SIZES} --strategy fetch-all,offset,keyset --expect heap=flat --expect db_work=linear --forecast 5M --budget 128MiB"));
    let printed = printed(check.env("GITHUB_STEP_SUMMARY", site.path("step.md")).output().unwrap(), 1);
    says(
        &printed,
        &[
            "FAILED fetch-all, heap growth: expected flat, now linear",
            "FAILED offset, db_work growth",
            "FAILED fetch-all, rss at 5M rows",
        ],
    );
    says(&printed, &["rowgauge profile export fetch-all --rows 80000 --dataset orders"]);
    assert!(!printed.contains("FAILED keyset") && !printed.contains("UNDECIDED"), "{printed}");
    says(site.read("step.md"), &["The gate failed 3 of 12 checks"]);
    says(site.read("reports/latest/junit.xml"), &["failures=\"3\""]);

    says(
        site.run("check --strategy cursor --rows 1k,2k,4k --repeats 1 --expect heap=flat", 3),
        &["UNDECIDED", "unclear"],
    );
    says(site.run("check --strategy cursor --rows 1k --repeats 1 --expect round_trips=flat", 3), &["not measured"]);
    says(site.run("check --strategy cursor", 2), &["nothing to check"]);
    says(site.run("check --strategy cursor --expect kursor:rss=flat", 2), &["unknown strategy"]);
    // No machine makes five hundred pages as fast as one statement, or one statement a thousand times slower.
    let timed = "check --strategy cursor,offset --rows 10k --chunk 10 --repeats 3 --time-ratio";
    says(site.run(&format!("{timed} offset/cursor=0.5"), 1), &["offset, time against cursor"]);
    site.run(&format!("{timed} cursor/offset=1000"), 0);
}

#[test]
fn a_baseline_passes_only_what_it_recorded() {
    let site = Site::sqlite();
    site.run(&format!("check {SIZES} --strategy cursor,keyset --save-baseline base.json"), 0);
    let against = |options: &str, status| {
        site.run(&format!("check --dataset orders --repeats 1 --baseline base.json {options}"), status)
    };
    against("", 0);
    says(against("--strategy keyset", 1), &["FAILED cursor, presence"]);
    says(against("--rows 5k", 2), &["fixes the sizes"]);
    says(site.run("check --baseline base.json", 2), &["the baseline is for export of orders"]);
    says(site.run("check --baseline absent.json", 2), &["no baseline"]);

    let mut baseline: Value = serde_json::from_str(&site.read("base.json")).unwrap();
    let heap = &mut baseline["strategies"]["cursor"]["points"][2]["metrics"]["heap"];
    *heap = (heap.as_f64().unwrap() / 1.05).into();
    site.write("base.json", baseline.to_string());
    says(against("", 1), &["FAILED cursor, heap at 80k rows: was 2.", "(+5.0%, allowed +2%)"]);
    against("--tolerance heap=6%", 0);
}

#[test]
fn stored_files_open_and_newer_or_damaged_ones_are_named() {
    let site = Site::sqlite();
    let samples = [
        ("report FILE", include_str!("../samples/results.json")),
        // The sample's figures are those of one machine and build. What matters here is that it is read and compared.
        (
            "check --repeats 1 --baseline FILE --tolerance rss=9999%,heap=999%,allocations=999%,db_work=99%",
            include_str!("../samples/baseline.json"),
        ),
    ];
    for (command, sample) in samples {
        let run = |contents: &str, status| {
            site.write("FILE", contents);
            site.run(command, status)
        };
        says(run(sample, 0), &["keyset"]);
        says(run(&sample.replace("\"format\": 1", "\"format\": 2"), 2), &["format 2", "upgrade rowgauge"]);
        says(run(&sample[..sample.len() / 2], 2), &["damaged"]);
        says(run("{\"format\": 1}", 2), &["damaged"]);
    }
}

#[test]
fn a_stored_checkpoint_and_stored_parts_still_open() {
    let site = Site::sqlite();
    site.seed("people", 2);
    site.write("0.csv", include_str!("../samples/part.csv"));
    site.write("0.csv.part.json", include_str!("../samples/part.csv.part.json"));
    site.run("export --db DB --table people --shard 1/2 --out 1.csv", 0);
    site.run("merge 0.csv 1.csv --out whole.csv", 0);
    assert_eq!(sorted_lines(&site.read("whole.csv")), sorted_lines(&site.table("people")));

    // A checkpoint's first line names the database by its path, so that line is this run's own.
    site.run("export --db DB --table people --out out.csv --resume --chunk 1 --max-rows 1", 3);
    assert_eq!(
        site.read("out.csv.checkpoint").split_once('\n').unwrap().1,
        include_str!("../samples/checkpoint-chunks.jsonl")
    );
}

#[test]
fn a_bare_check_runs_each_check_of_the_file() {
    let site = Site::sqlite();
    let config = "dataset = 'orders'\nrows = ['20k', 40000]\nrepeats = 1\nmax_time = '1min'\n\n\
                  [checks.lean]\nstrategy = 'cursor'\nexpect = { heap = 'flat' }\n\n\
                  [checks.fat]\nstrategy = ['fetch-all']\nexpect = ['heap=flat']\n";
    site.write("rowgauge.toml", config);
    says(site.run("check", 1), &["The gate passed", "FAILED fetch-all"]);
    assert!(site.path("reports/latest/lean/junit.xml").exists());
    site.run("check --only lean", 0);
    site.run("check --only fat --strategy cursor", 0);
    for (from, to, message) in [
        ("repeats = 1", "repeets = 1", "line 3: unknown option `repeets`"),
        ("'flat' }", "'level' }", "line 8:"),
        ("'20k'", "'0'", "line 2:"),
    ] {
        site.write("rowgauge.toml", config.replace(from, to));
        says(site.run("check --only lean", 2), &["rowgauge.toml", message]);
    }
}

#[test]
fn no_check_of_the_file_is_dropped_in_silence() {
    let site = Site::sqlite();
    let shared = "dataset = 'orders'\nrows = [1000, 2000, 4000]\nrepeats = 1\nchunk = 100\n";
    site.write("rowgauge.toml", format!("{shared}expect = 'statements=flat'\n[checks.a]\nstrategy = 'keyset'\nkey = 'id'\nexpect = 'db_work=linear'\n"));
    says(site.run("check", 1), &["export of orders", "FAILED keyset, statements growth"]);
    says(site.run("check --budget 1GiB", 1), &["check `a`", "FAILED keyset, statements growth"]);
    assert!(site.path("reports/latest/a/junit.xml").exists());
    site.run("check --baseline absent.json", 2);
    assert!(!site.path("reports/latest/a/junit.xml").exists());
}

#[test]
fn data_that_does_not_grow_is_refused() {
    let site = Site::sqlite();
    site.seed("people", 10);
    says(
        site.run("check --setup 'cp site.db {db}' --strategy fetch-all --repeats 1 --expect rss=flat", 2),
        &["does not grow"],
    );
}

#[test]
fn a_baseline_gets_its_folder() {
    let site = Site::sqlite();
    says(
        site.run("check --strategy cursor --rows 50 --save-baseline new/base.json", 0),
        &["its one check", "Report: "],
    );
    site.run("check --baseline new/base.json", 0);
}
