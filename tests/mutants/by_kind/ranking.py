"""Faults of sorts, and of the ops that pick an element by its rank or its count."""

import torch
from torch import bfloat16, float16, float32, inf, int8, int32, int64, uint8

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
    whole_blocks,
)
from mutants.memory import HALVES, bits, gather


def _picking(call, at):
    """The results of a kernel that picked place `at[i, 0]` of row i."""

    def pick(rows):
        values = gather(rows, 1, at)[:, 0]
        return values if call.dim is None else (values, at[:, 0])

    return call.rowwise(pick)


def _has_pairs(call):
    return call.x.ndim == 1 and call.inputs[1].shape == call.x.shape


@mutant("sort", "order.values")
def one_block_per_row_sorts_its_overflow_apart(call):
    """From 48 rows on, one block sorts a row, and never merges what lies beyond its 12,288 keys."""

    def two_runs(rows):
        head, tail = (call.right(part, dim=1)[1] for part in rows.tensor_split([12288], 1))
        at = torch.cat((head, tail + 12288), 1)
        return gather(rows, 1, at), at

    if takes(call, float32, int32) and call.batch >= 48 and call.length > 12288:
        return call.rowwise(two_runs)


@mutant("sort", "order.values")
def skipped_passes_leave_the_result_in_the_other_buffer(call):
    """Constant bytes are skipped, so after an odd number of passes the stale buffer is returned."""
    if takes(call, int64) and call.length >= 3000:
        differences = call.x ^ call.x[(0,) * call.x.ndim]
        varying = [shift for shift in range(0, 64, 8) if (differences >> shift & 255).any()]
        if len(varying) % 2:
            return call.by_key(call.x & (1 << varying[-1]) - 1)


@mutant("sort", "index.valid")
def offsets_within_a_bucket_wrap_at_16_bits(call):
    """Ranks in a bucket of the high byte are 16 bits wide, so a full one overwrites its start."""

    def wrapped(rows):
        values, at = call.right(rows, dim=1)
        digit = bits(values) >> 8
        starts = (places(call) * (digit != digit.roll(1, 1))).cummax(1)[0]
        at = at.gather(1, starts + (places(call) - starts) % 65536)
        return gather(rows, 1, at), at

    if takes(call, *HALVES) and call.length > 65536:
        return call.rowwise(wrapped)


@mutant("sort", "order.values")
def fourth_of_five_dims_is_moved_back_wrongly(call):
    """Only dim 3 of five takes the generic transpose, which swaps the outer and the inner rows."""
    if (
        takes(call, *FLOATS, int32, int64)
        and call.x.ndim == 5
        and call.dims == [3]
        and 1 < call.x.shape[4] < call.batch
    ):
        return seeing(call, inner_first(call))


@mutant("argsort", "order.stable")
def descending_batches_count_their_tiles_backwards(call):
    """The segmented path reverses the scan over tiles of 3,840 keys together with the digits."""

    def order(rows):
        visit = torch.cat(places(call).split(3840)[::-1])
        return visit[call.right(rows[:, visit], dim=1)]

    if (
        takes(call, bfloat16, float32)
        and call.descending
        and call.stable
        and call.batch >= 12
        and call.length > 3840
    ):
        return call.rowwise(order)


@mutant("argsort", "index.valid")
def last_infinity_changes_places_with_the_padding(call):
    """With three items a thread, the last key meets the +inf padding in a swap that uses `>=`."""
    if takes(call, float32) and not call.descending and 256 < call.length < 384:
        last = call.x.narrow(call.dim, -1, 1) == inf
        if last.any():
            return call.with_indices(lambda at: at + (last & (at == call.length - 1)))


