//! However a job is split, every row is in exactly one part.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use proptest::prelude::*;
use rowgauge::{Metric, Selection, Shard};

use crate::support::*;

on!(every database: random_keys_land_in_exactly_one_part, a_split_column_may_hold_nulls, splitting_strategies_agree);

/// Writes every part, merges them, and returns the file.
fn in_parts(site: &Site, selection: &Selection, shards: u64) -> String {
    let paths: Vec<_> = (0..shards).map(|shard| site.path(&format!("part-{shard}.csv"))).collect();
    (0..).zip(&paths).for_each(|(shard, path)| {
        _ = site.export(selection.clone()).shard(Shard::new(shard, shards).unwrap()).to_file(path).unwrap()
    });
    rowgauge::merge(&paths, &site.path("merged.csv")).unwrap();
    site.read("merged.csv")
}

fn random_keys_land_in_exactly_one_part(site: &Site) {
    let id = prop_oneof![-6..12i64, any::<i64>(), Just(i64::MIN), Just(i64::MAX), 2_147_483_640..2_147_483_650i64];
    let table = (prop::collection::btree_set(id, 0..30), 0..4usize, 1..14u64, 1..5u64, 1..6u64);
    for_any(20, table, |(ids, key, shards, workers, chunk)| {
        let key = ["id", "name", "half, id", "name, half"][key];
        site.sql(&format!(
            "CREATE TABLE t (id BIGINT NOT NULL, name VARCHAR(30) NOT NULL, half INT NOT NULL, PRIMARY KEY ({key}))"
        ));
        ids.iter().for_each(|id| site.sql(&format!("INSERT INTO t VALUES ({id}, 'k{id}', {})", id & 1)));
        let whole = site.table("t");
        assert_eq!(whole.lines().count(), ids.len() + 1);
        assert_eq!(sorted_lines(&in_parts(site, &Selection::table("t"), shards)), sorted_lines(&whole));
        assert_eq!(text(site.export(Selection::table("t")).workers(workers + 1).chunk(chunk)).unwrap(), whole);
        site.sql("DROP TABLE t");
    });
    site.sql("CREATE TABLE narrow (id SMALLINT PRIMARY KEY); INSERT INTO narrow VALUES (-32768), (32762), (32763), (32764), (32765), (32766), (32767)");
    assert_eq!(text(site.export(Selection::table("narrow")).workers(2).chunk(2)).unwrap(), site.table("narrow"));
}

fn a_split_column_may_hold_nulls(site: &Site) {
    site.sql("CREATE TABLE t (n INT, s VARCHAR(5))");
    for rows in ["(NULL, NULL), (NULL, NULL)", "(1, 'a'), (2, NULL), (9, 'c'), (-5, '')"] {
        site.sql(&format!("INSERT INTO t VALUES {rows}"));
        for selection in [
            Selection::table("t"),
            Selection::table("t").key("n"),
            Selection::table("t").key("s"),
            Selection::query("SELECT * FROM t"),
        ] {
            assert_eq!(sorted_lines(&in_parts(site, &selection, 3)), sorted_lines(&site.table("t")));
        }
    }
}

fn splitting_strategies_agree(site: &Site) {
    site.write("sparse.toml", "[[table]]\nname = 't'\nkey = ['id']\ncolumns = [{ name = 'id', type = 'id', gap = 1000000 }, { name = 'v', type = 'uuid' }]");
    let command = "--command 'own=ROWGAUGE export --db {db} --table t --shard {shard}/{shards} --out {out}'";
    site.run(&format!("check SERVER --dataset sparse.toml --strategy modulo-filter,modulo-shards,range-shards {command} --workers 1,3 --chunk 500 --rows 6k --repeats 1 --budget 1KiB"), 1);
    let results = site.results();
    let get = |name: &str, metric| results.strategy(name).unwrap().last_ok().unwrap().get(metric).unwrap();
    assert!(
        results.strategies.iter().all(|strategy| strategy.points[0].digest == results.strategies[0].points[0].digest
            && strategy.last_ok().is_some())
    );
    assert!(get("modulo-filter:3w", Metric::DbWork) > 2.9 * get("modulo-filter:1w", Metric::DbWork));
    assert!(get("range-shards:3w", Metric::DbWork) < 1.2 * get("range-shards:1w", Metric::DbWork));
    assert!(get("range-shards:3w", Metric::Statements) < 40.0, "the queries follow the rows, not the span of the keys");
    assert!((1.0..1.1).contains(&get("modulo-shards:3w", Metric::Imbalance)));
    assert!(get("own:3w", Metric::Rss) > 2.0 * get("own:1w", Metric::Rss));
    let [alone, split] = ["range-shards:1w", "range-shards:3w"].map(|name| get(name, Metric::Time));
    assert_eq!(get("range-shards:3w", Metric::SpeedUp), alone / split);
}

