import math
from collections.abc import Iterator
from typing import Any

from tiebreak import dtypes
from tiebreak.cases.sparse import MALFORMED
from tiebreak.extend import Case, Dims, Plan, suite


@suite()
def errors(plan: Plan) -> Iterator[Case]:
    """A dim, k, dtype, strength or bit range that has no meaning is refused, not wrapped, clamped
    or ignored. The text and the type of the exception are free."""
    plain: dict[str, Any] = {name: ("unset",) for name in plan.op.options if name != "dtype"}
    for case in plan.cover(
        cross=("frame", "out"),
        pairs=False,
        frame=("n", "3,n", "2,n,3"),
        spelling=("positive",),
        out=(None, "offset"),
        result_dtype=("unset",),
        bits=("whole",),
        **plain,
    ):
        for wrong in _wrong_arguments(case):
            yield case.but(args={**case.args, **wrong})
    if plan.op.dtypes == dtypes.FLOATS and plan.op.family == "fold":
        for dtype in ("int32", "int64", "bool"):
            yield from plan.case(dtype, (2, 5), args={"dim": 1})
    # Only in the full tier: a kernel that trusts the matrix would corrupt the caller's memory.
    if plan.full and plan.op.family == "sparse":
        yield from plan.cover(pattern=MALFORMED, frame=("3,n", "n,3"))


def _wrong_arguments(case: Case) -> Iterator[dict[str, Any]]:
    op, rank = case.op, len(case.shape)
    if op.dims is not Dims.NONE:
        yield from ({"dim": dim} for dim in (rank, -rank - 1))
    if op.dims in (Dims.MANY, Dims.MANY_OR_NONE):
        yield from ({"dim": dims} for dims in ((0, 0), (0, -rank), (0, rank)))
    if op.least_k is not None:
        yield from ({"k": k} for k in (op.least_k - 1, case.length + 1))
    if op.family == "soft":
        yield from ({"regularization_strength": e} for e in (0.0, -1.0, math.nan))
        yield {"regularization": "l1"}
    if op.family == "pairs":
        width = 8 * dtypes.BY_NAME[case.dtype].itemsize
        yield from ({"begin_bit": -1}, {"end_bit": width + 1}, {"begin_bit": 5, "end_bit": 3})
