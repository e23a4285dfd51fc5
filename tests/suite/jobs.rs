//! Every built-in strategy of every job, on every database.

use std::time::Duration;

use rowgauge::{Db, Growth, Harness, Job, Lookup, Metric, Outcome, RedisCache, Results, Selection, Value};

use crate::support::*;

on!(every database: exports_agree, imports_agree, updates_agree, an_upsert_that_creates_rows_is_wrong, churn_catches_offset_and_clears_keyset, own_data_is_swept_by_prefix_and_only_read);
on!([postgres]: bulk_upsert_stages_its_chunks);
on!(servers: enrichments_agree, latency_is_real, a_timeout_cancels_the_statement);

/// A trial runs its test again up to the harness, so these go through the command line, where a `Site` is made only once.
/// With only a baseline to save, the status tells whether every result was right.
#[track_caller]
fn measure_with_status(site: &Site, options: &str, status: i32) -> Results {
    site.run(&format!("check {options} --repeats 1 --save-baseline baseline.json"), status);
    site.results()
}

#[track_caller]
fn measure(site: &Site, options: &str) -> Results {
    measure_with_status(site, options, 0)
}

#[track_caller]
fn agree(results: &Results, names: &[&str]) {
    assert_eq!(results.strategies.iter().map(|strategy| strategy.name.as_str()).collect::<Vec<_>>(), names);
    for strategy in &results.strategies {
        assert_eq!(strategy.outcome(), Outcome::Ok, "{}: {:?}", strategy.name, strategy.trouble());
        let digests = |strategy: &rowgauge::results::StrategyResult| {
            strategy.points.iter().map(|point| point.digest.clone().unwrap()).collect::<Vec<_>>()
        };
        assert_eq!(digests(strategy), digests(&results.strategies[0]), "{}", strategy.name);
    }
}

fn last(results: &Results, name: &str, metric: Metric) -> f64 {
    results.strategy(name).unwrap().last_ok().unwrap().get(metric).unwrap()
}

fn exports_agree(site: &Site) {
    let results = measure(site, "SERVER --dataset orders --rows 20k,40k,80k --chunk 2k");
    let own: &[&str] = site.by_engine(
        &["cursor", "csv-writer"],
        &["buffered", "cursor", "csv-writer", "copy"],
        &["buffered", "cursor", "csv-writer"],
    );
    agree(&results, &[&["fetch-all"], own, &["offset", "keyset", "batched-upsert"]].concat());
    for strategy in &results.strategies {
        let holds_all = ["fetch-all", "buffered"].contains(&strategy.name.as_str());
        assert_eq!(
            strategy.growth[&Metric::Heap],
            if holds_all { Growth::Linear } else { Growth::Flat },
            "{}",
            strategy.name
        );
        assert_eq!(
            strategy.growth[&Metric::DbWork],
            if strategy.name == "offset" { Growth::Quadratic } else { Growth::Linear },
            "{}",
            strategy.name
        );
    }
    if site.engine != Engine::Sqlite {
        assert!((80_000.0..80_010.0).contains(&last(&results, "cursor", Metric::DbWork)));
        assert_eq!(last(&results, "keyset", Metric::Statements), 41.0);
    }
    assert_eq!(site.scratch_files(), 0);
}

fn imports_agree(site: &Site) {
    let names = ["own", "load-all", "per-row", "batched-insert", "batched-upsert", "bulk-load", "bulk-upsert"];
    let names = &names[..site.by_engine(5, 7, 6)];
    let own = "--command 'own=ROWGAUGE import {in} --db {db} --table orders'";
    agree(
        &measure(
            site,
            &format!("import SERVER --dataset orders --rows 700 --chunk 300 {own} --strategy {}", names[1..].join(",")),
        ),
        names,
    );
}

fn bulk_upsert_stages_its_chunks(site: &Site) {
    let results = measure(site, "import SERVER --dataset orders --rows 6k --strategy batched-upsert,bulk-upsert");
    agree(&results, &["batched-upsert", "bulk-upsert"]);
    let stages = |at: usize| {
        results.strategies[at].points[0]
            .sql
            .as_ref()
            .unwrap()
            .statements
            .keys()
            .any(|sql| sql.starts_with("CREATE TEMP TABLE"))
    };
    assert_eq!([stages(0), stages(1)], [false, true]);
}

fn updates_agree(site: &Site) {
    let results = measure(site, "update SERVER --rows 400 --chunk 150 --workers 2");
    agree(
        &results,
        &[
            "load-all",
            "offset",
            "per-row",
            "batched-update",
            "batched-upsert",
            "set-based",
            "modulo-filter",
            "modulo-shards",
            "range-shards",
        ],
    );
    assert!(
        last(&results, "per-row", Metric::Statements) >= 400.0
            && last(&results, "batched-update", Metric::Statements) < 50.0
    );
    assert!(last(&results, "set-based", Metric::LongestTransaction) > 0.0);
}

