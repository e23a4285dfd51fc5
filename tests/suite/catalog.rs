//! Keys, constraints, privileges and sequences count for what they really guarantee.

use std::process::Command;

use rowgauge::{Db, ExportStrategy, Import, Mode, Selection};

use crate::support::*;

on!([postgres]:
    not_null_is_trusted_only_where_it_holds, a_key_that_may_repeat_loses_no_row, a_deferrable_key_orders_and_updates,
    row_security_is_not_exported_as_the_table, row_security_takes_imports, a_view_takes_imports, a_refused_copy_says_why,
    rules_run, sequences_move_however_a_column_comes_by_them, a_deferred_failure_moves_no_sequence,
    an_identity_that_is_always_generated_is_matched_by_another_key, a_foreign_table_is_rolled_back,
);
on!([sqlite postgres]: an_upsert_ignores_an_index_that_compares_otherwise);
on!(servers: some_columns_are_not_exported_as_the_table);
on!([mysql]: a_write_that_reaches_myisam_is_refused, a_merge_tables_key_loses_no_row, a_mariadb_sequence_is_moved);
on!([mysql]: an_upsert_minds_an_index_that_the_user_cannot_see);
on!([sqlite]: a_triggers_refusal_names_its_line, a_name_is_no_conflict_clause, a_view_is_written_by_its_triggers);

/// Defines a trigger or routine. It may hold semicolons, and MySQL cannot prepare it.
fn define(site: &Site, statement: &str) {
    if site.engine != Engine::Mysql {
        Db::open(&site.url).unwrap().execute(statement, &[]).unwrap();
        return;
    }
    let [user, password, host, port, database] = url_parts(site);
    let mut client = Command::new("mariadb");
    client.args(["--no-defaults", "-h", host, "-P", port, "-u", user, database, "-e", statement]);
    printed(client.env("MYSQL_PWD", password).output().unwrap(), 0);
}

fn url_parts(site: &Site) -> [&str; 5] {
    site.url.split_once("://").unwrap().1.split([':', '@', '/']).collect::<Vec<_>>().try_into().unwrap()
}

/// Makes the collation `nocase`, unless PostgreSQL was built without ICU.
fn make_nocase(site: &Site) -> bool {
    let has_icu = !site.rows("SELECT 1 FROM pg_collation WHERE collname = 'und-x-icu'").is_empty();
    if has_icu {
        site.sql("CREATE COLLATION nocase (provider = icu, locale = '@colStrength=secondary', deterministic = false)");
    }
    has_icu
}

/// Makes a user with these grants, and returns its URL.
fn user(site: &Site, grants: &[&str]) -> String {
    let name = format!("user_{:x}", rand::random::<u32>());
    site.sql(&format!("CREATE USER {name} {} 'its-own'", site.by_engine("", "PASSWORD", "IDENTIFIED BY")));
    grants.iter().for_each(|grant| site.sql(&format!("GRANT {grant} TO {name}")));
    format!("{}://{name}:its-own@{}", site.by_engine("", "postgres", "mysql"), site.url.split_once('@').unwrap().1)
}

fn import_by(site: &Site, key: &str, csv: &str, mode: Mode) -> rowgauge::Result<rowgauge::Imported> {
    Import::new(&site.url, "t").mode(mode).key(key).from_file(site.write("in.csv", csv))
}

/// Asserts that every strategy writes all the rows of `t`, in pages of two, or refuses to page them for this reason.
#[track_caller]
fn loses_no_row(site: &Site, selection: Selection, unpageable: Option<&str>) {
    let all = text(site.export(Selection::query("SELECT * FROM t"))).unwrap();
    for strategy in site.strategies() {
        let written = text(site.export(selection.clone()).strategy(strategy).chunk(2));
        match unpageable.filter(|_| matches!(strategy, ExportStrategy::Keyset | ExportStrategy::Offset)) {
            Some(reason) => refused(written, &[reason]),
            None => assert_eq!(sorted_lines(&written.unwrap()), sorted_lines(&all), "{strategy:?}"),
        }
    }
}

