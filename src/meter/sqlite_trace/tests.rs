//! Real programs on the system's SQLite.

use rowgauge_io::db::{Access, Db, DbUrl};

use super::*;
use crate::results::{Blocks, Usage};

/// 100 customers with 10 orders each. No index leads from a customer to the orders.
const SCHEMA: [&str; 4] = [
    "CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT)",
    "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INT REFERENCES customers ON DELETE CASCADE)",
    "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100) INSERT INTO customers SELECT i, 'c' FROM n",
    "INSERT INTO orders (customer) SELECT a.id FROM customers a, customers b WHERE b.id <= 10",
];
const ALL: &str = "SELECT customer FROM orders";
const ONE: &str = "SELECT name FROM customers WHERE id = ?";

struct Traced {
    sql: SqlActivity,
    delivered: u64,
    printed: String,
}

/// Runs a command in the folder of `shop.db`.
#[track_caller]
fn trace(words: &[&str]) -> Traced {
    let scratch = ScratchFolder::new().unwrap();
    let db = Db::connect(&DbUrl::Sqlite(scratch.join("shop.db")), Access::Create).unwrap();
    SCHEMA.iter().for_each(|sql| db.run(sql).unwrap());
    drop(db);
    let trace = SqliteTrace::start(&scratch.join("shop.db"), &scratch, None).unwrap();
    let mut command = Command::new(words[0]);
    trace.attach(command.args(&words[1..]).current_dir(scratch.join("")).env("LD_PRELOAD", "libm.so.6"));
    preload_into(&mut command);
    let output = command.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let so_far = trace.delivered_rows.clone();
    let (sql, delivered) = (trace.finish(), so_far.load(std::sync::atomic::Ordering::Relaxed));
    Traced { sql, delivered, printed: String::from_utf8(output.stdout).unwrap() }
}

#[track_caller]
fn python(script: &str) -> Traced {
    let start =
        "import os, sqlite3, subprocess, threading, time\ndb = sqlite3.connect('shop.db', isolation_level=None)";
    trace(&["python3", "-c", &format!("{start}\n{script}")])
}

impl Traced {
    #[track_caller]
    fn of(&self, text: &str) -> &Usage {
        self.sql.statements.get(text).unwrap_or_else(|| panic!("no `{text}` in {:#?}", self.sql))
    }

    #[track_caller]
    fn counts(&self, text: &str) -> [u64; 3] {
        [self.of(text).calls, self.of(text).rows, self.of(text).most_rows]
    }

    #[track_caller]
    fn scanned(&self, text: &str) -> Vec<(&str, u64)> {
        self.of(text).scanned.iter().map(|(table, &steps)| (table.as_str(), steps)).collect()
    }

    #[track_caller]
    fn is_a_query_for_each_row(&self) {
        assert_eq!((self.counts(ALL), self.counts(ONE)), ([1, 1000, 1000], [1000, 1000, 1]));
        assert_eq!((self.scanned(ALL), self.scanned(ONE)), (vec![("orders", 999)], vec![]));
        assert_eq!((&self.sql.not_measured, &self.sql.longest_transaction), (&None, &None));
        assert!(self.delivered >= 2000);
    }
}

#[test]
#[ignore = "needs PHP: run scripts/test"]
fn the_rows_of_the_schema_are_booked_to_no_statement() {
    // The first needs no schema, and is gone before the second has SQLite read it.
    let script = "$db = new PDO('sqlite:shop.db'); $db->query('PRAGMA schema_version')->fetchAll();
                  $db->query('SELECT customer FROM orders')->fetchAll();";
    let traced = trace(&["php", "-r", script]);
    assert_eq!((traced.counts("PRAGMA schema_version"), traced.counts(ALL)), ([1, 1, 1], [1, 1000, 1000]));
}

#[test]
fn python_is_traced_and_other_databases_are_not() {
    let traced = python(&format!(
        "for row in db.execute('{ALL}'): db.execute('{ONE}', row).fetchall()
for other in [':memory:', 'other.db']: sqlite3.connect(other).execute('SELECT 1').fetchall()
print(os.environ['LD_PRELOAD'])"
    ));
    traced.is_a_query_for_each_row();
    assert_eq!((traced.sql.statements.len(), traced.of(ONE).most_parameters), (2, 1));
    assert!(traced.printed.starts_with("libm.so.6:/"), "{}", traced.printed);
}