fn an_upsert_that_creates_rows_is_wrong(site: &Site) {
    let results = measure_with_status(site, "update SERVER --dataset subscriptions-missing-tasks --rows 200", 1);
    let wrong: Vec<_> = results
        .strategies
        .iter()
        .filter_map(|strategy| Some((strategy.name.as_str(), strategy.trouble()?.outcome)))
        .collect();
    assert_eq!((wrong, results.status()), (vec![("batched-upsert", Outcome::WrongOutput)], 1));
    says(
        results.strategy("batched-upsert").unwrap().points[0].detail.as_ref().unwrap(),
        &["it created 10 that should not exist"],
    );
}

fn redis_keys(pattern: &str) -> Vec<String> {
    redis::cmd("KEYS").arg(pattern).query(&mut redis::Client::open(setting("ROWGAUGE_TEST_REDIS")).unwrap()).unwrap()
}

fn enrichments_agree(site: &Site) {
    // A database of Redis's to itself, so that the other tests' keys are not counted.
    let redis = format!("{}/{}", setting("ROWGAUGE_TEST_REDIS"), site.engine as usize + 1);
    let mut client = redis::Client::open(redis.as_str()).unwrap();
    redis::cmd("SET").arg("rowgauge:theirs").arg(1).exec(&mut client).unwrap();
    let results = measure(site, &format!("enrich SERVER --rows 500 --chunk 200 --redis {redis}"));
    agree(
        &results,
        &["per-row", "redis", "redis:warm", "batched-upsert", "redis-batched", "redis-batched:warm", "memory-batched"],
    );
    assert!(
        (0.1..0.9).contains(&last(&results, "redis", Metric::HitRate))
            && last(&results, "redis:warm", Metric::HitRate) == 1.0
    );
    assert!(last(&results, "redis-batched", Metric::ServerMemory) > 50_000.0);
    assert!(
        last(&results, "redis", Metric::RoundTrips) > 500.0
            && last(&results, "redis-batched", Metric::RoundTrips) < 80.0
    );
    assert_eq!(redis::cmd("KEYS").arg("*").query::<Vec<String>>(&mut client).unwrap(), ["rowgauge:theirs"]);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn enrichments_agree_on_sqlite() {
    enrichments_agree(&Site::sqlite());
}

#[test]
fn without_redis_its_strategies_say_how_to_run_them() {
    let results = Harness::new().job(Job::Enrich).options("--rows 50 --repeats 1").compare().unwrap();
    let point = &results.strategy("redis-batched").unwrap().points[0];
    assert_eq!((point.outcome, results.status()), (Outcome::NotRun, 0));
    says(point.detail.as_ref().unwrap(), &["--redis"]);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn redis_going_away_fails_the_trial() {
    let (site, redis) = (Site::sqlite(), format!("{}/9", setting("ROWGAUGE_TEST_REDIS")));
    let mut compare = site
        .command(&format!("check enrich --strategy redis --rows 20k --redis {redis} --budget 1GiB"))
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let mut admin = redis::Client::open(setting("ROWGAUGE_TEST_REDIS")).unwrap().get_connection().unwrap();
    wait_until(|| {
        let clients: String = redis::cmd("CLIENT").arg("LIST").query(&mut admin).unwrap();
        for client in clients.lines().filter(|client| client.contains(" db=9 ") && client.contains("cmd=mget")) {
            let _ = redis::cmd("CLIENT").arg("KILL").arg("ID").arg(client.split([' ', '=']).nth(1)).exec(&mut admin);
        }
        compare.try_wait().unwrap().is_some()
    });
    let results = site.results();
    assert_eq!(results.strategies[0].outcome(), Outcome::Failed);
    says(results.strategies[0].points[0].detail.as_ref().unwrap(), &["Redis failed"]);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_cache_outlives_a_run_until_its_version_changes() {
    let site = Site::sqlite();
    site.sql(
        "CREATE TABLE stops (code TEXT PRIMARY KEY COLLATE NOCASE, name TEXT); INSERT INTO stops VALUES ('a', 'old')",
    );
    let namespace = format!("stops[{}]", rand::random::<u32>());
    let run = |version| {
        let cache =
            RedisCache::connect(&setting("ROWGAUGE_TEST_REDIS"), &namespace, version, Duration::from_secs(60)).unwrap();
        let mut stops =
            Lookup::new(&Db::open(&site.url).unwrap(), &Selection::table("stops"), "code").unwrap().cached(cache);
        let found = stops.get_many(&["a".into(), "A".into(), "b".into(), Value::Null, "a".into()]).unwrap();
        found
            .iter()
            .map(|row| row.as_ref().map_or("-".to_owned(), |row| row[1].value().to_string()))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(run("1"), "old old - - old");
    site.sql("UPDATE stops SET name = 'new'");
    assert_eq!((run("1").as_str(), run("2").as_str()), ("old old - - old", "new new - - new"));
    assert!(redis_keys("stops*:2:a").contains(&format!("{namespace}:2:a")));
}

fn churn_catches_offset_and_clears_keyset(site: &Site) {
    // The row cost keeps the trial open for long enough that writes fall between its pages.
    let results = measure_with_status(
        site,
        "SERVER --strategy offset,keyset,cursor --rows 10k --chunk 500 --row-cost 50us --churn",
        1,
    );
    let [offset, keyset, cursor] = [0, 1, 2].map(|at| results.strategies[at].points[0].churn.unwrap());
    assert!(offset.missed > 0 && keyset.writes > 0, "{offset:?} {keyset:?}");
    assert_eq!((keyset.missed + keyset.repeated, cursor.missed + cursor.repeated, results.status()), (0, 0, 1));
    says(results.verdict.sentences.join(" "), &["offset missed"]);
}

fn own_data_is_swept_by_prefix_and_only_read(site: &Site) {
    site.seed("people", 9000);
    site.rows(site.by_engine("SELECT 1", "ANALYZE people", "ANALYZE TABLE people"));
    let before = site.table("people");
    let results = measure(
        site,
        "--db DB --query 'SELECT id, email FROM people WHERE id > 1000' --strategy keyset,batched-upsert --chunk 200 --rows 2k,4k,1M",
    );
    agree(&results, &["keyset", "batched-upsert"]);
    assert_eq!(results.strategies[0].points.iter().map(|point| point.rows).collect::<Vec<_>>(), [2000, 4000, 8000]);
    assert_eq!(results.strategies[0].growth[&Metric::DbWork], Growth::Linear);

    let grouped = measure(
        site,
        "--db DB --query 'SELECT id % 7 AS day, count(*) AS n FROM people GROUP BY 1' --strategy cursor --rows 2,4",
    );
    assert_eq!(
        (
            grouped.strategies[0].points.len(),
            grouped.strategies[0].points[0].rows,
            grouped.strategies[0].growth[&Metric::Rss]
        ),
        (1, 7, Growth::Unclear)
    );
    let changing = format!(
        "compare --db DB --query 'SELECT id, {} AS luck FROM people' --strategy cursor --rows 100",
        site.by_engine("random()", "random()", "RAND()")
    );
    says(site.run(&changing, 3), &["the source changed"]);
    says(site.run("compare --db DB --table people --churn", 2), &["only ever read"]);
    says(site.run("compare import --db DB --table people", 2), &["only ever read"]);
    assert!(site.table("people") == before);
}

fn latency_is_real(site: &Site) {
    let results = measure(site, "SERVER --strategy keyset --rows 1k --chunk 20 --latency 10ms");
    assert!((50.0..70.0).contains(&last(&results, "keyset", Metric::RoundTrips)));
    // Only a floor: a busy machine can make it longer, and never shorter.
    assert!(last(&results, "keyset", Metric::Time) >= 0.5);
}

fn a_timeout_cancels_the_statement(site: &Site) {
    // The parent's own reading of the source comes first and is quick. Once it has been made, the same query sleeps.
    site.sql("CREATE TABLE pause (seconds INT); INSERT INTO pause VALUES (0)");
    let sleep = site.by_engine("", "pg_sleep(seconds)::text", "SLEEP(seconds)");
    let mut compare = site.command(&format!("check --db DB --query 'SELECT 1 AS id, {sleep} AS slept FROM pause LIMIT 1' --strategy cursor --timeout 2s --repeats 1000 --budget 1GiB"));
    let mut compare = compare.stdout(std::process::Stdio::null()).spawn().unwrap();
    wait_until(|| {
        site.path("tmp").read_dir().unwrap().flatten().any(|folder| folder.path().join("trial.request").exists())
    });
    site.sql("UPDATE pause SET seconds = 300");
    compare.wait().unwrap();
    assert_eq!(site.results().strategies[0].outcome(), Outcome::Timeout);
    let sleeping = site.by_engine(
        "",
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'",
        "SELECT count(*) FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User sleep'",
    );
    wait_until(|| site.rows(sleeping) == ["0"]);
}
