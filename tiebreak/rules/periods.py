"""Spares the oracle the rows of a batch that only repeat earlier ones, results and all."""

from dataclasses import replace

from tiebreak.cases import batch
from tiebreak.cases.inputs import Inputs, store
from tiebreak.cases.op import is_built_in
from tiebreak.dtypes import Array
from tiebreak.rules.evidence import Evidence, identical


def first_period(evidence: Evidence) -> Evidence | None:
    """The evidence of the first rows, if all later rows and their results are copies of those.

    Only a built-in op is known to treat each row by itself.
    """
    case = evidence.case
    is_a_batch = case.values == batch.NAME and len(case.shape) == 2 and len(case.axes) == 1
    if not is_a_batch or case.rows <= batch.PERIOD or case.outs:
        return None
    if len(evidence.arrays) > 1 or not is_built_in(case.op):
        return None
    firsts = {}
    for name, array in {"x": evidence.arrays["x"], **evidence.results}.items():
        across = 1 - case.axes[0] if array.ndim == 2 else 0
        rows: Array = array.swapaxes(0, across)
        if not identical(rows[batch.PERIOD :], rows[: -batch.PERIOD]):
            return None
        firsts[name] = rows[: batch.PERIOD].swapaxes(0, across)
    x = firsts.pop("x")
    return Evidence(
        case.but(shape=x.shape),
        Inputs({"x": store(x, "contiguous")}, {}, evidence.inputs.results),
        replace(evidence.seen, results=firsts),
        evidence.contract,
        evidence.narrowed,
        evidence.offered,
    )
