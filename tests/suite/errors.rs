//! Errors carry their place and their cause as data, and `Debug` shows no password.

use std::error::Error as _;
use std::io;

use rowgauge::{Db, Error, Export, Import, Selection, merge};

use crate::support::{Engine, Site};

fn source<T: std::error::Error + 'static>(error: &Error) -> &T {
    error.source().and_then(|source| source.downcast_ref()).unwrap_or_else(|| panic!("{error:?}"))
}

#[test]
fn a_csv_error_has_its_line_and_column() {
    let site = Site::new(Engine::Sqlite);
    let table = "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT, born DATE)";
    Db::open(&site.url).unwrap().execute(table, &[]).unwrap();
    let files: [(&[u8], _, _); 10] = [
        (b"id,name\n1,a\nx,b\n", 3, Some("id")),
        (b"id,name\n1,a\n2,\xff\n", 3, Some("name")),
        (b"id,name\n1,NULL\n", 2, Some("name")),
        (b"id,born\n1,01/02/2020\n", 2, Some("born")),
        (b"id,born\n1,13/02/2020\n2,02/13/2020\n", 3, Some("born")),
        (b"id,name,age\n1,a,2\n", 1, Some("age")),
        (b"id,name\n1,\"a\nb\"\n2,b,c\n", 4, None),
        (b"id,name\n1,\"a\n", 2, None),
        (b"id,name\n1,\"a\"b\n", 2, None),
        (b"1,a\nid,name\n2,b\n", 1, None),
    ];
    for (text, line, column) in files {
        std::fs::write(site.path("t.csv"), text).unwrap();
        let error = Import::new(&site.url, "t").from_file(site.path("t.csv")).unwrap_err();
        assert_eq!((error.line(), error.column(), error.status()), (Some(line), column, 2), "{error}");
    }
}

#[test]
fn file_and_json_errors_keep_their_source() {
    let folder = tempfile::tempdir().unwrap();
    let part = folder.path().join("part.csv");
    let merged = || merge(std::slice::from_ref(&part), &folder.path().join("all.csv")).unwrap_err();
    assert_eq!(source::<io::Error>(&merged()).kind(), io::ErrorKind::NotFound);
    std::fs::write(&part, "id\n").unwrap();
    std::fs::write(folder.path().join("part.csv.part.json"), "{").unwrap();
    assert!(source::<serde_json::Error>(&merged()).is_eof());
}

#[test]
fn a_redis_error_keeps_its_source() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("redis+unix://{}/absent.sock?password=hunter22", folder.path().display());
    let error = rowgauge::RedisCache::connect(&url, "test", "1", std::time::Duration::from_secs(1)).unwrap_err();
    assert!(source::<redis::RedisError>(&error).is_io_error());
    assert!(!format!("{error:?}").contains("hunter22"), "{error:?}");
}

#[test]
fn debug_shows_no_password() {
    let url = "postgres://me:hunter22@localhost/shop";
    let shown = format!("{:?}", (Export::new(url, Selection::table("orders")), Import::new(url, "people")));
    assert!(shown.contains("orders") && shown.contains("people") && !shown.contains("hunter22"), "{shown}");
}

#[test]
fn a_spec_error_has_its_line() {
    let site = Site::new(Engine::Sqlite);
    let path = site.write("spec.toml", "\n\nnot toml\n");
    assert_eq!(rowgauge::Dataset::load(path.to_str().unwrap()).unwrap_err().line(), Some(3));
}
