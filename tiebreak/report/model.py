"""The report of one run."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from tiebreak.prose import counted
from tiebreak.report.ledger import Ledger, Outcome
from tiebreak.report.text import clip, headline, in_words, printable
from tiebreak.verdicts import FAILING, JUDGED, STATUSES, Finding, Verdict

# Verdicts whose message is about one case. They are kept whole, beside their place in the ledger.
DETAILED = FAILING | {"warn"}

_LINES_IN_TEXT = 8


def smallest_first(case_id: str) -> tuple[int, int, str]:
    """A sort key. It reads only the id's shape, so it needs no op to be installed."""
    shape = "".join(case_id.split(":")[2:3])
    size = math.prod(int(size) for size in shape.split("x") if size.isdecimal())
    return size, len(case_id), case_id


class Report:
    """What a run concluded. Verdicts go in through `add`; the runner sets the other attributes."""

    def __init__(
        self, backend: str, environment: Mapping[str, str], settings: Mapping[str, Any]
    ) -> None:
        self.backend = backend
        self.environment = dict(environment)
        self.settings = dict(settings)
        self.findings: list[Finding] = []
        self.notes: list[str] = []  # What the run could not test, and how it tested the rest.
        self.problems: list[str] = []  # What fails the run, besides cases.
        # For a shard: the complaint about each known failure, and whether this shard supports it.
        self.stale_votes: dict[str, bool] = {}
        self.complete = False
        self.seconds = 0.0
        self.counts = dict.fromkeys(STATUSES, 0)
        self.ledger = Ledger()
        self._detailed: list[Verdict] = []
        self._in_order = True

    def add(self, verdict: Verdict) -> None:
        status, message = verdict.status, verdict.message
        self.counts[status] += 1
        if status in DETAILED:
            self._detailed.append(verdict)
            self._in_order = False
            message = ""
        outcome = Outcome(
            verdict.op, verdict.suite, status, verdict.rules, message, verdict.skipped
        )
        self.ledger.add(outcome, verdict.case_id, verdict.error)

    @property
    def failures(self) -> list[Verdict]:
        """Every case that failed, crashed or timed out, the smallest first."""
        return [verdict for verdict in self._ordered() if verdict.status in FAILING]

    @property
    def warnings(self) -> list[Verdict]:
        """Every case that broke only a `should`, the smallest first."""
        return [verdict for verdict in self._ordered() if verdict.status == "warn"]

    def verdicts(self) -> Iterator[Verdict]:
        """Every case's verdict. The errors of passing cases are kept to three digits."""
        yield from self._ordered()
        for (op, suite, status, rules, message, skipped), batch in self.ledger:
            if status not in DETAILED:
                for ids, errors in batch.chunks():
                    for case_id, error in zip(ids, errors, strict=True):
                        yield Verdict(case_id, op, suite, status, rules, message, skipped, error)

    @property
    def judged(self) -> int:
        return sum(self.counts[status] for status in JUDGED)

    @property
    def failed(self) -> int:
        return sum(self.counts[status] for status in FAILING)

    @property
    def exit_code(self) -> int:
        if self.failed or self.problems:
            return 1
        if not self.complete:
            return 2
        return 0 if self.judged else 5

    @property
    def ok(self) -> bool:
        """The run is complete, something was judged, and nothing failed."""
        return self.exit_code == 0

    @property
    def conclusion(self) -> str:
        """The result in a few words, to follow the backend's name."""
        if self.failed:
            return "does not conform" + ("" if self.complete else " (the run is incomplete)")
        if self.problems:
            return f"failed the run with {counted(len(self.problems), 'problem')}"
        if not self.complete:
            return "has no verdict: the run is incomplete"
        if not self.judged:
            return "has no verdict: nothing was judged"
        return "conforms except for known failures" if self.counts["known"] else "conforms"

    @property
    def tally(self) -> str:
        return in_words(self.counts)

    def __str__(self) -> str:
        details = [*self.problems]
        if findings := [finding for finding in self.findings if finding.status in FAILING]:
            details += [
                f"{headline(f)}\n    {clip(f.message, 300)}\n    {f.rerun}" for f in findings
            ]
        elif self.failed:
            details += [f"{v.case_id} [{v.rule}] {clip(v.message, 300)}" for v in self.failures]
        elif not self.judged:
            details += dict.fromkeys(outcome.message for outcome, _ in self.ledger)
        if len(details) > _LINES_IN_TEXT:
            details[_LINES_IN_TEXT:] = [f"and {len(details) - _LINES_IN_TEXT:,} more"]
        return printable("\n  ".join([f"{self.backend} {self.conclusion}: {self.tally}", *details]))

    def __repr__(self) -> str:
        return f"<Report: {self}>"

    def _ordered(self) -> list[Verdict]:
        if not self._in_order:
            self._detailed.sort(key=lambda verdict: smallest_first(verdict.case_id))
            self._in_order = True
        return self._detailed
