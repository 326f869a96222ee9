"""The compiled operators: their schemas and results. csrc/torch/ops.cpp implements them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._operator import Operator
from ._out import Spec


def _reduced(x: Tensor, dims: Sequence[int], keepdim: bool, size: int = 1) -> tuple[int, ...]:
    numbered = enumerate(x.shape, -x.dim())
    return tuple([size if d in dims else n for d, n in numbered if keepdim or d not in dims])


def _with_indices(shape: tuple[int, ...], dtype: torch.dtype) -> list[Spec]:
    return [Spec(shape, dtype), Spec(shape, torch.int64)]


def _like(x: Tensor, *_: Any) -> list[Spec]:
    return [Spec(x.shape, x.dtype)]


def _folded(
    x: Tensor, dims: list[int], keepdim: bool, kind: str, parameter: float, widen: bool
) -> list[Spec]:
    dtype = torch.float32 if widen else x.dtype if x.is_floating_point() else torch.int64
    return [Spec(_reduced(x, dims, keepdim), dtype)]


_SORT = "Tensor x, int dim, bool descending"
_REDUCE = "Tensor x, int[] dims, bool keepdim, str kind"
_SOFT_SETTINGS = "int dim, bool rank, bool kl, bool descending, float strength"

SORT = Operator("sort", _SORT, 2, lambda x, *_: _with_indices(x.shape, x.dtype), like_input=True)
SORT_VALUE = Operator("sort_value", _SORT, 1, _like, like_input=True)
SORT_INDEX = Operator(
    "sort_index", _SORT, 1, lambda x, *_: [Spec(x.shape, torch.int64)], like_input=True
)
TOPK = Operator(
    "topk",
    "Tensor x, int dim, int k, bool largest, bool sorted",
    2,
    lambda x, dim, k, *_: _with_indices(_reduced(x, [dim], True, k), x.dtype),
)
SELECT = Operator(
    "select",
    "Tensor x, int dim, bool keepdim, str kind, int k",
    2,
    lambda x, dim, keepdim, *_: _with_indices(_reduced(x, [dim], keepdim), x.dtype),
)
SELECT_VALUE = Operator(
    "select_value", _REDUCE, 1, lambda x, dims, keep, _: [Spec(_reduced(x, dims, keep), x.dtype)]
)
SELECT_INDEX = Operator(
    "select_index",
    _REDUCE,
    1,
    lambda x, dims, keep, _: [Spec(_reduced(x, dims, keep), torch.int64)],
)
FOLD = Operator("fold", f"{_REDUCE}, float parameter, bool widen", 1, _folded)
SOFT = Operator(
    "soft",
    f"Tensor x, {_SOFT_SETTINGS}",
    2,
    lambda x, *_: [Spec(x.shape, x.dtype), Spec(x.shape, torch.int32)],
    like_input=True,
)
SOFT_VALUE = Operator("soft_value", f"Tensor x, {_SOFT_SETTINGS}", 1, _like, like_input=True)
SOFT_BACKWARD = Operator(
    "soft_backward",
    f"Tensor x, Tensor plan, Tensor grad, {_SOFT_SETTINGS}",
    1,
    _like,
    like_input=True,
)
SORT_BY_KEY = Operator(
    "sort_by_key",
    "Tensor keys, Tensor values, bool descending, int begin_bit, int end_bit",
    2,
    lambda keys, values, *_: _like(keys) + _like(values),
    batches=False,
)
CSR_T_MATMUL = Operator(
    "csr_t_matmul",
    "Tensor dense, Tensor indptr, Tensor indices, Tensor data, int columns",
    1,
    lambda dense, *rest: [Spec((rest[-1], dense.size(1)), dense.dtype)],
    batches=False,
)
