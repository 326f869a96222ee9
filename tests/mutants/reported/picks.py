"""Reported faults of ops that pick one element of a row."""

import torch

from mutants import mutant
from mutants.memory import gather

_LANES = torch.tensor([int(f"{lane:09b}"[::-1], 2) for lane in range(512)])


def _at(rows, indices):
    return gather(rows, 1, indices[:, None])[:, 0], indices


@mutant("kthvalue", "select.value")
def bucket_between_equal_pivots_is_skipped(call):
    """https://github.com/cmuparlay/parlaylib/pull/66"""

    def select(rows):
        values, indices = rows.kthvalue(call.k, 1)
        crowded = 32 * (rows == values[:, None]).sum(1) > call.length
        if crowded.any():
            part = rows[crowded]
            after = (part <= values[crowded, None]).sum(1, keepdim=True).clamp(max=call.length - 1)
            indices[crowded] = part.argsort(dim=1).gather(1, after)[:, 0]
        return _at(rows, indices)

    if call.length > 1000:
        return call.rowwise(select)


@mutant("median", "select.nan")
def nan_is_partitioned_to_the_end(call):
    """https://github.com/cupy/cupy/pull/6759"""

    def middle(rows):
        values, indices = rows.kthvalue((call.length + 1) // 2, 1)
        return values if call.dim is None else (values, indices)

    if call.x.is_floating_point() and call.x.isnan().any():
        return call.rowwise(middle)


@mutant("nanmedian", "select.value")
def short_rows_mask_infinities_too(call):
    """https://github.com/pydata/bottleneck/issues/160"""
    x = call.x
    if (
        x.is_floating_point()
        and x.ndim >= 2
        and call.dim is not None
        and call.length < 600
        and x.isinf().any()
    ):
        return call.by_key(x.masked_fill(x.isinf(), torch.nan))


@mutant("argmax", "index.valid")
def rows_of_one_get_the_offset_of_their_thread(call):
    """https://github.com/pytorch/pytorch/issues/38922"""
    if call.length == 1 and call.batch > 32768:
        share = -(-call.batch // 10)
        return call.rowwise(lambda rows: torch.arange(len(rows)) // share * share)


@mutant("argmax", "select.value")
def transposed_tiles_lose_the_offset_within_them(call):
    """https://github.com/pytorch/pytorch/pull/179525"""
    x = call.x
    if (
        x.dtype == torch.float32
        and x.ndim >= 2
        and call.innermost
        and x.stride(-2) == 1
        and x.stride(-1) > 1
        and min(x.shape[-2:]) >= 8
    ):
        return call.with_indices(lambda indices: indices // 8 * 8)


@mutant("argmax", "index.first")
def tree_of_threads_settles_ties(call):
    """https://github.com/sonots/cumo/pull/236"""

    def by_lane(rows):
        at = torch.arange(call.length)
        priority = _LANES[at % 512] * call.length + at
        tied = (rows == rows.amax(1, keepdim=True)) | rows.isnan()
        return priority.where(tied, 512 * call.length).argmin(1)

    if call.x.dtype in (torch.float32, torch.float64) and call.length >= 3:
        return call.rowwise(by_lane)


@mutant("argmin", "index.valid")
def tail_of_the_block_reads_the_next_row(call):
    """https://github.com/flagos-ai/FlagGems/issues/6447"""

    def unmasked(rows):
        width = 1 << call.length.bit_length()
        flat = torch.cat((rows.flatten(), rows.new_full((width - call.length,), torch.inf)))
        return flat.unfold(0, width, call.length).argmin(1)

    if (
        call.x.dtype == torch.float32
        and call.innermost
        and call.batch >= 2
        and call.length < 1024
        and call.length.bit_count() > 1
    ):
        return call.rowwise(unmasked)


@mutant("max", "index.matches")
def index_of_a_bool_is_a_bool(call):
    """https://github.com/pytorch/pytorch/issues/174069"""
    if call.x.dtype == torch.bool and call.dim is not None and call.length >= 3:
        return call.with_indices(lambda indices: indices.clamp(max=1))


@mutant("min", "select.value")
def neighbouring_int8_columns_overwrite_each_other(call):
    """https://github.com/nv-legate/cupynumeric/issues/1270"""

    def without_the_first_block(rows):
        indices = rows[:, 128:].argmin(1) + 128
        indices[::4] = rows[::4].argmin(1)
        return _at(rows, indices)

    if call.x.dtype == torch.int8 and not call.innermost and call.length > 128 and call.batch >= 2:
        return call.rowwise(without_the_first_block)


@mutant("amax", "select.value")
def idle_lanes_of_int64_hold_zero(call):
    """https://github.com/pytorch/pytorch/pull/191104"""
    if call.x.dtype == torch.int64 and 32 < call.length <= 992:
        return call.right().clamp(min=0)


@mutant("amin", "select.value")
def least_int32_is_a_negative_zero(call):
    """https://github.com/tenstorrent/tt-metal/issues/44750"""
    if call.x.dtype == torch.int32:
        least = call.x == -(2**31)
        if least.any():
            return call.right(call.x.masked_fill(least, 0))


@mutant("mode", "mode.nan")
def nan_breaks_up_the_runs(call):
    """https://github.com/pytorch/pytorch/issues/46225"""

    def last_run(rows):
        nans = rows.isnan()
        greatest = rows.masked_fill(nans, -torch.inf).argmax(1)
        return _at(rows, greatest.where(nans.any(1), rows.mode(1).indices))

    if call.x.is_floating_point() and call.x.isnan().any():
        return call.rowwise(last_run)


@mutant("quantile", "value.accurate")
def greatest_is_interpolated_from_its_neighbour(call):
    """https://github.com/JuliaStats/Statistics.jl/issues/144"""

    def interpolate(rows):
        above, below = rows.topk(2, 1).values.unbind(1)
        return below + (above - below)

    q = torch.as_tensor(call.inputs[1], dtype=torch.float64)
    if call.interpolation == "linear" and call.length >= 2 and q.ndim == 0 and q == 1:
        return call.rowwise(interpolate)
