"""Notices a kernel that compiles for each new shape, and then reuses the shapes that it has.

Each group of cases gets a share of the op's time for compiling, spread evenly over its cases. A
case that would overrun it lends its data to the nearest call that is compiled already.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from tiebreak.cases import recipes
from tiebreak.cases.case import Case

SECONDS_AN_OP = 80.0  # At the quick tier.
_FREE_SECONDS = 5.0  # So much never changes a plan, which keeps a noisy machine from doing so.
_SLOW_SECONDS, _SECONDS_AN_ELEMENT = 0.02, 1e-7  # A slow call takes longer than both together.
_SPEEDUP = 4  # A call compiled something if it is this many times faster when it is repeated.
_PROOFS = 3  # So many must do that in a row, as the first calls also pay for starting up.
_TIMED_CALLS = ("plain", "gradient")  # The time of the others is mostly the judge's.


def _form(case: Case) -> str:
    """All of the case that a compiler may specialize on."""
    return case.but(values="", seed=0, data=()).id


@dataclass
class _Costs:
    """One op's costs in this process."""

    slow_calls: int = 0
    proofs: int = 0
    seconds: float = 0.0
    seen: set[str] = field(default_factory=set)
    reusable: list[Case] = field(default_factory=list)


class CompileCost:
    def __init__(self) -> None:
        self._ops: dict[str, _Costs] = defaultdict(_Costs)

    def seconds(self, op: str) -> float:
        """How long the op has spent compiling, beyond what is free."""
        return max(self._ops[op].seconds - _FREE_SECONDS, 0)

    def is_new(self, case: Case) -> bool:
        return _form(case) not in self._ops[case.op.name].seen

    def note(self, case: Case, seconds: float, reusable: bool, repeat: Callable[[], float]) -> None:
        """The backend took so long over a case. `repeat` makes the call again and times it."""
        costs = self._ops[case.op.name]
        is_slow = seconds >= _SLOW_SECONDS + _SECONDS_AN_ELEMENT * case.size
        if not (is_slow or costs.seconds) or not self.is_new(case):
            return  # Most kernels end here, and cost nothing more.
        costs.seen.add(_form(case))
        costs.reusable += [case] * reusable
        if is_slow and case.call in _TIMED_CALLS:
            costs.slow_calls += 1
            period = 16 if costs.proofs >= _PROOFS else 1 if costs.proofs else 4
            if costs.slow_calls <= _PROOFS or costs.slow_calls % period == 0:
                costs.proofs = costs.proofs + 1 if repeat() * _SPEEDUP < seconds else 0
        if is_slow and costs.proofs >= _PROOFS:
            costs.seconds += seconds

    def stand_in(self, case: Case) -> Case | None:
        """A compiled call with the case's data, as like it as can be. An invalid one has none."""

        def distance(other: Case) -> float:
            unlike = (other.dtype != case.dtype) + (other.layout != case.layout)
            unlike += (other.outs != case.outs) + (other.axis != case.axis)
            unlike += sum(other.arg(name) != case.arg(name) for name in case.signature.choices)
            ratios = ((other.length + 1) / (case.length + 1), (other.size + 1) / (case.size + 1))
            return unlike + sum(abs(math.log2(ratio)) for ratio in ratios) / 2

        able = [
            other
            for other in self._ops[case.op.name].reusable
            if other.call == case.call
            and (other.dtype == case.dtype or case.values in recipes.names_for(other.dtype))
        ]
        if case.objection or not able:
            return None
        return min(able, key=distance).but(values=case.values, seed=case.seed, data=case.data)
