//! An export is one state of the data, whatever is done to its tables meanwhile.

use std::io::Write;

use rowgauge::{Cursor, Db, ExportStrategy, Reader, Selection, Source};

use crate::support::*;

on!([postgres]: an_export_waits_out_a_rewrite, a_rewrite_that_cannot_be_locked_out_fails_the_export, a_lone_copy_waits_out_a_rewrite);
on!([mysql]: a_table_without_snapshots_is_read_in_one_statement, an_aria_table_is_never_exported_in_two_states);

const ROWS: u64 = 120_000;

fn fill(site: &Site) {
    site.sql(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t SELECT id, id FROM generate_series(1, {ROWS}) id; ANALYZE t"
    ));
}

/// Starts `read` while `change` is open, and commits once it is waiting.
fn during<T: Send>(site: &Site, change: &str, read: impl FnOnce() -> T + Send) -> T {
    let db = Db::open(&site.url).unwrap();
    db.execute(&format!("BEGIN; {change}"), &[]).unwrap();
    std::thread::scope(|scope| {
        let reading = scope.spawn(read);
        let waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        wait_until(|| !site.rows(waiting).is_empty());
        db.execute("COMMIT", &[]).unwrap();
        reading.join().unwrap()
    })
}

fn an_export_waits_out_a_rewrite(site: &Site) {
    fill(site);
    site.sql("CREATE VIEW shown AS SELECT * FROM t; CREATE TABLE spare AS SELECT * FROM t");
    let reload = "TRUNCATE t; INSERT INTO t SELECT * FROM spare";
    let swap = "CREATE TABLE next AS SELECT * FROM t; ALTER TABLE t RENAME TO last; ALTER TABLE next RENAME TO t";
    for (change, selection, workers) in [
        (reload, Selection::table("t"), 1),
        (reload, Selection::table("t"), 2),
        (reload, Selection::table("shown"), 1),
        (reload, Selection::query("SELECT t.id FROM spare JOIN t USING (id)"), 1),
        (swap, Selection::table("t"), 1),
        ("ALTER TABLE t ALTER v TYPE bigint", Selection::table("t"), 1),
    ] {
        let export = site.export(selection.clone()).workers(workers);
        assert_eq!(
            during(site, change, || export.to_writer(std::io::sink())).unwrap().rows,
            ROWS,
            "{change}: {selection}"
        );
    }
}

fn a_rewrite_that_cannot_be_locked_out_fails_the_export(site: &Site) {
    fill(site);
    site.sql(
        "CREATE FUNCTION ids() RETURNS SETOF int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN QUERY SELECT id FROM t;END'",
    );
    let (export, out) = (site.export(Selection::query("SELECT ids()")), site.write("out.csv", "older"));
    says(
        during(site, "ALTER TABLE t ALTER v TYPE bigint", || export.to_file(out)).unwrap_err(),
        &["table t was rewritten"],
    );
    assert_eq!(site.read("out.csv"), "older");
}

fn a_lone_copy_waits_out_a_rewrite(site: &Site) {
    fill(site);
    let source = Source::open(&Db::open(&site.url).unwrap(), &Selection::table("t")).unwrap();
    let count = || {
        let mut rows = 0;
        let mut cursor = Cursor::new(&Db::open(&site.url).unwrap(), &source).by_copy();
        let mut count = |_: &[rowgauge::Value]| {
            rows += 1;
            Ok(())
        };
        cursor.read(&mut count).map(|()| rows)
    };
    assert_eq!(during(site, "ALTER TABLE t ALTER v TYPE bigint", count).unwrap(), ROWS);
}

fn a_table_without_snapshots_is_read_in_one_statement(site: &Site) {
    site.sql(
        "CREATE TABLE t (id INT PRIMARY KEY) ENGINE = MyISAM; INSERT INTO t VALUES (1), (2), (3);
         CREATE VIEW inner_view AS SELECT id FROM t; CREATE VIEW outer_view AS SELECT id FROM inner_view",
    );
    for selection in [Selection::table("t"), Selection::table("outer_view"), Selection::query("SELECT id FROM t")] {
        for strategy in [ExportStrategy::RangeShards, ExportStrategy::Keyset, ExportStrategy::Offset] {
            refused(text(site.export(selection.clone()).strategy(strategy)), &["MyISAM", "no snapshots"]);
        }
        let exported = site.export(selection).workers(2).to_writer(std::io::sink()).unwrap();
        assert_eq!((exported.rows, exported.workers), (3, 1));
    }
}

/// Updates every row of `t` when the first bytes of the export arrive.
struct Updater<'a>(&'a Site, Vec<u8>);

impl Write for Updater<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.1.is_empty() {
            self.0.sql("UPDATE t SET state = 'after'");
        }
        self.1.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn an_aria_table_is_never_exported_in_two_states(site: &Site) {
    let engine = if site.rows("SELECT VERSION()")[0].contains("MariaDB") { "Aria" } else { "MyISAM" };
    let rows: Vec<_> = (1..=2000).map(|id| format!("({id}, 'before', REPEAT('x', 500))")).collect();
    site.sql(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, state TEXT, filler TEXT) ENGINE = {engine}; INSERT INTO t VALUES {}",
        rows.join(",")
    ));
    for strategy in [ExportStrategy::Keyset, ExportStrategy::RangeShards] {
        let mut out = Updater(site, Vec::new());
        let result = site.export(Selection::table("t")).strategy(strategy).chunk(100).to_writer(&mut out);
        let written = String::from_utf8(out.1).unwrap();
        assert!(!(written.contains("before") && written.contains("after")), "{strategy:?} mixed two states");
        refused(result, &[engine, "no snapshots"]);
    }
}
