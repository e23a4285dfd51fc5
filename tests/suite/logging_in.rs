//! Logging in as psql and mysql do: their files, variables and certificates.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

on!(servers: a_password_file_serves_trials_and_commands, a_client_certificate_logs_in, what_is_not_honoured_is_refused);
on!([postgres]: the_password_file_follows_libpq, pgoptions_choose_the_schema, a_service_fills_in_the_url, system_cas_mean_verify_full, channel_binding_is_checked, the_kind_of_session_is_checked, children_do_not_take_another_way_from_the_environment);
on!([postgres]: variables_that_are_not_honoured_are_refused);
on!([mysql]: the_option_file_follows_mysql, other_password_plugins_log_in);

/// It needs quoting or escaping in every kind of file.
const PASSWORD: &str = "s3:cr#et x";

/// Runs the command with the site's folder for its home.
#[track_caller]
fn run(site: &Site, variables: &[(&str, &str)], line: &str, status: i32) -> String {
    printed(site.command(line).env("HOME", site.path("")).envs(variables.iter().copied()).output().unwrap(), status)
}

#[track_caller]
fn ask(site: &Site, variables: &[(&str, &str)], url: &str, query: &str, status: i32) -> String {
    run(site, variables, &format!("export --db '{url}' --query \"{query}\" --out -"), status)
}

/// Logs in, and returns the user's name or the error.
#[track_caller]
fn who(site: &Site, variables: &[(&str, &str)], url: &str, status: i32) -> String {
    ask(site, variables, url, "SELECT current_user AS who", status)
}

fn write_with_mode(site: &Site, name: &str, mode: u32, contents: &str) {
    std::fs::set_permissions(site.write(name, contents), PermissionsExt::from_mode(mode)).unwrap();
}

fn port_and_database(site: &Site) -> (&str, &str) {
    site.url.rsplit_once(':').unwrap().1.split_once('/').unwrap()
}

fn url_for(site: &Site, login: &str) -> String {
    format!("{}://{login}@{}", site.by_engine("", "postgres", "mysql"), site.url.rsplit_once('@').unwrap().1)
}

fn new_user(site: &Site) -> String {
    let user = format!("user_{:x}", rand::random::<u32>());
    let mysql = format!("CREATE USER {user} IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON *.* TO {user}");
    site.sql(&site.by_engine(String::new(), format!("CREATE ROLE {user} LOGIN CREATEDB PASSWORD '{PASSWORD}'"), mysql));
    user
}

fn server_file(name: &str) -> String {
    format!("{}/{name}", setting("ROWGAUGE_SERVERS"))
}

const SMALL: &str = "--rows 10 --repeats 1 --latency 1ms";

/// Runs a built-in strategy and a command, on a scratch database and through a relay.
#[track_caller]
fn compares(site: &Site, variables: &[(&str, &str)], url: &str) {
    let command = "'ROWGAUGE export --db {db} --table orders --out {out}'";
    let line = format!("compare --db '{url}' {SMALL} --dataset orders --strategy cursor --command {command}");
    let printed = run(site, variables, &line, 0);
    let outcomes: Vec<_> = site.results().strategies.iter().map(|strategy| strategy.outcome()).collect();
    assert_eq!(outcomes, [rowgauge::Outcome::Ok; 2], "{printed}");
}

fn a_password_file_serves_trials_and_commands(site: &Site) {
    let (user, (port, database)) = (new_user(site), port_and_database(site));
    // Neither a relay's port nor a scratch database matches this line.
    write_with_mode(site, ".pgpass", 0o600, &format!("127.0.0.1:{port}:{database}:{user}:s3\\:cr#et x\n"));
    write_with_mode(site, ".my.cnf", 0o600, &format!("[client]\npassword = \"{PASSWORD}\"\n"));
    let url = url_for(site, &user);
    compares(site, &[], &url);

    site.write("blabs", "echo \"it is $PGPASSWORD$MYSQL_PWD\" >&2; exit 1");
    let printed = run(site, &[], &format!("check --db {url} {SMALL} --command 'sh blabs {{db}}' --expect rss=flat"), 3);
    let results = site.read("reports/latest/results.json");
    says(&results, &["it is ***"]);
    assert!(!results.contains("cr#et") && !printed.contains("cr#et"), "{printed}");
}

