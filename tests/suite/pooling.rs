//! PgBouncer in transaction mode, with one server session for all of a database's clients.

use std::process::{Command, Stdio};

use rowgauge::{Export, ExportStrategy, Import, Mode, Selection};

use crate::support::*;

fn pooled(site: &Site) -> String {
    format!("{}/{}", setting("ROWGAUGE_TEST_PGBOUNCER").rsplit_once('/').unwrap().0, site.database())
}

/// What the next client finds on the pooled session.
fn left_behind(url: &str) -> String {
    let state = "SELECT string_agg(name || '=' || setting, ' ') FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
        UNION ALL SELECT string_agg(name, ' ') FROM pg_prepared_statements
        UNION ALL SELECT string_agg(locktype, ' ') FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
        UNION ALL SELECT string_agg(relname, ' ') FROM pg_class WHERE relnamespace = pg_my_temp_schema()";
    printed(Command::new("psql").args(["-XAt", url, "-c", state]).output().unwrap(), 0).trim().to_owned()
}

#[test]
#[ignore = "needs PgBouncer: run scripts/test"]
fn nothing_of_ours_stays_on_a_pooled_postgres_session() {
    let site = Site::new(Engine::Postgres);
    site.sql(&format!("ALTER DATABASE {} SET TimeZone = 'Asia/Tokyo'", site.database()));
    site.sql(
        "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE size AS ENUM ('s', 'm');
         CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMPTZ, mood mood); CREATE TABLE sizes (size size)",
    );
    let (url, before) = (pooled(&site), left_behind(&pooled(&site)));
    let rows: String = (1..=70_000).map(|id| format!("{id},2024-01-02 03:04:05+00,glad\n")).collect();
    let csv = format!("id,at,mood\n{rows}");
    for mode in [Mode::Insert, Mode::Upsert] {
        Import::new(&url, "t").mode(mode).from_file(site.write("in.csv", &csv)).unwrap();
        assert_eq!(left_behind(&url), before, "{mode:?}");
    }
    site.sql("ANALYZE t");
    let export = || Export::new(&url, Selection::table("t"));
    for strategy in [None, Some(ExportStrategy::Cursor), Some(ExportStrategy::Keyset)] {
        assert!(text(export().strategy(strategy)).unwrap() == csv, "{strategy:?}");
        assert_eq!(left_behind(&url), before, "{strategy:?}");
    }
    export().resume(true).to_file(site.path("out.csv")).unwrap();
    assert!(site.read("out.csv") == csv);
    assert!(text(Export::new(&url, Selection::query("SELECT mood FROM t, nowhere"))).is_err());
    site.run(&format!("compare --db {url} --table t --strategy copy,keyset --rows 100 --repeats 1"), 0);

    let db = rowgauge::Db::open(&url).unwrap();
    ["t", "sizes"].iter().for_each(|table| _ = rowgauge::Source::open(&db, &Selection::table(*table)).unwrap());
    db.execute("VACUUM t", &[]).unwrap();
    assert_eq!(left_behind(&url), before);
    assert!(rowgauge::Db::open_read_only(&url).unwrap().execute("DELETE FROM t", &[]).is_err());
}

#[test]
#[ignore = "needs PgBouncer: run scripts/test"]
fn a_signal_cancels_a_pooled_postgres_statement_and_the_pooler_lives() {
    let site = Site::new(Engine::Postgres);
    let url = pooled(&site);
    let sleeping = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    // With the check for a lost client off, only a request to cancel can end the statement.
    let query = "SELECT pg_sleep(1200)::text FROM (SELECT count(set_config(name, '0', true)) FROM pg_settings
        WHERE name = 'client_connection_check_interval') off";
    for command in ["export --out out.csv", "compare --timeout 1h"].repeat(3) {
        let mut child =
            site.command(&format!("{command} --db {url} --query")).arg(query).stderr(Stdio::null()).spawn().unwrap();
        wait_until(|| !site.rows(sleeping).is_empty());
        Command::new("kill").args(["-TERM", &child.id().to_string()]).status().unwrap();
        assert!(!child.wait().unwrap().success());
        wait_until(|| site.rows(sleeping).is_empty());
        assert_eq!(text(Export::new(&url, Selection::query("SELECT 1 AS one"))).unwrap(), "one\n1\n");
    }
}

#[test]
#[ignore = "needs PgBouncer: run scripts/test"]
fn others_can_write_to_postgres_after_a_pooled_export() {
    let site = Site::new(Engine::Postgres);
    site.sql("CREATE TABLE t (id INT PRIMARY KEY)");
    let url = pooled(&site);
    assert_eq!(text(Export::new(&url, Selection::table("t"))).unwrap(), "id\n");
    printed(Command::new("psql").args(["-X", &url, "-c", "INSERT INTO t VALUES (1)"]).output().unwrap(), 0);
    assert_eq!(site.table("t"), "id\n1\n");
}
