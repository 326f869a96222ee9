from collections.abc import Iterator
from typing import Any

from tiebreak.suites.levels import (
    COSTLY,
    DIRECTION,
    DTYPES,
    HALF,
    MOSTLY_CONTIGUOUS,
    MOSTLY_NO_OUT,
    WIDTHS,
    crossed,
    once,
    past,
)

from tiebreak import dtypes
from tiebreak.cases.accept import SOME_NAN
from tiebreak.cases.assortment import ROWS
from tiebreak.cases.call import factor_of
from tiebreak.cases.levels import (
    LENGTH,
    UNSET,
    VECTOR,
    Level,
    any_of,
    columns,
    first_of,
    frame,
    reduced,
    rows,
)
from tiebreak.cases.recipes import WITH_VARIANTS
from tiebreak.cases.variants import LONE_ROWS, PAIRED_ROWS
from tiebreak.extend import Case, Plan, suite

EVERY_RECIPE = tuple(WITH_VARIANTS)
# Frames with a row for each kind of data in `medley.all`. Columns are taken a vector at a time,
# so there are as many more as a vector of 16 can leave over.
ALONG_THE_LAST = any_of(rows(ROWS), rows(ROWS + 1), frame(7, 7, LENGTH))
ALONG_AN_OUTER = any_of(*[columns(ROWS + 15)] * 3, frame(3, LENGTH, 16))
ONE_ROW = any_of(VECTOR, VECTOR, VECTOR, rows(1))


@suite()
def values(plan: Plan) -> Iterator[Case]:
    """NaN, signed zeros, infinities, masks, integer extremes, neighbours and awkward scales, in
    every dtype and direction, along inner and outer dims, and in short and long rows."""
    yield from _side_by_side(plan)
    yield from _each_alone(plan)
    yield from _at_every_place(plan)
    yield from _masks(plan)
    yield from _with_each_argument(plan)
    if plan.op.accept.bound is None:
        yield from _radix_digits(plan)
        yield from _nearly_in_order(plan)


def _side_by_side(plan: Plan) -> Iterator[Case]:
    """Each row of a case holds another kind of data, so every kind meets all that is crossed."""
    usual = {"values": ("medley.all",), "frame": (ALONG_THE_LAST, ALONG_AN_OUTER)}
    yield from crossed(
        plan,
        *("dtype", "length", "frame", *DIRECTION),
        dtype=DTYPES,
        length=(range(2, 9), range(9, 33), range(33, 129), range(129, 256), range(257, 384)),
        layout=MOSTLY_CONTIGUOUS,
        out=MOSTLY_NO_OUT,
        elements=2.4e6,
        **usual,
    )
    if "stable" in plan.op.options:  # A sort that need not be stable may be another algorithm.
        short = {"length": (range(5, 32), range(33, 128, 2)), "stable": (UNSET,)}
        yield from crossed(plan, "dtype", "length", *DIRECTION, dtype=DTYPES, **short, **usual)
    for dtype, length, elements in (
        (DTYPES, range(1025, 1200), 2e6),
        (("float32", HALF, "float64", any_of("int32", "int64")), range(4097, 4300), 2.4e6),
    ):
        yield from crossed(
            plan, "dtype", *DIRECTION, dtype=dtype, length=(length,), elements=elements, **usual
        )


def _each_alone(plan: Plan) -> Iterator[Case]:
    """A kernel may look at all of its input to choose a path, and has others for a single row."""
    yield from crossed(
        plan,
        *("values", *DIRECTION),
        dtype=(first_of("float32", *plan.op.dtypes),),
        values=EVERY_RECIPE,
        length=(range(4097, 5000),),
        frame=(ONE_ROW,),
        elements=7e5,
    )
    yield from crossed(
        plan,
        *("values", *plan.op.accept.crossed_with_values * plan.full),
        dtype=["float32", *DTYPES],
        values=EVERY_RECIPE,
        length=(range(2, 17), range(17, 129), range(129, 1100)),
        frame=(ONE_ROW, frame(reduced(2), LENGTH), any_of(rows(3), columns(3))),
    )
    if plan.op.signature.dims.takes_whole_array:  # That has an accumulator of its own to start.
        yield from crossed(
            plan,
            *("dtype", "values"),
            dtype=DTYPES,
            values=("negative", "positive", SOME_NAN),
            length=(range(9, 600),),
            frame=(frame(reduced(3), LENGTH),),
            spelling=("omitted",),
        )


