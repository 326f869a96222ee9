"""One cause of failures: what it needs, which cases it explains, and when two are the same."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tiebreak import dtypes
from tiebreak.cases.case import Case
from tiebreak.cases.query import Term
from tiebreak.explain.needs import MIXTURES, Need
from tiebreak.explain.script import Scene
from tiebreak.explain.symptom import kin
from tiebreak.rules import BrokenRule
from tiebreak.rules.memory import ALIAS
from tiebreak.verdicts import Verdict

Factors = Mapping[str, Any]

_OUTS = ("out", "out_indices", "any_out")
_SIZES = ("length", "size")
# These choose a kernel's code path. A dtype, an argument or a dim may only choose its data.
_PATH = ("call", "layout", *_OUTS, *_SIZES)
_MEMBERS_READ = 300  # So many have their data built again, to see that it has what is needed.


@dataclass
class Cause:
    """`broken_rule` is the smallest case's; without one, the case was not shrunk.

    `found` are the needs of the first case. `needs` are those, widened to hold for every member.
    """

    case: Case
    status: str
    broken_rule: BrokenRule | None = None
    found: Sequence[Need] = ()
    steady: bool = True
    scene: Scene | None = None  # The smallest case as a script sets it up.
    members: list[tuple[Verdict, Factors]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.needs = list(self.found)
        self._rules = kin(self.broken_rule.rule.id) if self.broken_rule else set()

    def explains(self, verdict: Verdict, factors: Factors) -> bool:
        if verdict.status != self.status or self._rules.isdisjoint(verdict.rules):
            return False
        return all(need.term.holds(factors) for need in self.needs if need.firm and need.term)

    def admit(self, verdict: Verdict, factors: Factors) -> None:
        self.members.append((verdict, factors))
        self._widen(factors)
        if len(self.members) <= _MEMBERS_READ and any(need.is_met_by for need in self.needs):
            case = Case.parse(verdict.case_id)
            self.needs = [n for n in self.needs if n.is_met_by is None or n.is_met_by(case)]

    def _widen(self, factors: Factors) -> None:
        self.needs = [wider for need in self.needs if (wider := need.widened(factors))]

    def absorb(self, other: "Cause") -> bool:
        """Take over another cause, if it looks like the same fault."""
        if self.status != other.status or not self._resembles(other):
            return False
        if other.case.size < self.case.size and self._rules & other._rules:
            self.case, self.broken_rule, self.scene = other.case, other.broken_rule, None
        self._rules |= other._rules
        self._widen(other.case.factors())
        return True

    def _resembles(self, other: "Cause") -> bool:
        path, others = (_firm(cause.found, _PATH) for cause in (self, other))
        if ALIAS in other._rules - self._rules:  # Any wrong value into an aliased out goes there.
            others = {term for term in others if term.factor not in _OUTS}
        if path != others:
            return False
        if self._rules.isdisjoint(other._rules):
            beside_path = _firm(self.found) - path == _firm(other.found) - _firm(other.found, _PATH)
            return beside_path and any(term.factor != "call" for term in path)
        if not _dtypes(self.found) & _dtypes(other.found):
            return False
        return any(map(_is_rare, path)) or _same_data(self.found, other.found)


def _is_rare(term: Term) -> bool:
    """Two faults are unlikely to need one size, or one particular layout."""
    particular = term.factor == "layout" and term.sign == "=" and "contiguous" not in term.words
    return particular or term.factor in _SIZES


def _firm(needs: Sequence[Need], factors: Collection[str] | None = None) -> set[Term]:
    terms = (need.term for need in needs if need.firm and need.term)
    return {term for term in terms if factors is None or term.factor in factors}


def _dtypes(needs: Sequence[Need]) -> set[str]:
    terms = _firm(needs, ("dtype", "kind"))
    return {
        name
        for name in dtypes.ALL
        if all(term.holds({"dtype": name, "kind": dtypes.KIND[name]}) for term in terms)
    }


def _same_data(*both: Sequence[Need]) -> bool:
    """A mixture shows many faults, so it counts only if one of the two needs nothing else."""
    terms = ([need.term for need in needs if need.term] for needs in both)
    first, second = (
        {word for term in one if term.factor == "values" for word in term.words} for one in terms
    )
    shared = first & second
    return bool(shared - MIXTURES or (shared and (first <= MIXTURES or second <= MIXTURES)))
