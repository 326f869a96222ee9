"""Keeps a wrong result from being timed. The conformance suites are the strict judge."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import refimpl

from .work import SOFT_OPS, Data, Work

Check = Callable[[Any], bool]

_ORDERING_OPS = ("sort", "topk", "kthvalue", "median", "mode", "max", "min", "argmax")
_RELATIVE_ERROR = 1e-4


def check_for(work: Work, data: Data) -> Check:
    """A test of what a contender returns. A sort that gives values must be stable."""
    if work.op in SOFT_OPS:
        return _soft_check(work, data)
    if work.op in _ORDERING_OPS:
        return _ordering_check(work, data.x)
    if data.csr is not None:
        expected = data.csr.double().t() @ data.x.double()
    else:
        expected = getattr(torch, work.op)(data.x.double(), dim=work.dim)
    return lambda result: _close(_tensor(result), expected)


def _tensor(array: Any) -> Tensor:
    return array if isinstance(array, Tensor) else torch.from_dlpack(array)


def _close(found: Tensor, expected: Tensor) -> bool:
    error = (found.to(expected) - expected).norm()
    return found.shape == expected.shape and bool(error <= _RELATIVE_ERROR * expected.norm())


def _soft_check(work: Work, data: Data) -> Check:
    """The first and last rows, against the oracle."""
    rows = sorted({0, work.shape[0] - 1})
    x = data.x[rows].double().cpu().numpy()
    expected = [getattr(refimpl, work.op)(x, **work.keywords)]
    if data.upstream is not None:
        upstream = data.upstream[rows].double().cpu().numpy()
        expected.append(getattr(refimpl, f"{work.op}_vjp")(x, upstream, **work.keywords))

    def check(result: Any) -> bool:
        pairs = zip(result if work.backward else [result], expected, strict=True)
        return all(_close(found[rows], torch.from_numpy(wanted)) for found, wanted in pairs)

    return check


def _ordering_check(work: Work, x: Tensor) -> Check:
    ordered, order = torch.sort(x, dim=work.dim, stable=True)
    expected = _selected(work, ordered)

    def check(result: Any) -> bool:
        values, indices = (None, result) if work.op == "argmax" else result
        indices = _tensor(indices).long().reshape(expected.shape)
        if not torch.equal(x.gather(work.dim, indices), expected):
            return False
        return values is None or (
            torch.equal(_tensor(values).reshape(expected.shape), expected)
            and (work.op != "sort" or torch.equal(indices, order))
        )

    return check


def _selected(work: Work, ordered: Tensor) -> Tensor:
    dim, length, k = work.dim, work.length, work.keywords.get("k", 0)
    if work.op == "sort":
        return ordered
    if work.op == "topk":
        return ordered.narrow(dim, length - k, k).flip(dim)
    if work.op == "mode":  # Of small whole numbers; argmax takes the first, and so the least.
        shape = list(ordered.shape)
        shape[dim] = int(ordered.max()) + 1
        counts = ordered.new_zeros(shape).scatter_add(dim, ordered.long(), torch.ones_like(ordered))
        return counts.argmax(dim, keepdim=True).to(ordered.dtype)
    positions = {"kthvalue": k - 1, "median": (length - 1) // 2, "min": 0}
    return ordered.narrow(dim, positions.get(work.op, length - 1), 1)
