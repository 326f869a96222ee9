from collections.abc import Iterator

from tiebreak.suites.levels import LENGTHS, MOSTLY_NO_OUT, revealing

from tiebreak.extend import Case, Plan, suite


@suite()
def layouts(plan: Plan) -> Iterator[Case]:
    """Inputs that are transposed, stepped, offset, misaligned, reversed or broadcast, at ranks 1
    to 6, with decisive values just outside the view."""
    yield from plan.cover(
        layout=plan.layouts,
        values=revealing(plan.op),
        length=LENGTHS,
        out=MOSTLY_NO_OUT,
        extra=60,
    )
    yield from plan.cover(
        cross=("layout", "frame"),
        pairs=False,
        layout=plan.layouts,
        values=revealing(plan.op),
        length=(range(3, 12),),
        frame=(["2,1,n,2,3", "2,n,1,2,2,3"], ["2,3*,n", "2,2*,3*,n"], ["3*,n,2", "2,n,2*,2"]),
    )
    yield from plan.cover(
        pairs=False,
        layout=plan.layouts,
        values=revealing(plan.op),
        length=(range(2, 5),),
        frame=("2,2,2,n,2,2,2", "n,2,2,2,2,2,2,2,2", "2,2*,2,2*,2,2*,2,2*,2,n"),
        extra=12,
    )
