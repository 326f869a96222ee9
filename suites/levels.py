"""Levels that several suites cross. A list or a range is one level, drawn from anew each time."""

from tiebreak import dtypes
from tiebreak.cases import layouts
from tiebreak.ops import Op

# The dtypes that few kernels have share one level.
_RARE = ["uint16", "uint32", "uint64"]
DTYPES = [name for name in dtypes.REAL if name not in _RARE] + [_RARE]

# Short rows, a vector or two, a warp or a block, and past it.
LENGTHS = (range(1, 5), range(5, 17), range(17, 65), range(65, 300))

STRIDED = [name for name in layouts.INPUTS if name not in ("contiguous", "offset")]
# Those that are not contiguous at any rank, and lose no values.
STEPPED = ["step2", "column", "fortran-step2", "skip-rows"]
STRIDED_OUTS = [name for name in STRIDED if name in layouts.OUTS]

MOSTLY_CONTIGUOUS = [["contiguous"] * 3 + [STRIDED]]
MOSTLY_NO_OUT = [[None] * 6 + ["contiguous", STRIDED_OUTS]]

_NAN = ["nan-once", "nan-once", "nan-last", "nan-first", "nan-signed", "nan-some"]


def revealing(op: Op) -> tuple[list[object], ...]:
    """Three levels of recipes that each show many faults of this op at once."""
    if op.family in ("sort", "pairs"):
        ordered = ["staircase", "nearly-sorted", "sawtooth"]
        return ["everything"], ["pairs", "ties", "random", "clusters"], ["medley", ordered]
    if op.family in ("select", "mode"):
        return (
            ["pairs", "random", "clusters"],
            ["small", "extremes", "medley"],
            [_NAN, "neighbours"],
        )
    if op.family == "extreme":
        return (
            ["twin-peaks", "twin-peaks", "peaks", "late-peaks"],
            ["medley", "negative", "positive", "neighbours"],
            [_NAN, "random"],
        )
    if op.family == "soft":
        return (
            ["random"],
            ["pairs", "small", "pile", "pile"],
            ["random", "outlier", "shifted", "clusters"],
        )
    if op.name == "prod":
        return ["factors"], ["near-one"], ["medley", "signs", _NAN]
    if op.name in ("sum", "mean", "csr_t_matmul"):
        return ["positive", "seams"], ["random", "constant", "ones"], ["medley", "hundreds", _NAN]
    return (
        ["seams", "sparse", "peaks"],
        ["random", "shifted", "positive", "ascending"],
        ["medley", "hundreds", _NAN],
    )