def _at_every_place(plan: Plan) -> Iterator[Case]:
    """One element decides each row: at every place of a short row, and wherever a loop over a
    long one may begin or end."""
    usual = {"values": ("peaks.roving", "nan-once.roving", "masked.lone")}
    yield from crossed(
        plan,
        *("dtype", "values"),
        dtype=DTYPES,
        length=(range(65, 80),),
        frame=(rows(80), rows(80), columns(80)),
        elements=3e5,
        **usual,
    )
    # One short of a multiple of 256, so that loops over any vectors leave as much as they can.
    long: dict[str, Any] = {"frame": (rows(ROWS),), "k": (range(2, 9),), "result_dtype": (UNSET,)}
    for dtype, recipe, length, cross in (
        (DTYPES, "peaks.roving", 1279, ()),
        (dtypes.FLOATS, "nan-once.roving", 1279, DIRECTION),
        (("float32", HALF), "masked.lone", 1279, ()),
        (("float32",), "peaks.roving", range(2049, 3000), ()),
        (("float32",), "nan-once.roving", range(2049, 3000), ()),
    )[: 5 if plan.op.cost < 10 else 2]:
        yield from crossed(
            plan,
            *("dtype", *cross),
            dtype=dtype,
            values=(recipe,),
            length=(length,),
            elements=2e6,
            **long,
        )
    # The longest rows are split between blocks, each of which has a first and a last element.
    if plan.op.cost <= COSTLY:
        is_exact = plan.op.accept.bound is None
        widths = ("float32", HALF, any_of("int32", "int64"))[: 2 + is_exact]
        long |= {"frame": (rows(LONE_ROWS),), "values": ("everything.lone",), "defaults": True}
        yield from once(plan, "dtype", dtype=widths, length=(2**14 + 255,), **long)
        long |= {"frame": (rows(PAIRED_ROWS),), "values": ("everything.paired",)}
        yield from once(plan, "dtype", dtype=widths[:2], length=(past(13),), **long)


def _masks(plan: Plan) -> Iterator[Case]:
    """Whole blocks of -inf, as attention and sampling make them, in every float dtype."""
    yield from crossed(
        plan,
        *("dtype", "values"),
        dtype=dtypes.FLOATS,
        values=("masked.head", "masked.tail", "masked.blocks"),
        length=(range(8193, 9000),),
        frame=(ONE_ROW,),
        elements=5e5,
    )


def _with_each_argument(plan: Plan) -> Iterator[Case]:
    """Each value of an argument may have a kernel of its own, as each p of a norm has."""
    frames: list[Level] = [ALONG_THE_LAST, columns(ROWS + 15)]
    frames += [frame(ROWS, reduced(3), LENGTH)] * plan.op.signature.dims.takes_several
    for name, levels in plan.op.options.items():
        if len(levels) > 2 or name not in (*DIRECTION, "stable"):
            yield from crossed(
                plan,
                *("dtype", "frame", factor_of(name)),
                dtype=(*dtypes.FLOATS, any_of("int8", "uint8", "bool"), any_of("int32", "int64")),
                values=("medley.all",),
                length=(range(90, 128),),
                frame=frames,
                elements=1.7e6,
                **{factor_of(name): levels[1:] or (UNSET,)},
            )
            yield from crossed(
                plan,
                *("dtype", factor_of(name)),
                dtype=dtypes.FLOATS,
                values=("medley.all",),
                length=(past(9),),
                frame=(rows(ROWS),),
                elements=2e6,
                **{factor_of(name): levels[1:] or (UNSET,)},
            )


def _radix_digits(plan: Plan) -> Iterator[Case]:
    """A radix kernel may skip the digits that are the same in all of its input.

    One block and many have kernels of their own, and a selection of all or one needs no digits.
    """
    yield from crossed(
        plan,
        *("dtype", "values", "length"),
        dtype=[*WIDTHS[:3], "int16", "int32", "int64", any_of("uint32", "uint64")],
        values=("clusters.even-bytes", "clusters.odd-bytes", "clusters.single-bits"),
        length=(past(10), past(14)),
        frame=(VECTOR, VECTOR, rows(2)),
        k=("few", "half"),
    )


def _nearly_in_order(plan: Plan) -> Iterator[Case]:
    """A kernel for long rows may look for runs that are sorted already."""
    yield from crossed(
        plan,
        *("dtype", "values", *DIRECTION),
        dtype=("float32", any_of("int32", "int64")),
        values=("staircase", "nearly-sorted"),
        length=(past(14),),
        frame=(VECTOR,),
    )
