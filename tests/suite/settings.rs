//! Servers whose settings are not the usual ones.

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rowgauge::{Db, ExportStrategy, Mode, Selection};

use crate::support::*;

on!([postgres]:
    money_is_read_alike_in_every_locale,
    values_survive_a_database_with_other_spellings,
    a_slow_statement_outlasts_every_timeout_of_the_server,
    a_slow_reader_outlasts_every_timeout_of_the_server,
    scratch_outlasts_a_timeout_on_idle_sessions,
    scratch_is_removed_after_a_long_wait,
);
on!([mysql]: a_cut_result_is_never_exported, a_long_group_concat_is_exported_whole);

/// A database on the spare server, whose global settings are changed until it is dropped.
struct Unusual {
    site: Site,
    restore: String,
    _alone: MutexGuard<'static, ()>,
}

impl Unusual {
    /// Settings that this server lacks are passed over.
    fn mysql(tables: &str, settings: &[(&str, &str)]) -> Unusual {
        static SPARE: Mutex<()> = Mutex::new(());
        let _alone = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
        let site = Site::on(Engine::Mysql, "ROWGAUGE_TEST_MYSQL_SPARE");
        site.sql(tables);
        // Asked before any is changed, since a setting may break the question.
        let exists = |name| !site.rows(&format!("SHOW GLOBAL VARIABLES LIKE '{name}'")).is_empty();
        let known: Vec<_> = settings.iter().filter(|(name, _)| exists(name)).collect();
        let restore = known.iter().map(|(name, _)| format!("SET GLOBAL {name} = DEFAULT; ")).collect::<String>();
        let unusual = Unusual { site, restore: restore + "DO 0", _alone };
        known.iter().for_each(|(name, value)| unusual.site.sql(&format!("SET GLOBAL {name} = {value}")));
        unusual
    }
}

impl Drop for Unusual {
    fn drop(&mut self) {
        self.site.sql(&self.restore);
    }
}

fn numbers(rows: u32) -> String {
    let values: Vec<_> = (1..=rows).map(|id| format!("({id}, 'a')")).collect();
    format!("CREATE TABLE t (id INT PRIMARY KEY, v CHAR(3)); INSERT INTO t VALUES {}", values.join(","))
}

#[test]
#[ignore = "needs MariaDB: run scripts/test"]
fn mysql_exports_more_rows_than_its_select_limit() {
    let Unusual { site, .. } = &Unusual::mysql(&numbers(900), &[("sql_select_limit", "100")]);
    assert_eq!(site.table("t").lines().skip(1).count(), 900);
}

fn a_long_group_concat_is_exported_whole(site: &Site) {
    site.sql(&numbers(900));
    let joined = "SELECT GROUP_CONCAT(REPEAT(v, 2000) SEPARATOR '') AS v FROM t";
    assert_eq!(text(site.export(Selection::query(joined))).unwrap().matches('a').count(), 1_800_000);
}

#[test]
#[ignore = "needs MariaDB: run scripts/test"]
fn mysql_limits_on_a_result_are_lifted() {
    let limits = [
        ("sql_select_limit", "100"),
        ("max_join_size", "10"),
        ("group_concat_max_len", "8"),
        ("sql_mode", "'PAD_CHAR_TO_FULL_LENGTH'"),
        ("max_statement_time", "0.05"),
        ("max_execution_time", "50"),
    ];
    let Unusual { site, .. } = &Unusual::mysql(&numbers(900), &limits);
    let whole: String = (1..=900).map(|id| format!("{id},a\n")).collect();
    site.exports_as(Selection::table("t"), 500, &format!("id,v\n{whole}"));
    let joined = "SELECT LENGTH(GROUP_CONCAT(REPEAT(v, 2000) SEPARATOR '')) AS n, SLEEP(0.2) AS cut FROM t";
    assert_eq!(text(site.export(Selection::query(joined))).unwrap(), "n,cut\n1800000,0\n");
}

fn a_cut_result_is_never_exported(site: &Site) {
    site.write("out.csv", "older");
    let too_large = "SELECT REPEAT('a', @@max_allowed_packet + 1) AS v";
    let endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) SELECT i FROM n";
    for query in [too_large, endless] {
        for strategy in [ExportStrategy::Cursor, ExportStrategy::Buffered] {
            let failure = site.export(Selection::query(query)).strategy(strategy).to_file(site.path("out.csv"));
            let message = failure.unwrap_err().to_string().to_lowercase();
            assert!(message.contains("max_allowed_packet") || message.contains("recursi"), "{message}");
            assert_eq!(site.read("out.csv"), "older");
        }
    }
}

