"""Turns an op along some dims of an array into an op on each row of a matrix, and back."""

import math
import operator
from collections.abc import Sequence

import numpy as np

Dims = int | Sequence[int] | None


def wrap_dim(dim: int, ndim: int) -> int:
    """`dim` counted from the front. A 0-d array accepts the dims of a 1-D one."""
    rank = max(ndim, 1)
    if not -rank <= operator.index(dim) < rank:
        raise IndexError(f"dim {dim} is out of range: expected {-rank} to {rank - 1}")
    return operator.index(dim) % rank


def means_all(dims: Dims) -> bool:
    """Whether `dims` names no dim, which asks for all of them."""
    return dims is None or (isinstance(dims, Sequence) and not dims)


def one_dim(dim: int | None) -> int | None:
    """Refuses a tuple where an op takes a single dim."""
    return None if dim is None else operator.index(dim)


class Slices:
    """The slices of an array of `shape` along `dims`: `count` of them, of `length` elements."""

    def __init__(self, shape: tuple[int, ...], dims: Dims) -> None:
        ndim = len(shape)
        if dims is None or means_all(dims):
            inner = list(range(ndim))
        else:
            listed = dims if isinstance(dims, Sequence) else [dims]
            inner = sorted(wrap_dim(dim, ndim) for dim in listed)
            if len(set(inner)) < len(inner):
                raise RuntimeError(f"dim {dims} names a dim more than once")
        self._shape = shape
        self._inner = inner if ndim else []
        self._outer = [dim for dim in range(ndim) if dim not in inner]
        self.count = math.prod(shape[dim] for dim in self._outer)
        self.length = math.prod(shape[dim] for dim in self._inner)

    def rows(self, x: np.ndarray, length: int | None = None) -> np.ndarray:
        """A contiguous matrix with one slice of `x` in each row. It may share memory with `x`."""
        moved = np.ascontiguousarray(x.transpose(self._outer + self._inner))
        return moved.reshape(self.count, self.length if length is None else length)

    def restore(self, rows: np.ndarray) -> np.ndarray:
        """The inverse of `rows`. Along a single dim, the rows may have a new length."""
        axes = self._outer + self._inner
        shape = [self._shape[dim] for dim in axes]
        if len(self._inner) == 1:
            shape[-1] = rows.shape[1]
        inverse = sorted(range(len(axes)), key=axes.__getitem__)
        return np.asarray(rows.reshape(shape).transpose(inverse), order="C")

    def reduced(self, values: np.ndarray, keepdim: bool) -> np.ndarray:
        """One value for each slice, in the shape of a reduction's result."""
        if keepdim:
            return values.reshape([1 if d in self._inner else n for d, n in enumerate(self._shape)])
        return values.reshape([self._shape[dim] for dim in self._outer])


def gather(rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The elements at each row's `positions`, bit for bit."""
    return rows[np.arange(len(rows))[:, None], positions]


def scatter(values: np.ndarray, positions: np.ndarray, length: int) -> np.ndarray:
    """Rows of zeros with `values` at each row's `positions`, which do not repeat."""
    rows = np.zeros((len(values), length), values.dtype)
    rows[np.arange(len(rows))[:, None], positions] = values
    return rows
