//! A value is stored as given, or the write fails and changes nothing.

use rowgauge::{Column, Db, Import, Kind, Mode, TableWriter, Value, Writer};

use crate::support::*;

on!(every database:
    the_last_of_equal_keys_wins, a_large_chunk_is_judged_like_a_small_one, keys_that_only_the_server_finds_equal, wide_batches_are_split, an_update_creates_no_row, an_upsert_needs_a_unique_index,
    an_upsert_never_changes_a_row_with_another_key, a_failure_names_its_line_and_changes_nothing, writers_in_opposite_orders_both_finish, generated_columns_are_left_alone,
);
on!(servers: a_servers_own_types_are_not_bent, nothing_is_rounded_or_cut);
on!([sqlite]: sqlite_is_not_left_to_convert, the_schema_neither_skips_nor_replaces_rows);
on!([postgres]: sequences_move_past_imported_ids, upserts_keep_their_order_with_or_without_temporary_tables);
on!([mysql]: statements_stay_within_the_packet_limit, a_table_without_transactions_is_refused);

fn the_last_of_equal_keys_wins(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9))");
    for chunk in [1, 2, 3, 100] {
        site.sql("DELETE FROM t");
        site.import("id,v\n7,first\n2,x\n07,last\n", "t", Mode::Upsert, chunk).unwrap();
        assert_eq!(site.table("t"), "id,v\n2,x\n7,last\n");
        let written = site.import("id,v\n7,a\n9,none\n7,b\n2,y\n07,c\n", "t", Mode::Update, chunk).unwrap().written;
        assert_eq!(
            (site.table("t").as_str(), written.rows, written.unmatched),
            ("id,v\n2,y\n7,c\n", 4, 1),
            "chunk {chunk}"
        );
    }
}

/// Large enough for PostgreSQL to take its rows through a temporary table.
fn a_large_chunk_is_judged_like_a_small_one(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL CHECK (n < 100))");
    let rows = |n: u32, more: &str| (1..=9000).fold("id,n\n".to_owned(), |csv, id| csv + &format!("{id},{n}\n")) + more;
    site.import(rows(1, "9000,2\n"), "t", Mode::Upsert, 4600).unwrap();
    assert_eq!(site.rows("SELECT count(*), sum(n) FROM t"), ["9000|9001"]);
    let written = site.import(rows(3, "8999,4\n8999,5\n9999,0\n"), "t", Mode::Update, 4600).unwrap().written;
    assert_eq!((written.rows, written.unmatched), (9002, 1));
    for mode in [Mode::Upsert, Mode::Update] {
        refused(site.import(rows(7, "5,100\n"), "t", mode, 4600), &["line 9002"]);
    }
    assert_eq!(site.rows("SELECT count(*), sum(n) FROM t"), ["9000|27002"]);
}

fn keys_that_only_the_server_finds_equal(site: &Site) {
    if site.engine == Engine::Postgres {
        site.sql("CREATE EXTENSION citext");
    }
    site.sql(&format!(
        "CREATE TABLE t (k {} NOT NULL PRIMARY KEY, v INT)",
        site.by_engine("TEXT COLLATE NOCASE", "citext", "VARCHAR(9) CHARACTER SET latin1")
    ));
    site.import("k,v\nabc,1\nABC,2\n", "t", Mode::Upsert, 100).unwrap();
    assert_eq!(site.rows("SELECT v FROM t"), ["2"]);
    site.import("k,v\nabc,3\nABC,4\naBc,5\n", "t", Mode::Update, 100).unwrap();
    assert_eq!(site.rows("SELECT v FROM t"), ["5"]);
}

fn wide_batches_are_split(site: &Site) {
    let names: Vec<_> = (0..40).map(|column| format!("c{column}")).collect();
    site.sql(&format!("CREATE TABLE t ({} INT, PRIMARY KEY (c0))", names.join(" INT, ")));
    for (mode, fill) in [(Mode::Insert, 1), (Mode::Upsert, 2), (Mode::Update, 3)] {
        let csv =
            (0..2000).fold(names.join(",") + "\n", |csv, id| csv + &format!("{id}{}\n", format!(",{fill}").repeat(39)));
        assert_eq!(site.import(&csv, "t", mode, 2000).unwrap().written.rows, 2000);
        assert!(site.table("t") == csv);
    }
}

