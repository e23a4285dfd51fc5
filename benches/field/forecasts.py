#!/usr/bin/env python3
"""Holds rowgauge's forecasts for the field jobs against real runs, which are made without it.

Each job is swept with the default options. It is then run on a copy that is 25 times its largest size for RSS, and 10 times
for time. Sweeps and runs are kept in --out and never made twice, so a second call only judges them again.
"""

import argparse
import atexit
import json
import os
import subprocess
import tempfile
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

import jobs
from databases import ENGINES, Database, development
from jobs import FORMS, Job

MIB = 1024 * 1024
BUDGET = 512 * MIB
RSS_DISTANCE, TIME_DISTANCE = 25, 10
DEFAULT_FORECAST = 10_000_000
FACTS = ["rss", "time", "full-size"]
COLLECTED = ["java", "node"]
# With a load of more than this for each core, a time by the clock says nothing.
MOST_LOAD = 1.0

Json = dict[str, Any]


@dataclass(frozen=True)
class Fact:
    status: int
    rss: float
    time: float
    cpu: float
    was_busy: bool
    # The seconds that its copy took to grow.
    growing: float


@dataclass(frozen=True)
class Forecast:
    value: float
    low: float
    high: float
    fact: float = 0

    @property
    def error(self) -> float:
        return self.value / self.fact - 1

    @property
    def width(self) -> float:
        return (self.high - self.low) / 2 / self.value

    @property
    def holds(self) -> bool:
        return self.low <= self.fact <= self.high

    def __str__(self) -> str:
        return f"±{self.width:.0%}" + (f" {self.error:+.0%}{'' if self.holds else ' OUT'}" if self.fact else "")


WRITING_VERBS = ("INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", "WITH", "CALL", "COPY", "CREATE", "ALTER", "DROP")
# Growing takes longer than most runs, so the jobs that only read share their copies.
shared_copies: dict[tuple[object, ...], Database] = {}
growing_seconds: dict[tuple[object, ...], float] = {}
atexit.register(lambda: [copy.drop() for copy in shared_copies.values()])


class Study:
    """One form of one job."""

    def __init__(self, job: Job, form: str, rowgauge: str, out: Path) -> None:
        self.job, self.form, self.rowgauge = job, form, rowgauge
        self.name = f"{job.name}.{form}"
        self.results = out / self.name / "results.json"
        self.facts = out / "facts"

    def sweep(self) -> None:
        with development(self.job, self.form) as database:
            options = ["--grow", database.address, "--table", self.job.table, "--report", str(self.results.parent)]
            command = [self.rowgauge, "compare", *options, "--", *self.job.command(self.form)]
            started = time.monotonic()
            done = subprocess.run(command, cwd=self.job.folder, env=jobs.environment(), capture_output=True, text=True)
        log = f"{done.stderr}{done.stdout}Status {done.returncode} after {time.monotonic() - started:.0f} s\n"
        self.results.parent.with_name(f"{self.name}.log").write_text(log)

    def environment(self) -> Json:
        environment: Json = json.loads(self.results.read_text())["environment"]
        return environment

    def judged(self, rows: int) -> Json:
        """The sweep as this rowgauge concludes it for another size."""
        command = [self.rowgauge, "report", str(self.results), "--forecast", str(rows), "--format", "json"]
        strategy: Json = json.loads(subprocess.check_output(command))["strategies"][0]
        return strategy

    def grown(self, rows: int) -> tuple[object, ...]:
        """Makes a copy with this many rows unless there is one, and returns its key in `shared_copies`."""
        job = self.job
        key = (job.database, job.schema, job.table, self.form == "faulty" and job.faulty_setup or "", rows)
        if key not in shared_copies:
            copy = shared_copies[key] = ENGINES[job.database]()
            with development(job, self.form) as database:
                options = ["--db", copy.address, "--grow", database.address, "--table", job.table]
                started = time.monotonic()
                subprocess.run([self.rowgauge, "seed", *options, "--rows", str(rows)], check=True, capture_output=True)
                growing_seconds[key] = time.monotonic() - started
        return key

    def run_plainly(self, rows: int) -> Fact:
        key = self.grown(rows)
        environment = jobs.environment() | {"DATABASE_URL": shared_copies[key].url}
        # A process that this one started itself would inherit its peak RSS.
        command = ["/usr/bin/time", "--format=%x %M %e %U %S", *self.job.command(self.form)]
        # As in a trial, the output goes to a file. For a job that prints each row, that can be half of its time.
        with tempfile.TemporaryFile() as output:
            done = subprocess.run(command, cwd=self.job.folder, env=environment, stdout=output, stderr=subprocess.PIPE)
        if any(statement["text"].upper().startswith(WRITING_VERBS) for statement in self.judged(rows)["statements"]):
            shared_copies.pop(key).drop()
        _, kib, seconds, user, system = map(float, done.stderr.splitlines()[-1].split())
        was_busy = os.getloadavg()[0] > MOST_LOAD * (os.cpu_count() or 1)
        return Fact(done.returncode, kib * 1024, seconds, user + system, was_busy, growing_seconds[key])

    def fact(self, rows: int, may_run: bool) -> Fact | None:
        file = self.facts / f"{self.name}.{rows}.json"
        if not file.exists() and may_run:
            self.facts.mkdir(exist_ok=True)
            file.write_text(json.dumps(asdict(self.run_plainly(rows))))
        return Fact(**json.loads(file.read_text())) if file.exists() else None


