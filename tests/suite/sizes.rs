//! How a sweep chooses its sizes, and what it says of those that it could not reach.

use rowgauge::{Growth, Metric, Outcome};

use crate::support::*;

on!([postgres]: a_scan_of_a_small_table_is_not_called_quadratic);

const DUMP: &str = "sqlite3 {db} 'SELECT * FROM people'";

/// PostgreSQL scans a table this small for a list of 250 keys. It has no index for a list of names at any size.
fn a_scan_of_a_small_table_is_not_called_quadratic(site: &Site) {
    let columns = "{ name = 'id', type = 'uuid' }, { name = 'name', type = 'text', length = [8, 8], unique = false }";
    site.write("spec.toml", format!("[[table]]\nname = 'notes'\nkey = ['id']\ncolumns = [{columns}]"));
    let sweep = |column: &str| {
        let lists = format!(
            "SELECT format('SELECT name FROM notes WHERE {column} = ANY (%L)', array_agg({column}))
             FROM (SELECT *, row_number() OVER () / 250 AS page FROM notes) pages GROUP BY page \\gexec"
        );
        site.write("job.sql", lists);
        let printed = site.run("compare SERVER --dataset spec.toml --rows 1k,2k,4k -- psql -X {db} -f job.sql", 0);
        let job = site.results().strategies.remove(0);
        assert_eq!(printed.contains("The planner scanned"), job.planned_as_large, "{printed}");
        (
            job.growth[&Metric::DbWork],
            job.planned_as_large,
            job.findings.iter().any(|finding| finding.kind.to_string() == "repeated-scan"),
        )
    };
    assert_eq!(sweep("id"), (Growth::Linear, true, false));
    assert_eq!(sweep("name"), (Growth::Quadratic, false, true));
}

#[test]
fn a_run_that_time_cuts_short_says_so_and_is_undecided() {
    let site = Site::sqlite();
    let printed = site.run(&format!("check --budget 1GiB --max-time 1ms -- {DUMP}"), 3);
    says(printed, &["Measured 250 rows in", "cut short", "--max-time"]);
    assert_eq!(site.results().strategies[0].points.len(), 1);
}

#[test]
fn a_single_job_takes_long_steps_and_stops_when_the_evidence_is_in() {
    let site = Site::sqlite();
    site.run(&format!("check --budget 1GiB --forecast 200k --max-time 1h -- {DUMP}"), 0);
    let job = site.results().strategies.remove(0);
    assert_eq!(
        job.points.iter().map(|point| point.rows).collect::<Vec<_>>(),
        [250, 1000, 4000, 16_000, 64_000, 256_000]
    );
    assert!(job.points.iter().all(|point| point.samples[&Metric::Time].len() == 1));
}

#[test]
fn a_command_that_crashes_with_size_fails_beside_a_built_in() {
    let site = Site::sqlite();
    site.write("job.sh", format!("[ $2 -lt 400 ] && {ROWGAUGE} export --db $1 --table people --out -"));
    let options = "--strategy cursor --command 'mine=sh job.sh {db} {rows}' --rows 100,200,400 --repeats 1";
    says(site.run(&format!("compare {options}"), 1), &["mine failed at 400 rows"]);
    assert_eq!(site.results().strategy("mine").unwrap().outcome(), Outcome::Failed);
}
