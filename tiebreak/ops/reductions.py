"""sum, mean, prod, var, std, norm and logsumexp."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tiebreak.cases.accept import SOME_NAN, WithinBound
from tiebreak.cases.call import Call, Dims, Shape, floated, widened
from tiebreak.cases.closed_forms import KINDS, SLACK, Block, ClosedForm, require
from tiebreak.cases.levels import (
    LENGTH,
    VECTOR,
    Aim,
    Level,
    Levels,
    any_of,
    columns,
    frame,
    reduced,
    rows,
)
from tiebreak.cases.op import Op
from tiebreak.cases.signature import AnyCall, Signature
from tiebreak.cases.variants import landmarks
from tiebreak.dtypes import FLOATS, Array
from tiebreak.ops._shared import built_in, one_row, past_float32
from tiebreak.rules import phrases
from tiebreak.rules.checks import rule
from tiebreak.rules.evidence import Evidence
from tiebreak.rules.rule import OFF, Stage, Violation
from tiebreak.tolerances import gradients, reductions
from tiebreak.tolerances.calls import judge_reduction, judge_reduction_gradient


@rule(
    "variance.undefined",
    "gave a variance where there is none",
    "the array API standard",
    Stage.VALUES,
    level=OFF,
)
def undefined(evidence: Evidence) -> Violation | None:
    """If the correction is the row's length or more, the result is NaN and not infinity."""
    name, correction = evidence.case.results[0], evidence.case.arg("correction")
    if correction is None or correction < evidence.case.length:
        return None
    values = evidence.results[name]
    place = phrases.first(np.asarray(np.isinf(values)))
    if place is None:
        return None
    where = phrases.subscript(name, place)
    return Violation(f"{where} is {phrases.show(values[place])}, not nan", f"np.isnan({where})")


class _Row(NamedTuple):
    """Each kind of row in a huge case: the needle, some twos, and the `rest` zeros or ones."""

    needle: Array
    twos: int
    rest: int
    total: Array
    squares: Array
    variance: Array


class _Folded(ClosedForm):
    """The needle and a few twos, among zeros; or among ones, where that keeps the result exact."""

    rule, slack = "value.accurate", SLACK
    marks, background = 8, 0
    answer: Callable[[_Row], Array]

    def settle(self) -> None:
        require(self.call.arg("p") in (2, None), "p=2")
        require(self.length > (self.call.arg("correction") or 0), "a length above the correction")
        if self.call.result_dtype("values") == "int64":
            self.background = 1

    def _needle(self, kind: Block) -> Block:
        return 30 + kind  # Its exponential outweighs those of 2^40 zeros.

    def x(self, row: Block, column: Block) -> Block:
        rank, needle, rest = self.rank(row, column), self._needle(self.kind(row)), self.background
        return (rank == 0) * (needle - 2) + (rank < self.marks) * (2 - rest) + rest

    def expected(self, row: Block, position: Block) -> Block:
        length, twos = self.length, min(self.length, self.marks) - 1
        needle, rest = self._needle(np.arange(float(KINDS))), length - 1 - twos
        total, squares = needle + 2 * twos + self.background * rest, needle**2 + 4 * twos
        variance = (squares - total**2 / length) / (length - (self.call.arg("correction") or 0))
        answers = self.answer(_Row(needle, twos, rest, total, squares, variance))
        return self.upload(answers)[self.kind(row)]


def _form(answer: Callable[[_Row], Array], **settings: object) -> type[ClosedForm]:
    return type("_Form", (_Folded,), {"answer": staticmethod(answer), **settings})


class _Norm(Signature):
    def lacks_identity(self, call: Call) -> bool:
        return bool(call.arg("p") < 0 or call.arg("p") == math.inf)

    def in_form(self, call: AnyCall) -> AnyCall:
        """torch.norm's own default, "fro", takes two dims at most."""
        call = super().in_form(call)
        return call.with_args(p=call.arg("p")) if len(call.named_dims) > 2 else call


def _reduction(name: str, signature: Signature, form: type[ClosedForm], **accept: Any) -> Op:
    bounds: dict[str, Any] = {
        "bound": partial(judge_reduction, getattr(reductions, f"{name}_bound")),
        "gradient_bound": partial(
            judge_reduction_gradient, getattr(gradients, f"{name}_gradient_bound")
        ),
    }
    return built_in(
        name, signature, WithinBound(closed_form=form, streams=True, **bounds, **accept)
    )


def _lone_magnitudes(dtypes: Levels, length: int, *frames: Callable[[int], Level]) -> Aim:
    """One element decides an infinity norm, so it stands at each landmark with each sign."""
    factors: dict[str, Levels] = {
        "dtype": dtypes,
        "p": (math.inf, -math.inf),
        "values": ("peaks.magnitudes",),
        "length": (length,),
        "frame": [of_rows(2 * len(landmarks(length))) for of_rows in frames],
    }
    return Aim("values", factors, cross=("dtype", "p", "frame"))


