"""The built-in ops."""

from math import inf
from typing import Any

import refimpl
from tiebreak.dtypes import FLOATS
from tiebreak.ops.op import Dims, Op, Shape

BOTH = ("values", "indices")
INDICES = ("indices",)
NO_YES = (False, True)
YES_NO = (True, False)


def _widened(dtype: str) -> str:
    return dtype if dtype in FLOATS else "int64"


def _floated(dtype: str) -> str:
    return dtype if dtype in FLOATS else "float32"


def _op(name: str, family: str, **fields: Any) -> Op:
    fields.setdefault("differentiable", fields.get("results") != INDICES)
    return Op(name, getattr(refimpl, name), family, **fields)


def _selection(name: str, family: str, **fields: Any) -> Op:
    fields = {"results": BOTH, "needs_an_element": True, **fields}
    return _op(name, family, shape=Shape.REDUCED, **fields)


def _fold(name: str, dims: Dims = Dims.MANY_OR_NONE, **fields: Any) -> Op:
    return _op(name, "fold", dims=dims, shape=Shape.REDUCED, **fields)


_SORTING = {"descending": NO_YES, "stable": NO_YES}
_CAST = {"dtype": (None, "float32", "float64")}
_CORRECTION = {"correction": (1, 0, 2, 0.5)}
_SOFT = {
    "regularization": ("l2", "kl"),
    "regularization_strength": (1.0, 0.1, 0.01, 1e-3, 1e-6, 2.5, 1e3),
    "descending": NO_YES,
}
_PATTERNS = ("scattered", "hot-column", "gaps", "duplicates", "far-columns", "full", "nothing")

BUILT_IN = (
    _op("sort", "sort", results=BOTH, options=_SORTING),
    _op("argsort", "sort", results=INDICES, options=_SORTING),
    _op("msort", "sort", dims=Dims.NONE),
    _op(
        "topk",
        "sort",
        shape=Shape.FIRST_K,
        results=BOTH,
        least_k=0,
        options={"largest": YES_NO, "sorted": YES_NO},
    ),
    _selection("kthvalue", "select", least_k=1),
    _selection("mode", "mode", cost=1.5),
    *(_selection(name, "extreme", dims=Dims.ONE_OR_OMITTED, cost=0.7) for name in ("max", "min")),
    *(
        _selection(name, "select", dims=Dims.ONE_OR_OMITTED, out_without_dim=False)
        for name in ("median", "nanmedian")
    ),
    *(
        _selection(name, "extreme", dims=Dims.ONE_OR_NONE, results=INDICES, cost=0.7)
        for name in ("argmax", "argmin")
    ),
    *(
        _selection(name, "extreme", dims=Dims.MANY_OR_NONE, results=("values",), cost=0.7)
        for name in ("amax", "amin")
    ),
    _fold("sum", result_dtype=_widened, options={"dtype": (*_CAST["dtype"], "int32")}),
    _fold("mean", dtypes=FLOATS, options=_CAST),
    _fold("prod", Dims.ONE_OR_OMITTED, result_dtype=_widened, options=_CAST, out_without_dim=False),
    *(_fold(name, dtypes=FLOATS, options=_CORRECTION, cost=1.5) for name in ("var", "std")),
    _fold("norm", dtypes=FLOATS, options={"p": (2, 1, inf, -inf, 0, 3, 0.5, -1)}, cost=2.0),
    _fold("logsumexp", Dims.MANY, result_dtype=_floated, cost=2.0),
    *(
        _op(name, "soft", result_dtype=_floated, options=_SOFT, out=False, cost=25.0)
        for name in ("soft_sort", "soft_rank")
    ),
    _op(
        "sort_by_key",
        "pairs",
        dims=Dims.NONE,
        results=("keys", "values"),
        options={"descending": NO_YES, "begin_bit": (0,), "end_bit": (None,)},
        traits={"payload": ("int64", "int32", "float32", "float16", "float64", "uint8")},
        out=False,
        differentiable=False,
    ),
    _op(
        "csr_t_matmul",
        "sparse",
        dims=Dims.NONE,
        shape=Shape.PRODUCT,
        dtypes=FLOATS,
        traits={"pattern": _PATTERNS, "index": ("int64", "int32")},
        differentiable=False,
        cost=6.0,
    ),
)
