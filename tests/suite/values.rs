//! Every value comes out exactly, by every strategy, and goes back in unchanged.

use std::process::Command;

use rand::{RngExt, SeedableRng};
use rowgauge::{Metric, Mode, Selection};

use crate::support::*;

on!(every database: null_and_its_look_alikes_stay_apart, one_huge_value_is_exported, a_cursor_has_the_same_peak_at_any_size);
on!([postgres]: values_are_spelled_as_copy_spells_them, floats_are_spelled_as_copy_spells_them, binary_copy_stores_what_the_server_would_read);
on!([mysql]: mysql_values_are_exact);
on!([sqlite]: a_values_type_comes_from_the_value, text_stays_text_in_a_column_without_a_type);

/// Exports `t` by every strategy, and loads the file again in every mode.
#[track_caller]
fn round_trips(site: &Site, expected: &str) {
    site.exports_as(Selection::table("t"), 2, expected);
    for (mode, chunk) in
        [(Mode::Insert, 100), (Mode::Insert, 1), (Mode::Upsert, 100), (Mode::Update, 100), (Mode::Update, 1)]
    {
        if mode != Mode::Update {
            site.sql("DELETE FROM t");
        }
        site.import(expected, "t", mode, chunk).unwrap_or_else(|error| panic!("{mode:?} by {chunk}: {error}"));
        assert_eq!(site.table("t"), expected, "{mode:?} by {chunk}");
    }
}

fn null_and_its_look_alikes_stay_apart(site: &Site) {
    let backslash_n = site.by_engine("'\\N'", "'\\N'", "'\\\\N'");
    site.sql(&format!("CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1,NULL), (2,''), (3,{backslash_n}), (4,'NULL'), (5,' a\t')"));
    round_trips(site, "id,v\n1,\n2,\"\"\n3,\"\\N\"\n4,\"NULL\"\n5, a\t\n");
    assert_eq!(site.rows("SELECT v FROM t ORDER BY id"), ["∅", "", "\\N", "NULL", " a\t"]);
}

fn copy(site: &Site) -> String {
    let copy = "SET TimeZone = UTC; COPY (SELECT * FROM t ORDER BY id) TO STDOUT (FORMAT csv, HEADER)";
    printed(Command::new("psql").args(["-qX", &site.url, "-c", copy]).output().unwrap(), 0)
}

/// The last row has a spelling that only the server reads, long after the binary load has begun.
fn binary_copy_stores_what_the_server_would_read(site: &Site) {
    site.sql("CREATE TABLE t (id INT8 PRIMARY KEY, small INT2, n NUMERIC, f FLOAT4, d FLOAT8, b BOOL, u UUID, day DATE, at TIMESTAMPTZ, j JSONB)");
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(5);
    let mut row = |id: i32| {
        let mut digits = |most: usize| {
            (0..random.random_range(1..=most))
                .map(|_| ["0", "0", "7", "9"][random.random_range(0..4)])
                .collect::<String>()
        };
        let (number, micros) = (format!("{}{}.{}", ["", "-"][id as usize % 2], digits(13), digits(9)), digits(6));
        let day = format!("{:04}-{:02}-28", 1 + id * 16, 1 + id % 12);
        let uuid = format!("{:08X}-0000-4abc-8000-{id:012x}", id * 7919);
        format!(
            "{id},{},{number},{number},{number},{},{uuid},{day},{day} 23:59:59.{micros},[{id}]\n",
            id * 109 - 32768,
            id % 2 == 0
        )
    };
    let plain = format!("id,small,n,f,d,b,u,day,at,j\n{}", (0..600).map(&mut row).collect::<String>());
    for csv in [plain.clone(), plain + "600,,NaN,NaN,Infinity,,,infinity,infinity,\n"] {
        let load = format!("\\copy t FROM {} CSV HEADER", site.write("server.csv", &csv).display());
        printed(
            Command::new("psql")
                .args(["-qX", &site.url, "-c", "TRUNCATE t; SET TimeZone = UTC", "-c", &load])
                .output()
                .unwrap(),
            0,
        );
        let expected = copy(site);
        site.sql("TRUNCATE t");
        site.import(&csv, "t", Mode::Insert, 10_000).unwrap();
        assert_eq!(copy(site), expected);
    }
}

