import itertools
from collections.abc import Iterator

from tiebreak.suites.levels import (
    DIRECTION,
    DTYPES,
    HALF,
    MOSTLY_NO_OUT,
    SOMETIMES_OUT,
    WIDTHS,
    crossed,
    past,
)

from tiebreak.cases.levels import (
    LENGTH,
    UNSET,
    VECTOR,
    Frame,
    any_of,
    columns,
    first_of,
    frame,
    reduced,
    rows,
)
from tiebreak.extend import Case, Plan, suite

# The layouts that one mistake misreads alike: a step along the rows, gaps between them, dims in
# another order, and a start that is not the buffer's.
ALIKE = (
    any_of("step2", "column", "reversed"),
    any_of("padded", "skip-rows"),
    any_of("transposed", "fortran", "fortran-step2"),
    "misaligned",
)
_OTHER_SIZES = (2, 3, 5, 4, 2, 3)  # They differ, so that one dim cannot stand in for another.


@suite()
def layouts(plan: Plan) -> Iterator[Case]:
    """Inputs that are transposed, stepped, offset, misaligned, reversed or broadcast, with decisive
    values just outside the view; and every dim of every rank up to 6."""
    yield from crossed(
        plan,
        *("layout", "frame"),
        layout=plan.layouts,
        length=(range(2, 17), range(17, 130), range(257, 700)),
        frame=(
            VECTOR,
            any_of(rows(5), columns(5)),
            frame(2, 3, LENGTH),
            any_of(frame(2, LENGTH, 3), frame(LENGTH, 2, 3), frame(2, 3, LENGTH, 2)),
            frame(2, reduced(3), LENGTH),
            any_of(frame(reduced(3), LENGTH, 2), frame(2, reduced(2), LENGTH, reduced(2))),
            any_of(frame(2, 1, LENGTH, 2, 3), frame(2, LENGTH, 1, 2, 2, 3)),
        ),
        out=MOSTLY_NO_OUT,
        values=(plan.op.accept.tame,),  # No two rows are alike, so one cannot pass for another.
    )
    # A kernel may turn tiles round, if both dims fill one.
    yield from crossed(
        plan,
        *("layout", "frame", "dtype"),
        layout=(any_of("step2", "column"), ALIKE[1], any_of("transposed", "fortran")),
        dtype=("float32", HALF, any_of("float64", "int32", "int64")),
        length=(range(33, 130),),
        frame=(rows(67), columns(67)),
        values=(plan.op.accept.tame,),
        elements=3e5,
    )
    # Vector loads and the paths for long rows are written for each dtype.
    usual = {"dtype": DTYPES, "layout": ALIKE, "elements": 1.8e6}
    yield from crossed(
        plan,
        *("dtype", "layout", *DIRECTION),
        length=(past(10),),
        frame=(rows(3),),
        k=("two",),
        values=plan.op.accept.revealing[:2],
        **usual,
    )
    yield from crossed(
        plan,
        *("dtype", "layout", *DIRECTION),
        length=(past(12),),
        frame=(VECTOR, frame(2, 2, LENGTH), any_of(columns(2), frame(2, LENGTH, 2))),
        out=SOMETIMES_OUT,
        **usual,
    )
    # A vocabulary is often padded, or a slice of a larger array.
    yield from crossed(
        plan,
        *("layout", "dtype"),
        layout=("padded", "misaligned", ALIKE[0], "skip-rows"),
        dtype=("float32", HALF),
        length=(past(17 if plan.op.cost < 1 else 15),),
        frame=(rows(2),),
        values=(plan.op.accept.sharpest,),
        k=("few",),
        spelling=("negative",),
        defaults=True,
        elements=2e6,
    )
    yield from crossed(
        plan,
        *("dtype", *DIRECTION),
        dtype=WIDTHS,
        layout=(any_of("batch-swapped", "fortran"),),
        values=("random",),
        length=(range(129, 400),),
        frame=(frame(3, 4, LENGTH),),
    )
    yield from _every_dim(plan)
    yield from _dims_of_one(plan)
    yield from _tiled_dims(plan)
    if plan.op.signature.dims.takes_several:
        yield from _most_dims(plan)


