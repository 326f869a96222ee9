from collections.abc import Iterator

from tiebreak.suites.levels import DIRECTION, MOSTLY_CONTIGUOUS, MOSTLY_NO_OUT, crossed, once, past

from tiebreak import dtypes
from tiebreak.cases.call import factor_of
from tiebreak.cases.levels import (
    UNSET,
    VECTOR,
    any_of,
    columns,
    first_of,
    rows,
)
from tiebreak.extend import Case, Plan, Shape, suite


@suite()
def determinism(plan: Plan) -> Iterator[Case]:
    """A call gives the same bits each time, owes nothing to the call before, and leaves earlier
    results alone. It is right in each of the hundreds of calls in a burst."""
    values = ("random", any_of("near-one", "ties"), plan.op.accept.revealing[0])
    usual = {"call": ("repeat",), "layout": MOSTLY_CONTIGUOUS, "out": MOSTLY_NO_OUT}
    yield from crossed(
        plan,
        *("dtype", "length"),
        dtype=("float32", any_of("float64", "float16", "bfloat16"), any_of(*dtypes.INTEGERS[:5])),
        values=values,
        length=(range(2, 33), range(65, 300)),
        frame=(VECTOR, rows(3), columns(3)),
        **usual,
    )
    yield from crossed(
        plan,
        *("frame", *DIRECTION),
        dtype=("float32", any_of("int32", "int64")),
        values=values[:2],
        length=(range(1025, 2000),),
        frame=(VECTOR, any_of(rows(2), columns(2))),
        **(usual | {"out": (None,)}),
    )
    # Long rows are where threads share a sum, and collide.
    yield from plan.cover(
        cross=("dtype", "frame"),
        pairs=False,
        dtype=("float32", *[any_of("float64", "float16", "int32", "int64")] * plan.full),
        values=(plan.op.accept.tame,),
        length=(range(32769, 34000) if plan.op.cost < 10 else range(4097, 5000),),
        frame=(VECTOR, any_of(rows(2), columns(2))),
        result_dtype=(UNSET,),
        **usual,
    )
    # What is cached by shape must not outlast a change of dtype, dim or any other argument.
    yield from once(
        plan,
        *("dtype", "frame", "k", *map(factor_of, plan.op.options)),
        dtype=("float32", "float64"),
        values=("random",),
        length=(67,),
        frame=(rows(67), columns(67)) if plan.op.cost < 10 else (rows(2),),
        k=("two", "half"),
        elements=4e5,
    )
    yield from _bursts(plan)


def _bursts(plan: Plan) -> Iterator[Case]:
    """A race may show on one call in many: within a block, between warps, between the blocks of a
    row, and between those of several rows."""
    op, has_indices = plan.op, "indices" in plan.op.results
    tame, sharp = op.accept.tame, op.accept.sharpest
    tied = "small" if has_indices else tame  # Among ties a race may pick another index.
    shapes = [(range(65, 256), rows(4), tied)]
    if op.cost < 10:
        shapes += [(range(2049, 3000), rows(2), tame), (range(32769, 34000), VECTOR, tied)]
        shapes += [(past(18), VECTOR, sharp)] * (plan.full or op.accept.streams)
        shapes += [(past(16), rows(5), sharp)] * (plan.full or op.shape is Shape.FIRST_K)
        shapes += [(past(20), VECTOR, sharp)] * plan.full
    for length, frame, recipe in shapes:
        yield from once(
            plan,
            "dtype",
            call=("long-burst" if plan.full else "burst",),
            dtype=(first_of("float32", *op.dtypes),),
            values=(recipe,),
            length=(length,),
            frame=(frame,),
            result_dtype=(UNSET,),
            spelling=("positive",),
            k=(range(17, 33),),
        )
