//! `compare update --set` on the user's own table.

use std::io::Write;
use std::process::{Command, Stdio};

use rowgauge::{Outcome, Results};

use crate::support::*;

on!(every database: strategies_agree_on_any_key, offset_is_wrong_where_the_update_ends_the_condition, the_printed_statements_do_the_update,
    what_cannot_work_is_refused_before_the_sweep, a_clock_or_chance_is_not_a_wrong_result, a_script_copes_with_an_awkward_key);
on!([sqlite]: a_command_is_held_to_the_single_statement, an_upsert_is_left_out_where_a_trigger_would_tell, the_pick_keeps_to_the_wait);
on!([postgres]: the_pages_that_a_walk_meets_are_counted);

const TABLES: [&str; 3] = ["by_id", "by_uuid", "by_pair"];
const SET: &str = "--set 'qty = qty + 1, note = (SELECT name FROM kinds WHERE kinds.id = kind)'";

/// 60 rows under each kind of key. Two in three lack a note.
fn fill(site: &Site) {
    let uuid = site.by_engine("TEXT", "UUID", "CHAR(36)");
    let rest = "kind INT NOT NULL, qty INT NOT NULL, note VARCHAR(40)";
    site.sql(&format!(
        "CREATE TABLE kinds (id INT PRIMARY KEY, name VARCHAR(20)); INSERT INTO kinds VALUES (0, 'a?'), (1, 'b''s');
CREATE TABLE by_id (id INTEGER PRIMARY KEY, {rest}); CREATE TABLE by_uuid (id {uuid} PRIMARY KEY, {rest});
CREATE TABLE by_pair (shop VARCHAR(9), id INT, {rest}, PRIMARY KEY (shop, id))"
    ));
    let keys: [fn(u64) -> String; 3] = [
        |row| (3 * row).to_string(),
        |row| format!("'{:08x}-0000-4000-8000-{row:012x}'", row.wrapping_mul(2_654_435_761) as u32),
        |row| format!("'shop {}', {row}", row % 7),
    ];
    for (table, key) in TABLES.iter().zip(keys) {
        let row = |row| format!("({}, {}, {row}, {})", key(row), row % 2, if row % 3 == 0 { "'set'" } else { "NULL" });
        site.sql(&format!("INSERT INTO {table} VALUES {}", (1..=60).map(row).collect::<Vec<_>>().join(", ")));
    }
}

#[track_caller]
fn compare(site: &Site, table: &str, options: &str, status: i32) -> (Results, String) {
    let printed =
        site.run(&format!("compare update --grow DB --keep kinds --table {table} --repeats 1 {options}"), status);
    (site.results(), printed)
}

fn not_right(results: &Results) -> Vec<(&str, Outcome)> {
    let all = results.strategies.iter().map(|strategy| (strategy.name.as_str(), strategy.outcome()));
    all.filter(|(_, outcome)| *outcome != Outcome::Ok).collect()
}

fn strategies_agree_on_any_key(site: &Site) {
    fill(site);
    let before = site.table("by_pair");
    for table in &TABLES[1..] {
        let (results, _) =
            compare(site, table, &format!("{SET} --where 'kind = 1 OR qty < 0' --rows 200 --chunk 23 --workers 2"), 0);
        assert_eq!((results.strategies.len(), not_right(&results)), (9, vec![]));
        let digests: Vec<_> =
            results.strategies.iter().map(|strategy| strategy.points[0].digest.clone().unwrap()).collect();
        assert!(digests.iter().all(|digest| *digest == digests[0]));
    }
    assert_eq!((site.table("by_pair"), site.scratch_files()), (before, 0));
}

/// One chunk would hold all of these rows, and hide the fault.
fn offset_is_wrong_where_the_update_ends_the_condition(site: &Site) {
    fill(site);
    let options = format!("{SET} --where 'note IS NULL' --rows 200 --strategy offset,batched-update");
    let (results, printed) = compare(site, "by_id", &options, 1);
    assert_eq!(not_right(&results), [("offset", Outcome::WrongOutput)]);
    says(printed, &["in chunks of", "They differ in: qty, note"]);
}

