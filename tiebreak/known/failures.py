"""Applying known failures to a run's verdicts, and noticing those that no longer happen."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from tiebreak.cases.case import Case
from tiebreak.cases.query import Query
from tiebreak.errors import UsageError
from tiebreak.known.entries import Entry, parse_entries, read_text
from tiebreak.ops import all_ops
from tiebreak.report import Report
from tiebreak.verdicts import FAILING, JUDGED, Verdict


def _admits(query: Query, op: str) -> bool:
    """Whether the query could match a case of this op."""
    return all(term.holds({"op": op}) for term in query.terms if term.factor == "op")


@dataclass
class _Watch:
    """An entry, and what the run has shown about it."""

    entry: Entry
    passed: bool = False  # Some case of its query kept its rules.
    broken: bool = False  # Some case of its query broke one.

    def ran_in_full(self, settings: Mapping[str, Any]) -> bool:
        """Whether a run with these settings holds every case that could show the failure."""
        if any(settings.get(key) for key in ("case", "suites", "dtypes")):
            return False
        tier = settings.get("tier")
        if tier != self.entry.tier and (self.entry.tier, tier) != ("quick", "full"):
            return False
        ops = {op for op in all_ops() if _admits(self.entry.query, op)}
        return ops <= set(settings.get("ops") or ops)


def _holds(entry: Entry, version: str | None, path: Path) -> bool:
    if entry.versions is None:
        return True
    try:
        return Version(version or "") in entry.versions
    except InvalidVersion:
        found = f"version {version!r} cannot be compared" if version else "version is unknown"
        raise UsageError(f"{path}: {entry} names versions, but the backend's {found}") from None


class KnownFailures:
    """The entries of one file that hold for one version of the backend."""

    def __init__(
        self, path: str | os.PathLike[str], entries: Iterable[Entry], version: str | None = None
    ) -> None:
        self._name = Path(path).name
        self._watches = [_Watch(entry) for entry in entries if _holds(entry, version, Path(path))]
        self._by_op = {
            op: [watch for watch in self._watches if _admits(watch.entry.query, op)]
            for op in all_ops()
        }

    @staticmethod
    def load(
        path: str | os.PathLike[str], version: str | None, rules: Collection[str] | None = None
    ) -> "KnownFailures":
        """Read a file. Its rule names are checked if `rules` is given."""
        file = Path(path)
        return KnownFailures(file, parse_entries(read_text(file)[0], file, rules), version)

    def apply(self, verdict: Verdict) -> Verdict:
        """The verdict, as `known` if it fails and the entries cover every rule that it breaks."""
        if verdict.status not in JUDGED:
            return verdict
        failing = verdict.status in FAILING
        broken = set(verdict.rules)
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
        if failing and covering and not broken.difference(*(entry.rules for entry in covering)):
            reasons = dict.fromkeys(entry.reason for entry in covering)
            return replace(verdict, status="known", message="; ".join(reasons))
        return verdict

    def stale_entries(self, report: Report) -> list[Entry]:
        """The entries whose cases all ran in this run and kept their rules."""
        if report.settings.get("shard") not in (None, "1/1"):
            return []
        return [watch.entry for watch in self._witnessed(report) if not watch.broken]

    def conclude(self, report: Report) -> None:
        """Fail a finished run for its stale entries. A shard only votes, for the merge to count."""
        report.problems += map(self._complaint, self.stale_entries(report))
        if report.settings.get("shard"):
            report.stale_votes = {
                self._complaint(watch.entry): not watch.broken for watch in self._witnessed(report)
            }

    def _witnessed(self, report: Report) -> list[_Watch]:
        return [
            watch
            for watch in self._watches
            if report.complete
            and (watch.passed or watch.broken)
            and watch.ran_in_full(report.settings)
        ]

    def _complaint(self, entry: Entry) -> str:
        rules = " or ".join(sorted(entry.rules))
        return (
            f"{self._name}: {entry} is stale: its cases ran and none broke {rules}. "
            "Remove it, or give it versions."
        )
