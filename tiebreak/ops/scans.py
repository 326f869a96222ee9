"""cumsum, cumprod, logcumsumexp, softmax and log_softmax, which round a result for each element."""

from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from tiebreak.cases.accept import SOME_NAN, WithinBound
from tiebreak.cases.call import Dims, widened
from tiebreak.cases.closed_forms import KINDS, SLACK, Block, ClosedForm, require
from tiebreak.cases.levels import VECTOR, Aim, Level, any_of, columns, first_of, rows
from tiebreak.cases.op import Op
from tiebreak.cases.signature import Signature
from tiebreak.dtypes import FLOATS
from tiebreak.ops._shared import built_in, one_row
from tiebreak.ops.reductions import (
    CASTS,
    NARROW_RESULTS,
    OF_FLOATS,
    OVERFLOWS_32_BITS,
    SECOND_GRADIENT_AT_ZEROS,
)
from tiebreak.tolerances import scans, softmax
from tiebreak.tolerances.rowwise import judge_rows, judge_rows_gradient


class Staircase(ClosedForm):
    """The result starts at 1 + kind, and rises by one every `run` elements, up to the last."""

    rule = "value.exact"

    def rises(self, column: Block) -> Block:
        return (column > 0) * ((self.length - 1 - column) % self.run == 0)

    def height(self, row: Block, column: Block) -> Block:
        first = (self.length - 1) % self.run
        return 1 + self.kind(row) + (column - first) // self.run + (first > 0)

    def x(self, row: Block, column: Block) -> Block:
        return (column == 0) * (1 + self.kind(row)) + self.rises(column)

    def expected(self, row: Block, position: Block) -> Block:
        return self.height(row, position)


class _Doubled(ClosedForm):
    """Ones, after a first factor of 1 + kind and before a last one of 2."""

    rule = "value.exact"

    def settle(self) -> None:
        require(self.length > 1, "two elements or more")

    def x(self, row: Block, column: Block) -> Block:
        return 1 + (column == 0) * self.kind(row) + (column == self.length - 1)

    def expected(self, row: Block, position: Block) -> Block:
        return (1 + self.kind(row)) * (1 + (position == self.length - 1))


class _Outweighed(_Doubled):
    """Zeros, between a first element that outweighs 2^40 of them and a last that outweighs it."""

    rule, slack = "value.accurate", SLACK

    def x(self, row: Block, column: Block) -> Block:
        return ((column == 0) | (column == self.length - 1)) * self.expected(row, column)

    def expected(self, row: Block, position: Block) -> Block:
        return 30 + self.kind(row) + 10 * (position == self.length - 1)


class _LogShares(ClosedForm):
    """Zeros, and a needle that outweighs 2^40 of them."""

    rule, slack, absolute_slack = "value.accurate", SLACK, SLACK

    def x(self, row: Block, column: Block) -> Block:
        return (self.rank(row, column) == 0) * (30 + self.kind(row))

    def expected(self, row: Block, position: Block) -> Block:
        return self.x(row, position) - 30 - self.kind(row)


class _Shares(_LogShares):
    absolute_slack = 0.0

    def expected(self, row: Block, position: Block) -> Block:
        return self.upload(np.exp(-np.arange(30.0 + KINDS)))[-super().expected(row, position)]


def across_blocks(*values: Level) -> Aim:
    """Each of these recipes in rows that take a few warps, a few blocks, and many blocks."""
    factors = {
        "values": values,
        "dtype": (first_of("float32"), any_of("float16", "bfloat16", "float64", "float32")),
        "length": (range(300, 1000), range(2100, 4000), range(8300, 9000)),
        "frame": (any_of(VECTOR, rows(3), columns(2)),),
    }
    return Aim("sizes", factors, cross=("values", "length", "dtype"), defaults=True)


def _past(length: int, *values: Level) -> Aim:
    """Each of these recipes in one float32 row whose odd length is a little above this."""
    factors = {
        "values": values,
        "dtype": (first_of("float32"),),
        "length": (range(length + 1, length + 512, 2),),
        "frame": (VECTOR,),
    }
    return Aim("sizes", factors, cross=("values",), defaults=True)


