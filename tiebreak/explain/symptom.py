"""Asks whether a changed case still shows a failure."""

import re
import time

from tiebreak.cases.case import Case
from tiebreak.judging.judge import Judge
from tiebreak.rules import BrokenRule
from tiebreak.rules.arithmetic import Inaccuracy
from tiebreak.rules.calls import Raised
from tiebreak.verdicts import Verdict

# One fault breaks one or another of these, depending on the data.
_KINDRED = (
    {"order.values", "order.nan", "index.matches", "index.valid"},
    {"select.value", "select.nan", "index.matches", "index.valid"},
    {"value.accurate", "value.nonfinite"},
)
_RETRIES = 4

# Errors as multiples of their bound. Rounding in a step too many gives a marginal one, and a lost
# element or a wrong formula a gross one. The gap lets an error vary with the data.
_MARGINAL, _GROSS = 10, 100


class OutOfTime(Exception):
    pass


def kin(rule: str) -> set[str]:
    return {rule}.union(*(rules for rules in _KINDRED if rule in rules))


def is_marginal(broken_rule: BrokenRule | None) -> bool:
    violation = broken_rule.violation if broken_rule else None
    return isinstance(violation, Inaccuracy) and violation.excess <= _MARGINAL


def is_gross(verdict: Verdict) -> bool:
    """Whether a case's error is too large to be explained by a marginal one."""
    return "value.nonfinite" in verdict.rules or (verdict.error or 0) > _GROSS


def _kind(broken_rule: BrokenRule) -> tuple[object, ...]:
    """What tells two faults apart although they break the same rule, or kindred ones."""
    violation = broken_rule.violation
    if isinstance(violation, Inaccuracy):
        return broken_rule.level, violation.got_is_finite, violation.right_is_finite
    if isinstance(violation, Raised):
        # The rest of a message tends to name the sizes and dtypes of the call.
        opening = re.findall(r"\b[A-Za-z]+\b", violation.message.partition(": ")[2])[:2]
        return broken_rule.level, violation.exception, *opening
    return (broken_rule.level,)


def _is_settled(case: Case) -> bool:
    return case.signature.has_agreed_answer(case)


class Symptom:
    """How a case fails: its status, its rule and its kind, such as which exception.

    Raises OutOfTime when it is asked past the deadline.
    """

    def __init__(self, judge: Judge, case: Case, rule: str, status: str, deadline: float) -> None:
        self._judge, self._status, self._deadline = judge, status, deadline
        self.rules, self._refusal = kin(rule), case.objection
        self._case, self._rule = case, rule
        self.domain, self.dtypes = judge.domain(case.op), {case.dtype, *judge.dtypes}
        self._inaccurate: set[str] = set()  # The cases whose numbers were wrong in any way.
        self._imprecise: set[str] = set()  # The cases that only warn of their accuracy.
        self._original: BrokenRule | None = None
        self._seen: dict[str, BrokenRule | bool | None] = {}

    def broken_rule(self, case: Case) -> BrokenRule | bool | None:
        """The broken rule if the case shows it; False if it does not; None if it cannot tell."""
        if not self._seen and case != self._case:
            self.broken_rule(self._case)  # The other cases are compared with this one.
        if case.id not in self._seen:
            if time.monotonic() >= self._deadline:
                raise OutOfTime
            self._seen[case.id] = self._ask(case)
        return self._seen[case.id]

    def shows(self, case: Case | None) -> bool:
        return case is not None and bool(self.broken_rule(case))

    def is_wrong(self, case: Case) -> bool:
        """As `shows`, but any wrong number counts for another. One fault may overflow on some data
        and be inaccurate on other data, and what only the overflow needs is no need of the fault.
        """
        return self.shows(case) or {case.id, self._case.id} <= self._inaccurate

    def shows_as_clearly(self, case: Case) -> bool:
        """Whether the case shows the symptom, and a gross error has not become a marginal one."""
        broken_rule = self.broken_rule(case)
        if not isinstance(broken_rule, BrokenRule):
            return False
        original = self._original.violation if self._original else None
        was_gross = isinstance(original, Inaccuracy) and original.excess > _GROSS
        return not (was_gross and is_marginal(broken_rule))

    def fades(self, failing: Case, passing: Case) -> bool:
        """Whether an error that is just over its bound in one case still warns in the other."""
        shown = self.broken_rule(failing)
        is_slight = isinstance(shown, BrokenRule) and is_marginal(shown)
        return is_slight and self.broken_rule(passing) is False and passing.id in self._imprecise

    def is_steady(self, case: Case) -> bool:
        """Whether a case that has shown the symptom does so every time."""
        return all(self._ask(case) for _ in range(_RETRIES) if time.monotonic() < self._deadline)

    def _ask(self, case: Case) -> BrokenRule | bool | None:
        if case.objection != self._refusal or not (case == self._case or _is_settled(case)):
            return None
        try:
            status, broken_rules = self._judge.deciding(self._judge.examine(case))
        except Exception:
            return None  # Unsupported, or an edit that no suite would make, such as a misfit alias.
        found = [b for b in broken_rules if b.rule.id in self.rules and status == self._status]
        if any(isinstance(b.violation, Inaccuracy) for b in found):
            self._inaccurate.add(case.id)
        if status == "warn" and any(isinstance(b.violation, Inaccuracy) for b in broken_rules):
            self._imprecise.add(case.id)
        if self._original is None and found:
            self._original = next((b for b in found if b.rule.id == self._rule), found[0])
        alike = (b for b in found if self._original and _kind(b) == _kind(self._original))
        return next(alike, None if status == "fail" else False)  # Another fault may hide this one.
