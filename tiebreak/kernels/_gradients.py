"""Gradients of the dense operators, in torch ops that can be differentiated again.

Where a function has no derivative (ties, a norm or deviation of zero), the choice is PyTorch's.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Size, Tensor

from ._checks import HALVES, length
from ._operators import CSR_T_MATMUL, FOLD, SELECT, SELECT_VALUE, SORT, SORT_BY_KEY, TOPK


def _with_dims(reduced: Tensor, shape: Size, dims: Sequence[int]) -> Tensor:
    """A reduction's result with the dims that keepdim=True would have left."""
    return reduced.reshape([1 if d in dims else n for d, n in enumerate(shape, -len(shape))])


def _wide(x: Tensor) -> Tensor:
    return x.float() if x.dtype in HALVES else x


def _to_indices(grad: Tensor, _: None, shape: Size, indices: Tensor, dim: int, *__: Any) -> Tensor:
    if indices.dim() < len(shape):
        grad, indices = grad.unsqueeze(dim), indices.unsqueeze(dim)
    return grad.new_zeros(shape).scatter(dim, indices, grad)


def _share_of_ties(x: Tensor, chosen: Tensor, dims: list[int]) -> Tensor:
    """1/n at the n elements that equal the chosen value, and 0 elsewhere."""
    tied = (x == chosen) | (x.isnan() & chosen.isnan())
    return tied.to(_wide(chosen).dtype) / tied.sum(dims, keepdim=True)


def _to_ties(grad: Tensor, shape: Size, x: Tensor, y: Tensor, dims: list[int], *_: Any) -> Tensor:
    return _with_dims(grad, shape, dims) * _share_of_ties(x, _with_dims(y, shape, dims), dims)


def _product_of_others(x: Tensor, dims: list[int]) -> Tensor:
    """Without a division, so that zeros need no case of their own, in any derivative."""
    if length(x, dims) <= 1:
        return torch.ones_like(x)
    row = x.flatten(dims[0], dims[-1]).transpose(dims[-1], -1)
    one = torch.ones_like(row[..., :1])
    before = torch.cat([one, row[..., :-1]], -1).cumprod(-1)
    after = torch.cat([one, row[..., 1:].flip(-1)], -1).cumprod(-1).flip(-1)
    return (before * after).transpose(dims[-1], -1).reshape(x.shape)


def _over(numerator: Tensor, denominator: Tensor) -> Tensor:
    """The quotient, and 0 where the denominator is 0."""
    zero = denominator == 0
    return (numerator / denominator.masked_fill(zero, 1)).masked_fill(zero, 0)


def _deviation_per_degree(x: Tensor, dims: list[int], correction: float) -> Tensor:
    mean = FOLD(x, dims, True, "mean", 0.0, False)
    return (x - mean) / torch.sym_max(length(x, dims) - correction, 0.0)


def _norm_slope(x: Tensor, y: Tensor, dims: list[int], p: float) -> Tensor:
    if p == 0:
        return torch.zeros_like(x)
    if p == 1:
        return x.sgn()
    if p == 2:
        return _over(x, y)
    if math.isinf(p):
        return x.sgn() * _share_of_ties(x.abs(), y, dims)
    flat = (x == 0) | (y == 0)
    return (x.sgn() * _over(x.abs(), y).masked_fill(flat, 1) ** (p - 1)).masked_fill(flat, 0)


def _softmax(x: Tensor, y: Tensor, dims: list[int]) -> Tensor:
    # y has been rounded, which scales all the weights of a row alike.
    weights = (x - y).exp()
    total = FOLD(weights, dims, True, "sum", 0.0, False)
    return weights / torch.where(total > 0, total, 1)


def _slope(x: Tensor, y: Tensor, dims: list[int], kind: str, parameter: float) -> Tensor:
    """The derivative of y, which has kept its dims, by each element of x."""
    if kind == "prod":
        return _product_of_others(x, dims)
    if kind == "var":
        return 2 * _deviation_per_degree(x, dims, parameter)
    if kind == "std":
        return _over(_deviation_per_degree(x, dims, parameter), y)
    if kind == "norm":
        return _norm_slope(x, y, dims, parameter)
    return _softmax(x, y, dims)


def _save_fold(y: Tensor, x: Tensor, dims: list[int], keepdim: bool, kind: str, *_: Any) -> Any:
    return (None, None) if kind in ("sum", "mean") else (x, y)


def _fold_backward(
    grad: Tensor,
    shape: Size,
    x: Tensor,
    y: Tensor,
    dims: list[int],
    keepdim: bool,
    kind: str,
    parameter: float,
    widen: bool,
) -> Tensor:
    grad = _with_dims(grad, shape, dims)
    if kind == "sum":
        return grad.expand(shape)
    if kind == "mean":
        return (grad / length(grad.expand(shape), dims)).expand(shape)
    return grad * _slope(_wide(x), _wide(_with_dims(y, shape, dims)), dims, kind, parameter)


def _sort_by_key_backward(
    grad_keys: Tensor | None, grad_values: Tensor | None, shape: Size, keys: Tensor, *settings: Any
) -> list[Tensor | None]:
    _, order = SORT_BY_KEY(keys.detach(), torch.arange(shape[0], device=keys.device), *settings)
    return [
        None if grad is None else _to_indices(grad, None, shape, order, -1)
        for grad in (grad_keys, grad_values)
    ]


def _csr_backward(
    grad: Tensor, shape: Size, indptr: Tensor, indices: Tensor, data: Tensor, columns: int
) -> Tensor:
    """csr @ grad, as the same deterministic product with the transpose of csr."""

    def count_to(n: int) -> Tensor:
        return torch.arange(n, device=grad.device)

    by_column, order = SORT(indices, -1, False)
    starts = torch.searchsorted(by_column.long(), count_to(columns + 1))
    rows = torch.searchsorted(indptr.long(), order, right=True) - 1
    return CSR_T_MATMUL(grad, starts, rows, data[order], shape[0])


def register() -> None:
    for operator in (SORT, TOPK, SELECT):
        operator.differentiate(lambda results, *_: results[1:], _to_indices)
    SELECT_VALUE.differentiate(lambda y, x, *_: (x, y), _to_ties)
    FOLD.differentiate(_save_fold, _fold_backward)
    SORT_BY_KEY.differentiate(lambda _, keys, *__: (keys,), _sort_by_key_backward)
    CSR_T_MATMUL.differentiate(lambda _, dense, *rest: rest[:3], _csr_backward)
