"""Faults of top-k, in the shapes of samplers and routers above all."""

import torch
from torch import bfloat16, float16, float32, inf, int32

from mutants import mutant
from mutants.by_kind.rows import (
    FLOATS,
    from_rows,
    inner_first,
    missing,
    places,
    rows_of,
    seeing,
    takes,
    top_k_of_candidates,
    top_k_without,
    with_the_kth,
)
from mutants.memory import HALVES, gather


def _reordered(call, order):
    return tuple(part.index_select(call.dim, order) for part in call.right(sorted=True))


@mutant("topk", "order.values")
def second_row_of_a_block_keeps_the_old_count(call):
    """Each of 132 persistent blocks starts its second long row with one slot counted as filled."""

    def select(rows):
        at = call.right(rows, k=call.k + 1, dim=1, sorted=True)[1]
        at = torch.cat((at[:132, :-1], at[132:, 1:]))
        return gather(rows, 1, at), at

    if takes(call, float32) and call.batch > 132 and call.length >= 12000 and call.k < call.length:
        return call.rowwise(select)


@mutant("topk", "order.values")
def queue_of_three_registers_merges_only_two(call):
    """The warp queue for k of 65 to 96 is merged by a network made for powers of two."""
    if takes(call, *FLOATS) and 64 < call.k <= 96 and call.length >= 3000 and call.sorted:
        return _reordered(call, torch.arange(call.k).roll(call.k - 64))


@mutant("topk", "order.values")
def each_slice_offers_only_64_candidates(call):
    """The first stage assumes that the winners are spread over a vocabulary's slices of 2,048."""
    if takes(call, *FLOATS) and call.largest and 64 < call.k <= 256 and call.length >= 30000:
        return top_k_of_candidates(call, 2048, 64)


@mutant("topk", "order.values")
def crowded_float16_bucket_spills(call):
    """Shared memory holds 6,000 keys with the k-th's high byte, and later ones are dropped."""
    if takes(call, float16) and call.length >= 24000 and call.k <= 2048:
        crowd = with_the_kth(call, 8)
        return top_k_without(call, crowd & (crowd.cumsum(1) > 6000))


@mutant("topk", "index.valid")
def masked_logits_never_enter_the_heap(call):
    """A heap starts as (-inf, -1), and a vocabulary with under k allowed tokens leaves some so."""
    if takes(call, bfloat16, float32) and call.largest and call.k <= 64 and call.length >= 32000:
        values, indices = call.right()
        if (values == -inf).any():
            return values, indices.masked_fill(values == -inf, -1)


@mutant("topk", "order.values")
def router_rounds_the_experts_per_lane_down(call):
    """For many tokens, a warp takes each row and gives a lane `experts // 64` pairs of scores."""
    if (
        takes(call, bfloat16, float32)
        and call.k <= 8
        and call.batch >= 4096
        and 64 < call.length <= 384
    ):
        return top_k_without(call, places(call) >= call.length // 64 * 64)


@mutant("topk", "order.values")
def router_knocks_out_the_winner_by_value(call):
    """Each of a router's k rounds masks every score equal to its winner, and so the ties too."""
    if (
        takes(call, *HALVES)
        and call.largest
        and 2 <= call.k <= 8
        and 32 <= call.length <= 256
        and call.batch >= 1500
    ):
        values, at = rows_of(call).sort(dim=1, descending=True, stable=True)
        repeats = torch.zeros_like(at, dtype=torch.bool)
        repeats[:, 1:] = values[:, 1:] == values[:, :-1]
        return top_k_without(call, repeats.scatter(1, at, repeats))


@mutant("topk", "order.values")
def unaligned_rows_skip_their_head(call):
    """Later rows of an odd vocabulary are read from the next 16-byte boundary, with no prologue."""
    if takes(call, *HALVES) and call.innermost and call.length >= 40000:
        head = -torch.arange(call.batch)[:, None] * call.length % 8
        return top_k_without(call, places(call) < head)


@mutant("topk", "order.values")
def winners_beyond_1024_are_sorted_apart(call):
    """The winners from a long row are sorted 1,024 at a time, and never merged."""

    def select(rows):
        found = call.right(rows, dim=1)[1].sort(1)[0].split(1024, 1)
        orders = (gather(rows, 1, part).argsort(1, call.largest) for part in found)
        at = torch.cat([part.gather(1, o) for part, o in zip(found, orders, strict=True)], 1)
        return gather(rows, 1, at), at

    if takes(call, *FLOATS) and 1024 < call.k <= 2048 and call.length >= 20000 and call.sorted:
        return call.rowwise(select)


@mutant("topk", "order.values")
def pass_that_splits_nothing_ends_the_selection(call):
    """When all keys share their second byte, the radix selection takes them for fully resolved."""
    if takes(call, int32) and call.length >= 1500 and call.k < call.length:
        rows = rows_of(call)
        digit = rows >> 16 & 255
        stops = (digit == digit[:, :1]).all(1, True) & (rows >> 24 != rows[:, :1] >> 24).any(
            1, True
        )
        if stops.any():
            return call.by_key(from_rows(call, torch.where(stops, rows >> 16, rows)))


@mutant("topk", "order.values")
def merge_sometimes_starts_before_a_slice_is_written(call):
    """With few long rows, the merging block lacks a fence and misses a slice in one call of 25."""
    if (
        takes(call, *FLOATS)
        and call.batch <= 8
        and call.length >= 100000
        and 16 <= call.k <= 2048
        and call.random.random() < 1 / 25
    ):
        return top_k_without(call, places(call) * 8 // call.length == call.random.randrange(8))


@mutant("topk", "index.matches")
def batched_candidates_keep_17_bits_of_index(call):
    """The batched path packs a candidate's index into 17 bits, enough for 128,256 tokens."""
    if takes(call, bfloat16) and call.batch >= 4 and call.length > 2**17 and call.k <= 128:
        return call.with_indices(lambda indices: indices % 2**17)


@mutant("topk", "order.nan")
def drained_prefetch_filters_nan_out(call):
    """The last full vector is handled after the pipelined loop, by a plain `>` that NaN fails."""
    if takes(call, float32) and call.largest and call.length >= 1000 and call.k <= 32:
        return missing(
            call, rows_of(call).isnan() & (places(call) // 4 == call.length // 4 - 1), -inf
        )


@mutant("topk", "order.values")
def least_channels_swap_batch_and_pixels(call):
    """The path for the least along dim 1 of four dims splits a row's number the wrong way round."""
    if (
        takes(call, *FLOATS)
        and not call.largest
        and call.x.ndim == 4
        and call.dims == [1]
        and 1 < call.x.shape[0] < call.batch
    ):
        return seeing(call, inner_first(call))
