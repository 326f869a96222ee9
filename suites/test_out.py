from collections.abc import Iterator

from tiebreak.suites.levels import LENGTHS, STRIDED, STRIDED_OUTS, revealing

from tiebreak import dtypes
from tiebreak.cases.points import in_torch_form
from tiebreak.extend import Case, Plan, Shape, suite

FRAMES = ("n", "3,n", "n,3", "2,n,3", "4,3,n", "n,2,17", "2*,3,n", "2,n,1,3", "2,2,n,2,2*")


@suite(lambda op: op.out)
def out(plan: Plan) -> Iterator[Case]:
    """A strided, offset or transposed `out` keeps its strides, storage and identity, every cell
    is written and none outside; then outs that are resized, refused or alias the input.

    Values and indices are laid out independently, with keepdim on and off.
    """
    yield from plan.cover(
        cross=("out", "frame", "keepdim"),
        out=plan.outs,
        out_indices=(None, "contiguous", STRIDED_OUTS),
        layout=("contiguous", "contiguous", STRIDED),
        frame=FRAMES,
        values=revealing(plan.op),
        length=LENGTHS,
        extra=80,
    )
    for case in plan.cover(
        cross=("out", "dtype"),
        out=plan.scope.odd_outs,
        layout=("contiguous", ["step2", "transposed", "offset"]),
        frame=("n", "3,n", "n,3", "2,n,3"),
        values=("random", "small"),
        length=(range(3, 17), range(17, 200)),
        result_dtype=("unset",),
        k=("two", "half", "all"),
    ):
        yield from _made_odd(case)


def _made_odd(case: Case) -> Iterator[Case]:
    """The case with one odd out at a time, where its result can have one of that kind."""
    if not case.outs:
        return
    kind, op = case.outs[0], case.op
    at = case.seed % len(case.outs) if kind not in ("input", "overlap") else 0
    same_dtype = case.result_dtype(case.results[0]) == case.dtype and op.shape is not Shape.PRODUCT
    possible = {
        "input": same_dtype and case.result_shape == case.shape,
        "overlap": same_dtype,
        "expanded": max(case.result_shape, default=1) > 1,
        "smaller": case.result_shape[-1:] not in ((), (1,)),
        "requires-grad": case.result_dtype(case.results[at]) in dtypes.FLOATS,
        "wider": op.family == "fold" and case.dtype in ("float16", "bfloat16", "float32"),
    }
    if possible.get(kind, True):
        plain = kind if kind == "empty" and case.seed & 2 else "contiguous"
        outs = tuple(kind if place == at else plain for place in range(len(case.outs)))
        yield in_torch_form(case.but(outs=outs))
