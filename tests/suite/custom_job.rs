//! The user's own job, unchanged, on grown copies of its database.

use std::net::TcpListener;

use rowgauge::{Harness, Job, Metric, Outcome};

use crate::support::{Site, says};

const QUICK: &str = "--rows 200,400 --repeats 1";

on!(every database:
    a_job_that_writes_leaves_its_own_database_alone_and_starts_afresh_each_time,
    strategies_must_leave_what_the_first_leaves,
    a_time_must_be_written_in_the_same_rows,
    verify_takes_a_column_that_the_job_adds,
    a_job_that_matches_no_row_never_passes,
    it_is_told_of_its_database_in_every_usual_form,
);

fn a_job_that_writes_leaves_its_own_database_alone_and_starts_afresh_each_time(site: &Site) {
    site.fill_shop();
    let (rows, file) = (site.table("orders"), std::fs::read(&site.url).ok());
    // A second run on the same copy could not add the column again.
    site.run_on_shop("compare --rows 200 --repeats 2 -- php shop.php add-column 1", 0);
    assert_eq!((site.table("orders"), std::fs::read(&site.url).ok()), (rows, file));
    assert_eq!((site.results().job.as_str(), site.scratch_files()), ("custom", 0));
}

fn strategies_must_leave_what_the_first_leaves(site: &Site) {
    site.fill_shop();
    let commands = "--command 'old=php shop.php stamp 1' --command 'same=php shop.php stamp 1' \
                    --command 'other=php shop.php stamp 2' --command 'silent=php shop.php chunked-update 1'";
    let printed = site.run_on_shop(&format!("compare custom --rows 200 --repeats 1 {commands}"), 1);
    let results = site.results();
    let outcomes: Vec<_> = results.strategies.iter().map(|strategy| strategy.outcome()).collect();
    assert_eq!(outcomes, [Outcome::Ok, Outcome::Ok, Outcome::WrongOutput, Outcome::WrongOutput]);
    assert_eq!(results.strategies[1].left_out, ["word 3 of line 1 of the output", "orders.note"]);
    says(printed, &["it left other values in orders", "They differ in: total", "its output has 0 lines"]);
}

fn a_time_must_be_written_in_the_same_rows(site: &Site) {
    site.fill_shop();
    site.sql("UPDATE orders SET note = '2020-01-01 00:00:00' WHERE total < 20");
    let commands =
        [("old", "total<40"), ("same", "40>total"), ("fewer", "total<20"), ("not_again", "total BETWEEN 20 AND 39")]
            .map(|(name, rows)| format!("--command '{name}=php shop.php stamp-where \"{rows}\"'"));
    let printed = site.run_on_shop(&format!("compare custom --rows 200 --repeats 1 {}", commands.join(" ")), 1);
    let outcomes: Vec<_> = site.results().strategies.iter().map(|strategy| strategy.outcome()).collect();
    assert_eq!(outcomes, [Outcome::Ok, Outcome::Ok, Outcome::WrongOutput, Outcome::WrongOutput]);
    says(printed, &["it set orders.note in other rows"]);
}

fn verify_takes_a_column_that_the_job_adds(site: &Site) {
    site.fill_shop();
    let verified = |column: &str, job: &str| {
        format!("compare {QUICK} --verify 'SELECT id FROM orders WHERE {column} IS NULL' -- php shop.php {job}")
    };
    site.run_on_shop(&verified("tax", "add-column 1"), 0);
    says(site.run_on_shop(&verified("tax", "add-column NULL"), 1), &["still returns rows"]);
    says(site.run_on_shop(&verified("taxx", "add-column 1"), 1), &["taxx"]);
}

fn a_job_that_matches_no_row_never_passes(site: &Site) {
    site.fill_shop();
    let printed =
        site.run_on_shop("check --rows 200,400,800 --repeats 1 --deny query-per-row -- php shop.php no-match", 3);
    says(printed, &["shown nothing", "handled no rows"]);
    assert!(!site.read("reports/latest/results.json").contains("WHERE note = 'a secret'"));
}

