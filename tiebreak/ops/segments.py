"""segment_reduce. A case's `dim` is passed as `axis`, and its length is that of the whole axis."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from refimpl.segments import IDENTITIES
from tiebreak.cases.accept import SOME_NAN, WithinBound
from tiebreak.cases.call import Call, Meaning
from tiebreak.cases.closed_forms import (
    KINDS,
    PAST_FLOAT32,
    PAST_INT32,
    Block,
    ClosedForm,
    HugeCase,
    Vector,
    require,
)
from tiebreak.cases.draws import Draw
from tiebreak.cases.invocation import Given
from tiebreak.cases.levels import UNSET, VECTOR, Aim, Frame, Level, Levels, any_of, columns, rows
from tiebreak.cases.signature import Input, Laid, Signature, recipe_values
from tiebreak.dtypes import FLOATS, Array
from tiebreak.ops._shared import NO_YES, built_in, lossless
from tiebreak.tolerances.segments import segment_bound, segment_gradient_bound

REDUCTIONS = tuple(IDENTITIES)
# How the axis is cut into `segments` parts. Only offsets can leave out both ends, as "inner" does.
SPLITS = ("ragged", "even", "gaps", "one-long", "inner")
MALFORMED = ("too-short", "too-long", "negative")
_MOST_RESULTS = 10_000


def cuts(split: str, rows: int, segments: int, length: int, seed: int) -> Array:
    """For each row, where each segment starts and where the last one ends."""
    draw, steps = Draw("int64", rows, segments + 1, seed), np.arange(segments + 1)
    places = np.sort(draw.below(length + 1), axis=1)
    if split == "even":
        places[:] = steps * length // max(segments, 1)
    elif split == "gaps":  # Most segments are empty, and so are the first and the last.
        places = np.maximum.accumulate(places * (draw.below(3) == 0), axis=1)
        places[:, -2:], places[:, : 1 + (segments > 2)] = length, 0
    elif split == "one-long":  # The others have one element each, as far as there are enough.
        spare = max(length - segments, 0) * (steps > draw.below(segments, 1))
        places = np.minimum(steps, length) + spare
    if split != "inner":
        places[:, 0], places[:, -1] = 0, length
    if split in MALFORMED:
        places[:, -1] += {"too-short": -1, "too-long": 1}.get(split, 0)
        places[:, 1] = -1 if split == "negative" else places[:, 1]
    return places


class _Segmented(Signature):
    def result_shape(self, call: Call) -> tuple[int, ...]:
        return tuple(
            call.arg("segments") if axis in call.axes else size
            for axis, size in enumerate(call.shape)
        )

    def size(self, call: Call) -> int:
        return super().size(call) + call.rows * call.arg("segments")

    def inputs_of(self, call: Call) -> tuple[Input, ...]:
        return (Input(call.arg("given"), by_keyword=True),)

    def positional(self, call: Call) -> tuple[object, ...]:
        return Given("x"), call.arg("reduce")

    def arrays(self, call: Call) -> dict[str, Laid]:
        outer, given, split = call.shape[: sum(call.axes)], call.arg("given"), call.arg("split")
        if (split, given) == ("inner", "lengths"):
            split = "ragged"
        places = cuts(split, math.prod(outer), call.arg("segments"), call.length, call.seed + 1)
        table = (np.diff(places) if given == "lengths" else places).astype(call.arg("index"))
        return {
            "x": Laid(recipe_values(call), call.layout),
            given: Laid(table.reshape(*outer, table.shape[1]), lossless(self.second_layout(call))),
        }

    def own_objection(self, call: Call) -> str | None:
        valid = call.shape and call.arg("segments") and call.arg("reduce") in REDUCTIONS
        return None if valid and call.arg("split") not in MALFORMED else "error.argument"

    def wrong_arguments(self, call: Call) -> Iterator[dict[str, Any]]:
        yield from super().wrong_arguments(call)
        yield {"reduce": "median"}
        yield {"split": "too-short", "given": "lengths", "unsafe": False}

    def has_agreed_answer(self, call: Call) -> bool:
        """PyTorch checks lengths alone, unless `unsafe`, and its check fails if there are none."""
        if call.arg("split") in MALFORMED:
            return call.arg("given") == "lengths" and not call.arg("unsafe")
        return math.prod(call.shape[: sum(call.axes)]) > 0

    def probe(self, call: Call) -> tuple[tuple[int, ...], dict[str, Any]]:
        args = dict(call.without_args("segments", "split").args)
        if call.arg("reduce") not in REDUCTIONS:
            del args["reduce"]
        if "dim" in args:
            args["dim"] = min(sum(call.axes), 1)
        return (3,) if len(call.shape) == 1 else (2, 3), args

    def levels(self) -> dict[str, Levels]:
        return super().levels() | {
            "reduce": (UNSET, *REDUCTIONS[1:]),
            "segments": (any_of(1, range(2, 6), range(2, 6)), range(3, 20), "short", "more"),
            "split": (UNSET, *SPLITS[1:]),
            "initial": (UNSET, UNSET, any_of(0.0, 1.0), any_of(2.5, -3.0)),
        }

    def default_levels(self) -> dict[str, Levels]:
        return super().default_levels() | {"segments": (range(2, 6),)}

    def draw(
        self, point: Mapping[str, Level], frame: Frame, chance: int
    ) -> tuple[tuple[int, ...], dict[str, Any]]:
        """Segments are "short" if they have a few elements; or there are "more" than elements."""
        shape, args = super().draw(point, frame, chance)
        length, count = point["length"], args.get("segments", 1)
        count = {"short": length // (2 + chance % 39), "more": length + 3}.get(count, count)
        batch = math.prod(frame.around(1))
        room = max(_MOST_RESULTS // max(batch, 1), 2) + chance % 2
        named = not isinstance(point["segments"], int)
        args["segments"] = max(min(count, room) if named or batch > 8 else count, 1)
        if args.get("split") == "inner":
            args["given"] = "offsets"
        return shape, args


class _Peaks(ClosedForm):
    """Segments of one length, or nearly. The last element of each is its greatest."""

    rule = "value.accurate"

    @classmethod
    def cases(cls, signature: Meaning, usual: str, narrow: str) -> Iterator[HugeCase]:
        args = {"reduce": "max", "given": "offsets", "split": "even", "segments": 101}
        yield HugeCase(usual, (PAST_FLOAT32,), args)
        yield HugeCase(usual, (PAST_FLOAT32, 129), args)
        yield HugeCase(narrow, (PAST_INT32,), args)

    def settle(self) -> None:
        arguments = [*map(self.call.arg, ("reduce", "given", "initial")), self.call.axes]
        require(arguments == ["max", "offsets", None, (0,)], "a max over offsets along axis 0")
        self.count = self.call.arg("segments")
        require(self.count <= min(self.length, 101), "at most 101 segments, and no empty one")

    def further_inputs(self) -> dict[str, Vector]:
        count, index = self.count, self.call.arg("index")
        return {"offsets": Vector(count + 1, index, lambda at: at * self.length // count)}

    def x(self, row: Block, column: Block) -> Block:
        segment = ((column + 1) * self.count - 1) // self.length
        is_last = column + 1 == (segment + 1) * self.length // self.count
        return is_last * self.expected(row, segment)

    def expected(self, row: Block, position: Block) -> Block:
        return 1 + position + (row + self.call.seed) % KINDS


_FRAMES = (VECTOR, columns(3), rows(3))
_EMPTY_SEGMENTS = Aim(
    "values",
    {
        "split": ("gaps",),
        "segments": (range(4, 12),),
        "initial": (UNSET, 0.0, any_of(2.5, -3.0)),
        "values": (any_of("positive", "negative"),),
        "frame": _FRAMES,
    },
    cross=("reduce", "initial", "given", "frame"),
)
# An infinite identity meets infinite elements, and a wrong identity elements of one sign.
_EXTREME_VALUES = Aim(
    "values",
    {
        "values": ("negative", "positive", "lowest", "highest", "greatest-finite", SOME_NAN),
        "segments": (range(2, 6),),
        "initial": (UNSET,),
        "frame": _FRAMES,
    },
    cross=("reduce", "values", "frame"),
)
_LONG_SEGMENTS = Aim(
    "sizes",
    {
        "dtype": ("float32", any_of("float16", "bfloat16")),
        "values": (any_of("late-peaks", "factors"),),
        "length": (range(1100, 5000),),
        "segments": (range(2, 6),),
        "split": ("one-long",),
        "initial": (UNSET, any_of(2.5, -3.0)),
        "frame": _FRAMES[:2],
    },
    cross=("reduce", "dtype", "initial", "frame"),
)
_PAST_16_BITS = Aim(
    "sizes",
    {
        "dtype": ("float32",),
        "values": ("positive",),
        "reduce": (any_of("sum", "mean"),),
        "length": (range(66000, 67000),),
        "segments": (2, range(65540, 65900)),
        "split": ("one-long",),
        "frame": (VECTOR,),
    },
    cross=("segments", "given"),
)
_LONE_ELEMENTS = Aim(
    "edges",
    {"length": (1,), "layout": ("transposed", "fortran", "step2"), "frame": (rows(3),)},
    cross=("layout", "given"),
    defaults=True,
)
_TIED_GRADIENTS = Aim(
    "gradients",
    {
        "call": ("gradient",),
        "values": ("ties", "few-zeros"),
        "segments": (range(2, 6),),
        "frame": _FRAMES,
    },
    cross=("reduce", "values", "initial"),
)
# Only in the full tier, for a kernel that trusts these lengths would read outside its input.
_MALFORMED_LENGTHS = Aim(
    "errors", {"split": MALFORMED[1:], "frame": _FRAMES}, ("split",), defaults=True, tiers=("full",)
)

OPS = (
    built_in(
        "segment_reduce",
        _Segmented(
            dim_keyword="axis",
            default_dim=0,
            dtypes=FLOATS,
            takes_scalars=False,
            options={"initial": (None, 0.0, 1.0, 2.5, -3.0), "unsafe": NO_YES},
            traits={
                "reduce": REDUCTIONS,
                "segments": (1,),
                "split": SPLITS,
                "given": ("lengths", "offsets"),
                "index": ("int64", "int32"),
            },
            counts=("segments",),
            out=False,
        ),
        WithinBound(
            rules=("value.nonfinite", "value.accurate", "value.careful"),
            revealing=(
                any_of("positive", "small", "factors"),
                any_of("random", "near-one", "negative"),
                any_of("medley", SOME_NAN),
            ),
            tame="near-one",
            aims=(
                *(_EMPTY_SEGMENTS, _EXTREME_VALUES, _LONG_SEGMENTS, _PAST_16_BITS),
                *(_LONE_ELEMENTS, _TIED_GRADIENTS, _MALFORMED_LENGTHS),
            ),
            bound=segment_bound,
            gradient_bound=segment_gradient_bound,
            closed_form=_Peaks,
            cost=6.0,
            family="segments",
        ),
    ),
)
