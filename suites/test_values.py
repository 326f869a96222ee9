from collections.abc import Iterator

from tiebreak.suites.levels import DTYPES, LENGTHS, MOSTLY_CONTIGUOUS, MOSTLY_NO_OUT

from tiebreak.cases.recipes import RECIPES
from tiebreak.extend import Case, Plan, suite


@suite()
def values(plan: Plan) -> Iterator[Case]:
    """Every value recipe, in every dtype and with every argument.

    NaN, signed zeros, infinities, integer extremes, neighbours and awkward scales each meet every
    dtype (in a sort, in both directions), and then rows long enough for a second code path.
    """
    yield from plan.cover(
        cross=("dtype", "values", "descending", "largest") if plan.op.family == "sort" else (),
        dtype=["float32", *DTYPES],
        values=tuple(RECIPES),
        length=LENGTHS,
        frame=("n", ["3,n", "2,3,n", "1,n", "2*,n"], ["n,3", "n,17", "2,n,3", "n,2*,3"]),
        extra=120,
    )
    yield from plan.cover(
        cross=("values", "frame"),
        pairs=False,
        values=tuple(RECIPES),
        length=(range(300, 1100), range(1100, 5000)),
        frame=("n", "2,n", "n,2"),
        layout=MOSTLY_CONTIGUOUS,
        out=MOSTLY_NO_OUT,
        extra=60,
        elements=1e6,
    )
    if "dtype" in plan.op.options:
        yield from plan.cover(
            cross=("dtype", "result_dtype", "frame"),
            pairs=False,
            result_dtype=plan.op.options["dtype"][1:],
            values=(["random", "near-one", "hundreds", "extremes"],),
            length=(range(20, 300),),
            frame=("n", "5,n", "n,5"),
        )
    if plan.op.family == "soft":  # Pooling that spreads a step at a time, at the usual strength.
        yield from plan.cover(
            cross=("dtype", "regularization", "descending", "frame"),
            pairs=False,
            dtype=("float32", "float64"),
            values=("pile",),
            length=(range(600, 1500),),
            frame=("n", "1,n", "n,1"),
            regularization_strength=("unset",),
        )