fn not_null_is_trusted_only_where_it_holds(site: &Site) {
    let rows = "SELECT CASE WHEN n > 5 THEN n END, n FROM generate_series(1, 9) n";
    if site.rows("SHOW server_version_num")[0].parse::<u32>().unwrap() >= 180_000 {
        site.sql(&format!(
            "CREATE TABLE t (k int UNIQUE, n int); INSERT INTO t {rows}; ALTER TABLE t ADD NOT NULL k NOT VALID"
        ));
        loses_no_row(site, Selection::table("t"), None);
        site.sql("DROP TABLE t; CREATE TABLE t (k int NOT NULL NO INHERIT, n int); CREATE TABLE heir () INHERITS (t)");
    } else {
        site.sql("CREATE TABLE t (k int NOT NULL, n int); CREATE TABLE heir () INHERITS (t); ALTER TABLE heir ALTER k DROP NOT NULL");
    }
    site.sql(&format!("INSERT INTO heir {rows}"));
    loses_no_row(site, Selection::table("t").key("k"), None);
}

fn a_key_that_may_repeat_loses_no_row(site: &Site) {
    site.sql("CREATE EXTENSION citext");
    let by_collation = "(k text COLLATE nocase NOT NULL, n int); CREATE UNIQUE INDEX ON t (k COLLATE \"C\")";
    for table in [
        "(k citext NOT NULL, n int); CREATE UNIQUE INDEX ON t (k text_ops)",
        // As a replica's rows are loaded: the late check is a trigger, and does not run.
        "(k citext PRIMARY KEY DEFERRABLE, n int); SET session_replication_role = replica",
    ]
    .into_iter()
    .chain(make_nocase(site).then_some(by_collation))
    {
        site.sql(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t {table}; INSERT INTO t VALUES ('ab', 1), ('aB', 2), ('Ab', 3), ('AB', 4), ('c', 5)"
        ));
        loses_no_row(site, Selection::table("t"), None);
        refused(import_by(site, "k", "k,n\nc,6\n", Mode::Upsert), &["plain unique index"]);
    }
}

fn a_deferrable_key_orders_and_updates(site: &Site) {
    site.sql("CREATE TABLE t (n int, k int PRIMARY KEY DEFERRABLE); INSERT INTO t VALUES (1, 3), (2, 2), (3, 1)");
    site.exports_as(Selection::table("t"), 2, "n,k\n3,1\n2,2\n1,3\n");
    site.import("k,n\n1,7\n2,8\n1,9\n", "t", Mode::Update, 9).unwrap();
    assert_eq!(site.table("t"), "n,k\n9,1\n8,2\n1,3\n");
    refused(site.import("k,n\n1,0\n", "t", Mode::Upsert, 9), &["plain unique index", "deferrable"]);
}

fn an_upsert_ignores_an_index_that_compares_otherwise(site: &Site) {
    // Both ignore the spaces at the end.
    let loose = site.by_engine("COLLATE RTRIM", "bpchar_ops", "");
    site.sql(&format!("CREATE TABLE t (k varchar PRIMARY KEY, n int); CREATE UNIQUE INDEX loose ON t (k {loose}); INSERT INTO t VALUES ('a', 1)"));
    refused(site.import("k,n\na ,2\n", "t", Mode::Upsert, 9), &["different key"]);
    refused(site.import("k\na \n", "t", Mode::Upsert, 9), &["different key"]);
    site.import("k,n\na,3\nb,4\n", "t", Mode::Upsert, 9).unwrap();
    assert_eq!(site.table("t"), "k,n\na,3\nb,4\n");
}