fn values_are_spelled_as_copy_spells_them(site: &Site) {
    site.sql("CREATE TYPE mood AS ENUM ('so so', 'glad'); CREATE DOMAIN code AS varchar(4); CREATE EXTENSION citext; CREATE EXTENSION isn");
    let has_infinite_numerics = site.rows("SELECT current_setting('server_version_num')::int >= 140000") == ["t"];
    let lowest = if has_infinite_numerics { "-Infinity" } else { "-1e40" };
    let binary: &[(&str, &[&str])] = &[
        ("numeric", &["1e40", "0.123456789012345678901234567890123", "2.500", "NaN", lowest, "-0.00001", "10000", "0"]),
        (
            "timestamp",
            &[
                "infinity",
                "-infinity",
                "0044-03-15 12:00:00.5 BC",
                "294276-12-31 23:59:59.999999",
                "1999-12-31 23:59:59.00001",
            ],
        ),
        ("timestamptz", &["2030-10-27 02:30+02", "0001-01-01 00:00+01", "infinity"]),
        ("date", &["infinity", "4713-01-01 BC", "5874897-12-31", "2024-02-29"]),
        ("bool", &["t", "f"]),
        ("char(4)", &["a", ""]),
        ("bytea", &["", "\\x000a222cff"]),
        ("jsonb", &["{\"a\": [1, \"é\"]}"]),
        ("uuid", &["00112233-4455-6677-8899-aabbccddeeff"]),
        ("float4", &["NaN", "-Infinity", "-0", "1.2345678", "16777215"]),
        ("mood", &["so so"]),
        ("code", &["ab"]),
    ];
    let by_text: &[(&str, &[&str])] = &[
        ("int4range", &["[1,5)", "empty"]),
        ("inet", &["10.0.0.1", "10.0.0.0/8"]),
        ("interval", &["1 year 2 days 00:00:01.5"]),
        ("text[]", &["{a,\"b c\",NULL,\"\\\\\"}"]),
        ("time", &["24:00:00", "01:02:03.25"]),
        ("citext", &["Tab\there\nand there", ""]),
        ("isbn", &["0-393-04002-X"]),
        ("bytea", &["\\x5c"]),
    ];
    for types in [binary, by_text] {
        let columns: String =
            types.iter().enumerate().map(|(at, (sql_type, _))| format!(", c{at} {sql_type}")).collect();
        site.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY{columns})"));
        for row in 0..9 {
            let values: String = types
                .iter()
                .map(|(_, values)| values.get(row).map_or(", NULL".to_owned(), |value| format!(", '{value}'")))
                .collect();
            site.sql(&format!("INSERT INTO t VALUES ({row}{values})"));
        }
        round_trips(site, &copy(site));
    }
}

fn floats_are_spelled_as_copy_spells_them(site: &Site) {
    let mut rng = rand_xoshiro::SplitMix64::seed_from_u64(1);
    let mut pairs: Vec<(f64, f32)> =
        (0..3000).map(|_| (f64::from_bits(rng.random()), f32::from_bits(rng.random()))).collect();
    pairs.extend((0..3000).map(|_| (rng.random_range(0..1i64 << 58) as f64, rng.random_range(0..1 << 28) as f32)));
    pairs.extend(
        (0..3000).map(|_| (rng.random_range(0..1i64 << 53) as f64 / 16.0, rng.random_range(0..1 << 24) as f32 / 32.0)),
    );
    pairs.extend((-1074..1024).map(|power| (2f64.powf(power.into()), 2f32.powi(power % 126))));
    pairs.extend((-30..38).flat_map(|power| {
        [1, -5, 9]
            .map(|digit| (format!("{digit}e{power}").parse().unwrap(), format!("{digit}e{power}").parse().unwrap()))
    }));
    let rows: Vec<_> =
        pairs.iter().enumerate().map(|(id, (wide, narrow))| format!("({id}, '{wide:e}', '{narrow:e}')")).collect();
    site.sql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, wide float8, narrow float4); INSERT INTO t VALUES {}",
        rows.join(",")
    ));
    let (ours, servers) = (site.table("t"), copy(site));
    assert_eq!(ours.lines().count(), pairs.len() + 1);
    ours.lines().zip(servers.lines()).for_each(|(ours, servers)| assert_eq!(ours, servers));
}

fn mysql_values_are_exact(site: &Site) {
    site.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, f FLOAT, at TIMESTAMP NULL, b BLOB, j JSON, s VARCHAR(5) COLLATE utf8mb4_bin, flag TINYINT(1),
                         bits BIT(64), d DECIMAL(40,30), span TIME(2), y YEAR, e ENUM('a', '2') INVISIBLE);
         INSERT INTO t (id, f, at, b, j, s, flag, bits, d, span, y, e) VALUES (0, 1.2345678, '2030-10-27 00:30', x'000a222cff', '[1]', 'é😀', 5, 49, 2.5, '-838:59:58.5', 2024, '2'),
                              (1, 16777215, '2030-10-27 01:30', '', NULL, NULL, 0, 18446744073709551615, NULL, '01:00', NULL, 'a')",
    );
    round_trips(
        site,
        "id,f,at,b,j,s,flag,bits,d,span,y,e\n\
         0,1.2345678,2030-10-27 00:30:00,\\x000a222cff,[1],é😀,5,49,2.500000000000000000000000000000,-838:59:58.50,2024,2\n\
         1,16777215.0,2030-10-27 01:30:00,\\x,,,0,18446744073709551615,,01:00:00.00,,a\n",
    );
    assert_eq!(site.rows("SELECT UNIX_TIMESTAMP(at) FROM t ORDER BY id"), ["1919291400", "1919295000"]);
}