#[test]
#[ignore = "needs MariaDB: run scripts/test"]
fn mysql_cannot_be_told_to_hide_a_changed_value() {
    let tables = "CREATE TABLE parents (id INT PRIMARY KEY);
        CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(3), n INT CHECK (n > 0), p INT, FOREIGN KEY (p) REFERENCES parents (id))";
    let lax = [
        ("max_error_count", "0"),
        ("sql_notes", "0"),
        ("note_verbosity", "''"),
        ("sql_mode", "''"),
        ("foreign_key_checks", "0"),
        ("check_constraint_checks", "0"),
    ];
    let Unusual { site, .. } = &Unusual::mysql(tables, &lax);
    for row in ["2,abcdef,1,", "2,abc  ,1,", "2,a,0,", "2,a,1,7"] {
        refused(site.import(format!("id,v,n,p\n1,a,1,\n{row}\n"), "t", Mode::Insert, 100), &["line 3"]);
        assert_eq!(site.rows("SELECT count(*) FROM t"), ["0"], "{row}");
    }
}

#[test]
#[ignore = "needs MariaDB: run scripts/test"]
fn mysql_is_written_and_measured_in_oracle_mode() {
    // Only MariaDB has that mode.
    let Unusual { site, .. } =
        &Unusual::mysql(&numbers(1), &[("sql_mode", "IF(VERSION() LIKE '%Maria%', 'ORACLE', 'ANSI')")]);
    for (mode, value) in [(Mode::Insert, "b"), (Mode::Upsert, "c"), (Mode::Update, "d")] {
        site.import(format!("id,v\n2,{value}\n3,\"\"\n"), "t", mode, 100).unwrap();
        site.exports_as(Selection::table("t"), 2, &format!("id,v\n1,a\n2,{value}\n3,\"\"\n"));
    }
    site.run(&format!("compare --db {} --strategy cursor --rows 10 --repeats 1", site.url), 0);
}

#[test]
#[ignore = "needs MariaDB: run scripts/test"]
fn mysql_commits_what_is_written_whatever_its_defaults() {
    let defaults = [("autocommit", "0"), ("completion_type", "'CHAIN'"), ("sql_safe_updates", "1")];
    let Unusual { site, .. } = &Unusual::mysql(&numbers(2), &defaults);
    let db = Db::open(&site.url).unwrap();
    let mut writer = rowgauge::TableWriter::new(&db, "t", Mode::Update).unwrap();
    let rows = rowgauge::Source::open(&db, &Selection::table("t")).unwrap();
    rowgauge::Transfer::from(rowgauge::FetchAll::new(&db, &rows)).to(&mut writer).unwrap();
    db.execute("UPDATE t SET v = 'b'", &[]).unwrap();
    drop((writer, db));
    assert_eq!(site.rows("SELECT DISTINCT v FROM t"), ["b"]);
}

#[test]
#[ignore = "needs MariaDB: run scripts/test"]
fn mysql_may_insist_on_primary_keys() {
    for setting in ["sql_require_primary_key", "sql_generate_invisible_primary_key", "innodb_force_primary_key"] {
        let Unusual { site, .. } = &Unusual::mysql("DO 0", &[(setting, "1")]);
        site.run("compare SERVER --strategy cursor,batched-upsert --rows 100 --repeats 1", 0);
        site.run("compare update SERVER --strategy batched-update --rows 100 --repeats 1", 0);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test"]
fn postgres_may_be_a_latin_1_cluster() {
    let site = Site::on(Engine::Postgres, "ROWGAUGE_TEST_POSTGRES_LATIN1");
    site.run("compare import SERVER --dataset orders --strategy bulk-load --rows 300 --repeats 1", 0);
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)");
    site.import("id,v\n1,Zoë\n", "t", Mode::Insert, 10).unwrap();
    assert_eq!(site.table("t"), "id,v\n1,Zoë\n");
    refused(site.import("id,v\n2,東京\n", "t", Mode::Insert, 10), &["line 2", "LATIN1"]);
}

fn set_for_database(site: &Site, settings: &[&str]) {
    settings.iter().for_each(|setting| site.sql(&format!("ALTER DATABASE {} SET {setting}", site.database())));
}

fn money_is_read_alike_in_every_locale(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, price MONEY)");
    set_for_database(site, &["lc_monetary = 'de_DE.UTF-8'"]);
    site.import("id,price\n1,12.34\n", "t", Mode::Insert, 10).unwrap();
    assert_eq!(site.rows("SELECT price::numeric FROM t"), ["12.34"]);
    site.import(site.table("t"), "t", Mode::Upsert, 10).unwrap();
    assert_eq!(site.rows("SELECT price::numeric FROM t"), ["12.34"]);
}

