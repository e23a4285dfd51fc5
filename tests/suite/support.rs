use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use rowgauge::{Db, Export, ExportStrategy, Import, Imported, Mode, Results, Selection};

pub const ROWGAUGE: &str = env!("CARGO_BIN_EXE_rowgauge");

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Engine {
    Sqlite,
    Postgres,
    Mysql,
}

/// Makes a test of each function for each of the named databases.
macro_rules! on {
    (every database: $($test:ident),+ $(,)?) => { on!([sqlite postgres mysql]: $($test),+); };
    (servers: $($test:ident),+ $(,)?) => { on!([postgres mysql]: $($test),+); };
    ($engines:tt: $($test:ident),+ $(,)?) => { $(mod $test { on!(@each $engines $test); })+ };
    (@each [$($engine:ident)+] $test:ident) => { $(on!(@one $engine $test);)+ };
    (@one sqlite $test:ident) => {
        #[test]
        fn sqlite() { super::$test(&$crate::support::Site::new($crate::support::Engine::Sqlite)) }
    };
    (@one postgres $test:ident) => {
        #[test]
        #[ignore = "needs PostgreSQL: run scripts/test"]
        fn postgres() { super::$test(&$crate::support::Site::new($crate::support::Engine::Postgres)) }
    };
    (@one mysql $test:ident) => {
        #[test]
        #[ignore = "needs MariaDB: run scripts/test"]
        fn mysql() { super::$test(&$crate::support::Site::new($crate::support::Engine::Mysql)) }
    };
}

pub fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run scripts/test"))
}

/// An empty database and an empty folder, both removed afterwards.
pub struct Site {
    pub engine: Engine,
    pub url: String,
    pub folder: tempfile::TempDir,
    server: Option<(String, String)>,
}

impl Site {
    pub fn new(engine: Engine) -> Site {
        let server = match engine {
            Engine::Sqlite => "",
            Engine::Postgres => "ROWGAUGE_TEST_POSTGRES",
            Engine::Mysql => "ROWGAUGE_TEST_MYSQL",
        };
        Site::on(engine, server)
    }

