//! Each listener here is the test's own, or belongs to a server of scripts/test.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::time::Duration;

use rowgauge_io::db::url::Endpoint;
use rowgauge_io::db::{Access, Db};

use super::*;
use crate::meter::watch::{self, Ending, Limits};

/// `hear(address)` gives what a listener says, or the name of the error.
const HEAR: &str = "
import os, socket, sqlite3, subprocess
def hear(address: str | tuple[str, int]) -> str:
    try:
        if isinstance(address, str):
            client = socket.socket(socket.AF_UNIX)
            client.connect(address)
        else:
            client = socket.create_connection(address)
        client.sendall(b'hello')
        client.shutdown(socket.SHUT_WR)
        return client.recv(99).decode()
    except OSError as error:
        return type(error).__name__
";
const REFUSED: &str = "ConnectionRefusedError";

struct Place {
    scratch: ScratchFolder,
    project: TempDir,
}

impl Place {
    fn new() -> Place {
        Place { scratch: ScratchFolder::new().unwrap(), project: tempfile::tempdir().unwrap() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.project.path().join(name)
    }

    fn fence(&self, source: Option<&SourceAddresses>, reach: &[String]) -> Result<Fence> {
        let reach: Vec<Reach> = reach.iter().map(|text| text.parse().unwrap()).collect();
        Fence::build(source, &"postgres://localhost/copy".parse().unwrap(), &reach, &self.scratch)
    }

    fn python(&self, fence: &Fence, script: &str) -> Command {
        let mut command = Command::new("python3");
        fence.enclose(command.args(["-c", &format!("{HEAR}{script}")]).current_dir(&self.project));
        command
    }

    #[track_caller]
    fn run(&self, fence: &Fence, script: &str) -> Vec<String> {
        let output = self.python(fence, script).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        String::from_utf8(output.stdout).unwrap().split_whitespace().map(str::to_owned).collect()
    }
}

/// Answers with `word` once a client has said all. Both kinds of listener take the same calls.
fn say(listener: impl Into<OwnedFd>, word: &'static str) {
    let listener = listener.into();
    std::thread::spawn(move || {
        while let Ok(client) = rustix::net::accept_with(&listener, rustix::net::SocketFlags::CLOEXEC) {
            let mut client = TcpStream::from(client);
            let _ = client.read_to_end(&mut Vec::new()).and_then(|_| client.write_all(word.as_bytes()));
        }
    });
}

fn service(word: &'static str) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    say(listener, word);
    port
}

fn serve_copy(fence: &mut Fence) -> SocketAddr {
    let (listeners, address) = fence.take_database_listeners().unwrap();
    listeners.into_iter().for_each(|listener| say(listener, "copy"));
    address
}

#[test]
fn only_an_open_route_leads_out_and_the_rest_is_named() {
    Fence::check().unwrap();
    let (place, open, closed) = (Place::new(), service("open"), service("closed"));
    let socket = place.path("cache.sock");
    say(UnixListener::bind(&socket).unwrap(), "closed");
    let mut fence = place.fence(None, &[format!("localhost:{open}")]).unwrap();
    let copy = serve_copy(&mut fence).port();
    assert_eq!(fence.advice(""), None);
    let script = format!(
        "for address in [('127.0.0.1', {copy}), ('localhost', {open}), ('localhost', {closed}), 'cache.sock']: print(hear(address))"
    );
    assert_eq!(place.run(&fence, &script), ["copy", "open", REFUSED, REFUSED]);
    let advice = fence.advice(&format!("cannot connect to {}", socket.display())).unwrap();
    let lines: Vec<_> = advice.lines().collect();
    assert!(lines.len() == 2 && lines[0].ends_with(&format!("open it with --reach localhost:{closed}")), "{advice}");
    assert!(lines[1].contains("cache.sock"), "{advice}");
}

#[test]
fn a_name_is_reported_with_its_port() {
    let (place, port) = (Place::new(), service("closed"));
    let fence = place.fence(None, &[]).unwrap();
    // It stops before any look-up unless the network and the name server are the fence's.
    let script = format!(
        "assert hear(('127.0.0.1', {port})) == '{REFUSED}' and open('/etc/resolv.conf').read() == 'nameserver 127.0.0.1\\n'
print(hear(('API.shop.test', {port})))
socket.gethostbyname('mail.shop.test')"
    );
    assert_eq!(place.run(&fence, &script), [REFUSED]);
    let advice = fence.advice("").unwrap();
    assert!(advice.contains(&format!("--reach api.shop.test:{port}\n")), "{advice}");
    assert!(advice.ends_with("--reach mail.shop.test:PORT"), "{advice}");
}

#[test]
fn a_job_keeps_its_ids_its_folder_and_its_own_listeners() {
    let place = Place::new();
    let fence = place.fence(None, &[]).unwrap();
    let script = "
with socket.create_server(('127.0.0.1', 0)) as tcp, socket.create_server('own.sock', family=socket.AF_UNIX):
    socket.create_connection(tcp.getsockname())
    socket.socket(socket.AF_UNIX).connect('own.sock')
print(os.geteuid(), os.getegid(), os.getcwd())";
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let folder = place.path("").canonicalize().unwrap();
    assert_eq!(place.run(&fence, script), [user.to_string(), group.to_string(), folder.display().to_string()]);
}

#[test]
fn the_processes_inside_are_measured_and_ended() {
    let place = Place::new();
    let fence = place.fence(None, &[]).unwrap();
    // Two processes, so that their memory comes from smaps_rollup.
    let mut command = place.python(&fence, "os.fork(); held = b'x' * 40_000_000; subprocess.run(['sleep', '60'])");
    let limits = Limits { time: Duration::from_secs(50), memory: 70_000_000 };
    assert!(matches!(watch::run(&mut command, limits, true).unwrap().ending, Ending::OutOfMemory));
}

#[test]
fn a_remote_source_keeps_its_name() {
    let (place, port) = (Place::new(), service("source"));
    // These stand for another machine's addresses. Nothing outside the fence uses them.
    let ips: [std::net::IpAddr; 2] = ["127.0.0.9".parse().unwrap(), "fd00::9".parse().unwrap()];
    let source = SourceAddresses {
        tcp: ips.iter().chain(&LOOPBACK).map(|&ip| SocketAddr::new(ip, port)).collect(),
        names: vec![("db.shop.test".into(), ips[0])],
        ..SourceAddresses::default()
    };
    let mut fence = place.fence(Some(&source), &[]).unwrap();
    assert_eq!(serve_copy(&mut fence), SocketAddr::new(LOOPBACK[0], port));
    let ipv6 = if TcpListener::bind("[::1]:0").is_ok() { "'::1', 'fd00::9'" } else { "'localhost', 'localhost'" };
    let script = format!(
        "assert hear(('127.0.0.1', {port})) == 'copy'\nfor host in ['db.shop.test', {ipv6}]: print(hear((host, {port})))"
    );
    assert_eq!(place.run(&fence, &script), ["copy"; 3]);
}

#[test]
#[ignore = "needs PostgreSQL, PgBouncer and MariaDB: run scripts/test"]
fn a_server_leads_to_the_copy_by_port_and_by_socket_and_cannot_be_opened() {
    let url = |name: &str| std::env::var(format!("ROWGAUGE_TEST_{name}")).unwrap().parse::<DbUrl>().unwrap();
    let folder = PathBuf::from(std::env::var("ROWGAUGE_SERVERS").unwrap());
    for (given, server, socket) in [
        ("POSTGRES", "POSTGRES", folder.clone()),
        ("PGBOUNCER", "POSTGRES", folder.clone()),
        ("MYSQL", "MYSQL", folder.join("mysql.sock")),
    ] {
        let mut by_socket = url(server).server().unwrap().clone();
        by_socket.socket = Some(socket);
        let (Endpoint::Socket(socket), port) = (by_socket.endpoint(), by_socket.port) else { unreachable!() };
        for source in [url(given), DbUrl::Server(Box::new(by_socket))] {
            let (place, source) = (Place::new(), SourceAddresses::find(&source).unwrap());
            let mut fence = place.fence(Some(&source), &[]).unwrap();
            serve_copy(&mut fence);
            let spare = folder.join("mysql_spare.sock");
            let script = format!("for address in [('localhost', {port}), {socket:?}, {spare:?}]: print(hear(address))");
            assert_eq!(place.run(&fence, &script), ["copy", "copy", REFUSED], "{given}");
            for host in ["localhost", "127.0.0.2", "0.0.0.0", "[::1]"] {
                let error = place.fence(Some(&source), &[format!("{host}:{port}")]).err().unwrap();
                assert!(error.to_string().contains("the source's own server"), "{error}");
            }
        }
    }
}

#[test]
fn a_sqlite_source_is_untouched_however_it_is_named() {
    let place = Place::new();
    fs::create_dir(place.path("data")).unwrap();
    symlink("data/dev.db", place.path("link.db")).unwrap();
    let [source, copy] = [place.path("link.db"), place.scratch.join("copy.db")].map(DbUrl::Sqlite);
    let open = |url: &DbUrl, name: &str| {
        let db = Db::connect(url, Access::Create).unwrap();
        db.run(&format!("CREATE TABLE t AS SELECT '{name}' AS name")).map(|()| db).unwrap()
    };
    drop(open(&copy, "copy"));
    // It stays open, so its log is live.
    let live = open(&source, "source");
    live.run("PRAGMA journal_mode = WAL").and_then(|()| live.run("INSERT INTO t VALUES ('logged')")).unwrap();
    let files = || -> BTreeMap<_, _> {
        let paths = place.path("data").read_dir().unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    };
    let before = files();
    assert_eq!(before.len(), 3);

    let mut fence = Fence::build(Some(&SourceAddresses::find(&source).unwrap()), &copy, &[], &place.scratch).unwrap();
    assert!(fence.take_database_listeners().is_none());
    let script = "
for path, mode in [('link.db', 'PERSIST'), ('data/../data/dev.db', 'DELETE'), (os.path.abspath('data/dev.db'), 'WAL')]:
    db = sqlite3.connect(path, isolation_level=None)
    db.execute(f'PRAGMA journal_mode = {mode}')
    db.execute('INSERT INTO t VALUES (?)', [mode])
print(*db.execute('SELECT group_concat(name) FROM t').fetchone(), flush=True)
os.kill(os.getpid(), 9)";
    assert_eq!(place.run(&fence, script), ["copy,PERSIST,DELETE,WAL"]);
    assert!(files() == before && place.scratch.join("copy.db-wal").exists());
    assert_eq!(Db::connect(&copy, Access::ReadWrite).unwrap().number("SELECT count(*) FROM t", &[]).unwrap(), Some(4));
}

/// Runs the calling test again after a shell script, and returns false. In that second run it returns true.
fn is_rerun_after(launcher: &[&str], script: &str, folder: &Path) -> bool {
    const MARK: &str = "ROWGAUGE_TEST_RERUN";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let mut command = Command::new(launcher[0]);
    command.args(&launcher[1..]).args(["sh", "-ec", &format!("{script}; exec \"$@\""), "sh"]);
    command.arg(std::env::current_exe().unwrap()).args(["--exact", std::thread::current().name().unwrap()]);
    let output = command.env(MARK, "1").current_dir(folder).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    false
}

#[test]
fn sendmail_delivers_nothing() {
    let place = Place::new();
    // As with BusyBox, it is a link to a program that has other uses.
    fs::write(place.path("tool"), "#!/bin/sh\necho delivered\n").unwrap();
    fs::set_permissions(place.path("tool"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("tool", place.path("sendmail")).unwrap();
    if is_rerun_after(&["env"], "PATH=$PWD:$PATH", place.project.path()) {
        let fence = place.fence(None, &[]).unwrap();
        let script = "for name in ['sendmail', 'tool']: print(subprocess.getstatusoutput(name)[0])";
        assert_eq!(place.run(&fence, script), ["69", "0"]);
        assert!(fence.advice("").unwrap().contains("send mail"));
    }
}

#[test]
fn a_kernel_that_refuses_is_explained() {
    let place = Place::new();
    // The limit holds only within the user namespace that `unshare` makes.
    let forbid = "echo 0 >/proc/sys/user/max_user_namespaces";
    if is_rerun_after(&["unshare", "--user", "--map-root-user"], forbid, place.project.path()) {
        for error in [Fence::check().unwrap_err(), place.fence(None, &[]).err().unwrap()] {
            let explains =
                ["user.max_user_namespaces", "--unfenced", "{db}"].map(|part| error.to_string().contains(part));
            assert_eq!((error.status(), explains), (3, [true; 3]), "{error}");
        }
    }
}

#[test]
fn a_route_is_a_host_and_a_port() {
    for text in ["localhost:25", "10.0.0.1:443", "[::1]:9200"] {
        assert_eq!(text.parse::<Reach>().unwrap().to_string(), text);
    }
    for text in ["localhost", ":25", "a:0", "a:65536", "a b:1", "::1:80", "redis://:secret@cache:6379"] {
        let message = text.parse::<Reach>().unwrap_err().to_string();
        assert!(message.contains("HOST:PORT") && !message.contains("secret"), "{message}");
    }
}
