//! URLs, TLS, passwords and scratch databases on real servers, and the script that starts those.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use rowgauge::Db;

use crate::support::*;

on!(servers: tls_checks_what_it_is_asked_to, sockets_and_variables_work, failures_take_one_line_without_the_password, no_password_reaches_a_report, a_missing_right_prints_its_grant, only_stale_scratch_is_removed);

fn password(site: &Site) -> String {
    url::Url::parse(&site.url).unwrap().password().unwrap().to_owned()
}

fn tls_checks_what_it_is_asked_to(site: &Site) {
    let folder = setting("ROWGAUGE_SERVERS");
    let (by_name, by_address) = (site.url.replace("127.0.0.1", "localhost"), &site.url);
    let encrypted = |url: &str, query: &str| -> rowgauge::Result<bool> {
        let sql = site.by_engine(
            "",
            "SELECT 1, version FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
            "SHOW SESSION STATUS LIKE 'Ssl_version'",
        );
        let mut version = String::new();
        Db::open(&format!("{url}?{query}"))?.query(sql, &[], &mut |row| {
            version = row[1].to_string();
            Ok(())
        })?;
        Ok(version.starts_with("TLS"))
    };
    assert!(!encrypted(by_address, "").unwrap());
    assert!(encrypted(by_address, "sslmode=require").unwrap());
    assert!(encrypted(by_address, &format!("ssl-mode=VERIFY_CA&ssl-ca={folder}/ca.pem")).unwrap());
    let good = format!("sslmode=verify-full&sslrootcert={folder}/ca.pem");
    assert!(encrypted(&by_name, &good).unwrap());
    let bad = format!("sslmode=verify-full&sslrootcert={folder}/other-ca.pem");
    for (url, query) in [
        (by_address, good.as_str()),
        (&by_name, &bad),
        (&by_name, "sslmode=verify-full"),
        (&by_name, &bad.replace("verify-full", "verify-ca")),
    ] {
        says(encrypted(url, query).unwrap_err(), &["cannot connect", "certificate"]);
    }
    site.run(&format!("compare --db '{by_name}?{good}' --strategy cursor --rows 100 --repeats 1 --latency 1ms"), 0);
    assert!(site.results().strategies[0].points[0].get(rowgauge::Metric::RoundTrips).is_some());
}

fn sockets_and_variables_work(site: &Site) {
    let (folder, variable) = (setting("ROWGAUGE_SERVERS"), site.by_engine("", "PGPASSWORD", "MYSQL_PWD"));
    let bare = site.url.replace(&format!(":{}", password(site)), "");
    let socket =
        site.by_engine(String::new(), format!("{bare}?host={folder}"), format!("{bare}?socket={folder}/mysql.sock"));
    let mut compare =
        site.command(&format!("compare --db {socket} --strategy keyset --rows 100 --repeats 1 --latency 1ms"));
    printed(compare.env(variable, password(site)).output().unwrap(), 0);
    let encoded: String = password(site).bytes().map(|byte| format!("%{byte:02X}")).collect();
    Db::open(&site.url.replace(&password(site), &encoded)).unwrap();
}

fn failures_take_one_line_without_the_password(site: &Site) {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let at = |address: std::net::SocketAddr| {
        format!("{}://app:hunter2@{address}/shop", site.by_engine("", "postgres", "mysql"))
    };
    let wrong = site.url.replace(&password(site), "hunter2");
    for (url, cause) in [
        (wrong, site.by_engine("", "authentication failed", "Access denied")),
        (at(closed), "refused"),
        (at(silent.local_addr().unwrap()), "does not answer"),
    ] {
        let message = site.run(&format!("export --db {url} --table t --out -"), 3);
        assert!(message.lines().count() == 1 && !message.contains("hunter2"), "{message}");
        says(message, &["cannot connect", cause]);
    }
}

fn no_password_reaches_a_report(site: &Site) {
    site.write(
        "blabs",
        "echo \"$1 $ROWGAUGE_DB $PGPASSWORD $MYSQL_PWD $API_PASSWORD\" >&2; echo \"$1\" > argument; exit 1",
    );
    let printed =
        site.run("check SERVER --rows 10 --command 'API_PASSWORD=hunter2 sh blabs {db}' --expect rss=flat", 3);
    let files = site
        .path("reports/latest")
        .read_dir()
        .unwrap()
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    for text in files.chain([printed, site.read("argument")]) {
        assert!(!text.contains(&password(site)) && !text.contains("hunter2"), "{text}");
    }
    says(site.read("reports/latest/results.json"), &["rowgauge:***@"]);
}

