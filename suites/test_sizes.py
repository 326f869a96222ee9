from collections.abc import Iterator
from typing import Any

from tiebreak.suites.levels import (
    COSTLY,
    DIRECTION,
    DTYPES,
    HALF,
    MOSTLY_CONTIGUOUS,
    MOSTLY_NO_OUT,
    SOMETIMES_OUT,
    SOMETIMES_STRIDED,
    STEPPED,
    WIDTHS,
    crossed,
    once,
    past,
)

from tiebreak import dtypes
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
from tiebreak.extend import Case, Plan, Shape, suite

TWO_ROWS = any_of(rows(2), columns(2))


def around(powers: range) -> list[int]:
    return [2**power + step for power in powers for step in (-1, 0, 1)]


@suite()
def sizes(plan: Plan) -> Iterator[Case]:
    """Both sides of every size at which a kernel may change its code path or outgrow an index.

    Such a path is often taken for one dtype, direction, frame or layout only, so those are crossed
    in each octave of lengths.
    """
    yield from _exact_lengths(plan)
    yield from _octaves(plan)
    yield from _strided(plan)
    yield from _long_rows_with_each_argument(plan)
    yield from _many_rows(plan)
    yield from _whole_blocks_of_rows(plan)
    yield from _plainest_calls(plan)
    yield from _narrow_counts(plan)
    yield from _long_rows(plan)
    if plan.op.least_k is not None:
        yield from _every_k(plan)
    if plan.full:
        yield from _every_length(plan)


def _exact_lengths(plan: Plan) -> Iterator[Case]:
    """Each length that may have a network of its own, and each that just fills or spills a tile."""
    usual = {"frame": (rows(9), rows(9), columns(9), VECTOR), "out": MOSTLY_NO_OUT}
    lengths = (*range(2, 7), *around(range(3, 9)))
    yield from crossed(
        plan,
        *("length", "dtype"),
        length=lengths,
        dtype=(*dtypes.FLOATS, any_of("int8", "uint8", "int16"), "int32", "int64"),
        frame=(rows(9), rows(9), columns(9)),
        values=plan.op.accept.revealing[:2],
        out=MOSTLY_NO_OUT,
        elements=3e5,
    )
    three = ("float32", HALF, any_of("int8", "uint8", "int16", "int32", "int32", "int64"))
    alone: dict[str, Any] = {"frame": (VECTOR,), "values": plan.op.accept.revealing[1:]}
    yield from crossed(plan, "length", "dtype", length=lengths, dtype=three, **alone)
    main = (first_of("float32", *plan.op.dtypes),)
    others = [length for length in range(10, 31) if length not in around(range(3, 5))]
    round_ones = (40, 48, 56, 80, 96, 100, 160, 192, 320, 384, 768, 1000)
    yield from crossed(plan, "length", length=(*others, *round_ones), dtype=main, **usual)
    yield from crossed(
        plan,
        *("length", "dtype"),
        length=around(range(9, 15)),
        dtype=("float32", any_of(HALF, HALF, "float64"), any_of("int32", "int64", "uint8")),
        frame=(VECTOR, rows(2), columns(2)),
        elements=8e5,
    )
    if plan.op.cost <= COSTLY:
        longest = around(range(15, 17))
        yield from crossed(plan, "length", length=longest, dtype=main, frame=(VECTOR,))


def _octaves(plan: Plan) -> Iterator[Case]:
    cross = ("dtype", "length", *DIRECTION)
    usual = {"dtype": DTYPES, "layout": SOMETIMES_STRIDED, "out": SOMETIMES_OUT}
    inner = any_of(rows(2), rows(2), frame(2, 1, LENGTH), frame(reduced(2), LENGTH))
    outer = any_of(columns(2), columns(2), frame(1, LENGTH, 2))
    yield from crossed(plan, *cross, length=(range(65, 512),), frame=(VECTOR,), **usual)
    yield from crossed(
        plan,
        *(*cross, "frame"),
        length=(past(11), past(12)),
        frame=(VECTOR, inner, outer),
        elements=1.2e6,
        **usual,
    )
    yield from crossed(
        plan,
        *cross,
        length=(past(9), past(10), past(13), past(14)),
        frame=(VECTOR, inner, outer),
        elements=1.6e6,
        **usual,
    )
    yield from crossed(
        plan,
        *(*cross, "frame"),
        dtype=DTYPES,
        length=(past(15),),
        frame=(VECTOR, TWO_ROWS),
        values=(plan.op.accept.revealing[0], *plan.op.accept.revealing[:2]),
        result_dtype=(UNSET,),
        elements=3.3e6,
    )
    # A NaN or a wide bound may hide a lost element, so each octave also gets the most telling data.
    if plan.op.accept.bound is not None:
        yield from crossed(
            plan,
            *cross,
            dtype=DTYPES,
            length=[past(power) for power in range(9, 15)],
            frame=(VECTOR, VECTOR, TWO_ROWS),
            values=plan.op.accept.revealing[:1],
            result_dtype=(UNSET,),
            elements=1e6,
        )
    # The upper part of an octave, and lengths that whole vectors fill.
    yield from crossed(
        plan,
        *cross,
        dtype=("float32", any_of(HALF, HALF, "float64"), any_of("int32", "int64")),
        length=[range(3 * 2 ** (p - 1), 2 ** (p + 1), 16) for p in range(9, 15)],
        frame=(VECTOR, rows(2), columns(2)),
        out=SOMETIMES_OUT,
        elements=9e5,
    )


