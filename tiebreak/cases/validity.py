"""Which cases a kernel must refuse, by the id of the rule that says so."""

import math

from tiebreak import dtypes
from tiebreak.cases import sparse
from tiebreak.cases.case import Case


def _bad_argument(case: Case) -> bool:
    if case.op.family == "soft":
        strength = case.arg("regularization_strength")
        return case.arg("regularization") not in ("l2", "kl") or not 0 < strength < math.inf
    if case.op.family == "pairs":
        width = 8 * dtypes.BY_NAME[case.dtype].itemsize
        end = width if case.arg("end_bit") is None else case.arg("end_bit")
        return not 0 <= case.arg("begin_bit") <= end <= width
    return False


def _has_no_identity(case: Case) -> bool:
    if case.op.name == "norm":
        return bool(case.arg("p") < 0 or case.arg("p") == math.inf)
    return case.op.needs_an_element


def refusal(case: Case) -> str | None:
    """The rule under which this input is an error, or None if it is valid."""
    rank = max(len(case.shape), 1)
    dims = case.named_dims
    if any(not -rank <= dim < rank for dim in dims) or len({d % rank for d in dims}) < len(dims):
        return "error.dim"
    if case.op.least_k is not None and not case.op.least_k <= case.args["k"] <= case.length:
        return "error.k"
    if case.length == 0 and _has_no_identity(case):
        return "error.empty"
    if case.dtype == "complex64":
        return "error.complex"
    if (case.args.get("dtype") or case.dtype) not in case.op.dtypes:
        return "error.dtype"
    if _bad_argument(case):
        return "error.argument"
    if case.arg("pattern") in sparse.MALFORMED:
        return "error.sparse"
    if case.call == "mixed-devices" and (case.outs or case.op.family in ("pairs", "sparse")):
        return "device.mixed"
    return None
