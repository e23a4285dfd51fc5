//! The relay between real clients and real servers.

#![cfg(all(feature = "postgres", feature = "mysql"))]

/// Makes a test of each function for each of the named servers.
macro_rules! on {
    ($servers:tt: $($test:ident),+ $(,)?) => { $(mod $test { on!(@each $servers $test); })+ };
    (@each [$($server:ident)+] $test:ident) => { $(
        #[test]
        #[ignore = "needs a server: run scripts/test"]
        fn $server() { super::$test(&super::Site::new(stringify!($server))) }
    )+ };
}

mod decoding;
mod fuzzing;
mod logging_in;

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowgauge_io::db::{Db, DbUrl};

use super::recorder::Recorded;
use super::{Clients, Recorder, Relay, Route, Traffic};

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run scripts/test"))
}

/// An empty database, which is dropped afterwards.
struct Site {
    server: &'static str,
    admin: String,
    name: String,
    url: String,
}

impl Site {
    fn new(server: &'static str) -> Site {
        let admin = setting(&format!("ROWGAUGE_TEST_{}", server.to_uppercase()));
        let name = format!("test_{:x}", rand::random::<u64>());
        Db::open(&admin).unwrap().execute(&format!("CREATE DATABASE {name}"), &[]).unwrap();
        Site { server, url: format!("{}/{name}", admin.rsplit_once('/').unwrap().0), admin, name }
    }

    fn by_server<T>(&self, postgres: T, mysql: T) -> T {
        if self.server == "mysql" { mysql } else { postgres }
    }

    fn sql(&self, statements: &str) {
        let db = Db::open(&self.url).unwrap();
        statements.split(';').for_each(|statement| _ = db.execute(statement, &[]).expect(statement));
    }

    fn list(&self, query: &str) -> Vec<String> {
        let mut values = Vec::new();
        let mut keep = |row: &[rowgauge_io::row::Value]| {
            values.extend(row.first().map(ToString::to_string));
            Ok(())
        };
        Db::open(&self.url).unwrap().query(query, &[], &mut keep).unwrap();
        values
    }

    /// A counting trial's relay, behind a fence.
    fn relay(&self) -> Relayed<'_> {
        Relayed::start(self, &self.url, Clients::Fenced { source_database: None })
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let statement = format!("DROP DATABASE {}{}", self.name, self.by_server(" WITH (FORCE)", ""));
        let _ = Db::open(&self.admin).and_then(|admin| admin.execute(&statement, &[]));
    }
}

struct Relayed<'a> {
    site: &'a Site,
    relay: Relay,
    recorder: Arc<Recorder>,
    address: SocketAddr,
    /// Holds the relay's Unix socket.
    folder: tempfile::TempDir,
    /// For our own client.
    url: String,
}

impl<'a> Relayed<'a> {
    fn start(site: &'a Site, url: &str, clients: Clients) -> Relayed<'a> {
        Relayed::with(site, url, clients, true)
    }

    /// A timed trial's relay, behind a fence.
    fn without_decoder(site: &'a Site) -> Relayed<'a> {
        Relayed::with(site, &site.url, Clients::Fenced { source_database: None }, false)
    }

    fn with(site: &'a Site, url: &str, clients: Clients, decodes: bool) -> Relayed<'a> {
        let server = url.parse::<DbUrl>().unwrap().server().unwrap().clone();
        let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        let address = listener.local_addr().unwrap();
        let socket = UnixListener::bind(folder.path().join(format!(".s.PGSQL.{}", address.port()))).unwrap();
        let recorder = Arc::new(Recorder::new(Some(&site.name), None));
        let url = server.through_relay(address).reveal();
        let protocol =
            super::protocol(&Route { server, clients, recorder: decodes.then(|| recorder.clone()) }).unwrap();
        let relay = Relay::start(vec![listener.into(), socket.into()], protocol, Duration::ZERO, Instant::now());
        Relayed { site, relay: relay.unwrap(), recorder, address, folder, url }
    }

    /// The server's own client, as a job with other settings would run it. It prints bare rows.
    fn client(&self, database: &str) -> Command {
        let mut client = Command::new(self.site.by_server("psql", "mariadb"));
        let port = self.address.port().to_string();
        client.args(self.site.by_server(
            ["-XAtq", "-w", "-h", "127.0.0.1", "-p", &port, "-U", "job", "-d", database],
            ["--no-defaults", "-NBfc", "-h", "127.0.0.1", "-P", &port, "-u", "job", "-D", database],
        ));
        client.env("PGPASSWORD", "its own").env("MYSQL_PWD", "its own");
        client
    }

    /// Returns all that the client printed.
    fn script(&self, script: &str) -> String {
        output(&mut self.client("any"), script)
    }

    /// Runs PHP with `$db` connected, by prepared statements of the server's.
    fn php(&self, database: &str, code: &str) -> String {
        let (driver, port) = (self.site.by_server("pgsql", "mysql"), self.address.port());
        let connect = format!(
            "$db = new PDO('{driver}:host=127.0.0.1;port={port};dbname={database}', 'job', 'its own',
                [PDO::ATTR_EMULATE_PREPARES => false]);"
        );
        output(Command::new("php").arg("-dmysqli.allow_local_infile=1"), &format!("<?php {connect} {code}"))
    }

    fn finish(self) -> (Recorded, Traffic) {
        let traffic = self.relay.finish();
        (self.recorder.finish(), traffic)
    }
}

fn output(command: &mut Command, input: &str) -> String {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // A client that is refused reads none of it.
        scope.spawn(move || _ = stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim_end().to_owned()
}

#[track_caller]
fn says(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
