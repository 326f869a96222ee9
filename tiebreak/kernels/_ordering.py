"""Sorting and selection. Every NaN is greater than any number, and the two zeros are equal."""

from typing import Any

from torch import Tensor, return_types

from . import _checks, _out
from ._checks import Dims, axes, axis
from ._modes import may_need_grad
from ._operators import FOLD, SELECT, SELECT_INDEX, SELECT_VALUE, SORT, SORT_INDEX, SORT_VALUE, TOPK

Pair = tuple[Tensor, Tensor]


def sort(
    x: Tensor,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool = False,
    out: Pair | None = None,
) -> return_types.sort:
    """The values in order along `dim`, and their indices. The sort is stable, asked or not."""
    return return_types.sort(SORT(x, axis(x, dim), descending, out=out))


def argsort(
    x: Tensor,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The indices of `sort`."""
    return SORT_INDEX(x, axis(x, dim), descending, out=out)


def msort(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The values in ascending order along dim 0."""
    dim = axis(x, 0)
    if may_need_grad(x):
        return _out.deliver(SORT(x, dim, False)[0], out)
    return SORT_VALUE(x, dim, False, out=out)


def topk(
    x: Tensor,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: Pair | None = None,
) -> return_types.topk:
    """The `k` largest or smallest values along `dim`, and their indices; of ties, the first."""
    dim = axis(x, dim)
    k = _within_row("topk", x, dim, k, least=0)
    return return_types.topk(TOPK(x, dim, k if x.dim() else 1, largest, sorted, out=out))


def kthvalue(
    x: Tensor, k: int, dim: int = -1, keepdim: bool = False, *, out: Pair | None = None
) -> return_types.kthvalue:
    """The `k`-th smallest value along `dim`, counting from 1, and an index that holds it."""
    dim = axis(x, dim)
    _checks.not_empty("kthvalue", x, [dim])
    k = _within_row("kthvalue", x, dim, k, least=1)
    return return_types.kthvalue(SELECT(x, dim, keepdim, "kthvalue", k - 1, out=out))


def mode(
    x: Tensor, dim: int = -1, keepdim: bool = False, *, out: Pair | None = None
) -> return_types.mode:
    """The least of the most frequent values along `dim`, and an index that holds it."""
    return return_types.mode(_select("mode", x, dim, keepdim, out))


def median(x: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None) -> Any:
    """The lower median, or NaN if there is one. With `dim`, also an index that holds it."""
    if dim is None:
        return _median_of_all("median", x, keepdim, out)
    return return_types.median(_select("median", x, dim, keepdim, out))


def nanmedian(x: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None) -> Any:
    """As `median`, of the values that are not NaN."""
    if dim is None:
        return _median_of_all("nanmedian", x, keepdim, out)
    return return_types.nanmedian(_select("nanmedian", x, dim, keepdim, out))


def max(x: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None) -> Any:
    """The greatest value, or NaN if there is one. With `dim`, also its first index."""
    if dim is None:
        return _extreme("max", x, None, keepdim, out)
    return return_types.max(_select("max", x, dim, keepdim, out))


def min(x: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None) -> Any:
    """The least value, or NaN if there is one. With `dim`, also its first index."""
    if dim is None:
        return _extreme("min", x, None, keepdim, out)
    return return_types.min(_select("min", x, dim, keepdim, out))


def amax(
    x: Tensor, dim: Dims = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """The greatest value over `dim`, or NaN if there is one."""
    return _extreme("max", x, dim, keepdim, out)


def amin(
    x: Tensor, dim: Dims = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """The least value over `dim`, or NaN if there is one."""
    return _extreme("min", x, dim, keepdim, out)


def argmax(
    x: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """The index of `max`; without `dim`, into the flattened tensor."""
    return _extreme_index("max", x, dim, keepdim, out)


def argmin(
    x: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """The index of `min`; without `dim`, into the flattened tensor."""
    return _extreme_index("min", x, dim, keepdim, out)


def _within_row(op: str, x: Tensor, dim: int, k: int, least: int) -> int:
    k, length = _checks.integer(k, "k"), _checks.length(x, [dim])
    if not least <= k <= length:
        raise RuntimeError(f"{op}: k = {k} is out of range: expected {least} to {length}")
    return k


def _select(kind: str, x: Tensor, dim: int, keepdim: bool, out: Pair | None) -> Pair:
    dim = axis(x, dim)
    _checks.not_empty(kind, x, [dim])
    return SELECT(x, dim, keepdim, kind, 0, out=out)


def _extreme(kind: str, x: Tensor, dim: Dims, keepdim: bool, out: Tensor | None) -> Tensor:
    dims = axes(x, dim)
    every_dim = dim is None or (isinstance(dim, tuple | list) and not dim)
    _checks.not_empty(kind, x, dims, RuntimeError if every_dim else IndexError)
    return SELECT_VALUE(x, dims, keepdim, kind, out=out)


def _extreme_index(
    kind: str, x: Tensor, dim: int | None, keepdim: bool, out: Tensor | None
) -> Tensor:
    dims = axes(x, None) if dim is None else [axis(x, dim)]
    _checks.not_empty(f"arg{kind}", x, dims)
    return SELECT_INDEX(x, dims, keepdim, kind, out=out)


def _median_of_all(kind: str, x: Tensor, keepdim: bool, out: Tensor | None) -> Tensor:
    dims = axes(x, None)
    if x.numel() == 0 and x.is_floating_point():  # NaN, as the mean of nothing is.
        return FOLD(x, dims, keepdim, "mean", 0.0, False, out=out)
    _checks.not_empty(kind, x, dims)
    row = x.reshape([1] * (len(dims) - 1) + [-1]) if keepdim and x.dim() else x.reshape(-1)
    return SELECT_VALUE(row, [-1], keepdim and x.dim() > 0, kind, out=out)
