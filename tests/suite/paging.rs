//! Every row once, in its order, whatever the key.

use rowgauge::{ExportStrategy::*, Selection};

use crate::support::*;

on!(every database:
    an_order_with_ties_is_paged_by_offset, a_repeating_key_is_completed, a_key_with_nulls_is_walked, composite_keys_keep_their_directions,
    the_last_page_costs_what_the_first_does, timestamps_a_hair_apart_advance, a_query_keeps_its_own_rows_and_order, an_ambiguous_key_is_refused,
    odd_tables_give_every_row, text_keys_follow_the_servers_collation, an_export_sees_one_state,
);
on!([mysql]: keys_that_sort_one_way_and_compare_another);
on!([postgres]: a_walk_that_does_not_advance_is_an_error);
on!([mysql]: a_long_text_key_is_refused_and_not_half_read);
on!([sqlite]: a_union_of_text_and_numbers_is_refused_and_not_half_read, a_primary_key_with_nulls_loses_no_row);

fn an_order_with_ties_is_paged_by_offset(site: &Site) {
    site.seed("people", 2000);
    let query = Selection::query("SELECT id FROM people ORDER BY id % 3");
    let mut ids: Vec<_> = (1..=2000).collect();
    ids.sort_by_key(|id| id % 3);
    let expected = ids.iter().fold("id\n".to_owned(), |text, id| format!("{text}{id}\n"));
    assert_eq!(text(site.export(query.clone()).strategy(Offset).chunk(100)).unwrap(), expected);
    assert_eq!(sorted_lines(&text(site.export(query.clone())).unwrap()), sorted_lines(&expected));
    refused(text(site.export(query).strategy(Keyset)), &["cannot be paged"]);
}

fn a_repeating_key_is_completed(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, k INT); INSERT INTO t VALUES (1,10), (2,20), (3,20), (4,20), (5,30)");
    site.exports_as(Selection::table("t").key("k"), 2, "id,k\n1,10\n2,20\n3,20\n4,20\n5,30\n");
    let join = Selection::query("SELECT a.id, b.id AS other FROM t a JOIN t b ON a.k = b.k WHERE a.id < 4").key("id");
    assert_eq!(
        text(site.export(join).strategy(Keyset).chunk(2)).unwrap(),
        "id,other\n1,1\n2,2\n2,3\n2,4\n3,2\n3,3\n3,4\n"
    );
}

fn a_key_with_nulls_is_walked(site: &Site) {
    site.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, k INT); INSERT INTO t VALUES (1,NULL), (2,7), (3,NULL), (4,5), (5,NULL)",
    );
    let (nulls_first, nulls_last) = ("id,k\n1,\n3,\n5,\n4,5\n2,7\n", "id,k\n4,5\n2,7\n1,\n3,\n5,\n");
    let (falling_to_nulls, nulls_then_falling) = ("id,k\n2,7\n4,5\n5,\n3,\n1,\n", "id,k\n5,\n3,\n1,\n2,7\n4,5\n");
    for chunk in [1, 2] {
        site.exports_as(Selection::table("t").key("k"), chunk, site.by_engine(nulls_first, nulls_last, nulls_first));
        site.exports_as(
            Selection::table("t").key("k DESC"),
            chunk,
            site.by_engine(falling_to_nulls, nulls_then_falling, falling_to_nulls),
        );
    }
}

fn composite_keys_keep_their_directions(site: &Site) {
    site.sql("CREATE TABLE t (a INT NOT NULL, b INT NOT NULL, PRIMARY KEY (a, b)); INSERT INTO t VALUES (2,2), (1,1), (1,3), (2,1), (1,2)");
    site.exports_as(Selection::table("t"), 2, "a,b\n1,1\n1,2\n1,3\n2,1\n2,2\n");
    site.exports_as(Selection::table("t").key("a ASC, b DESC"), 2, "a,b\n1,3\n1,2\n1,1\n2,2\n2,1\n");
    site.exports_as(Selection::table("t").key("a desc, b desc"), 2, "a,b\n2,2\n2,1\n1,3\n1,2\n1,1\n");
}

fn the_last_page_costs_what_the_first_does(site: &Site) {
    let columns = "{ name = 'a', type = 'id', repeat = 700 }, { name = 'b', type = 'id', cycle = 700 }, { name = 'c', type = 'text' }";
    site.write("pairs.toml", format!("[[table]]\nname = 'pairs'\nkey = ['a', 'b']\ncolumns = [{columns}]"));
    site.run("check SERVER --dataset pairs.toml --strategy keyset --chunk 100 --rows 4k,8k,16k --repeats 1 --expect db_work=linear", 0);
}

