"""A Triton `sum`, as a backend. It needs no Tiebreak import:

tiebreak run --backend examples/triton_kernel.py --device cuda
"""

import math

import torch
import triton
import triton.language as tl

DTYPES = ["float32", "float16"]


# Tiebreak tries many sizes and alignments, and Triton would compile again for each kind.
@triton.jit(do_not_specialize=["x", "length", "row_stride", "stride"])
def _row_sums(x, sums, length, row_stride, stride, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, length, BLOCK):
        columns = start + tl.arange(0, BLOCK).to(tl.int64)
        part = tl.load(x + row * row_stride + columns * stride, mask=columns < length, other=0)
        total += part.to(tl.float32)
    tl.store(sums + row, tl.sum(total))


def sum(
    x: torch.Tensor, dim: int | tuple[int, ...] | None = None, keepdim: bool = False
) -> torch.Tensor:
    dims = (dim,) if isinstance(dim, int) else tuple(dim or range(x.ndim))
    moved = x.movedim(dims, tuple(range(-len(dims), 0)))
    batch = moved.shape[: max(x.ndim - len(dims), 0)]
    rows = moved.reshape(math.prod(batch), math.prod(moved.shape[len(batch) :]))
    sums = x.new_empty(batch)
    # Triton launches on the current device, which need not be the input's.
    with torch.cuda.device(x.device):
        _row_sums[(len(rows),)](rows, sums, rows.shape[1], *rows.stride(), BLOCK=1024)
    if keepdim:
        reduced = {d % max(x.ndim, 1) for d in dims}
        return sums.reshape([1 if d in reduced else size for d, size in enumerate(x.shape)])
    return sums
