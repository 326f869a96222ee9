"""Reductions and the sparse product, against exact arithmetic and SciPy."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from oracles import definitions
from oracles.definitions import FLOATS, as_list, precisely, seeded, to_decimal

import refimpl

F16, BF16, F32, F64 = FLOATS
INF, NAN = math.inf, math.nan
EXACT = {
    "sum": lambda values: to_decimal(sum(map(Fraction, values))),
    "mean": lambda values: to_decimal(sum(map(Fraction, values)) / len(values)),
    "prod": lambda values: to_decimal(math.prod(map(Fraction, values))),
    "var": lambda values: to_decimal(definitions.variance(values, 1)),
    "std": lambda values: to_decimal(definitions.variance(values, 1)).sqrt(),
    "logsumexp": lambda values: definitions.logsumexp(list(map(Decimal, values))),
}
rows = st.builds(
    lambda values, offset, dtype: (np.array(values) + offset).astype(dtype),
    st.lists(st.floats(0.25, 2), min_size=2, max_size=12),
    st.sampled_from([0, 0, -8, 1000]),
    st.sampled_from(FLOATS),
)


def assert_nearest(result, exact):
    """No neighbour of `result` is nearer, but for a sliver. Without a wider dtype, nearly so."""
    if np.isinf(result):
        assert abs(exact) > 65504 and result.dtype != F64
        return
    error = abs(Decimal(float(result)) - exact)
    neighbour = np.nextafter(result, np.array(INF if exact > float(result) else -INF, result.dtype))
    slack = 1.05 if result.dtype != F64 or np.finfo(np.longdouble).nmant > 52 else 30
    assert float(error) <= slack * abs(float(neighbour) - float(result)) / 2


@pytest.mark.parametrize("op", EXACT)
@seeded
@given(rows)
def test_results_are_correctly_rounded(op, row):
    result = getattr(refimpl, op)(row, 0)
    assert result.dtype == row.dtype
    with precisely():
        assert_nearest(result, EXACT[op](as_list(row)))


@seeded
@given(rows, st.sampled_from([1, 2, 3, 0.5, -1, -2.5]))
def test_norms_are_correctly_rounded(row, p):
    with precisely():
        total = sum(abs(Decimal(value)) ** Decimal(p) for value in as_list(row))
        assert_nearest(refimpl.norm(row, p), total ** (1 / Decimal(p)))


@pytest.mark.parametrize(("dtype", "half_ulp"), [(F16, 2**-11), (BF16, 2**-8)], ids=str)
def test_halves_are_rounded_once(dtype, half_ulp):
    x = np.array([1024, 1024 * half_ulp, 2**-20], dtype)
    assert float(refimpl.sum(x)) == 1024 * (1 + 2 * half_ulp)


@pytest.mark.parametrize(
    ("op", "x", "args", "expected"),
    [
        ("prod", [2.0**100] * 2000 + [2.0**-100] * 2000 + [3], {}, 3),
        ("prod", [0, INF], {}, NAN),
        ("norm", [3 * 2.0**120, 4 * 2.0**120], {}, 5 * 2.0**120),
        ("norm", [2.0**-120, 0], {"p": 50}, 2.0**-120),
        ("norm", [INF, 1], {}, INF),
        ("norm", [INF, NAN], {}, NAN),
        ("norm", [0, 1], {"p": -2}, 0),
        ("norm", [0, NAN, 2], {"p": 0}, 2),
        ("logsumexp", [-INF, -INF], {}, -INF),
        ("logsumexp", [INF, INF, 0], {}, INF),
        ("logsumexp", [INF, NAN], {}, NAN),
        ("logsumexp", [0, -50], {}, math.exp(-50)),
        ("var", [0.1] * 7, {}, 0),
        ("var", [1, 2], {"correction": 5}, INF),
        ("var", [1, INF], {}, NAN),
    ],
)
def test_extremes(op, x, args, expected):
    result = getattr(refimpl, op)(np.array(x, F32), dim=0, **args)
    np.testing.assert_array_equal(result, np.float32(expected))


def test_integers_wrap_and_dtype_casts_first():
    assert refimpl.sum(np.array([2**63, 2**63 + 5], np.uint64)) == 5
    assert refimpl.prod(np.array([2**62 + 1, 4])) == 4
    assert refimpl.sum(np.array([100, 100], np.int8)) == 200
    assert refimpl.sum(np.array([100, 100]), dtype=np.int8) == -56
    assert refimpl.sum(np.array([0.6, 0.6]), dtype=np.int64) == 0
    assert refimpl.mean(np.array([1, 2]), dtype=BF16) == 1.5


@seeded
@given(st.integers(0, 6), st.integers(1, 300), st.integers(0, 3), st.integers(0, 2**32))
def test_sparse_product_agrees_with_scipy(height, columns, width, seed):
    rng = np.random.default_rng(seed)
    indptr = np.concatenate([[0], rng.integers(0, 5, height).cumsum()])
    indices = rng.choice([0, columns // 2, columns - 1], indptr[-1])
    data = rng.integers(-2, 3, indptr[-1]).astype(float)
    csr = scipy.sparse.csr_array((data, indices, indptr), (height, columns))
    dense = rng.choice([1, -2, 0.5, 7, NAN], (height, width))
    np.testing.assert_array_equal(refimpl.csr_t_matmul(csr, dense), csr.T @ dense, strict=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"indptr": np.array([0, 2])}, "indptr must have shape"),
        ({"indptr": np.array([1, 1, 2])}, "from 0 to 2"),
        ({"indptr": np.array([0, 3, 2])}, "never decrease"),
        ({"indices": np.array([0, 3])}, "out of range"),
        ({"indices": np.array([-1, 0])}, "out of range"),
        ({"indices": np.array([0.0, 1.0])}, "must be integers"),
        ({"data": np.ones(3)}, "equally long"),
        ({"data": np.ones(2, F32)}, "one float dtype"),
    ],
)
def test_malformed_csr_is_refused(change, message):
    csr = refimpl.Csr(np.array([0, 1, 2]), np.array([0, 2]), np.ones(2), (2, 3))
    with pytest.raises(RuntimeError, match=message):
        refimpl.csr_t_matmul(csr._replace(**change), np.ones((2, 4)))