fn run_script(site: &Site, script: &str) {
    let Some((once, round)) = script.split_once("-- Then again").filter(|_| site.engine == Engine::Sqlite) else {
        let url = url::Url::parse(&site.url).ok();
        let mut client = Command::new(site.by_engine("sqlite3", "psql", "mysql"));
        match url.filter(|_| site.engine == Engine::Mysql) {
            Some(url) => client
                .args([
                    "--no-defaults",
                    "--protocol=tcp",
                    "-h",
                    url.host_str().unwrap(),
                    "-u",
                    url.username(),
                    site.database(),
                ])
                .arg(format!("--port={}", url.port().unwrap()))
                .env("MYSQL_PWD", url.password().unwrap()),
            None => client.args(site.by_engine(&["-bail"][..], &["-X", "-v", "ON_ERROR_STOP=1"], &[])).arg(&site.url),
        };
        let mut client = client.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        client.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
        printed(client.wait_with_output().unwrap(), 0);
        return;
    };
    let db = rusqlite::Connection::open(&site.url).unwrap();
    let (round, is_more) = round.split_once('\n').unwrap().1.trim_end().rsplit_once('\n').unwrap();
    db.execute_batch(once).unwrap();
    while db.execute_batch(round).and_then(|()| db.query_row(is_more, [], |row| row.get(0))).unwrap() {}
}

fn the_printed_statements_do_the_update(site: &Site) {
    fill(site);
    for (table, strategy) in TABLES.iter().zip(["batched-update", "batched-upsert", "batched-update"]) {
        let rows = format!("SELECT id, qty, note FROM {table} ORDER BY id");
        let expected = site.rows(&format!(
            "SELECT id, qty + CASE WHEN note IS NULL THEN 1 ELSE 0 END, COALESCE(note, (SELECT name FROM kinds WHERE kinds.id = kind)) FROM {table} ORDER BY id"
        ));
        // Only a budget that a run has met makes a pick of one size.
        let options = format!(
            "{SET} --where 'note IS NULL' --strategy {strategy} --chunk 7 --rows 60,120,240 --forecast 240 --budget 1GiB --max-wait 1h"
        );
        let (results, printed) = compare(site, table, &options, 0);
        let script = printed.split_once(&format!("-- {strategy}, for ")).unwrap().1.split_once('\n').unwrap().1;
        let script = script.split_once("Growing ").unwrap().0;
        assert_eq!(Some(script), results.script());
        run_script(site, script);
        assert_eq!(site.rows(&rows), expected, "{script}");
    }
}

/// On SQLite the key may hold NULLs, on PostgreSQL a column has the name of a block's variable, and on MySQL the key passes 2^63.
fn a_script_copes_with_an_awkward_key(site: &Site) {
    let (key, start) = site.by_engine(("TEXT", 0), ("BIGINT", 0), ("BIGINT UNSIGNED", 18_446_744_073_709_000_000u64));
    let rows: Vec<_> = (1..=120).map(|row| format!("({}, 0)", start + row)).collect();
    site.sql(&format!(
        "CREATE TABLE kinds (id INT); CREATE TABLE t (k {key} PRIMARY KEY, found INT); INSERT INTO t VALUES {}",
        rows.join(", ")
    ));
    let options = "--strategy batched-update --chunk 7 --rows 30,60,120 --forecast 120 --budget 1GiB --max-wait 1h";
    let (results, _) = compare(site, "t", &format!("--set 'found = found + 1' {options}"), 0);
    site.sql(site.by_engine("INSERT INTO t VALUES (NULL, 0)", "SELECT 1", "DO 1"));
    run_script(site, results.script().unwrap());
    assert_eq!(site.rows("SELECT DISTINCT found FROM t"), ["1"]);
}

fn what_cannot_work_is_refused_before_the_sweep(site: &Site) {
    fill(site);
    site.sql("CREATE TABLE heap (a INT, b INT); INSERT INTO heap VALUES (1, 2), (2, 2)");
    let mut cases = vec![
        ("by_id --set 'qty = qty +'", "the database refuses the update"),
        ("by_id --set 'qty = 1' --where 'nothing = 1'", "the database refuses the update"),
        ("by_id --set 'qty = NULL'", "the database refuses the update"),
        ("by_id --set 'amount = 1'", "amount"),
        ("by_id --set 'qty + 1'", "COLUMN = EXPRESSION"),
        ("by_id --set 'qty = 1' --set 'QTY = 2'", "two values"),
        ("by_id --set 'qty = 1 WHERE id = 3'", "belongs in --where"),
        ("by_id --set 'qty = 1; DROP TABLE kinds'", "more than one statement"),
        ("by_id --set 'qty = 1' --where 'id = 3) OR (1 = 1'", "bracket"),
        ("by_id --set 'qty = 1' --where 'qty < 0'", "changes none"),
        ("by_pair --set 'id = id + 1'", "part of the key"),
        ("by_id --where 'qty = 1'", "add --set"),
    ];
    site.sql("CREATE TABLE loose (a INT UNIQUE, b INT); INSERT INTO loose VALUES (1, 2), (2, 2)");
    cases.extend((site.engine != Engine::Sqlite).then_some(("loose --set 'b = 1'", "may hold NULLs")));
    cases.extend((site.engine != Engine::Sqlite).then_some(("heap --set 'b = 1'", "no key that a backfill can walk")));
    for (options, reason) in cases {
        let printed = site.run(&format!("compare update --grow DB --keep kinds --rows 100 --table {options}"), 2);
        says(&printed, &[reason]);
        assert!(!printed.contains("Measured"), "{printed}");
    }
}

