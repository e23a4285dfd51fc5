//! What counts as a job's memory.

use rowgauge::results::StrategyResult;
use rowgauge::{Growth, Metric, Outcome};

use crate::support::*;

const MIB: f64 = 1024.0 * 1024.0;

/// The MiB that a Python job takes above one that does nothing. `TMPDIR`, and so our own files, are on tmpfs.
fn added_mib(body: &str) -> f64 {
    let (site, tmpfs) = (Site::sqlite(), tempfile::tempdir_in("/dev/shm").unwrap());
    std::fs::write(tmpfs.path().join("old"), vec![1; 40 << 20]).unwrap();
    let job = |body: &str| {
        let start = "import mmap, os, sqlite3, subprocess, sys, tempfile, time\n\
                     sqlite3.connect(sys.argv[1]).execute('SELECT * FROM people').fetchall()\n\
                     os.chdir(tempfile.gettempdir())\n\
                     def fill(file, mib):\n    for _ in range(mib * 16): file.write(b'x' * 65536)\n    file.flush()\n";
        site.write("job.py", format!("{start}{body}\ntime.sleep(0.4)\nos._exit(0)\n"));
        let mut command = site.command("compare --dataset people --rows 10 --repeats 1 -- python3 job.py {db}");
        printed(command.env("TMPDIR", tmpfs.path()).output().unwrap(), 0);
        site.results().strategies[0].points[0].get(Metric::Rss).unwrap() / MIB
    };
    job(body) - job("")
}

#[track_caller]
fn assert_adds(mib: f64, body: &str) {
    let added = added_mib(body);
    assert!((added - mib).abs() < 6.0, "{added} MiB, not {mib}");
}

#[test]
#[ignore = "needs python3"]
fn shared_memory_counts_once() {
    let body = "shared = mmap.mmap(-1, 40 << 20); fill(shared, 40)\n\
                if os.fork() == 0: shared[::4096]; time.sleep(0.2); os._exit(0)\n\
                subprocess.run(['sleep', '0.3'])";
    assert_adds(40.0, body);
}

#[test]
#[ignore = "needs python3"]
fn a_child_that_has_not_called_exec_does_not_double_its_parent() {
    // posix_spawn opens the pipe before exec, and waits there for a writer.
    let body = "held = b'x' * (40 << 20); pipe = tempfile.mktemp(); os.mkfifo(pipe)\n\
                subprocess.Popen(['sh', '-c', f'sleep 0.3; : > {pipe}'])\n\
                os.posix_spawnp('true', ['true'], os.environ, file_actions=[(os.POSIX_SPAWN_OPEN, 0, pipe, os.O_RDONLY, 0)])\n\
                for _ in range(100): subprocess.run(['true'])";
    assert_adds(40.0, body);
}

#[test]
#[ignore = "needs python3"]
fn forked_workers_add_up() {
    let body = "for _ in range(2):\n    if os.fork() == 0: own = b'x' * (20 << 20); time.sleep(1); os._exit(0)\n\
                os.wait(); os.wait()";
    assert_adds(40.0, body);
}

#[test]
#[ignore = "needs python3"]
fn files_in_memory_count_once() {
    let body = "unlinked = tempfile.TemporaryFile(); fill(unlinked, 10)\n\
                memfd = open(os.memfd_create('spool'), 'wb'); fill(memfd, 10)\n\
                mapped = tempfile.TemporaryFile(); fill(mapped, 10); pages = mmap.mmap(mapped.fileno(), 0); pages[::4096]\n\
                grown = open('old', 'ab'); time.sleep(0.3); fill(grown, 10); grown.close()";
    assert_adds(40.0, body);
}

#[test]
#[ignore = "needs python3"]
fn files_that_are_closed_at_once_count() {
    let body = "for part in range(400):\n    with open(f'part-{os.getpid()}-{part}', 'wb') as file:\n        \
                file.write(b'x' * 102400)\n        if part in (0, 399): time.sleep(0.3)";
    assert_adds(39.0, body);
}

#[test]
#[ignore = "needs python3"]
fn our_files_and_those_that_it_only_reads_do_not_count() {
    let body = "old = open('old', 'rb'); out = open(os.environ['ROWGAUGE_OUT'], 'wb'); fill(out, 20)\n\
                db = sqlite3.connect(sys.argv[1]); db.execute('CREATE TABLE big (bytes)')\n\
                db.executemany('INSERT INTO big VALUES (?)', [[b'x' * 1000]] * 20000); db.commit()";
    assert_adds(2.0, body);
}

/// Runs a job on SQLite at three sizes, and returns all that was printed too.
fn swept(site: &Site, options: &str, status: i32) -> (StrategyResult, String) {
    let line = format!("check --dataset people --rows 10k,20k,40k --repeats 1 --forecast 1M {options}");
    let printed = site.run(&line, status);
    (site.results().strategies.remove(0), printed)
}

