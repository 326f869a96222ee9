from collections.abc import Iterator

from tiebreak.suites.levels import MOSTLY_CONTIGUOUS, MOSTLY_NO_OUT, revealing

from tiebreak.extend import Case, Plan, suite


@suite()
def determinism(plan: Plan) -> Iterator[Case]:
    """A call gives the same bits each time, owes nothing to the call before, and leaves earlier
    results alone."""
    values = ("random", ["near-one", "ties"], revealing(plan.op)[0])
    usual = {"call": ("repeat",), "layout": MOSTLY_CONTIGUOUS, "out": MOSTLY_NO_OUT}
    yield from plan.cover(
        cross=("dtype", "length"),
        values=values,
        length=(range(2, 33), range(33, 300), range(300, 2000)),
        frame=("n", "3,n", "n,3"),
        elements=3e5,
        **usual,
    )
    # Long rows are where threads share a sum, and collide.
    yield from plan.cover(
        cross=("dtype", "frame"),
        pairs=False,
        dtype=("float32", ["float64", "float16", "int32", "int64"]),
        values=("near-one" if plan.op.name == "prod" else "random",),
        length=(range(32769, 34000) if plan.op.cost < 10 else range(4097, 5000),),
        frame=("n", ["2,n", "n,2"]),
        result_dtype=("unset",),
        **usual,
    )
