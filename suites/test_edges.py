from collections.abc import Iterator
from typing import Any

from tiebreak.suites.levels import STRIDED

from tiebreak.cases.points import in_torch_form
from tiebreak.extend import Case, Dims, Plan, suite


@suite()
def edges(plan: Plan) -> Iterator[Case]:
    """Empty rows, empty batches, rows of one element, 0-d inputs, and k = 0."""
    usual: dict[str, Any] = {
        "out": (None, None, ["contiguous", "column"]),
        "layout": ("contiguous", STRIDED),
    }
    for case in plan.cover(length=(0,), frame=("n", "3,n", "n,3", "2*,n,2"), **usual):
        if _has_agreed_answer(case):
            yield case
    yield from plan.cover(length=(1, 5), frame=("0,n", "n,0", "2,n,0"), **usual)
    yield from plan.cover(
        length=(1,),
        frame=("n", "1,n", "4,n", "n,4", "1,n,1*"),
        values=("random", "extremes", "nan-only", "negative-zeros"),
        **usual,
    )
    if plan.op.dims is not Dims.NONE or plan.op.family == "sort":
        for case in plan.cover(length=(1,), frame=("n",), values=("random", "nan-only"), **usual):
            yield in_torch_form(case.but(shape=()))
    if plan.op.least_k == 0:
        for case in plan.cover(frame=("n", "3,n", "n,3"), k=("one",), out=usual["out"]):
            yield case.but(args={**case.args, "k": 0})


def _has_agreed_answer(case: Case) -> bool:
    """PyTorch's median of nothing at all is NaN or junk, and no document says which is meant."""
    return case.op.family != "select" or "dim" in case.args or case.op.least_k is not None
