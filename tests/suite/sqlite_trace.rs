//! SQLite's statements reach the results, from our own process and from a command.

use rowgauge::Metric;

use crate::support::{Site, says};

#[test]
fn a_built_in_and_a_command_are_traced_and_a_static_sqlite_is_not_measured() {
    let site = Site::sqlite();
    site.run(
        "compare --dataset people --rows 2500 --repeats 1 --strategy keyset --chunk 1000 \
              --command 'static=ROWGAUGE export --db {db} --table people --out {out}'",
        0,
    );
    let results = site.results();
    let point =
        |name: &str| &results.strategies.iter().find(|strategy| strategy.name.starts_with(name)).unwrap().points[0];
    let statements = &point("keyset").sql.as_ref().unwrap().statements;
    let pages = statements.iter().filter(|(text, _)| text.contains("LIMIT") && text.contains("email"));
    assert_eq!(
        pages.fold((0, 0), |sum, (_, usage)| (sum.0 + usage.calls, sum.1 + usage.rows)),
        (3, 2500),
        "{statements:#?}"
    );
    let steps: u64 = statements.values().filter_map(|usage| usage.examined).sum();
    // The metric also counts the statements that SQLite runs inside others.
    assert!((0.98..=1.0).contains(&(steps as f64 / point("keyset").get(Metric::DbWork).unwrap())), "{steps}");
    says(point("static").sql.as_ref().unwrap().not_measured.as_ref().unwrap(), &["cannot be traced"]);

    site.write(
        "job.py",
        "import sqlite3, sys\nsqlite3.connect(sys.argv[1]).execute('SELECT id FROM people').fetchall()",
    );
    site.run("compare --dataset people --rows 2500 --repeats 1 -- python3 job.py {db}", 0);
    let point = &site.results().strategies[0].points[0];
    assert_eq!(point.sql.as_ref().unwrap().statements["SELECT id FROM people"].rows, 2500);
}