fn an_update_creates_no_row(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(9) NOT NULL, qty INT); INSERT INTO t VALUES (1, 'one', 0), (2, 'one', 9)");
    site.write("changes.csv", "id,qty\n1,9\n42,5\n2,9\n");
    says(site.run("import changes.csv --db DB --table t --mode update", 0), &["Wrote 2 rows", "1 unmatched"]);
    assert_eq!(site.table("t"), "id,name,qty\n1,one,9\n2,one,9\n");
    site.write("by-name.csv", "name,qty\none,3\ntwo,4\n");
    says(site.run("import by-name.csv --db DB --table t --mode update --key name", 0), &["Wrote 1 row", "1 unmatched"]);
    assert_eq!(site.rows("SELECT qty FROM t"), ["3", "3"]);
    refused(site.import("qty\n1\n", "t", Mode::Update, 9), &["lack the key (id)"]);
    refused(site.import("id\n1\n", "absent", Mode::Insert, 9), &["no table `absent`"]);
}

fn an_upsert_needs_a_unique_index(site: &Site) {
    let not_plain = site.by_engine("(v) WHERE id > 0", "(v) WHERE id > 0", "(v(2))");
    site.sql(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9)); CREATE UNIQUE INDEX partly ON t {not_plain}"
    ));
    refused(
        Import::new(&site.url, "t").mode(Mode::Upsert).key("v").from_file(site.write("in.csv", "id,v\n1,a\n")),
        &["plain unique index"],
    );
}

fn an_upsert_never_changes_a_row_with_another_key(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(9) UNIQUE, v INT); INSERT INTO t VALUES (1, 'a', 0)");
    refused(site.import("id,email,v\n3,c,0\n2,a,5\n", "t", Mode::Upsert, 9), &["line 3"]);
    assert_eq!(site.table("t"), "id,email,v\n1,a,0\n");
    site.import("id,email,v\n1,a,5\n2,b,6\n", "t", Mode::Upsert, 9).unwrap();
    assert_eq!(site.table("t"), "id,email,v\n1,a,5\n2,b,6\n");
}

fn a_failure_names_its_line_and_changes_nothing(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL CHECK (n < 100))");
    let good: String = (10..900).map(|id| format!("{id},1\n")).collect();
    for (bad, parts) in [
        ("1,5\n1,6\n", &["line 893"][..]),
        ("2,oops\n", &["line 892, column `n`, value \"oops\""]),
        ("2,1.5\n", &["line 892, column `n`", "not a whole number"]),
        ("2,\n", &["line 892, column `n`", "NOT NULL"]),
        ("2,100\n", &["line 892"]),
    ] {
        refused(site.import(format!("id,n\n{good}{bad}3,1\n"), "t", Mode::Insert, 300), parts);
        assert_eq!(site.rows("SELECT count(*) FROM t"), ["0"]);
    }
}

fn nothing_is_rounded_or_cut(site: &Site) {
    let timestamp = site.by_engine("", "timestamp(0)", "DATETIME");
    site.sql(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, d DECIMAL(5,2), s VARCHAR(3), at {timestamp}, day DATE, small SMALLINT)"
    ));
    site.sql("INSERT INTO t (id) VALUES (1), (2)");
    for (column, value) in [
        ("d", "1.2345"),
        ("d", "12345"),
        ("s", "abcd"),
        ("s", "abc "),
        ("at", "2024-01-01 00:00:00.5"),
        ("at", "2024-01-01T00:00:00+02:00"),
        ("at", "yesterday"),
        ("day", "2024-01-01 10:00:00"),
        ("day", "2024-02-30"),
        ("small", "40000"),
    ] {
        for (mode, [first, second]) in [(Mode::Insert, [3, 4]), (Mode::Upsert, [1, 2]), (Mode::Update, [1, 2])] {
            refused(site.import(format!("id,{column}\n{first},\n{second},{value}\n"), "t", mode, 9), &["line 3"]);
        }
    }
    assert_eq!(site.table("t"), "id,d,s,at,day,small\n1,,,,,\n2,,,,,\n");
}

fn sqlite_is_not_left_to_convert(site: &Site) {
    site.sql("CREATE TABLE t (d DECIMAL, r REAL, code STRING, i INT)");
    for (column, value) in [
        ("d", "0.12345678901234567890123"),
        ("r", "NaN"),
        ("r", "1e999"),
        ("code", "007"),
        ("i", "9223372036854775808"),
        ("i", "1.23457E+15"),
    ] {
        refused(
            site.import(format!("{column}\n{value}\n"), "t", Mode::Insert, 9),
            &[&format!("line 2, column `{column}`")],
        );
    }
}