def forecast(strategy: Json, metric: str) -> Forecast | None:
    found = strategy.get("forecast", {}).get("metrics", {}).get(metric)
    return Forecast(**found) if found else None


def verdict(memory: Forecast | None) -> str:
    if memory is None or memory.low <= BUDGET < memory.high:
        return "undecided"
    return "fits" if memory.high <= BUDGET else "too large"


def judge(study: Study, options: argparse.Namespace, tally: dict[str, list[Forecast]], verdicts: list[str]) -> str:
    measured = [point for point in study.judged(1)["points"] if point["outcome"] == "ok"]
    if not measured:
        verdicts.append("undecided")
        return "no size was measured"
    largest = measured[-1]["rows"]
    far, near = (study.judged(distance * largest) for distance in [RSS_DISTANCE, TIME_DISTANCE])

    def fact(strategy: Json, rows: int, purpose: str) -> Fact | None:
        cost = forecast(strategy, "time") or forecast(strategy, "cpu")
        is_cheap = cost is not None and cost.value <= options.most_seconds and purpose in options.facts
        found = study.fact(rows, is_cheap and len(measured) == len(strategy["points"]))
        return found if found and found.status == 0 else None

    memory, growth = forecast(far, "rss"), far["growth"]["rss"]
    said = verdict(memory)
    keeps_rows = study.form == "faulty" and any(one.kind in ["whole-result", "leak"] for one in study.job.findings)
    is_wrong = growth != "unclear" and (growth != "flat") != keeps_rows
    parts = [f"{largest:>8}", f"{growth:<9}", f"{said:<9}"]
    if memory:
        if real := fact(far, RSS_DISTANCE * largest, "rss"):
            memory = replace(memory, fact=real.rss)
            tally["RSS, JVM and Node" if study.job.language in COLLECTED else "RSS"].append(memory)
            is_wrong |= said != "undecided" and (said == "fits") != (real.rss <= BUDGET)
        parts.append(f"RSS {memory.value / MIB:.0f} MiB {memory}")
    real = fact(near, TIME_DISTANCE * largest, "time")
    was_busy = bool(real and real.was_busy) or any("slowdown" in point for point in measured[-2:])
    for metric in ["time", "cpu"]:
        if duration := forecast(near, metric):
            if real and (metric == "cpu" or not was_busy):
                duration = replace(duration, fact=getattr(real, metric))
                tally[metric].append(duration)
            parts.append(f"{metric} {duration.value:.1f} s {duration}")
    if real := fact(study.judged(DEFAULT_FORECAST), DEFAULT_FORECAST, "full-size"):
        parts.append(f"{(real.growing + real.time) / study.environment()['seconds']:.0f}x sooner")
    verdicts.append("wrong" if is_wrong else "undecided" if said == "undecided" else "right")
    return "  ".join(parts) + ("  WRONG" if is_wrong else "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only those whose JOB.FORM contains one of these")
    parser.add_argument("--rowgauge", metavar="PATH", type=Path, default=jobs.FIELD.parents[1] / "target/release/rowgauge")
    parser.add_argument("--half", choices=jobs.HALVES)
    parser.add_argument("--out", metavar="DIR", type=Path, required=True)
    parser.add_argument("--most-seconds", metavar="S", type=float, default=600, help="make no run that would take longer")
    parser.add_argument("--facts", nargs="*", choices=FACTS, default=FACTS[:2], help="the real runs to make")
    parser.add_argument("--no-sweeps", action="store_true", help="pass over jobs that have not been swept")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    tally: dict[str, list[Forecast]] = {name: [] for name in ["RSS", "RSS, JVM and Node", "time", "cpu"]}
    verdicts: list[str] = []
    sweeps: list[Json] = []
    for job, form in ((job, form) for job in jobs.load() if options.half in (None, job.half) for form in FORMS):
        study = Study(job, form, str(options.rowgauge.resolve()), options.out.resolve())
        if not any(name in study.name for name in options.names or [""]):
            continue
        if not study.results.exists() and not options.no_sweeps:
            study.sweep()
        if study.results.exists():
            print(f"{study.name:32}{judge(study, options, tally, verdicts)}", flush=True)
            sweeps.append(study.environment())

    print("\nVerdicts: " + ", ".join(f"{verdicts.count(kind)} {kind}" for kind in ["right", "wrong", "undecided"]))
    if sweeps:
        seconds = [sweep["seconds"] for sweep in sweeps]
        outside = median(1 - sweep["seconds_in_trials"] / sweep["seconds"] for sweep in sweeps)
        print(f"Sweeps: median {median(seconds):.0f} s, most {max(seconds):.0f} s; a median of {outside:.0%} outside trials")
    for name, forecasts in tally.items():
        if forecasts:
            errors = [abs(one.error) for one in forecasts]
            print(
                f"{name}: worst error {max(errors):.0%}, median {median(errors):.0%}; "
                f"median range ±{median(one.width for one in forecasts):.0%}; "
                f"{sum(one.holds for one in forecasts)} of {len(forecasts)} in range"
            )
    return 1 if "wrong" in verdicts else 0


if __name__ == "__main__":
    raise SystemExit(main())