fn row_security_is_not_exported_as_the_table(site: &Site) {
    site.sql(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2); ALTER TABLE t ENABLE ROW LEVEL SECURITY;
         CREATE POLICY few ON t USING (id = 1); CREATE VIEW filtered AS SELECT * FROM t; CREATE VIEW whole AS SELECT * FROM t",
    );
    let url = user(site, &["SELECT ON t, whole"]);
    site.sql(&format!("ALTER VIEW filtered OWNER TO {}", url.split([':', '/']).nth(3).unwrap()));
    for command in [
        "export --out out.csv --table t",
        "export --out out.csv --table filtered",
        "compare --table t",
        "init --table t",
    ] {
        says(site.run(&format!("{command} --db {url}"), 2), &["row-level security", "--query"]);
    }
    assert!(!site.path("out.csv").exists());
    says(site.run(&format!("export --db {url} --query 'SELECT count(*) FROM t' --out -"), 0), &["count 1"]);
    says(site.run(&format!("export --db {url} --table whole --out -"), 0), &["id 1 2"]);
    assert_eq!(site.table("t"), "id\n1\n2\n");
}

fn some_columns_are_not_exported_as_the_table(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, pay DECIMAL(5,2)); INSERT INTO t VALUES (1, 2)");
    let (reader, writer) = (user(site, &["SELECT (id) ON t"]), user(site, &["SELECT (id), INSERT ON t"]));
    for url in [&reader, &writer] {
        for command in ["export --out out.csv", "compare", "init"] {
            says(site.run(&format!("{command} --db {url} --table t"), 2), &["some of its columns", "--query"]);
        }
        says(site.run(&format!("export --db {url} --query 'SELECT id FROM t' --out -"), 0), &["id 1"]);
    }
    let import = |url: &str, csv| Import::new(url, "t").from_file(site.write("in.csv", csv));
    import(&writer, "id,pay\n2,1.5\n3,\n").unwrap();
    refused(import(&writer, "id,pay\n4,1.555\n"), &["line 2, column `pay`"]);
    import(&user(site, &["SELECT (id), INSERT (id) ON t"]), "id\n4\n5\n").unwrap();
    let all = user(site, &["SELECT (id, pay) ON t"]);
    says(site.run(&format!("export --db {all} --table t --out -"), 0), &["id,pay 1,2.00 2,1.50 3, 4, 5,"]);
}

fn an_upsert_minds_an_index_that_the_user_cannot_see(site: &Site) {
    site.sql("CREATE TABLE t (id INT PRIMARY KEY, slot INT DEFAULT 0 UNIQUE, n INT); INSERT INTO t VALUES (1, 0, 0)");
    let url = user(site, &["SELECT (id, n), INSERT (id, n), UPDATE (id, n) ON t"]);
    refused(
        Import::new(&url, "t").mode(Mode::Upsert).key("id").from_file(site.write("in.csv", "id,n\n2,5\n")),
        &["unique index"],
    );
    assert_eq!(site.table("t"), "id,slot,n\n1,0,0\n");
}

fn row_security_takes_imports(site: &Site) {
    site.sql(
        "CREATE TABLE t (id serial PRIMARY KEY, n int); ALTER TABLE t ENABLE ROW LEVEL SECURITY;
         CREATE POLICY adds ON t FOR INSERT WITH CHECK (true); CREATE POLICY few ON t USING (id < 3)",
    );
    let url = user(site, &["ALL ON t", "ALL ON t_id_seq"]);
    let import = |mode, csv| Import::new(&url, "t").mode(mode).from_file(site.write("in.csv", csv)).unwrap();
    import(Mode::Insert, "id,n\n1,0\n7,0\n");
    assert_eq!(site.rows("SELECT nextval('t_id_seq')"), ["8"]);
    import(Mode::Upsert, "id,n\n1,1\n2,1\n");
    assert_eq!(site.table("t"), "id,n\n1,1\n2,1\n7,0\n");
}

fn a_view_takes_imports(site: &Site) {
    site.sql("CREATE TABLE t (id serial PRIMARY KEY, n int); CREATE VIEW v AS SELECT * FROM t");
    site.import("id,n\n8,2\n9,2\n", "v", Mode::Insert, 9).unwrap();
    assert_eq!(site.table("t"), "id,n\n8,2\n9,2\n");
}

fn a_refused_copy_says_why(site: &Site) {
    site.sql("CREATE TABLE t (id int); CREATE MATERIALIZED VIEW m AS SELECT * FROM t");
    let file = site.write("in.csv", "id\n1\n2\n");
    says(Import::new(&user(site, &["SELECT ON t"]), "t").from_file(&file).unwrap_err(), &["permission denied"]);
    refused(Import::new(&site.url, "m").from_file(&file), &["materialized view"]);
}