fn the_schema_neither_skips_nor_replaces_rows(site: &Site) {
    for clause in ["ROLLBACK", "IGNORE", "REPLACE", "FAIL"] {
        site.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id INTEGER PRIMARY KEY, v UNIQUE ON CONFLICT {clause}); INSERT INTO t VALUES (1, 'a')"));
        for mode in [Mode::Insert, Mode::Upsert] {
            refused(site.import("id,v\n2,b\n3,c\n4,a\n", "t", mode, 9), &["line 4"]);
        }
        assert_eq!(site.table("t"), "id,v\n1,a\n");
    }
    site.sql("CREATE TRIGGER veto BEFORE INSERT ON t WHEN NEW.id = 4 BEGIN SELECT RAISE(ROLLBACK, 'vetoed');END");
    refused(site.import("id,v\n2,b\n3,c\n4,d\n", "t", Mode::Insert, 9), &["vetoed"]);
    assert_eq!(site.table("t"), "id,v\n1,a\n");
}

fn a_servers_own_types_are_not_bent(site: &Site) {
    let postgres = [
        ("money", "\"1,50\""),
        ("money", "1.239"),
        ("numeric(5,2)[]", "{1.239}"),
        ("interval(0)", "00:00:01.6"),
        ("date[]", "{03/04/2024}"),
    ];
    for (sql_type, value) in
        site.by_engine(&[][..], &postgres, &[("ENUM('small', 'large')", "2"), ("SET('a', 'b')", "3"), ("YEAR", "24")])
    {
        site.sql(&format!("CREATE TABLE t (id INT, v {sql_type})"));
        refused(site.import(format!("id,v\n1,{value}\n"), "t", Mode::Insert, 9), &["line 2, column `v`"]);
        site.sql("DROP TABLE t");
    }
}

fn generated_columns_are_left_alone(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, twice INT GENERATED ALWAYS AS (id * 2) STORED)");
    assert_eq!(site.import("id,twice\n1,2\n", "t", Mode::Insert, 9).unwrap().generated_columns, ["twice"]);
    assert_eq!(site.table("t"), "id,twice\n1,2\n");
}

fn upserts_keep_their_order_with_or_without_temporary_tables(site: &Site) {
    let role = format!("writer_{:x}", rand::random::<u32>());
    let database = &site.rows("SELECT current_database()")[0];
    site.sql(&format!(
        "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, sku int UNIQUE, note text);
         CREATE ROLE {role} LOGIN PASSWORD 'its-own'; GRANT ALL ON t TO {role}; REVOKE TEMP ON DATABASE {database} FROM PUBLIC"
    ));
    let rows: String = (1..5000).map(|sku| format!("{sku},{}\n", "x".repeat(1 + sku * 997 % 400))).collect();
    let file = site.write("in.csv", format!("sku,note\n{rows}"));
    for url in [site.url.clone(), format!("postgres://{role}:its-own@{}", site.url.split_once('@').unwrap().1)] {
        site.sql("TRUNCATE t RESTART IDENTITY");
        Import::new(&url, "t").mode(Mode::Upsert).key("sku").from_file(&file).unwrap();
        assert_eq!(site.rows("SELECT count(*) FROM t WHERE id = sku"), ["4999"]);
    }
}

fn sequences_move_past_imported_ids(site: &Site) {
    site.sql("CREATE TABLE t (id serial PRIMARY KEY, v int); CREATE TABLE u (id int GENERATED ALWAYS AS IDENTITY (START 1) PRIMARY KEY, v int)");
    refused(site.import("id,v\n1,0\n50,0\n50,0\n", "t", Mode::Insert, 1), &["line 4"]);
    site.import("id,v\n1,0\n2,0\n3,0\n", "t", Mode::Insert, 9).unwrap();
    assert_eq!(site.rows("INSERT INTO t (v) VALUES (0) RETURNING id"), ["4"]);
    site.sql("ALTER TABLE u ALTER id RESTART WITH 100");
    site.import("id,v\n1,0\n2,0\n", "u", Mode::Upsert, 9).unwrap();
    assert!(site.rows("INSERT INTO u (v) VALUES (0) RETURNING id")[0].parse::<u32>().unwrap() >= 100);

    let role = format!("writer_{:x}", rand::random::<u32>());
    site.sql(&format!("CREATE ROLE {role} LOGIN PASSWORD 'its-own'; GRANT ALL ON t TO {role}"));
    let url = format!("postgres://{role}:its-own@{}", site.url.split_once('@').unwrap().1);
    says(
        Import::new(&url, "t").from_file(site.write("in.csv", "id,v\n9,0\n")).unwrap_err(),
        &["GRANT USAGE, UPDATE ON SEQUENCE"],
    );
}

