//! `--grow`: copies of a user's own database, with their rows multiplied.

use std::process::Command;

use rowgauge::Db;
use rowgauge_io::db::scratch::{ScratchDb, ScratchFolder};

use crate::support::{Engine, Site, for_any, printed, says};

const TABLES: [&str; 10] = [
    "countries",
    "customers",
    "events",
    "order_lines",
    "order_log",
    "orders",
    "products",
    "profiles",
    "schema_migrations",
    "shipments",
];

/// Runs statements that each end a line with `;`.
fn run(site: &Site, script: &str) {
    let db = Db::open(&site.url).unwrap();
    for statement in script.split(";\n").filter(|statement| !statement.trim().is_empty()) {
        db.run(statement).unwrap_or_else(|error| panic!("{statement}: {error}"));
    }
}

fn shop(site: &Site) {
    let schema = site.by_engine(
        include_str!("../samples/growing/sqlite.sql"),
        include_str!("../samples/growing/postgres.sql"),
        include_str!("../samples/growing/mysql.sql"),
    );
    run(site, &format!("{schema}{}", include_str!("../samples/growing/rows.sql")));
}

/// `INSERT`s rows for the numbers from 1 to `rows`, which `values` has as `#`.
fn fill(site: &Site, table: &str, rows: u32, values: &str) {
    let rows: Vec<_> = (1..=rows).map(|n| format!("({})", values.replace('#', &n.to_string()))).collect();
    run(site, &format!("INSERT INTO {table} VALUES {}", rows.join(", ")));
}

/// The copy, and what was printed.
#[track_caller]
fn seed(site: &Site, options: &str, status: i32) -> (Site, String) {
    let copy = Site::new(site.engine);
    let said = site.run(&format!("seed --grow DB --db {} {options}", copy.url), status);
    (copy, said)
}

fn number(site: &Site, query: &str) -> i64 {
    site.rows(query)[0].parse().unwrap()
}

fn count(site: &Site, rows: &str) -> i64 {
    number(site, &format!("SELECT count(*) FROM {rows}"))
}

fn all_rows(site: &Site) -> Vec<Vec<String>> {
    TABLES.iter().map(|table| site.rows(&format!("SELECT * FROM {table}"))).collect()
}

fn definitions(site: &Site) -> Vec<String> {
    let objects = |kind: &str, names: &str| -> Vec<String> {
        let shown = |name: &String| site.rows(&format!("SHOW CREATE {kind} {name}")).concat();
        let without_counter = |text: String| {
            text.split(' ').filter(|word| !word.starts_with("AUTO_INCREMENT=")).collect::<Vec<_>>().join(" ")
        };
        site.rows(names).iter().map(shown).map(without_counter).collect()
    };
    match site.engine {
        Engine::Sqlite => site.rows("SELECT name, sql FROM sqlite_schema ORDER BY name"),
        Engine::Postgres => {
            let dump = printed(Command::new("pg_dump").args(["--schema-only", &site.url]).output().unwrap(), 0);
            dump.lines().filter(|line| !line.starts_with('\\')).map(str::to_owned).collect()
        }
        Engine::Mysql => {
            let own = |list: &str, of: &str| {
                format!("SELECT {list} FROM information_schema.{of}_schema = DATABASE() ORDER BY 1")
            };
            let tables = objects("TABLE", &own("table_name", "tables WHERE table"));
            [tables, site.rows(&own("trigger_name, action_statement, sql_mode", "triggers WHERE trigger"))].concat()
        }
    }
}

fn assert_whole(copy: &Site) {
    for (child, parent, on) in [
        ("customers", "countries", "c.country = p.code"),
        ("customers", "customers", "COALESCE(c.referrer_id, c.id) = p.id"),
        ("profiles", "customers", "c.customer_id = p.id"),
        ("orders", "customers", "c.customer_id = p.id"),
        ("orders", "orders", "COALESCE(c.previous_id, c.id) = p.id"),
        ("order_lines", "orders", "c.order_id = p.id"),
        ("order_lines", "products", "c.sku = p.sku"),
        ("shipments", "order_lines", "c.order_id = p.order_id AND c.place = p.place"),
        ("events", "orders", "c.order_id = p.id"),
        ("order_log", "orders", "c.order_id = p.id"),
    ] {
        assert_eq!(count(copy, &format!("{child} c JOIN {parent} p ON {on}")), count(copy, child), "{child}: {on}");
    }
    assert_eq!(count(copy, "customers WHERE last_order_id NOT IN (SELECT id FROM orders)"), 0);
}

