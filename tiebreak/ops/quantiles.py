"""quantile and nanquantile."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from refimpl.dtypes import round_to
from refimpl.quantiles import INTERPOLATIONS, Quantiles
from tiebreak import dtypes
from tiebreak.cases.accept import SOME_NAN, WithinBound
from tiebreak.cases.assortment import ROWS
from tiebreak.cases.call import Call, Dims, Meaning, Shape
from tiebreak.cases.closed_forms import ClosedForm, require
from tiebreak.cases.draws import Draw
from tiebreak.cases.inputs import oracle_arguments
from tiebreak.cases.invocation import Given
from tiebreak.cases.levels import UNSET, VECTOR, Aim, Frame, Level, Levels, any_of, columns, rows
from tiebreak.cases.op import Op
from tiebreak.cases.signature import Input, Signature
from tiebreak.dtypes import Array
from tiebreak.ops._shared import built_in, first_wrong, gradients_at
from tiebreak.ops.skipping_nan import WITH_NAN
from tiebreak.rules.checks import rule
from tiebreak.rules.evidence import Evidence, same
from tiebreak.rules.rule import DOCSTRING, Stage, Violation
from tiebreak.tolerances import quantiles

# The first five give ranks that every kernel works out exactly.
QS = (0.5, 0.0, 1.0, 0.25, 0.875, 0.1, 0.3, 0.9, 0.99, 0.001)
# q is a Python number, a 0-d array, or a vector with `quantiles` elements that starts with q.
Q_FORMS = ("number", "scalar", "vector")
_MOST_RESULTS = 20_000


@rule("quantile.halfway", "broke a tie of ranks wrongly", DOCSTRING, Stage.VALUES)
def halfway_goes_to_even(evidence: Evidence) -> Violation | None:
    """Under `nearest`, a rank exactly halfway between two elements goes to the even one."""
    case = evidence.case
    if case.arg("interpolation") != "nearest":
        return None
    positional, keywords = oracle_arguments(case, evidence.arrays)
    skips_nan = isinstance(case.signature, _NanQuantile)
    call = Quantiles(*positional, **keywords, skips_nan=skips_nan)
    halfway, got = quantiles.is_halfway(call), evidence.results["values"]
    if not halfway.any():
        return None
    right = call.as_result(round_to(call.at(call.ranks), got.dtype))
    judged = call.as_result(halfway & evidence.promised[:, None])
    is_a_neighbour = evidence.deviations["values"].loose <= 1
    return first_wrong("values", got, right, judged & is_a_neighbour & ~same(got, right))


def _qs(call: Call) -> Array:
    """After the first, in no order: the ends, whole and halfway ranks, 64ths, and any others."""
    dtype = dtypes.BY_NAME[call.dtype if call.dtype in dtypes.FLOATS else "float32"]
    if call.arg("q_as") == "scalar":
        return np.array(call.arg("q"), dtype)
    draw, last = Draw("float64", 1, call.arg("quantiles"), call.seed + 1), max(call.length - 1, 1)
    on_the_grid = draw.below(2 * last + 1) / (2 * last)
    kinds = (draw.below(2), on_the_grid, draw.below(65) / 64, draw.below(65) / 64)
    qs = np.choose(draw.below(5), (*kinds, abs(draw.signed_unit())))[0]
    qs[:1] = call.arg("q")
    return np.asarray(qs, dtype)


_Q = Input("q", _qs)


class _Quantile(Signature):
    def inputs_of(self, call: Call) -> tuple[Input, ...]:
        return () if call.arg("q_as") == "number" else (_Q,)

    def positional(self, call: Call) -> tuple[object, ...]:
        return Given("x"), Given("q") if self.inputs_of(call) else float(call.arg("q"))

    def _q_shape(self, call: Call) -> tuple[int, ...]:
        return (call.arg("quantiles"),) if call.arg("q_as") == "vector" else ()

    def result_shape(self, call: Call) -> tuple[int, ...]:
        return (*self._q_shape(call), *super().result_shape(call))

    def size(self, call: Call) -> int:
        return super().size(call) + call.rows * sum(self._q_shape(call)) * bool(call.length)

    def own_objection(self, call: Call) -> str | None:
        valid = 0 <= call.arg("q") <= 1 and call.arg("interpolation") in INTERPOLATIONS
        return None if valid else "error.argument"

    def wrong_arguments(self, call: Call) -> Iterator[dict[str, Any]]:
        yield from super().wrong_arguments(call)
        yield from ({"q": q} for q in (-0.25, 1.25, 50.0, math.nan))
        yield {"interpolation": "cubic"}

    def has_agreed_answer(self, call: Call) -> bool:
        """PyTorch refuses an empty batch, which others answer with an empty result. And second
        derivatives are judged at the oracle's elements, so rounding must not choose others."""
        exact = call.arg("q_as") != "vector" and call.arg("q") in QS[:5]
        settled = exact or call.arg("interpolation") == "linear" or call.call != "second-gradient"
        return call.rows > 0 and settled

    def probe(self, call: Call) -> tuple[tuple[int, ...], dict[str, Any]]:
        shape, args = super().probe(call.without_args("q", "quantiles"))
        if call.arg("interpolation") not in INTERPOLATIONS:
            args["interpolation"] = "linear"
        return shape, args

    def levels(self) -> dict[str, Levels]:
        return super().levels() | {
            "q": (UNSET, any_of(0.0, 1.0), any_of(*QS[3:5]), any_of(*QS[5:])),
            "q_as": (UNSET, any_of(UNSET, "scalar"), "vector", "vector"),
            "quantiles": (any_of(1, *[range(2, 10)] * 4, range(33, 140)),),
        }

    def draw(
        self, point: Mapping[str, Level], frame: Frame, chance: int
    ) -> tuple[tuple[int, ...], dict[str, Any]]:
        shape, args = super().draw(point, frame, chance)
        count = args.pop("quantiles", None)
        if args.get("q_as") == "vector" and count is not None:
            args["quantiles"] = min(
                count, max(_MOST_RESULTS // max(math.prod(frame.around(1)), 1), 2)
            )
        return shape, args


class _NanQuantile(_Quantile):
    """The same calls, but the NaNs have no rank."""


class _Middle(ClosedForm):
    rule = "value.accurate"

    @classmethod
    def arguments(cls, signature: Meaning, length: int) -> dict[str, Any]:
        return {"interpolation": "lower"}

    def settle(self) -> None:
        arguments = [*map(self.call.arg, ("q", "q_as", "interpolation"))]
        require(arguments == [0.5, "number", "lower"], "q=0.5 and interpolation=lower")
        # A float32 holds no halves at this size, so a kernel may legally round the rank.
        require(self.length % 2 or self.length < 2**23, "an odd or a short length")
        self.needle_rank = (self.length - 1) // 2


_FRAMES = (VECTOR, rows(3), columns(3))


def _every_mode(q_as: Level, values: str) -> Aim:
    """Each length puts these ranks on an element, halfway between two, or elsewhere."""
    factors: dict[str, Levels] = {
        "interpolation": tuple(INTERPOLATIONS),
        "q": QS[:4],
        "q_as": (q_as,),
        "length": (1, 2, 3, 4, any_of(5, 7), range(34, 300, 4)),
        "values": (values,),
        "frame": (rows(ROWS), columns(ROWS)),
    }
    return Aim("values", factors, cross=("interpolation", "q", "length"))


_EVERY_MODE = _every_mode("number", "random"), _every_mode(any_of(*Q_FORMS), "medley.all")
_MANY_QUANTILES = Aim(
    "sizes",
    {
        "q_as": ("vector",),
        "quantiles": (range(257, 300), range(1025, 1100), range(4097, 4200)),
        "length": (range(2, 40), range(1000, 3000)),
        "frame": _FRAMES,
    },
    cross=("quantiles", "length", "frame"),
)
# A long row has ranks that a narrow float cannot hold.
_LONG_RANKS = Aim(
    "sizes",
    {
        "interpolation": tuple(INTERPOLATIONS),
        "q": (any_of(0.875, 0.9, 0.99),),
        "q_as": ("number", "vector"),
        "length": (range(8193, 9000), range(20_000, 24_000)),
        "frame": (VECTOR,),
    },
    cross=("interpolation", "q_as", "length"),
)
_WITH_NAN = Aim(
    "values",
    {"values": WITH_NAN, "interpolation": tuple(INTERPOLATIONS), "frame": _FRAMES},
    cross=("values", "interpolation", "frame"),
)


def _quantile(name: str, kind: type[Signature], skips_nan: bool, *aims: Aim) -> Op:
    signature = kind(
        dims=Dims.ONE_OR_NONE,
        shape=Shape.REDUCED,
        dtypes=("float32", "float64"),
        refused_dtypes=("int32", "int64"),
        options={"interpolation": tuple(INTERPOLATIONS)},
        traits={"q": QS, "q_as": Q_FORMS, "quantiles": (1,)},
        counts=("quantiles",),
        needs_an_element=True,
    )
    nans = any_of("nan-mostly", "nan-payloads", SOME_NAN) if skips_nan else SOME_NAN
    accept = WithinBound(
        rules=("value.nonfinite", "value.accurate", "quantile.halfway", "value.careful"),
        revealing=(
            any_of("random", "random", "nan-mostly") if skips_nan else any_of("random"),
            any_of("pairs", "clusters", "descending", "wide", "shifted"),
            any_of("medley", nans),
        ),
        aims=(*_EVERY_MODE, _MANY_QUANTILES, _LONG_RANKS, _WITH_NAN, *aims),
        bound=partial(quantiles.quantile_bound, skips_nan),
        gradient_bound=partial(quantiles.quantile_gradient_bound, skips_nan),
        closed_form=_Middle,
        cost=2.0,
        family="quantile",
    )
    return built_in(name, signature, accept)


OPS = (
    _quantile("quantile", _Quantile, False),
    _quantile("nanquantile", _NanQuantile, True, gradients_at(*WITH_NAN)),
)
