"""soft_sort and soft_rank."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from refimpl.soft import SoftRank, SoftSort
from tiebreak.cases.accept import WithinBound
from tiebreak.cases.call import Call, Meaning, floated
from tiebreak.cases.closed_forms import PAST_FLOAT32, SLACK, Block, ClosedForm, HugeCase, require
from tiebreak.cases.levels import UNSET, VECTOR, Aim, any_of, columns, rows
from tiebreak.cases.signature import Signature
from tiebreak.ops._shared import NO_YES, built_in
from tiebreak.tolerances.calls import judge_soft, judge_soft_gradient

_STRENGTH = "regularization_strength"


class _Soft(Signature):
    def own_objection(self, call: Call) -> str | None:
        valid = call.arg("regularization") in ("l2", "kl") and 0 < call.arg(_STRENGTH) < math.inf
        return None if valid else "error.argument"

    def wrong_arguments(self, call: Call) -> Iterator[dict[str, Any]]:
        yield from super().wrong_arguments(call)
        yield from ({_STRENGTH: strength} for strength in (0.0, -1.0, math.nan))
        yield {"regularization": "l1"}

    def probe(self, call: Call) -> tuple[tuple[int, ...], dict[str, Any]]:
        shape, args = super().probe(call)
        if _STRENGTH in args:
            args[_STRENGTH] = 1.0
        if call.arg("regularization") not in ("l2", "kl"):
            args["regularization"] = "l2"
        return shape, args


class _SoftSorted(ClosedForm):
    """At a strength so small that only ties pool, these are the sorted values."""

    rule, slack = "value.accurate", SLACK

    @classmethod
    def cases(cls, signature: Meaning, usual: str, narrow: str) -> Iterator[HugeCase]:
        # A float32 cannot hold the ranks of a long row.
        yield cls.matrix(signature, "float64", 1, PAST_FLOAT32)
        yield cls.matrix(signature, usual, 2**25 + 3, 67)
        yield cls.matrix(signature, narrow, 2**31 + 3, 2, outer=True)

    @classmethod
    def arguments(cls, signature: Meaning, length: int) -> dict[str, Any]:
        return {_STRENGTH: 2.0 ** -max(length.bit_length() - 6, 1)}

    def settle(self) -> None:
        call = self.call
        require(call.arg("regularization") == "l2" and not call.arg("descending"), "ascending l2")
        require(call.arg(_STRENGTH) <= self.greatest_strength(), "a strength that pools only ties")

    def greatest_strength(self) -> float:
        return 1

    def level(self, rank: Block) -> Block:
        return rank // self.run + 1

    def expected(self, row: Block, position: Block) -> Block:
        return self.level(position) + self.kind(row)


class _SoftRanked(_SoftSorted):
    """At such a strength, these are the mean ranks of ties."""

    def greatest_strength(self) -> float:
        return 1 / self.run

    def expected(self, row: Block, position: Block) -> Block:
        starts = np.arange(0, self.length, self.run)
        means = (starts + 1 + np.minimum(starts + self.run, self.length)) / 2
        return self.upload(means)[self.rank(row, position) // self.run]


_SIGNATURE = _Soft(
    result_dtype=floated,
    options={
        "regularization": ("l2", "kl"),
        _STRENGTH: (1.0, 0.1, 0.01, 1e-3, 1e-6, 2.5, 1e3),
        "descending": NO_YES,
    },
    out=False,
)
_REVEALING = (
    any_of("random"),
    any_of("pairs", "small", "pile", "pile"),
    any_of("random", "outlier", "shifted", "clusters"),
)
# At the usual strength, a pile's pooling spreads a step at a time.
_SLOW_POOLING = Aim(
    "values",
    {
        "dtype": ("float32", "float64"),
        "values": ("pile",),
        "length": (range(600, 1500),),
        "frame": (VECTOR, rows(1), columns(1)),
        _STRENGTH: (UNSET,),
    },
    cross=("dtype", "regularization", "descending", "frame"),
)
# How far a row pools depends on the strength and on the gaps between its values together.
_EACH_STRENGTH = Aim(
    "values",
    {"dtype": ("float32", "float64"), "values": ("random", "outlier"), "frame": (rows(4),)},
    cross=("dtype", "values", "regularization", _STRENGTH),
)
_LONG_POOLS = Aim(
    "gradients",
    {
        "call": ("gradient",),
        "dtype": ("float32", "float64"),
        "length": (range(600, 1100),),
        "frame": (rows(1), columns(2)),
        _STRENGTH: (1.0, 1e3),
    },
    cross=("regularization", _STRENGTH, "frame"),
)
_EACH_GRADIENT = Aim(
    "gradients",
    {
        "call": ("gradient",),
        "dtype": ("float32",),
        "values": ("pairs",),  # Short blocks, even at a strength that pools nothing else.
        "length": (range(100, 200),),
        "frame": (rows(3), columns(3)),
    },
    cross=("regularization", _STRENGTH, "descending"),
)
_PAST_16_BITS = Aim(
    "sizes",
    {
        "dtype": ("float32",),
        "values": _REVEALING[:2],
        "length": (range(65540, 66000),),
        "frame": (VECTOR,),
    },
    cross=("regularization",),
)

OPS = tuple(
    built_in(
        name,
        _SIGNATURE,
        WithinBound(
            revealing=_REVEALING,
            aims=(_EACH_STRENGTH, _EACH_GRADIENT, _LONG_POOLS, _SLOW_POOLING, _PAST_16_BITS),
            cost=25.0,
            bound=partial(judge_soft, definition),
            gradient_bound=partial(judge_soft_gradient, definition),
            closed_form=form,
            family="soft",
        ),
    )
    for name, definition, form in (
        ("soft_sort", SoftSort, _SoftSorted),
        ("soft_rank", SoftRank, _SoftRanked),
    )
)
