"""any, all and count_nonzero."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from refimpl.slices import Slices
from refimpl.truth import is_nonzero
from tiebreak import dtypes
from tiebreak.cases.accept import Exact
from tiebreak.cases.call import Call, Dims, Shape
from tiebreak.cases.closed_forms import Block, ClosedForm
from tiebreak.cases.draws import Draw
from tiebreak.cases.levels import VECTOR, Aim, Levels, any_of, columns, rows
from tiebreak.cases.op import Op
from tiebreak.cases.own import Part
from tiebreak.cases.signature import AnyCall, Laid, Signature
from tiebreak.dtypes import REAL, Array
from tiebreak.ops._shared import built_in, first_wrong, one_row
from tiebreak.rules.checks import rule
from tiebreak.rules.evidence import Evidence
from tiebreak.rules.rule import DEFINITION, Stage, Violation

# A recipe's rows nearly always have the same answer, which no single element decides. So the trait
# `needle` says where in a row the only deciding element is. With "as-is" the recipe stays as it is.
NEEDLES = ("as-is", "first", "last", "anywhere", "near-the-end", "pair", "absent")
_ONE_NEEDLE = ("first", "last", "anywhere", "near-the-end")


@rule("truth.exact", "misread what is nonzero", DEFINITION, Stage.VALUES)
def truth_is_exact(evidence: Evidence) -> Violation | None:
    """Every element counts once. Both zeros are false, and all else is true, also NaN, subnormals
    and numbers whose low bits are zero. A true result is 1."""
    got = evidence.results["values"]
    right = evidence.expected["values"].astype(got.dtype)
    wrong = (dtypes.bits(got) != dtypes.bits(right)) & evidence.promised.reshape(got.shape)
    if got.dtype == bool and (wrong & (dtypes.bits(got) > 1)).any():
        return Violation("a bool is neither 0 nor 1", "values.view('u1').max() <= 1")
    return first_wrong("values", got, right, wrong)


def _needles(kind: str, draw: Draw) -> Array:
    """Where the needles are. About half of the rows after the first have none."""
    last = draw.length - 1
    anywhere, other, coin = draw.below(draw.length, 1), draw.below(draw.length, 1), draw.below(2, 1)
    places = {
        "first": 0 * anywhere,
        "last": 0 * anywhere + last,
        "near-the-end": last - anywhere % 67,
        "pair": np.hstack([anywhere, other]),
    }
    mask = np.zeros((draw.rows, draw.length), bool)
    coin[0] = 1
    mask[np.arange(draw.rows)[:, None], places.get(kind, anywhere)] = coin * (kind != "absent")
    return mask


def _among_zeros(values: Array, needles: Array) -> Array:
    """A float's zeros keep the signs of the values. Two needles in a row add up to zero."""
    bits = dtypes.bits(values)
    sign = 1 << 8 * values.itemsize - 1 if dtypes.is_float(values) else 0
    result: Array = (bits & sign).view(values.dtype)
    row, column = needles.nonzero()
    chosen = values[row, column]
    chosen[~is_nonzero(chosen)] = 1
    if values.dtype != bool:
        seconds = 1 + (row[1:] == row[:-1]).nonzero()[0]
        chosen[seconds] = -chosen[seconds - 1]
    result[row, column] = chosen
    return result


def _among_nonzeros(values: Array, needles: Array) -> Array:
    """A float's needle is the zero with the sign of the value that it replaces."""
    result = values.copy()
    result[~is_nonzero(values)] = 1
    sign = 1 << 8 * values.itemsize - 1 if dtypes.is_float(values) else 0
    dtypes.bits(result)[needles] = dtypes.bits(values)[needles] & sign
    return result


class _Any(Signature):
    plant = staticmethod(_among_zeros)

    def arrays(self, call: Call) -> dict[str, Laid]:
        arrays = super().arrays(call)
        if call.arg("needle") == "as-is" or not call.size:
            return arrays
        slices = Slices(call.shape, call.axes)
        needles = _needles(call.arg("needle"), Draw("int64", call.rows, call.length, call.seed + 1))
        planted = self.plant(slices.rows(arrays["x"].values), needles)
        return {"x": Laid(slices.restore(planted), call.layout)}

    def dtypes_in_numpy(self, call: Call, result: str) -> tuple[str, ...]:
        return ("bool",)

    def in_form(self, call: AnyCall) -> AnyCall:
        """A user's own array is judged as it is."""
        return super().in_form(call.without_args("needle") if Part.parse(call.values) else call)

    def probe(self, call: Call) -> tuple[tuple[int, ...], dict[str, Any]]:
        return super().probe(call.without_args("needle"))

    def levels(self) -> dict[str, Levels]:
        rare = any_of("as-is", "pair")
        return super().levels() | {"needle": (any_of(*_ONE_NEEDLE), "last", "absent", rare)}