fn values_survive_a_database_with_other_spellings(site: &Site) {
    site.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, day DATE, at TIMESTAMPTZ, span INTERVAL, words TEXT[], b BYTEA, f FLOAT8)",
    );
    set_for_database(
        site,
        &[
            "DateStyle = 'German, DMY'",
            "TimeZone = 'Asia/Tokyo'",
            "IntervalStyle = sql_standard",
            "array_nulls = off",
            "bytea_output = escape",
            "extra_float_digits = -5",
            "exit_on_error = on",
            "default_transaction_isolation = serializable",
        ],
    );
    let csv = "id,day,at,span,words,b,f\n1,2024-03-04,2024-03-04 05:06:07+00,-1 days +02:00:00,\"{a,NULL}\",\\x00ff,0.1234567890123\n";
    site.import(csv, "t", Mode::Insert, 10).unwrap();
    assert_eq!(site.rows("SELECT words[2] IS NULL FROM t"), ["t"]);
    site.exports_as(Selection::table("t"), 10, csv);
    refused(site.import("id\n2\n1\n", "t", Mode::Insert, 10), &["line 3", "duplicate"]);
}

struct SlowReader(Vec<u8>);

impl Write for SlowReader {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        std::thread::sleep(Duration::from_millis(400));
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn timeouts(site: &Site) -> Vec<String> {
    let names =
        "'statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout', 'idle_session_timeout'";
    site.rows(&format!("SELECT name || ' = 300' FROM pg_settings WHERE name IN ({names})"))
}

fn a_slow_statement_outlasts_every_timeout_of_the_server(site: &Site) {
    set_for_database(site, &timeouts(site).iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(text(site.export(Selection::query("SELECT pg_sleep(0.5)::text AS v"))).unwrap(), "v\n\"\"\n");
}

fn a_slow_reader_outlasts_every_timeout_of_the_server(site: &Site) {
    site.sql("CREATE TABLE t AS SELECT id, repeat('x', 200) AS v FROM generate_series(1, 1000) id; ALTER TABLE t ADD PRIMARY KEY (id)");
    set_for_database(site, &timeouts(site).iter().map(String::as_str).collect::<Vec<_>>());
    let pages = site.export(Selection::table("t")).strategy(ExportStrategy::Keyset).chunk(100);
    assert_eq!(pages.to_writer(SlowReader(Vec::new())).unwrap().rows, 1000);
}

fn scratch_outlasts_a_timeout_on_idle_sessions(site: &Site) {
    set_for_database(site, &timeouts(site).iter().map(String::as_str).collect::<Vec<_>>());
    site.write(
        "waits",
        "echo \"${1##*/}\" >> names; sleep 0.5; ROWGAUGE_DB= exec \"$2\" export --db \"$1\" --table people --out -",
    );
    site.run(&format!("compare SERVER --rows 10 --repeats 1 --command 'sh waits {{db}} {ROWGAUGE}'"), 0);
    let databases = site.rows("SELECT datname FROM pg_database");
    assert!(site.read("names").lines().all(|name| !databases.iter().any(|database| database == name)));
}

fn scratch_is_removed_after_a_long_wait(site: &Site) {
    let idle: Vec<_> = timeouts(site).into_iter().filter(|timeout| timeout.starts_with("idle")).collect();
    set_for_database(site, &idle.iter().map(String::as_str).collect::<Vec<_>>());
    site.write("waits", "echo \"${1##*/}\" > name; sleep 1; exit 1");
    site.run("compare SERVER --rows 10 --setup 'sh waits {db}'", 3);
    let name = site.read("name").trim().to_owned();
    assert!(!site.rows("SELECT datname FROM pg_database").contains(&name), "{name} was left behind");
}
