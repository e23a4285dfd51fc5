//! Where a file's rows and fields are: titles, missing headers, padding, NULL markers and escapes.

use crate::csv_files::shop;
use crate::support::*;

on!(every database: backslash_dialects_are_named_and_read, our_export_quotes_what_could_be_misread);

const MYSQL: &str = r"--null '\N' --escape '\'";

/// Imports into the emptied table `t`, and returns the summary.
#[track_caller]
pub fn reads(site: &Site, file: &str, options: &str, rows: &[&str]) -> String {
    site.sql("DELETE FROM t");
    site.write("in.csv", file);
    let summary = site.run(&format!("import in.csv --db DB --table t {options}"), 0);
    assert_eq!(site.rows("SELECT * FROM t ORDER BY 1"), rows, "{file}");
    summary
}

#[track_caller]
pub fn refuses(site: &Site, file: &str, options: &str, parts: &[&str]) {
    site.sql("DELETE FROM t");
    site.write("in.csv", file);
    says(site.run(&format!("import in.csv --db DB --table t {options}"), 2), parts);
    assert_eq!(site.rows("SELECT count(*) FROM t"), ["0"]);
}

fn people(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, name TEXT)");
}

#[test]
fn a_row_is_never_dropped_as_a_title() {
    let site = Site::sqlite();
    shop(&site);
    let sorted: String = (1..=50).map(|id| format!("{id},n{id}\n")).collect();
    refuses(&site, &format!("{sorted}id,name\n"), "", &["line 1 ", "line 51", "--skip-lines 50"]);
    for above in ["1,\"a\nb\",2,2024-01-01", "1,,,", "1,a,2,no date", "1,a,2", "Title\n1,a,1.250,03/04/2024"] {
        refuses(&site, &format!("{above}\nid,name,price,day\n2,b,,\n"), "", &["looks like a row"]);
    }
    refuses(&site, "Ann\nname\nZoe\n", "", &["looks like a row"]);
    refuses(&site, "name\nAnn\nname;price\n", "", &["line 1", "line 3", "--skip-lines"]);
    reads(&site, "Prices,\nExported,2024-01-01\nid,name\n1,a\n", "", &["1|a|∅|∅"]);
    reads(&site, "2024,Prices\nid,name\n1,a\n", "--skip-lines 1", &["1|a|∅|∅"]);
}

#[test]
fn a_space_after_every_separator_is_padding() {
    let site = Site::sqlite();
    people(&site);
    reads(&site, "id, name\n1, Ann\n2, Bo\n", "", &["1|Ann", "2|Bo"]);
    reads(&site, "\"id\", \"name\"\n1, \"Lee, Bo\"\n2, \n3,\n4,  x\n", "", &["1|Lee, Bo", "2|∅", "3|∅", "4| x"]);
    reads(&site, "id, name\n1, Ann\n2,\" Lee, Bo\"\n", "", &["1|Ann", "2| Lee, Bo"]);
    reads(&site, "id,\"name\"\n1, Ann\n", "", &["1| Ann"]);
    reads(&site, "id,name\n1, Ann\n2, Bo\n", "", &["1| Ann", "2| Bo"]);
    reads(&site, "id, name\n1, Ann\n2,Bo\n", "", &["1| Ann", "2|Bo"]);
    refuses(&site, "\"id\", \"name\"\n1, \"Ann\"\n2,Bo\n", "", &["line 3", "line 1"]);
}

