import ml_dtypes
import numpy as np
import pytest
from scipy.optimize import isotonic_regression
from tolerances.algorithms import PlainPooling
from tolerances.samples import (
    F16,
    F32,
    F64,
    FLOATS,
    accumulator,
    everyday,
    extreme,
    judge,
    judge_gradient,
    nonfinite,
    normal,
    verdict,
)

import refimpl
from tiebreak.tolerances import deviation

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_op = pytest.mark.parametrize("op", ["soft_sort", "soft_rank"])
each_kind = pytest.mark.parametrize("kind", ["l2", "kl"])
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def settings(kind="l2", strength=1.0):
    return {"regularization": kind, "regularization_strength": strength}


def near_kinks(op, kind, length, strength):
    """A row in which every pair of neighbours is on the point of pooling."""
    ranks = np.arange(1.0, length + 1)
    if op == "soft_sort":
        return ranks[None] / strength
    return (np.log(ranks) if kind == "kl" else ranks)[None] * strength


@each_op
@each_kind
@each_float
def test_plain_pooling_is_legal(op, kind, dtype):
    for length, strength in (2, 1.0), (9, 0.3), (9, 1e-6), (9, 1e3), (150, 0.02), (150, 7.0):
        kinks = near_kinks(op, kind, length, strength).astype(dtype)
        x = np.concatenate([everyday(length, dtype, rows=1), kinks])
        upstream, work, args = normal(x.shape, dtype), accumulator(dtype), settings(kind, strength)
        pooled = [PlainPooling(op, row, kind, strength) for row in x.astype(work)]
        values = [row.values() for row in pooled]
        gradient = [row.gradient(g) for row, g in zip(pooled, upstream.astype(work), strict=True)]
        assert verdict(judge(op, x, values, **args)) != "fail", args
        assert verdict(judge_gradient(op, x, upstream, gradient, **args)) != "fail", args


def test_levels_from_float64_prefix_sums_are_legal():
    x = np.sort(normal(3000, F64))[::-1] + 100
    a, b = x / 1e-4, np.arange(3000.0, 0, -1)
    blocks = isotonic_regression(a - b, increasing=False).blocks
    levels = np.diff(np.concatenate([[0], np.cumsum(a - b)])[blocks]) / np.diff(blocks)
    ranks = a - levels.repeat(np.diff(blocks))
    assert verdict(judge("soft_rank", x, ranks, **settings(strength=1e-4))) == "warn"


@each_op
@each_kind
@each_float
def test_the_oracle_does_not_even_warn(op, kind, dtype):
    x = np.concatenate([rows(12, dtype) for rows in (everyday, extreme, nonfinite)]).T
    upstream, args = normal(x.shape, dtype), {**settings(kind, 0.1), "dim": 0, "descending": True}
    gradient = getattr(refimpl, f"{op}_vjp")(x, upstream, **args)
    assert verdict(judge(op, x, getattr(refimpl, op)(x, **args), **args)) == "pass"
    assert verdict(judge_gradient(op, x, upstream, gradient, **args)) == "pass"


@each_op
@each_kind
@pytest.mark.parametrize("fault", ["no look back", "strength", "other kind", "zeros"])
def test_faults_fail_forward_and_backward(op, kind, fault):
    strength = 0.1 if op == "soft_rank" else 8.0
    x, upstream = normal(80), normal(80, seed=1)
    if fault == "other kind":
        wrong = PlainPooling(op, x, "kl" if kind == "l2" else "l2", strength)
    elif fault == "no look back":
        wrong = PlainPooling(op, x, kind, strength, rounds=1)
    else:
        wrong = PlainPooling(op, x, kind, strength * (1.5 if fault == "strength" else 1))
    scale, args = fault != "zeros", settings(kind, strength)
    assert verdict(judge(op, x, wrong.values() * scale, **args)) == "fail"
    gradient = wrong.gradient(upstream) * scale
    assert verdict(judge_gradient(op, x, upstream, gradient, **args)) == "fail"


@pytest.mark.parametrize(
    ("op", "x", "actual"),
    [("soft_rank", [20, 30, 40], [0, 2, 4]), ("soft_sort", [0.1, 0.2, 0.3], [0, 0.25, 0.3125])],
)
def test_cancellation_warns(op, x, actual):
    assert verdict(judge(op, np.array(x, F32), actual, **settings(strength=1e-6))) == "warn"


def test_ranks_that_overflow_in_half_fail():
    assert verdict(judge("soft_rank", np.zeros(362, F16), np.full(362, np.inf))) == "fail"


@each_op
def test_nonfinite_input_can_only_warn_and_only_in_its_own_row(op):
    x = np.array([[1, -np.inf, 3], [1, 2, 3]], F32)
    found = judge(op, x, np.full((2, 3), np.nan))
    assert (found.loose[0] == 0).all() and (found.bound[0] == np.inf).all()
    assert (found.tight > 1).all() and (found.loose[1] > 1).all()


def test_blocks_recovered_with_a_fixed_epsilon_fail():
    x, upstream, args = np.array([1, 2, 3], F64) * 1e-10, np.eye(3)[0], settings(strength=2e9)
    pooled = PlainPooling("soft_sort", x, "l2", 2e9)
    for epsilon, expected in (0, "pass"), (1e-9, "fail"):
        gradient = pooled.gradient(upstream, epsilon)
        assert verdict(judge_gradient("soft_sort", x, upstream, gradient, **args)) == expected


def test_a_nan_gradient_at_a_small_strength_fails():
    found = judge_gradient("soft_rank", [0, 1], [1, 2], [np.nan, 0], **settings("kl", 0.01))
    assert verdict(found) == "fail"


@pytest.mark.parametrize(
    ("op", "x", "gradient", "expected"),
    [
        ("soft_rank", [0, 1], [0, 0], "pass"),
        ("soft_rank", [0, 1], [-1, 1], "pass"),
        ("soft_rank", [0, 1], [-1, 0], "fail"),
        ("soft_rank", [0, 1.01], [-1, 1], "fail"),
        ("soft_sort", [0, 1], [1, 3], "pass"),
        ("soft_sort", [0, 1], [2, 2], "pass"),
        ("soft_sort", [0, 1], [1, 2], "fail"),
        ("soft_sort", [0, 0], [3, 1], "pass"),
        ("soft_sort", [0, 0], [3, 3], "fail"),
        ("soft_sort", [0, 0.5], [3, 1], "fail"),
    ],
)
def test_either_side_of_a_kink_or_tie_is_legal(op, x, gradient, expected):
    assert verdict(judge_gradient(op, x, [1, 3], gradient)) == expected


def test_a_masked_rows_rank_may_round_to_even():
    """It is 128.5, halfway between two bfloat16 numbers, and the oracle is one bit above that."""
    x = np.full(256, -np.inf, ml_dtypes.bfloat16)
    for rank, expected in ((128, 0), (129, 0), (127, 1)):
        found = deviation("soft_rank", (x,), settings("kl"), np.full_like(x, rank))
        assert (found.tight > 1).any() == expected