    /// On the server that the variable `server` names.
    pub fn on(engine: Engine, server: &str) -> Site {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("tmp")).unwrap();
        if engine == Engine::Sqlite {
            let path = folder.path().join("site.db");
            std::fs::write(&path, "").unwrap();
            return Site { engine, url: path.display().to_string(), folder, server: None };
        }
        let admin = setting(server);
        let name = format!("test_{:x}", rand::random::<u64>());
        Db::open(&admin).unwrap().execute(&format!("CREATE DATABASE {name}"), &[]).unwrap();
        Site {
            engine,
            url: format!("{}/{name}", admin.rsplit_once('/').unwrap().0),
            folder,
            server: Some((admin, name)),
        }
    }

    pub fn sqlite() -> Site {
        Site::new(Engine::Sqlite)
    }

    pub fn database(&self) -> &str {
        self.url.rsplit('/').next().unwrap()
    }

    pub fn by_engine<T>(&self, sqlite: T, postgres: T, mysql: T) -> T {
        match self.engine {
            Engine::Sqlite => sqlite,
            Engine::Postgres => postgres,
            Engine::Mysql => mysql,
        }
    }

    /// Runs statements that are separated by `;` and a line end or a space.
    pub fn sql(&self, statements: &str) {
        let db = Db::open(&self.url).unwrap();
        for statement in statements.replace(";\n", "; ").split("; ") {
            db.execute(statement, &[]).unwrap_or_else(|error| panic!("{statement}: {error}"));
        }
    }

    /// Each row, with `|` between its values.
    pub fn rows(&self, query: &str) -> Vec<String> {
        let mut rows = Vec::new();
        let shown = |value: &rowgauge::Value| {
            if *value == rowgauge::Value::Null { "∅".to_owned() } else { value.to_string() }
        };
        let mut keep = |row: &[rowgauge::Value]| {
            rows.push(row.iter().map(shown).collect::<Vec<_>>().join("|"));
            Ok(())
        };
        Db::open(&self.url).unwrap().query(query, &[], &mut keep).unwrap();
        rows
    }

    pub fn seed(&self, dataset: &str, rows: u64) {
        rowgauge::Dataset::load(dataset).unwrap().seed(&self.url, rows).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn export(&self, selection: Selection) -> Export<'static> {
        Export::new(&self.url, selection)
    }

    pub fn table(&self, name: &str) -> String {
        text(self.export(Selection::table(name))).unwrap()
    }

    pub fn strategies(&self) -> Vec<ExportStrategy> {
        use ExportStrategy::*;
        [&[Cursor, FetchAll, Keyset, Offset][..], self.by_engine(&[][..], &[Buffered, Copy], &[Buffered])].concat()
    }

    /// Asserts that the default and every strategy write `expected`.
    #[track_caller]
    pub fn exports_as(&self, selection: Selection, chunk: u64, expected: &str) {
        for strategy in self.strategies().into_iter().map(Some).chain([None]) {
            let written = text(self.export(selection.clone()).strategy(strategy).chunk(chunk));
            assert_eq!(written.as_deref().map_err(ToString::to_string), Ok(expected), "{strategy:?} of {selection:?}");
        }
    }

    pub fn import(&self, csv: impl AsRef<[u8]>, table: &str, mode: Mode, chunk: u64) -> rowgauge::Result<Imported> {
        Import::new(&self.url, table).mode(mode).chunk(chunk).from_file(self.write("in.csv", csv))
    }

    /// The command, in this folder. `DB` stands for the database, `SERVER` for its option if it is a server's, and `ROWGAUGE` for the program.
    pub fn command(&self, line: &str) -> Command {
        let server = if self.server.is_some() { format!("--db {}", self.url) } else { String::new() };
        let line = line
            .replace(" SERVER", &format!(" {server}"))
            .replace(" DB", &format!(" {}", self.url))
            .replace("ROWGAUGE ", &format!("{ROWGAUGE} "));
        let mut command = Command::new(ROWGAUGE);
        command
            .args(shell_words::split(&line).unwrap())
            .current_dir(&self.folder)
            .env("HOME", self.folder.path())
            .env("TMPDIR", self.path("tmp"))
            .env_remove("GITHUB_STEP_SUMMARY");
        command
    }

    /// Asserts the exit status, and returns all that was printed.
    #[track_caller]
    pub fn run(&self, line: &str, status: i32) -> String {
        printed(self.command(line).output().unwrap(), status)
    }

    pub fn results(&self) -> Results {
        Results::load(self.path("reports/latest/results.json")).unwrap()
    }

    pub fn scratch_files(&self) -> usize {
        self.path("tmp").read_dir().unwrap().count()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if let Some((admin, name)) = &self.server {
            let force = self.by_engine("", " WITH (FORCE)", "");
            let _ = Db::open(admin).and_then(|admin| admin.execute(&format!("DROP DATABASE {name}{force}"), &[]));
        }
    }
}

#[track_caller]
pub fn printed(output: Output, status: i32) -> String {
    let text = format!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert_eq!(output.status.code(), Some(status), "{text}");
    text
}

pub fn bytes(export: Export) -> rowgauge::Result<Vec<u8>> {
    let mut out = Vec::new();
    export.to_writer(&mut out).map(|_| out)
}

pub fn text(export: Export) -> rowgauge::Result<String> {
    bytes(export).map(|bytes| String::from_utf8(bytes).unwrap())
}

pub fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// Asserts that the text holds each part, however its lines were wrapped.
#[track_caller]
pub fn says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    let flat = text.split_whitespace().collect::<Vec<_>>().join(" ");
    parts.iter().for_each(|part| assert!(flat.contains(part), "`{part}` is not in:\n{text}"));
}

#[track_caller]
pub fn refused<T>(result: rowgauge::Result<T>, parts: &[&str]) {
    let Err(error) = result else { panic!("it was not refused") };
    assert_eq!(error.status(), 2, "{error}");
    says(error, parts);
}

#[track_caller]
pub fn wait_until(mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !done() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Runs a seeded property test.
pub fn for_any<S: proptest::strategy::Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    use proptest::test_runner::{Config, RngSeed, TestRunner};
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    };
    let passes = |value| {
        test(value);
        Ok(())
    };
    TestRunner::new(config).run(&strategy, passes).unwrap();
}