fn statements_stay_within_the_packet_limit(site: &Site) {
    let limit: usize = site.rows("SELECT @@max_allowed_packet")[0].parse().unwrap();
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT)");
    let csv = (0..30).fold("id,v\n".to_owned(), |csv, id| csv + &format!("{id},{}\n", "x".repeat(limit / 20)));
    assert_eq!(site.import(&csv, "t", Mode::Upsert, 1_000_000).unwrap().written.rows, 30);
    refused(
        site.import(format!("id,v\n50,a\n51,{}\n", "x".repeat(limit + 1)), "t", Mode::Upsert, 9),
        &["line 3", "max_allowed_packet"],
    );
}

fn a_table_without_transactions_is_refused(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY) ENGINE = MyISAM");
    refused(site.import("id\n1\n", "t", Mode::Insert, 9), &["MyISAM"]);
}

fn writers_in_opposite_orders_both_finish(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT)");
    let start = std::sync::Barrier::new(2);
    for each_chunk in [false, true] {
        std::thread::scope(|scope| {
            for direction in [1, -1] {
                let start = &start;
                scope.spawn(move || {
                    let writer = TableWriter::new(&Db::open(&site.url).unwrap(), "t", Mode::Upsert).unwrap();
                    let mut writer =
                        if each_chunk { writer.chunk(10_000).commit_each_chunk() } else { writer.chunk(50) };
                    start.wait();
                    writer.begin(&["id", "v"].map(|name| Column::new(name, Kind::Integer))).unwrap();
                    (-3000..=3000)
                        .for_each(|id| writer.write(&[Value::Int(id * direction), Value::Int(direction)]).unwrap());
                    writer.finish().unwrap();
                });
            }
        });
        assert_eq!(site.rows("SELECT count(*), count(DISTINCT v) FROM t"), ["6001|1"]);
    }
}

on!(servers: every_type_that_narrows_is_checked);
on!([postgres]: a_nul_is_named_with_its_column);
on!([mysql]: text_over_64_kib_is_updated_whole, long_values_are_updated_whole);

