from collections.abc import Iterator
from typing import Any

from tiebreak.suites import test_paths
from tiebreak.suites.levels import DIRECTION, without_a_tuple

from tiebreak.cases.levels import UNSET, VECTOR, Levels, any_of, columns, first_of, rows
from tiebreak.extend import Case, Plan, suite

# Rows that fit in a vector or a warp, a block, a block's registers, its shared memory, and longer.
SHORT = (range(2, 32), range(33, 256))
LONG = (range(257, 600), range(2049, 2400), range(33000, 36000))

FEW = (VECTOR, any_of(rows(2), rows(3)), any_of(columns(2), columns(3)))

# A read of one element too many reaches a guard page only if the input ends with a whole vector.
# That holds for 64 rows of any length, and for any number of rows of a multiple of 64.
MANY = (rows(64), columns(64))
WHOLE_VECTORS = [range(one.start + -one.start % 64, one.stop, 64) for one in (SHORT[1], *LONG)]

# A call must last for another to overlap it, and must leave a GPU room for the other. So each
# length gets the rows for some ten thousand elements.
OVERLAPPING = ((SHORT[0], rows(1024)), (LONG[0], rows(32)), (LONG[2], VECTOR))


def _crossed(
    plan: Plan, call: str, lengths: Levels, frames: Levels, options: bool = False, **others: Levels
) -> Iterator[Case]:
    """Every combination of the given levels. An op that is slow to judge gets no longest rows.

    Without `options` it is the plainest form of call, which every function takes.
    """
    affordable = [one for one in lengths if plan.op.cost < 10 or one.start < LONG[2].start]
    usual: dict[str, Any] = {
        "dtype": (first_of("float32", "int32", *plan.scope.dtypes),),
        "result_dtype": (UNSET,),
    }
    levels: dict[str, Any] = usual | {"values": (plan.op.accept.tame,)} | others
    cases = plan.cover(
        cross=("length", "frame", *others),
        pairs=False,
        defaults=not options,
        call=(call,),
        length=affordable,
        frame=frames,
        **levels,
    )
    return cases if options else map(without_a_tuple, cases)


@suite(runs_last=True)
def memory(plan: Plan) -> Iterator[Case]:
    """Nothing is read outside an input or written outside an allocation, new memory may hold
    anything, and calls do not leak."""
    yield from _crossed(plan, "many-times", (SHORT[0], LONG[1]), (rows(2),))
    for name in plan.op.options.keys() & DIRECTION:
        turned: dict[str, Any] = {name: (not plan.op.signature.defaults[name],)}
        yield from _crossed(plan, "many-times", (SHORT[0], LONG[1]), (rows(2),), **turned)
    yield from _crossed(plan, "many-times", LONG[2:], (VECTOR,))

    some = (any_of(*FEW),)
    # 67 rows leave a block of rows partly filled.
    yield from _crossed(plan, "red-zones", SHORT, (rows(67), columns(67), VECTOR))
    yield from _crossed(plan, "red-zones", LONG, (any_of(*FEW[:2]),))
    yield from _crossed(plan, "red-zones", (*SHORT, *LONG[:2]), some, options=True)
    yield from _crossed(plan, "red-zones", SHORT[1:], some, dtype=plan.scope.dtypes)

    # These come last, because a stray read leaves a GPU unusable in its process.
    yield from _crossed(plan, "guard-pages", SHORT, (*MANY, VECTOR))
    yield from _crossed(plan, "guard-pages", LONG[:2], (rows(16),))
    yield from _crossed(plan, "guard-pages", (*LONG, *WHOLE_VECTORS), (any_of(*FEW[:2]),))
    yield from _crossed(plan, "guard-pages", (*SHORT, *WHOLE_VECTORS[:3]), some, options=True)
    yield from _crossed(plan, "guard-pages", SHORT[:1], (any_of(*MANY),), layout=plan.layouts)
    yield from _crossed(plan, "guard-pages", SHORT[:1], MANY[:1], dtype=plan.scope.dtypes)


@suite()
def concurrency(plan: Plan) -> Iterator[Case]:
    """Calls that overlap in time, from two threads or on several streams, share no workspace.
    The blocks of one call wait for each other's stores, also on a busy device."""
    for call in ("concurrent-threads", "concurrent-streams"):
        for lengths, frame in OVERLAPPING:
            yield from _crossed(plan, call, (lengths,), (frame,))
    sharp = (plan.op.accept.sharpest,)
    yield from _crossed(plan, "busy-device", LONG[2:], (VECTOR, rows(16)), values=sharp)
    if plan.op.cost < 10:
        yield from _crossed(plan, "busy-device", (range(4097, 4400),), (rows(128),))


@suite(tiers=(), follows_paths=True)
def sanitizers(plan: Plan) -> Iterator[Case]:
    """With `--sanitize`, one case on each of the kernel's paths under each of the device's
    sanitizers, and a few for the branches that cannot be seen from outside."""
    found = yield from test_paths.one_for_each_path(plan)
    others = (any_of("float16", "bfloat16"), "int64")
    cases = [
        *_crossed(plan, "plain", (*SHORT, *LONG), (rows(3), any_of(VECTOR, columns(3)))),
        *_crossed(plan, "plain", SHORT[:1], MANY),
        *_crossed(plan, "plain", (SHORT[1], LONG[1]), (rows(2),), options=True),
        *_crossed(plan, "plain", SHORT[1:], (rows(3),), dtype=others),
        *found,
    ]
    for tool in plan.scope.sanitizers:  # One tool after another, as each needs its own process.
        yield from (case.but(call=tool) for case in cases)
