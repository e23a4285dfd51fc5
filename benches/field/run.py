#!/usr/bin/env python3
"""Runs rowgauge on the field jobs, and checks its findings. Arguments after `--` go to rowgauge."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import jobs
from databases import development
from jobs import FORMS, Job
from score import Problem, problems

Check = Callable[[], list[Problem]]


def failure(done: subprocess.CompletedProcess[str]) -> Problem:
    return Problem("failed", f"status {done.returncode}, {' '.join(done.stderr.split())[-300:]}")


def check_findings(job: Job, form: str, rowgauge: list[str], out: Path) -> list[Problem]:
    report = out / f"{job.name}.{form}"
    report.mkdir(parents=True, exist_ok=True)
    results = report / "results.json"
    results.unlink(missing_ok=True)
    with development(job, form) as database:
        options = ["--grow", database.address, "--table", job.table, "--report", str(report)]
        command = [*rowgauge, *options, "--", *job.command(form)]
        done = subprocess.run(command, cwd=job.folder, env=jobs.environment(), capture_output=True, text=True)
    (out / f"{report.name}.log").write_text(done.stderr + done.stdout)
    if not results.exists():
        return [failure(done)]
    strategy = json.loads(results.read_text())["strategies"][0]
    found = problems(job.findings if form == "faulty" else [], strategy.get("findings", []))
    # A faulty form may crash at a large size, which is status 1.
    if done.returncode not in ([0, 1] if form == "faulty" else [0]):
        found.append(failure(done))
    if not strategy.get("statements"):
        found.append(Problem("not measured", "no statement was recorded"))
    return found


def check_plain(job: Job) -> list[Problem]:
    """Both forms must succeed without rowgauge, print the same, and change the same rows and definitions."""
    effects = []
    for form in FORMS:
        with development(job, form) as database:
            before = Counter(database.dump())
            environment = jobs.environment() | {"DATABASE_URL": database.url}
            done = subprocess.run(job.command(form), cwd=job.folder, env=environment, capture_output=True, text=True)
            if done.returncode != 0:
                return [failure(done)]
            after = Counter(database.dump())
        effects.append({"output": done.stdout, "added rows": after - before, "removed rows": before - after})
    faulty, fixed = effects
    if not any(faulty.values()):
        return [Problem("no effect", "it printed nothing and changed nothing")]
    return [Problem("forms differ", part) for part in faulty if faulty[part] != fixed[part]]


def run(label: str, check: Check) -> list[Problem]:
    start = time.monotonic()
    found = check()
    verdict = "; ".join(f"{problem.name}: {problem.detail}" for problem in found) or "right"
    print(f"{label:32} {time.monotonic() - start:6.1f} s  {verdict}\n", end="", flush=True)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only jobs whose name or language contains one of these")
    parser.add_argument("--rowgauge", metavar="PATH", default=str(jobs.FIELD.parents[1] / "target/release/rowgauge"))
    parser.add_argument("--half", choices=jobs.HALVES)
    parser.add_argument("--ci", action="store_true", help="only the quick jobs that need nothing but Debian packages")
    parser.add_argument("--form", choices=FORMS)
    parser.add_argument("--out", metavar="DIR", type=Path, help="keep each report, with its results.json, and log here")
    parser.add_argument("--plain", action="store_true", help="run both forms without rowgauge, and compare them")
    parser.add_argument("-j", metavar="N", type=int, default=1, help="run this many at once")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_intermixed_args(sys.argv[1:split])

    chosen = [
        job
        for job in jobs.load()
        if any(name in f"{job.name} {job.language}" for name in options.names or [""])
        and options.half in (None, job.half)
        and (job.ci or not options.ci)
    ]
    if not chosen:
        parser.error("no job in jobs.toml matches")

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.j) as pool:
        checks: dict[str, Check]
        if options.plain:
            checks = {job.name: partial(check_plain, job) for job in chosen}
        else:
            program = shutil.which(options.rowgauge)
            if program is None:
                parser.error(f"{options.rowgauge} is not a program: build it, or give --rowgauge")
            rowgauge = [str(Path(program).resolve()), "compare", *sys.argv[split + 1 :]]
            out = Path(options.out or scratch).resolve()
            checks = {
                f"{job.name} {form}": partial(check_findings, job, form, rowgauge, out)
                for job in chosen
                for form in FORMS
                if options.form in (None, form)
            }
        outcomes = list(pool.map(run, checks, checks.values()))

    print(f"\n{outcomes.count([])} of {len(outcomes)} right")
    for name, count in Counter(problem.name for found in outcomes for problem in found).most_common():
        print(f"{count:4}  {name}")
    return 1 if any(outcomes) else 0


if __name__ == "__main__":
    sys.exit(main())