fn every_type_that_narrows_is_checked(site: &Site) {
    // A type, a value that it keeps, and one that it would change.
    let mut postgres = vec![
        ("interval year", "2 years", "1 year 5 months"),
        ("interval day to minute", "1 day 02:03:00", "1 day 02:03:04"),
        ("interval(0)", "00:00:01", "1 ms"),
        ("whole_years", "2 years", "13 months"),
        ("interval hour[]", "{01:00:00,NULL}", "{01:00,01:30}"),
        ("cents[]", "{{1.25},{NULL}}", "[0:1]={1.2, \"1.255\"}"),
        ("varchar(3)[]", "{\"a\\\"b\",\"a, \",NULL}", "{\"abc  \"}"),
        ("date[]", "{2024-01-02,infinity}", "{2024-01-02 10:00}"),
        ("date[]", "{}", "{03-04-2024}"),
        ("timestamp[]", "{\"0044-03-15 12:00:00.5 BC\"}", "{2024-01-02 10:00+02}"),
        ("timestamp[]", "{\"2024-01-02 10:00:00\"}", "{2024-01-02 10:00 PST}"),
        ("timetz", "10:00:00-02", "2024-01-02 10:00+02"),
        ("daterange", "[2024-01-02,)", "[2024-01-02 10:00,)"),
        ("tstzrange", "[\"2024-01-02 10:00:00+00\",)", "[2024-01-02 10:00:00.1234567+00,)"),
        ("tsrange", "empty", "[2024-01-02 10:00+02,)"),
        ("cents_range", "[1.25,2.00)", "[1.255,2)"),
        ("item", "(\"a,\"\"1.234\",1.25,)", "(a,1.255,)"),
        ("item[]", "{\"(,,\\\"{\\\"\\\"1 year\\\"\\\"}\\\")\"}", "{\"(,,{1 mon})\"}"),
        ("money", "$1,234.50", "$1.239"),
        ("money[]", "{$1.25}", "{1.239}"),
        ("\"char\"", "a", "ab"),
        ("name", "é", "éééééééééééééééééééééééééééééééé"),
        ("oid", "4294967295", "-1"),
        ("bit(3)", "101", "1010"),
        ("varbit(3)[]", "{10}", "{1010}"),
    ];
    if site.engine == Engine::Postgres {
        site.sql(
            "CREATE DOMAIN whole_years AS interval year; CREATE DOMAIN cents AS numeric(5, 2);
             CREATE TYPE cents_range AS RANGE (subtype = cents); CREATE TYPE item AS (name text, price cents, ages whole_years[])",
        );
        if site.rows("SHOW server_version_num")[0].parse::<u32>().unwrap() >= 150_000 {
            postgres.push(("numeric(5, -2)", "1200", "1234"));
            postgres.push(("datemultirange", "{[2024-01-02,2024-01-05)}", "{empty,[2024-01-02 10:00,)}"));
        }
    }
    let mysql = [
        ("CHAR(5)", " a", "a "),
        ("BINARY(2)", "\\x0100", "\\x01"),
        ("ENUM('small', 'it''s, \\\\ é')", "it's, \\ é", "SMALL"),
        ("ENUM('2', '1')", "1", "1 "),
        ("SET('a', 'b', 'c')", "a,c", "c,a"),
        ("SET('a', 'b')", "", "a,a"),
    ];
    for (sql_type, kept, changed) in site.by_engine(&[][..], &postgres, &mysql) {
        site.sql(&format!("CREATE TABLE t (id INT PRIMARY KEY, v {sql_type})"));
        let csv = |value: &str| format!("id,v\n1,\n2,\"{}\"\n", value.replace('"', "\"\""));
        for mode in [Mode::Insert, Mode::Upsert, Mode::Update] {
            let Err(error) = site.import(csv(changed), "t", mode, 9) else { panic!("{sql_type} took {changed}") };
            says(error, &["line 3"]);
            site.import(csv(kept), "t", mode, 9).unwrap_or_else(|error| panic!("{sql_type}, {mode:?}: {error}"));
            assert_eq!(site.rows("SELECT v FROM t WHERE id = 2"), [*kept], "{sql_type}, {mode:?}");
        }
        site.sql("DROP TABLE t");
    }
}

fn a_nul_is_named_with_its_column(site: &Site) {
    site.sql("CREATE TABLE t (id int PRIMARY KEY, text text, note text)");
    for mode in [Mode::Insert, Mode::Upsert, Mode::Update] {
        refused(site.import("id,text,note\n1,a,b\n2,a,b\0c\n", "t", mode, 9), &["line 3, column `note`", "NUL"]);
    }
}

fn text_over_64_kib_is_updated_whole(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT); INSERT INTO t (id) VALUES (1), (2)");
    site.import(format!("id,v\n1,a\n2,{}\n", "x".repeat(70_000)), "t", Mode::Update, 9).unwrap();
    assert_eq!(site.rows("SELECT LENGTH(v) FROM t ORDER BY id"), ["1", "70000"]);
}

fn long_values_are_updated_whole(site: &Site) {
    site.sql(
        "CREATE TABLE t (k VARCHAR(9) CHARACTER SET latin1 PRIMARY KEY, words LONGTEXT, bytes LONGBLOB, doc JSON);
         INSERT INTO t (k) VALUES ('a'), ('b'), ('kkkkkkkkk')",
    );
    for length in [20_000, 65_536, 70_000, 300_000, 3] {
        let (words, bytes) = ("é".repeat(length), "ff".repeat(length));
        let csv = format!("k,words,bytes,doc\nA,x,\\x00,1\nB,{words},\\x{bytes},\"\"\"{words}\"\"\"\n");
        site.import(csv, "t", Mode::Update, 9).unwrap();
        let stored = site.rows("SELECT CHAR_LENGTH(words), LENGTH(bytes), CHAR_LENGTH(doc) - 2 FROM t WHERE k = 'b'");
        assert_eq!(stored, [format!("{length}|{length}|{length}")]);
    }
    for length in [16_383, 16_384, 65_536 + 9] {
        let csv = format!("k,words\na,y\n{},y\n", "k".repeat(length));
        assert_eq!(site.import(csv, "t", Mode::Update, 9).unwrap().written.unmatched, 1);
    }
}