fn rules_run(site: &Site) {
    site.sql("CREATE TABLE t (id int); CREATE TABLE log (id int); CREATE RULE r AS ON INSERT TO t DO ALSO INSERT INTO log VALUES (NEW.id)");
    site.import("id\n1\n2\n", "t", Mode::Insert, 9).unwrap();
    assert_eq!([site.table("t"), site.table("log")], ["id\n1\n2\n"; 2]);
}

fn sequences_move_however_a_column_comes_by_them(site: &Site) {
    for (schema, next) in [
        ("CREATE SEQUENCE \"it's\"; CREATE TABLE t (id int DEFAULT nextval('\"it''s\"'), n int)", "51"),
        (
            "CREATE SEQUENCE s; CREATE TABLE t (id numeric(9, 2) DEFAULT nextval('s'::text)::numeric(9, 2), n int)",
            "51.00",
        ),
        ("CREATE SEQUENCE s; CREATE TABLE t (id text DEFAULT nextval('s')::text, n int)", "51"),
        (
            "CREATE SEQUENCE s; CREATE DOMAIN d AS int DEFAULT nextval('s'); CREATE DOMAIN e AS d; CREATE TABLE t (id e, n int)",
            "51",
        ),
        ("CREATE TABLE t (id int GENERATED BY DEFAULT AS IDENTITY (INCREMENT -1), n int)", "-8"),
        ("CREATE SEQUENCE s MAXVALUE 20; CREATE TABLE t (id int DEFAULT nextval('s'), n int)", "10"),
        ("CREATE SEQUENCE s START 90; CREATE TABLE t (id int DEFAULT nextval('s'), n int)", "90"),
        (
            "CREATE TABLE base (n int, k serial); CREATE VIEW v AS SELECT * FROM base;
             CREATE VIEW t AS SELECT k AS id, n, (SELECT max(n) FROM base) AS \"a {b\" FROM v",
            "51",
        ),
        (
            "CREATE TABLE parent (id int GENERATED ALWAYS AS IDENTITY, n int) PARTITION BY LIST (n);
             CREATE TABLE t (n int, id int NOT NULL); ALTER TABLE parent ATTACH PARTITION t DEFAULT",
            "51",
        ),
    ] {
        site.sql(&format!("DROP SCHEMA public CASCADE; CREATE SCHEMA public; {schema}"));
        site.import("id,n\n9,0\n50,0\n-7,0\n", "t", Mode::Insert, 2).unwrap();
        let table = if schema.contains("parent") { "parent" } else { "t" };
        assert_eq!(site.rows(&format!("INSERT INTO {table} (n) VALUES (1) RETURNING id")), [next], "{schema}");
    }
    site.sql("DROP TABLE parent; CREATE TABLE t (id serial, n int); INSERT INTO t (n) VALUES (1)");
    import_by(site, "n", "id,n\n70,1\n", Mode::Update).unwrap();
    assert_eq!(site.rows("SELECT nextval('t_id_seq')"), ["71"]);
}

fn a_deferred_failure_moves_no_sequence(site: &Site) {
    site.sql("CREATE TABLE t (id serial PRIMARY KEY, boss int REFERENCES t INITIALLY DEFERRED)");
    refused(site.import("id,boss\n50,9\n", "t", Mode::Insert, 1), &["foreign key"]);
    assert_eq!(site.rows("SELECT nextval('t_id_seq')"), ["1"]);
    site.import("id,boss\n50,51\n51,\n", "t", Mode::Insert, 1).unwrap();
}