def _strided(plan: Plan) -> Iterator[Case]:
    """A path for long rows may forget the strides of its input, or of `out`."""
    for layout, out in ((STEPPED, any_of(None, None, STEPPED)), ("contiguous", STEPPED)):
        yield from crossed(
            plan,
            *("dtype", *DIRECTION),
            dtype=WIDTHS,
            length=(past(15),),
            frame=(VECTOR,) if plan.op.shape is Shape.SAME else (TWO_ROWS,),
            layout=(layout,),
            out=(out,),
            out_indices=(None, None, "contiguous"),
            elements=1.4e6,
        )


def _long_rows_with_each_argument(plan: Plan) -> Iterator[Case]:
    """A path for long rows may have been written for the default of an argument alone."""
    for name, levels in plan.op.options.items():
        if name not in (*DIRECTION, "stable"):
            yield from crossed(
                plan,
                *(factor_of(name), "length"),
                dtype=(first_of("float32", *plan.op.dtypes),),
                values=plan.op.accept.revealing[:2],
                length=(past(11), past(14)),
                frame=(VECTOR, TWO_ROWS),
                elements=6e5,
                **{factor_of(name): levels[1:]},
            )


def _many_rows(plan: Plan) -> Iterator[Case]:
    """More rows than a tile, a thread's share or a grid dimension holds, in steps of four."""
    for powers, length, elements in (
        ((6, 8), (range(2, 33), range(33, 200)), 5e5),
        ((10, 12), (range(2, 9), range(17, 40)), 8e5),
    ):
        yield from crossed(
            plan,
            *("frame", "length"),
            frame=[[*map(shape, past(power))] for power in powers for shape in (rows, columns)],
            length=length,
            layout=MOSTLY_CONTIGUOUS,
            out=MOSTLY_NO_OUT,
            elements=elements,
        )
    usual: dict[str, Any] = {"values": ("random",), "k": ("two",), "spelling": ("positive",)}
    usual["dtype"] = (first_of("float32", *plan.op.dtypes),)
    frames = [rows(2**16 + 1), columns(2**16 + 1), frame(257, LENGTH, 257)]
    if plan.op.cost > COSTLY:
        frames = frames[:1]
    elif plan.op.signature.rank is None:
        frames += [rows(2**power + 3) for power in ((18, 20, 22) if plan.full else (18,))]
    yield from once(plan, "frame", frame=frames, length=(3,), defaults=True, **usual)
    if plan.op.cost <= COSTLY:
        # Rows of one element may be merely copied, by a kernel with a grid of its own.
        usual["spelling"], either = ("negative",), (any_of(*frames[:2]),)
        yield from once(plan, "frame", frame=frames[:2], length=(1,), defaults=True, **usual)
        usual["dtype"] = (HALF, any_of("int32", "int64"))
        yield from once(plan, "dtype", frame=either, length=(3,), defaults=True, **usual)


def _whole_blocks_of_rows(plan: Plan) -> Iterator[Case]:
    """Rows that just fill their blocks leave no spare thread, as for the offset after the last."""
    usual: dict[str, Any] = {"values": ("random",), "defaults": True, "spelling": ("negative",)}
    usual["dtype"] = (first_of("float32", *plan.op.dtypes),)
    if plan.op.cost <= COSTLY and plan.op.signature.rank is None:
        for count, length in ((1024, range(2, 33)), (256, past(10))):
            yield from once(plan, "frame", frame=(rows(count),), length=(length,), **usual)


def _plainest_calls(plan: Plan) -> Iterator[Case]:
    """Packed floats with default arguments have the most paths, so no seed may leave them out."""
    usual: dict[str, Any] = {"values": ("random",), "defaults": True}
    floats = ("float32", HALF, "float64")
    lengths = (past(9), past(10))  # Every row but the first starts off a vector's boundary.
    yield from once(
        plan, "dtype", "length", dtype=floats, length=lengths, frame=(rows(3),), **usual
    )
    if plan.op.signature.dims.takes_whole_array:
        whole = {"frame": (frame(reduced(2), LENGTH),), "spelling": ("omitted",)}
        yield from once(plan, "dtype", dtype=floats[:1], length=(past(15),), **whole, **usual)
    usual["values"] = ("nan-once",)
    yield from once(
        plan, "dtype", dtype=floats, length=(range(64, 600, 16),), frame=(VECTOR,), **usual
    )