fn timestamps_a_hair_apart_advance(site: &Site) {
    site.sql(&format!(
        "CREATE TABLE t (at {} NOT NULL PRIMARY KEY)",
        site.by_engine("TEXT", "timestamp", "DATETIME(4)")
    ));
    site.sql(
        "INSERT INTO t VALUES ('2024-01-01 00:00:00.0001'), ('2024-01-01 00:00:00.0002'), ('2024-01-01 00:00:00.0003')",
    );
    site.exports_as(
        Selection::table("t"),
        1,
        "at\n2024-01-01 00:00:00.0001\n2024-01-01 00:00:00.0002\n2024-01-01 00:00:00.0003\n",
    );
}

fn keys_that_sort_one_way_and_compare_another(site: &Site) {
    for (sql_type, values, expected) in [
        ("BIT(8)", "(255), (0), (49), (1)", "0\n1\n49\n255\n"),
        (
            "BIT(64)",
            "(18446744073709551615), (18446744073709551614), (1)",
            "1\n18446744073709551614\n18446744073709551615\n",
        ),
        ("ENUM('z', 'm', 'a')", "('a'), ('z'), ('m')", "z\nm\na\n"),
        ("SET('z', 'a')", "('a'), ('z'), ('z,a')", "z\na\n\"z,a\"\n"),
        ("FLOAT", "(0.1), (0.2), (1.2345678)", "0.1\n0.2\n1.2345678\n"),
        (
            "DECIMAL(30,0)",
            "(100000000000000000000001), (100000000000000000000002)",
            "100000000000000000000001\n100000000000000000000002\n",
        ),
        (
            "BIGINT UNSIGNED",
            "(18446744073709551615), (18446744073709551614)",
            "18446744073709551614\n18446744073709551615\n",
        ),
        ("VARBINARY(4)", "(x'ff'), (x'fe00'), (x'fe')", "\\xfe\n\\xfe00\n\\xff\n"),
    ] {
        site.sql(&format!("CREATE TABLE t (k {sql_type} PRIMARY KEY); INSERT INTO t VALUES {values}"));
        site.exports_as(Selection::table("t"), 1, &format!("k\n{expected}"));
        assert_eq!(
            text(site.export(Selection::table("t")).workers(2).chunk(1)).unwrap(),
            format!("k\n{expected}"),
            "{sql_type}"
        );
        site.sql("DROP TABLE t");
    }
}

fn a_query_keeps_its_own_rows_and_order(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, c VARCHAR(5)); INSERT INTO t VALUES (1,'x'), (2,'y'), (3,'z'), (4,'x'), (5,'?;')");
    for (query, expected) in [
        ("SELECT id FROM t WHERE c='x' OR c='y' ORDER BY id", "1\n2\n4\n"),
        ("SELECT id FROM t ORDER BY id DESC LIMIT 3;", "5\n4\n3\n"),
        ("WITH few AS (SELECT id FROM t WHERE id > 2) SELECT id FROM few ORDER BY 1 DESC; -- the end", "5\n4\n3\n"),
        ("-- é\nSELECT t.id FROM t WHERE c = '?;' OR id = 1 ORDER BY t.id -- no end", "1\n5\n"),
    ] {
        site.exports_as(Selection::query(query), 2, &format!("id\n{expected}"));
    }
    assert!(text(site.export(Selection::query("DELETE FROM t RETURNING id"))).is_err());
    assert!(text(site.export(Selection::query("SELECT 1; DELETE FROM t"))).is_err());
    assert_eq!(site.rows("SELECT count(*) FROM t"), ["5"]);
}

fn an_ambiguous_key_is_refused(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)");
    let join = Selection::query("SELECT a.id, b.id FROM t a JOIN t b ON b.id = a.id + 1");
    refused(text(site.export(join.clone().key("id"))), &["`id` is ambiguous"]);
    site.exports_as(join, 1, "id,id\n1,2\n");
}