fn backslash_dialects_are_named_and_read(site: &Site) {
    people(site);
    for row in [r"1,\N", r#"1,"Bo \"Red\" Lee""#, r#"1,"5\"""#, r#"1,"a\",b""#, r#"1,Bo \"Red\""#, r"1,a\,b"] {
        refuses(site, &format!("id,name\n{row}\n"), "", &["line 2", "MySQL", "--null", "--escape"]);
    }
    refuses(site, "id\tname\n1\ta\\nb\n", "", &["line 2", "MySQL", "--escape none"]);
    refuses(site, "id\tname\n1\tNULL\n", "", &["line 2", "--null NULL"]);
    reads(site, "id\tname\n1\tC:\\new\n2\t\\N\n", "--escape none --null ''", &["1|C:\\new", "2|\\N"]);

    let rows = ["1|∅", "2|", "3|\"Red\" Lee", "4|a\r\nb\tc\\", "5|\\N"];
    let enclosed = "1,\\N\n2,\"\"\n3,\"\\\"Red\\\" Lee\"\n4,\"a\r\\\nb\tc\\\\\"\n5,\"\\\\N\"\n";
    let outfile = "1\t\\N\n2\t\n3\t\"Red\" Lee\n4\ta\r\\\nb\\\tc\\\\\n5\t\\\\N\n";
    let psql = "1\t\\N\n2\t\n3\t\"Red\" Lee\n4\ta\\r\\nb\\tc\\\\\n5\t\\\\N\n";
    for file in [enclosed, outfile, psql, &psql.replace('\n', "\r\n")] {
        reads(site, file, &format!("--no-header {MYSQL}"), &rows);
    }
    let batch = format!("id\tname\n{}", psql.replacen("\\N", "NULL", 1).replace("\\r", "\r"));
    reads(site, &batch, "--null NULL --escape", &rows);
    refuses(site, "id\tname\n1\t\"a\"\n", MYSQL, &["line 2", "--quotes"]);
    reads(site, "id\tname\n1\t\"a\"\n", &format!("{MYSQL} --quotes yes"), &["1|a"]);
    refuses(site, "id,name\n1,a\\\nb\n2,C:\\dir\n", MYSQL, &["line 4", "no known escape"]);
    refuses(site, "id,name\n1,\\N\n", "--escape", &["line 2", "--null"]);
}

fn our_export_quotes_what_could_be_misread(site: &Site) {
    people(site);
    let file = "id,name\n1,\"\\N\"\n2,\"NULL\"\n3,a\\n\n4,\"\\\"\"\"\n5, x\n";
    reads(site, file, "", &["1|\\N", "2|NULL", "3|a\\n", "4|\\\"", "5| x"]);
    assert_eq!(site.table("t"), file);
    let name = site.by_engine("\" name\"", "\" name\"", "` name`");
    site.sql(&format!("DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, {name} TEXT)"));
    reads(site, "id, name\n1, x\n", "", &["1| x"]);
    assert_eq!(site.table("t"), "id,\" name\"\n1, x\n");
}

#[test]
fn a_file_without_a_header_is_read_by_an_option() {
    let site = Site::sqlite();
    people(&site);
    refuses(&site, "1,Ann\n", "", &["--no-header", "--columns"]);
    refuses(&site, "1,name\n", "", &["--no-header"]);
    reads(&site, "1;Ann\n2;Bo\n", "--no-header", &["1|Ann", "2|Bo"]);
    reads(&site, "Ann,x,1\n", "--columns name,,id", &["1|Ann"]);
    refuses(&site, "1,Ann,x\n", "--no-header", &["line 1", "--columns"]);
    refuses(&site, "id,name\n1,Ann\n", "--no-header", &["is a header"]);
    refuses(&site, "1;Lee, Bo\n", "--no-header", &["--separator"]);
    reads(&site, "1;Lee, Bo\n", "--no-header --separator ';'", &["1|Lee, Bo"]);
}

#[test]
fn columns_that_the_table_lacks_are_left_out_by_an_option() {
    let site = Site::sqlite();
    people(&site);
    let file = "note,id,name,Age\nx,1,Ann,3\n";
    refuses(&site, file, "", &["unknown column `note`", "--ignore-columns note,Age"]);
    refuses(&site, file, "--ignore-columns note", &["unknown column `Age`"]);
    reads(&site, file, "--ignore-columns note,age", &["1|Ann"]);
    refuses(&site, ",id,name\n0,1,Ann\n", "", &["--ignore-columns ''"]);
    reads(&site, ",id,name\n0,1,Ann\n", "--ignore-columns ''", &["1|Ann"]);
}

#[test]
fn options_may_be_written_out_in_full() {
    let site = Site::sqlite();
    shop(&site);
    let options =
        rowgauge::CsvOptions { encoding: None, decimal_mark: None, date_order: Some(rowgauge::DateOrder::Mdy) };
    let file = site.write("in.csv", "id,day\n1,03/04/2024\n");
    rowgauge::Import::new(&site.url, "t").options(options).from_file(file).unwrap();
    assert_eq!(site.rows("SELECT day FROM t"), ["2024-03-04"]);
}
