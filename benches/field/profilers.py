#!/usr/bin/env python3
"""Holds rowgauge's Python hook against memray, tracemalloc and scalene, on the field jobs whose memory grows.

A tool is right if the line of the job's own code that it gives the most memory is the marked one. Imports are left out
for the others, since they run at one size. The slowdown is the CPU time of one run of the job under the tool, over that
of a plain run. It leaves out reading the tool's output, rowgauge's own process, and its second run at half the size.
tracemalloc's time includes its snapshots, and takes minutes.
"""

import argparse
import json
import linecache
import resource
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import jobs
from databases import ENGINES, development
from jobs import Job

ROWS = {
    "django-lazy-report": 5_000,
    "pandas-large-chunks": 200_000,
    "sqlite3-in-list": 400_000,
    # Enough for the leak to pass the peak at its start.
    "psycopg-leak-under-peak": 400_000,
    "pymysql-cache-leak": 100_000,
}
VENV = jobs.HOME / "venv/bin"

# Each of these prints the bytes and the stack, innermost first, of what was allocated at the peak.
READ_MEMRAY = """
import json, memray, sys
records = memray.FileReader(sys.argv[1]).get_high_watermark_allocation_records()
print(json.dumps([(record.size, [frame[1:] for frame in record.stack_trace()]) for record in records]))
"""
READ_TRACEMALLOC = """
import json, sys, tracemalloc
groups = tracemalloc.Snapshot.load(sys.argv[1]).statistics("traceback")
print(json.dumps([(group.size, [(f.filename, f.lineno) for f in reversed(group.traceback)]) for group in groups]))
"""
# It keeps no peak of its own, so a snapshot is taken each time that memory has grown by half.
RUN_TRACEMALLOC = """
import runpy, sys, threading, time, tracemalloc
out, sys.argv = sys.argv[1], sys.argv[2:]
sys.path.insert(0, ".")
def watch():
    high = 2**20
    while time.sleep(0.02) is None:
        if (now := tracemalloc.get_traced_memory()[0]) > 1.5 * high:
            high, peak[:] = now, [tracemalloc.take_snapshot()]
peak = []
tracemalloc.start(25)
threading.Thread(target=watch, daemon=True).start()
runpy.run_path(sys.argv[0], run_name="__main__")
tracemalloc.stop()
peak[0].dump(out)
"""

Stacks = Iterable[tuple[float, list[tuple[str, int]]]]
# The line that a tool blames, and the seconds of CPU that the job took under it.
Outcome = tuple[str | None, float]


def run(job: Job, command: list[str | Path], url: str = "") -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, environment = used(), jobs.environment() | {"DATABASE_URL": url}
    with tempfile.TemporaryFile() as output:
        done = subprocess.run(
            command, cwd=job.folder, env=environment, stdout=output, stderr=subprocess.PIPE, text=True
        )
    if done.returncode != 0:
        raise SystemExit(f"{job.name}: {command[0]} failed: {done.stderr[-500:]}")
    return used() - before


def blamed(job: Job, stacks: Stacks) -> str | None:
    lines = Counter[str]()
    for size, stack in stacks:
        own = [(job.folder / file, line) for file, line in stack if (job.folder / file).is_file()]
        own = [(path, line) for path, line in own if path.is_relative_to(job.folder) and path.name != "manage.py"]
        if own and not linecache.getline(str(own[0][0]), own[0][1]).startswith(("import ", "from ")):
            lines[f"{own[0][0].relative_to(job.folder)}:{own[0][1]}"] += round(size)
    return next((line for line, size in lines.most_common(1) if size > 0), None)


def read(script: str, file: Path) -> Stacks:
    stacks: Stacks = json.loads(subprocess.check_output([VENV / "python", "-c", script, file]))
    return stacks


def memray(job: Job, url: str, out: Path) -> Outcome:
    options = ["run", "--quiet", "--trace-python-allocators", "--output", str(out)]
    seconds = run(job, ["memray", *options, *job.command("faulty")[1:]], url)
    return blamed(job, read(READ_MEMRAY, out)), seconds


def tracemalloc(job: Job, url: str, out: Path) -> Outcome:
    seconds = run(job, ["python", "-c", RUN_TRACEMALLOC, out, *job.command("faulty")[1:]], url)
    return blamed(job, read(READ_TRACEMALLOC, out)), seconds


def scalene(job: Job, url: str, out: Path) -> Outcome:
    script, *arguments = job.command("faulty")[1:]
    seconds = run(job, ["scalene", "run", "-o", out.with_suffix(".json"), script, "---", *arguments], url)
    files = json.loads(out.with_suffix(".json").read_text()).get("files", {})
    peaks = [(line["n_peak_mb"] * 2**20, [(file, line["lineno"])]) for file in files for line in files[file]["lines"]]
    return blamed(job, peaks), seconds


def rowgauge(job: Job, program: str, source: list[str], out: Path) -> Outcome:
    timed = f'TIMEFORMAT="%U %S"; {{ time "$@"; }} 2> {out}-{{rows}}$(test -z "$ROWGAUGE_LINES" || echo -hooked)'
    options = [*source, "--timeout", "10m", "--report", str(out)]
    run(job, [program, "profile", *options, "--", "bash", "-c", timed, "-", *job.command("faulty")])
    lines = json.loads((out / "results.json").read_text())["strategies"][0]["lines"]["memory"]
    seconds = Path(f"{out}-{ROWS[job.name]}-hooked").read_text().split()[-2:]
    return next((line["place"]["line"] for line in lines[:1] if line["is_exact"]), None), sum(map(float, seconds))


def compare(job: Job, program: str, scratch: Path) -> None:
    marked = next(finding.lines for finding in job.findings if finding.kind in ("whole-result", "leak"))
    grown = ENGINES[job.database]()
    try:
        with development(job, "faulty") as database:
            source = ["--grow", database.address, "--table", job.table, "--rows", str(ROWS[job.name])]
            run(job, [program, "seed", "--db", grown.address, *source])
            outcomes = {"rowgauge": rowgauge(job, program, source, scratch / "rowgauge")}
        plain = min(run(job, [*job.command("faulty")], grown.url) for _ in range(2))
        peers: list[Callable[[Job, str, Path], Outcome]] = [memray, tracemalloc, scalene]
        outcomes |= {peer.__name__: peer(job, grown.url, scratch / peer.__name__) for peer in peers}
    finally:
        grown.drop()
    print(f"{job.name}, {ROWS[job.name]:,} rows, {plain:.1f} s of CPU; the marked line is {' or '.join(marked)}")
    for name, (line, seconds) in outcomes.items():
        verdict = "right" if line in marked else "wrong" if line else "none"
        print(f"  {name:12} {verdict:6} {seconds / plain:5.1f}x  {line or ''}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only jobs whose name contains one of these")
    parser.add_argument("--rowgauge", metavar="PATH", default=str(jobs.FIELD.parents[1] / "target/release/rowgauge"))
    options = parser.parse_args()
    subprocess.run([VENV / "pip", "install", "--quiet", "memray~=1.21", "scalene~=2.4"], check=True)
    for job in jobs.load():
        if job.name in ROWS and any(name in job.name for name in options.names or [""]):
            with tempfile.TemporaryDirectory() as scratch:
                compare(job, str(Path(options.rowgauge).resolve()), Path(scratch))


if __name__ == "__main__":
    main()
