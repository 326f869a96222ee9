"""Pointer arithmetic on tensors, which never leaves their storage."""

import torch

HALVES = (torch.float16, torch.bfloat16)
_SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def bits(x):
    """The same memory as signed integers, which every PyTorch op can move unchanged."""
    if x.is_quantized:
        raise NotImplementedError("PyTorch crashes on a view of its bits")
    return x.view(_SIGNED[x.element_size()])


def storage(x):
    """Every cell of the allocation that `x` is a view of."""
    return x.as_strided((x.untyped_storage().nbytes() // x.element_size(),), (1,), 0)


def packed_strides(shape):
    return torch.empty(shape, device="meta").stride()


def addresses(x, strides=None, shift=0):
    """Where in its storage each element would lie, given other strides or another start."""
    cells = torch.tensor(x.storage_offset() + shift)
    for size, stride in zip(x.shape, strides or x.stride(), strict=True):
        cells = cells[..., None] + stride * torch.arange(size)
    return cells.clamp(0, len(storage(x)) - 1)


def misread(x, strides=None, shift=0):
    """What a kernel loads that has the wrong strides or start for `x`."""
    return bits(storage(x))[addresses(x, strides, shift)].view(x.dtype)


def miswrite(out, result, strides=None, shift=0):
    """Stores `result` as a kernel does that has the wrong strides or start for `out`."""
    bits(storage(out))[addresses(out, strides, shift)] = bits(result)


def with_stride(x, dim, stride):
    strides = list(x.stride())
    strides[dim] = stride
    return strides


def gather(x, dim, indices):
    return bits(x).gather(dim, indices).view(x.dtype)


def flip(x, dim):
    return bits(x).flip(dim).view(x.dtype)


def padded(rows, multiple, filler):
    """The rows, filled up to a multiple of a vector's or a block's width."""
    filling = rows.new_full((len(rows), -rows.shape[1] % multiple), filler)
    return torch.cat((rows, filling), 1)


def is_integer(x):
    return not (x.is_floating_point() or x.is_complex() or x.is_quantized or x.dtype == torch.bool)