#[test]
#[ignore = "needs PHP, Ruby and the sqlite3 shell: run scripts/test"]
fn php_ruby_and_the_shell_are_traced() {
    let php = format!(
        "$db = new PDO('sqlite:shop.db'); $one = $db->prepare('{ONE}');
         foreach ($db->query('{ALL}') as $row) {{ $one->execute([$row[0]]); $one->fetchAll(); }}"
    );
    trace(&["php", "-r", &php]).is_a_query_for_each_row();
    let ruby =
        format!("db = SQLite3::Database.new('shop.db'); db.execute('{ALL}') {{ |row| db.execute('{ONE}', row) }}");
    trace(&["ruby", "-rsqlite3", "-e", &ruby]).is_a_query_for_each_row();
    let shell =
        trace(&["sqlite3", "shop.db", &format!("{ALL}; {}", format!("{};", ONE.replace('?', "7")).repeat(1000))]);
    shell.is_a_query_for_each_row();
    assert_eq!(shell.printed.lines().count(), 2000);
}

#[test]
fn a_program_that_links_sqlite_may_still_configure_it_and_read_its_counters() {
    const PROGRAM: &str = r#"
        #[link(name = "libsqlite3.so.0", modifiers = "+verbatim")]
        unsafe extern "C" {
            fn sqlite3_config(option: i32, ...) -> i32;
            fn sqlite3_open(path: *const u8, db: *mut usize) -> i32;
            fn sqlite3_prepare_v2(db: usize, sql: *const u8, length: i32, statement: *mut usize, tail: usize) -> i32;
            fn sqlite3_step(statement: usize) -> i32;
            fn sqlite3_stmt_status(statement: usize, counter: i32, reset: i32) -> i32;
        }
        fn main() { unsafe {
            let (mut db, mut statement) = (0, 0);
            assert_eq!((sqlite3_config(2), sqlite3_open("shop.db\0".as_ptr(), &mut db)), (0, 0));
            sqlite3_prepare_v2(db, "SELECT customer FROM orders\0".as_ptr(), -1, &mut statement, 0);
            while sqlite3_step(statement) == 100 {}
            print!("{}", sqlite3_stmt_status(statement, 4, 0));
        } }"#;
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("job.rs"), PROGRAM).unwrap();
    assert!(Command::new("rustc").arg("job.rs").current_dir(&folder).status().unwrap().success());
    let traced = trace(&[folder.path().join("job").to_str().unwrap()]);
    assert_eq!((traced.counts(ALL), traced.of(ALL).examined), ([1, 1000, 1000], Some(traced.printed.parse().unwrap())));
}

#[test]
fn forks_threads_and_child_programs_add_up_even_when_killed() {
    let traced = python(&format!(
        "def work() -> None:
    own = sqlite3.connect('shop.db')
    for _ in range(1000): own.execute('{ONE}', [1]).fetchall()
if os.fork() == 0:
    work()
    os._exit(0)
threads = [threading.Thread(target=work) for _ in range(2)]
for thread in threads: thread.start()
subprocess.run(['python3', '-c', 'import sqlite3; sqlite3.connect(\"shop.db\").execute(\"{ONE}\", [1]).fetchall()'])
for thread in threads: thread.join()
os.wait()
db.execute('BEGIN'); db.execute('DELETE FROM orders WHERE id > 900')
unfinished = db.execute('{ALL}'); unfinished.fetchmany(600)
os.kill(os.getpid(), 9)"
    ));
    assert_eq!((traced.counts(ONE), traced.counts(ALL)), ([3001, 3001, 1], [1, 512, 512]));
    assert_eq!((traced.sql.longest_transaction.unwrap().rows, traced.sql.not_measured), (100, None));
}

#[test]
fn a_cascade_or_trigger_names_the_table_that_it_scans() {
    let traced = python(
        "db.execute('CREATE TRIGGER t AFTER UPDATE ON customers BEGIN SELECT count(*) FROM orders WHERE customer = NEW.id; END')
db.execute('UPDATE customers SET name = 1')
db.execute('DELETE FROM customers WHERE name = 2')
db.execute('PRAGMA foreign_keys = ON')
db.execute('DELETE FROM customers WHERE id <= 2')",
    );
    let (update, delete) = ("UPDATE customers SET name = ?", "DELETE FROM customers WHERE id <= ?");
    assert_eq!((traced.counts(update), traced.counts(delete)), ([1, 100, 100], [1, 2, 2]));
    let scanned = &traced.of(update).scanned;
    assert!(scanned["orders"].abs_diff(100 * 999) < 10 && scanned["customers"].abs_diff(99) < 10, "{scanned:?}");
    assert_eq!(traced.scanned("DELETE FROM customers WHERE name = ?"), [("customers", 99)]);
    assert!(matches!(traced.scanned(delete)[..], [("orders", 1900..)]), "{:?}", traced.scanned(delete));
}

