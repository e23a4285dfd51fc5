"""Reads jobs.toml, and knows where and in what environment a job runs."""

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

FIELD = Path(__file__).resolve().parent
HOME = Path(os.environ.get("FIELD_HOME", FIELD.parents[1] / "target/field")).resolve()
JARS = ["/usr/share/java/postgresql.jar", "/usr/share/java/mariadb-java-client.jar"]
FORMS = ["faulty", "fixed"]
HALVES = ["tune", "report", "later"]


@dataclass(frozen=True)
class Expected:
    kind: str
    lines: list[str]
    statement: str | None = None
    side_effect: bool = False


@dataclass(frozen=True)
class Job:
    name: str
    half: str
    language: str
    framework: str
    database: str
    schema: str
    table: str
    source: str
    faulty: str
    fixed: str
    findings: list[Expected]
    faulty_setup: str = ""
    ci: bool = False

    @property
    def folder(self) -> Path:
        return FIELD / self.language

    def command(self, form: str) -> list[str]:
        return (self.faulty if form == "faulty" else self.fixed).split()


def load() -> list[Job]:
    jobs = []
    for job in tomllib.loads((FIELD / "jobs.toml").read_text())["job"]:
        marked = marked_lines(FIELD / job["language"], job["source"])
        if marked.keys() != {finding["kind"] for finding in job["findings"]}:
            raise SystemExit(f"{job['name']}: the `fault:` comments in {job['source']} do not match jobs.toml")
        job["findings"] = [Expected(lines=marked[finding["kind"]], **finding) for finding in job["findings"]]
        jobs.append(Job(**job))
    return jobs


def marked_lines(folder: Path, source: str) -> dict[str, list[str]]:
    """For each kind, the `file:line` of each line that ends in a comment such as `# fault: leak`."""
    marked: dict[str, list[str]] = {}
    for number, line in enumerate((folder / source).read_text().splitlines(), 1):
        if comment := re.search(r"(?:#|//) fault: (.+)$", line):
            for kind in comment[1].split(", "):
                marked.setdefault(kind, []).append(f"{source}:{number}")
    return marked


def environment() -> dict[str, str]:
    """This process's environment, in which the jobs find what `install` put in place."""
    return os.environ | {
        "PATH": f"{HOME}/venv/bin:{HOME}/rust/debug:{os.environ['PATH']}",
        "NODE_PATH": f"{HOME}/node_modules",
        "CLASSPATH": ":".join([f"{HOME}/classes", *JARS]),
    }
