from collections.abc import Iterator
from typing import Any

from tiebreak.suites.levels import COSTLY, DTYPES, HALF, once, past, without_a_tuple

from tiebreak.cases import batch
from tiebreak.cases.levels import UNSET, Frame, Level, Levels, any_of, columns, first_of, rows
from tiebreak.extend import Case, Plan, Shape, suite

_SERVED = ("float32", "bfloat16", "float16")
_SINGLE_AND_HALF = ("float32", HALF)
_INDICES = ("int32", "int64")
# An odd length leaves a tail after every vector and tile, and misaligns the later rows.
_PAST_A_TILE = range(1027, 1200, 2)
_PAST_SHARED_MEMORY = range(16_387, 17_000, 2)
_ODD_VOCABULARY = 50_257
# A round one takes the paths that load whole vectors.
_PAST_15_BITS = range(33_024, 34_000, 256)
_VOCABULARY = 151_936
_HIDDEN_SIZE = 7168  # Tiles of up to 1,024 fill it, and larger ones do not.


@suite(lambda op: op.signature.rank is None and op.cost <= COSTLY)
def batches(plan: Plan) -> Iterator[Case]:
    """Many rows together with long rows, which hold ordinary, crowded, masked and extreme data.

    A path that starts at some number of rows and some length is taken by every larger batch too.
    So a few large ones, from tall to wide, stand for all that fit within them.
    """
    is_quick = plan.op.accept.streams and plan.op.shape is not Shape.SAME
    if is_quick or plan.full:
        # Each has a few rows more than a power of two, so that every kind of data lies beyond it.
        is_cheap = plan.op.cost <= 1 or plan.full
        most = _SERVED + _INDICES * is_cheap
        for count, experts in ((32_768, 64), (8192, 160)):
            yield from _batch(plan, rows(count + batch.PERIOD), experts, _SERVED, k=(range(2, 9),))
        yield from _batch(plan, rows(1024 + batch.PERIOD), _PAST_A_TILE, _SERVED)
        yield from _batch(plan, rows(256 + batch.PERIOD), _PAST_SHARED_MEMORY, most)
        if is_cheap:
            yield from _batch(plan, rows(128 + batch.PERIOD), _PAST_15_BITS, _SERVED[:2])
            yield from _batch(plan, rows(32 + batch.PERIOD), _VOCABULARY, _SERVED)
            yield from _batch(plan, rows(5), _VOCABULARY, (any_of(*_INDICES),))
        else:
            yield from _batch(plan, rows(16 + batch.PERIOD), _VOCABULARY, _SERVED[:2])
        yield from _batch(plan, rows(128 + batch.PERIOD), _HIDDEN_SIZE, _SINGLE_AND_HALF)
        yield from _batch(plan, columns(256 + batch.PERIOD), _PAST_A_TILE, DTYPES)
        yield from _batch(
            plan, columns(512 + batch.PERIOD), past(12), _SINGLE_AND_HALF[: 1 + is_cheap]
        )
        if plan.op.shape is Shape.FIRST_K:
            great_k = {"k": (any_of(1024, 2048),)}
            yield from _batch(plan, rows(64 + batch.PERIOD), past(16), _SINGLE_AND_HALF, **great_k)
    else:
        main = (first_of("float32", *plan.op.dtypes), HALF, any_of(*_INDICES))
        yield from _batch(plan, rows(4096 + batch.PERIOD), 160, main[:2])
        yield from _batch(plan, rows(65), _PAST_SHARED_MEMORY, main[:1], "descending")
        yield from _batch(plan, rows(49), _PAST_SHARED_MEMORY, main[1:], descending=(True,))
        count = batch.PERIOD if plan.op.accept.streams else 5
        yield from _batch(plan, rows(count), _VOCABULARY, main, descending=(True,))
        if plan.op.accept.streams:
            yield from _batch(plan, rows(1024 + batch.PERIOD), _PAST_A_TILE, main[:1])
            yield from _batch(plan, rows(256 + batch.PERIOD), _PAST_SHARED_MEMORY, main[:1])
        elif plan.op.shape is Shape.SAME:
            yield from _batch(plan, rows(512 + batch.PERIOD), past(12), main[:1])
        yield from _batch(plan, columns(64 + batch.PERIOD), range(385, 450, 2), DTYPES)
    if plan.op.accept.streams:
        yield from _batch(plan, rows(6), _ODD_VOCABULARY, _SINGLE_AND_HALF)
    yield from _batch(plan, columns(17), _PAST_SHARED_MEMORY, _SINGLE_AND_HALF)
    if plan.op.accept.streams and plan.op.accept.bound is None:
        yield from _at_the_ends_of_tiles(plan)


def _batch(
    plan: Plan, frame: Frame, length: Level, dtype: Levels, *cross: str, **others: Levels
) -> Iterator[Case]:
    """One case for each dtype, as plain a call as can be, so that every function takes it.

    Only a descending sort, which is the likelier to lose the order of ties, is asked to be stable.
    """
    factors: dict[str, Any] = {"values": (batch.NAME,), "k": (range(17, 33),)}
    factors |= dict.fromkeys(cross, (UNSET, True)) | others
    factors |= {"frame": (frame,), "length": (length,), "dtype": dtype, "stable": (UNSET,)}
    for case in once(plan, "dtype", *cross, defaults=True, spelling=("negative",), **factors):
        is_stable = case.arg("descending") and "stable" in plan.op.options
        yield without_a_tuple(case.with_args(stable=True) if is_stable else case)


def _at_the_ends_of_tiles(plan: Plan) -> Iterator[Case]:
    """Where one element decides a row, only a row for each place shows that none is skipped."""
    for dtype, length in (("float32", 16_387), (HALF, 8195), (any_of(*_INDICES), 8195)):
        yield from _batch(plan, rows(length // 64), length, (dtype,), values=("peaks.tiles",))
