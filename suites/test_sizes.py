from collections.abc import Iterator
from typing import Any

from tiebreak.suites.levels import DTYPES, MOSTLY_CONTIGUOUS, MOSTLY_NO_OUT, STEPPED, revealing

from tiebreak import dtypes
from tiebreak.cases import recipes
from tiebreak.extend import Case, Plan, suite

FRAMES = ("n", "2,n", "n,2")
WIDTHS = ("float32", ["float16", "bfloat16"], "float64", ["int8", "uint8"], "int32", "int64")

# The last length of a code path in Tiebreak's own kernels, where that is no power of two.
OUR_THRESHOLDS = (
    *(9, 96, 135, 192, 224, 383, 384, 576, 640, 1031, 1280, 2304, 3072, 4103, 5120, 6381),
    *(7659, 8199, 8208, 8838, 9216, 16391, 24576, 31744),
)
OURS = [last + step for last in OUR_THRESHOLDS for step in (0, 1)]


def around(powers: range) -> list[int]:
    return [2**power + step for power in powers for step in (-1, 0, 1)]


@suite()
def sizes(plan: Plan) -> Iterator[Case]:
    """Both sides of every size at which a kernel may change its code path or outgrow an index.

    Such a path is often taken for one dtype, direction, rank and layout only, so those are fully
    crossed above the usual thresholds.
    """
    yield from _thresholds(plan)
    yield from _crossed(plan)
    yield from _remainders(plan)
    yield from _many_rows(plan)
    yield from _long_rows(plan)
    yield from _past_float32(plan)
    if plan.full:
        yield from _every_length(plan)


def _mixed(plan: Plan, **factors: Any) -> Iterator[Case]:
    """Revealing values, now and then with a strided input or an out."""
    usual: dict[str, Any] = {
        "frame": FRAMES,
        "values": revealing(plan.op),
        "layout": MOSTLY_CONTIGUOUS,
        "out": MOSTLY_NO_OUT,
        "stable": ([True, True, "unset"],),
    }
    return plan.cover(**{**usual, **factors})


def _thresholds(plan: Plan) -> Iterator[Case]:
    yield from _mixed(
        plan,
        length=(*range(1, 7), *around(range(3, 11)), 12, 24, 48, 100, 1000),
        frame=("n", ["3,n", "5,n", "2,3*,n"], ["n,3", "n,4", "n,2*,2"]),
        elements=1e6,
    )
    for lengths, elements in (
        (around(range(11, 15)), 8e5),
        (OURS, 5e5),
        ((*around(range(15, 17)), range(17000, 32000), range(66000, 140000)), 1.2e6),
    ):
        yield from _mixed(plan, length=lengths, elements=elements)


def _crossed(plan: Plan) -> Iterator[Case]:
    for length, elements in (
        ([range(129, 256), range(257, 512), range(513, 1024), range(1025, 2048)], 2.5e5),
        ([range(2049, 4096), range(4097, 4200), range(4097, 8192), range(8193, 8400)], 6e5),
        ([32768, range(32769, 34000), range(32769, 34000)], 3.5e6),
    ):
        for frame in ("n", ["2,n", "n,2", "2,n", "n,2", "2*,n"]):
            yield from _mixed(
                plan,
                cross=("dtype", "layout", "out", "descending", "largest"),
                pairs=False,
                dtype=DTYPES,
                length=(length,),
                frame=(frame,),
                layout=("contiguous", STEPPED),
                out=(None, STEPPED),
                out_indices=([None, None, "contiguous"],),
                extra=10,
                elements=elements,
            )


def _remainders(plan: Plan) -> Iterator[Case]:
    """In each octave and for every dtype, a length that no vector or tile divides."""
    if plan.op.family in ("soft", "sparse"):
        return
    for start, frames in ((1024, FRAMES), (2048, FRAMES), (4096, FRAMES[::2]), (32768, FRAMES[:1])):
        yield from _once(
            plan,
            *("dtype", "frame", "descending", "largest"),
            dtype=DTYPES,
            frame=frames,
            length=(range(start + 3, start + 512, 4),),
            values=revealing(plan.op)[:1],
            result_dtype=("unset",),
        )


