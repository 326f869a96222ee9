"""The values and first gradients of soft_sort and soft_rank, against the oracle."""

import math
from itertools import product

import numpy as np
import pytest
import torch

import refimpl
from tiebreak import kernels

INF, NAN = math.inf, math.nan

each_variant = pytest.mark.parametrize(
    ("op", "regularization"), list(product(["soft_sort", "soft_rank"], ["l2", "kl"]))
)
each_regularization = pytest.mark.parametrize("regularization", ["l2", "kl"])


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=shape))


def with_outlier(x, value):
    return x.index_fill(-1, torch.tensor([x.shape[-1] // 3]), value)


RECIPES = {
    "normal": lambda x, limits: x,
    "offset": lambda x, limits: x + 1e5,
    "ties": lambda x, limits: (3 * x).round(),
    "half-zeros": lambda x, limits: x.relu(),
    "equal": lambda x, limits: torch.full_like(x, 0.1),
    "sorted": lambda x, limits: x.sort().values,
    "high-outlier": lambda x, limits: with_outlier(x, 1e13),
    "low-outlier": lambda x, limits: with_outlier(x, -1e13),
    "masked-by-lowest": lambda x, limits: x.masked_fill(x < -0.5, limits.min),
    "infinities": lambda x, limits: x.masked_fill(x < -0.5, -INF).masked_fill(x > 1.5, INF),
    "every-magnitude": lambda x, limits: x * (80 * (1e3 * x).sin()).exp(),
    "huge": lambda x, limits: x.tanh() * limits.max,
    "tiny": lambda x, limits: x * limits.tiny,
}


def make(recipe, shape, dtype, device):
    return RECIPES[recipe](normal(*shape), torch.finfo(dtype)).to(device, dtype)


def wide(tensor):
    return tensor.detach().cpu().double().numpy()


def roundoffs(actual, expected, floor=0.0):
    """The worst error along the last dim, in roundoffs of that row's largest finite result."""
    limits, actual = torch.finfo(actual.dtype), wide(actual)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    actual, expected = np.where(finite, actual, 0), np.where(finite, expected, 0)
    scale = np.maximum(abs(expected).max(-1), max(floor, limits.tiny))
    return (abs(actual - expected).max(-1) / scale).max() / (limits.eps / 2)


def value_error(op, x, *args, **keywords):
    expected = getattr(refimpl, op)(wide(x), *args, **keywords)
    return roundoffs(getattr(kernels, op)(x, *args, **keywords), expected)


def gradient(op, x, upstream, *args, **keywords):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(getattr(kernels, op)(x, *args, **keywords), x, upstream)[0]


def gradient_error(op, x, regularization, strength, **keywords):
    upstream = normal(*x.shape, seed=1).to(x)
    args = (regularization, strength)
    expected = getattr(refimpl, f"{op}_vjp")(wide(x), wide(upstream), *args, **keywords)
    floor = 1 / strength if op == "soft_rank" else 1
    return roundoffs(gradient(op, x, upstream, *args, **keywords), expected, floor)


@each_variant
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize(("dtype", "allowed"), [(torch.float32, 2), (torch.float64, 32)], ids=str)
def test_values_are_within_roundoffs(device, op, regularization, recipe, dtype, allowed):
    x = make(recipe, (2, 700), dtype, device)
    for turn, strength in enumerate([1e-6, 0.004, 0.02, 1.0, 1e3]):
        error = value_error(op, x, regularization, strength, descending=turn % 2 == 1)
        assert error <= allowed, strength


@each_variant
@pytest.mark.parametrize("recipe", RECIPES)
def test_gradients_are_within_roundoffs(device, op, regularization, recipe):
    x = make(recipe, (2, 300), torch.float32, device)
    # No gap is a round multiple of these, which would put x on a kink.
    for turn, strength in enumerate([1.3e-6, 0.0317, 1.137, 917.3]):
        assert gradient_error(op, x, regularization, strength, descending=turn % 2 == 1) <= 2


@each_variant
@pytest.mark.parametrize("length", [1, 2, 9, 10, 32, 33, 129, 1153, 8192, 8193, 11521])
def test_lengths_at_the_edges_of_each_path(device, op, regularization, length):
    x = normal(1 + 600 // length, length).to(device, torch.float32)
    strength = 7.3 / length if op == "soft_rank" else length / 7.3
    assert value_error(op, x, regularization, strength) <= 2
    assert gradient_error(op, x, regularization, strength) <= 2


@each_variant
@pytest.mark.parametrize("recipe", ["half-zeros", "high-outlier", "infinities"])
def test_blocks_span_the_parts_of_a_long_row(device, op, regularization, recipe):
    x = make(recipe, (40_000,), torch.float32, device)
    strength = 1e-4 if op == "soft_rank" else 900.0
    assert value_error(op, x, regularization, strength) <= 2
    assert gradient_error(op, x, regularization, strength) <= 2


@each_variant
def test_a_million_elements_in_one_block_match_the_closed_form(device, op, regularization):
    x = (normal(10**6) + 100).to(device, torch.float32)
    s, ranks = np.sort(wide(x)), np.arange(1.0, 10**6 + 1)
    if op == "soft_rank":
        strength, weights = 50.0, np.exp(wide(x) / 50)
        l2 = (wide(x) - s.mean()) / strength + ranks.mean()
        kl = weights / weights.sum() * ranks.sum()
    else:
        strength = 1e7
        l2 = s.mean() + (ranks - ranks.mean()) / strength
        kl = ranks / strength + np.log(np.exp(-ranks / strength).sum() / np.exp(-s).sum())
    actual = getattr(kernels, op)(x, regularization, strength)
    assert roundoffs(actual, l2 if regularization == "l2" else kl) <= 2


@each_variant
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("length", [100, 10_000])
def test_half_floats_are_computed_wide(device, op, regularization, dtype, length):
    x = normal(2, length).to(device, dtype)
    assert value_error(op, x, regularization, 9.17) <= 2
    assert gradient_error(op, x, regularization, 9.17) <= 2


@each_variant
@pytest.mark.parametrize("dim", [0, 1, 2])
def test_layout_does_not_matter(device, op, regularization, dim):
    x = normal(37, 5, 600).to(device, torch.float32)[:, :, 1::2]
    upstream, args = normal(*x.shape, seed=1).to(x), (regularization, 3.0)
    rows, upstream_rows = (each.movedim(dim, -1).contiguous() for each in (x, upstream))
    soft = getattr(kernels, op)
    torch.testing.assert_close(soft(x, *args, dim=dim).movedim(dim, -1), soft(rows, *args))
    torch.testing.assert_close(
        gradient(op, x, upstream, *args, dim=dim).movedim(dim, -1),
        gradient(op, rows, upstream_rows, *args),
    )


@each_variant
def test_any_thread_count_gives_the_same_bits(op, regularization):
    x, upstream = normal(70_000), normal(70_000, seed=1)
    args = (regularization, 1e-4 if op == "soft_rank" else 1e4)
    before, runs = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            runs.append((getattr(kernels, op)(x, *args), gradient(op, x, upstream, *args)))
    finally:
        torch.set_num_threads(before)
    assert all(map(torch.equal, *runs))


@each_regularization
@pytest.mark.parametrize("strength", [1e-300, 1e-3, 1.0, 1e300])
def test_ties_get_equal_ranks_and_order_is_kept(device, regularization, strength):
    x = (20 * normal(12_000)).round().sort().values.to(device)
    ranks = kernels.soft_rank(x, regularization, strength)
    assert (ranks.diff()[x.diff() == 0] == 0).all()
    assert (ranks.diff() >= 0).all()
    assert ranks[0] >= 1 and ranks[-1] <= len(x)


def test_opposite_outliers_cancel_exactly(device):
    x = torch.tensor([1e30, 3.0, -1e30], device=device)
    assert kernels.soft_sort(x).tolist() == [0, 1, 2]


def test_a_difference_may_overflow_where_its_quotient_does_not(device):
    x = torch.tensor([-1e308, 0, 0, 1e308], dtype=torch.float64, device=device)
    assert kernels.soft_rank(x, "l2", 1e308).tolist() == pytest.approx([1.5, 2.5, 2.5, 3.5])


@each_regularization
def test_a_tiny_strength_gives_the_hard_results(device, regularization):
    x = torch.tensor([[20.0, 30, 40], [0.1, 0.2, 0.3]], device=device)
    assert kernels.soft_rank(x, regularization, 1e-6).tolist() == [[1, 2, 3]] * 2
    assert torch.equal(kernels.soft_sort(x, regularization, 1e-6), x)


def test_hard_kl_ranks_have_a_gradient_of_zero(device):
    x, upstream = torch.tensor([[0.0, 1], [1, 2]], device=device)
    assert gradient("soft_rank", x, upstream, "kl", 0.01).tolist() == [0, 0]


@each_regularization
def test_close_results_are_not_taken_for_one_block(device, regularization):
    x, upstream = torch.tensor([[1e-10, 2e-10, 3e-10], [1, 0, 0]], dtype=torch.float64).to(device)
    assert gradient("soft_sort", x, upstream, regularization, 2e9).tolist() == [1, 0, 0]


def test_kl_ranks_have_their_second_derivative(device):
    x = torch.zeros(2, dtype=torch.float64, device=device)
    x[1] = 0.5
    hessian = torch.autograd.functional.hessian(lambda x: kernels.soft_rank(x, "kl")[1], x)
    share = 1 / (1 + math.exp(-0.5))  # The rank is 3 * sigmoid(x[1] - x[0]).
    assert hessian[1, 1].item() == pytest.approx(3 * share * (1 - share) * (1 - 2 * share))


@each_regularization
def test_a_float16_rank_sum_does_not_overflow(device, regularization):
    ranks = kernels.soft_rank(torch.zeros(362, dtype=torch.float16, device=device), regularization)
    assert ranks.tolist() == [181.5] * 362


def test_unsigned_integers_do_not_wrap(device):
    x = torch.tensor([1, 2, 3], dtype=torch.uint8, device=device)
    assert kernels.soft_sort(x).tolist() == [1, 2, 3]


@each_regularization
def test_infinities_tie_in_rank_and_get_no_gradient(device, regularization):
    x = torch.tensor([INF, 0, -INF, 0, -INF, INF], device=device)
    assert kernels.soft_rank(x, regularization).tolist() == [5.5, 3.5, 1.5, 3.5, 1.5, 5.5]
    slopes = gradient("soft_rank", x, torch.arange(6.0, device=device), regularization)
    assert slopes.sign().tolist() == [0, -1, 0, 1, 0, 0]


@each_regularization
def test_infinities_stay_put_in_sort_and_pass_their_gradient(device, regularization):
    x = torch.tensor([INF, 7, -INF, -INF], device=device)
    assert kernels.soft_sort(x, regularization).tolist() == [-INF, -INF, 7, INF]
    upstream = torch.arange(4.0, device=device)
    assert gradient("soft_sort", x, upstream, regularization).tolist() == [3, 2, 0, 1]


@each_variant
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("length", [1, 50, 10_000])
def test_a_nan_spoils_its_row_and_no_other(device, op, regularization, descending, length):
    x = normal(3, length).to(device, torch.float32)
    x[1, length // 2] = NAN
    assert getattr(kernels, op)(x, regularization, descending=descending)[1].isnan().all()
    assert value_error(op, x, regularization, descending=descending) <= 2
    assert gradient_error(op, x, regularization, 1.0, descending=descending) <= 2


@pytest.mark.parametrize("strength", [0.0, -1.0, 5e-324, INF, NAN])
def test_a_bad_strength_is_refused(device, strength):
    with pytest.raises(ValueError, match="regularization_strength"):
        kernels.soft_rank(torch.zeros(3, device=device), "l2", strength)


def test_a_row_past_the_limit_is_refused(device):
    x = torch.zeros(1, dtype=torch.float16, device=device).expand(2**30 + 1)
    with pytest.raises(ValueError, match=r"at most 2\^30"):
        kernels.soft_sort(x)
