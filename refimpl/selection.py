"""Ops that pick one element of each slice. The element keeps its bits."""

import operator
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from refimpl.dtypes import as_array, is_float, nan_keys, order_keys
from refimpl.out import OutPair, deliver, deliver_pair
from refimpl.slices import Dims, Slices, gather, means_all, one_dim
from refimpl.sorting import ValuesIndices, stable_order

# Given rows of order keys and which of them are NaN, returns one position in each row.
Chooser = Callable[[np.ndarray, np.ndarray], np.ndarray]
Out = np.ndarray | OutPair


def max(
    x: ArrayLike, dim: int | None = None, keepdim: bool = False, *, out: Out = None
) -> np.ndarray | ValuesIndices:
    """The first NaN, or else the first greatest element; with a `dim`, its index too."""
    return _pick_with_optional_index(_greatest, x, dim, keepdim, out)


def min(
    x: ArrayLike, dim: int | None = None, keepdim: bool = False, *, out: Out = None
) -> np.ndarray | ValuesIndices:
    """The first NaN, or else the first least element; with a `dim`, its index too."""
    return _pick_with_optional_index(_least, x, dim, keepdim, out)


def amax(
    x: ArrayLike, dim: Dims = None, keepdim: bool = False, *, out: np.ndarray | None = None
) -> np.ndarray:
    """The value of `max`, over any number of dims."""
    return deliver(_pick(_greatest, x, dim, keepdim).values, out)


def amin(
    x: ArrayLike, dim: Dims = None, keepdim: bool = False, *, out: np.ndarray | None = None
) -> np.ndarray:
    """The value of `min`, over any number of dims."""
    return deliver(_pick(_least, x, dim, keepdim).values, out)


def argmax(
    x: ArrayLike, dim: int | None = None, keepdim: bool = False, *, out: np.ndarray | None = None
) -> np.ndarray:
    """The index of `max`; without a `dim`, into the flattened array."""
    return deliver(_pick(_greatest, x, one_dim(dim), keepdim, IndexError).indices, out)


def argmin(
    x: ArrayLike, dim: int | None = None, keepdim: bool = False, *, out: np.ndarray | None = None
) -> np.ndarray:
    """The index of `min`; without a `dim`, into the flattened array."""
    return deliver(_pick(_least, x, one_dim(dim), keepdim, IndexError).indices, out)


def median(
    x: ArrayLike, dim: int | None = None, keepdim: bool = False, *, out: Out = None
) -> np.ndarray | ValuesIndices:
    """The first NaN, or else the lower middle element of the stable sort."""
    return _pick_with_optional_index(_middle, _nan_if_empty(x, dim), dim, keepdim, out)


def nanmedian(
    x: ArrayLike, dim: int | None = None, keepdim: bool = False, *, out: Out = None
) -> np.ndarray | ValuesIndices:
    """The `median` of what is not NaN, or the first NaN if there is nothing else."""
    return _pick_with_optional_index(_middle_number, _nan_if_empty(x, dim), dim, keepdim, out)


def kthvalue(
    x: ArrayLike, k: int, dim: int = -1, keepdim: bool = False, *, out: OutPair = None
) -> ValuesIndices:
    """Element `k`, counting from 1, of the stable sort."""

    def kth(keys: np.ndarray, nan: np.ndarray) -> np.ndarray:
        if not 1 <= operator.index(k) <= keys.shape[1]:
            raise RuntimeError(f"k = {k} is out of range: expected 1 to {keys.shape[1]}")
        return stable_order(keys)[:, k - 1]

    return ValuesIndices(*deliver_pair(*_pick(kth, x, operator.index(dim), keepdim), out))


def mode(
    x: ArrayLike, dim: int = -1, keepdim: bool = False, *, out: OutPair = None
) -> ValuesIndices:
    """The last occurrence of the least most frequent value. NaNs are one value, the greatest."""
    return ValuesIndices(*deliver_pair(*_pick(_commonest, x, operator.index(dim), keepdim), out))


def _greatest(keys: np.ndarray, nan: np.ndarray) -> np.ndarray:
    return keys.argmax(axis=1)


def _least(keys: np.ndarray, nan: np.ndarray) -> np.ndarray:
    return np.where(nan.any(axis=1), nan.argmax(axis=1), keys.argmin(axis=1))


def _middle(keys: np.ndarray, nan: np.ndarray) -> np.ndarray:
    return np.where(nan.any(axis=1), nan.argmax(axis=1), _middle_number(keys, nan))


def _middle_number(keys: np.ndarray, nan: np.ndarray) -> np.ndarray:
    numbers = (~nan).sum(axis=1, keepdims=True)
    return gather(stable_order(keys), np.maximum(numbers - 1, 0) // 2)[:, 0]


def _commonest(keys: np.ndarray, nan: np.ndarray) -> np.ndarray:
    order = stable_order(keys)
    ascending = gather(keys, order)
    position = np.arange(keys.shape[1])
    run_start = np.zeros_like(order)
    run_start[:, 1:] = position[1:] * (ascending[:, 1:] != ascending[:, :-1])
    equals_before = position - np.maximum.accumulate(run_start, axis=1)
    return gather(order, equals_before.argmax(axis=1, keepdims=True))[:, 0]


def _nan_if_empty(x: ArrayLike, dim: int | None) -> np.ndarray:
    """The median of a whole empty array is NaN, as it is of one NaN."""
    x = as_array(x)
    if dim is None and x.size == 0 and is_float(x.dtype):
        return np.full((1,) * x.ndim, np.nan, x.dtype)
    return x


def _pick(
    choose: Chooser,
    x: ArrayLike,
    dims: Dims,
    keepdim: bool,
    empty_array_error: type[Exception] = RuntimeError,
) -> ValuesIndices:
    x = as_array(x)
    slices = Slices(x.shape, dims)
    if slices.length == 0:
        error = empty_array_error if means_all(dims) else IndexError
        raise error(f"cannot pick an element from an empty slice: shape {x.shape}, dim {dims}")
    rows = slices.rows(x)
    keys = order_keys(rows)
    positions = choose(keys, nan_keys(keys, x.dtype)).astype(np.int64)
    values = gather(rows, positions[:, None])
    return ValuesIndices(slices.reduced(values, keepdim), slices.reduced(positions, keepdim))


def _pick_with_optional_index(
    choose: Chooser, x: ArrayLike, dim: int | None, keepdim: bool, out: Out
) -> np.ndarray | ValuesIndices:
    picked = _pick(choose, x, one_dim(dim), keepdim)
    if dim is None:
        return deliver(picked.values, out)  # type: ignore[arg-type]
    return ValuesIndices(*deliver_pair(*picked, out))  # type: ignore[arg-type]