fn the_password_file_follows_libpq(site: &Site) {
    let (user, (port, _)) = (new_user(site), port_and_database(site));
    let url = url_for(site, &user);
    let lines = format!(
        "#*:*:*:*:comment\nbroken\n*:1:*:*:port\nother:*:*:*:host\n*:*:other:*:database\n*:*:*:other:user\n\\*:*:*:*:star\n\
         *:{port}:*:{user}:s3\\:cr#et x:ignored\r\n*:*:*:*:later\n"
    );
    write_with_mode(site, "passwords", 0o600, &lines);
    says(who(site, &[("PGPASSFILE", "passwords")], &url, 0), &[&user]);
    says(who(site, &[], &format!("{url}?passfile=passwords"), 0), &[&user]);
    says(who(site, &[("PGPASSFILE", "passwords"), ("PGPASSWORD", "comes first")], &url, 3), &["authentication failed"]);
    write_with_mode(site, ".pgpass", 0o640, &lines);
    says(who(site, &[], &url, 3), &[".pgpass is not used", "chmod 600"]);
}

fn the_option_file_follows_mysql(site: &Site) {
    let (user, (port, database)) = (new_user(site), port_and_database(site));
    let url = format!("mysql://127.0.0.1:{port}");
    site.write("more.cnf", "[mysql]\npassword='s3:cr#et\\sx' # the real one\nauto-rehash\n");
    let options = format!(
        "[client]\nuser = {user}\npassword=earlier\nsocket=none.sock\ndatabase={database}\n!include {}\n\
         [mysqldump]\npassword=other\n",
        site.path("more.cnf").display()
    );
    write_with_mode(site, ".my.cnf", 0o644, &options);
    says(ask(site, &[], &url, "SELECT current_user() AS who, database() AS place", 0), &[&user, database]);
    says(who(site, &[], &site.url, 0), &["rowgauge@"]);
    says(who(site, &[], &url_for(site, "rowgauge"), 3), &["using password: NO"]);
    write_with_mode(site, ".my.cnf", 0o666, &options);
    says(who(site, &[], &url_for(site, &user), 3), &[".my.cnf is not used"]);

    let other_ca = format!("{}?ssl-ca={}", site.url, server_file("other-ca.pem"));
    for (option, url) in [("ssl-verify-server-cert", &site.url), ("skip-ssl", &other_ca)] {
        write_with_mode(site, ".my.cnf", 0o600, &format!("[client]\n{option}\n"));
        says(who(site, &[], url, 3), &["cannot connect", "certificate"]);
    }
}

fn other_password_plugins_log_in(site: &Site) {
    let user = format!("user_{:x}", rand::random::<u32>());
    let identified = if site.rows("SELECT version()")[0].contains("MariaDB") {
        site.sql("INSTALL SONAME 'auth_ed25519'");
        "VIA ed25519 USING PASSWORD('its-own')"
    } else {
        "WITH caching_sha2_password BY 'its-own'"
    };
    site.sql(&format!("CREATE USER {user} IDENTIFIED {identified}; GRANT SELECT ON *.* TO {user}"));
    says(who(site, &[], &url_for(site, &format!("{user}:its-own")), 0), &[&user]);
    for login in [format!("{user}:wrong"), user] {
        says(who(site, &[], &url_for(site, &login), 3), &["Access denied"]);
    }
}