on!(every database: a_shop_grows_with_its_schema_keys_and_shares, any_table_gets_any_size_exactly);

fn a_shop_grows_with_its_schema_keys_and_shares(site: &Site) {
    shop(site);
    let before = (definitions(site), all_rows(site));
    let (copy, said) = seed(site, "--table orders --rows 2533", 0);
    says(said, &["Growing orders", "countries, schema_migrations", "--multiply", "order_log.order_id=orders.id"]);
    assert_eq!((definitions(site), all_rows(site)), before);
    assert_eq!(definitions(&copy), before.0);
    assert_eq!(all_rows(&seed(site, "--table orders --rows 2533", 0).0), all_rows(&copy));

    assert_whole(&copy);
    assert_eq!(
        ["orders", "order_log", "countries", "schema_migrations"].map(|rows| count(&copy, rows)),
        [2533, 2533, 2, 2]
    );
    for rows in ["customers", "order_lines", "products", "profiles", "shipments", "events", "paid_orders"] {
        let ratio = count(&copy, rows) as f64 / count(site, rows) as f64 / (2533.0 / 200.0);
        assert!((0.97..1.03).contains(&ratio), "{rows}: {ratio}");
    }
    // Each copy has customers of its own.
    assert_eq!(number(&copy, "SELECT max(n) FROM (SELECT count(*) AS n FROM orders GROUP BY customer_id) t"), 10);
    assert_eq!(copy.rows("SELECT DISTINCT note FROM profiles"), [r#"It's a "note" \ é"#]);
    assert_eq!(count(&copy, "(SELECT DISTINCT settings FROM customers) t"), 20);

    let last = number(&copy, "SELECT max(id) FROM orders");
    copy.sql("INSERT INTO orders (customer_id, status, total) VALUES (1, 'new', 5)");
    assert_eq!(count(&copy, &format!("order_log WHERE order_id > {last}")), 1);
    assert_eq!(site.scratch_files(), 0);
}

fn any_table_gets_any_size_exactly(site: &Site) {
    shop(site);
    for (table, rows) in [("orders", 1), ("orders", 37), ("customers", 47), ("order_lines", 401), ("shipments", 33)] {
        let (copy, _) = seed(site, &format!("--table {table} --rows {rows}"), 0);
        assert_eq!(count(&copy, table), rows);
        assert_whole(&copy);
    }
}

#[test]
fn random_cycles_of_rows_are_cut_where_they_can_be() {
    let rows = proptest::collection::vec((0..12usize, 0..12usize, 0..12usize), 12);
    for_any(12, (rows, 1..40i64), |(rows, size)| {
        let site = Site::sqlite();
        let values = |row: &dyn Fn(usize) -> String| (0..12).map(row).collect::<Vec<_>>().join(", ");
        run(
            &site,
            &format!(
                "PRAGMA foreign_keys = OFF;
             CREATE TABLE a (id integer PRIMARY KEY, b int NOT NULL REFERENCES b, next int UNIQUE REFERENCES a);
             CREATE TABLE b (id integer PRIMARY KEY, a int REFERENCES a, other int NOT NULL REFERENCES b);
             INSERT INTO a VALUES {};
             INSERT INTO b VALUES {}",
                values(&|at| format!("({at}, {}, {})", rows[at].0, (at + 5) % 12)),
                values(&|at| format!("({at}, {}, {})", rows[at].1, rows[at].2)),
            ),
        );
        let (copy, _) = seed(&site, &format!("--table a --rows {size}"), 0);
        assert_eq!((count(&copy, "a"), count(&copy, "pragma_foreign_key_check")), (size, 0));
    });
}

on!(every database: unique_values_of_every_sort_stay_unique_and_fit, guesses_can_be_corrected);

fn unique_values_of_every_sort_stay_unique_and_fit(site: &Site) {
    let bytes = site.by_engine("blob", "bytea", "binary(16)");
    site.sql(&format!(
        "CREATE TABLE things (code char(5) PRIMARY KEY, slug varchar(30) NOT NULL UNIQUE, digest char(32) UNIQUE,
            raw {bytes} UNIQUE, day date UNIQUE, moment {} UNIQUE, big bigint UNIQUE, email varchar(18) UNIQUE, unset int UNIQUE)",
        site.by_engine("datetime", "timestamptz", "datetime")
    ));
    let (hex, slugs) = ("0000000000000000000000000000000#", "CASE # WHEN 1 THEN 'post' ELSE 'post-#' END");
    let raw = if site.engine == Engine::Postgres { format!("'\\x{hex}'") } else { format!("x'{hex}'") };
    let rest = "'2024-01-0#', '2024-01-01 10:00:0#', #000000000000000000, 'anna#@example.com', NULL";
    fill(site, "things", 9, &format!("'AB#', {slugs}, '{hex}', {raw}, {rest}"));
    let (copy, _) = seed(site, "--rows 3000", 0);
    let fitting = "length(code) <= 5 AND slug LIKE 'post%' AND length(digest) = 32 AND length(raw) = 16
        AND day IS NOT NULL AND moment IS NOT NULL AND email LIKE '%@example.com' AND length(email) <= 18 AND unset IS NULL";
    assert_eq!(count(&copy, &format!("things WHERE {fitting}")), 3000);
}

fn guesses_can_be_corrected(site: &Site) {
    site.sql(
        "CREATE TABLE order_statuses (id int PRIMARY KEY, name varchar(9)); CREATE TABLE customers (id int PRIMARY KEY, name varchar(9));
         CREATE TABLE orders (id int PRIMARY KEY, order_status_id int, customer_id int, seller int);
         CREATE TABLE django_admin_log (id int PRIMARY KEY); CREATE TABLE unused (id int PRIMARY KEY)",
    );
    fill(site, "order_statuses", 1, "#, 'new'");
    fill(site, "customers", 3, "#, 'c#'");
    fill(site, "orders", 10, "#, 1, # % 4, 2");
    fill(site, "django_admin_log", 30, "#");
    let sizes = |options: &str| {
        let (copy, _) = seed(site, &format!("--rows 100 {options}"), 0);
        let distinct = |column| number(&copy, &format!("SELECT count(DISTINCT {column}) FROM orders"));
        assert_eq!((count(&copy, "orders"), count(&copy, "orders WHERE customer_id = 0")), (100, 20));
        [count(&copy, "order_statuses"), count(&copy, "customers"), distinct("customer_id"), distinct("seller")]
    };
    assert_eq!(sizes(""), [1, 30, 31, 1]);
    assert_eq!(sizes("--keep customers --multiply order_statuses"), [10, 3, 4, 1]);
    assert_eq!(sizes("--reference orders.seller=customers.id --reference orders.customer_id=none"), [1, 30, 4, 10]);
    for (options, message) in [
        ("--keep custmers", "unknown table `custmers`"),
        ("--reference orders.seler=customers.id", "unknown column `seler`"),
        ("--reference orders.seller", "write it like"),
        ("--table unused", "`unused` is empty"),
        ("--table orders --keep orders", "cannot both stay and grow"),
    ] {
        says(seed(site, &format!("--rows 100 {options}"), 2).1, &[message]);
    }
}

on!(every database: polymorphic_references_follow_their_parents, text_may_refer_to_a_key_of_another_type);

fn polymorphic_references_follow_their_parents(site: &Site) {
    run(
        site,
        "CREATE TABLE users (id INTEGER PRIMARY KEY);
         CREATE TABLE blog_posts (id INTEGER PRIMARY KEY, author_id INTEGER);
         CREATE TABLE countries (id INTEGER PRIMARY KEY);
         CREATE TABLE comments (id INTEGER PRIMARY KEY, subject_type VARCHAR(20), subject_id INTEGER);
         CREATE TABLE flags (id INTEGER PRIMARY KEY, owner_type VARCHAR(20), owner_id INTEGER);
         CREATE TABLE django_content_type (id INTEGER PRIMARY KEY, app_label VARCHAR(20), model VARCHAR(20));
         CREATE TABLE likes (id INTEGER PRIMARY KEY, content_type_id INTEGER, object_id INTEGER);
         INSERT INTO django_content_type VALUES (1, 'blog', 'post');
         INSERT INTO flags VALUES (1, 'Country', 2), (2, 'User', 2)",
    );
    fill(site, "users", 3, "#");
    fill(site, "countries", 3, "#");
    fill(site, "blog_posts", 10, "#, 1");
    fill(site, "comments", 10, "#, 'Blog::Post', #");
    fill(site, "comments", 3, "10 + #, 'User', #");
    fill(site, "likes", 10, "#, 1, #");
    let (copy, said) = seed(site, "--table blog_posts --rows 100", 0);
    says(said, &["comments.subject_id=blog_posts.id", "in them: blog_posts.author_id, flags.owner_id ("]);
    for (parents, children, rows) in [
        ("blog_posts", "comments c ON c.subject_type = 'Blog::Post' AND c.subject_id", 100),
        ("users", "comments c ON c.subject_type = 'User' AND c.subject_id", 30),
        ("blog_posts", "likes c ON c.object_id", 100),
    ] {
        let with_a_child = format!("SELECT count(DISTINCT p.id) FROM {parents} p JOIN {children} = p.id");
        assert_eq!(number(&copy, &with_a_child), rows, "{children}");
    }
    assert_eq!(count(&copy, "flags WHERE owner_id <> 2"), 0);
    let (part, _) = seed(site, "--table comments --rows 20", 0);
    assert_eq!(count(&part, "comments WHERE subject_type = 'User' AND subject_id NOT IN (SELECT id FROM users)"), 0);
    assert_eq!(
        count(&part, "comments WHERE subject_type <> 'User' AND subject_id NOT IN (SELECT id FROM blog_posts)"),
        0
    );
}

fn text_may_refer_to_a_key_of_another_type(site: &Site) {
    let uuid = site.by_engine("TEXT", "UUID", "CHAR(36)");
    run(
        site,
        &format!(
            "CREATE TABLE users (id {uuid} PRIMARY KEY);
             CREATE TABLE orders (id INTEGER PRIMARY KEY);
             CREATE TABLE events (id INTEGER PRIMARY KEY, user_id VARCHAR(40), subject VARCHAR(20))"
        ),
    );
    fill(site, "users", 5, "'0000000#-0000-4000-8000-00000000000#'");
    fill(site, "orders", 5, "#");
    fill(site, "events", 5, "#, '0000000#-0000-4000-8000-00000000000#', '#'");
    let (copy, _) = seed(site, "--table events --rows 20 --reference events.subject=orders.id", 0);
    let values = |of: &str| std::collections::BTreeSet::from_iter(copy.rows(&format!("SELECT {of}")));
    assert_eq!(values("user_id FROM events"), values("id FROM users"));
    assert_eq!(values("subject FROM events"), values("id FROM orders"));
}

on!(every database: what_cannot_grow_is_refused_and_leaves_nothing, a_sweep_runs_on_a_grown_copy);

fn what_cannot_grow_is_refused_and_leaves_nothing(site: &Site) {
    says(seed(site, "--rows 10", 2).1, &["no tables"]);
    site.sql("CREATE TABLE codes (code char(1) PRIMARY KEY); CREATE TABLE seats (id int PRIMARY KEY CHECK (id < 50))");
    says(seed(site, "--rows 10", 2).1, &["no rows to multiply"]);
    fill(site, "codes", 9, "'#'");
    fill(site, "seats", 9, "#");
    says(seed(site, "--table codes --rows 100", 2).1, &["`codes.code` is too narrow", "after 36"]);
    let (copy, said) = seed(site, "--table seats --keep codes --rows 100", 2);
    says(said, &["CHECK", "`seats.id`"]);
    let again = format!("seed --grow DB --db {} --table seats --keep codes --rows 45", copy.url);
    site.run(&again, 0);
    says(site.run(&again, 2), &["is not empty"]);
    says(site.run("seed --grow DB --db DB --rows 45", 2), &["the source itself"]);
    assert_eq!((count(site, "seats"), count(&copy, "seats"), site.scratch_files()), (9, 45, 0));
}

fn a_sweep_runs_on_a_grown_copy(site: &Site) {
    shop(site);
    if site.engine == Engine::Postgres {
        site.sql(&format!("ALTER DATABASE {} SET default_transaction_read_only = on", site.database()));
    }
    let said = site.run("compare --grow DB --table orders --strategy cursor --rows 150,900 --repeats 1", 0);
    assert_eq!(said.matches("Growing orders").count(), 1, "{said}");
    assert_eq!(site.results().options.data, "orders of a grown copy");
    let query = "--query 'SELECT o.id, email FROM orders o JOIN customers c ON c.id = customer_id'";
    site.run(&format!("compare --grow DB --table orders {query} --strategy cursor --rows 300 --repeats 1"), 0);
    assert_eq!(site.scratch_files(), 0);
}

#[test]
fn where_the_copies_go_is_checked_before_anything_is_read() {
    let site = Site::sqlite();
    site.sql("CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (1)");
    for (options, message) in [
        ("--grow postgresql+psycopg2://db.invalid/shop", "another machine"),
        ("--grow mysql2://db.invalid/shop --db postgres://db.invalid/x", "the source is MySQL"),
        ("--grow DB --dataset orders", "--grow cannot be used with --dataset"),
        ("--keep t", "name its source with --grow"),
        ("--grow DB --expect rss=flat --save-baseline DB", "the database itself"),
    ] {
        says(site.run(&format!("check --budget 1GiB {options}"), 2), &[message]);
    }
    site.run("seed --grow sqlite:///site.db --db big.db --rows 5", 0);
    site.sql("WITH RECURSIVE c (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM c WHERE n <= 1000000) INSERT INTO t SELECT n FROM c");
    says(site.run("seed --grow DB --db other.db --rows 5", 2), &["too large to copy"]);
    assert!(!site.path("other.db").exists());
}

#[test]
fn a_sqlite_source_keeps_its_bytes_and_the_copy_its_settings() {
    let site = Site::sqlite();
    run(
        &site,
        "PRAGMA journal_mode = WAL;
         PRAGMA user_version = 7;
         PRAGMA application_id = 9;
         PRAGMA foreign_keys = OFF;
         CREATE TABLE posts (id integer PRIMARY KEY AUTOINCREMENT, body text, reply_to int REFERENCES posts);
         CREATE VIRTUAL TABLE search USING fts5(body, content='posts', content_rowid='id');
         CREATE VIRTUAL TABLE notes USING fts5(body);
         CREATE VIRTUAL TABLE boxes USING rtree(id, low, high);
         INSERT INTO posts VALUES (1, 'red fox', NULL), (2, 'blue fox', 4), (900, 'gone', NULL);
         DELETE FROM posts WHERE id = 900;
         INSERT INTO notes VALUES ('green');
         INSERT INTO boxes VALUES (1, 2, 3)",
    );
    let files = || {
        let paths = site.folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (std::fs::read(&path).ok(), path)).collect::<Vec<_>>()
    };
    let before = files();
    let (copy, _) = seed(&site, "--table posts --rows 100", 0);
    assert!(files() == before);
    assert_eq!(definitions(&copy), definitions(&site));
    let pragmas = "SELECT * FROM pragma_journal_mode, pragma_user_version, pragma_application_id, sqlite_sequence";
    assert_eq!(copy.rows(pragmas), ["wal|7|9|posts|900"]);
    let found = ["search('red')", "notes('green')", "boxes WHERE low < 5", "pragma_foreign_key_check"];
    assert_eq!(found.map(|rows| count(&copy, rows)), [50, 50, 1, 50]);

    // A row that so far is only in the log of a running application.
    let application = Db::open(&site.url).unwrap();
    application.run("INSERT INTO posts (body) VALUES ('new')").unwrap();
    assert_eq!(count(&seed(&site, "--table posts --rows 6", 0).0, "posts WHERE body = 'new'"), 2);
}