#[track_caller]
fn assert_keeps(job: &StrategyResult, metric: Metric, bytes_per_row: f64) {
    assert_eq!(job.growth[&Metric::Rss], Growth::Linear, "{:?}", job.points);
    let found = job.costs[&metric].per_row;
    assert!((found / bytes_per_row - 1.0).abs() < 0.2, "{found} bytes a row");
}

fn python_leak(site: &Site, start_up: &str) -> &'static str {
    let work = "kept = []\nfor row in sqlite3.connect(sys.argv[1]).execute('SELECT * FROM people'):\n    \
                kept.append(bytes(367))\n    if len(kept) % 200 == 0: time.sleep(0.004)\ntime.sleep(0.2)";
    site.write("job.py", format!("import sqlite3, sys, time\n{start_up}\n{work}\n"));
    "--expect rss=flat -- python3 job.py {db}"
}

#[test]
#[ignore = "needs python3"]
fn a_leak_shows_under_a_start_up_peak() {
    let site = Site::sqlite();
    let (job, _) = swept(&site, python_leak(&site, "peak = b'x' * (60 << 20); del peak"), 1);
    assert_keeps(&job, Metric::Rss, 440.0);
}

#[test]
#[ignore = "needs python3"]
fn a_leak_into_memory_that_start_up_freed_does_not_pass() {
    let site = Site::sqlite();
    let (job, _) = swept(&site, python_leak(&site, "few = [bytes(367) for _ in range(100_000)][::500]"), 3);
    assert_eq!(job.growth[&Metric::Rss], Growth::Unclear);
}

#[test]
#[ignore = "needs java"]
fn a_heap_reserved_up_front_hides_nothing_and_is_a_ceiling() {
    let site = Site::sqlite();
    let source = r#"public class Job { public static void main(String[] args) throws Exception {
        var kept = new java.util.ArrayList<byte[]>();
        try (var db = new java.io.FileInputStream(args[0])) {
            for (int row = Integer.parseInt(args[1]); row > 0; row--) {
                db.readNBytes(40);
                kept.add(new byte[984]);
            }
        }
        System.out.println(kept.size() + System.getProperty("own"));
    } }"#;
    site.write("Job.java", source);
    printed(std::process::Command::new("javac").arg(site.path("Job.java")).output().unwrap(), 0);
    let job = |heap| {
        let java = format!("java -Xms{heap} -Xmx{heap} -XX:+UseG1GC -XX:+AlwaysPreTouch Job $0 $1");
        format!("--budget 8GiB --command 'JAVA_TOOL_OPTIONS=-Down=! sh -c \"test $({java}) = $1!\" {{db}} {{rows}}'")
    };
    let (roomy, printed) = swept(&site, &format!("custom {}", job("128m")), 1);
    assert_keeps(&roomy, Metric::LiveHeap, 1004.0);
    assert!((100_000..140_000).contains(&roomy.outgrows_budget_at.unwrap()));
    says(&printed, &["runs out of heap at about", "128 MiB"]);

    let (tight, printed) = swept(&site, &format!("custom {}", job("8m")), 1);
    assert_eq!(tight.outcome(), Outcome::OutOfMemory);
    assert!(printed.contains("ran out of Java heap") && !printed.contains("Picked up"), "{printed}");
}

#[test]
#[ignore = "needs node"]
fn node_is_judged_by_what_stays_alive() {
    let site = Site::sqlite();
    let source = "const fs = require('fs'), [file, rows, mode] = process.argv.slice(2), kept = [];
        const db = fs.openSync(file);
        if (process.title !== 'own' || require('v8').getHeapStatistics().heap_size_limit > 300 << 20) process.exit(1);
        (async () => {
            for (let row = 0; row < rows; row += 100) {
                fs.readSync(db, Buffer.alloc(4000));
                const garbage = Array.from({ length: 2000 }, (_, id) => ({ id }));
                if (mode === 'keeps') kept.push(Buffer.alloc(100_000, garbage.length));
                await new Promise(setImmediate);
            }
        })();";
    site.write("job.js", source);
    let job = |mode| {
        format!(
            "--budget 512MiB -- env sh -c 'NODE_OPTIONS=\"$NODE_OPTIONS --title=own\" node job.js $0 $1 {mode}' {{db}} {{rows}}"
        )
    };
    let (keeps, _) = swept(&site, &job("keeps"), 1);
    assert_keeps(&keeps, Metric::LiveHeap, 1000.0);
    assert!(keeps.heap_limit.is_none());
    let (drops, _) = swept(&site, &job("drops"), 0);
    assert_eq!(drops.growth[&Metric::Rss], Growth::Flat);
}
