"""Levels that several suites cross. See tiebreak/cases/levels.py for what a level can be."""

from collections.abc import Iterator
from typing import Any

from tiebreak import dtypes
from tiebreak.cases import layouts, recipes
from tiebreak.cases.case import Case
from tiebreak.cases.levels import UNSET, any_of
from tiebreak.cases.plan import Plan

# The dtypes that few kernels have share one level.
_RARE = any_of("uint16", "uint32", "uint64")
DTYPES = [name for name in dtypes.REAL if name not in _RARE] + [_RARE]
# Where cases are dear, so do the dtypes that usually share their code.
HALF = any_of("float16", "bfloat16")
WIDTHS = ("float32", HALF, "float64", any_of("int8", "uint8", "int16"), "int32", "int64")
# Where the dtype is not crossed it is one that most kernels take, lest the case be lost.
_MOSTLY_FLOATS = (
    *("float32", "float32", "float32", "float64", "float16", "bfloat16", "int32", "int64"),
    any_of("int8", "uint8", "int16"),
)

# The arguments that turn an order round. An op that has neither ignores them.
DIRECTION = ("descending", "largest")

# Short rows, a vector or two, a warp or a block, and past it.
LENGTHS = (range(1, 5), range(5, 17), range(17, 65), range(65, 300))

STRIDED = [name for name in layouts.INPUTS if name not in ("contiguous", "offset")]
# Those that are not contiguous at any rank, and lose no values.
STEPPED = ["step2", "column", "fortran-step2", "skip-rows"]
STRIDED_OUTS = [name for name in STRIDED if name in layouts.OUTS]

MOSTLY_CONTIGUOUS = (any_of(*["contiguous"] * 3, STRIDED),)
MOSTLY_NO_OUT = (any_of(*[None] * 4, "contiguous", STRIDED_OUTS),)
_MOVED = ["misaligned", "padded", "transposed"]
SOMETIMES_STRIDED = ("contiguous", "contiguous", "contiguous", any_of(STEPPED, STEPPED, _MOVED))
SOMETIMES_OUT = (None, None, any_of(STEPPED, STEPPED, STRIDED_OUTS, "contiguous"))
MOSTLY_STABLE = (True, True, UNSET)

COSTLY = 5  # An op that costs the judge more than this many sorts gets fewer long rows.

_FULL_ROUNDS = 3


def past(power: int) -> range:
    """Lengths a little above a power of two. They are odd, so every vector leaves a remainder."""
    return range(2**power + 3, 2**power + 4 + min(2**power // 4, 512), 2)


def crossed(plan: Plan, *cross: str, **factors: Any) -> Iterator[Case]:
    """Each combination of the crossed factors, with the levels of the others dealt evenly.

    The data is the op's most revealing, unless `values` is given. The full tier goes round three
    times, and deals anew.
    """
    for turn in range(_FULL_ROUNDS if plan.full else 1):
        yield from once(plan, *cross, turn=turn, **factors)


def once(plan: Plan, *cross: str, **factors: Any) -> Iterator[Case]:
    """As `crossed`, in one round whatever the tier, for cases that are dear."""
    usual: dict[str, Any] = {"values": plan.op.accept.revealing, "stable": MOSTLY_STABLE}
    usual |= {"dtype": _MOSTLY_FLOATS, "apart": "dtype" in cross or "values" in cross}
    cases = plan.cover(cross=cross, pairs=False, **(usual | factors))
    return cases if "values" in factors else map(_never_dull, cases)


def _never_dull(case: Case) -> Case:
    """A row or two of a medley may be constant, sorted or all NaN, and would hide most faults."""
    if case.rows > 2 or not case.values.startswith("medley"):
        return case
    accept = case.op.accept
    fits = accept.sharpest in recipes.names_for(case.dtype)
    return case.but(values=accept.sharpest if fits else accept.tame)


def without_a_tuple(case: Case) -> Case:
    """The case with a lone dim as a plain number, which more functions take."""
    dims = case.named_dims
    return case.with_args(dim=dims[0]) if len(dims) == 1 else case