on!([postgres]: a_postgres_copy_has_all_but_what_reaches_out);

fn a_postgres_copy_has_all_but_what_reaches_out(site: &Site) {
    run(site, &format!(
        "CREATE SCHEMA \"Sales\";
         CREATE EXTENSION citext;
         CREATE EXTENSION btree_gist;
         CREATE DOMAIN handle AS citext CHECK (VALUE ~ '^[a-z0-9]+$');
         CREATE TABLE \"Sales\".rooms (id serial PRIMARY KEY, name handle UNIQUE, tags text[], is_default bool);
         CREATE TABLE zones (id int PRIMARY KEY);
         CREATE TABLE bookings (id int, zone int REFERENCES zones, room int REFERENCES \"Sales\".rooms, during daterange,
             PRIMARY KEY (id, zone)) PARTITION BY LIST (zone);
         CREATE TABLE bookings_1 PARTITION OF bookings FOR VALUES IN (1);
         ALTER TABLE bookings_1 ADD EXCLUDE USING gist (room WITH =, during WITH &&);
         CREATE TABLE visits (id int PRIMARY KEY, room int) PARTITION BY HASH (id);
         CREATE TABLE visits_0 PARTITION OF visits FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE visits_1 PARTITION OF visits FOR VALUES WITH (MODULUS 2, REMAINDER 1);
         CREATE TABLE loose (room int);
         INSERT INTO zones VALUES (1);
         INSERT INTO \"Sales\".rooms (name, tags) SELECT 'room' || n, '{{a,\"b c\"}}' FROM generate_series(1, 10) n;
         INSERT INTO bookings SELECT n, 1, n, '[2024-01-01,2024-01-05)' FROM generate_series(1, 10) n;
         INSERT INTO visits VALUES (1, 1), (2, 2);
         INSERT INTO loose VALUES (1), (99);
         ALTER TABLE loose ADD FOREIGN KEY (room) REFERENCES \"Sales\".rooms NOT VALID;
         CREATE MATERIALIZED VIEW booked AS SELECT count(*) FROM bookings;
         CREATE FOREIGN DATA WRAPPER nowhere;
         CREATE SERVER far FOREIGN DATA WRAPPER nowhere;
         CREATE USER MAPPING FOR CURRENT_USER SERVER far;
         ALTER DATABASE {0} SET search_path = public, \"Sales\";
         ALTER DATABASE {0} SET timezone = 'Asia/Tokyo'",
        site.database()
    ));
    let (copy, said) = seed(site, "--table bookings --rows 500", 0);
    says(said, &["as they are: zones"]);
    assert_eq!(copy.rows("SELECT * FROM booked"), ["500"]);
    assert_eq!(
        ["rooms WHERE tags[2] = 'b c'", "visits", "loose", "pg_user_mappings"].map(|rows| count(&copy, rows)),
        [500, 100, 100, 0]
    );
    assert_eq!(number(&copy, "SELECT nextval('rooms_id_seq') - max(id) FROM rooms"), 1);
    run(site, "DROP USER MAPPING FOR CURRENT_USER SERVER far");
    assert_eq!(definitions(&copy), definitions(site));
    let stored = "SELECT setconfig FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase WHERE datname = current_database()";
    assert_eq!(copy.rows(stored), site.rows(stored));
    assert_eq!(in_working_copy(site, stored), site.rows(stored));
}

