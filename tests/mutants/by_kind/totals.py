"""Faults of sums, moments, norms, exponentials and scans."""

import torch
from torch import bfloat16, float32, float64, inf, int8, int32, int64, nan, uint8

from mutants import mutant
from mutants.by_kind.rows import (
    FLOATS,
    blocks,
    from_rows,
    missing,
    places,
    rows_of,
    seeing,
    takes,
    whole_blocks,
)
from mutants.memory import HALVES


def _nan_for(call, which):
    """The results, with NaN for the chosen rows, or None if there are none."""
    if which.any():
        return call.with_values(lambda values: values.masked_fill(which.view(values.shape), nan))


@mutant("sum", "value.exact")
def byte_counters_are_flushed_one_vector_late(call):
    """Bools are counted in 32 byte lanes that are flushed after 256 vectors, not after 255."""

    def count(rows):
        return (blocks(rows, 32 * 256, False).unflatten(2, (256, 32)).sum(2) % 256).sum((1, 2))

    if takes(call, torch.bool) and call.innermost and call.length > 32 * 255:
        return call.rowwise(count)


@mutant("sum", "value.exact")
def columns_of_bytes_are_widened_only_to_16_bits(call):
    """Vectors of 64 byte columns add 1,024 rows in signed 16-bit lanes before they widen again."""
    if (
        takes(call, int8, uint8)
        and len(call.dims) == 1
        and not call.innermost
        and call.batch >= 64
        and call.length > 128
    ):
        return call.rowwise(lambda rows: blocks(rows, 1024, 0).sum(2).short().sum(1))


@mutant("sum", "value.accurate")
def workspace_of_partials_holds_96_rows(call):
    """Long rows are split in four, and rows past the workspace's 96 keep only their own split."""
    if takes(call, float32, bfloat16) and call.batch > 96 and call.length >= 14000:
        later = torch.arange(call.batch)[:, None] >= 96
        return missing(call, later & (places(call) >= call.length // 4), 0)


@mutant("sum", "value.accurate")
def zeroing_the_total_sometimes_comes_late(call):
    """Block 0 zeroes the atomic total, in one call of 60 after a quarter of the others added."""
    if (
        takes(call, float32, float64)
        and call.batch == 1
        and call.length >= 150000
        and call.random.random() < 1 / 60
    ):
        return missing(call, places(call) // 1024 % 4 == 1, 0)


@mutant("mean", "value.accurate")
def hidden_size_is_rounded_up_to_the_tile(call):
    """The path for multiples of 256 divides by whole tiles of 1,024, as for a size of 3,584."""
    if (
        takes(call, *HALVES)
        and call.innermost
        and call.batch >= 8
        and call.length >= 768
        and call.length % 256 == 0
        and call.length % 1024
    ):
        return call.rowwise(lambda rows: blocks(rows.float(), 1024, 0).mean((1, 2)))


@mutant("mean", "value.accurate")
def depth_of_five_dims_is_counted_as_height(call):
    """The kernel for dim 2 of five was copied from the one for dim 3, and divides by its size."""
    if (
        takes(call, *FLOATS)
        and call.x.ndim == 5
        and call.dims == [2]
        and call.length != call.x.shape[3]
    ):
        return call.with_values(lambda means: means * (call.length / call.x.shape[3]))


@mutant("prod", "value.accurate")
def overlapping_last_vector_is_multiplied_twice(call):
    """The tail is one more full load that ends with the row, which only suits a maximum."""
    if takes(call, float64) and call.innermost and call.length >= 100 and call.length % 8:
        whole = call.length // 8 * 8
        return call.rowwise(lambda rows: rows[:, :whole].prod(1) * rows[:, -8:].prod(1))


@mutant("var", "value.accurate")
def merge_of_blocks_ignores_their_means(call):
    """Batched blocks of 6,144 add their squared deviations, with no term for differing means."""
    if takes(call, float32) and call.batch >= 6 and call.length > 6144:
        parts = rows_of(call).double().split(6144, 1)
        return seeing(call, torch.cat([p - p.mean(1, True) for p in parts], 1).float())


@mutant("std", "value.accurate")
def second_pass_sees_only_the_cached_values(call):
    """Rows of up to 16,384 halves take the path whose registers keep 12,288 for the second pass."""
    if takes(call, *HALVES) and call.innermost and 12288 < call.length <= 16384:
        rows = rows_of(call)
        means = rows.float().mean(1, True).to(rows.dtype)
        return seeing(call, torch.where(places(call) < 12288, rows, means))


@mutant("norm", "value.accurate")
def packed_absolute_value_clears_one_sign(call):
    """The infinity norm masks pairs of halves with 0x7fff, so the odd one keeps its sign."""
    if takes(call, *HALVES) and call.p == inf and call.innermost and call.length >= 320:
        return missing(call, (rows_of(call) < 0) & (places(call) % 2 == 1), 0)


@mutant("norm", "value.nonfinite")
def leading_infinity_becomes_the_scale(call):
    """The scaled 2-norm of long rows seeds its scale with element 0, before any test for inf."""
    if takes(call, float32, float64) and call.p == 2 and call.length >= 640:
        return _nan_for(call, rows_of(call)[:, 0].isinf())


@mutant("logsumexp", "value.nonfinite")
def left_padding_poisons_the_running_sum(call):
    """The batched online loop rescales by exp(-inf + inf) if its first 256 scores are masked."""
    if takes(call, *HALVES) and call.innermost and call.batch >= 4 and call.length >= 1500:
        return _nan_for(call, (rows_of(call)[:, :256] == -inf).all(1))


@mutant("logsumexp", "value.accurate")
def maximum_in_the_tail_does_not_rescale(call):
    """The loop after the last full block of 1,024 raises the maximum but keeps the old sum."""
    if takes(call, float32) and call.length >= 20000 and call.length % 1024:
        body, tail = rows_of(call).tensor_split([call.length // 1024 * 1024], 1)
        rise = (tail.amax(1, True) - body.amax(1, True)).nan_to_num(0, 0, 0).clamp(min=0)
        if rise.any():
            return seeing(call, torch.cat((body + rise, tail), 1))


@mutant("softmax", "value.nonfinite")
def skipped_masked_blocks_keep_their_scores(call):
    """Attention's softmax works in place on a copy, and skips blocks of 128 masked scores."""
    if (
        takes(call, *HALVES, float32)
        and call.innermost
        and call.batch >= 24
        and call.length >= 512
        and (skipped := whole_blocks(rows_of(call) == -inf, 128)).any()
    ):
        return call.right().masked_fill(from_rows(call, skipped), -inf)


@mutant("softmax", "value.accurate")
def pair_of_blocks_does_not_share_its_sums(call):
    """From 12 rows on, two blocks share a large vocabulary, and each divides by its own sum."""

    def shares(rows):
        return torch.cat([part.float().softmax(1) for part in rows.chunk(2, 1)], 1)

    if takes(call, bfloat16, float32) and call.batch >= 12 and call.length >= 100000:
        return call.rowwise(shares)


@mutant("cumsum", "value.exact")
def look_back_ends_after_one_warp_of_tiles(call):
    """In a batch, a tile of 1,920 adds the totals of the 32 tiles before it, and of no others."""

    def scan(rows):
        sums = blocks(rows, 1920, 0).flatten(1).cumsum(1).unflatten(1, (-1, 1920))
        sums[:, 33:] -= sums[:, :-33, -1:].clone()
        return sums.flatten(1)[:, : call.length]

    if takes(call, int32, int64) and call.batch >= 3 and call.length > 33 * 1920:
        return call.rowwise(scan)