def _many_rows(plan: Plan) -> Iterator[Case]:
    """More rows than a tile, a thread's share or a grid dimension holds."""
    for frames, length, elements in (
        (("32,n", "n,32", "65,n", "n,65", "129,n", "n,129", "9,n,9"), (range(2, 70),), 3e5),
        (("257,n", "n,257", "1025,n", "n,1025", "33,n,33"), (range(1, 9), range(33, 200)), 1e6),
        (("65537,n", "n,65537", "257,n,257"), (range(2, 4),), 8e5),
    ):
        yield from _mixed(plan, frame=frames, length=length, elements=elements)
    if plan.op.family not in ("soft", "pairs", "sparse"):
        usual: dict[str, Any] = {"dtype": ("float32",), "values": ("random",), "k": ("two",)}
        yield from _once(plan, "frame", frame=("262147,n",), length=(3,), **usual)
        yield from _once(plan, "frame", frame=("100003,n",), length=(5,), **usual)


def _once(plan: Plan, *cross: str, **factors: Any) -> Iterator[Case]:
    """Each combination of the crossed factors, and no more."""
    frame = ["1,n", "n,1"] if plan.op.family == "sparse" else "n"  # A square matrix costs more.
    usual: dict[str, Any] = {"frame": (frame,), "values": revealing(plan.op)[:2]}
    return plan.cover(cross=cross, pairs=False, **{**usual, **factors})


def _long_rows(plan: Plan) -> Iterator[Case]:
    """What decides the answer lies past a 16-bit index; and rows past 2^20."""
    past_16_bits = (range(65540, 66000),)
    if plan.op.family == "soft":
        yield from _once(plan, "regularization", dtype=("float32",), length=past_16_bits)
        return
    if plan.op.name == "sum":  # Enough of a narrow integer's extremes to overflow 32 bits.
        narrow: dict[str, Any] = {"dtype": ("int16", "uint16", "int32"), "result_dtype": ("unset",)}
        ends = ("lowest", "highest")
        yield from _once(plan, "dtype", "values", values=ends, length=past_16_bits, **narrow)
    if "indices" in plan.op.results:
        late = {"values": ("late-peaks",), "k": (["one", "all"],), "spelling": ("positive",)}
        yield from _once(plan, "dtype", dtype=WIDTHS, length=past_16_bits, **late)
    lengths = (range(2**18 + 1, 2**18 + 99), range(2**20 + 1, 2**20 + 99))
    yield from _once(plan, "length", length=lengths, dtype=(["float32", "float32", "float16"],))


def _past_float32(plan: Plan) -> Iterator[Case]:
    """The answer needs an odd index past 2^24.

    Where the oracle has to sort, the quick tier can afford this in one byte an element only.
    """
    op, shape = plan.op, (2**24 + 4,)
    args = {"dim": 0, **({} if op.least_k is None else {"k": 1})}
    cheap = op.family in ("sort", "select") and not plan.full and "uint8" in plan.scope.dtypes
    dtype = "uint8" if cheap else "float32"
    if op.name in ("sort", "argsort"):
        values = recipes.literal(dtypes.array([2, 0, 1], dtype))
        yield from plan.case(dtype, shape, args=args, values=values)
    elif op.name in ("topk", "max", "argmax", "kthvalue", "min", "argmin"):
        greatest = op.name in ("topk", "max", "argmax")
        yield from plan.case(dtype, shape, args=args, values="last-differs", seed=int(greatest))
    elif op.name in ("sum", "mean"):
        yield from plan.case(dtype, shape, args=args, values="sparse")


def _every_length(plan: Plan) -> Iterator[Case]:
    yield from _mixed(plan, cross=("length", "frame"), pairs=False, length=range(1, 1025))
    yield from _once(plan, "length", "frame", length=OURS, frame=("n", "3,n", "n,3"))
    for lengths, dtype in (
        (around(range(11, 21)), DTYPES),
        ((1_499_999, 1_500_000), (["float32", "float64"], "int64")),
        (
            [2**power + step for power in range(21, 25) for step in (-1, 1)],
            (["float32", "float32", "float16"],),
        ),
    ):
        yield from _once(plan, "length", length=lengths, dtype=dtype)
    yield from _once(plan, "frame", length=(1_000_003,), frame=("3,n", "n,3"), dtype=("float32",))
    yield from _mixed(
        plan,
        length=(range(2**12, 2**15), range(2**15, 2**18)),
        frame=("5,n", "n,5", "33,n", "n,33", "65,n", "n,129"),
        elements=5e6,
    )
    if plan.op.name in ("sum", "mean", "norm"):  # A float32 accumulator stalls at 2^24 ones.
        yield from plan.case("float32", (2**24 + 2**20,), values="ones")
