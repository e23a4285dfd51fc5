//! Nothing goes on running on a user's database after a timeout or a signal.

use std::process::{Command, Stdio};

use crate::support::*;

on!(every database: every_statement_is_under_the_timeout, a_signal_cancels_the_statement);
on!(servers: a_run_that_is_killed_at_any_moment_leaves_scratch_that_is_removed);

/// A view that takes an hour to read. On SQLite it takes for ever.
fn make_slow_view(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)");
    site.sql(site.by_engine(
        "CREATE VIEW slow AS WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) AS id FROM n",
        "CREATE VIEW slow AS SELECT id FROM t WHERE pg_sleep(1200 + id) IS NOT NULL",
        "CREATE VIEW slow AS SELECT id FROM t WHERE SLEEP(1200 + id) = 0",
    ));
}

fn is_running(site: &Site) -> bool {
    let sleeping = site.by_engine(
        "SELECT 1 WHERE 0",
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'",
        "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User sleep'",
    );
    !site.rows(sleeping).is_empty()
}

fn every_statement_is_under_the_timeout(site: &Site) {
    make_slow_view(site);
    for command in
        ["compare --db DB --query 'SELECT id FROM slow'", "compare --db DB --table slow", "init --db DB --table slow"]
    {
        says(site.run(&format!("{command} --timeout 300ms"), 3), &["timeout of 300 ms"]);
        wait_until(|| !is_running(site));
    }
}

fn a_signal_cancels_the_statement(site: &Site) {
    make_slow_view(site);
    for command in ["compare --db DB --table slow --timeout 1h", "export --db DB --table slow --out out.csv"] {
        let mut child = site.command(command).stderr(Stdio::null()).spawn().unwrap();
        let has_started = || {
            let stat = std::fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap();
            stat.split(' ').nth(13).unwrap().parse::<u32>().unwrap() > 30
        };
        wait_until(|| if site.engine == Engine::Sqlite { has_started() } else { is_running(site) });
        Command::new("kill").args(["-TERM", &child.id().to_string()]).status().unwrap();
        wait_until(|| child.try_wait().unwrap().is_some());
        wait_until(|| !is_running(site));
        assert!(!child.wait().unwrap().success() && !site.path("out.csv").exists());
    }
}

fn a_run_that_is_killed_at_any_moment_leaves_scratch_that_is_removed(site: &Site) {
    site.write("names", "echo \"${1##*/}\" > name; exit 1");
    site.run("compare SERVER --rows 10 --setup 'sh names {db}'", 3);
    // The first thing that a run does with a scratch database, and all that it may have done when it is killed.
    let name = site.read("name");
    site.sql(&format!("CREATE DATABASE {}", name.trim()));
    site.run("compare SERVER --strategy cursor --rows 10 --repeats 1", 0);
    let databases = site.by_engine(
        "",
        "SELECT datname FROM pg_database",
        "SELECT CAST(schema_name AS CHAR) FROM information_schema.schemata",
    );
    wait_until(|| !site.rows(databases).contains(&name.trim().to_owned()));
}