fn a_client_certificate_logs_in(site: &Site) {
    // PostgreSQL wants the name that is in the certificate.
    let user = site.by_engine(String::new(), "certified".into(), format!("certified_{:x}", rand::random::<u32>()));
    let mysql = format!("CREATE USER {user} REQUIRE SUBJECT '/CN=certified'; GRANT ALL ON *.* TO {user}");
    site.sql(site.by_engine("", "DROP ROLE IF EXISTS certified; CREATE ROLE certified LOGIN CREATEDB", &mysql));
    let (url, certificate, key) = (url_for(site, &user), server_file("client.pem"), server_file("client.key"));
    says(who(site, &[], &format!("{url}?sslmode=require"), 3), &["cannot connect"]);
    compares(site, &[], &format!("{url}?sslcert={certificate}&sslkey={key}"));
    says(who(site, &[], &format!("{url}?sslcert={certificate}&sslkey=lost.key"), 2), &["cannot read", "lost.key"]);

    site.write(".my.cnf", format!("[client]\nssl-cert={certificate}\nssl_key={key}\n"));
    says(who(site, &[("PGSSLCERT", &certificate), ("PGSSLKEY", &key)], &url, 0), &["certified"]);
    std::fs::create_dir(site.path(".postgresql")).unwrap();
    std::fs::copy(certificate, site.path(".postgresql/postgresql.crt")).unwrap();
    std::fs::copy(key, site.path(".postgresql/postgresql.key")).unwrap();
    says(who(site, &[], &url, 0), &["certified"]);
}

fn what_is_not_honoured_is_refused(site: &Site) {
    says(who(site, &[], &format!("{}?sslcrl=revoked.pem", site.url), 2), &["`sslcrl` in the URL is not supported"]);
    let twice = format!("@127.0.0.1:{},", port_and_database(site).0);
    says(who(site, &[], &site.url.replace('@', &twice), 2), &["several hosts"]);
    if site.engine == Engine::Mysql {
        site.write(".my.cnf", "[client]\ntls-version=TLSv1.3\n");
        says(who(site, &[], &site.url, 2), &["`tls-version` in", ".my.cnf is not supported"]);
    }
}

fn variables_that_are_not_honoured_are_refused(site: &Site) {
    for (variable, value) in [
        ("PGSSLCRL", "revoked.pem"),
        ("PGSSLCRLDIR", "revoked"),
        ("PGREQUIREAUTH", "gss"),
        ("PGREQUIREPEER", "postgres"),
        ("PGGSSENCMODE", "require"),
        ("PGSSLCERTMODE", "require"),
        ("PGSSLSNI", "0"),
        ("PGSSLMINPROTOCOLVERSION", "TLSv1.3"),
        ("PGSSLMAXPROTOCOLVERSION", "TLSv1.2"),
    ] {
        says(who(site, &[(variable, value)], &site.url, 2), &[&format!("{variable} is not supported")]);
    }
    who(site, &[("PGGSSENCMODE", "require")], &format!("{}?gssencmode=disable&keepalives_idle=5", site.url), 0);
}

fn pgoptions_choose_the_schema(site: &Site) {
    site.sql("CREATE SCHEMA staging; CREATE TABLE staging.t (id int); CREATE TABLE public.t (id int)");
    site.write("in.csv", "id\n7\n");
    let staging = [("PGOPTIONS", "-c search_path=staging")];
    run(site, &staging, "import --db DB --table t in.csv", 0);
    assert_eq!(site.rows("SELECT (SELECT count(*) FROM staging.t), (SELECT count(*) FROM public.t)"), ["1|0"]);
    // A scratch database has no such schema.
    compares(site, &staging, &site.url);
}

fn a_service_fills_in_the_url(site: &Site) {
    let (user, (port, database)) = (new_user(site), port_and_database(site));
    let services = format!(
        "[other]\nuser=other\n\n[shop]\n# Ours.\nhost=127.0.0.1\nport={port}\ndbname={database}\nuser={user}\npassword={PASSWORD}\n\
         [last]\nsslcrl=revoked.pem\n"
    );
    site.write(".pg_service.conf", services);
    let url = format!("postgres://127.0.0.1:{port}");
    let query = "SELECT current_user AS who, current_database() AS place";
    says(ask(site, &[("PGSERVICE", "shop"), ("PGUSER", "comes_last")], &url, query, 0), &[&user, database]);
    says(who(site, &[], &format!("{}?service=shop", site.url), 0), &["rowgauge"]);
    says(who(site, &[("PGSERVICE", "lost")], &site.url, 2), &["service `lost` is not in"]);
    says(who(site, &[("PGSERVICE", "last")], &site.url, 2), &["`sslcrl` in", ".pg_service.conf"]);
}

