//! `Db` as a user's program calls it: parameters, transactions and errors.

use std::error::Error as _;

use rowgauge::{Column, Db, Kind, Mode, Selection, Source, TableWriter, Value, Writer};

use crate::support::Site;

on!(every database: either_mark_takes_the_usual_types, a_mark_in_quotes_or_a_comment_is_text, marks_must_match_their_values);
on!(every database: a_transaction_keeps_all_or_nothing, a_table_writer_is_refused_in_a_transaction);
on!(every database: errors_keep_their_data, debug_shows_no_password);
on!([postgres]: the_jsonb_operator_still_works);

fn fruit(site: &Site) -> Db {
    site.sql("CREATE TABLE fruit (id INTEGER PRIMARY KEY, name VARCHAR(20))");
    Db::open(&site.url).unwrap()
}

fn values(db: &Db, sql: &str, params: &[Value]) -> rowgauge::Result<Vec<String>> {
    let mut all = Vec::new();
    db.query(sql, params, &mut |row| {
        all.extend(row.iter().map(Value::to_string));
        Ok(())
    })?;
    Ok(all)
}

fn either_mark_takes_the_usual_types(site: &Site) {
    let blob = site.by_engine("BLOB", "BYTEA", "BLOB");
    site.sql(&format!("CREATE TABLE t (a INT, b BIGINT, c DOUBLE PRECISION, d BOOLEAN, e TEXT, f {blob}, g INT)"));
    let (db, text) = (Db::open(&site.url).unwrap(), "it's ? $1".to_owned());
    let row = [
        (-1).into(),
        u32::MAX.into(),
        Some(0.5).into(),
        true.into(),
        (&text).into(),
        b"\0?"[..].into(),
        None::<i32>.into(),
    ];
    for marks in ["?,?, ?, ?, ?, ?, ?", "$1,$2, $3, $4, $5, $6, $7", &[db.parameter(); 7].join(", ")] {
        assert_eq!(db.execute(&format!("INSERT INTO t VALUES ({marks})"), &row).unwrap(), 1);
    }
    assert_eq!(site.rows("SELECT a, b, c, e, f, g FROM t WHERE d"), [r"-1|4294967295|0.5|it's ? $1|\x003f|∅"; 3]);
    assert_eq!(values(&db, "SELECT a FROM t WHERE a=?-1 LIMIT ?", &[0.into(), 1.into()]).unwrap(), ["-1"]);
    let reordered = "SELECT count(*) FROM t WHERE c=$2 AND a<=$1 AND a>=$1";
    assert_eq!(values(&db, reordered, &[(-1).into(), 0.5.into()]).unwrap(), ["3"]);
}

fn a_mark_in_quotes_or_a_comment_is_text(site: &Site) {
    let db = Db::open(&site.url).unwrap();
    let name = site.by_engine("\"$1?\"", "\"$1?\"", "`$1?`");
    for mark in ["?", "$1"] {
        let sql = format!("SELECT 'é''?$1' AS {name}, /* ? $2 */ -- ? $3\n {mark}");
        assert_eq!(values(&db, &sql, &["x".into()]).unwrap(), ["é'?$1", "x"]);
    }
}

fn marks_must_match_their_values(site: &Site) {
    let db = Db::open(&site.url).unwrap();
    for sql in ["SELECT ?, ?", "SELECT 1", "SELECT $2", "SELECT $0"] {
        assert_eq!(values(&db, sql, &[1.into()]).unwrap_err().status(), 2, "{sql}");
    }
    let unused = values(&db, "SELECT $2", &[1.into(), 2.into()]).unwrap_err();
    assert_eq!(unused.to_string(), "a value is given for $1, which the statement lacks");
}

fn the_jsonb_operator_still_works(site: &Site) {
    let db = Db::open(&site.url).unwrap();
    assert_eq!(values(&db, r#"SELECT '{"a": 1}'::jsonb ? 'a'"#, &[]).unwrap(), ["t"]);
    assert_eq!(values(&db, r#"SELECT '{"a": 1}'::jsonb ? $1"#, &["b".into()]).unwrap(), ["f"]);
    assert_eq!(values(&db, r"SELECT $$?$$, E'\'?', ?::int", &[7.into()]).unwrap(), ["?", "'?", "7"]);
}

fn a_transaction_keeps_all_or_nothing(site: &Site) {
    let db = fruit(site);
    let insert = |id: i32| db.execute("INSERT INTO fruit (id) VALUES (?)", &[id.into()]);
    let begin_with = |id| db.transaction().inspect(|_| _ = insert(id).unwrap()).unwrap();
    begin_with(1).commit().unwrap();
    begin_with(2).rollback().unwrap();
    drop(begin_with(3));
    let failed = begin_with(4);
    assert!(db.transaction().unwrap_err().to_string().contains("already in a transaction"));
    insert(1).unwrap_err();
    assert!(failed.commit().unwrap_err().to_string().contains("rolled back"));
    begin_with(5).commit().unwrap();
    assert_eq!(site.rows("SELECT id FROM fruit ORDER BY id"), ["1", "5"]);
}

fn a_table_writer_is_refused_in_a_transaction(site: &Site) {
    let db = fruit(site);
    let (writer, columns) =
        (|| TableWriter::new(&db, "fruit", Mode::Insert).unwrap(), [Column::new("id", Kind::Integer)]);
    let transaction = db.transaction().unwrap();
    for mut writer in [writer(), writer().commit_each_chunk()] {
        assert!(writer.begin(&columns).unwrap_err().to_string().contains("`Db::transaction`"));
    }
    transaction.commit().unwrap();
    writer().begin(&columns).unwrap();
}

fn errors_keep_their_data(site: &Site) {
    let db = fruit(site);
    let missing = db.execute("DELETE FROM nowhere", &[]).unwrap_err();
    assert_eq!(missing.sqlstate(), site.by_engine(None, Some("42P01"), Some("42S02")));
    assert!(missing.source().is_some());

    let repeated = site.import("id,name\n71,fig\n72,pear\n71,plum\n", "fruit", Mode::Insert, 100).unwrap_err();
    assert_eq!((repeated.line(), repeated.column()), (Some(4), Some("id")), "{repeated}");
    assert_eq!(repeated.sqlstate(), site.by_engine(None, Some("23505"), Some("23000")));
    assert!(repeated.source().is_some());
}

fn debug_shows_no_password(site: &Site) {
    let db = fruit(site);
    let source = Source::open(&db, &Selection::table("fruit")).unwrap();
    let shown = format!("{db:?} {:?} {source:?}", db.transaction().unwrap());
    assert!(shown.contains(site.database()) && shown.contains("fruit"), "{shown}");
    let password = db.url().server().and_then(|server| server.password());
    assert!(password.is_none_or(|password| !shown.contains(&format!(":{password}@"))), "{shown}");
}