def _frames(rank: int, count: int) -> list[Frame]:
    """Every way to work along `count` of `rank` dims."""
    return [
        Frame(tuple(None if at == last else _OTHER_SIZES[at] for at in range(rank)), tuple(rest))
        for *rest, last in itertools.combinations(range(rank), count)
    ]


def _every_dim(plan: Plan) -> Iterator[Case]:
    frames = [one for rank in range(3, 7) for one in _frames(rank, 1)]
    if plan.op.signature.dims.takes_several:
        frames += [*_frames(3, 2), *_frames(3, 3), *_frames(4, 2), *_frames(4, 3)]
    usual = {"values": ("random",), "spelling": ("positive", "negative"), "apart": True}
    yield from crossed(plan, "frame", frame=frames, length=(range(6, 10),), elements=1e6, **usual)
    # A column-major input can be taken as it lies, and its results must then be turned round.
    column_major = {"frame": _frames(3, 1), "layout": ("fortran",), "length": (range(6, 10),)}
    yield from crossed(plan, "frame", **column_major, **usual)
    yield from crossed(
        plan,
        *("frame", "layout"),
        frame=(
            frame(2, 2, 2, LENGTH, 2, 2, 2),
            frame(LENGTH, 2, 2, 2, 2, 2, 2, 2, 2),
            frame(2, reduced(2), 2, reduced(2), 2, reduced(2), 2, reduced(2), 2, LENGTH),
        ),
        layout=("contiguous", any_of("fortran", "fortran-step2", "channels-last")),
        length=(range(2, 5),),
        **usual,
    )


def _dims_of_one(plan: Plan) -> Iterator[Case]:
    """Kernels drop or merge the dims of size 1, so one stands at each place beside each dim."""
    frames = [
        Frame(tuple(1 if at == place else size for at, size in enumerate(one.sizes)))
        for rank in range(2, 5)
        for one in _frames(rank, 1)
        for place in range(rank)
        if place != one.length_axis
    ]
    usual = {"values": ("random",), "spelling": ("positive", "negative"), "elements": 1e5}
    yield from crossed(plan, "frame", frame=frames, length=(range(6, 70),), **usual)


def _tiled_dims(plan: Plan) -> Iterator[Case]:
    """Each outer dim of images or attention heads, whose innermost dim fills a tile of 32."""
    for layout, length in (("contiguous", range(3, 10)), ("channels-last", range(33, 50))):
        yield from crossed(
            plan,
            *("frame", "dtype", *["keepdim"] * (layout == "contiguous")),
            frame=(frame(LENGTH, 2, 2, 32), frame(2, LENGTH, 2, 32), frame(2, 2, LENGTH, 32)),
            dtype=("float32", "float16", "bfloat16"),
            layout=(layout,),
            length=(length,),
            values=("random",),
            result_dtype=(UNSET,),
            elements=2e5,
        )


def _most_dims(plan: Plan) -> Iterator[Case]:
    """All the dims of a high rank, named or not, and all but one."""
    usual = {"values": ("random",), "length": (range(2, 5),), "result_dtype": (UNSET,)}
    yield from crossed(
        plan,
        *("frame", "dtype", "spelling"),
        frame=[one for rank in range(3, 7) for one in _frames(rank, rank)],
        dtype=("float32", "float16", "bfloat16", any_of("float64", "int32", "int64")),
        spelling=("positive", "omitted"),
        **usual,
    )
    all_but_one = [*_frames(5, 4), *_frames(6, 5)]
    main = (first_of("float32", *plan.op.dtypes),)
    yield from crossed(plan, "frame", frame=all_but_one, dtype=main, **usual)