fn system_cas_mean_verify_full(site: &Site) {
    let (by_name, ca) = (site.url.replace("127.0.0.1", "localhost"), server_file("ca.pem"));
    let system = format!("{by_name}?sslrootcert=system");
    says(who(site, &[], &system, 3), &["certificate"]);
    who(site, &[("SSL_CERT_FILE", &ca)], &system, 0);
    says(who(site, &[("SSL_CERT_FILE", &ca), ("PGSSLROOTCERT", "system")], &site.url, 3), &["certificate"]);
    says(who(site, &[], &format!("{system}&sslmode=require"), 2), &["needs sslmode=verify-full"]);

    std::fs::create_dir(site.path(".postgresql")).unwrap();
    std::fs::copy(server_file("other-ca.pem"), site.path(".postgresql/root.crt")).unwrap();
    says(who(site, &[("PGREQUIRESSL", "1")], &site.url, 3), &["certificate"]);
    std::fs::copy(ca, site.path(".postgresql/root.crt")).unwrap();
    who(site, &[("PGSSLMODE", "verify-full")], &by_name, 0);
}

fn channel_binding_is_checked(site: &Site) {
    who(site, &[], &format!("{}?channel_binding=require", site.url), 0);
    let unencrypted = format!("{}?sslmode=disable", site.url);
    says(who(site, &[("PGCHANNELBINDING", "require")], &unencrypted, 3), &["channel binding"]);
}

fn the_kind_of_session_is_checked(site: &Site) {
    let kinds =
        [("read-write", 0), ("primary", 0), ("prefer-standby", 0), ("read-only", 3), ("standby", 3), ("odd", 2)];
    for (kind, status) in kinds {
        let printed = who(site, &[], &format!("{}?target_session_attrs={kind}", site.url), status);
        assert_eq!(printed.contains("target_session_attrs"), status != 0, "{printed}");
    }
    let read_only = [("PGTARGETSESSIONATTRS", "read-write"), ("PGOPTIONS", "-c default_transaction_read_only=on")];
    says(who(site, &read_only, &site.url, 3), &["is not read-write"]);
}

fn children_do_not_take_another_way_from_the_environment(site: &Site) {
    compares(site, &[("PGSSLMODE", "verify-full")], &format!("{}?sslmode=disable", site.url));
    let _never_answers = TcpListener::bind(format!("127.0.0.2:{}", port_and_database(site).0)).unwrap();
    compares(site, &[("PGHOSTADDR", "127.0.0.1")], &site.url.replace("127.0.0.1", "127.0.0.2"));
}

#[test]
fn a_server_without_its_scheme_is_refused_and_its_password_is_not_shown() {
    let site = Site::sqlite();
    for address in [
        "u:s3cret@127.0.0.1:1",
        "//u:s3cret@127.0.0.1:1/shop",
        "postgres:/u:s3cret@127.0.0.1:1/shop.db",
        "u:s3cret@tcp(127.0.0.1:1)/shop",
        "u/s3cret@127.0.0.1:1",
        "u@127.0.0.1:1",
        "localhost:1/shop",
        "localhost:1",
        "host=127.0.0.1 port=1 password = s3cret",
        "host=127.0.0.1 port=1 password=s3cret://",
        "Server=127.0.0.1;Port=1;Pwd=s3cret",
        "jdbc:postgresql://127.0.0.1:1/shop?password=s3cret",
    ] {
        for command in ["seed --rows 1", "export --table t --out -", "compare --rows 10 --strategy cursor"] {
            let message = run(&site, &[], &format!("{command} --db '{address}'"), 2);
            says(&message, &["is not a URL"]);
            assert!(!message.contains("s3cret"), "{message}");
        }
    }
    assert_eq!(site.path("").read_dir().unwrap().count(), 2, "only site.db and tmp");
    for file in ["shop", "at-10:30.db", "shop@2.sqlite", "./u:x@y", "sqlite:localhost:1"] {
        run(&site, &[], &format!("seed --rows 1 --db {file}"), 0);
        assert!(site.path(file.trim_start_matches("sqlite:")).exists(), "{file}");
    }
}
