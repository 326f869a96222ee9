"""Faults that need long rows and one more thing: a batch, a layout, a lone value or a great k."""

import torch
from torch import float32, float64, inf

from mutants import mutant
from mutants.by_kind.rows import (
    FLOATS,
    blocks,
    missing,
    places,
    rows_of,
    takes,
    top_k_of_candidates,
    top_k_without,
    with_the_kth,
)
from mutants.memory import HALVES


@mutant("argmin", "select.value")
def many_long_columns_forget_the_offset_of_a_split(call):
    if takes(call, *FLOATS) and not call.innermost and call.length > 3072 and call.batch >= 320:
        return call.with_indices(lambda indices: indices % 3072)


@mutant("cumsum", "value.accurate")
def table_of_carries_holds_2048_tiles(call):
    def scan(rows):
        sums = rows.double().cumsum(1)
        sums[-1, 2048:] -= sums[-1, 2047].clone()
        return sums

    if takes(call, float32) and call.length > 8192 and call.batch * -(-call.length // 2048) > 2048:
        return call.rowwise(scan)


@mutant("amax", "select.nan")
def first_element_of_a_later_block_loses_its_nan(call):
    if takes(call, *FLOATS) and call.length > 8192:
        first = (places(call) % 8192 == 0) & (places(call) > 0)
        return missing(call, rows_of(call).isnan() & first, -inf)


@mutant("mean", "value.accurate")
def half_batches_of_odd_hidden_sizes_drop_the_last_tile(call):
    if takes(call, *HALVES) and call.batch >= 128 and call.length in (5120, 7168):
        return missing(call, places(call) >= call.length - 1024, 0)


@mutant("sort", "order.values")
def long_rows_past_the_resident_blocks_skip_the_last_merge(call):
    def merge(rows):
        values, indices = call.right(rows, dim=1)
        return tuple(torch.cat((one[:432], one[432:].roll(4096, 1))) for one in (values, indices))

    if takes(call, *FLOATS) and call.batch > 432 and call.length > 4096:
        return call.rowwise(merge)


@mutant("sum", "value.accurate")
def one_very_long_call_in_sixty_loses_a_block(call):
    is_split = takes(call, float32) and call.length >= 200_000 and call.batch <= 4
    if is_split and call.random.random() < 1 / 60:
        return missing(call, places(call) < call.length // 8, 0)


@mutant("topk", "order.values")
def coarse_bin_of_a_batch_with_a_great_k_overflows(call):
    if takes(call, float32) and call.batch > 32 and call.k >= 512 and call.length > 16384:
        crowd = with_the_kth(call, 21)
        return top_k_without(call, crowd & (crowd.cumsum(1) > 16384))


@mutant("topk", "order.values")
def padded_vocabulary_is_read_as_if_dense(call):
    x = call.x
    is_wide = takes(call, *FLOATS) and x.ndim == 2 and call.innermost and call.length >= 30000
    if is_wide and x.stride(1) == 1 and x.stride(0) > call.length and len(x) > 1:
        return call.by_key(x.as_strided(x.shape, (call.length, 1)))


@mutant("topk", "order.values")
def half_tail_takes_infinity_for_its_filler(call):
    if takes(call, *HALVES) and call.largest and call.length > 2048 and call.length % 8:
        return top_k_without(call, (rows_of(call) == inf) & (places(call) >= call.length // 8 * 8))


@mutant("topk", "order.values")
def half_histogram_counts_in_16_bits(call):
    if takes(call, *HALVES) and call.length > 2**16:
        crowd = with_the_kth(call, 8)
        return top_k_without(call, crowd & (crowd.sum(1, keepdim=True) >= 2**16))


@mutant("topk", "order.values")
def each_chunk_of_a_vocabulary_offers_32_candidates(call):
    if takes(call, *FLOATS) and call.largest and 32 < call.k <= 64 and call.length >= 100_000:
        return top_k_of_candidates(call, 8192, 32)


@mutant("prod", "value.nonfinite")
def tiles_after_a_zero_are_skipped(call):
    if takes(call, float32, float64) and call.length > 1024:
        rows = rows_of(call)
        has_zero = (blocks(rows, 1024, 1) == 0).any(2)
        skipped = (has_zero.cumsum(1) - has_zero.long() > 0).repeat_interleave(1024, 1)
        return missing(call, skipped[:, : call.length] & ~rows.isfinite(), 1)
