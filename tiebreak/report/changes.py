"""What changed between two reports, case by case."""

from collections import defaultdict
from dataclasses import dataclass
from enum import Enum

from tiebreak.report.model import Report, smallest_first
from tiebreak.verdicts import FAILING, JUDGED, Verdict

_BROKEN = FAILING | {"known"}  # Listing a failure neither fixes it nor excuses a new one.


class Change(Enum):
    BROKE = "Broke"
    NEW_FAILURE = "Fails, and was not judged before"
    LOST_SUPPORT = "No longer supported"
    NEW_WARNING = "Warns now"
    FIXED = "Fixed"
    STILL_BROKEN = "Still fails"
    NOT_JUDGED = "No longer judged"


REGRESSIONS = (Change.BROKE, Change.NEW_FAILURE, Change.LOST_SUPPORT)


@dataclass(frozen=True)
class Changes:
    """Verdicts by their change, smallest first. Those of FIXED and NOT_JUDGED are the old ones."""

    cases: dict[Change, list[Verdict]]
    compared: int  # Cases that both reports judged.

    @property
    def regressions(self) -> int:
        return sum(len(self.cases.get(change, ())) for change in REGRESSIONS)


def _change(old: Verdict | None, new: Verdict) -> Change | None:
    """`old` is None unless the case was judged before."""
    if old is None:
        return Change.NEW_FAILURE if new.status in _BROKEN else None
    if new.status in _BROKEN:
        same = old.status in _BROKEN and set(new.rules) <= set(old.rules)
        return Change.STILL_BROKEN if same else Change.BROKE
    if new.status == "unsupported" and old.status not in _BROKEN:
        return Change.LOST_SUPPORT
    if new.status not in JUDGED:
        return Change.NOT_JUDGED
    if old.status in _BROKEN:
        return Change.FIXED if set(old.rules).isdisjoint(new.skipped) else Change.NOT_JUDGED
    return Change.NEW_WARNING if (old.status, new.status) == ("pass", "warn") else None


def compare(old: Report, new: Report) -> Changes:
    before = {(v.suite, v.case_id): v for v in old.verdicts() if v.status in JUDGED}
    unseen = set(before)
    cases: dict[Change, list[Verdict]] = defaultdict(list)
    compared = 0
    for verdict in new.verdicts():
        earlier = before.get((verdict.suite, verdict.case_id))
        unseen.discard((verdict.suite, verdict.case_id))
        compared += earlier is not None and verdict.status in JUDGED
        change = _change(earlier, verdict)
        if earlier and change in (Change.FIXED, Change.NOT_JUDGED):
            cases[change].append(earlier)
        elif change:
            cases[change].append(verdict)
    cases[Change.NOT_JUDGED] += [before[key] for key in unseen]
    ordered = {
        change: sorted(cases[change], key=lambda verdict: smallest_first(verdict.case_id))
        for change in Change
        if cases[change]
    }
    return Changes(ordered, compared)
