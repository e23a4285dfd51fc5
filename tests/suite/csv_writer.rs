//! The strategy that writes through the `csv` crate.

use rowgauge::{Cursor, Db, ExportStrategy, Selection, Source};
use rowgauge_io::strategy::csv_writer;

use crate::support::Site;

on!(every database: null_and_the_empty_string_are_both_an_empty_field);

fn null_and_the_empty_string_are_both_an_empty_field(site: &Site) {
    let db = Db::open(&site.url).unwrap();
    db.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT)", &[]).unwrap();
    db.execute("INSERT INTO t VALUES (1, NULL), (2, ''), (3, 'a,\"b\"\né')", &[]).unwrap();
    let cursor = Cursor::new(&db, &Source::open(&db, &Selection::table("t")).unwrap());
    let (mut out, mut rows) = (Vec::new(), 0);
    csv_writer::export(cursor, &mut out, || rows += 1).unwrap();
    assert_eq!((str::from_utf8(&out).unwrap(), rows), ("id,name\n1,\n2,\n3,\"a,\"\"b\"\"\né\"\n", 3));
}

#[test]
fn the_real_export_does_not_offer_it() {
    assert!("cursor".parse::<ExportStrategy>().is_ok() && "csv-writer".parse::<ExportStrategy>().is_err());
}