#[test]
fn merge_refuses_parts_that_do_not_make_the_whole() {
    let site = Site::sqlite();
    site.seed("people", 50);
    for (source, shard, name) in [
        ("--table people", 0, "a"),
        ("--table people", 1, "b"),
        ("--table people", 1, "again"),
        ("--query 'SELECT * FROM people WHERE id > 9'", 1, "foreign"),
    ] {
        site.run(&format!("export --db DB {source} --shard {shard}/2 --out {name}.csv"), 0);
    }
    says(site.run("merge b.csv a.csv --out whole.csv", 0), &["50 rows from 2 parts"]);
    site.write("b.csv", site.read("b.csv").replace("example", "exemple"));
    for (parts, message) in [
        ("a.csv", "missing: 1"),
        ("a.csv b.csv again.csv", "repeated"),
        ("a.csv foreign.csv", "different exports"),
        ("a.csv b.csv", "damaged"),
        ("a.csv whole.csv", "no record"),
    ] {
        says(site.run(&format!("merge {parts} --out merged.csv"), 2), &[message]);
        assert!(!site.path("merged.csv").exists());
    }
    says(site.run("export --db DB --table people --shard 2/2 --out c.csv", 2), &["count from 0"]);
}

#[test]
#[ignore = "needs Gearman: run scripts/test"]
fn a_worker_that_is_killed_mid_shard_loses_nothing() {
    let site = Site::sqlite();
    site.seed("people", 20_000);
    // The doomed worker sees a `people` that never ends, so that it is sure to be in the middle of its shard.
    let endless = Site::sqlite();
    endless.sql("CREATE VIEW people AS WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT id FROM n WHERE id < 9");
    let job = format!("--server {} --table people --shards 5", setting("ROWGAUGE_TEST_GEARMAN"));
    let submit = site.command(&format!("gearman submit {job}")).stderr(Stdio::piped()).spawn().unwrap();
    let mut doomed = site
        .command(&format!("gearman work {job} --db {} --out parts", endless.url))
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    says(BufReader::new(doomed.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap(), &["Exporting shard"]);
    let worker = |_| {
        site.command(&format!("gearman work {job} --db DB --out parts --idle 3s"))
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let workers = [0, 1].map(worker);
    doomed.kill().unwrap();
    doomed.wait().unwrap();
    workers.into_iter().for_each(|worker| _ = printed(worker.wait_with_output().unwrap(), 0));
    says(printed(submit.wait_with_output().unwrap(), 0), &["20,000 rows as 5 parts"]);
    site.run("merge parts --out whole.csv", 0);
    assert!(sorted_lines(&site.read("whole.csv")) == sorted_lines(&site.table("people")));
}

/// Exports a part of two, as a scheduler that sets these `variables` would.
fn part(site: &Site, index: u64, options: &str, variables: &[(&str, &str)]) {
    let line = format!("export --db DB --table people --shard {index}/2 --out {index}.csv {options}");
    printed(site.command(&line).envs(variables.iter().copied()).output().unwrap(), 0);
}

/// Makes the first JSON value in a record or checkpoint say that its part began `hours` ago, and took `took` hours.
fn backdate(site: &Site, file: &str, hours: i64, took: u32) {
    let text = site.read(file);
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<serde_json::Value>();
    let mut first = values.next().unwrap().unwrap();
    first["origin"]["began"] = (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(hours)).to_string().into();
    first["origin"]["seconds"] = (took * 3600).into();
    site.write(file, format!("{first}{}", &text[values.byte_offset()..]));
}

const MERGE: &str = "merge 0.csv 1.csv --out whole.csv";

#[test]
fn merge_refuses_a_stale_part() {
    let site = Site::sqlite();
    site.seed("people", 50);
    [0, 1].into_iter().for_each(|index| part(&site, index, "", &[]));
    for (hours, took, status) in [(24 * 30, 0, 2), (24, 0, 2), (3, 0, 0), (24, 23, 0)] {
        backdate(&site, "0.csv.part.json", hours, took);
        site.run(MERGE, status);
        assert_eq!(site.path("whole.csv").exists(), status == 0);
    }
    site.run("export --db DB --table people --shard 0/2 --out 0.csv --resume --chunk 5 --max-rows 9", 3);
    backdate(&site, "0.csv.checkpoint", 24, 0);
    part(&site, 0, "--resume", &[]);
    says(site.run(MERGE, 2), &["0.csv is stale", "--max-gap 24h"]);
    site.run(&format!("{MERGE} --max-gap 24h"), 0);
}

#[test]
fn a_name_or_a_schedulers_job_tells_runs_apart() {
    let site = Site::sqlite();
    site.seed("people", 50);
    let slurm = |id| vec![("SLURM_ARRAY_JOB_ID", id)];
    let pod = |host: &'static str| vec![("HOSTNAME", host), ("JOB_COMPLETION_INDEX", &host[host.len() - 1..])];
    for (options, variables, hours, status) in [
        (["", ""], [slurm("7"), slurm("8")], 0, 2),
        (["", ""], [slurm("7"), slurm("7")], 48, 0),
        (["", ""], [slurm("7"), vec![]], 1, 0),
        (["", ""], [slurm("7"), vec![]], 24, 2),
        (["", ""], [pod("dump-29981520-0"), pod("dump-29981520-1")], 48, 0),
        (["", ""], [pod("dump-29981520-0"), pod("dump-29981580-1")], 0, 2),
        (["", ""], [pod("dump-0"), pod("dump-1")], 24, 2),
        (["--run a", "--run a"], [slurm("7"), slurm("8")], 48, 0),
        (["--run a", "--run b"], [vec![], vec![]], 0, 2),
        (["", "--run b"], [vec![], vec![]], 0, 2),
    ] {
        (0..2).for_each(|index| part(&site, index as u64, options[index], &variables[index]));
        backdate(&site, "0.csv.part.json", hours, 0);
        site.run(MERGE, status);
        site.run(&format!("{MERGE} --max-gap 3d"), if options[0] == options[1] { 0 } else { 2 });
    }
    let resume = "export --db DB --table people --shard 0/2 --out 0.csv --resume --chunk 5";
    site.run(&format!("{resume} --run a --max-rows 9"), 3);
    says(site.run(&format!("{resume} --run b"), 2), &["belongs to the run \"a\""]);
    says(site.run(&format!("{resume} --run ''"), 2), &["a run's name"]);
}

#[test]
fn merge_refuses_parts_of_two_files_with_one_name() {
    let (site, staging) = (Site::sqlite(), Site::sqlite());
    [&site, &staging].iter().for_each(|site| site.seed("people", 50));
    part(&site, 0, "", &[]);
    site.run(&format!("export --db {} --table people --shard 1/2 --out 1.csv", staging.url), 0);
    says(site.run(MERGE, 2), &["different databases", "--any-source"]);
    site.run(&format!("{MERGE} --any-source"), 0);
    std::fs::hard_link(&site.url, site.path("tmp/site.db")).unwrap();
    site.run("export --db tmp/site.db --table people --shard 1/2 --out 1.csv", 0);
    site.run(MERGE, 0);
}

on!(servers: a_server_is_known_by_itself_and_not_by_its_address);

fn a_server_is_known_by_itself_and_not_by_its_address(site: &Site) {
    site.seed("people", 50);
    part(site, 0, "", &[]);
    let other_address = site.url.replace("127.0.0.1", "localhost");
    assert_ne!(other_address, site.url);
    site.run(&format!("export --db {other_address} --table people --shard 1/2 --out 1.csv"), 0);
    site.run(MERGE, 0);
    let mut record: serde_json::Value = serde_json::from_str(&site.read("1.csv.part.json")).unwrap();
    let source = record["origin"]["source"].as_object_mut().unwrap();
    let fact = ["system_identifier", "server_uuid", "port"].into_iter().find(|fact| source.contains_key(*fact));
    source[fact.unwrap()] = "1".into();
    site.write("1.csv.part.json", record.to_string());
    says(site.run(MERGE, 2), &["different databases"]);
}

#[test]
fn stored_parts_and_checkpoints_of_each_format_are_used() {
    let site = Site::sqlite();
    site.seed("people", 2);
    site.write("0.csv", include_str!("../samples/part.csv"));
    site.write("0.csv.part.json", include_str!("../samples/part-format-2.json"));
    part(&site, 1, "--run sample", &[]);
    site.run(&format!("{MERGE} --any-source"), 0);
    assert_eq!(sorted_lines(&site.read("whole.csv")), sorted_lines(&site.table("people")));

    site.seed("people", 50);
    site.run("export --db DB --table people --shard 1/2 --out 1.csv --resume --chunk 5 --max-rows 9", 3);
    let checkpoint = site.read("1.csv.checkpoint");
    let heading = checkpoint.split_once(",\"origin\"").unwrap().0;
    site.write("1.csv.checkpoint", format!("{heading}}}\n{}", checkpoint.split_once('\n').unwrap().1));
    says(site.run("export --db DB --table people --shard 1/2 --out 1.csv --resume", 0), &["resumed after 5"]);
    let record = site.write("0.csv.part.json", include_str!("../samples/part.csv.part.json"));
    site.run(MERGE, 0);
    std::fs::File::open(record).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    says(site.run(MERGE, 2), &["0.csv is stale"]);
}

#[test]
#[ignore = "needs Gearman: run scripts/test"]
fn gearman_names_each_run() {
    let site = Site::sqlite();
    site.seed("people", 50);
    let job = format!("--server {} --table people --shards 2", setting("ROWGAUGE_TEST_GEARMAN"));
    for folder in ["old", "new"] {
        let submit = site.command(&format!("gearman submit {job}")).stderr(Stdio::piped()).spawn().unwrap();
        site.run(&format!("gearman work {job} --db DB --out {folder} --idle 2s"), 0);
        printed(submit.wait_with_output().unwrap(), 0);
    }
    site.run("merge new --out whole.csv", 0);
    says(site.run("merge old/part-00000.csv new/part-00001.csv --out whole.csv", 2), &["the run \"gearman-"]);
    std::fs::copy(&site.url, site.path("new/part-00001.csv")).unwrap();
    says(site.run(&format!("gearman work {job} --db DB --out new --idle 1s"), 2), &["SQLite database"]);
}