fn an_identity_that_is_always_generated_is_matched_by_another_key(site: &Site) {
    site.sql("CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, email text UNIQUE, n int)");
    // The largest goes through the temporary table.
    for rows in [1, 3, 4000] {
        let csv = |n: u32| (1..=rows).fold("id,email,n\n".to_owned(), |csv, id| csv + &format!("{id},e{id},{n}\n"));
        for (mode, n) in [(Mode::Upsert, 1), (Mode::Update, 2), (Mode::Upsert, 3)] {
            import_by(site, "email", &csv(n), mode).unwrap();
            let other_id = csv(9).replace("\n1,e1,", "\n9999,e1,");
            refused(import_by(site, "email", &other_id, mode), &["line 2, column `id`", "GENERATED ALWAYS"]);
            assert!(site.table("t") == csv(n));
        }
    }
    refused(import_by(site, "email", "id,email\n5000,new\n5001,new\n", Mode::Upsert), &["line 3"]);
}

fn a_foreign_table_is_rolled_back(site: &Site) {
    let [user, password, host, port, database] = url_parts(site);
    site.sql(&format!(
        "CREATE EXTENSION postgres_fdw; CREATE TABLE far (k int CHECK (k < 9), n int);
         CREATE SERVER s FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{host}', port '{port}', dbname '{database}');
         CREATE USER MAPPING FOR CURRENT_USER SERVER s OPTIONS (user '{user}', password '{password}');
         CREATE FOREIGN TABLE t (k int NOT NULL, n int) SERVER s OPTIONS (table_name 'far')"
    ));
    refused(site.import("k,n\n1,1\n2,2\n3,3\n9,4\n", "t", Mode::Insert, 2), &["line 5"]);
    assert_eq!(site.table("far"), "k,n\n");
    site.import("k,n\n1,1\n2,2\n3,3\n", "t", Mode::Insert, 2).unwrap();
    // Nothing enforces a foreign table's NOT NULL.
    site.sql("INSERT INTO far VALUES (NULL, 4)");
    let planner_trusts_it = site.rows("SELECT n FROM t WHERE k IS NULL").is_empty();
    loses_no_row(site, Selection::table("t").key("k"), planner_trusts_it.then_some("declared NOT NULL"));
}

fn a_write_that_reaches_myisam_is_refused(site: &Site) {
    site.sql(
        "CREATE TABLE log (id INT PRIMARY KEY) ENGINE = MyISAM; CREATE VIEW v AS SELECT * FROM log; CREATE VIEW w AS SELECT * FROM v;
         CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE between_them (id INT);
         CREATE VIEW safe AS SELECT * FROM t WHERE id NOT IN (SELECT id FROM log)",
    );
    define(site, "CREATE TRIGGER onward AFTER INSERT ON between_them FOR EACH ROW INSERT INTO log VALUES (NEW.id)");
    define(site, "CREATE PROCEDURE note(n INT) REPLACE log VALUES (n)");
    let import = |table| site.import("id\n1\n2\n2\n", table, Mode::Insert, 1);
    for view in ["v", "w"] {
        let result = import(view);
        assert_eq!(site.table("log"), "id\n", "rows of a failed import stayed");
        refused(result, &["`log`, MyISAM"]);
    }
    let trigger = |body| define(site, &format!("CREATE TRIGGER g AFTER INSERT ON t FOR EACH ROW {body}"));
    for body in [
        "INSERT IGNORE INTO `log` (id) VALUES (NEW.id)",
        "UPDATE between_them b, log l SET l.id = NEW.id",
        "DELETE FROM v",
        "INSERT INTO between_them VALUES (NEW.id)",
        "CALL note(NEW.id)",
    ] {
        trigger(body);
        refused(import("t"), &["`log`, MyISAM"]);
        define(site, "DROP TRIGGER g");
    }
    let unseen = user(site, &["SELECT, INSERT ON v"]);
    refused(Import::new(&unseen, "v").from_file(site.path("in.csv")), &["SHOW VIEW"]);
    assert_eq!(site.table("log"), "id\n");
    trigger("SET @seen = (SELECT count(*) FROM log)");
    site.import("id\n1\n2\n", "safe", Mode::Insert, 9).unwrap();
    assert_eq!(site.table("t"), "id\n1\n2\n");
}

