"""Sums over a report's verdicts, for the forms that people read."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from tiebreak.report.ledger import Outcome
from tiebreak.report.model import Report
from tiebreak.verdicts import FAILING, JUDGED, Finding, Verdict

Key = TypeVar("Key", bound=Hashable)


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    worst: float | None = None  # The largest error of a case that was accepted.

    @property
    def failed(self) -> int:
        return sum(self.counts[status] for status in FAILING)

    @property
    def judged(self) -> int:
        return sum(self.counts[status] for status in JUDGED)

    @property
    def tone(self) -> str:
        """The gravest thing that happened: fail, known, warn, pass or none."""
        if self.failed:
            return "fail"
        return next((status for status in ("known", "warn", "pass") if self.counts[status]), "none")


@dataclass
class Reason:
    """Cases that were set aside for one reason."""

    status: str
    text: str
    cases: int = 0
    ops: list[str] = field(default_factory=list)


def tallies(report: Report, key: Callable[[Outcome], Key]) -> dict[Key, Tally]:
    sums: dict[Key, Tally] = defaultdict(Tally)
    for outcome, batch in report.ledger:
        tally = sums[key(outcome)]
        tally.counts[outcome.status] += batch.count
        if batch.worst is not None and outcome.status in ("pass", "warn"):
            tally.worst = max(batch.worst, tally.worst or 0.0)
    return dict(sums)


def _reasons(report: Report, of: Callable[[Outcome], list[tuple[str, str]]]) -> list[Reason]:
    reasons: dict[tuple[str, str], Reason] = {}
    for outcome, batch in report.ledger:
        for key in of(outcome):
            reason = reasons.setdefault(key, Reason(*key))
            reason.cases += batch.count
            if outcome.op not in reason.ops:
                reason.ops.append(outcome.op)
    return sorted(reasons.values(), key=lambda reason: -reason.cases)


def reasons(report: Report, *statuses: str) -> list[Reason]:
    """Why cases have these statuses, the commonest reason first."""
    return _reasons(report, lambda o: [(o.status, o.message)] if o.status in statuses else [])


def skipped_rules(report: Report) -> list[Reason]:
    """The rules that applied to some cases but could not be judged there."""
    return _reasons(report, lambda outcome: [("skipped", rule) for rule in outcome.skipped])


def _unexplained(report: Report) -> Iterator[Finding]:
    """Plain findings for failures that the run did not explain, as when it was interrupted."""
    explained = {
        (finding.op, rule)
        for finding in report.findings
        for rule in (finding.rule, finding.status, *finding.rules)
    }
    groups: dict[tuple[str, str], list[Verdict]] = defaultdict(list)
    for verdict in (*report.failures, *report.warnings):
        if (cause := (verdict.op, verdict.rule or verdict.status)) not in explained:
            groups[cause].append(verdict)
    for (op, rule), verdicts in groups.items():
        first = verdicts[0]
        yield Finding(
            op=op,
            status=first.status,
            rule=rule,
            promise="",
            source="",
            title=f"{op} broke the rule {rule}",
            needs=(),
            query=f"op={op}",
            rules=tuple(sorted({rule}.union(*(verdict.rules for verdict in verdicts)))),
            cases=len(verdicts),
            suites=tuple(sorted({verdict.suite for verdict in verdicts})),
            case_id=first.case_id,
            shrunk=False,
            message=first.message,
            rerun="",
            script="",
            error=first.error,
        )


def all_findings(report: Report) -> list[Finding]:
    """Findings that leave no failure or warning out, with the warnings last."""
    findings = [*report.findings, *_unexplained(report)]
    return sorted(findings, key=lambda finding: (finding.status == "warn", finding.op))