def _narrow_counts(plan: Plan) -> Iterator[Case]:
    """So many equal elements, or NaNs, that a count wraps or overflows if it has 8 bits in each
    lane or 16 bits in all."""
    if plan.op.cost <= COSTLY:
        usual: dict[str, Any] = {"length": (range(83000, 90000),), "frame": (VECTOR,)}
        usual |= {"defaults": True, "spelling": ("positive",), "k": ("some", "half")}
        for dtype, values in (
            ((first_of("float32", "float16"),), ("ties.dominant", "nan-mostly")),
            (("int8", "uint8", "bool"), ("highest", "ties.dominant")),
            (("float16", "bfloat16"), ("constant",)),
        ):
            yield from once(plan, "dtype", "values", "k", dtype=dtype, values=values, **usual)


def _long_rows(plan: Plan) -> Iterator[Case]:
    """What decides the answer lies past a 16-bit index; and rows past 2^17 and 2^20."""
    if plan.op.cost > 2 * COSTLY:
        return
    usual: dict[str, Any] = {"frame": (VECTOR,), "result_dtype": (UNSET,)}
    telling = {"values": plan.op.accept.revealing[:1], **usual}
    narrow = ("int8", "uint8", "int16", "bool")
    every = ("float32", "float16", "bfloat16", "float64", *narrow, "int32", "int64")
    if "indices" in plan.op.results:
        late: dict[str, Any] = {"values": ("late-peaks",), "k": (any_of("one", "all"),)}
        late["spelling"] = ("positive",)
        yield from once(plan, "dtype", *DIRECTION, dtype=every, length=(past(16),), **late, **usual)
        # Paths for several rows may hold an index in the dtype. A float16 rounds these down.
        late |= {"frame": (rows(2), columns(2)), "length": (range(4099, 4600, 8),)}
        yield from once(plan, "dtype", "frame", *DIRECTION, dtype=every, **late)
    else:
        yield from once(plan, "dtype", dtype=every, length=(past(17),), elements=8e6, **telling)
    longest: list[Level] = [first_of("float32", *plan.op.dtypes)]
    if plan.op.cost < 1:
        longest += [HALF, any_of("int32", "int64")]
    yield from once(plan, "dtype", length=(past(20),), dtype=longest, **telling)
    if plan.full:  # Hundreds of blocks may race, so each call is made a few times.
        telling |= {"length": (past(19), past(20)), "call": ("burst",)}
        yield from once(plan, "dtype", "length", dtype=every, **telling)


def _every_k(plan: Plan) -> Iterator[Case]:
    """k has thresholds of its own: each power of two, and the stretch up to the next."""
    powers = [2**power for power in range(12)]
    between = [range(power + 1, 2 * power) for power in powers[1:]]
    yield from crossed(
        plan,
        *("k", "length", *DIRECTION),
        k=(*powers[:9], *between[:8]),
        length=(range(513, 1024), range(4097, 8192)),
        frame=(VECTOR, rows(3), columns(2)),
        elements=2e6,
    )
    yield from crossed(
        plan,
        *("k", "dtype", *DIRECTION),
        k=("half", "nearly-all", "all"),
        dtype=WIDTHS,
        length=(range(8193, 9000), range(513, 2048)),
        frame=(rows(2),),
    )
    # From either end, this k is past what 16 bits hold.
    middle: dict[str, Any] = {"k": ("half",), "length": (past(17),), "values": ("random",)}
    yield from once(plan, "dtype", dtype=WIDTHS, frame=(VECTOR,), **middle)


def _every_length(plan: Plan) -> Iterator[Case]:
    frames = (VECTOR, rows(2), columns(2))
    mixed = {"layout": MOSTLY_CONTIGUOUS, "out": MOSTLY_NO_OUT}
    yield from once(plan, "length", "frame", length=range(1, 1025), frame=frames, **mixed)
    for lengths, dtype in (
        (around(range(11, 21)), DTYPES),
        (
            [2**power + step for power in range(21, 25) for step in (-1, 1)],
            (any_of("float32", "float32", "float16"),),
        ),
    ):
        yield from once(plan, "length", length=lengths, dtype=dtype, frame=(VECTOR,))
    longest = {"length": (past(20),), "values": (plan.op.accept.sharpest,), "dtype": ("float32",)}
    yield from once(plan, "frame", frame=(rows(3), columns(3)), **longest)
    yield from plan.cover(
        values=plan.op.accept.revealing,
        length=(range(2**12, 2**15), range(2**15, 2**18)),
        frame=(rows(5), columns(5), rows(33), columns(33), rows(65), columns(129)),
        elements=5e6,
        **mixed,
    )
