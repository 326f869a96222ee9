"""Tells which calls these mutants may change, and shows their input as 2-D rows."""

import torch

from mutants.memory import HALVES, bits, padded
from mutants.right import as_tuple

FLOATS = (*HALVES, torch.float32, torch.float64)


def takes(call, *dtypes):
    """Whether the call is on one of `dtypes`, with elements, valid dims and k, and no cast."""
    x = call.x
    if x.dtype not in dtypes or x.ndim == 0 or x.numel() == 0 or call.args.get("dtype"):
        return False
    named = () if call.dim is None else as_tuple(call.dim)
    if not all(isinstance(dim, int) and -x.ndim <= dim < x.ndim for dim in named):
        return False
    return 0 < len(call.dims) == len(set(call.dims)) and 0 < call.args.get("k", 1) <= call.length


def _moved(call, x):
    return x.movedim(sorted(call.dims), list(range(-len(call.dims), 0)))


def rows_of(call):
    return _moved(call, call.x).reshape(call.batch, call.length)


def from_rows(call, rows):
    """Rows, in the shape of the input."""
    result = rows.new_empty(call.x.shape)
    moved = _moved(call, result)
    moved.copy_(rows.reshape(moved.shape))
    return result


def seeing(call, rows):
    """The results of a kernel that loads these rows in place of the input's."""
    return call.right(from_rows(call, rows))


def missing(call, lost, filler):
    """The results of a kernel that loads `filler` where the rows are `lost`, or None if nowhere."""
    if lost.any():
        return seeing(call, rows_of(call).masked_fill(lost, filler))


def top_k_without(call, lost):
    """The top k of a kernel for which the `lost` elements are no candidates."""
    if lost.any():
        keys = rows_of(call).masked_fill(lost, -torch.inf if call.largest else torch.inf)
        return call.by_key(from_rows(call, keys))


def top_k_of_candidates(call, width, count):
    """The top k of a kernel that keeps only the `count` greatest of each block of this `width`."""
    parts = blocks(rows_of(call), width, -torch.inf)
    lost = torch.ones_like(parts, dtype=torch.bool).scatter(2, parts.topk(count)[1], False)
    return top_k_without(call, lost.flatten(1)[:, : call.length])


def with_the_kth(call, shift):
    """Which elements share the k-th's bits above `shift`."""
    rows = rows_of(call)
    return bits(rows) >> shift == bits(call.right(rows, dim=1, sorted=True)[0][:, -1:]) >> shift


def places(call):
    return torch.arange(call.length)


def blocks(rows, width, filler):
    """The rows as (row, block, place in the block), with the last block filled up."""
    return padded(rows, width, filler).reshape(len(rows), -1, width)


def whole_blocks(flags, width):
    """Which places lie in a full, aligned block whose flags are all set."""
    return blocks(flags, width, False).all(2).repeat_interleave(width, 1)[:, : flags.shape[1]]


def inner_first(call):
    """The rows in the order of a kernel that swaps the dims before its own with those after it."""
    outer = call.x.shape[: call.dims[0]].numel()
    return rows_of(call).reshape(outer, -1, call.length).transpose(0, 1).flatten(0, 1)
