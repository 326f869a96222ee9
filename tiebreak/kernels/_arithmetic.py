"""Reductions that compute. 16-bit floats accumulate in at least 32 bits, and integers wrap."""

import math

import torch
from torch import Tensor

from . import _checks, _out
from ._checks import FLOATS, HALVES, Dims, axes
from ._modes import autocast_widens
from ._operators import FOLD

# The ops that torch's autocast runs in float32, by device type.
_AUTOCAST = {"cpu": ("prod",), "cuda": ("sum", "prod", "norm", "logsumexp")}


def sum(
    x: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The sum over `dim`, of x cast to `dtype`. By default, integers and bool give int64."""
    return _fold_as(dtype, "sum", x, axes(x, dim), keepdim, out)


def prod(
    x: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The product along `dim`, of x cast to `dtype`. By default, integers and bool give int64."""
    dims = axes(x, None) if dim is None else [_checks.axis(x, dim)]
    return _fold_as(dtype, "prod", x, dims, keepdim, out)


def mean(
    x: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The mean over `dim`, of x cast to `dtype`, which must be a float."""
    dims = axes(x, dim)
    _checks.float_dtype("mean", x.dtype if dtype is None else dtype)
    return _fold_as(dtype, "mean", x, dims, keepdim, out)


def var(
    x: Tensor,
    dim: Dims = None,
    *,
    correction: float | None = 1,
    keepdim: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The squared deviations from the mean over `dim`, summed, over max(0, n - correction)."""
    return _spread("var", x, dim, correction, keepdim, out)


def std(
    x: Tensor,
    dim: Dims = None,
    *,
    correction: float | None = 1,
    keepdim: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The square root of `var`."""
    return _spread("std", x, dim, correction, keepdim, out)


def norm(
    x: Tensor, p: float = 2, dim: Dims = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """The vector `p`-norm over `dim`, for any real or infinite `p`."""
    dims, p = axes(x, dim), _checks.number(p, "p")
    _checks.float_dtype("norm", x.dtype)
    if p != p:
        raise ValueError("norm: p must not be NaN")
    if p < 0 or p == math.inf:
        _checks.not_empty(f"the {p}-norm", x, dims, RuntimeError)
    return _fold("norm", x, dims, keepdim, out, p)


def logsumexp(x: Tensor, dim: Dims, keepdim: bool = False, *, out: Tensor | None = None) -> Tensor:
    """log(sum(exp(x))) over `dim`, without overflow. Integers give the default float dtype."""
    dims = axes(x, dim)
    if _checks.real_dtype(x.dtype) not in FLOATS:
        x = x.to(torch.get_default_dtype())
    return _fold("logsumexp", x, dims, keepdim, out)


def _spread(
    kind: str, x: Tensor, dim: Dims, correction: float | None, keepdim: bool, out: Tensor | None
) -> Tensor:
    dims = axes(x, dim)
    _checks.float_dtype(kind, x.dtype)
    correction = 1.0 if correction is None else _checks.number(correction, "correction")
    return _fold(kind, x, dims, keepdim, out, correction)


def _fold(
    kind: str, x: Tensor, dims: list[int], keepdim: bool, out: Tensor | None, parameter: float = 0.0
) -> Tensor:
    widen = out is None and autocast_widens(x) and kind in _AUTOCAST.get(x.device.type, ())
    return FOLD(x, dims, keepdim, kind, parameter, widen, out=out)


def _fold_as(
    dtype: torch.dtype | None,
    kind: str,
    x: Tensor,
    dims: list[int],
    keepdim: bool,
    out: Tensor | None,
) -> Tensor:
    source = _checks.real_dtype(x.dtype)
    if dtype is None:
        return _fold(kind, x, dims, keepdim, out)
    widen = source in HALVES and dtype == torch.float32
    # The kernels make these two exact casts as they read.
    if not widen and not (source not in FLOATS and dtype == torch.int64):
        x = x.to(_checks.real_dtype(dtype))
    if dtype in FLOATS or dtype == torch.int64:
        return FOLD(x, dims, keepdim, kind, 0.0, widen, out=out)
    # Wrapping in 64 bits and then narrowing is wrapping in the narrow dtype.
    return _out.deliver(FOLD(x, dims, keepdim, kind, 0.0, False).to(dtype), out)
