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
    yield from plan.cover(
        values=("random", "near-one"),
        length=(range(4097, 9000), range(32769, 40000)),
        frame=("n", "2,n", "n,2"),
        elements=5e5,
        **usual,
    )
