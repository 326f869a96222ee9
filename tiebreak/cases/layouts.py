"""Layouts: where an array's elements lie in the larger buffer that holds it."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tiebreak.dtypes import Array

GUARD = 64  # Cells around a view; a multiple of every vector width, so it keeps alignment.


@dataclass(frozen=True)
class _Layout:
    order: str = "rows"  # Which axes lie innermost; see _memory_order.
    step: int = 1  # Between neighbours on the innermost axis.
    padding: int = 0  # After each run of the innermost axis.
    outer_step: int = 1  # Between slices of the outermost axis.
    offset: int = GUARD
    flip: int | None = None  # An axis with a negative stride.
    repeat: int | None = None  # An axis with stride 0.


_LAYOUTS = {
    "contiguous": _Layout(offset=0),
    "offset": _Layout(),
    "misaligned": _Layout(offset=GUARD + 1),
    "step2": _Layout(step=2, offset=0),
    "column": _Layout(step=3, offset=GUARD + 1),
    "padded": _Layout(padding=3),
    "skip-rows": _Layout(outer_step=2),
    "transposed": _Layout(order="last-two", offset=0),
    "fortran": _Layout(order="columns", offset=0),
    "batch-swapped": _Layout(order="first-two", offset=0),
    "channels-last": _Layout(order="second-last", offset=0),
    "fortran-step2": _Layout(order="columns", step=2, padding=1, offset=GUARD + 3),
    "reversed": _Layout(flip=-1),
    "reversed-first": _Layout(flip=0),
    "broadcast": _Layout(repeat=0),
    "broadcast-last": _Layout(repeat=-1),
}

INPUTS = tuple(_LAYOUTS)
FORWARD = tuple(name for name, layout in _LAYOUTS.items() if layout.flip is None)
BROADCAST = tuple(name for name, layout in _LAYOUTS.items() if layout.repeat is not None)
OUTS = tuple(name for name in INPUTS if name not in BROADCAST)

# Outs that differ from a right-shaped view of their own by more than strides.
ODD_OUTS = (
    "empty",
    "larger",
    "smaller",
    "reshaped",
    "wrong-dtype",
    "wider",
    "other-device",
    "expanded",
    "input",
    "overlap",
    "requires-grad",
)
ALL_OUTS = OUTS + ODD_OUTS


@dataclass(frozen=True)
class View:
    """A strided view of a flat buffer. Strides and offset count elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    cells: int  # The size of the buffer.

    def of(self, buffer: Array) -> Array:
        size = buffer.itemsize
        strides = tuple(stride * size for stride in self.strides)
        return np.ndarray(self.shape, buffer.dtype, buffer, self.offset * size, strides)


def _memory_order(order: str, rank: int) -> list[int]:
    """The axes from outermost to innermost."""
    axes = list(range(rank))
    if rank < 2 or order == "rows":
        return axes
    return {
        "columns": axes[::-1],
        "last-two": [*axes[:-2], axes[-1], axes[-2]],
        "first-two": [1, 0, *axes[2:]],
        "second-last": [0, *axes[2:], 1],
    }[order]


@lru_cache(maxsize=1024)
def lay_out(name: str, shape: tuple[int, ...]) -> View:
    """The view that a layout gives a shape.

    The buffer also has room for as many contiguous cells, so that a kernel which ignores the
    strides is caught and does not corrupt the heap.
    """
    layout, rank = _LAYOUTS[name], len(shape)
    strides = [0] * rank
    stride = layout.step
    for depth, axis in enumerate(reversed(_memory_order(layout.order, rank))):
        if layout.repeat is not None and axis == layout.repeat % rank:
            continue
        strides[axis] = stride * (layout.outer_step if depth == rank - 1 else 1)
        stride = strides[axis] * max(shape[axis], 1) + (layout.padding if depth == 0 else 0)
    offset = layout.offset
    if layout.flip is not None and rank:
        offset += strides[layout.flip] * max(shape[layout.flip] - 1, 0)
        strides[layout.flip] *= -1
    return View(shape, tuple(strides), offset, offset + max(stride, math.prod(shape)) + GUARD)


def own_allocation(shape: tuple[int, ...]) -> View:
    """A view that fills its buffer, for an `out` that the kernel may resize."""
    return View(shape, lay_out("contiguous", shape).strides, 0, math.prod(shape))
