"""Whether strided tensors share memory, decided exactly by NumPy's solver. Nothing is read."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from torch import Tensor

# The exact problem is NP-complete. Past this much work, tensors are taken to overlap.
_MAX_WORK = 1_000_000


class Cells(NamedTuple):
    """Where a tensor's elements are. `address` and `width` count bytes, `strides` elements."""

    address: int
    width: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, tensor: Tensor) -> "Cells":
        return cls(tensor.data_ptr(), tensor.element_size(), tensor.shape, tensor.stride())

    def end(self) -> int:
        last = sum([(size - 1) * step for size, step in zip(self.shape, self.strides, strict=True)])
        return self.address + (last + 1) * self.width


def overlap(a: Cells, b: Cells) -> bool:
    if 0 in a.shape or 0 in b.shape or a.end() <= b.address or b.end() <= a.address:
        return False
    try:
        return np.shares_memory(_as_array(a), _as_array(b), _MAX_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def overlaps_itself(tensor: Tensor) -> bool:
    if tensor.is_contiguous():
        return False
    dims = [
        (step, size) for step, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1
    ]
    dims.sort()
    reach = 0
    for d, (step, size) in enumerate(dims):
        # Two positions in one cell differ in some last dim d; shift one of them to 0 along it.
        if step <= reach:
            strides, shape = tuple(s for s, _ in dims[:d]), tuple(n for _, n in dims[:d])
            first = Cells(1, 1, shape, strides)
            if overlap(first, Cells(1 + step, 1, (*shape, size - 1), (*strides, step))):
                return True
        reach += step * (size - 1)
    return False


def _as_array(cells: Cells) -> np.ndarray:
    interface = {
        "version": 3,
        "data": (cells.address, True),
        "typestr": f"|V{cells.width}",
        "shape": tuple(cells.shape),
        "strides": tuple(step * cells.width for step in cells.strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
