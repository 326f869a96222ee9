from collections.abc import Iterator
from typing import Any

from tiebreak import dtypes
from tiebreak.extend import Case, Dims, Op, Plan, suite
from tiebreak.rules.closed_forms import FORMS

# No size is a power of two, so an offset that wraps lands in the middle of another row.
PAST_FLOAT32, PAST_INT32 = 2**24 + 1031, 2**31 + 1031


@suite(lambda op: op.name in FORMS, tiers=("huge",))
def huge(plan: Plan) -> Iterator[Case]:
    """Right results where an index outgrows a float32, and an offset or a count 32 bits.

    A case that does not fit in the free memory is not run.
    """
    op = plan.op
    usual = _dtype(plan, "float32")
    narrow = _dtype(plan, "int8" if op.result_dtype("int8") != "float32" else "", "bfloat16", usual)
    if not usual:
        return
    if op.family == "sparse":
        for dtype, rows, width, index in (
            (usual, PAST_FLOAT32, 3, "int64"),
            (usual, PAST_FLOAT32, 129, "int32"),
            (narrow, 1031, 2**22 + 3, "int64"),
        ):
            yield from plan.case(dtype, (rows, rows, width), args={"index": index}, call="huge")
    elif op.family == "pairs":
        for dtype, length in ((usual, PAST_FLOAT32), (narrow, PAST_INT32)):
            yield from plan.case(dtype, (length,), call="huge")
    elif op.family == "soft":
        # A float32 cannot hold the ranks of a long row.
        if "float64" in plan.scope.dtypes:
            yield from _rows(plan, "float64", 1, PAST_FLOAT32)
        yield from _rows(plan, usual, 2**25 + 3, 67)
        yield from _rows(plan, narrow, 2**31 + 3, 2, outer=True)
    else:
        yield from _rows(plan, usual, 3, PAST_FLOAT32)
        yield from _rows(plan, usual, 2**21 + 3, 1031)
        # Under 2^31 elements, with offsets over it.
        yield from _rows(plan, usual, 11003, 100_003, outer=True, layout="step2")
        yield from _rows(plan, narrow, 1, PAST_INT32)
        # Over 2^31 rows, and over 2^32 elements.
        yield from _rows(plan, narrow, 2**31 + 3, 2, outer=True)


def _dtype(plan: Plan, *preferred: str) -> str:
    """The first of these that the run and the op have, or else any; "" if there is none."""
    names = (*preferred, *dtypes.FLOATS, *dtypes.INTEGERS)
    return next(
        (name for name in names if name in plan.scope.dtypes and name in plan.op.dtypes), ""
    )


def _rows(
    plan: Plan, dtype: str, rows: int, length: int, outer: bool = False, layout: str = "contiguous"
) -> Iterator[Case]:
    op = plan.op
    outer = outer or op.dims is Dims.NONE
    shape: tuple[int, ...] = (length, rows) if outer else (rows, length)
    args = _arguments(op, length)
    if op.dims is not Dims.NONE:
        args["dim"] = 0 if outer else -1
    return plan.case(dtype, shape, args=args, layout=layout, call="huge")


def _arguments(op: Op, length: int) -> dict[str, Any]:
    if op.family == "soft":
        return {"regularization_strength": 2.0 ** -max(length.bit_length() - 6, 1)}
    if op.least_k is not None:
        return {"k": min(length, 33) if op.name == "topk" else max(length - 5, 1)}
    return {"stable": True} if op.name == "sort" else {}
