"""The CPU reductions and sparse product: every way to cut them up, and the same bits from each."""

import math

import pytest
import torch

from tiebreak import kernels

# A shape, the dims to reduce, and the step through the last dim.
CUTS = [
    ((3,), (0,), 1),
    ((4099,), (0,), 1),
    ((300_007,), (0,), 1),
    ((70_001,), (0,), 3),
    ((2500, 15), (1,), 1),
    ((2500, 16), (1,), 1),
    ((37, 8201), (1,), 1),
    ((300, 1031), (0,), 1),
    ((300, 1031), (0,), 2),
    ((30_001, 7), (0,), 1),
    ((30_001, 9), (0,), 1),
    ((700, 21, 3), (0, 2), 1),
    ((90, 5, 49), (0, 2), 1),
    ((700, 5, 3), (1,), 1),
    ((6, 140, 19), (1,), 1),
]
cuts = pytest.mark.parametrize(("shape", "dims", "step"), CUTS, ids=str)

FOLDS = {
    "sum": lambda ops, x, dims: ops.sum(x, dims),
    "mean": lambda ops, x, dims: ops.mean(x, dims),
    "var": lambda ops, x, dims: ops.var(x + 1000, dims),
    "logsumexp": lambda ops, x, dims: ops.logsumexp(8 * x + 100, dims),
} | {
    f"norm {p}": lambda ops, x, dims, p=p: ops.norm(x, p, dims)
    for p in (0, 1, 2, 2.5, -1, math.inf, -math.inf)
}


def sample(shape, step, dtype):
    """Multiples of 1/8 up to 4, which stay exact in float32 when 1000 is added."""
    wide = (*shape[:-1], shape[-1] * step)
    eighths = torch.randint(-20, 33, wide, generator=torch.Generator().manual_seed(0))
    return (eighths / 8 if dtype.is_floating_point else eighths).to(dtype)[..., ::step]


def on_each_thread_count(work):
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            results.append(work())
    finally:
        torch.set_num_threads(before)
    return results


@cuts
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_float_folds_agree_with_torch_in_float64(shape, dims, step, dtype):
    x = sample(shape, step, dtype)
    rtol = 4 * torch.finfo(dtype).eps + x.numel() * 2**-53
    for name, fold in FOLDS.items():
        expected = fold(torch, x.double(), dims)
        result = fold(kernels, x, dims).double()
        torch.testing.assert_close(result, expected, rtol=rtol + 1e-12, atol=0, msg=name)


@cuts
@pytest.mark.parametrize("dtype", [torch.int8, torch.float16, torch.bfloat16, torch.int64], ids=str)
def test_exact_folds_equal_torch(shape, dims, step, dtype):
    x = sample(shape, step, dtype)
    wide = torch.float32 if dtype.is_floating_point else torch.int64
    assert torch.equal(kernels.sum(x, dims, dtype=wide), x.sum(dims, dtype=wide))
    assert torch.equal(kernels.amin(x, dims), x.amin(dims))
    signs = torch.where(x > 0, 1, -1).to(dtype)
    for dim in dims:
        assert torch.equal(kernels.prod(signs, dim), signs.prod(dim))
        assert torch.equal(kernels.argmax(x, dim), x.argmax(dim))
        assert torch.equal(kernels.argmin(x, dim), x.argmin(dim))


@pytest.mark.parametrize(
    ("shape", "dim"), [((900_001,), 0), ((3, 200_003), 1), ((9001, 70), 0), ((70_001, 3), 0)]
)
def test_rounding_does_not_depend_on_the_thread_count(shape, dim):
    x = torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    first, *others = on_each_thread_count(
        lambda: torch.stack([op(x, dim) for op in (kernels.sum, kernels.var, kernels.logsumexp)])
    )
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.parametrize("width", [1, 91, 515])
@pytest.mark.parametrize("transposed", [False, True])
def test_sparse_product_is_right_and_the_same_for_any_thread_count(width, transposed):
    generator = torch.Generator().manual_seed(0)
    matrix = torch.randn(700, 300, dtype=torch.float64, generator=generator)
    matrix[:, 1:] *= torch.rand(700, 299, generator=generator) < 0.2
    matrix[:, 250:] = 0
    dense = torch.randn(700, width, dtype=torch.float64, generator=generator)
    if transposed:
        dense = dense.t().contiguous().t()
    csr = matrix.to_sparse_csr()
    first, *others = on_each_thread_count(lambda: kernels.csr_t_matmul(csr, dense))
    torch.testing.assert_close(first, matrix.t() @ dense, rtol=0, atol=1e-11)
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.parametrize("p", [-6.5, -1, 0.01, 3, 6.5])
def test_powers_are_right_over_all_of_float32(p):
    spread = torch.logspace(-44, 38, 5000, dtype=torch.float64).float()
    x = torch.cat([spread, -spread, torch.tensor([0, math.inf, math.nan])])
    torch.testing.assert_close(
        kernels.norm(x[:, None], p, 1), x.abs(), rtol=0, atol=0, equal_nan=True
    )