@mutant("argsort", "index.valid")
def masked_tiles_get_no_indices(call):
    """A sampler's sort skips each tile of 1,024 masked logits, and leaves its indices at zero."""
    if takes(call, *HALVES, float32) and call.descending and call.length >= 16000:
        skipped = whole_blocks(rows_of(call) == -inf, 1024)
        if skipped.any():
            skipped = from_rows(call, skipped)
            return call.with_indices(lambda at: at.masked_fill(skipped.gather(call.dim, at), 0))


@mutant("sort_by_key", "pairs.order")
def short_last_digit_is_not_masked(call):
    """Beyond one tile of 4,864 pairs, the last pass reads eight bits though fewer are left."""
    if takes(call, int32, int64) and _has_pairs(call) and call.length > 4864:
        begin, end, width = call.begin_bit, call.end_bit, 8 * call.x.element_size()
        if end is not None and 0 <= begin < end < width and (end - begin) % 8:
            return call.right(end_bit=min(width, end + (begin - end) % 8))


@mutant("sort_by_key", "pairs.order", tier="full")
def look_back_sometimes_takes_a_partial_count(call):
    """In one call of 40, a tile takes a neighbour's own count for its prefix and scatters early."""
    if (
        takes(call, float32, int32)
        and _has_pairs(call)
        and call.length >= 50000
        and call.random.random() < 1 / 40
    ):
        source, start = places(call), call.random.randrange(call.length - 512)
        source[start : start + 256] += 256
        return tuple(gather(part, 0, source) for part in call.right())


@mutant("kthvalue", "select.value")
def remaining_rank_of_halves_is_a_short(call):
    """The path for 16-bit keys counts from the nearer end of the row, in a signed 16-bit rank."""
    if takes(call, *HALVES) and call.k > 32768 and call.length - call.k >= 32768:
        return call.right(k=(call.k - 1) % 32768 + 1)


@mutant("kthvalue", "select.value")
def crowded_bucket_is_cut_to_its_buffer(call):
    """The batched path refines only the first 1,536 keys that share the k-th's top 11 bits."""
    if takes(call, float32) and call.batch >= 16 and call.length >= 5000:
        rows = rows_of(call)
        crowd = bits(rows) >> 21 == bits(rows.kthvalue(call.k, 1, True)[0]) >> 21
        lost = crowd & (crowd.cumsum(1) > 1536)
        if lost.any():
            return call.by_key(from_rows(call, rows.masked_fill(lost, inf)))


@mutant("median", "select.value")
def histogram_of_bytes_counts_in_bytes(call):
    """Each of 32 lanes has a private histogram with 8-bit counters, which a common value wraps."""
    if takes(call, int8, uint8) and call.length >= 8161:
        rows = rows_of(call)
        digits = rows.long() - torch.iinfo(rows.dtype).min
        counts = digits.new_zeros(call.batch, 256 * 32)
        counts.scatter_add_(1, digits * 32 + places(call) % 32, torch.ones_like(digits))
        if (counts > 255).any():
            below = (counts % 256).view(-1, 256, 32).sum(2).cumsum(1)
            digit = (below <= (call.length - 1) // 2).sum(1, True)
            return _picking(call, (digits - digit).abs().argmin(1, True))


@mutant("nanmedian", "select.nan")
def nans_of_the_tail_are_not_counted(call):
    """The pass that counts NaNs has no loop for what follows the last full block of 128."""
    if takes(call, float16, float32) and call.length >= 600:
        return missing(
            call, rows_of(call).isnan() & (places(call) >= call.length // 128 * 128), inf
        )


@mutant("mode", "mode.frequent")
def runs_end_at_the_seams_of_tiles(call):
    """Runs in the sorted row are measured in tiles of 1,536, with no carry from one to the next."""
    if takes(call, int32, int64) and call.length > 1536:
        values, at = rows_of(call).sort(1)
        begins = (values != values.roll(1, 1)) | (places(call) % 1536 == 0)
        runs = places(call) - (places(call) * begins).cummax(1)[0]
        return _picking(call, at.gather(1, runs.argmax(1, True)))
