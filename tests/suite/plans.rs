//! An export reads a table about once, whatever its key and its statistics.

use rowgauge::{ExportStrategy, Selection};

use crate::support::*;

on!(every database: rows_that_no_index_leads_to_are_read_in_one_pass, a_key_keeps_its_own_directions);
on!([postgres]: ranges_never_scan_the_table, a_scattered_table_is_sorted_once);

fn ranges_never_scan_the_table(site: &Site) {
    site.sql(
        "CREATE TABLE t (a INT, b INT, PRIMARY KEY (a, b)) WITH (autovacuum_enabled = false); CREATE INDEX ON t (a);
         INSERT INTO t SELECT n % 2, n FROM generate_series(1, 20000) n ORDER BY md5(n::text)",
    );
    assert_eq!(text(site.export(Selection::table("t")).workers(2).chunk(1000)).unwrap().lines().count(), 20_001);
    assert_eq!(rows_read(site), ["0|2"], "once for the ranges' ends, and once for their rows");
}

fn a_scattered_table_is_sorted_once(site: &Site) {
    site.sql(
        "CREATE TABLE t (id uuid PRIMARY KEY, a INT, b INT, c TEXT) WITH (autovacuum_enabled = false);
         INSERT INTO t SELECT md5(n::text)::uuid, n, n, repeat('x', 99) FROM generate_series(1, 60000) n; ANALYZE t",
    );
    let mut csv = Vec::new();
    assert_eq!(site.export(Selection::table("t")).to_writer(&mut csv).unwrap().workers, 1);
    assert!(String::from_utf8(csv).unwrap().lines().skip(1).is_sorted());
    assert_eq!(rows_read(site), ["60000|0"]);
}

/// The rows that were scanned, and how many twenty thousands were fetched by index. A session reports them as it ends.
fn rows_read(site: &Site) -> Vec<String> {
    // This is known only once the other sessions have ended and, before version 15, the statistics are fresh.
    wait_until(|| rowgauge_io::db::cost::database_work(&site.url.parse().unwrap()).unwrap().is_some());
    site.rows("SELECT seq_tup_read, idx_tup_fetch / 20000 FROM pg_stat_user_tables")
}

fn rows_that_no_index_leads_to_are_read_in_one_pass(site: &Site) {
    site.seed("people", 60_000);
    site.sql(site.by_engine("ANALYZE", "ANALYZE people", "ANALYZE TABLE people"));
    let workers = |selection| site.export(selection).workers(2).to_writer(std::io::sink()).unwrap().workers;
    let by_name = Selection::table("people").key("name");
    assert_eq!([workers(Selection::table("people")), workers(by_name.clone())], [2, 1]);

    let resumable = || site.export(by_name.clone()).resume(true).chunk(7000);
    assert!(resumable().max_rows(30_000).to_file(site.path("out.csv")).is_err());
    assert_eq!(resumable().to_file(site.path("out.csv")).unwrap().resumed_rows, 28_000);
    assert!(site.read("out.csv") == text(site.export(by_name.clone())).unwrap());
    if site.engine == Engine::Postgres {
        let scanned: u64 = rows_read(site)[0].split('|').next().unwrap().parse().unwrap();
        assert!(scanned < 9 * 60_000, "nine chunks took {scanned} rows");
    }
}

fn a_key_keeps_its_own_directions(site: &Site) {
    site.sql("CREATE TABLE t (a INT NOT NULL, b INT NOT NULL); CREATE UNIQUE INDEX k ON t (a DESC, b)");
    site.sql("INSERT INTO t VALUES (2, 1), (1, 1), (1, 2), (2, 2)");
    site.exports_as(Selection::table("t"), 1, "a,b\n1,2\n1,1\n2,2\n2,1\n");
}

on!([postgres]: a_unique_index_that_cannot_seek_is_not_split_by);

fn a_unique_index_that_cannot_seek_is_not_split_by(site: &Site) {
    site.sql(
        "CREATE TABLE t AS SELECT lpad(n::text, 9, '0') AS id, n AS a, n AS b, n AS c FROM generate_series(1, 60000) n",
    );
    site.sql("ALTER TABLE t ALTER id SET NOT NULL; CREATE UNIQUE INDEX ON t (id text_pattern_ops); ANALYZE t");
    let exported = site.export(Selection::table("t")).workers(2).to_writer(std::io::sink()).unwrap();
    assert_eq!(exported.strategy, ExportStrategy::Copy);
}
