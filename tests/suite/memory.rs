//! What counts as a job's memory.

use rowgauge::Metric;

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
