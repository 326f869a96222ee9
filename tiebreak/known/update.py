"""Bringing a file of known failures up to date with a report, without losing a word of it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from tiebreak.cases.case import Case
from tiebreak.cases.plan import TIERS
from tiebreak.cases.query import Query
from tiebreak.errors import UsageError
from tiebreak.known.entries import DEFAULT_TIER, Entry, parse_entries, read_text
from tiebreak.known.failures import KnownFailures
from tiebreak.report import Report
from tiebreak.report.atomic import write_files
from tiebreak.report.text import printable
from tiebreak.verdicts import FAILING, Verdict

_PREAMBLE = "# Known failures. Apply them with `tiebreak run --expect FILE`.\n"
_HEADER = re.compile(r"""\s*\[\[\s*["']?failure["']?\s*\]\]""", re.IGNORECASE)


def _as_if_unlisted(verdict: Verdict) -> Verdict:
    return replace(verdict, status="fail") if verdict.status == "known" else verdict


def _tables(report: Report, failures: list[Verdict]) -> Iterator[dict[str, Any]]:
    """Entries that cover the failures: one for each finding, then plain ones for any left."""
    left = [(set(v.rules), Case.parse(v.case_id).factors()) for v in failures]
    tier = report.settings.get("tier")

    def table(query: Query, rules: set[str], reason: str) -> dict[str, Any]:
        for broken, factors in left:
            if broken & rules and query.matches(factors):
                broken -= rules
        rule = sorted(rules) if len(rules) > 1 else min(rules)
        fields = {"query": str(query), "rule": rule, "reason": printable(reason)}
        return fields | ({"tier": tier} if tier in TIERS and tier != DEFAULT_TIER else {})

    for finding in report.findings:
        query, rules = Query.parse(finding.query), set(finding.rules)
        if finding.status in FAILING and any(b & rules and query.matches(f) for b, f in left):
            yield table(query, rules, finding.title)
    unexplained = defaultdict(set)
    for broken, factors in left:
        for rule in broken:
            unexplained[factors["op"], rule].add(factors["dtype"])
    for (op, rule), dtypes in sorted(unexplained.items()):
        query = Query.parse(f"op={op} dtype={'|'.join(sorted(dtypes))}")
        yield table(query, {rule}, f"{op} breaks the rule {rule}")


def _comment_out(text: str, numbers: set[int]) -> str:
    lines = text.split("\n")
    number = 0
    for position, line in enumerate(lines):
        number += bool(_HEADER.match(line))
        if number in numbers and line.strip() and not line.lstrip().startswith("#"):
            lines[position] = f"# {line}"
    return "\n".join(lines)


def update_file(report: Report, path: Path) -> tuple[list[Entry], list[Entry]]:
    """Add what the file lacks and comment out what is stale. Returns those two lists."""
    text, encoding = read_text(path) if path.exists() else (_PREAMBLE, "utf-8")
    entries = parse_entries(text, path)
    known = KnownFailures(path, entries, report.settings.get("version"))
    verdicts = (known.apply(_as_if_unlisted(verdict)) for verdict in report.verdicts())
    tables = list(_tables(report, [verdict for verdict in verdicts if verdict.status in FAILING]))
    retired = known.stale_entries(report)
    if path.exists() and not (tables or retired):
        return [], []

    appendix = "".join(f"\n[[failure]]\n{tomlkit.dumps(table)}" for table in tables)
    added = parse_entries(appendix, path)
    if appendix and not text.endswith("\n"):
        appendix = "\n" + appendix
    if "\r\n" in text:
        appendix = appendix.replace("\n", "\r\n")
    text = _comment_out(text, {entry.number for entry in retired}) + appendix

    # The edit is made on lines, to keep the layout, so prove that it means what was intended.
    intended = [entry for entry in entries if entry not in retired] + added
    try:
        faithful = sorted(map(_meaning, parse_entries(text, path))) == sorted(
            map(_meaning, intended)
        )
    except UsageError:
        faithful = False
    if not faithful:
        raise UsageError(f"cannot update {path}: start each entry with a line of [[failure]]")
    write_files({path: [text.encode(encoding)]})
    return added, retired


def _meaning(entry: Entry) -> tuple[str, list[str], str]:
    return str(entry.query), sorted(entry.rules), entry.reason