fn it_is_told_of_its_database_in_every_usual_form(site: &Site) {
    site.fill_shop();
    let job = "sh -c 'echo \"$0 $DATABASE_URL\" > told; php shop.php joined' '{db_user}@{db_host}:{db_port}/{db_name} {db_jdbc}'";
    site.run(&format!("compare --grow DB --table orders --rows 200 --repeats 1 -- {job}"), 0);
    let expected: &[&str] = site.by_engine(
        &[" jdbc:sqlite:/", " sqlite:////"],
        &["rowgauge@127.0.0.1:", "/rowgauge_scratch_", " jdbc:postgresql://127.0.0.1:", " postgresql://rowgauge"],
        &["rowgauge@127.0.0.1:", "/rowgauge_scratch_", " jdbc:mysql://127.0.0.1:", " mysql://rowgauge"],
    );
    says(site.read("told"), expected);
}

#[test]
fn the_work_on_sqlite_is_that_of_the_statements() {
    let site = Site::sqlite();
    site.fill_shop();
    site.run_on_shop("compare --rows 200 --repeats 1 -- php shop.php joined", 0);
    let results = site.results();
    let point = &results.strategies[0].points[0];
    let steps: u64 = point.sql.as_ref().unwrap().statements.values().filter_map(|usage| usage.examined).sum();
    assert_eq!(point.metrics[&Metric::DbWork], steps as f64);
}

#[test]
fn an_export_of_a_query_that_matches_no_row_never_passes() {
    let line = "check --dataset people --query \"SELECT * FROM people WHERE name = 'nobody'\" --strategy cursor \
                --rows 1k,2k,4k --repeats 1 --expect statements=flat";
    says(Site::sqlite().run(line, 3), &["shown nothing"]);
}

#[test]
fn a_job_reaches_only_the_routes_that_are_opened() {
    let (site, mail_server) = (Site::sqlite(), TcpListener::bind("127.0.0.1:0").unwrap());
    site.fill_shop();
    mail_server.set_nonblocking(true).unwrap();
    let port = mail_server.local_addr().unwrap().port();
    let printed = site.run_on_shop(&format!("compare {QUICK} -- php shop.php mail {port}"), 3);
    says(printed, &["--reach", &port.to_string()]);
    assert!(mail_server.accept().is_err());
    site.run_on_shop(&format!("compare {QUICK} --reach 127.0.0.1:{port} -- php shop.php mail {port}"), 0);
    assert!(mail_server.accept().is_ok());
}

#[test]
fn without_the_fence_a_command_must_take_the_database() {
    let site = Site::sqlite();
    site.fill_shop();
    says(site.run_on_shop("compare --unfenced -- php shop.php one-update", 2), &["{db}"]);
    site.run(&format!("compare --grow DB {QUICK} --unfenced -- SETTINGS=sqlite:///{{db}} php shop.php joined"), 0);
}

#[test]
fn an_error_that_quotes_a_row_goes_to_the_terminal_alone() {
    let site = Site::sqlite();
    site.fill_shop();
    says(
        site.run_on_shop(&format!("compare {QUICK} -- php shop.php crash"), 3),
        &["cannot write to buyer1@shop.example"],
    );
    assert!(
        !["results.json", "index.html"]
            .iter()
            .any(|name| site.read(&format!("reports/latest/{name}")).contains("buyer1@"))
    );
}

#[test]
fn what_cannot_run_as_a_custom_job_is_refused() {
    let site = Site::sqlite();
    site.fill_shop();
    for (line, reason) in [
        ("compare custom", "give its command after --"),
        ("compare --db DB --table orders -- php shop.php joined", "--grow"),
        ("compare --reach localhost:1", "holds only a custom job"),
        ("check --deny slow -- php shop.php joined", "query-per-row"),
        ("profile", "one command"),
    ] {
        says(site.run(line, 2), &[reason]);
    }
}

#[test]
fn functions_are_held_against_the_first() {
    let add = |amount: u8| {
        move |task: &rowgauge::Task| -> rowgauge::AnyResult {
            Ok(task.open()?.execute(&format!("UPDATE people SET id = -id - {amount}"), &[]).map(drop)?)
        }
    };
    let harness =
        Harness::new().job(Job::Custom).function("first", add(0)).function("same", add(0)).function("other", add(1));
    let results = harness.rows([100]).repeats(1).compare().unwrap();
    let outcomes: Vec<_> = results.strategies.iter().map(|strategy| strategy.outcome()).collect();
    assert_eq!(outcomes, [Outcome::Ok, Outcome::Ok, Outcome::WrongOutput]);
}
