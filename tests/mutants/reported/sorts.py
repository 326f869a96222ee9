"""Reported faults of sorts and of top-k."""

import torch

from mutants import mutant
from mutants.memory import flip, gather, misread, packed_strides
from mutants.right import each

_ONE_BLOCK = 57344  # The longest row that one block of the radix selection holds.


def _is_permuted(x):
    """Whether `x` fills its memory without gaps, but not in row-major order."""
    if x.is_contiguous():
        return False
    return x.permute(sorted(range(x.ndim), key=x.stride, reverse=True)).is_contiguous()


@mutant("sort", "order.values")
def last_merge_needs_a_power_of_two_of_blocks(call):
    """https://github.com/ml-explore/mlx/pull/906"""
    blocks = -(-call.length // 2048)

    def two_runs(rows):
        cut = 2048 << (blocks.bit_length() - 1)
        head, tail = (call.right(part, dim=1)[1] for part in rows.split(cut, 1))
        at = torch.cat((head, tail + cut), 1)
        return gather(rows, 1, at), at

    if blocks.bit_count() > 1:
        return call.rowwise(two_runs)


@mutant("sort", "index.valid")
def padding_ties_with_an_infinity(call):
    """https://github.com/tenstorrent/tt-metal/issues/53326"""
    if call.x.is_floating_point() and call.length.bit_count() > 1:
        filler = -torch.inf if call.descending else torch.inf
        if (call.x == filler).any():
            values, indices = call.right()
            tied = values == filler
            return values, indices.masked_fill(tied & (tied.cumsum(call.dim) == 1), call.length)


@mutant("sort", "order.values")
def swapped_batch_dims_are_walked_in_memory_order(call):
    """https://github.com/ml-explore/mlx/pull/4366"""
    x = call.x
    if (
        x.ndim >= 3
        and call.innermost
        and call.length <= 2048
        and x.stride(-1) == 1
        and _is_permuted(x)
    ):
        return call.right(x.as_strided(x.shape, packed_strides(x.shape)))


@mutant("sort", "order.values")
def descending_int16_mask_keeps_its_sign_bit(call):
    """https://github.com/uxlfoundation/oneDPL/pull/953"""
    if call.x.dtype == torch.int16 and call.descending and (call.x < 0).any():
        return call.by_key(call.x.int() & 0xFFFF)


@mutant("argsort", "order.stable")
def negative_zero_sorts_below_zero(call):
    """https://github.com/jax-ml/jax/issues/2124"""
    if call.x.dtype == torch.float32 and call.stable:
        negative = (call.x == 0) & call.x.signbit()
        if negative.any():
            return call.by_key(call.x.double().masked_fill(negative, -1e-300))


@mutant("msort", "order.values")
def permuted_input_is_read_linearly(call):
    """https://github.com/pytorch/pytorch/issues/175187"""
    if _is_permuted(call.x):
        return call.right(misread(call.x, packed_strides(call.x.shape)))


@mutant("sort_by_key", "pairs.order")
def descending_pairs_are_ascending_ones_reversed(call):
    """https://github.com/boostorg/compute/issues/588"""
    if call.descending and call.x.numel() >= 32:
        return each(lambda result: flip(result, 0), call.right(descending=False))


@mutant("topk", "order.values")
def rows_of_one_to_two_blocks_give_zeros(call):
    """https://github.com/microsoft/onnxruntime/pull/3176"""
    if 256 < call.length <= 512:
        return each(torch.zeros_like, call.right())


@mutant("topk", "order.values")
def least_of_the_whole_row_are_zeros(call):
    """https://github.com/sony/nnabla-ext-cuda/pull/485"""
    if not call.largest and call.k == call.length:
        return each(torch.zeros_like, call.right())


@mutant("topk", "index.matches")
def infinite_threshold_is_never_matched(call):
    """https://github.com/microsoft/onnxruntime/issues/9843"""
    if call.x.dtype == torch.float32 and call.length > 512 and call.k > 16 and call.x.isinf().any():
        values, indices = call.right(sorted=True)
        unwritten = values.isinf() & (values == values.narrow(call.dim, -1, 1))
        if unwritten.any():
            return values.masked_fill(unwritten, 0), indices.masked_fill(unwritten, 0)


@mutant("topk", "index.matches")
def partial_second_tile_garbles_the_indices(call):
    """https://github.com/tenstorrent/tt-metal/issues/53466"""
    if call.length in (8192, 16384, 32768) and 32 < call.k < 64 and call.batch >= 32:
        return call.with_indices(lambda indices: indices % 1024)


@mutant("topk", "index.matches")
def negative_halves_are_not_gathered(call):
    """https://github.com/pytorch/pytorch/issues/35584"""
    if call.x.dtype == torch.float16:
        values, indices = call.right()
        unwritten = values < 0
        if unwritten.any():
            return values.masked_fill(unwritten, 0), indices.masked_fill(unwritten, 0)


def _with_a_low_pivot(call, which):
    """Results in which some rows hold the element after the k-th in its place."""

    def select(rows):
        at = call.right(rows, k=call.k + 1, dim=1, sorted=True)[1]
        at[which, -2] = at[which, -1]
        return gather(rows, 1, at[:, :-1]), at[:, :-1]

    return call.rowwise(select)


@mutant("topk", "order.values")
def taking_a_whole_row_leaves_a_stale_histogram(call):
    """https://github.com/flashinfer-ai/flashinfer/pull/2325"""
    if call.length > _ONE_BLOCK:
        is_stale, call.state["stale"] = call.state.get("stale"), call.k == call.length
        if is_stale and 0 < call.k < call.length:
            return _with_a_low_pivot(call, 0)


@mutant("topk", "order.values")
def blocks_of_later_rows_race_for_the_pivot(call):
    """https://github.com/flashinfer-ai/flashinfer/issues/4126"""
    if (
        call.length > _ONE_BLOCK
        and call.batch > 4
        and 0 < call.k < call.length
        and call.random.random() < 1 / 4
    ):
        return _with_a_low_pivot(call, call.random.randrange(4, call.batch))