/// What a query gives in a trial's copy of a grown copy.
fn in_working_copy(site: &Site, query: &str) -> Vec<String> {
    let (url, folder): (rowgauge_io::db::DbUrl, _) = (site.url.parse().unwrap(), ScratchFolder::new().unwrap());
    let [grown, working] = [(); 2].map(|()| ScratchDb::new(url.server(), &folder).unwrap());
    site.run(&format!("seed --grow DB --db {} --rows 20", grown.url().reveal()), 0);
    working.copy_from(&grown).unwrap();
    drop(grown);
    let rows = working.connect().unwrap().rows(query, &[]).unwrap();
    rows.iter().map(|row| row.iter().map(|value| value.value().to_string()).collect::<Vec<_>>().join("|")).collect()
}

#[test]
#[ignore = "needs PgBouncer: run scripts/test"]
fn a_source_is_read_through_a_pooler() {
    let site = Site::on(Engine::Postgres, "ROWGAUGE_TEST_PGBOUNCER");
    site.sql("CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t VALUES (1)");
    assert_eq!(count(&seed(&site, "--rows 9 --timeout 20s", 0).0, "t"), 9);
}

on!([mysql]: a_mysql_copy_names_itself_and_not_the_source);

fn a_mysql_copy_names_itself_and_not_the_source(site: &Site) {
    run(site, &format!(
        "ALTER DATABASE {0} CHARACTER SET latin1 COLLATE latin1_german2_ci;
         CREATE SEQUENCE tickets NOCACHE;
         CREATE TABLE tags (name varchar(6) PRIMARY KEY);
         CREATE TABLE posts (id int PRIMARY KEY DEFAULT nextval(tickets), tag varchar(6), title text, flags bit(3), score float,
             FOREIGN KEY (tag) REFERENCES tags (name), UNIQUE (title(8)));
         CREATE TABLE log (what int) ENGINE = MyISAM;
         INSERT INTO tags VALUES ('rust');
         INSERT INTO posts (tag, title, flags, score) VALUES ('RUST', 'A long first title', 5, 0.1), ('rust', 'Another title', 1, 2);
         CREATE TRIGGER logged AFTER INSERT ON posts FOR EACH ROW INSERT INTO {0}.log VALUES (NEW.id);
         CREATE FUNCTION posts_so_far() RETURNS int READS SQL DATA RETURN (SELECT count(*) FROM `{0}`.`posts`);
         CREATE VIEW b_recent AS SELECT id FROM {0}.posts;
         CREATE VIEW a_total AS SELECT count(*) AS n, {0}.posts_so_far() AS m FROM b_recent;
         CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY DISABLE DO DELETE FROM {0}.log",
        site.database()
    ));
    let (copy, _) = seed(site, "--table posts --rows 200", 0);
    assert_eq!(copy.rows("SELECT * FROM a_total"), ["200|200"]);
    assert_eq!(count(&copy, "posts JOIN tags ON name = tag WHERE flags = 5 AND score = CAST(0.1 AS FLOAT)"), 100);
    copy.sql("INSERT INTO posts (title) VALUES ('new')");
    assert_eq!((copy.rows("SELECT * FROM log"), count(site, "log")), (vec!["201".to_owned()], 0));
    assert_eq!(count(&copy, "information_schema.events WHERE event_schema = DATABASE()"), 0);
    let facts = "SELECT n, m, @@collation_database, nextval(tickets) > 20 FROM a_total";
    assert_eq!(in_working_copy(site, facts), ["20|20|latin1_german2_ci|1"]);
}

