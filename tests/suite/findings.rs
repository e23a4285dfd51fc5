//! Each kind of finding on real servers, the gate on them, and what reports say of them.

use rowgauge::FindingKind::{self, *};
use rowgauge::results::Finding;

use crate::support::{Site, printed, says};

const SIZES: &str = "--rows 400,800,1600,3200 --repeats 1";
/// These sizes are too small to settle memory.
const DENY: &str = "--accept whole-result --accept leak";

on!(every database:
    a_query_for_each_row_is_found_and_a_join_is_not,
    a_missing_index_is_found_and_proved,
    paging_by_offset_is_found,
    a_growing_list_is_found_before_it_fails,
    one_long_update_is_found_and_chunks_are_not,
);
on!([postgres sqlite]: a_migration_that_locks_its_table_is_found);
on!([postgres]: an_index_build_locks_its_table_unless_it_is_concurrent, another_writer_waits_for_a_job_that_writes);

/// Asserts that the gate fails, on findings of just these kinds, and returns them in that order.
#[track_caller]
fn found<const N: usize>(site: &Site, job: &str, kinds: [FindingKind; N]) -> [Finding; N] {
    let printed = site.run_on_shop(&format!("check {SIZES} {DENY} -- php shop.php {job}"), i32::from(N > 0));
    let mut findings = site.results().strategies.swap_remove(0).findings;
    findings.retain(|finding| ![WholeResult, Leak].contains(&finding.kind));
    findings.sort_by_key(|finding| finding.kind);
    assert_eq!(findings.iter().map(|finding| finding.kind).collect::<Vec<_>>(), kinds, "{printed}");
    findings.try_into().unwrap()
}

fn a_query_for_each_row_is_found_and_a_join_is_not(site: &Site) {
    site.fill_shop();
    let [finding] = found(site, "lazy", [QueryPerRow]);
    assert_eq!(finding.statement.unwrap(), "SELECT email FROM customers WHERE id = ?");
    says(finding.cost.text, &["10M calls"]);
    found(site, "joined", []);
}

fn a_missing_index_is_found_and_proved(site: &Site) {
    site.fill_shop();
    let [finding] = found(site, "unindexed", [RepeatedScan]);
    says(finding.remedy.replace(['"', '`'], ""), &["CREATE INDEX orders_total_idx ON orders (total)", "that cut"]);
}

fn paging_by_offset_is_found(site: &Site) {
    site.fill_shop();
    let [finding] = found(site, "offset", [RepeatedScan]);
    says(finding.summary + &finding.remedy, &["OFFSET", "Page by key"]);
}

fn a_growing_list_is_found_before_it_fails(site: &Site) {
    site.fill_shop();
    let [finding] = found(site, "list", [GrowingStatement]);
    assert_eq!(finding.statement.unwrap(), "SELECT count(*) FROM orders WHERE id IN (…)");
    assert!(finding.cost.fails_at.unwrap().abs_diff(site.by_engine(32_766, 65_535, 65_535)) <= 1);
}

fn one_long_update_is_found_and_chunks_are_not(site: &Site) {
    site.fill_shop();
    let [finding] = found(site, "one-update", [LongTransaction]);
    assert_eq!(finding.statement.unwrap(), "UPDATE orders SET total = total + ?");
    found(site, "chunked-update 1", []);
}

fn a_migration_that_locks_its_table_is_found(site: &Site) {
    site.fill_shop();
    let [_, lock] = found(site, "migrate", [LongTransaction, TableLock]);
    assert_eq!(lock.table.unwrap(), "orders");
    says(lock.statement.unwrap(), &["ALTER TABLE orders ADD COLUMN"]);
    found(site, "add-column 1", []);
}

fn an_index_build_locks_its_table_unless_it_is_concurrent(site: &Site) {
    site.fill_shop();
    let [lock] = found(site, "index ''", [TableLock]);
    says(lock.summary + &lock.remedy, &["blocks the writers of orders", "CONCURRENTLY"]);
    found(site, "index CONCURRENTLY", []);
}

fn another_writer_waits_for_a_job_that_writes(site: &Site) {
    site.fill_shop();
    let job = "psql -c 'BEGIN; UPDATE orders SET total = 0; SELECT pg_sleep(0.3); COMMIT' {db}";
    says(site.run_on_shop(&format!("compare --rows 200 --repeats 1 --churn -- {job}"), 0), &["its longest wait"]);
    let churn = site.results().strategies[0].points[0].churn.unwrap();
    assert!(churn.writes > 0 && churn.longest_wait > 0.1, "{churn:?}");
}

#[test]
fn one_statement_can_be_accepted_and_every_report_leads_with_the_finding() {
    let site = Site::sqlite();
    site.fill_shop();
    let line = |accept: &str| format!("check {SIZES} {DENY} --accept 'query-per-row:{accept}' -- php shop.php lazy");
    site.run_on_shop(&line("from CUSTOMERS"), 0);
    let mut command = site.command(&line("FROM orders").replacen(' ', " --grow DB ", 1));
    let printed =
        printed(command.env("GITHUB_ACTIONS", "true").env("GITHUB_WORKSPACE", site.path("")).output().unwrap(), 1);
    says(&printed, &["1. It sends a query for each row.", "::error ", "title=rowgauge%3A query-per-row::"]);
    let screen: Vec<_> = printed.lines().take_while(|line| !line.starts_with("::")).collect();
    assert!(screen.len() <= 24 && screen.iter().all(|line| line.chars().count() <= 100), "{printed}");
    for name in ["index.html", "summary.md", "junit.xml"] {
        says(
            site.read(&format!("reports/latest/{name}")),
            &["It sends a query for each row.", "SELECT email FROM customers WHERE id = ?"],
        );
    }
    says(site.run("report reports/latest --details", 0), &["Statements of shop.php at 3.2k rows", "3.2k linear"]);
}

#[test]
fn a_baseline_names_the_statement_that_is_new() {
    let site = Site::sqlite();
    site.fill_shop();
    site.run_on_shop(&format!("check {SIZES} --save-baseline base.json -- php shop.php joined"), 0);
    let printed = site.run_on_shop("check --repeats 1 --baseline base.json -- php shop.php lazy", 1);
    says(printed, &["new, with 3.2k calls", "SELECT email FROM customers WHERE id = ?", "new query-per-row"]);
}

#[test]
fn a_profile_of_a_command_lists_its_statements() {
    let site = Site::sqlite();
    site.fill_shop();
    says(
        site.run_on_shop("profile --rows 500 -- php shop.php lazy", 0),
        &["peak RSS", "SELECT email FROM customers WHERE id = ?", " 500 "],
    );
}
