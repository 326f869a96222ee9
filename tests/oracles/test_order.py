"""Sorting and selection, against Python's `sorted`."""

import math
import struct
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles.definitions import INTEGERS, as_list, rank_key, seeded, stable_order, tied_rows

import refimpl


def assert_picks(result, row, indices):
    assert result.indices.dtype == np.int64
    assert result.indices.tolist() == indices
    assert result.values.dtype == row.dtype
    assert result.values.tobytes() == row[np.array(indices, int, ndmin=1)].tobytes()


@seeded
@given(tied_rows(), st.booleans(), st.data())
def test_sorts_are_stable_and_keep_bits(row, descending, data):
    order, k = stable_order(as_list(row), descending), data.draw(st.integers(0, len(row)))
    assert_picks(refimpl.sort(row, descending=descending), row, order)
    assert_picks(refimpl.topk(row, k, largest=descending), row, order[:k])
    assert refimpl.argsort(row, descending=descending).tolist() == order


@seeded
@given(tied_rows(), st.data())
def test_order_statistics(row, data):
    values, k = as_list(row), data.draw(st.integers(1, len(row)))
    order = stable_order(values)
    nans = [i for i, value in enumerate(values) if math.isnan(value)]
    middle = order[max(len(values) - len(nans) - 1, 0) // 2]
    assert_picks(refimpl.kthvalue(row, k), row, order[k - 1])
    assert_picks(refimpl.nanmedian(row, 0), row, middle)
    assert_picks(refimpl.median(row, 0), row, nans[0] if nans else middle)


@seeded
@given(tied_rows(), st.sampled_from([max, min]))
def test_extremes_are_the_first_nan_or_else_the_first_extreme(row, extreme):
    values, name = as_list(row), extreme.__name__
    nans = [i for i, value in enumerate(values) if math.isnan(value)]
    index = nans[0] if nans else values.index(extreme(values))
    assert_picks(getattr(refimpl, name)(row, 0), row, index)
    assert getattr(refimpl, f"arg{name}")(row) == index
    assert getattr(refimpl, f"a{name}")(row).tobytes() == row[index : index + 1].tobytes()


@seeded
@given(tied_rows())
def test_mode_is_the_last_of_the_least_most_frequent_value(row):
    keys = [rank_key(value) for value in as_list(row)]
    counts = Counter(keys)
    winner = min(counts, key=lambda key: (-counts[key], key))
    assert_picks(refimpl.mode(row), row, max(i for i, key in enumerate(keys) if key == winner))


def radix_key(value, dtype):
    if dtype in INTEGERS:
        return value - int(np.iinfo(dtype).min)
    if math.isnan(value):
        return 2**32 - 1
    (bits,) = struct.unpack("I", struct.pack("f", value or 0.0))
    return bits ^ (2**32 - 1 if value < 0 else 2**31)


@seeded
@given(tied_rows((*INTEGERS, np.dtype(np.float32))), st.booleans(), st.data())
def test_sort_by_key_looks_at_a_half_open_bit_range(keys, descending, data):
    bit = st.integers(0, 8 * keys.itemsize)
    begin, end = sorted([data.draw(bit), data.draw(bit)])
    digits = [radix_key(key, keys.dtype) % 2**end >> begin for key in as_list(keys)]
    result = refimpl.sort_by_key(
        keys, np.arange(len(keys)), descending=descending, begin_bit=begin, end_bit=end
    )
    assert result.values.tolist() == stable_order(digits, descending)
    assert result.keys.tobytes() == keys[result.values].tobytes()


def test_byte_order_and_strides_do_not_matter():
    x = np.array([[3, -1, 2], [0, 5, -4]], ">f4")[::-1, ::-2]
    assert refimpl.sort(x).values.tolist() == [[-4, 0], [2, 3]]


@pytest.mark.parametrize(
    ("values", "bits", "error"),
    [
        ([1], {}, RuntimeError),
        ([1, 2], {"end_bit": 9}, ValueError),
        ([1, 2], {"begin_bit": 3, "end_bit": 2}, ValueError),
    ],
)
def test_sort_by_key_refuses_bad_arguments(values, bits, error):
    with pytest.raises(error):
        refimpl.sort_by_key(np.array([2, 1], np.int8), values, **bits)
