"""nansum and nanmean."""

from dataclasses import replace
from functools import partial

from tiebreak.cases.accept import WithinBound
from tiebreak.cases.call import widened
from tiebreak.cases.levels import UNSET, VECTOR, Aim, any_of, columns, rows
from tiebreak.dtypes import FLOATS
from tiebreak.ops import reductions
from tiebreak.ops._shared import built_in, gradients_at, one_row
from tiebreak.tolerances import skipping_nan
from tiebreak.tolerances.calls import judge_reduction, judge_reduction_gradient

# Among the NaNs of "nan-payloads" are small integers, whose sums are exact.
_REVEALING = (
    any_of("nan-payloads", "nan-payloads", "positive", "seams"),
    any_of("random", "constant", "ones", "nan-once", "nan-last"),
    any_of("medley", "hundreds", "nan-mostly"),
)
WITH_NAN = ("nan-payloads", "nan-mostly", "nan-only", "nan-first", "nan-last", "nan-signed")

# A count in 8 or 16 bits, or in the input's own 16-bit float, goes wrong on these rows.
_NAN_IN_EVERY_PATH = Aim(
    "values",
    {
        "dtype": FLOATS,
        "values": ("nan-payloads", any_of("nan-first", "nan-last", "nan-signed"), "nan-only"),
        "length": (range(2, 9), range(400, 700), range(4097, 5000)),
        "frame": (VECTOR, rows(2), columns(2)),
        "result_dtype": (UNSET,),
    },
    cross=("dtype", "values", "length"),
)
_COUNTS_PAST_16_BITS = Aim(
    "sizes",
    {
        "dtype": FLOATS,
        "values": ("ones", "nan-payloads"),
        "length": (range(100_000, 101_000),),
        "frame": (VECTOR,),
    },
    cross=("dtype", "values"),
    defaults=True,
)
_AIMS = (
    _NAN_IN_EVERY_PATH,
    gradients_at(*WITH_NAN),
    one_row(2**24 + 2**20, "float32", "ones", ("full",)),
)
_DENSE = {op.name: op.accept.closed_form for op in reductions.OPS}

OPS = (
    built_in(
        "nansum",
        replace(
            reductions.OF_ANY_DTYPE,
            result_dtype=widened,
            options={"dtype": (*reductions.CASTS, "int32")},
        ),
        WithinBound(
            streams=True,
            revealing=_REVEALING,
            aims=(*_AIMS, reductions.OVERFLOWS_32_BITS),
            bound=partial(judge_reduction, skipping_nan.nansum_bound),
            gradient_bound=partial(judge_reduction_gradient, skipping_nan.nansum_gradient_bound),
            closed_form=_DENSE["sum"],
            cost=1.3,
        ),
    ),
    built_in(
        "nanmean",
        replace(reductions.OF_FLOATS, options={"dtype": reductions.CASTS}),
        WithinBound(
            streams=True,
            revealing=_REVEALING,
            aims=(*_AIMS, _COUNTS_PAST_16_BITS),
            bound=partial(judge_reduction, skipping_nan.nanmean_bound),
            gradient_bound=partial(judge_reduction_gradient, skipping_nan.nanmean_gradient_bound),
            closed_form=_DENSE["mean"],
            cost=2.0,
        ),
    ),
)