fn a_values_type_comes_from_the_value(site: &Site) {
    site.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, n INT, s TEXT); INSERT INTO t VALUES (1, 'word', CAST(x'61fe62' AS TEXT)), (2, 1.5, CAST(x'610062' AS TEXT)), (3, x'ff', x'00')");
    for strategy in site.strategies() {
        assert_eq!(
            bytes(site.export(Selection::table("t")).strategy(strategy)).unwrap(),
            b"id,n,s\n1,word,a\xfeb\n2,1.5,a\0b\n3,\\xff,\\x00\n"
        );
    }
    refused(site.import(b"id,n,s\n4,1,a\xfeb\n", "t", Mode::Insert, 9), &["line 2, column `s`", "--encoding"]);
    refused(site.import("id,n,s\n4,word,a\n", "t", Mode::Insert, 9), &["line 2, column `n`, value \"word\""]);
    site.sql("DROP TABLE t; CREATE TABLE t (id INTEGER PRIMARY KEY, loose, at DATETIME, r REAL)");
    let mixed =
        "id,loose,at,r\n1,5,2024-01-01T10:00:00Z,inf\n2,007,1700000000,5e-324\n3,\\x00,2024-01-01,0.1\n4,1.5,,1e+300\n";
    site.import(mixed, "t", Mode::Insert, 9).unwrap();
    round_trips(site, mixed);
    assert_eq!(site.rows("SELECT typeof(loose) FROM t"), ["integer", "text", "blob", "real"]);
    site.sql("CREATE TABLE u (k UUID)");
    site.import("k\n\\x00ff\nab-cd\n", "u", Mode::Insert, 9).unwrap();
    assert_eq!(site.rows("SELECT typeof(k) FROM u"), ["blob", "text"]);
}

fn text_stays_text_in_a_column_without_a_type(site: &Site) {
    site.sql(
        r"CREATE TABLE t (id INTEGER PRIMARY KEY, loose, s TEXT);
          INSERT INTO t VALUES (1, 5, '5'), (2, '5', '5'), (3, -1.5, ''), (4, '-1.5', 'a,b'), (5, x'41', NULL),
              (6, '\x41', '\x41'), (7, 'inf', NULL), (8, '007', NULL)",
    );
    let csv = "id,loose,s\n1,5,5\n2,\"5\",5\n3,-1.5,\"\"\n4,\"-1.5\",\"a,b\"\n5,\\x41,\n6,\"\\x41\",\\x41\n7,\"inf\",\n8,007,\n";
    let stored = || site.rows("SELECT quote(loose) FROM t ORDER BY id");
    let before = stored();
    round_trips(site, csv);
    for option in ["--resume", "--workers 2", "--spreadsheet"] {
        site.run(&format!("export --db DB --table t --out out.csv {option}"), 0);
        assert_eq!(site.read("out.csv").trim_start_matches('\u{feff}'), csv, "{option}");
    }
    site.sql("DELETE FROM t");
    site.import(csv, "t", Mode::Insert, 9).unwrap();
    assert_eq!(stored(), before);
    site.write("escaped.tsv", "id\tloose\n9\t\\\\x41\n");
    site.run("import escaped.tsv --db DB --table t --escape '\\'", 0);
    assert_eq!(stored()[8], "X'41'");
}

fn one_huge_value_is_exported(site: &Site) {
    // MariaDB's default packet holds no more.
    let size = site.by_engine(64 << 20, 64 << 20, 15 << 20);
    let huge = site.by_engine(
        format!("printf('%.*c', {size}, 'x')"),
        format!("repeat('x', {size})"),
        format!("REPEAT('x', {size})"),
    );
    site.sql(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, v {}); INSERT INTO t VALUES (1, 'a'), (2, {huge}), (3, 'b')",
        site.by_engine("TEXT", "text", "LONGTEXT")
    ));
    site.run("check --db DB --table t --strategy cursor --rows 3 --repeats 1 --expect time=quadratic", 3);
    let heap = site.results().strategies[0].points[0].get(Metric::Heap).unwrap();
    assert!((size as f64..8.0 * size as f64).contains(&heap), "{heap}");
}

fn a_cursor_has_the_same_peak_at_any_size(site: &Site) {
    site.write("wide.toml", "[[table]]\nname = 't'\nkey = ['id']\ncolumns = [{ name = 'id', type = 'id' }, { name = 'v', type = 'text', length = [1024, 1024] }]");
    site.run("check SERVER --dataset wide.toml --strategy cursor --rows 5k,40k --repeats 1 --expect heap=flat", 0);
    assert!(site.results().strategies[0].last_ok().unwrap().get(Metric::Heap).unwrap() < 10e6);
}
