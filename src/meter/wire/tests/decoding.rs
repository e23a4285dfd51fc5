//! What is booked of a job's SQL, and that the job sees nothing of it.

use super::*;
use crate::results::{Blocks, SqlActivity, Usage};

on!([postgres mysql]: calls_and_rows_are_counted, prepared_statements_are_counted, a_refused_call_counts);
on!([postgres mysql]: a_rising_cost_is_followed, the_longest_transaction_is_found, long_messages_pass);
on!([postgres mysql]: the_job_sees_no_probe, our_own_client_is_read, a_client_may_vanish);
on!([postgres mysql]: locked_rows_count_and_temporary_ones_do_not);
on!([postgres]: a_write_inside_a_query_counts, a_scan_of_dead_rows_shows_in_its_pages);
on!([postgres]: cursors_are_booked_to_their_queries, a_cascade_names_what_it_scans, a_migration_shows_its_locks);
on!([postgres]: the_extended_protocol_is_followed);
on!([mysql]: table_locks_are_found, files_cursors_and_procedures_are_followed);

/// `t` has the ids from 1 to 1000, and no index on `n`.
fn fill(site: &Site) {
    let rows: Vec<_> = (1..=1000).map(|id| format!("({id}, {})", id % 10)).collect();
    site.sql(&format!("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES {}", rows.join(",")));
}

fn is_mariadb(site: &Site) -> bool {
    site.list("SELECT version()")[0].contains("MariaDB")
}

/// What a scan of `t` examines. MariaDB counts the read that finds the end, and MySQL also the start, twice.
fn scan(site: &Site) -> u64 {
    site.by_server(1000, if is_mariadb(site) { 1001 } else { 1003 })
}

#[track_caller]
fn usage<'a>(sql: &'a SqlActivity, text: &str) -> &'a Usage {
    sql.statements.get(text).unwrap_or_else(|| panic!("`{text}` is not among {:#?}", sql.statements.keys()))
}

/// Its calls, its rows, and the most rows in one answer.
#[track_caller]
fn counts(sql: &SqlActivity, text: &str) -> [u64; 3] {
    let usage = usage(sql, text);
    [usage.calls, usage.rows, usage.most_rows]
}

/// Each lock's table, whom it stops, the first two words of its statement, and how many ran while it was held.
fn locks(sql: &SqlActivity) -> Vec<(&str, Blocks, String, usize)> {
    let verb = |text: &str| text.split(' ').take(2).collect::<Vec<_>>().join(" ");
    let locks = sql.locks.as_ref().unwrap().iter();
    locks.map(|lock| (&*lock.table, lock.blocks, verb(&lock.statement), lock.held_during.len())).collect()
}

/// Makes the client send the statements in one message.
fn together(site: &Site, statements: &str) -> String {
    site.by_server(statements.replace(';', "\\;") + ";", format!("DELIMITER //\n{statements}//\nDELIMITER ;\n"))
}

fn calls_and_rows_are_counted(site: &Site) {
    for mode in ["disable", "require"] {
        let site = &Site::new(site.server);
        fill(site);
        let relayed =
            Relayed::start(site, &format!("{}?sslmode={mode}", site.url), Clients::Fenced { source_database: None });
        let by_key: String = (1..=50).map(|id| format!("SELECT n FROM t WHERE id = {id};\n")).collect();
        let several =
            together(site, "UPDATE t SET n = n + 10 WHERE id <= 3; SELECT id FROM t WHERE id < 3; SELECT no; SELECT 1");
        relayed.script(&format!("{by_key} SELECT id FROM t WHERE n = 7;\n{several}"));
        let recorder = relayed.recorder.clone();
        let sql = relayed.finish().0.sql;
        assert_eq!(counts(&sql, "SELECT n FROM t WHERE id = ?"), [50, 50, 1]);
        assert_eq!(counts(&sql, "SELECT id FROM t WHERE n = ?"), [1, 100, 100]);
        assert_eq!(counts(&sql, "UPDATE t SET n = n + ? WHERE id <= ?"), [1, 3, 3]);
        assert_eq!(counts(&sql, "SELECT id FROM t WHERE id < ?"), [1, 2, 2]);
        assert_eq!(counts(&sql, "SELECT no"), [1, 0, 0]);
        assert_eq!((sql.statements.len(), recorder.ledger.delivered_rows(), &sql.not_measured), (5, 152, &None));
        assert_eq!(usage(&sql, "SELECT n FROM t WHERE id = ?").examined, Some(50));
        assert_eq!(usage(&sql, "SELECT id FROM t WHERE n = ?").examined, Some(scan(site)));
    }
}

