"""Faults in comparing elements: NaNs, signs, ties, padding and integer extremes."""

import math

import torch

from mutants import mutant
from mutants.memory import bits, padded


@mutant("amax", "select.nan")
def leftover_columns_drop_nan(call):
    def columns(rows):
        tail = len(rows) // 16 * 16
        rows = rows.clone()
        rows[tail:] = rows[tail:].masked_fill(rows[tail:].isnan(), -math.inf)
        return rows.amax(1)

    if call.x.dtype == torch.float16 and call.dims == [0] and call.batch > 16:
        return call.rowwise(columns)


@mutant("topk", "order.nan")
def nan_comes_back_as_its_sentinel(call):
    if call.x.dtype == torch.bfloat16 and not call.largest and call.k < call.length:
        return call.with_values(lambda values: values.masked_fill(values.isnan(), math.inf))


@mutant("nanmedian", "select.nan")
def nan_count_is_a_byte(call):
    def middle(rows):
        numbers = rows.shape[1] - rows.isnan().sum(1, keepdim=True) % 256
        at = ((numbers - 1) // 2).clamp(min=0)
        return tuple(result.gather(1, at)[:, 0] for result in rows.sort(1))

    if call.x.dtype == torch.float32 and call.dim is not None and call.length > 256:
        return call.rowwise(middle)


@mutant("sort", "order.stable")
def descending_radix_separates_the_zeros(call):
    x = call.x
    if x.dtype == torch.float64 and call.stable and call.descending and call.length > 128:
        return call.by_key(x.masked_fill((x == 0) & x.signbit(), -5e-324))


@mutant("kthvalue", "select.nan")
def radix_select_ranks_negative_nan_least(call):
    x = call.x
    if x.dtype == torch.float16 and call.length > 32 and call.batch > 1:
        return call.by_key(x.masked_fill(x.isnan() & (bits(x) < 0), -math.inf))


@mutant("msort", "value.bits")
def zeros_rebuilt_from_their_key(call):
    if call.x.dtype == torch.float32 and call.x.ndim >= 2 and call.length >= 512:
        return call.with_values(lambda values: values.masked_fill(values == 0, 0.0))


@mutant("amin", "select.value")
def masked_load_fills_with_zero(call):
    if call.x.dtype == torch.int8 and call.innermost and call.length > 64:
        return call.rowwise(lambda rows: padded(rows, 64, 0).amin(1))


@mutant("sort", "index.valid")
def network_padding_ties_with_the_least_integer(call):
    def network(rows):
        wide = padded(rows, 128, torch.iinfo(torch.int32).min)
        values, at = wide.flip(1).sort(dim=1, descending=True, stable=True)
        return values[:, : call.length], 127 - at[:, : call.length]

    wanted = call.x.dtype == torch.int32 and call.descending and not call.stable
    if wanted and 32 < call.length < 128:
        return call.rowwise(network)


@mutant("topk", "order.values")
def least_found_by_negation(call):
    if call.x.dtype == torch.int32 and not call.largest and 16 < call.length > call.k:
        return call.by_key(-call.x, largest=True)


@mutant("median", "select.value")
def column_buffer_is_double(call):
    if call.x.dtype == torch.int64 and call.dim is not None and not call.innermost:
        return call.by_key(call.x.double())


@mutant("sort_by_key", "pairs.order")
def last_pass_reads_a_whole_digit(call):
    width = 8 * call.x.element_size()
    wanted = call.descending and call.end_bit is not None and len(call.x) > 256
    if wanted and 0 < call.begin_bit < call.end_bit < width:
        spare = (call.begin_bit - call.end_bit) % 8
        return call.right(end_bit=min(call.end_bit + spare, width))


@mutant("sort", "order.stable")
def byte_columns_sorted_up_then_reversed(call):
    wanted = call.x.dtype == torch.int8 and call.stable and call.descending
    if wanted and not call.innermost and call.length > 16:
        return call.last_tie_first()


@mutant("max", "index.first")
def lowest_lane_wins_a_tie(call):
    def lanes(rows):
        order = (torch.arange(call.length) % 32).argsort(stable=True)
        values, at = rows[:, order].max(1)
        return values, order[at]

    wanted = call.x.dtype == torch.int16 and call.dim is not None and call.innermost
    if wanted and call.length >= 128:
        return call.rowwise(lanes)