fn a_missing_right_prints_its_grant(site: &Site) {
    let (user, database) = (format!("reader_{:x}", rand::random::<u32>()), site.url.rsplit('/').next().unwrap());
    let mysql = format!("CREATE USER {user} IDENTIFIED BY 'its-own'; GRANT SELECT ON {database}.* TO {user}");
    site.sql(&site.by_engine(String::new(), format!("CREATE ROLE {user} LOGIN PASSWORD 'its-own'"), mysql));
    let compare = format!(
        "compare --db {} --strategy cursor --rows 10 --repeats 1",
        site.url.replace(&format!("rowgauge:{}", password(site)), &format!("{user}:its-own"))
    );
    let message = site.run(&compare, 3);
    site.sql(message.split_once("allow it with: ").unwrap().1.trim().trim_end_matches(';'));
    site.run(&compare, 0);
}

fn only_stale_scratch_is_removed(site: &Site) {
    let exists = |name: &str| {
        let databases = site.rows(site.by_engine(
            "",
            "SELECT datname FROM pg_database",
            "SELECT CAST(schema_name AS CHAR) FROM information_schema.schemata",
        ));
        databases.iter().any(|database| database == name)
    };
    let look_alike = format!("rowgauge_scratch_{:016x}", rand::random::<u64>());
    site.sql(&format!("CREATE DATABASE {look_alike}"));
    std::fs::create_dir(site.path("tmp/rowgauge-theirs")).unwrap();
    site.write("waits", "echo \"${1##*/}\" > name.new; mv name.new name; exec sleep 300");
    let mut stuck =
        site.command("compare SERVER --rows 10 --command 'sh waits {db}'").stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| site.path("name").exists());
    let (name, another_run) = (site.read("name"), "compare SERVER --strategy cursor --rows 10 --repeats 1");
    site.run(another_run, 0);
    assert!(exists(name.trim()) && site.scratch_files() == 2, "a run that is alive keeps its scratch");

    stuck.kill().unwrap();
    stuck.wait().unwrap();
    wait_until(|| !site.run(another_run, 0).is_empty() && !exists(name.trim()));
    assert!(exists(&look_alike) && site.scratch_files() == 1);
    site.sql(&format!("DROP DATABASE {look_alike}"));
}

const ENRICH: &str = "compare enrich --strategy redis-batched --rows 100 --repeats 1 --redis";

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_redis_cluster_is_refused() {
    struct Node(std::process::Child);
    impl Drop for Node {
        fn drop(&mut self) {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
    let site = Site::sqlite();
    let [port, bus] =
        [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|free| free.local_addr().unwrap().port());
    let options = format!("--bind 127.0.0.1 --port {port} --cluster-enabled yes --cluster-port {bus}");
    let mut server = Command::new("redis-server");
    let _node = Node(server.args(options.split(' ')).current_dir(&site.folder).stdout(Stdio::null()).spawn().unwrap());
    let url = format!("redis://127.0.0.1:{port}");
    let mut client = redis::Client::open(url.as_str()).unwrap();
    wait_until(|| redis::cmd("CLUSTER").arg("ADDSLOTSRANGE").arg(0).arg(16383).exec(&mut client).is_ok());
    for database in [0, 1] {
        says(site.run(&format!("{ENRICH} {url}/{database}"), 2), &["Redis Cluster is not supported"]);
    }
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn redis_memory_is_absent_when_an_acl_forbids_asking() {
    let (site, admin) = (Site::sqlite(), setting("ROWGAUGE_TEST_REDIS"));
    let rules = ["SETUSER", "modest", "on", ">its-own", "~*", "+@all", "-memory"];
    redis::cmd("ACL").arg(&rules).exec(&mut redis::Client::open(admin.as_str()).unwrap()).unwrap();
    site.run(&format!("{ENRICH} redis://modest:its-own@{}/8", admin.rsplit_once('@').unwrap().1), 0);
    let point = &site.results().strategies[0].points[0];
    assert!(point.get(rowgauge::Metric::HitRate).is_some() && point.get(rowgauge::Metric::ServerMemory).is_none());
}

#[test]
#[ignore = "needs the servers' programs: run scripts/test"]
fn the_servers_script_says_why_a_server_cannot_start() {
    for program in ["initdb", "mariadb-install-db", "redis-server", "openssl"] {
        let site = Site::sqlite();
        let broken = site.write(program, "#!/bin/sh\necho 'the disk is full'; exit 1");
        // Root's servers run as another user.
        for path in [broken, site.path(""), site.path("tmp")] {
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        }
        let mut start = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/servers"));
        start.arg("start").env("TMPDIR", site.path("tmp"));
        start.env("PATH", format!("{}:{}", site.folder.path().display(), setting("PATH")));
        says(printed(start.output().unwrap(), 3), &["Cannot", "the disk is full"]);
        assert_eq!(site.scratch_files(), 0);
    }
}
