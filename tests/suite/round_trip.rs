//! Random tables, through every strategy, chunk size and database, with nothing changed.

use proptest::prelude::*;
use rowgauge::{Column, Db, EachRow, ExportStrategy, Kind, Mode, OwnedValue, Reader, Selection, TableWriter, Transfer};

use crate::support::*;

on!(every database: random_tables_come_back_unchanged);

struct Rows(Vec<Column>, Vec<Vec<OwnedValue>>);

impl Reader for Rows {
    fn columns(&self) -> &[Column] {
        &self.0
    }

    fn read(&mut self, each: &mut EachRow) -> rowgauge::Result<()> {
        self.1.iter().try_for_each(|row| each(&row.iter().map(OwnedValue::value).collect::<Vec<_>>()))
    }
}

/// The SQL type on each database, and values of it.
fn column(kind: usize) -> ([&'static str; 3], BoxedStrategy<OwnedValue>) {
    let text = |text: String| OwnedValue::Text(text.into_bytes());
    match kind {
        0 => (["BIGINT"; 3], any::<i64>().prop_map(OwnedValue::Int).boxed()),
        1 => (
            ["DOUBLE PRECISION"; 3],
            (prop::num::f64::NORMAL | prop::num::f64::NEGATIVE | prop::num::f64::POSITIVE)
                .prop_map(OwnedValue::Float)
                .boxed(),
        ),
        2 => (
            ["DECIMAL(12,3)"; 3],
            (-99_999i32..99_999).prop_map(move |number| text(format!("{:.3}", f64::from(number) / 1000.0))).boxed(),
        ),
        3 => (["BLOB", "bytea", "BLOB"], any::<Vec<u8>>().prop_map(OwnedValue::Blob).boxed()),
        4 => (
            ["DATETIME", "timestamp", "DATETIME(6)"],
            "20[0-9]{2}-0[1-9]-1[0-9] 1[0-9]:[0-5][0-9]:00(\\.[0-9]{5}1)?".prop_map(text).boxed(),
        ),
        _ => {
            (["TEXT"; 3], "(\\\\N|NULL|\\\\\\.|\\\\x41|[a,;\"'\\\\ \t\r\n=é😀\u{feff}0.]){0,6}".prop_map(text).boxed())
        }
    }
}

fn random_tables_come_back_unchanged(site: &Site) {
    let table = prop::collection::vec(0..8usize, 1..6).prop_flat_map(|kinds| {
        let row: Vec<_> =
            kinds.iter().map(|&kind| prop_oneof![1 => Just(OwnedValue::Null), 4 => column(kind).1]).collect();
        (Just(kinds), prop::collection::btree_map(any::<i64>(), row, 0..25), 1..9u64)
    });
    for_any(25, table, |(kinds, rows, chunk)| {
        let types: String = kinds
            .iter()
            .enumerate()
            .map(|(at, &kind)| format!(", c{at} {}", column(kind).0[site.engine as usize]))
            .collect();
        site.sql(&format!("CREATE TABLE t (id BIGINT NOT NULL PRIMARY KEY{types}); CREATE TABLE back (id BIGINT NOT NULL PRIMARY KEY{types})"));
        let columns = ["id".to_owned()]
            .into_iter()
            .chain((0..kinds.len()).map(|at| format!("c{at}")))
            .map(|name| Column::new(name, Kind::Other));
        let given = Rows(
            columns.collect(),
            rows.into_iter().map(|(id, row)| [vec![OwnedValue::Int(id)], row].concat()).collect(),
        );
        let (count, texts) = (given.1.len(), given.1.clone());
        Transfer::from(given)
            .to(&mut TableWriter::new(&Db::open(&site.url).unwrap(), "t", Mode::Insert).unwrap())
            .unwrap();
        for at in (0..kinds.len()).filter(|&at| kinds[at] > 4) {
            let shown = |row: &Vec<OwnedValue>| {
                if row[at + 1] == OwnedValue::Null { "∅".to_owned() } else { row[at + 1].value().to_string() }
            };
            assert_eq!(
                site.rows(&format!("SELECT c{at} FROM t ORDER BY id")),
                texts.iter().map(shown).collect::<Vec<_>>()
            );
        }

        let csv = site.table("t");
        site.exports_as(Selection::table("t"), chunk, &csv);
        assert_eq!(
            text(site.export(Selection::table("t")).strategy(ExportStrategy::RangeShards).chunk(chunk)).unwrap(),
            csv
        );
        // The database itself says whether the two tables are the same.
        let same = site.by_engine("IS", "IS NOT DISTINCT FROM", "<=>");
        let equal: String = (0..kinds.len()).map(|at| format!(" AND t.c{at} {same} back.c{at}")).collect();
        let blank = (0..kinds.len()).map(|at| format!("c{at} = NULL")).collect::<Vec<_>>().join(", ");
        for mode in [Mode::Insert, Mode::Upsert, Mode::Update] {
            site.sql(&format!("UPDATE back SET {blank}"));
            site.import(&csv, "back", mode, chunk).unwrap();
            assert_eq!(
                site.rows(&format!("SELECT count(*) FROM t JOIN back ON t.id = back.id{equal}")),
                [count.to_string()],
                "{mode:?}"
            );
            assert_eq!(site.table("back"), csv);
        }
        site.sql("DROP TABLE t; DROP TABLE back");
    });
}
