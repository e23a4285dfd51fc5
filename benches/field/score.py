"""Compares rowgauge's findings with those that a job is expected to get."""

import re
from typing import NamedTuple, NotRequired, TypedDict

from jobs import Expected


class Finding(TypedDict):
    kind: str
    statement: NotRequired[str]
    line: NotRequired[str]


class Problem(NamedTuple):
    name: str
    detail: str


def problems(expected: list[Expected], findings: list[Finding]) -> list[Problem]:
    found = []
    unclaimed = list(findings)
    for want in expected:
        same_kind = [finding for finding in unclaimed if finding["kind"] == want.kind]
        if not same_kind:
            if not want.side_effect:
                found.append(Problem("missed finding", want.kind))
            continue
        finding = max(same_kind, key=lambda finding: has_statement(finding, want))
        unclaimed.remove(finding)
        if not has_statement(finding, want):
            found.append(Problem("wrong statement", describe(finding)))
        if "line" not in finding:
            found.append(Problem("absent line", want.kind))
        elif finding["line"] not in want.lines:
            found.append(Problem("wrong line", f"{want.kind} at {finding['line']}, not {' or '.join(want.lines)}"))
    return found + [Problem("unexpected finding", describe(finding)) for finding in unclaimed]


def has_statement(finding: Finding, want: Expected) -> bool:
    text = " ".join(finding.get("statement", "").split())
    return want.statement is None or re.search(want.statement, text, re.IGNORECASE) is not None


def describe(finding: Finding) -> str:
    return f"{finding['kind']} on {finding.get('statement', 'no statement')[:100]}"