#[test]
fn writes_are_counted_with_their_transaction_and_without_their_values() {
    let traced = python(
        "db.execute('BEGIN')
db.executemany('UPDATE orders SET customer = 1 WHERE id = ?', [[id] for id in range(1, 301)])
db.execute(\"INSERT INTO customers (name) VALUES ('secret') RETURNING id\").close()
time.sleep(0.05); db.execute('COMMIT')
db.execute('SELECT id FROM orders WHERE id IN (' + '?,' * 19_999 + '?)', range(20_000)).fetchall()
db.execute('SELECT 1 FROM orders').fetchall()
sqlite3.connect('shop.db').execute('CREATE TABLE other (a)')
db.execute('SELECT 1 FROM orders').fetchall()",
    );
    let (longest, list) =
        (traced.sql.longest_transaction.as_ref().unwrap(), traced.of("SELECT id FROM orders WHERE id IN (…)"));
    assert_eq!((longest.rows, &*longest.statement), (301, "UPDATE orders SET customer = ? WHERE id = ?"));
    assert_eq!((list.most_parameters, list.most_bytes, list.rows), (20_000, 40_035, 1000));
    // SQLite ran the second call twice, since the schema had changed.
    assert_eq!(traced.counts("SELECT ? FROM orders"), [2, 2000, 1000]);
    assert!(!format!("{:?}", traced.sql).contains("secret") && traced.sql.locks == Some(Vec::new()));
}

#[test]
fn a_schema_change_locks_its_table_and_a_rebuild_does_from_its_start() {
    let traced = python(
        "db.executescript('''CREATE INDEX by_name ON customers (name);
CREATE TEMP TABLE notes (a); CREATE INDEX by_a ON notes (a);
BEGIN; CREATE TABLE rebuilt (id INTEGER PRIMARY KEY, customer INT); INSERT INTO rebuilt SELECT * FROM orders;
DROP TABLE orders; ALTER TABLE rebuilt RENAME TO orders; COMMIT''')",
    );
    let locks = traced.sql.locks.unwrap();
    let taken: Vec<_> = locks.iter().map(|lock| (&*lock.table, lock.blocks, &*lock.statement)).collect();
    let index = "CREATE INDEX by_name ON customers (name)";
    assert_eq!(taken, [("customers", Blocks::Writers, index), ("orders", Blocks::Writers, "DROP TABLE orders")]);
    assert!(locks[1].held_during.contains(&"INSERT INTO rebuilt SELECT * FROM orders".into()), "{locks:?}");
    assert!(locks[1].seconds > traced.sql.longest_transaction.unwrap().seconds);
}

#[test]
fn what_could_not_be_traced_is_not_measured() {
    let untraced = "subprocess.run(['python3', '-c', 'import sqlite3; sqlite3.connect(\"shop.db\")'], env={'PATH': os.environ['PATH']})";
    for (traced, reason) in [
        (python(&format!("db.execute('{ALL}'); {untraced}")), Some(UNSEEN)),
        (python(&format!("db.set_trace_callback(len); db.execute('{ALL}')")), Some(OWN_TRACE)),
        (trace(&["true"]), None),
    ] {
        assert_eq!(traced.sql.not_measured.as_deref(), reason);
    }
}

#[test]
fn steps_are_right_past_the_32_bits_of_sqlites_counter() {
    let (mut calls, mut counter) = (Calls::new(Names::of(Path::new("absent.db")), None), 0u64);
    let all_steps = [4_294_967_000, 500, 9_000_000_123];
    for steps in all_steps {
        let record = |kind, counter: u64| ring::Record { kind, steps: counter as u32, ..Default::default() };
        calls.take(&record(ring::kind::START, counter), ALL.as_bytes());
        let laps = (counter + steps) / u64::from(hook::LAP) - counter / u64::from(hook::LAP);
        (0..laps).for_each(|_| calls.take(&record(ring::kind::LAP, 0), &[]));
        counter += steps;
        calls.take(&record(ring::kind::END, counter), &[]);
    }
    assert_eq!(calls.finish(Path::new("")).statements[ALL].examined, Some(all_steps.iter().sum()));
}

#[test]
fn a_string_in_double_quotes_is_a_value() {
    let traced = python(
        r#"for word in ['secret', 'other']: db.execute(f'SELECT "Name", "{word}" FROM "customers" c WHERE "c"."id" IS "{word}"')
db.execute('CREATE TABLE "new" ("a" TEXT DEFAULT "secret", b)')
db.execute('SELECT coalesce("a", "secret") AS "x" FROM new WHERE "b" = "secret" ORDER BY "x"')"#,
    );
    assert_eq!(traced.of(r#"SELECT "Name", ? FROM "customers" c WHERE "c"."id" IS ?"#).calls, 2);
    traced.of(r#"CREATE TABLE "new" ("a" TEXT DEFAULT ?, b)"#);
    traced.of(r#"SELECT coalesce("a", ?) AS "x" FROM new WHERE "b" = ? ORDER BY "x""#);
}