on!(every database: init_writes_a_configuration_without_the_password, a_look_alike_keeps_what_a_spec_can_say);

fn init_writes_a_configuration_without_the_password(site: &Site) {
    shop(site);
    site.run("init --grow DB", 0);
    let config = site.read("rowgauge.toml");
    says(&config, &["table = \"order_lines\"", "keep = [\"countries\", \"schema_migrations\"]", "# job = \"custom\""]);
    let mut compare = site.command("compare --strategy cursor --rows 500 --repeats 1");
    if let Some(server) = site.url.parse::<rowgauge_io::db::DbUrl>().unwrap().server() {
        assert!(!config.contains(&server.password().unwrap()));
        compare.env(server.password_variable(), server.password().unwrap());
    }
    printed(compare.output().unwrap(), 0);
    assert_eq!(site.results().options.data, "order_lines of a grown copy");
    says(site.run("init --grow DB", 2), &["exists already"]);
}

fn a_look_alike_keeps_what_a_spec_can_say(site: &Site) {
    if site.engine == Engine::Postgres {
        site.sql("CREATE TYPE size AS ENUM ('small', 'large')");
    }
    let size = site.by_engine("text", "size", "enum('small', 'large')");
    site.sql(&format!("CREATE TABLE t (id int PRIMARY KEY, code char(5) UNIQUE, size {size}, document json)"));
    fill(site, "t", 9, r#"#, 'ABCD#', 'small', '{"secret": #}'"#);
    says(site.run("init --db DB --table t", 0), &["--grow"]);
    assert_eq!(site.read("rowgauge.toml").contains("\ndb = "), site.engine != Engine::Sqlite);
    assert!(!site.read("datasets/t.toml").contains("secret"));
    let copy = Site::sqlite();
    site.run(&format!("seed --db {} --dataset datasets/t.toml --rows 2000", copy.url), 0);
    assert_eq!(count(&copy, "(SELECT DISTINCT code FROM t WHERE length(code) = 5 AND json_valid(document))"), 2000);
    assert!(Db::open(&copy.url).unwrap().run("UPDATE t SET code = 'same'").is_err());
    if site.engine != Engine::Sqlite {
        assert_eq!(copy.rows("SELECT DISTINCT size FROM t ORDER BY 1"), ["large", "small"]);
    }
    site.write(
        "short.toml",
        "[[table]]\nname = 's'\ncolumns = [{ name = 'c', type = 'text', length = [2, 2], unique = true }]",
    );
    says(site.run("seed --db short.db --dataset short.toml --rows 1297", 2), &["only 1296 values"]);
}
