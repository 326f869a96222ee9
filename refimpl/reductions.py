"""Reductions that do arithmetic. Each works in a wider dtype than its result and rounds once."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from refimpl import folds
from refimpl.dtypes import DEFAULT_FLOAT, as_array, is_integral, round_to, widen
from refimpl.out import deliver
from refimpl.slices import Dims, Slices, one_dim

Fold = Callable[[np.ndarray], np.ndarray]


def sum(
    x: ArrayLike,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The sum, after a cast to `dtype`. Without one, integers and bool become int64 and wrap."""
    result = _reduce(folds.total, _promoted(x, dtype), dim, keepdim)
    return deliver(result, out, casts=dtype is None)


def prod(
    x: ArrayLike,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The product, with the dtypes of `sum`."""
    result = _reduce(folds.product, _promoted(x, dtype), one_dim(dim), keepdim)
    return deliver(result, out, casts=dtype is None)


def mean(
    x: ArrayLike,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The mean, after a cast to `dtype`. Integers need one."""
    x = _floating("mean", x if dtype is None else _promoted(x, dtype))
    return deliver(_reduce(folds.mean, x, dim, keepdim), out, casts=dtype is None)


def var(
    x: ArrayLike,
    dim: Dims = None,
    *,
    correction: float | None = 1,
    keepdim: bool = False,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The sum of squared distances from the mean, over max(0, n - correction)."""
    x = _floating("var", x)
    result = _reduce(lambda rows: folds.variance(rows, correction), x, dim, keepdim)
    return deliver(result, out, casts=True)


def std(
    x: ArrayLike,
    dim: Dims = None,
    *,
    correction: float | None = 1,
    keepdim: bool = False,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The square root of `var`."""
    x = _floating("std", x)
    result = _reduce(lambda rows: np.sqrt(folds.variance(rows, correction)), x, dim, keepdim)
    return deliver(result, out, casts=True)


def norm(
    x: ArrayLike,
    p: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The vector norm sum(|x|^p)^(1/p), its limits at infinite p, or the count of nonzeros at 0."""
    x = _floating("norm", x)
    if (p < 0 or math.isinf(p)) and Slices(x.shape, dim).length == 0:
        raise RuntimeError(f"the norm with p = {p} of an empty slice is not defined")
    return deliver(_reduce(lambda rows: folds.norm(rows, p), x, dim, keepdim), out)


def logsumexp(
    x: ArrayLike, dim: Dims, keepdim: bool = False, *, out: np.ndarray | None = None
) -> np.ndarray:
    """log(sum(exp(x))). Integers become float32."""
    x = as_array(x)
    x = x.astype(DEFAULT_FLOAT) if is_integral(x.dtype) else x
    return deliver(_reduce(folds.logsumexp, x, dim, keepdim), out, casts=True)


@np.errstate(all="ignore")
def _promoted(x: ArrayLike, dtype: DTypeLike | None) -> np.ndarray:
    x = as_array(x)
    if dtype is None:
        return x.astype(np.int64) if is_integral(x.dtype) else x
    return as_array(x.astype(dtype))


def _floating(op: str, x: ArrayLike) -> np.ndarray:
    x = as_array(x)
    if is_integral(x.dtype):
        raise RuntimeError(f"{op} needs a floating-point or complex dtype, not {x.dtype}")
    return x


@np.errstate(all="ignore")
def _reduce(fold: Fold, x: np.ndarray, dims: Dims, keepdim: bool) -> np.ndarray:
    slices = Slices(x.shape, dims)
    rows = slices.rows(x)
    values = fold(rows.astype(np.int64, copy=False) if is_integral(x.dtype) else widen(rows))
    dtype = x.dtype if values.dtype.kind == "c" else x.real.dtype
    return slices.reduced(round_to(values, dtype), keepdim)
