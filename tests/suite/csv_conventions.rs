//! Decimal marks and date orders: what a file shows is used and reported, and what conflicts is an error.

use std::io::Write;
use std::process::Stdio;

use crate::csv_dialects::{reads, refuses};
use crate::csv_files::shop;
use crate::support::*;

on!(every database: cells_that_disagree_are_both_shown, one_date_does_not_outvote_the_others);

/// The header, 10,000 rows with these fields, and one with `last` on line 10002.
fn long(header: &str, fields: &str, last: &str) -> String {
    let rows: String = (1..=10_000).map(|id| format!("{id}{fields}\n")).collect();
    format!("{header}\n{rows}0{last}\n")
}

fn cells_that_disagree_are_both_shown(site: &Site) {
    site.sql("CREATE TABLE t (id INT, price DECIMAL(9,3), b DECIMAL(9,3), c DECIMAL(9,3), day DATE, e DATE, f DATE)");
    refuses(site, "id,price\n1,1.250\n2,2.500\n3,\"3,75\"\n", "", &["line 2", "1.250", "line 4", "3,75"]);
    for (header, fields, last, cells) in [
        ("id,price", ",1.250", ",\"3,75\"", ["1.250", "3,75"]),
        ("id,price", ",1.5", ",\"3,75\"", ["1.5", "3,75"]),
        ("id,price", ",\"1,250\"", ",3.75", ["1,250", "3.75"]),
        ("id,price", ",\"1,250\"", ",\"3,75\"", ["1,250", "3,75"]),
        ("id;price", ";1.250", ";3,75", ["1.250", "3,75"]),
        ("id,price,b", ",1.250,", ",,\"3,75\"", ["1.250", "3,75"]),
        ("id;price;b;c", ";1,250;0,5;", ";;;3.75", ["0,5", "3.75"]),
        ("id,day", ",13/04/2024", ",04/13/2024", ["13/04/2024", "04/13/2024"]),
        ("id,day", ",03.04.2024", ",04.13.2024", ["03.04.2024", "04.13.2024"]),
        ("id,day,e,f", ",03/04/2024,13/04/2024,", ",,,04/13/2024", ["13/04/2024", "04/13/2024"]),
    ] {
        refuses(site, &long(header, fields, last), "", &["line 2,", "line 10002,", cells[0], cells[1]]);
    }
}

fn one_date_does_not_outvote_the_others(site: &Site) {
    site.sql("CREATE TABLE t (id INT, day DATE)");
    let file = long("id,day", ",03/04/2024", ",04/13/2024");
    refuses(site, &file, "", &["line 2,", "line 10002,", "03/04/2024", "04/13/2024"]);
}

#[test]
fn the_summary_names_the_reading() {
    let site = Site::sqlite();
    shop(&site);
    let german = "id;price;day\n1;1.250;03.04.2024\n2;3,75;31.12.2024\n";
    let summary = reads(&site, german, "", &["1|∅|1250|2024-04-03", "2|∅|3.75|2024-12-31"]);
    says(summary, &["separator: `;`", "decimal comma: price", "day first (dmy): day"]);
    let summary = reads(&site, "id,price,day\n1,1.250,03/04/2024\n", "--date-order mdy", &["1|∅|1.25|2024-03-04"]);
    says(summary, &["decimal point: price", "month first (mdy): day"]);
}

#[test]
fn nothing_is_assumed_where_both_readings_are_common() {
    let site = Site::sqlite();
    shop(&site);
    refuses(&site, "id\tprice\n1\t1.250\n", "", &["line 2", "--decimal-mark"]);
    refuses(&site, "id,name\n1.000,a\n", "", &["line 2", "--decimal-mark"]);
    refuses(&site, "id;name\n1,234;a\n", "", &["line 2", "--decimal-mark"]);
    refuses(&site, "id,day\n1,03.04.2024\n", "", &["line 2", "--date-order"]);
    reads(&site, "id;price\n1;1 234.125\n", "--decimal-mark point", &["1|∅|1234.125|∅"]);
    refuses(&site, "id;price\n1;1 234.125\n", "--decimal-mark comma", &["line 2", "does not fit"]);
}

#[test]
fn values_far_down_a_pipe_settle_those_before_them() {
    let site = Site::sqlite();
    shop(&site);
    let early = (0..20_000).map(|id| format!("{id};1,230;03/04/2024\n"));
    let late = (20_000..20_500).map(|id| format!("{id};0,5;04/13/2024\n"));
    let mut import =
        site.command("import - --db DB --table t").stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    write!(import.stdin.take().unwrap(), "id;price;day\n{}", early.chain(late).collect::<String>()).unwrap();
    printed(import.wait_with_output().unwrap(), 0);
    assert_eq!(site.rows("SELECT DISTINCT price, day FROM t ORDER BY 1"), ["0.5|2024-04-13", "1.23|2024-03-04"]);
}

#[test]
fn amounts_are_read_with_their_currency() {
    let site = Site::sqlite();
    shop(&site);
    refuses(&site, "id,price\n1,$900.00\n", "", &["line 2", "--currency"]);
    refuses(&site, "id,price\n1,(7.50)\n", "", &["line 2", "--currency"]);
    let file = "id,price\n1,$900.00\n2,(7.50)\n3,\"($1,000.25)\"\n4,-$2\n5,$ (3.00)\n";
    reads(&site, file, "--currency $", &["1|∅|900|∅", "2|∅|-7.5|∅", "3|∅|-1000.25|∅", "4|∅|-2|∅", "5|∅|-3|∅"]);
    reads(&site, "id;price\n1;-1.234,50 €\n", "--currency €", &["1|∅|-1234.5|∅"]);
    refuses(&site, "id,price\n1,$1\n2,€1\n", "--currency $", &["line 3", "not a number"]);
    refuses(&site, "id,price\n1,(-1)\n", "--currency $", &["line 2", "not a number"]);
}
