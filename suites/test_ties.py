from collections.abc import Iterator

from tiebreak.suites.levels import DIRECTION, DTYPES, MOSTLY_CONTIGUOUS, crossed

from tiebreak.cases.levels import LENGTH, VECTOR, any_of, columns, frame, reduced, rows
from tiebreak.extend import Case, Plan, suite

TIED = (
    any_of("ties", "small", "alternating"),
    any_of("pairs", "twin-peaks"),
    any_of("constant", "staircase", "lowest", "highest", "sawtooth"),
    any_of("signed-zeros", "extremes"),
    "signed-zeros.in-turn",
    any_of("nan-some", "nan-payloads", "nan-only"),
)


@suite(lambda op: "indices" in op.results or op.accept.shows_ties, needs_indices=True)
def ties(plan: Plan) -> Iterator[Case]:
    """Equal elements: stable in both directions along every dim, the first index where that is
    promised, and any valid one where it is not.

    An unstable sort is often stable by accident up to length 16, so most rows are longer.
    """
    usual = {"stable": (True,), "length": (range(5, 17), range(17, 65), range(65, 600))}
    yield from crossed(
        plan,
        *("dtype", "length", *DIRECTION),
        dtype=DTYPES,
        values=(any_of("ties", "ties", "small", "extremes"),),
        frame=(VECTOR, VECTOR, any_of(rows(3), columns(3), frame(2, LENGTH, 3))),
        layout=MOSTLY_CONTIGUOUS,
        out=(None, None, any_of("contiguous", "step2", "column")),
        **usual,
    )
    yield from crossed(
        plan,
        *("values", "frame", "layout", *DIRECTION),
        values=TIED,
        frame=(VECTOR, rows(3), columns(3), frame(reduced(3), LENGTH)),
        layout=("contiguous", "transposed"),
        **usual,
    )
