"""Legal kernels written from nothing, with their own argument checks and their own `out=`."""

import math

import numpy as np
import torch

from mutants import legal

REAL = (
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
)


def require(x, dtypes):
    if x.dtype not in dtypes:
        raise TypeError(f"{x.dtype} is not supported")


def axes(x, dim):
    """The dims that `dim` names. A 0-d array accepts 0 and -1, and has none to give."""
    if dim is None or dim == ():
        return list(range(x.ndim))
    every = range(max(x.ndim, 1))
    named = [every[one] for one in (dim if isinstance(dim, tuple | list) else [dim])]
    if len(set(named)) < len(named):
        raise ValueError("a dim is repeated")
    return sorted(named) if x.ndim else []


def as_rows(x, dim, keepdim):
    """A matrix with one row for each result, and the shape of the results."""
    reduced = axes(x, dim)
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    shape = [x.shape[axis] if axis in kept else 1 for axis in range(x.ndim)]
    moved = x.permute(kept + reduced) if torch.is_tensor(x) else x.transpose(kept + reduced)
    rows = moved.reshape(math.prod(shape), math.prod(x.shape[axis] for axis in reduced))
    return rows, shape if keepdim else [x.shape[axis] for axis in kept]


def finish(results, outs):
    for result, out in zip(results, outs, strict=True):
        if (out.dtype, out.device) != (result.dtype, result.device):
            raise TypeError(f"out must be {result.dtype} on {result.device}")
        if torch.is_grad_enabled() and (out.requires_grad or result.requires_grad):
            raise RuntimeError("out= does not support autograd")
    for result, out in zip(results, outs, strict=True):
        if out.shape != result.shape:
            out.resize_(result.shape)
        out.copy_(result)
    return tuple(outs)


def stable_order(x, dim, descending):
    """Two stable passes: by value with NaN as zero, then by whether it is NaN."""
    x = x.detach()
    nan = x.isnan()
    order = x.masked_fill(nan, 0).argsort(dim=dim, descending=descending, stable=True)
    if not nan.any():
        return order
    again = nan.gather(dim, order).byte().argsort(dim=dim, descending=descending, stable=True)
    return order.gather(dim, again)


@legal("sort", plain=True)
def two_pass_sort(x, dim=-1, descending=False, *, stable=False, out=None):
    require(x, REAL)
    if stable or x.ndim == 0:
        order = stable_order(x, dim, descending)
    else:
        order = stable_order(x, dim, not descending).flip(dim)
    results = x.gather(dim, order), order
    return results if out is None else finish(results, out)


@legal("topk", plain=True)
def topk_from_the_far_end(x, k, dim=-1, largest=True, sorted=True, *, out=None):
    require(x, REAL)
    line = torch.atleast_1d(x)
    if not 0 <= k <= line.shape[dim]:
        raise ValueError("k is out of range")
    order = stable_order(line, dim, not largest).flip(dim).narrow(dim, 0, k).clone()
    if not sorted:
        order = order.sort(dim).values
    results = line.gather(dim, order), order
    if x.ndim == 0 and k:
        results = tuple(result.reshape(()) for result in results)
    return results if out is None else finish(results, out)


@legal("sum", plain=True)
def folding_sum(x, dim=None, keepdim=False, *, dtype=None, out=None):
    require(x, (*REAL, torch.bool))
    dtype = dtype or (x.dtype if x.is_floating_point() else torch.int64)
    narrowest = torch.float32 if dtype.is_floating_point or dtype.is_complex else torch.int64
    rows, shape = as_rows(x.to(dtype).to(torch.promote_types(dtype, narrowest)), dim, keepdim)
    while rows.shape[1] > 1:
        rows = torch.nn.functional.pad(rows, (0, rows.shape[1] % 2))
        rows = torch.add(*rows.tensor_split(2, 1))
    total = rows.sum(1).to(dtype).reshape(shape)
    return total if out is None else finish([total], [out])[0]


@legal("var", plain=True)
def two_pass_var(x, dim=None, *, correction=1, keepdim=False, out=None):
    require(x, REAL[:4])
    rows, shape = as_rows(x.double(), dim, keepdim)
    squares = (rows - rows.mean(1, keepdim=True)).square().sum(1)
    result = (squares / max(rows.shape[1] - correction, 0)).to(x.dtype).reshape(shape)
    return result if out is None else finish([result], [out])[0]


def finish_array(result, out):
    if out is None:
        return result
    if out.dtype != result.dtype:
        raise TypeError(f"out must be {result.dtype}")
    if out.shape != result.shape:
        if out.size:
            raise ValueError(f"out must have the shape {result.shape}")
        out.resize(result.shape, refcheck=False)
    out[...] = result
    return out


@legal("argmin", plain=True, arrays="numpy")
def argmin_by_masks(x, dim=None, keepdim=False, *, out=None):
    require(x, (np.float16, np.float32, np.float64, np.uint8, np.int16, np.int32, np.int64))
    rows, shape = as_rows(x, dim, keepdim)
    if rows.shape[1] == 0:
        raise ValueError("an empty row has no least element")
    wins = (rows == rows.min(1, keepdims=True)) | (rows != rows)
    first = np.where(wins, np.arange(rows.shape[1]), rows.shape[1]).min(1)
    return finish_array(first.astype(np.int64).reshape(shape), out)


@legal("logsumexp", plain=True, arrays="numpy")
def shifted_logsumexp(x, dim, keepdim=False, *, out=None):
    require(x, (np.float16, np.float32, np.float64))
    rows, shape = as_rows(x.astype(np.promote_types(x.dtype, np.float32)), dim, keepdim)
    with np.errstate(all="ignore"):
        top = rows.max(1, keepdims=True, initial=-np.inf)
        top[~np.isfinite(top)] = 0
        result = top[:, 0] + np.log(np.exp(rows - top).sum(1))
        return finish_array(result.astype(x.dtype).reshape(shape), out)
