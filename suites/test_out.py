from collections.abc import Iterator

from tiebreak.suites.levels import DIRECTION, DTYPES, LENGTHS, STRIDED, STRIDED_OUTS, crossed, past

from tiebreak import dtypes
from tiebreak.cases.inputs import can_alias
from tiebreak.cases.levels import (
    LENGTH,
    UNSET,
    VECTOR,
    any_of,
    columns,
    frame,
    reduced,
    rows,
)
from tiebreak.extend import Case, Plan, suite

FRAMES = (
    VECTOR,
    any_of(rows(3), rows(4)),
    any_of(columns(3), columns(4)),
    any_of(frame(2, LENGTH, 3), frame(4, 3, LENGTH), frame(LENGTH, 2, 17)),
    any_of(
        frame(reduced(2), 3, LENGTH), frame(2, LENGTH, 1, 3), frame(2, 2, LENGTH, 2, reduced(2))
    ),
)
# The outs that one mistake fills alike. A contiguous one may be overrun by a vector store.
ALIKE = (
    any_of("contiguous", "offset", "misaligned"),
    any_of("step2", "column", "fortran-step2"),
    any_of("transposed", "fortran"),
)
NAMED = ("omitted", "positive", "negative", "positive")  # Some ops take `out` only with a dim.


@suite(lambda op: op.out)
def out(plan: Plan) -> Iterator[Case]:
    """A strided, offset or transposed `out` keeps its strides, storage and identity, every cell
    is written and none outside; then outs that are resized, refused or alias the input.

    Values and indices are laid out independently, with keepdim on and off.
    """
    yield from crossed(
        plan,
        *("out", "frame"),
        out=plan.outs,
        out_indices=(None, None, "contiguous", STRIDED_OUTS),
        layout=("contiguous", "contiguous", STRIDED),
        frame=FRAMES,
        length=LENGTHS,
        spelling=NAMED,
    )
    yield from crossed(
        plan,
        *("dtype", "out", "frame"),
        dtype=DTYPES,
        out=ALIKE,
        layout=("contiguous", "contiguous", "transposed"),
        frame=(rows(3), any_of(columns(3), frame(3, LENGTH, 3))),
        length=(past(6), past(10), past(12)),
        elements=1e6,
        spelling=NAMED,
    )
    if len(plan.op.results) > 1:  # Each result's strides must be its own.
        for out, further in ((ALIKE[:1], ALIKE[1:]), (ALIKE[1:], ALIKE[:1])):
            yield from crossed(
                plan,
                *("out", "out_indices", "keepdim", *DIRECTION),
                out=out,
                out_indices=further,
                frame=(frame(3, 4, LENGTH), frame(3, LENGTH, 4)),
                length=(range(5, 70),),
                k=("few", "half"),
                spelling=NAMED,
            )
    for case in crossed(
        plan,
        *("out", "frame", "keepdim", "length"),
        out=plan.scope.odd_outs,
        apart=plan.op.signature.casts_out,  # Then the wrong dtype depends on the input's kind.
        layout=("contiguous", "contiguous", any_of("step2", "transposed", "offset")),
        frame=(any_of(VECTOR, rows(3), rows(3)), any_of(columns(3), frame(2, LENGTH, 3))),
        values=("random", "small"),
        length=(range(3, 17), range(129, 300)),
        result_dtype=(UNSET,),
        k=("two", "half", "all"),
        spelling=NAMED,
    ):
        yield from _made_odd(case)


def _made_odd(case: Case) -> Iterator[Case]:
    """The case with one odd out at a time, where its result can have one of that kind."""
    for at in range(1 if case.outs[:1] in (("input",), ("overlap",)) else len(case.outs)):
        yield from _odd_at(case, at)


def _odd_at(case: Case, at: int) -> Iterator[Case]:
    kind = case.outs[0]
    same_dtype = case.result_dtype(case.results[0]) == case.dtype
    possible = {
        "input": same_dtype and can_alias(case, "input"),
        "overlap": same_dtype and can_alias(case, "overlap") and case.signature.rank is None,
        "expanded": max(case.result_shape, default=1) > 1,
        "smaller": case.result_shape[-1:] not in ((), (1,)),
        "requires-grad": case.result_dtype(case.results[at]) in dtypes.FLOATS,
        "wider": case.signature.casts_out
        and case.signature.rank is None
        and case.dtype in ("float16", "bfloat16", "float32"),
    }
    if possible.get(kind, True):
        plain = kind if kind == "empty" and at == 0 and case.seed & 2 else "contiguous"
        outs = tuple(kind if place == at else plain for place in range(len(case.outs)))
        yield case.but(outs=outs).in_form()