def _long_gradients(*values: str) -> Aim:
    """The backward pass has carries of its own."""
    factors = {
        "call": ("gradient",),
        "values": values,
        "dtype": ("float32", "float64"),
        "length": (range(300, 1100), range(1100, 5000)),
        "frame": (any_of(VECTOR, rows(3), columns(2)),),
    }
    return Aim("gradients", factors, cross=("values", "length", "dtype"), defaults=True)


def _op(name: str, signature: Signature, bounds: ModuleType, **accept: Any) -> Op:
    bound = partial(judge_rows, getattr(bounds, f"{name}_bound"))
    gradient_bound = partial(judge_rows_gradient, getattr(bounds, f"{name}_gradient_bound"))
    usual = WithinBound(bound=bound, gradient_bound=gradient_bound, cost=3.0, family="scan")
    return built_in(name, signature, replace(usual, streams=True, **accept))


_OF_ANY_DTYPE = Signature(dims=Dims.ONE_REQUIRED, result_dtype=widened, casts_out=True)
_OF_FLOATS = Signature(
    dims=Dims.ONE_REQUIRED, dtypes=FLOATS, refused_dtypes=OF_FLOATS.refused_dtypes
)

# One element outweighs a whole row, the maximum moves late, and whole blocks are masked.
_REVEALS_EXPONENTIALS = (
    any_of("ascending", "peaks.roving", "hundreds", "masked.head"),
    any_of("random", "random.bell", "negative", "descending"),
    any_of("medley.all", "outlier", "masked.blocks", SOME_NAN),
)
_EXPONENTIALS: dict[str, Any] = {
    "revealing": _REVEALS_EXPONENTIALS,
    "aims": (
        across_blocks(
            *("masked.head", any_of("masked.tail", "masked.blocks", "masked.finite"), "lowest"),
            *("hundreds", any_of("outlier", "ascending"), "nan-once.roving", "random"),
        ),
        # As long as a language model's vocabulary.
        _past(2**16, "ascending", "descending", "negative", "masked.head", "hundreds"),
        _long_gradients("masked.blocks"),
    ),
}
# From 16 bits to float32, as in mixed-precision attention, has a backward pass of its own.
_WIDENED_GRADIENTS = Aim(
    "gradients",
    {
        "call": ("gradient",),
        "dtype": ("float16", "bfloat16"),
        "result_dtype": ("float32",),
        "frame": (rows(3), columns(3)),
    },
    cross=("dtype", "frame"),
)
_OF_SHARES = _EXPONENTIALS | {
    "family": "softmax",
    "aims": (*_EXPONENTIALS["aims"], _WIDENED_GRADIENTS),
}
_SOFTMAX = replace(_OF_FLOATS, options={"dtype": CASTS})

OPS = (
    _op(
        "cumsum",
        replace(_OF_ANY_DTYPE, options={"dtype": (*CASTS, "int32")}),
        scans,
        closed_form=Staircase,
        revealing=(
            any_of("positive", "positive", "small"),
            any_of("random", "constant", "ones", "seams"),
            any_of("medley.all", "hundreds", "one-inf", SOME_NAN),
        ),
        aims=(
            across_blocks("positive", "random", "one-inf", "nan-once"),
            OVERFLOWS_32_BITS,
            NARROW_RESULTS,
            one_row(2**24 + 2**20, "int32", "ones", ("full",)),  # A float32 carry stalls here.
        ),
    ),
    _op(
        "cumprod",
        replace(_OF_ANY_DTYPE, options={"dtype": CASTS}),
        scans,
        closed_form=_Doubled,
        revealing=(
            any_of("factors", "near-one"),
            any_of("near-one", "few-zeros"),
            any_of("medley.all", "signs", "factors"),
        ),
        tame="near-one",
        aims=(
            across_blocks("near-one", "few-zeros", "factors"),
            _long_gradients("near-one", "few-zeros"),
            SECOND_GRADIENT_AT_ZEROS,
        ),
    ),
    _op("logcumsumexp", _OF_FLOATS, scans, closed_form=_Outweighed, **_EXPONENTIALS),
    _op("softmax", _SOFTMAX, softmax, closed_form=_Shares, **_OF_SHARES),
    _op("log_softmax", _SOFTMAX, softmax, closed_form=_LogShares, **_OF_SHARES),
)