OF_ANY_DTYPE = Signature(dims=Dims.MANY_OR_NONE, shape=Shape.REDUCED, casts_out=True)
OF_FLOATS = replace(OF_ANY_DTYPE, dtypes=FLOATS, refused_dtypes=("int32", "int64", "bool"))
VARIANCE = replace(OF_FLOATS, options={"correction": (1, 0, 2, 0.5)})
VARIANCE_RULES = (*WithinBound().rules, "variance.undefined")
CASTS = (None, "float32", "float64")

REVEALS_SUMS = (
    any_of("positive", "seams"),
    any_of("random", "constant", "ones"),
    any_of("medley.all", "medley.all", "hundreds", SOME_NAN),
)
# A float32 accumulator stalls at 2^24 ones.
_STALLS = one_row(2**24 + 2**20, "float32", "ones", ("full",))
# Enough of a narrow integer's extremes overflow 32 bits.
OVERFLOWS_32_BITS = Aim(
    "sizes",
    {
        "dtype": ("int16", "uint16", "int32"),
        "values": ("lowest", "highest"),
        "length": (range(65540, 66000),),
        "frame": (VECTOR,),
    },
    cross=("dtype", "values"),
    defaults=True,
)
# A narrow result wraps round.
NARROW_RESULTS = Aim(
    "values",
    {
        "dtype": ("uint8", "int8", "int64"),
        "result_dtype": ("uint8", "int8", "int16"),
        "length": (range(300, 600),),
        "frame": (any_of(rows(3), columns(3)),),
    },
    cross=("dtype", "result_dtype"),
)
# With two zeros in a row a product's gradient is zero, and its second derivative is not.
SECOND_GRADIENT_AT_ZEROS = Aim(
    "gradients",
    {
        "call": ("second-gradient",),
        "dtype": ("float64",),
        "values": ("few-zeros",),
        "length": range(3, 15),
        "frame": (frame(reduced(1), LENGTH), rows(2)),
    },
    cross=("length", "frame"),
    defaults=True,
)
_EXACT = {"rule": "value.exact", "slack": 0.0}

OPS = (
    _reduction(
        "sum",
        replace(OF_ANY_DTYPE, result_dtype=widened, options={"dtype": (*CASTS, "int32")}),
        _form(lambda row: row.total, **_EXACT),
        revealing=REVEALS_SUMS,
        aims=(OVERFLOWS_32_BITS, NARROW_RESULTS, *past_float32("sparse"), _STALLS),
    ),
    _reduction(
        "mean",
        replace(OF_FLOATS, options={"dtype": CASTS}),
        _form(lambda row: row.total / (1 + row.twos + row.rest)),
        revealing=REVEALS_SUMS,
        aims=(*past_float32("sparse"), _STALLS),
    ),
    _reduction(
        "prod",
        replace(
            OF_ANY_DTYPE,
            dims=Dims.ONE_OR_OMITTED,
            result_dtype=widened,
            options={"dtype": CASTS},
            out_without_dim=False,
        ),
        _form(lambda row: row.needle * 2**row.twos, background=1, **_EXACT),
        revealing=(any_of("factors"), any_of("near-one"), any_of("medley.all", "signs", SOME_NAN)),
        tame="near-one",
        aims=(SECOND_GRADIENT_AT_ZEROS,),
    ),
    _reduction("var", VARIANCE, _form(lambda row: row.variance), rules=VARIANCE_RULES, cost=1.5),
    _reduction(
        "std", VARIANCE, _form(lambda row: np.sqrt(row.variance)), rules=VARIANCE_RULES, cost=1.5
    ),
    _reduction(
        "norm",
        _Norm(
            dims=Dims.MANY_OR_NONE,
            shape=Shape.REDUCED,
            dtypes=FLOATS,
            refused_dtypes=OF_FLOATS.refused_dtypes,
            options={"p": (2, 1, math.inf, -math.inf, 0, 3, 0.5, -1)},
            casts_out=True,
        ),
        _form(lambda row: np.sqrt(row.squares)),
        aims=(
            _STALLS,
            # One short of a multiple of 256, so that loops over any vectors leave a long tail.
            _lone_magnitudes(FLOATS, 1279, rows, columns),
            _lone_magnitudes(("float32", any_of("float16", "bfloat16")), 2**12 + 255, rows),
        ),
        cost=2.0,
    ),
    _reduction(
        "logsumexp",
        replace(OF_ANY_DTYPE, dims=Dims.MANY, result_dtype=floated),
        _form(lambda row: np.log(np.exp(row.needle) + row.twos * math.exp(2) + row.rest)),
        cost=2.0,
    ),
)
