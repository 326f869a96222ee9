"""Kernels as their authors write them: with fewer results, arguments, dtypes or gradients."""

import numpy as np
import torch

import refimpl
from mutants import legal
from mutants.right import compute, each, to_numpy, to_torch


@legal("sort", plain=True)
def values_without_indices(x, dim=-1, descending=False, stable=False):
    return compute("sort", x, dim=dim, descending=descending, stable=stable)[0]


@legal("topk", plain=True)
def float32_only_and_no_out(x, k, dim=-1, largest=True, sorted=True):
    if x.dtype != torch.float32:
        raise TypeError("expected float32")
    return torch.topk(x, k, dim, largest)


@legal("sort", plain=True)
def refuses_to_be_stable(x, dim=-1, descending=False, stable=False):
    if stable:
        raise NotImplementedError("this device has no stable sort")
    return compute("sort", x, dim=dim, descending=descending)


@legal("kthvalue", plain=True)
def composed_of_sort_and_narrow(x, k, dim=-1, keepdim=False):
    if not 1 <= k <= (x.shape[dim] if x.ndim else 1):
        raise ValueError("k is out of range")
    results = compute("sort", x, dim=dim)
    if x.ndim == 0:
        return results
    return each(lambda r: r.narrow(dim, k - 1, 1) if keepdim else r.select(dim, k - 1), results)


@legal("logsumexp", plain=True)
def composed_in_float64_with_autograd(x, dim, keepdim=False):
    dtype = x.dtype if x.is_floating_point() else torch.float32
    wide = x.double()
    peak = wide.detach().amax(dim, keepdim=True) if x.numel() else wide.new_zeros(())
    peak = peak.nan_to_num(0, 0, 0)
    result = (wide - peak).exp().sum(dim, keepdim=True).log() + peak
    return (result if keepdim else result.squeeze(dim)).to(dtype)


@legal("min", plain=True)
def detaches_and_goes_through_numpy(x, dim=None, keepdim=False):
    if x.is_quantized:
        raise TypeError("quantized tensors are not supported")
    return each(to_torch, refimpl.min(to_numpy(x), dim, keepdim))


@legal("argmax", plain=True, arrays="numpy")
def numpy_arrays_and_scalars(x, dim=None, keepdim=False):
    if x.dtype.kind not in "biuf":
        raise TypeError(f"{x.dtype} is not supported")
    return np.argmax(x, dim, keepdims=keepdim)


@legal("sort_by_key", plain=True, arrays="numpy")
def whole_integer_keys_only(keys, values, descending=False):
    if keys.dtype.kind not in "iu":
        raise TypeError("keys must be integers")
    order = np.argsort(~keys if descending else keys, kind="stable")
    return keys[order], values[order]
