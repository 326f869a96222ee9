"""Sorting. Every sort is stable, NaN is the greatest value, and values keep their bits."""

import operator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from refimpl.dtypes import as_array, order_keys
from refimpl.out import OutPair, deliver, deliver_pair
from refimpl.slices import Slices, gather


class ValuesIndices(NamedTuple):
    values: np.ndarray
    indices: np.ndarray


class KeysValues(NamedTuple):
    keys: np.ndarray
    values: np.ndarray


def stable_order(keys: np.ndarray, descending: bool = False) -> np.ndarray:
    """The positions along the last axis, sorted by unsigned key and then by position."""
    if descending:
        keys = ~keys
    if keys.itemsize == 4 and 64 < keys.shape[-1] <= 2**32:
        # No two (key, position) pairs are equal, so NumPy's much faster unstable sort will do.
        pairs = keys.astype(np.uint64) << 32 | np.arange(keys.shape[-1], dtype=np.uint64)
        return (np.sort(pairs) & 0xFFFFFFFF).view(np.int64)
    return np.argsort(keys, kind="stable").astype(np.int64, copy=False)


def sort(
    x: ArrayLike,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool = False,
    out: OutPair = None,
) -> ValuesIndices:
    """The sorted values and where each came from. Ties keep their order whatever `stable` says."""
    x = as_array(x)
    return _leading(x, Slices(x.shape, operator.index(dim)), None, descending, out)


def argsort(
    x: ArrayLike,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool = False,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The indices of `sort`."""
    return deliver(sort(x, dim, descending, stable=stable).indices, out)


def msort(x: ArrayLike, *, out: np.ndarray | None = None) -> np.ndarray:
    """The values of `sort` along the first dim."""
    return deliver(sort(x, 0).values, out)


def topk(
    x: ArrayLike,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: OutPair = None,
) -> ValuesIndices:
    """The first `k` elements of the stable sort, in order whatever `sorted` says."""
    x = as_array(x)
    slices = Slices(x.shape, operator.index(dim))
    if not 0 <= operator.index(k) <= slices.length:
        raise RuntimeError(f"k = {k} is out of range: expected 0 to {slices.length}")
    return _leading(x, slices, k if x.ndim else 1, largest, out)


def _leading(
    x: np.ndarray, slices: Slices, count: int | None, descending: bool, out: OutPair
) -> ValuesIndices:
    rows = slices.rows(x)
    order = stable_order(order_keys(rows), descending)[:, :count]
    values, indices = slices.restore(gather(rows, order)), slices.restore(order)
    return ValuesIndices(*deliver_pair(values, indices, out))


def sort_by_key(
    keys: ArrayLike,
    values: ArrayLike,
    *,
    descending: bool = False,
    begin_bit: int = 0,
    end_bit: int | None = None,
) -> KeysValues:
    """Sorts pairs stably on bits [begin_bit, end_bit) of each key's `order_keys` image."""
    keys, values = as_array(keys), as_array(values)
    if keys.ndim != 1 or values.shape != keys.shape:
        raise RuntimeError(
            f"keys and values must be 1-D and equally long, not {keys.shape} and {values.shape}"
        )
    width = 8 * keys.itemsize
    begin, end = operator.index(begin_bit), operator.index(width if end_bit is None else end_bit)
    if not 0 <= begin <= end <= width:
        raise ValueError(f"expected 0 <= begin_bit <= end_bit <= {width}, not {begin} and {end}")
    order = stable_order(order_keys(keys) & (2**end - 2**begin), descending)
    return KeysValues(keys[order], values[order])
