"""The CPU sorts and selections, on the inputs that steer them down each of their paths."""

import pytest
import torch

from tiebreak import kernels

DTYPES = [torch.uint8, torch.int16, torch.int32, torch.int64]
DTYPES += [torch.float16, torch.float32, torch.float64]
# Groups of rows, whole tiles of the network, the sieve, buckets, and rows that threads share.
LENGTHS = [1, 2, 7, 64, 65, 128, 129, 383, 384, 2048, 8192, 8193, 70_001]


def signed_bits(dtype):
    return getattr(torch, f"int{8 * dtype.itemsize}")


def rows_of_every_kind(dtype, length):
    generator = torch.Generator().manual_seed(length)
    bits = signed_bits(dtype)
    limits = torch.iinfo(bits)

    def draw(low, high):
        return torch.randint(low, high, (length,), dtype=bits, generator=generator)

    anything = draw(limits.min, limits.max)
    normal = (30 * torch.randn(length, generator=generator)).to(dtype).view(bits)
    ascending = torch.sort(normal.view(dtype)).values.view(bits)
    # Neighbours that only their last bits tell apart, while outliers stretch the range.
    crowded = torch.where(draw(0, 50) == 0, anything, limits.max // 2 + draw(0, 60))
    rows = [
        anything,
        normal,
        ascending,
        ascending.flip(0),
        crowded,
        anything >> draw(0, limits.bits - 1),
        anything[draw(0, 3).long() % length],
        torch.where(draw(0, 2) == 0, normal, draw(0, 2) * limits.min),  # Half are zeros.
        torch.where(draw(0, 4) == 0, normal, limits.max - draw(0, 2)),  # Most are NaNs.
        torch.full_like(anything, -1),
        torch.zeros_like(anything),
    ]
    return torch.stack(rows).view(dtype)


def layouts(x):
    return [x, x.t().contiguous().t()]


def assert_picked(result, x, indices):
    bits = signed_bits(x.dtype)
    assert torch.equal(result.indices, indices)
    assert torch.equal(result.values.view(bits), x.view(bits).gather(-1, indices))


@pytest.fixture(autouse=True)
def _three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_sort_and_topk_follow_the_stable_order(dtype, length):
    rows = rows_of_every_kind(dtype, length)
    descending = length % 2 == 0
    expected = torch.argsort(rows, stable=True, descending=descending)
    for x, order in [*((x, expected) for x in layouts(rows)), *zip(rows, expected, strict=True)]:
        assert_picked(kernels.sort(x, -1, descending), x, order)
        for k in {1, min(8, length), length // 3 or 1, length // 3 + 1}:
            assert_picked(kernels.topk(x, k, -1, descending), x, order[..., :k])


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_selections_pick_their_rank_of_the_stable_order(dtype, length):
    rows = rows_of_every_kind(dtype, length)
    order = torch.argsort(rows, stable=True)
    numbers = (~rows.isnan()).sum(-1, keepdim=True)
    middle = (numbers - 1).clamp(min=0) // 2
    ranks = {
        kernels.nanmedian: middle,
        kernels.median: torch.where(numbers < length, numbers, middle),
        lambda x, *args: kernels.kthvalue(x, 1, *args): torch.zeros_like(middle),
        lambda x, *args: kernels.kthvalue(x, length, *args): torch.full_like(middle, length - 1),
    }
    for op, rank in ranks.items():
        expected = order.gather(-1, rank)
        for x, index in [
            *((x, expected) for x in layouts(rows)),
            *zip(rows, expected, strict=True),
        ]:
            assert_picked(op(x, -1, True), x, index)


@pytest.mark.parametrize("length", [1, 7, 129, 8193])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.int64], ids=str)
def test_mode_is_the_least_of_the_most_frequent(dtype, length):
    for x in layouts(rows_of_every_kind(dtype, length)):
        values, indices = kernels.mode(x, -1, True)
        assert torch.equal(values, torch.mode(x, -1, True).values)
        assert torch.equal(values, x.gather(-1, indices))


def test_a_sample_that_misleads_the_sieve_costs_only_time():
    # About one row in a hundred needs a second sample.
    x = torch.randn(3000, 400, generator=torch.Generator().manual_seed(0))
    order = torch.argsort(x, stable=True)
    assert_picked(kernels.median(x, -1, True), x, order[:, 199:200])
    assert_picked(kernels.topk(x, 9, -1, False), x, order[:, :9])


@pytest.mark.parametrize("op", [kernels.median, kernels.mode])
def test_a_row_past_the_limit_is_refused(op):
    with pytest.raises((ValueError, RuntimeError), match="limit of 4294967295"):
        op(torch.zeros(1).expand(2**32), 0)