fn a_merge_tables_key_loses_no_row(site: &Site) {
    let columns = "(k INT PRIMARY KEY, n INT)";
    site.sql(&format!(
        "CREATE TABLE a {columns} ENGINE = MyISAM; CREATE TABLE b LIKE a; CREATE TABLE t {columns} ENGINE = MERGE UNION = (a, b);
         INSERT INTO a VALUES (1, 1), (2, 1), (3, 1); INSERT INTO b VALUES (2, 2), (3, 2)"
    ));
    assert_eq!(sorted_lines(&site.table("t")), ["1,1", "2,1", "2,2", "3,1", "3,2", "k,n"]);
    let resumable = site.export(Selection::table("t")).resume(true).chunk(2);
    refused(resumable.to_file(site.path("out.csv")), &["does not enforce its keys"]);
}

fn a_mariadb_sequence_is_moved(site: &Site) {
    if site.rows("SELECT VERSION()")[0].contains("MariaDB") {
        site.sql("CREATE SEQUENCE s; CREATE TABLE t (id INT PRIMARY KEY DEFAULT NEXT VALUE FOR s, n INT)");
    } else {
        site.sql("CREATE TABLE t (id INT PRIMARY KEY AUTO_INCREMENT, n INT)");
    }
    site.import("id,n\n1,0\n50,0\n", "t", Mode::Insert, 9).unwrap();
    site.import("id,n\n2,0\n", "t", Mode::Upsert, 9).unwrap();
    site.sql("INSERT INTO t (n) VALUES (1)");
    assert_eq!(site.rows("SELECT id FROM t WHERE n = 1"), ["51"]);
}

fn a_triggers_refusal_names_its_line(site: &Site) {
    site.sql("CREATE TABLE t (id INTEGER PRIMARY KEY)");
    for (raise, cause) in [("FAIL, 'vetoed'", "vetoed"), ("ROLLBACK, 'vetoed'", "vetoed"), ("IGNORE", "skipped")] {
        site.sql("DROP TRIGGER IF EXISTS veto");
        define(
            site,
            &format!("CREATE TRIGGER veto BEFORE INSERT ON T WHEN NEW.id = 3 BEGIN SELECT RAISE({raise}); END"),
        );
        refused(site.import("id\n1\n2\n3\n4\n", "t", Mode::Insert, 9), &["line 4", cause]);
        assert_eq!(site.table("t"), "id\n");
    }
}

fn a_name_is_no_conflict_clause(site: &Site) {
    site.sql(
        "CREATE TABLE t (conflict_zone TEXT DEFAULT 'on conflict ignore', \"on conflict fail\" INT /* ON CONFLICT REPLACE */);
         CREATE TABLE zones (name TEXT UNIQUE)",
    );
    define(
        site,
        "CREATE TRIGGER g AFTER INSERT ON t BEGIN INSERT OR IGNORE INTO zones VALUES (NEW.conflict_zone); END",
    );
    site.import("conflict_zone\na\na\n", "t", Mode::Insert, 9).unwrap();
    assert_eq!(site.table("zones"), "name\na\n");
}

fn a_view_is_written_by_its_triggers(site: &Site) {
    site.sql("CREATE TABLE base (id INTEGER PRIMARY KEY, n INT); CREATE VIEW t AS SELECT * FROM base");
    define(
        site,
        "CREATE TRIGGER adds INSTEAD OF INSERT ON t WHEN NEW.id < 9 BEGIN INSERT INTO base VALUES (NEW.id, NEW.n); END",
    );
    define(site, "CREATE TRIGGER sets INSTEAD OF UPDATE ON t BEGIN UPDATE base SET n = NEW.n WHERE id = OLD.id; END");
    assert_eq!(site.import("id,n\n1,0\n2,0\n", "t", Mode::Insert, 9).unwrap().written.rows, 2);
    refused(site.import("id,n\n3,0\n9,0\n", "t", Mode::Insert, 9), &["line 3", "skipped"]);
    let written = import_by(site, "id", "id,n\n2,5\n7,5\n", Mode::Update).unwrap().written;
    assert_eq!((site.table("base").as_str(), written.rows, written.unmatched), ("id,n\n1,0\n2,5\n", 1, 1));
}
