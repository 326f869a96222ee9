from collections.abc import Iterator

from tiebreak import dtypes
from tiebreak.extend import Case, Plan, suite
from tiebreak.suites.levels import MOSTLY_CONTIGUOUS, MOSTLY_NO_OUT, STEPPED, revealing

RARE = ["uint16", "uint32", "uint64"]
FRAMES = ("n", "2,n", "n,2")
DTYPES = [name for name in dtypes.REAL if name not in RARE] + [RARE]


def around(powers: range) -> list[int]:
    return [2**power + step for power in powers for step in (-1, 0, 1)]


@suite()
def sizes(plan: Plan) -> Iterator[Case]:
    """Both sides of every size at which a kernel may change its code path or outgrow an index.

    Such a path is often taken for one dtype, direction, rank and layout only, so those are fully
    crossed above the usual thresholds.
    """
    values = revealing(plan.op)
    mixed = {"values": values, "layout": MOSTLY_CONTIGUOUS, "out": MOSTLY_NO_OUT}
    stable = {"stable": ([True, True, "unset"],)}
    yield from plan.cover(
        length=(*range(1, 7), *around(range(3, 11)), 12, 24, 48, 96, 100, 192, 384, 768, 1000),
        frame=("n", ["3,n", "5,n", "2,2,n"], ["n,3", "n,4", "2,n,2"]),
        elements=1e6,
        **mixed,
        **stable,
    )
    for length, elements in (
        ([range(129, 256), range(257, 512), range(513, 1024), range(1025, 2048)], 5e5),
        ([range(2049, 4096), range(4097, 4200), range(4097, 8192), range(8193, 8400)], 1.5e6),
        ([32768, range(32769, 34000), range(32769, 34000)], 9e6),
    ):
        yield from plan.cover(
            cross=("dtype", "frame", "layout", "out", "descending", "largest"),
            dtype=DTYPES,
            pairs=False,
            length=(length,),
            frame=FRAMES,
            values=values,
            layout=("contiguous", STEPPED),
            out=(None, STEPPED),
            out_indices=([None, None, "contiguous"],),
            extra=20,
            elements=elements,
            **stable,
        )
    for lengths, elements in (
        (around(range(11, 15)), 1e6),
        ((*around(range(15, 17)), range(17000, 32000), range(66000, 140000)), 2e6),
    ):
        yield from plan.cover(length=lengths, frame=FRAMES, elements=elements, **mixed, **stable)
    yield from _many_rows(plan)
    yield from _long_rows(plan)
    if plan.full:
        yield from plan.cover(
            cross=("length", "frame"), pairs=False, length=range(1, 1025), frame=FRAMES, **mixed
        )


def _many_rows(plan: Plan) -> Iterator[Case]:
    """More rows than a tile, a thread's share or a grid dimension holds."""
    for frames, length, elements in (
        (("32,n", "n,32", "65,n", "n,65", "129,n", "n,129", "9,n,9"), (range(2, 70),), 3e5),
        (("257,n", "n,257", "1025,n", "n,1025", "33,n,33"), (range(1, 9), range(33, 200)), 1e6),
        (("65537,n", "n,65537", "257,n,257"), (range(2, 5),), 1e6),
    ):
        yield from plan.cover(
            frame=frames,
            length=length,
            values=revealing(plan.op),
            layout=MOSTLY_CONTIGUOUS,
            out=MOSTLY_NO_OUT,
            elements=elements,
        )


def _long_rows(plan: Plan) -> Iterator[Case]:
    """Past 2^20 and past 2^24, where a float32 no longer holds an index or a count."""
    values = revealing(plan.op)
    if plan.full:
        for length in around(range(17, 25)):
            yield from plan.cover(
                cross=("length",),
                pairs=False,
                length=(length,),
                frame=("n",),
                values=values[:2],
                dtype=("float32", "float16") if length > 2**21 else plan.op.dtypes,
            )
        yield from plan.cover(
            length=(range(2**12, 2**15), range(2**15, 2**18)),
            frame=("5,n", "n,5", "33,n", "n,33"),
            values=values,
            layout=MOSTLY_CONTIGUOUS,
            out=MOSTLY_NO_OUT,
            elements=5e6,
        )
    if plan.op.family == "soft":
        return
    yield from plan.cover(
        length=(range(2**18 + 1, 2**18 + 99), range(2**20 + 1, 2**20 + 99)),
        frame=("n",),
        values=values,
        elements=1e6,
    )
    yield from _past_float32(plan)


def _past_float32(plan: Plan) -> Iterator[Case]:
    """The answer lies at the last index, 2^24 + 3. Selection gets no sorted input here, as
    quickselect can take quadratic time on it."""
    op, shape = plan.op, (2**24 + 4,)
    args = {"dim": 0, **({} if op.least_k is None else {"k": 1})}
    if op.name in ("sort", "argsort"):
        yield from plan.case("float32", shape, args=args, values="ascending")
    elif op.name in ("topk", "max", "argmax", "kthvalue", "min", "argmin"):
        greatest_last = op.name in ("topk", "max", "argmax")
        yield from plan.case("float32", shape, args=args, values="peaks", seed=2 * greatest_last)
    elif op.name in ("sum", "mean"):
        yield from plan.case("float32", shape, args=args, values="sparse")
