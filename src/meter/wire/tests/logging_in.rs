//! Who gets in, and which database they reach.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

on!([postgres mysql]: any_settings_reach_the_copy, the_relay_checks_the_server, an_open_relay_wants_the_password);
on!([postgres]: start_up_parameters_take_effect, a_statement_can_be_cancelled, databases_cannot_be_changed);
on!([mysql]: the_source_is_out_of_reach, the_character_set_takes_effect);

fn whereabouts(site: &Site) -> &'static str {
    site.by_server(
        "SELECT current_database(), ssl::int FROM pg_stat_ssl WHERE pid = pg_backend_pid();",
        "SELECT DATABASE(); SHOW SESSION STATUS LIKE 'Ssl_version';",
    )
}

fn any_settings_reach_the_copy(site: &Site) {
    for (upstream, is_encrypted) in [("disable", false), ("require", true)] {
        let fenced = Clients::Fenced { source_database: Some("shop".into()) };
        let relayed = Relayed::start(site, &format!("{}?sslmode={upstream}", site.url), fenced);
        let folder = relayed.folder.path().display();
        let (socket, by_folder) = (format!("{folder}/.s.PGSQL.{}", relayed.address.port()), format!("-h{folder}"));
        let by_socket = format!("-hlocalhost --protocol=socket -S{socket}");
        let ways = site.by_server(
            ["-dsslmode=disable", "-dsslmode=require", "-ddbname=shop", &by_folder],
            ["--skip-ssl", "--ssl --compress", "--default-auth=caching_sha2_password", &by_socket],
        );
        for way in ways {
            let printed = output(relayed.client("other").args(way.split(' ')), whereabouts(site));
            says(&printed, &site.name);
            assert_eq!(printed.contains(site.by_server("|1", "TLS")), is_encrypted, "{way:?}: {printed}");
        }
        assert_eq!(relayed.php("shop", "echo $db->query('SELECT 6 * 7')->fetchColumn();"), "42");
        assert_eq!(relayed.finish().1.sessions, 5);
    }
}

fn the_relay_checks_the_server(site: &Site) {
    let (folder, by_name) = (setting("ROWGAUGE_SERVERS"), site.url.replace("127.0.0.1", "localhost"));
    let answer = |ca: &str| {
        let url = format!("{by_name}?sslmode=verify-full&sslrootcert={folder}/{ca}");
        Relayed::start(site, &url, Clients::Fenced { source_database: None }).script("SELECT 6 * 7;")
    };
    assert_eq!(answer("ca.pem"), "42");
    says(&answer("other-ca.pem"), "certificate");
}

fn an_open_relay_wants_the_password(site: &Site) {
    let relayed = Relayed::start(site, &site.url, Clients::Local);
    let password = site.url.parse::<DbUrl>().unwrap().server().unwrap().password().unwrap();
    let answer = |password: &str| {
        output(relayed.client(&site.name).env("PGPASSWORD", password).env("MYSQL_PWD", password), "SELECT 6 * 7;")
    };
    assert_eq!(answer(&password), "42");
    says(&answer(&password[1..]), "takes only the password");
    says(&answer(""), "password");
    assert_eq!(relayed.finish().1.sessions, 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_peer_is_our_own_user_only_while_its_socket_is_ours() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (accepted, _) = listener.accept().unwrap();
    assert!(crate::meter::wire::peer::is_own_user(&accepted));
    client.shutdown(std::net::Shutdown::Both).unwrap();
    drop(client);
    // A child that another test is starting holds a copy for a moment.
    assert!((0..1000).any(|_| !crate::meter::wire::peer::is_own_user(&accepted)));
}

fn start_up_parameters_take_effect(site: &Site) {
    let relayed = site.relay();
    let mut client = relayed.client("any");
    client.env("PGAPPNAME", "report").env("PGOPTIONS", "-c work_mem=7MB").env("PGCLIENTENCODING", "LATIN1");
    assert_eq!(
        output(&mut client, "SHOW application_name; SHOW work_mem; SHOW client_encoding;"),
        "report\n7MB\nLATIN1"
    );

    let (mut stream, mut answer) = (TcpStream::connect(relayed.address).unwrap(), [0]);
    let gss_request = [8u32.to_be_bytes(), 80_877_104u32.to_be_bytes()];
    stream.write_all(gss_request.as_flattened()).and_then(|()| stream.read_exact(&mut answer)).unwrap();
    assert_eq!(&answer, b"N");
}

fn a_statement_can_be_cancelled(site: &Site) {
    let relayed = site.relay();
    let psql = relayed.client("any").args(["-c", "SELECT pg_sleep(60)"]).stderr(Stdio::piped()).spawn().unwrap();
    while site
        .list("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()")
        .is_empty()
    {
        std::thread::sleep(Duration::from_millis(10));
    }
    rustix::process::kill_process(rustix::process::Pid::from_child(&psql), rustix::process::Signal::INT).unwrap();
    says(&String::from_utf8_lossy(&psql.wait_with_output().unwrap().stderr), "canceling statement due to user request");
}

fn databases_cannot_be_changed(site: &Site) {
    let (source, relayed) = (Site::new(site.server), site.relay());
    let printed = relayed.script(&format!("SELECT 'drop database x'; drop /* */ database {};", source.name));
    says(&printed, "drop database x");
    says(&printed, "fence refuses");
    says(
        &relayed.php("any", &format!("$db->query('ALTER DATABASE {} RENAME TO gone');", source.name)),
        "fence refuses",
    );
    says(&relayed.script(&format!("CREATE DATABASE {};", source.name)), "fence refuses CREATE DATABASE");
    assert_eq!(source.list("SELECT current_database()"), [source.name.as_str()]);
}

fn the_source_is_out_of_reach(site: &Site) {
    let source = Site::new(site.server);
    source.sql("CREATE TABLE t (a INT); INSERT INTO t VALUES (1)");
    site.sql("CREATE TABLE t (a INT); CREATE TABLE only_in_copy (a INT)");
    let name = &source.name;
    let relayed = Relayed::start(site, &site.url, Clients::Fenced { source_database: Some(name.clone()) });
    let look_up = "SELECT count(*) FROM information_schema.tables WHERE table_schema =";
    // The client sends its own `use` as COM_INIT_DB.
    let script = format!(
        "INSERT INTO `{name}`.`t` VALUES (2);\nuse {name}\nINSERT INTO t VALUES (3); {look_up} '{name}'; DROP DATABASE {name};"
    );
    let printed = relayed.script(&script);
    assert!(printed.starts_with("2\n"), "{printed}");
    says(&printed, "fence refuses DROP DATABASE");
    let php = format!(
        "$db->exec('USE {name}'); $db->prepare('INSERT INTO {name}.t VALUES (?)')->execute([4]);
         $tables = $db->prepare('{look_up} ?'); $tables->execute(['{name}']); echo $tables->fetchColumn();
         $other = new mysqli('127.0.0.1', 'job', '', '', {}); $other->change_user('root', 'other', '{name}');
         $other->query('INSERT INTO t VALUES (5)');",
        relayed.address.port()
    );
    assert_eq!(relayed.php(name, &php), "2");
    assert_eq!(site.list("SELECT a FROM t ORDER BY a"), ["2", "3", "4", "5"]);
    assert_eq!(source.list("SELECT a FROM t"), ["1"]);
}

fn the_character_set_takes_effect(site: &Site) {
    let relayed = site.relay();
    let mut client = relayed.client("any");
    assert_eq!(output(client.arg("--default-character-set=latin2"), "SELECT @@character_set_client;"), "latin2");
}
