"""A new suite says which factors to cross."""

from collections.abc import Iterator

from tiebreak.extend import Case, Plan, suite


@suite()
def primes(plan: Plan) -> Iterator[Case]:
    """Prime lengths, which no tile divides."""
    return plan.cover(length=(97, 1009), values=("random", "ties"), frame=("n", "n,3"))