fn odd_tables_give_every_row(site: &Site) {
    let (order, odd) = site.by_engine(
        ("\"order\"", "\"a \"\"b\"\".c\""),
        ("\"order\"", "\"a \"\"b\"\".c\""),
        ("`order`", "`a \"b\".c`"),
    );
    site.sql(&format!("CREATE TABLE {odd} ({order} INT PRIMARY KEY); CREATE TABLE bare (n INT)"));
    site.exports_as(Selection::table("a \"b\".c"), 1, "order\n");
    site.sql(&format!("INSERT INTO {odd} VALUES (1), (-1), (0); CREATE VIEW seen AS SELECT * FROM {odd}; INSERT INTO bare VALUES (7), (7), (7)"));
    site.exports_as(Selection::table("a \"b\".c"), 1, "order\n-1\n0\n1\n");
    site.exports_as(Selection::table("SEEN").key("ORDER"), 1, "order\n-1\n0\n1\n");
    assert_eq!(site.table("bare"), "n\n7\n7\n7\n");
    match text(site.export(Selection::table("bare")).strategy(Keyset).chunk(1)) {
        Ok(by_rowid) => assert_eq!((site.engine, by_rowid.as_str()), (Engine::Sqlite, "n\n7\n7\n7\n")),
        error => refused(error, &["no unique key"]),
    }
    refused(text(site.export(Selection::table("nowhere"))), &["no table `nowhere`", "bare"]);
}

fn text_keys_follow_the_servers_collation(site: &Site) {
    if site.engine == Engine::Postgres {
        site.sql("CREATE COLLATION german (LOCALE = 'de_DE.UTF-8')");
    }
    site.sql(&format!(
        "CREATE TABLE t (k {} NOT NULL PRIMARY KEY)",
        site.by_engine("TEXT COLLATE NOCASE", "text COLLATE german", "VARCHAR(9)")
    ));
    site.sql("INSERT INTO t VALUES ('B'), ('a'), ('c''d'), ('D')");
    site.exports_as(Selection::table("t"), 1, "k\na\nB\nc'd\nD\n");
}

fn a_walk_that_does_not_advance_is_an_error(site: &Site) {
    site.sql("CREATE TABLE t (k float8 PRIMARY KEY); INSERT INTO t VALUES (0.10000001), (0.2)");
    // The query makes the server round what it sends, so the key that comes back is below the one in the table.
    let rounding = Selection::query("SELECT k FROM t WHERE set_config('extra_float_digits', '-12', false) <> ''");
    says(text(site.export(rounding).strategy(Keyset).chunk(1)).unwrap_err(), &["does not advance"]);
}

fn a_long_text_key_is_refused_and_not_half_read(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, s TEXT); INSERT INTO t VALUES (1, CONCAT(REPEAT('x', 1100), 2)), (2, CONCAT(REPEAT('x', 1100), 1))");
    refused(text(site.export(Selection::table("t").key("s")).strategy(Keyset).chunk(1)), &["long values"]);
    assert_eq!(text(site.export(Selection::table("t").key("s"))).unwrap().lines().count(), 3);
}

fn a_union_of_text_and_numbers_is_refused_and_not_half_read(site: &Site) {
    site.sql("CREATE TABLE a (id INTEGER PRIMARY KEY); CREATE TABLE b (id TEXT PRIMARY KEY); INSERT INTO a VALUES (5), (100); INSERT INTO b VALUES ('10'), ('9')");
    let union = Selection::query("SELECT id FROM a UNION ALL SELECT id FROM b");
    refused(text(site.export(union.clone()).strategy(Keyset).chunk(1)), &["mixes text"]);
    assert_eq!(text(site.export(union)).unwrap().lines().count(), 5);
}

fn a_primary_key_with_nulls_loses_no_row(site: &Site) {
    site.sql("CREATE TABLE t (k TEXT PRIMARY KEY, v); INSERT INTO t VALUES (NULL, 1), ('a', 2), (NULL, 3)");
    site.exports_as(Selection::table("t"), 1, "k,v\n,1\n,3\na,2\n");
    // Unique as bytes, and tied in the column's own order.
    site.sql("CREATE TABLE u (k TEXT NOT NULL COLLATE NOCASE); CREATE UNIQUE INDEX i ON u (k COLLATE BINARY); INSERT INTO u VALUES ('a'), ('A')");
    site.exports_as(Selection::table("u"), 1, "k\na\nA\n");
}

/// Changes the table once the first bytes have been written.
struct Meddler<'a>(&'a Site, Vec<u8>);

impl std::io::Write for Meddler<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.1.is_empty() {
            self.0.sql("DELETE FROM people WHERE id IN (2, 5999); UPDATE people SET id = 100000 WHERE id = 1");
        }
        self.1.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn an_export_sees_one_state(site: &Site) {
    if site.engine == Engine::Sqlite {
        site.rows("PRAGMA journal_mode = WAL");
    }
    for strategy in [Cursor, Offset, Keyset, RangeShards] {
        site.seed("people", 6000);
        let (before, mut meddler) = (site.table("people"), Meddler(site, Vec::new()));
        site.export(Selection::table("people")).strategy(strategy).chunk(500).to_writer(&mut meddler).unwrap();
        assert!(meddler.1 == before.as_bytes() && site.table("people") != before, "{strategy}");
    }
}