fn a_clock_or_chance_is_not_a_wrong_result(site: &Site) {
    fill(site);
    let luck = site.by_engine("hex(randomblob(8))", "md5(random()::text)", "MD5(RAND())");
    let options = format!(
        "--set 'note = {luck} -- any' --where 'note IS NULL;' --rows 200 --strategy batched-update,set-based,offset"
    );
    let (results, printed) = compare(site, "by_id", &options, 1);
    assert_eq!(not_right(&results), [("offset", Outcome::WrongOutput)]);
    says(printed, &["not compared", "the values of note"]);
}

fn a_command_is_held_to_the_single_statement(site: &Site) {
    fill(site);
    let command =
        |name: &str, sql: &str| format!("--command '{name}=sqlite3 {{db}} \"UPDATE by_id SET qty = qty + 1{sql}\"'");
    let commands =
        [command("right", ""), command("partial", " WHERE id > 3"), command("careless", "; DELETE FROM kinds")];
    let (results, _) = compare(site, "by_id", &format!("--set 'qty = qty + 1' --rows 200 {}", commands.join(" ")), 1);
    assert_eq!(not_right(&results), [("partial", Outcome::WrongOutput), ("careless", Outcome::WrongOutput)]);
    assert!(results.strategy("batched-update").is_some());

    let chance = "--set 'qty = random()' --where 'kind = 1' --rows 200 --strategy set-based";
    let (results, _) = compare(site, "by_id", &format!("{chance} {}", command("everywhere", "")), 1);
    assert_eq!(not_right(&results), [("everywhere", Outcome::WrongOutput)]);
}

fn an_upsert_is_left_out_where_a_trigger_would_tell(site: &Site) {
    fill(site);
    site.sql("CREATE TABLE welcomed (id INT)");
    let trigger = "CREATE TRIGGER welcome BEFORE INSERT ON by_id BEGIN INSERT INTO welcomed VALUES (new.id); END";
    rowgauge::Db::open(&site.url).unwrap().execute(trigger, &[]).unwrap();
    let (results, printed) = compare(site, "by_id", "--set 'qty = 0' --rows 200", 0);
    assert_eq!(not_right(&results), [("batched-upsert", Outcome::NotRun)]);
    says(printed, &["has triggers"]);
}

/// The single statement's lock grows with the rows, so at this size it lasts for days on any machine.
fn the_pick_keeps_to_the_wait(site: &Site) {
    fill(site);
    let options = "--set 'qty = qty + 1' --strategy set-based,batched-update --chunk 5000 --rows 40k,160k,640k --forecast 900000M";
    let (results, printed) = compare(site, "by_id", &format!("{options} --max-wait 1min"), 0);
    assert_eq!(results.verdict.pick.as_deref(), Some("batched-update"), "{printed}");
    says(printed, &["keeps a writer's wait under 60 s", "set-based"]);
    let line = "check --grow DB --table by_id --set 'qty = 0' --strategy batched-update --chunk 500 --rows 2k,4k,8k --max-wait 1us";
    says(site.run(line, 1), &["FAILED batched-update, longest_transaction"]);
}

/// Seven shops share each page, so a walk by shop moves on far less often than one by UUID.
fn the_pages_that_a_walk_meets_are_counted(site: &Site) {
    fill(site);
    let [by_id, by_uuid, by_pair] = TABLES.map(|table| {
        let (results, _) = compare(site, table, "--set 'qty = qty + 1' --rows 10k --strategy batched-update", 0);
        results.strategies[0].scattering.map_or(0.0, |scattering| scattering.pages_per_row)
    });
    assert!(by_id == 0.0 && by_uuid > 0.9 && by_pair < 0.2, "{by_id} {by_uuid} {by_pair}");
}
