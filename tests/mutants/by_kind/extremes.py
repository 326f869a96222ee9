"""Faults of the greatest and the least element, and of their indices."""

import torch
from torch import bfloat16, float16, float32, float64, inf, int8, int32, int64

from mutants import mutant
from mutants.by_kind.rows import (
    FLOATS,
    blocks,
    missing,
    places,
    rows_of,
    seeing,
    takes,
    whole_blocks,
)
from mutants.memory import HALVES, misread, packed_strides


@mutant("argmax", "select.value")
def batched_greedy_sampling_rounds_its_splits_down(call):
    """From 40 rows on, a vocabulary is cut into eight splits of whole tiles; the rest is lost."""
    if takes(call, bfloat16, float32) and call.batch >= 40 and call.length >= 30000:
        return missing(call, places(call) >= call.length // 2048 * 2048, -inf)


@mutant("argmax", "index.first")
def first_block_to_finish_sometimes_keeps_a_tie(call):
    """Blocks of 4,096 race to an atomic that compares values alone: the last wins 1 call in 15."""

    def index(rows):
        visit = torch.cat(places(call).split(4096)[::-1])
        return visit[rows[:, visit].argmax(1)]

    if takes(call, *FLOATS) and call.length >= 20000 and call.random.random() < 1 / 15:
        return call.rowwise(index)


@mutant("argmin", "select.value")
def byte_lanes_count_their_vectors_in_a_byte(call):
    """Each of 64 int8 lanes remembers the number of its best vector in a lane of the same width."""
    if takes(call, int8) and call.innermost and call.length > 64 * 256:
        return call.with_indices(lambda indices: indices % (64 * 256))


@mutant("argmin", "select.nan")
def nan_mask_omits_the_top_lane(call):
    """The unrolled loop tests its movemask of eight doubles for NaN against 0x7f."""
    if takes(call, float64) and call.innermost and call.length >= 96:
        return missing(call, rows_of(call).isnan() & (places(call) % 8 == 7), inf)


@mutant("max", "select.value")
def channels_last_halves_are_read_as_planes(call):
    """The path for 24 or more channels accepts either memory format, and indexes both as NCHW."""
    x = call.x
    if (
        takes(call, *HALVES)
        and x.ndim == 4
        and call.dims == [1]
        and call.length >= 24
        and x.is_contiguous(memory_format=torch.channels_last)
        and not x.is_contiguous()
    ):
        return call.right(misread(x, packed_strides(x.shape)))


@mutant("max", "select.value")
def later_blocks_start_one_element_late(call):
    """Each block of 1,536 starts its loop at 1, but only the first is seeded with its element 0."""
    if takes(call, float32) and call.length >= 6000:
        return missing(call, (places(call) % 1536 == 0) & (places(call) > 0), -inf)


@mutant("min", "select.value")
def third_leftover_vector_is_skipped(call):
    """After a loop over four vectors at a time, a switch handles one or two left but not three."""
    if takes(call, int64) and call.innermost and call.length >= 200 and call.length % 16 >= 12:
        return missing(call, places(call) // 4 == call.length // 4 - 1, torch.iinfo(int64).max)


@mutant("min", "select.value")
def grid_stride_loop_keeps_the_last_rows_minimum(call):
    """A warp sets its minimum once, before it strides over short rows in steps of 8,448."""
    if takes(call, float16, float32) and call.batch > 8448 and 8 <= call.length <= 128:
        rows = rows_of(call).clone()
        rows[8448:] = torch.minimum(rows[8448:], rows[:-8448])
        return seeing(call, rows)


@mutant("amax", "select.value")
def masked_block_reports_a_maximum_of_zero(call):
    """The block routine is shared with softmax, which turns the maximum of 512 -infs into 0."""
    if takes(call, *HALVES) and call.innermost and call.length >= 2048:
        return missing(call, whole_blocks(rows_of(call) == -inf, 512), 0)


@mutant("amax", "select.nan")
def epilogue_of_wide_columns_uses_fmax(call):
    """The pipelined loop over many long columns folds in its last load with `fmaxf`."""
    if (
        takes(call, float32)
        and len(call.dims) == 1
        and not call.innermost
        and call.batch >= 192
        and call.length >= 384
    ):
        return missing(call, rows_of(call).isnan() & (places(call) == call.length - 1), -inf)


@mutant("amin", "select.value")
def alternate_dims_are_coalesced_as_neighbours(call):
    """Reducing dims 1 and 3 of four merges them, as if the kept dim between them came first."""
    if (
        takes(call, *FLOATS, int32, int64)
        and call.x.ndim == 4
        and sorted(call.dims) == [1, 3]
        and min(call.x.shape[1:3]) > 1
    ):
        return seeing(call, call.x.reshape(call.batch, call.length))


@mutant("amin", "select.value")
def least_int32_looks_like_an_unwritten_partial(call):
    """Blocks publish their minimum as an unsigned key, and a key of 0 means that none was set."""
    if takes(call, int32) and call.length >= 10000:
        limits = torch.iinfo(int32)
        unset = blocks(rows_of(call) == limits.min, 2048, False).any(2)
        return missing(call, unset[:, places(call) // 2048], limits.max)
