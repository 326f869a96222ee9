"""Asks whether a changed case still shows a failure."""

import time

from tiebreak.cases import validity
from tiebreak.cases.case import Case
from tiebreak.judging.judge import Judge
from tiebreak.rules import Breach

# One fault breaks one or another of these, depending on the data.
_KINDRED = (
    {"order.values", "order.nan", "index.matches", "index.valid"},
    {"select.value", "select.nan", "index.matches", "index.valid"},
    {"value.accurate", "value.nonfinite"},
)
_RETRIES = 4


class OutOfTime(Exception):
    pass


def kin(rule: str) -> set[str]:
    return {rule}.union(*(rules for rules in _KINDRED if rule in rules))


class Symptom:
    """A rule that a case breaks at some status. Raises OutOfTime when asked past the deadline."""

    def __init__(self, judge: Judge, case: Case, rule: str, status: str, deadline: float) -> None:
        self._judge, self._status, self._deadline = judge, status, deadline
        self.rules, self._refusal = kin(rule), validity.refusal(case)
        self._seen: dict[str, Breach | bool | None] = {}

    def breach(self, case: Case) -> Breach | bool | None:
        """The breach if the case shows it; False if it does not; None if it cannot tell."""
        if case.id not in self._seen:
            if time.monotonic() >= self._deadline:
                raise OutOfTime
            self._seen[case.id] = self._ask(case)
        return self._seen[case.id]

    def shows(self, case: Case | None) -> bool:
        return case is not None and bool(self.breach(case))

    def is_steady(self, case: Case) -> bool:
        """Whether a case that has shown the symptom does so every time."""
        return all(self._ask(case) for _ in range(_RETRIES) if time.monotonic() < self._deadline)

    def _ask(self, case: Case) -> Breach | bool | None:
        if validity.refusal(case) != self._refusal:
            return None
        try:
            status, breaches = self._judge.deciding(self._judge.examine(case))
        except Exception:
            return None  # Unsupported, or an edit that no suite would make, such as a misfit alias.
        found = (b for b in breaches if b.rule.id in self.rules and status == self._status)
        return next(found, None if status == "fail" else False)  # Another fault may hide this one.
