"""The greatest and the least element of a row, and their indices."""

from dataclasses import replace

from tiebreak.cases.accept import SOME_NAN, Selection
from tiebreak.cases.call import Dims, Shape
from tiebreak.cases.closed_forms import ClosedForm
from tiebreak.cases.levels import any_of
from tiebreak.cases.signature import Signature
from tiebreak.ops._shared import BOTH, INDICES, built_in, past_float32
from tiebreak.tolerances import selections


class _Least(ClosedForm):
    rule = "select.value"


class _Greatest(_Least):
    def settle(self) -> None:
        self.needle_rank = self.length - 1


EXTREME = Selection(
    rules=(
        *("index.valid", "select.value", "select.nan", "index.matches"),
        *("index.first", "value.bits"),
    ),
    revealing=(
        any_of("peaks", "late-peaks"),
        any_of("medley.all", "twin-peaks"),
        any_of(SOME_NAN, SOME_NAN, "negative", "positive", "neighbours"),
    ),
    cost=0.5,
    streams=True,
    family="extreme",
)
_MAX = replace(EXTREME, closed_form=_Greatest, aims=past_float32("last-greatest"))
_MIN = replace(EXTREME, closed_form=_Least, aims=past_float32("last-least"))

_VALUES = Signature(dims=Dims.MANY_OR_NONE, shape=Shape.REDUCED, needs_an_element=True)
_BOTH = replace(_VALUES, dims=Dims.ONE_OR_OMITTED, results=BOTH)
_INDICES = replace(_VALUES, dims=Dims.ONE_OR_NONE, results=INDICES)

OPS = (
    built_in("max", _BOTH, replace(_MAX, gradient_bound=selections.max_gradient_bound)),
    built_in("min", _BOTH, replace(_MIN, gradient_bound=selections.min_gradient_bound)),
    built_in("argmax", _INDICES, _MAX),
    built_in("argmin", _INDICES, _MIN),
    built_in(
        "amax", _VALUES, replace(_MAX, aims=(), gradient_bound=selections.amax_gradient_bound)
    ),
    built_in(
        "amin", _VALUES, replace(_MIN, aims=(), gradient_bound=selections.amin_gradient_bound)
    ),
)
