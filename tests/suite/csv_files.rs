//! A file as people save it gives the same table as a clean one, or a message that names the cause.

use rowgauge::Mode;

use crate::support::*;

on!(every database: saved_forms_give_the_same_table, ambiguity_names_its_option);

const CLEAN: &str = "id,name,price,day\n1,\"Zoë, \"\"Z\"\"\",1234.56,2024-04-03\n2, b ,0.25,2024-12-31\n";

pub fn shop(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(20), price DECIMAL(9,2), day DATE)");
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

fn saved_forms_give_the_same_table(site: &Site) {
    shop(site);
    let german = "id;name;price;day\n1;\"Zoë, \"\"Z\"\"\";1.234,56;03.04.2024\n2; b ;0,25;31.12.2024\n";
    let texts = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replacen('\n', ",\n", 1),
        CLEAN.replace('\n', "\n\n,,,\n \n"),
        format!("Prices, \"spring\nname\n\n{CLEAN}"),
        format!("sep=;\r\n{german}"),
        german.to_owned(),
        german.replace(';', "\t").replace("1.234,56", "1\u{a0}234,56"),
        " Day ,PRICE,Name,ID\n4/3/2024 0:00,\"1,234.56\",\"Zoë, \"\"Z\"\"\", 1\n12/31/2024,.25, b ,2.0\n".to_owned(),
        CLEAN.replace("2024-04-03", "3 April 2024").replace("2024-12-31", "\"Dec 31, 2024\""),
        CLEAN.replace("2024-04-03", "03/04/2024").replace("2024-12-31", "31/12/2024"),
    ];
    for file in texts
        .map(String::into_bytes)
        .into_iter()
        .chain([utf16(german, u16::to_le_bytes), utf16(CLEAN, u16::to_be_bytes)])
    {
        site.sql("DELETE FROM t");
        let shown = String::from_utf8_lossy(&file);
        site.import(&file, "t", Mode::Insert, 9).unwrap_or_else(|error| panic!("{shown}: {error}"));
        assert_eq!(site.table("t"), CLEAN, "{shown}");
    }
}

fn ambiguity_names_its_option(site: &Site) {
    shop(site);
    for (file, option, settled, row) in [
        (&b"id,day\n1,03/04/2024\n"[..], "--date-order", "--date-order mdy", "1,,,2024-03-04"),
        (b"id;price\n1;1,230\n", "--decimal-mark", "--decimal-mark comma", "1,,1.23,"),
        (b"id;price\n1;1.230\n", "--decimal-mark", "--decimal-mark point", "1,,1.23,"),
        (b"id,name\n1,Zo\xeb\n", "--encoding", "--encoding windows-1252", "1,Zoë,,"),
    ] {
        site.sql("DELETE FROM t");
        site.write("in.csv", file);
        says(site.run("import in.csv --db DB --table t", 2), &["line 2", option]);
        site.run(&format!("import in.csv --db DB --table t {settled}"), 0);
        assert_eq!(site.table("t").lines().nth(1), Some(row));
    }
}

#[test]
fn empty_rows_are_data_where_they_can_be() {
    let site = Site::sqlite();
    site.sql("CREATE TABLE one (a TEXT); CREATE TABLE two (a TEXT, b INT); CREATE TABLE keyed (a TEXT PRIMARY KEY)");
    for (table, file, summary, rows) in [
        ("one", "a\nx\n\n\"\"\n", "empty rows read as NULLs: 1", &["x", "∅", ""][..]),
        ("two", "a,b\n,\n\nx,1\n", "empty rows skipped: 1; empty rows read as NULLs: 1", &["∅|∅", "x|1"]),
        ("keyed", "a\n\n\"\"\n", "empty rows skipped: 1", &[""]),
    ] {
        site.write("in.csv", file);
        says(site.run(&format!("import in.csv --db DB --table {table}"), 0), &[summary]);
        assert_eq!(site.rows(&format!("SELECT * FROM {table} ORDER BY rowid")), rows);
    }
}

#[test]
fn broken_files_are_named() {
    let site = Site::sqlite();
    shop(&site);
    for (file, parts) in [
        ("", &["empty"][..]),
        ("1,a,2,2024-01-01\n", &["no header"]),
        ("id,nmae\n1,a\n", &["line 1", "unknown column `nmae`"]),
        ("id,ID\n1,1\n", &["twice"]),
        ("id,name\n1,\"a\r\nb\"\n2\n", &["line 4", "1 fields"]),
        ("id,name\n1,a\n2,b,c\n", &["line 3", "3 fields"]),
        ("id,name,\n1,a,stray\n", &["line 2", "stray"]),
        ("id,name\n1,\"open\n2,b\n", &["line 2", "never closed"]),
        ("id,name\n1,\"a\"b\n", &["line 2", "closing quote"]),
        ("id,day\n1,3/4/24\n", &["line 2", "century"]),
        ("id,day\n1,45385\n", &["line 2", "serial number"]),
    ] {
        refused(site.import(file, "t", Mode::Insert, 9), parts);
    }
    assert_eq!(site.rows("SELECT count(*) FROM t"), ["0"]);
}

#[test]
fn an_open_quote_in_a_huge_file_is_refused_at_the_limit() {
    let site = Site::sqlite();
    shop(&site);
    std::fs::File::options()
        .append(true)
        .open(site.write("in.csv", "id,name\n1,\""))
        .unwrap()
        .set_len(50 << 30)
        .unwrap();
    says(site.run("import in.csv --db DB --table t", 2), &["line 2", "256 MiB"]);
}

#[test]
fn a_line_inside_a_value_is_never_the_header() {
    let site = Site::sqlite();
    site.sql("CREATE TABLE t (title TEXT, body TEXT)");
    site.import("body\nfirst\n\"see\ntitle,body\nx,y\"\n", "t", Mode::Insert, 9).unwrap();
    assert_eq!(site.rows("SELECT body FROM t"), ["first", "see\ntitle,body\nx,y"]);
}
