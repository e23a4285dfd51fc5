//! rowgauge against the tools that people use today: whole processes, in turn, on the same data, writing to tmpfs.
//!
//!     eval "$(scripts/servers start)"
//!     cargo bench --bench peers [-- 'FILTER|FILTER']
//!
//! `ROWS` and `ROUNDS` set the size and the repeats. `PYTHON` names a Python that has duckdb, connectorx and polars.

mod contest;
mod limit;
mod rows;

use contest::{Contender, Contest, Output};
use rowgauge::{Harness, Metric};

#[global_allocator]
static ALLOCATOR: rowgauge::Allocator = rowgauge::Allocator;

const ROWGAUGE: &str = env!("CARGO_BIN_EXE_rowgauge");
const PYTHON_PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/export.py");

const LIMIT: &str = "the server's limit";

/// Each table, with its dataset and the columns that LOAD DATA must be told may be NULL.
const TABLES: [(&str, &str, &str); 4] = [
    ("people", "people", ""),
    (
        "orders",
        "orders",
        "(id, customer_id, status, total, weight, placed_at, @shipped, note) SET shipped_at = NULLIF(@shipped, '')",
    ),
    ("ledger", concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/ledger.toml"), ""),
    ("tickets", concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/tickets.toml"), ""),
];

fn setting(name: &str, default: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| default.to_owned())
}

struct Bench {
    folder: String,
    rows: String,
    filter: String,
    /// The database and table that were last seeded.
    seeded: std::cell::RefCell<String>,
}

impl Bench {
    fn contest(&self, name: String, prepare: impl FnOnce(), contenders: impl FnOnce() -> Vec<Contender>) {
        if self.filter.split('|').any(|filter| name.contains(filter)) {
            prepare();
            Contest {
                name,
                contenders: contenders(),
                rounds: setting("ROUNDS", "5").parse().expect("ROUNDS is a number"),
            }
            .run();
        }
    }

    fn seed(&self, db: &str, table: &str) {
        if self.seeded.replace(format!("{db} {table}")) != *self.seeded.borrow() {
            let dataset = TABLES.iter().find(|known| known.0 == table).expect("it is one of the tables").1;
            contest::shell(&format!("{ROWGAUGE} seed --db '{db}' --dataset {dataset} --rows {}", self.rows));
        }
    }

    fn exports(&self, engine: &str, db: &str, table: &str) {
        let out = format!("{}/out.csv", self.folder);
        let to_csv = |name: &str, needs: &str, command: String| {
            Contender::new(name, needs, command, format!("rm -rf {out}"), Output::Csv(out.clone()))
        };
        let ours = |name, options| {
            to_csv(name, "true", format!("{ROWGAUGE} export --db '{db}' --table {table} --out {out} {options}"))
        };
        let python = setting("PYTHON", "python3");
        let in_python = |name, module| {
            to_csv(
                name,
                &format!("{python} -c 'import {module}'"),
                format!("{python} {PYTHON_PEERS} {module} '{db}' {table} {out}"),
            )
        };
        let drain =
            format!("{} drain '{db}' {table}", std::env::current_exe().expect("this program has a path").display());
        let limit = || Contender { output: Output::None, ..to_csv(LIMIT, "true", drain.clone()) };
        self.contest(format!("{engine} to CSV, {table}"), || self.seed(db, table), || match engine {
            "SQLite" => vec![
                ours("rowgauge", ""),
                ours("rowgauge cursor", "--strategy cursor"),
                to_csv("sqlite3 -csv", "command -v sqlite3", format!("sqlite3 -csv -header {db} 'SELECT * FROM {table}' > {out}")),
                in_python("DuckDB", "duckdb"),
                in_python("ConnectorX and Polars", "connectorx"),
            ],
            "PostgreSQL" => vec![
                ours("rowgauge", ""),
                limit(),
                to_csv("psql \\copy", "command -v psql", format!("psql -qX '{db}' -c '\\copy {table} TO {out} CSV HEADER'")),
                in_python("DuckDB", "duckdb"),
                in_python("ConnectorX and Polars", "connectorx"),
            ],
            _ => {
                let (login, database) = mysql_login(db);
                let client = format!("mariadb --no-defaults {login} {database} --default-character-set=utf8mb4 --quick -NB -e 'SELECT * FROM {table}' > {out}");
                let dumper = format!("mydumper {login} -B {database} -T {table} -t 2 -r 100000 --no-schemas -o {out}");
                vec![
                    ours("rowgauge", ""),
                    ours("rowgauge --workers 2", "--workers 2"),
                    limit(),
                    Contender { output: Output::Tabs(out.clone()), ..to_csv("mariadb --quick", "command -v mariadb", client) },
                    Contender { output: Output::Inserts(out.clone()), ..to_csv("mydumper", "command -v mydumper", dumper) },
                ]
            }
        });
    }

    fn imports(&self, engine: &str, db: &str, table: &str) {
        let (input, out) = (format!("{}/in.csv", self.folder), format!("{}/back.csv", self.folder));
        let export = |to: &str| format!("{ROWGAUGE} export --db '{db}' --table {table} --out {to}");
        let (login, database) = mysql_login(db);
        let client = match engine {
            "SQLite" => format!("sqlite3 {db}"),
            "PostgreSQL" => format!("psql -qX '{db}' -c"),
            _ => format!("mariadb --no-defaults --local-infile {login} {database} -e"),
        };
        let (name, load, empty) = match engine {
            "SQLite" => (
                "sqlite3 .import",
                format!(".import --csv --skip 1 {input} {table}"),
                format!("DELETE FROM {table}; VACUUM"),
            ),
            "PostgreSQL" => (
                "psql \\copy",
                format!("\\\\copy {table} FROM {input} CSV HEADER"),
                format!("TRUNCATE {table}; CHECKPOINT"),
            ),
            _ => {
                let nulls = TABLES.iter().find(|known| known.0 == table).map_or("", |known| known.2);
                let format = "CHARACTER SET utf8mb4 FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\\\"' ESCAPED BY '' IGNORE 1 LINES";
                let load = format!("LOAD DATA LOCAL INFILE '{input}' INTO TABLE {table} {format} {nulls}");
                // The client only passes the file on, so this is the server's limit too.
                ("LOAD DATA LOCAL", load, format!("TRUNCATE {table}"))
            }
        };
        let needs = format!("command -v {}", client.split(' ').next().unwrap_or_default());
        let contender = |name, command| {
            Contender::new(
                name,
                &needs,
                command,
                format!("{client} '{empty}'"),
                Output::Exported(export(&out), out.clone()),
            )
        };
        let prepare = || {
            self.seed(db, table);
            contest::shell(&export(&input));
            if engine == "PostgreSQL" {
                contest::shell(&format!("{client} '\\copy {table} TO {input}.bin (FORMAT binary)'"));
            }
        };
        let limit = format!("{client} '\\copy {table} FROM {input}.bin (FORMAT binary)'");
        self.contest(format!("CSV to {engine}, {table}"), prepare, || {
            vec![
                contender("rowgauge", format!("{ROWGAUGE} import {input} --db '{db}' --table {table}")),
                contender(name, format!("{client} \"{load}\"")),
            ]
            .into_iter()
            .chain((engine == "PostgreSQL").then(|| contender(LIMIT, limit)))
            .collect()
        });
    }

    fn seeding(&self) {
        let db = format!("{}/seeded.sqlite", self.folder);
        let series = format!(
            "CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT NOT NULL, created_at TIMESTAMP NOT NULL);
             INSERT INTO people SELECT value, 'Person ' || value, 'person' || value || '@mail.example',
                 datetime(1577836800 + abs(random() % 189388800), 'unixepoch') FROM generate_series(1, {})",
            self.rows
        );
        let count = format!("sqlite3 -csv -header {db} 'SELECT id FROM people' > {db}.csv");
        let contender = |name, command| {
            Contender::new(
                name,
                "command -v sqlite3",
                command,
                format!("rm -f {db}"),
                Output::Exported(count.clone(), format!("{db}.csv")),
            )
        };
        self.contest(
            "Seeding SQLite, people".into(),
            || {},
            || {
                vec![
                    contender("rowgauge", format!("{ROWGAUGE} seed --db {db} --rows {}", self.rows)),
                    contender("generate_series", format!("sqlite3 {db} \"{series}\"")),
                ]
            },
        );
    }

    /// The run time that each way of finding the peak heap adds to fetch-all.
    fn measuring(&self) {
        const ROWS: u64 = 200_000;
        if !self.filter.split('|').any(|filter| "Measuring peak heap".contains(filter)) {
            return;
        }
        let harness =
            Harness::new().built_in(["fetch-all"]).rows([ROWS]).option("repeats", 1).option("report", &self.folder);
        let point = |results: rowgauge::Result<rowgauge::Results>| {
            results.expect("the trial runs").strategies[0].points[0].clone()
        };
        let unsaved = Harness::new().built_in(["fetch-all"]).rows([ROWS]).option("repeats", 1);
        let points: Vec<_> = (0..101).map(|_| point(unsaved.compare())).collect();
        let plain = contest::median(points.iter().filter_map(|point| point.get(Metric::Time)).collect());
        // Each pair of trials ran back to back, and so shared the machine's mood.
        let slowdown = |point: &rowgauge::results::Point| Some(point.counted_seconds? / point.get(Metric::Time)?);
        let counted = contest::median(points.iter().filter_map(slowdown).collect());
        let mut added = vec![
            ("rowgauge", Some(counted - 1.0)),
            ("dhat", point(harness.profile("fetch-all")).counted_seconds.map(|seconds| seconds / plain - 1.0)),
        ];

        let db = format!("{}/heap.sqlite", self.folder);
        contest::shell(&format!("{ROWGAUGE} seed --db {db} --rows {ROWS}"));
        let seconds = |tool: &str| {
            let command =
                format!("{tool} {ROWGAUGE} export --db {db} --table people --strategy fetch-all --out {db}.csv");
            contest::median((0..3).map(|_| contest::shell(&command).0).collect())
        };
        for (name, tool) in [
            ("heaptrack", format!("heaptrack -o {db}.trace")),
            ("Massif", format!("valgrind --tool=massif --massif-out-file={db}.massif")),
        ] {
            let installed = contest::succeeds(&format!("command -v {}", tool.split(' ').next().unwrap_or_default()));
            added.push((name, installed.then(|| seconds(&tool) / seconds("") - 1.0)));
        }
        println!("\nMeasuring peak heap: run time added to fetch-all of {ROWS} rows");
        for (name, share) in added {
            println!("  {name:<24}{}", share.map_or("absent".to_owned(), |share| format!("{:+.1}%", share * 100.0)));
        }
    }
}

/// The options of MariaDB's own tools, and the database, from a URL.
fn mysql_login(db: &str) -> (String, String) {
    let Ok(url) = url::Url::parse(db) else { return Default::default() };
    let (host, port, password) =
        (url.host_str().unwrap_or_default(), url.port().unwrap_or(3306), url.password().unwrap_or_default());
    (
        format!("-h {host} -P {port} -u {} --password={password}", url.username()),
        url.path().trim_start_matches('/').to_owned(),
    )
}

fn main() {
    // A trial is this program again, and must find a harness before anything else.
    if std::env::var_os("ROWGAUGE_TRIAL").is_some() {
        Harness::new().bench();
    }
    let rows = setting("ROWS", "2000000");
    if let [_, drain, db, table] = &std::env::args().collect::<Vec<_>>()[..]
        && drain == "drain"
    {
        return limit::drain(db, table, rows.parse().expect("ROWS is a number"));
    }
    let folder = tempfile::tempdir_in("/dev/shm").expect("/dev/shm is writable");
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let bench = Bench { folder: folder.path().display().to_string(), rows, filter, seeded: Default::default() };
    for (engine, variable) in
        [("SQLite", ""), ("PostgreSQL", "ROWGAUGE_TEST_POSTGRES"), ("MariaDB", "ROWGAUGE_TEST_MYSQL")]
    {
        for (table, ..) in TABLES {
            let Some(db) = std::env::var(variable)
                .ok()
                .or(variable.is_empty().then(|| format!("{}/{table}.sqlite", bench.folder)))
            else {
                println!("\n{engine} is absent: {variable} is not set");
                break;
            };
            bench.exports(engine, &db, table);
            bench.imports(engine, &db, table);
        }
    }
    bench.seeding();
    bench.measuring();
}
