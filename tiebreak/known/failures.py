"""Applying known failures to a run's verdicts, and noticing those that no longer happen."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from tiebreak import dtypes
from tiebreak.cases.case import Case
from tiebreak.cases.query import Query
from tiebreak.errors import UsageError
from tiebreak.known.entries import Entry, parse_entries, read_text
from tiebreak.ops import all_ops
from tiebreak.report import Report
from tiebreak.verdicts import FAILING, JUDGED, Verdict


def _admits(query: Query, **factors: str) -> bool:
    """Whether the query could match a case with these factors."""
    return all(term.holds(factors) for term in query.terms if term.factor in factors)


@dataclass
class _Watch:
    """An entry, and what the run has shown about it."""

    entry: Entry
    passed: bool = False  # Some case of its query kept its rules.
    broken: bool = False  # Some case of its query broke one.

    def ran_in_full(self, settings: Mapping[str, Any]) -> bool:
        """Whether a run with these settings holds every case that could show the failure."""
        if settings.get("case") or settings.get("suites"):
            return False
        if (settings.get("tier") or "quick") not in (self.entry.tier, "full"):
            return False
        query = self.entry.query
        ops = {op for op in all_ops() if _admits(query, op=op)}
        types = {name for name in dtypes.REAL if _admits(query, dtype=name, kind=dtypes.KIND[name])}
        return ops <= set(settings.get("ops") or ops) and types <= set(
            settings.get("dtypes") or types
        )


def _holds(entry: Entry, version: str | None, path: Path) -> bool:
    if entry.versions is None:
        return True
    try:
        return Version(version or "") in entry.versions
    except InvalidVersion:
        found = f"version {version!r} cannot be compared" if version else "version is unknown"
        raise UsageError(f"{path}: {entry} names versions, but the backend's {found}") from None


class KnownFailures:
    def __init__(self, name: str, entries: Collection[Entry]) -> None:
        self._name = name
        self._watches = [_Watch(entry) for entry in entries]
        self._by_op = {
            op: [watch for watch in self._watches if _admits(watch.entry.query, op=op)]
            for op in all_ops()
        }

    @staticmethod
    def load(
        path: str | os.PathLike[str], version: str | None, rules: Collection[str] | None = None
    ) -> "KnownFailures":
        """The file's entries that hold for this version of the backend."""
        file = Path(path)
        entries = parse_entries(read_text(file)[0], file, rules)
        return KnownFailures(file.name, [e for e in entries if _holds(e, version, file)])

    def apply(self, verdict: Verdict) -> Verdict:
        """The verdict, as `known` if it fails and the entries cover every rule that it breaks."""
        if verdict.status not in JUDGED:
            return verdict
        failing = verdict.status in FAILING
        broken = set(verdict.rules or [verdict.status] * failing)
        # A pass is news only to an entry that has seen nothing yet, so most need no parsing.
        watches = [
            watch
            for watch in self._by_op.get(verdict.op, ())
            if broken & watch.entry.rules or not (failing or watch.passed or watch.broken)
        ]
        if not watches:
            return verdict
        factors = Case.parse(verdict.case_id).factors()
        covering = []
        for watch in watches:
            if not watch.entry.query.matches(factors):
                continue
            if broken & watch.entry.rules:
                watch.broken = True
                covering.append(watch.entry)
            elif watch.entry.rules.isdisjoint(verdict.skipped):
                watch.passed = True
        if failing and not broken.difference(*(entry.rules for entry in covering)):
            reasons = dict.fromkeys(entry.reason for entry in covering)
            return replace(verdict, status="known", message="; ".join(reasons))
        return verdict

    def stale(self, partial: bool = False) -> list[str]:
        """A complaint for each entry whose cases ran and kept its rules. None if `partial`."""
        return [] if partial else [text for text, stale in self._votes({}).items() if stale]

    def conclude(self, report: Report) -> None:
        """Fail a finished run for its stale entries. A shard leaves that to the merge."""
        if not report.complete:
            return
        votes = self._votes(report.settings)
        if report.settings.get("shard") in (None, "1/1"):
            report.problems += [text for text, stale in votes.items() if stale]
        else:
            report.stale_votes = votes

    def _votes(self, settings: Mapping[str, Any]) -> dict[str, bool]:
        return {
            f"{self._name}: {watch.entry} is stale: its cases ran and none broke "
            f"{' or '.join(sorted(watch.entry.rules))}. Remove it, or give it versions.": (
                not watch.broken
            )
            for watch in self._watches
            if (watch.passed or watch.broken) and watch.ran_in_full(settings)
        }