fn prepared_statements_are_counted(site: &Site) {
    fill(site);
    let relayed = site.relay();
    let code = "$select = $db->prepare('SELECT id FROM t WHERE n = ? AND id > ?');
        for ($n = 0; $n < 10; $n++) { $select->execute([$n, 500]); echo count($select->fetchAll()); }";
    assert_eq!(relayed.php("any", code), "50".repeat(10));
    let (sql, text) = (relayed.finish().0.sql, "SELECT id FROM t WHERE n = ? AND id > ?");
    assert_eq!((counts(&sql, text), usage(&sql, text).most_parameters), ([10, 500, 50], 2));
    assert!(usage(&sql, text).examined >= Some(5000));
}

fn a_refused_call_counts(site: &Site) {
    fill(site);
    let relayed = site.relay();
    let code = "$list = implode(',', array_fill(0, $count, '?'));
        $db->prepare(\"SELECT id FROM t WHERE nothing IN ($list)\")->execute(range(1, $count));";
    let count = site.by_server(60_000, 70_000);
    says(&relayed.php("any", &format!("$count = {count}; {code}")), site.by_server("nothing", "too many placeholders"));
    let sql = relayed.finish().0.sql;
    let refused = usage(&sql, "SELECT id FROM t WHERE nothing IN (…)");
    assert_eq!((refused.calls, refused.most_parameters), (1, count));
    assert!(refused.most_bytes > 2 * count);
}

fn a_rising_cost_is_followed(site: &Site) {
    fill(site);
    let relayed = site.relay();
    let pages: String = (0..1000).map(|at| format!("SELECT n FROM t ORDER BY id LIMIT 1 OFFSET {at};\n")).collect();
    relayed.script(&format!("{}{pages}", site.by_server("SET enable_sort = off;", "SET max_sort_length = 64;")));
    let (recorded, traffic) = relayed.finish();
    let examined = usage(&recorded.sql, "SELECT n FROM t ORDER BY id LIMIT ? OFFSET ?").examined.unwrap();
    assert!((490_000..510_000).contains(&examined), "{examined}");
    // The log-in takes the rest.
    assert!((1001..1006).contains(&traffic.round_trips), "{}", traffic.round_trips);
    if site.server == "mysql" {
        // MySQL counts the first entry of an index twice.
        assert_eq!(
            (recorded.cost.work, recorded.cost.statements),
            (Some(500_500 + if is_mariadb(site) { 0 } else { 1000 }), Some(1001))
        );
    }
}

fn the_longest_transaction_is_found(site: &Site) {
    fill(site);
    let (relayed, sleep) = (site.relay(), site.by_server("pg_sleep", "SLEEP"));
    relayed.script(&format!(
        "BEGIN; SELECT count(*) FROM t; SELECT {sleep}(0.4); COMMIT;
         BEGIN; DELETE FROM t WHERE id = 1; UPDATE t SET n = n + 1 WHERE id <= 10; SELECT {sleep}(0.2); COMMIT;"
    ));
    let longest = relayed.finish().0.sql.longest_transaction.unwrap();
    assert_eq!((longest.rows, &*longest.statement), (10, "UPDATE t SET n = n + ? WHERE id <= ?"));
    assert!(longest.seconds >= 0.2);
}

fn locked_rows_count_and_temporary_ones_do_not(site: &Site) {
    fill(site);
    let relayed = site.relay();
    relayed.script(
        "CREATE TEMPORARY TABLE mine AS SELECT id FROM t; UPDATE mine SET id = id + 1;
         BEGIN; SELECT id FROM t WHERE id <= 20 FOR UPDATE; COMMIT; DELETE FROM t WHERE id = 1;",
    );
    let sql = relayed.finish().0.sql;
    assert_eq!((sql.largest_transaction.unwrap().rows, sql.writing_transactions), (20, Some(2)));
}

fn a_write_inside_a_query_counts(site: &Site) {
    fill(site);
    let relayed = site.relay();
    relayed.script("WITH done AS (UPDATE t SET n = 0 RETURNING id) SELECT count(*) FROM done;");
    assert_eq!(relayed.finish().0.sql.largest_transaction.unwrap().rows, 1000);
}

fn a_scan_of_dead_rows_shows_in_its_pages(site: &Site) {
    fill(site);
    let relayed = site.relay();
    relayed.script("BEGIN; DELETE FROM t; SELECT n FROM t LIMIT 1; ROLLBACK;");
    let usage = &relayed.finish().0.sql.statements["SELECT n FROM t LIMIT ?"];
    assert!(usage.examined == Some(0) && usage.scanned_pages >= Some(4), "{usage:?}");
}

/// On MySQL the row takes two packets, and starts as the end of a result does.
fn long_messages_pass(site: &Site) {
    let relayed = site.relay();
    let code = "echo strlen($db->query(\"SELECT '\" . str_repeat('x', 3000000) . \"'\")->fetchColumn()), ' ';
        $db->setAttribute(PDO::ATTR_EMULATE_PREPARES, true);
        echo strlen(implode($db->query(\"SELECT repeat('x', 16777216), 'y' UNION ALL SELECT 'x', 'y'\")->fetch(PDO::FETCH_NUM)));";
    assert_eq!(relayed.php("any", code), "3000000 16777217");
    let sql = relayed.finish().0.sql;
    assert_eq!(usage(&sql, "SELECT ?").most_bytes / 1000, 3000);
    assert_eq!(counts(&sql, "SELECT repeat(?, ?), ? UNION ALL SELECT ?, ?"), [1, 2, 2]);
}

fn the_job_sees_no_probe(site: &Site) {
    let postgres = "\\set VERBOSITY default
        BEGIN; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM t; SHOW max_parallel_workers;
        SELECT 1 / 0; SELECT 1; ROLLBACK;
        BEGIN; LOCK t; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; COMMIT;
        SELECT 'é' \\; SELECT   nothing FROM t;
        SELECT 1 -- the end
        \\g
        CREATE TABLE child (id INT REFERENCES t DEFERRABLE INITIALLY DEFERRED);
        \\set QUIET off
        INSERT INTO child VALUES (5000); UPDATE t SET n = 0 WHERE id < 5 RETURNING id;
        DO $$BEGIN RAISE NOTICE 'hello'; COMMIT; END$$; VACUUM t; CREATE INDEX CONCURRENTLY ON t (n);
        ; SELECT count(*) FROM pg_prepared_statements;";
    let mysql = "UPDATE t SET n = n + 1 WHERE id < 8; SELECT ROW_COUNT();
        SELECT SQL_CALC_FOUND_ROWS id FROM t LIMIT 1; SET @a = 1; SELECT FOUND_ROWS();
        SELECT CAST('x' AS SIGNED) FROM t LIMIT 1; SHOW WARNINGS; COMMIT; SELECT 2; SHOW WARNINGS; SELECT @@warning_count;
        SELECT * FROM (SELECT nothing FROM t LIMIT 1) a WHERE 1 = 'x' + 1; SELECT @@error_count;
        CREATE TABLE child (id INT AUTO_INCREMENT KEY); SET insert_id = 7; INSERT INTO child VALUES (); SELECT LAST_INSERT_ID();
        SET TRANSACTION READ ONLY; DELETE FROM t;";
    let seen = |is_decoded: bool| {
        let site = Site::new(site.server);
        fill(&site);
        let relayed = if is_decoded { site.relay() } else { Relayed::without_decoder(&site) };
        let printed = relayed.script(site.by_server(postgres, mysql));
        assert_eq!(relayed.finish().0.sql.statements.values().any(|usage| usage.examined > Some(0)), is_decoded);
        printed.replace(&site.name, "")
    };
    let directly = seen(false);
    says(&directly, site.by_server("violates foreign key", "Truncated incorrect"));
    assert_eq!(seen(true), directly);
}

fn our_own_client_is_read(site: &Site) {
    fill(site);
    let relayed = site.relay();
    let db = Db::open(&relayed.url).unwrap();
    for id in [10, 20, 30] {
        db.query("SELECT id FROM t WHERE id <= ?", &[rowgauge_io::row::Value::from(id)], &mut |_| Ok(())).unwrap();
    }
    let metering =
        site.by_server(rowgauge_io::db::cost::POSTGRES_SESSION_WORK, rowgauge_io::db::cost::MYSQL_SESSION_STATUS);
    db.run(metering).unwrap();
    drop(db);
    let sql = relayed.finish().0.sql;
    assert_eq!(counts(&sql, "SELECT id FROM t WHERE id <= ?"), [3, 60, 30]);
    assert!(!sql.statements.keys().any(|text| text.contains("pg_stat") || text.contains("STATUS")), "{sql:#?}");
}

fn a_client_may_vanish(site: &Site) {
    fill(site);
    let relayed = site.relay();
    relayed
        .php("any", "$db->beginTransaction(); $db->exec('UPDATE t SET n = n + 1'); exec('kill -KILL ' . getmypid());");
    let Recorded { sql, cost, .. } = relayed.finish().0;
    assert_eq!(sql.longest_transaction.as_ref().unwrap().rows, 1000);
    assert_eq!(usage(&sql, "UPDATE t SET n = n + ?").examined, Some(scan(site)));
    assert_eq!(cost.work, site.by_server(None, Some(scan(site))));
}

fn cursors_are_booked_to_their_queries(site: &Site) {
    fill(site);
    let relayed = site.relay();
    relayed.script(
        "BEGIN; DECLARE \"C1\" CURSOR FOR SELECT id FROM t; FETCH 600 FROM \"C1\"; FETCH FORWARD 600 \"C1\"; COMMIT;
         PREPARE p (int) AS DELETE FROM t WHERE id = $1; EXECUTE p (1); EXECUTE P (2);
         COPY t TO STDOUT; COPY t FROM STDIN;\n1\t1\n2\t2\n\\.\n",
    );
    let sql = relayed.finish().0.sql;
    assert_eq!(counts(&sql, "SELECT id FROM t"), [1, 1000, 600]);
    assert_eq!(usage(&sql, "SELECT id FROM t").examined, Some(1000));
    assert_eq!(counts(&sql, "DELETE FROM t WHERE id = ?"), [2, 2, 1]);
    assert_eq!([counts(&sql, "COPY t TO STDOUT"), counts(&sql, "COPY t FROM STDIN")], [[1, 998, 998], [1, 2, 2]]);
}

fn a_cascade_names_what_it_scans(site: &Site) {
    fill(site);
    site.sql(
        "CREATE TABLE child (id INT REFERENCES t ON DELETE CASCADE); INSERT INTO child SELECT id FROM t WHERE id > 500",
    );
    let relayed = site.relay();
    relayed.script("DELETE FROM t WHERE id = 1; DELETE FROM t WHERE id = 2;");
    let sql = relayed.finish().0.sql;
    assert_eq!(usage(&sql, "DELETE FROM t WHERE id = ?").scanned, [("child".to_owned(), 1000)].into());
}

fn a_migration_shows_its_locks(site: &Site) {
    fill(site);
    site.sql("CREATE TABLE u (n INT); CREATE TABLE v (n INT); CREATE TABLE w (n INT); CREATE TABLE x (n INT)");
    site.sql("ALTER TABLE x ADD CONSTRAINT c CHECK (n > 0) NOT VALID");
    let relayed = site.relay();
    let in_one_message =
        together(site, "BEGIN; SELECT 1; ALTER TABLE v RENAME TO y; ALTER TABLE y ADD m INT; COMMIT; SELECT 2");
    let printed = relayed.script(&format!(
        "BEGIN; CREATE TABLE new (n INT); ALTER TABLE new ADD m INT; ALTER TABLE t ADD m INT;
         UPDATE t SET m = n; SELECT pg_sleep(0.1); COMMIT;
         CREATE INDEX ON u (n); {in_one_message} VACUUM (FULL) public.w;
         CREATE INDEX CONCURRENTLY ON x (n); ALTER TABLE x VALIDATE CONSTRAINT c;"
    ));
    assert!(!printed.contains("ERROR"), "{printed}");
    let (sql, all) = (relayed.finish().0.sql, Blocks::ReadersAndWriters);
    let expected = [
        ("t", all, "ALTER TABLE".into(), 4),
        ("u", Blocks::Writers, "CREATE INDEX".into(), 1),
        ("w", all, "VACUUM (FULL)".into(), 1),
        ("y", all, "ALTER TABLE".into(), 3),
    ];
    assert_eq!(locks(&sql), expected);
    assert!(sql.locks.unwrap()[0].seconds >= 0.1);
}

/// Row limits, a pipeline with an error in it and COPY, which no client at hand sends in this way.
fn the_extended_protocol_is_followed(site: &Site) {
    use std::io::Read;

    let message = |tag: u8, body: &[u8]| [&[tag][..], &(4 + body.len() as u32).to_be_bytes(), body].concat();
    let parse = |sql: &str| message(b'P', format!("\0{sql}\0\0\0").as_bytes());
    let execute = |rows: u8| message(b'E', &[0, 0, 0, 0, rows]);
    let (bind, sync) = (message(b'B', &[0; 8]), message(b'S', &[]));
    let run = |sql: &str| [parse(sql), bind.clone(), execute(0)].concat();
    // Each is sent at once, and answered up to so many messages with that tag.
    let turns = [
        (message(0, b"\0\x03\0\0user\0job\0\0")[1..].to_vec(), (1, b'Z')),
        (
            [parse("SELECT id FROM t WHERE id <= 250"), bind.clone(), execute(100), message(b'H', &[])].concat(),
            (1, b's'),
        ),
        ([execute(100), execute(100), sync.clone(), bind.clone(), execute(0), sync.clone()].concat(), (2, b'Z')),
        (
            [
                run("DELETE FROM t"),
                run("SELECT 1 / count(*) FROM t"),
                run("SELECT skipped"),
                sync.clone(),
                run("TABLE t"),
                sync.clone(),
            ]
            .concat(),
            (2, b'Z'),
        ),
        ([run("COPY t FROM STDIN"), sync.clone()].concat(), (1, b'G')),
        (
            [message(b'd', b"0\t0\n"), message(b'c', &[]), sync.clone(), run("TABLE t"), sync.clone()].concat(),
            (2, b'Z'),
        ),
    ];
    let answers = |relayed: &Relayed| {
        let (mut stream, mut tags) = (std::net::TcpStream::connect(relayed.address).unwrap(), Vec::new());
        for (request, (count, last)) in &turns {
            stream.write_all(request).unwrap();
            let start = tags.len();
            while tags[start..].iter().filter(|&tag| tag == last).count() < *count {
                let mut header = [0; 5];
                stream.read_exact(&mut header).unwrap();
                let [tag, length @ ..] = header;
                stream.read_exact(&mut vec![0; u32::from_be_bytes(length) as usize - 4]).unwrap();
                tags.push(tag);
            }
        }
        String::from_utf8(tags).unwrap()
    };
    fill(site);
    let directly = answers(&Relayed::without_decoder(site));
    site.sql("DELETE FROM t WHERE id = 0");
    let relayed = site.relay();
    assert_eq!(answers(&relayed), directly);
    let sql = relayed.finish().0.sql;
    assert_eq!(counts(&sql, "SELECT id FROM t WHERE id <= ?"), [2, 500, 250]);
    assert_eq!(counts(&sql, "SELECT ? / count(*) FROM t"), [1, 0, 0]);
    assert_eq!([counts(&sql, "COPY t FROM STDIN"), counts(&sql, "TABLE t")], [[1, 1, 1], [2, 2001, 1001]]);
    assert_eq!((sql.statements.len(), usage(&sql, "TABLE t").examined, &sql.not_measured), (5, Some(2001), &None));
}

fn table_locks_are_found(site: &Site) {
    fill(site);
    site.sql("CREATE TABLE u AS SELECT * FROM t; CREATE TABLE v (n INT); CREATE TABLE w (n INT) ENGINE MyISAM");
    let relayed = site.relay();
    relayed.script(&format!(
        "ALTER TABLE `{}`.`t` MODIFY n BIGINT; ALTER TABLE u ADD m INT; CREATE INDEX i ON u (n);
         LOCK TABLES v WRITE; INSERT INTO v VALUES (1); COMMIT; UNLOCK TABLES; UPDATE w SET n = 1;",
        site.name
    ));
    let (sql, all) = (relayed.finish().0.sql, Blocks::ReadersAndWriters);
    let expected = [
        ("t", Blocks::Writers, "ALTER TABLE".into(), 1),
        ("v", all, "LOCK TABLES".into(), 3),
        ("w", all, "UPDATE w".into(), 1),
    ];
    assert_eq!(locks(&sql), expected);
    assert_eq!(counts(&sql, "ALTER TABLE `scratch`.`t` MODIFY n BIGINT"), [1, 1000, 1000]);
}

fn files_cursors_and_procedures_are_followed(site: &Site) {
    let relayed = site.relay();
    // It takes enough packets for their numbers to wrap.
    let file = relayed.folder.path().join("rows");
    std::fs::write(&file, format!("1\t{}\n", "\u{3}".repeat(2000)).repeat(1000)).unwrap();
    let code = format!(
        "$m = mysqli_init(); $m->options(MYSQLI_OPT_LOCAL_INFILE, 1); $m->real_connect('127.0.0.1', 'job', '', '', {});
         $m->query('CREATE TABLE t (n INT, b BLOB)'); $m->query(\"LOAD DATA LOCAL INFILE '{}' INTO TABLE t\");
         $s = $m->prepare('SELECT n FROM t LIMIT 5'); $s->attr_set(MYSQLI_STMT_ATTR_CURSOR_TYPE, MYSQLI_CURSOR_TYPE_READ_ONLY);
         $s->execute(); $s->bind_result($n); while ($s->fetch()) echo $n;
         $s = $m->prepare('INSERT INTO t VALUES (2, ?)'); $s->bind_param('b', $none);
         $s->send_long_data(0, str_repeat('x', 50000)); $s->execute();
         $m->query('CREATE PROCEDURE p() BEGIN SELECT 1; SELECT n FROM t LIMIT 2; END');
         $m->multi_query('CALL p(); SELECT n FROM t LIMIT 1, 7');
         do {{ $m->store_result(); }} while ($m->next_result());",
        relayed.address.port(),
        file.display()
    );
    assert_eq!(relayed.php("any", &code), "11111");
    let sql = relayed.finish().0.sql;
    assert_eq!(counts(&sql, "LOAD DATA LOCAL INFILE ? INTO TABLE t"), [1, 1000, 1000]);
    assert_eq!(counts(&sql, "SELECT n FROM t LIMIT ?"), [1, 5, 1]);
    assert_eq!(usage(&sql, "INSERT INTO t VALUES (…)").most_bytes / 1000, 50);
    assert_eq!([counts(&sql, "CALL p()"), counts(&sql, "SELECT n FROM t LIMIT ?, ?")], [[1, 3, 3], [1, 7, 7]]);
}