class _All(_Any):
    plant = staticmethod(_among_nonzeros)


class _Count(Signature):
    @cached_property
    def choices(self) -> dict[str, tuple[Any, ...]]:
        return {}  # It has no keepdim.

    def dtypes_in_numpy(self, call: Call, result: str) -> tuple[str, ...]:
        return ("int64", "int32")


class _Needle(ClosedForm):
    """Two rows in three have a needle, which is their only nonzero element."""

    rule = "truth.exact"

    def has_needle(self, row: Block) -> Block:
        return (row % 3 != 1) * 1

    def x(self, row: Block, column: Block) -> Block:
        return (self.rank(row, column) == 0) * self.has_needle(row)

    def expected(self, row: Block, position: Block) -> Block:
        return self.has_needle(row)


class _Hole(_Needle):
    """The needle is the only zero."""

    def x(self, row: Block, column: Block) -> Block:
        return 1 - super().x(row, column)

    def expected(self, row: Block, position: Block) -> Block:
        return 1 - self.has_needle(row)


class _Counted(_Hole):
    def expected(self, row: Block, position: Block) -> Block:
        return self.length - self.has_needle(row)


# A cast to a narrower type makes zeros of these, or a comparison takes them for false.
_HARDLY_TRUE = ("lowest", "wide", "negative", "subnormal", "tiny", "nan-only")
_REVEALING = (
    any_of("random", "extremes", "everything"),
    any_of("lowest", "wide", "negative"),
    any_of("medley", "subnormal", "nan-some", "signed-zeros"),
)
_FRAMES = (VECTOR, rows(3), columns(3))
_TRUTH_VALUES = Aim(
    "values",
    {
        "dtype": REAL,
        "values": (*_HARDLY_TRUE, "negative-zeros"),
        "needle": ("anywhere", "absent"),
        "length": (any_of(range(1, 9), range(33, 300)),),
        "frame": _FRAMES,
    },
    cross=("dtype", "values", "needle"),
)
_EVERY_NEEDLE = Aim(
    "sizes",
    {
        "needle": NEEDLES[1:],
        "length": (range(33, 64), range(257, 1024), range(4097, 5000), range(32769, 34000)),
        "frame": _FRAMES,
    },
    cross=("needle", "length", "frame"),
)
# A counter of 8 or 16 bits comes back to zero at these lengths, or in one lane of up to 64.
_WRAPPING = Aim(
    "sizes",
    {
        "dtype": ("bool", "uint8", "int8", "int16", "float16", "bfloat16", "float32"),
        "values": ("ones",),
        "needle": ("as-is",),
        "length": (2**8, 2**14, 2**16),
        "frame": (VECTOR, columns(2)),
    },
    cross=("dtype", "length", "frame"),
)
_LANES_OF_16_BITS = tuple(
    one_row(2**21 + 67, dtype, "ones", ("quick", "full")) for dtype in ("int16", "float16")
)
# An odd count that a float32 cannot hold.
_PAST_FLOAT32 = (
    one_row(2**24 + 3, "bool", "ones", ("quick", "full")),
    one_row(2**24 + 3, "float32", "ones", ("full",)),
)

_accept = partial(Exact, rules=("truth.exact",), family="truth")


def _connective(name: str, kind: type[Signature], form: type[ClosedForm]) -> Op:
    signature = kind(
        dims=Dims.MANY_OR_NONE,
        shape=Shape.REDUCED,
        result_dtype=lambda dtype: "uint8" if dtype == "uint8" else "bool",
        traits={"needle": NEEDLES},
    )
    aims = (_TRUTH_VALUES, _EVERY_NEEDLE, _WRAPPING)
    return built_in(name, signature, _accept(revealing=_REVEALING, aims=aims, closed_form=form))


OPS = (
    _connective("any", _Any, _Needle),
    _connective("all", _All, _Hole),
    built_in(
        "count_nonzero",
        _Count(
            dims=Dims.MANY_OR_NONE,
            shape=Shape.REDUCED,
            result_dtype=lambda dtype: "int64",
            out=False,
        ),
        _accept(
            revealing=(
                any_of("ties", "small", "extremes"),
                any_of("seams", "everything", "few-zeros", "wide"),
                _REVEALING[2],
            ),
            crossed_with_values=("dtype",),
            streams=True,
            aims=(_WRAPPING, *_LANES_OF_16_BITS, *_PAST_FLOAT32),
            closed_form=_Counted,
        ),
    ),
)
