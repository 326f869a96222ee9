import itertools
import time
from collections.abc import Iterator

from tiebreak.extend import Case, Plan, suite


@suite(tiers=())
def fuzz(plan: Plan) -> Iterator[Case]:
    """What Hypothesis draws, for as long as `tiebreak fuzz` gives each op."""
    from tiebreak.cases.strategies import search

    end = time.monotonic() + plan.scope.fuzz_seconds
    drawn = search(plan, plan.scope.fuzz_seed)
    yield from itertools.islice(drawn, 1)
    yield from itertools.takewhile(lambda _: time.monotonic() < end, drawn)
