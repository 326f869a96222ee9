"""An index, a count or a grid dimension is too narrow."""

import torch

from mutants import mutant
from mutants.memory import HALVES, bits


def first_rows_only(call, count):
    """The rows after the first `count` stay as they were allocated."""

    def clear(result):
        result = result.contiguous()
        bits(result).view(call.batch, -1)[count:] = 0
        return result

    if call.batch > count and call.innermost and call.length:
        return call.with_values(clear)


@mutant("sort", "index.valid")
def short_rows_hold_indices_in_a_signed_byte(call):
    if 128 < call.length <= 256:
        return call.with_indices(lambda indices: indices.to(torch.int8).long())


@mutant("argsort", "index.valid")
def descending_packs_a_16_bit_key_with_a_16_bit_index(call):
    if call.descending and call.x.element_size() == 2 and call.length > 2**16:
        return call.right() & 0xFFFF


@mutant("topk", "index.matches")
def indices_travel_in_the_half_dtype_of_the_values(call):
    if call.x.dtype == torch.float16 and 2048 < call.length < 65504:
        return call.with_indices(lambda indices: indices.half().long().clamp(max=call.length - 1))


@mutant("argmax", "index.valid")
def index_is_held_in_float32(call):
    if call.length > 2**24:
        return call.right().float().long()


@mutant("argsort", "index.valid")
def index_has_24_bits_beside_a_digit(call):
    if call.length > 2**24:
        return call.right() & 0xFFFFFF


@mutant("min", "index.matches")
def byte_lanes_count_their_steps_in_a_byte(call):
    if call.x.element_size() == 1 and call.dim is not None and call.length > 32 * 256:
        return call.with_indices(lambda indices: indices % (32 * 256))


@mutant("mode", "mode.frequent")
def counts_wrap_at_256(call):
    def select(rows):
        ordered = rows.sort(1).values.contiguous()
        rows = rows.contiguous()
        counts = torch.searchsorted(ordered, rows, right=True) - torch.searchsorted(ordered, rows)
        index = (counts % 256).argmax(1)
        return rows.gather(1, index[:, None])[:, 0], index

    if call.x.dtype in (torch.int8, torch.uint8) and call.length >= 256:
        return call.rowwise(select)


@mutant("sort", "order.values")
def grid_holds_65535_rows(call):
    return first_rows_only(call, 65535)


@mutant("logsumexp", "value.accurate")
def grid_of_four_rows_a_block_holds_65535_blocks(call):
    return first_rows_only(call, 4 * 65535)


@mutant("mean", "value.accurate")
def count_is_rounded_to_the_half_dtype(call):
    if call.x.dtype in HALVES and call.dtype is None and call.length > 256:
        count = torch.tensor(call.length).to(call.x.dtype)
        return call.rowwise(lambda rows: rows.double().sum(1) / count)


@mutant("soft_rank", "value.accurate")
def sum_of_ranks_overflows_int32(call):
    n = call.length
    if call.regularization == "l2" and n * (n + 1) >= 2**31:
        return call.right() - 2**31 / n


@mutant("nanmedian", "select.value")
def count_of_numbers_has_16_bits(call):
    def select(rows):
        middle = (((~rows.isnan()).sum(1, keepdim=True) & 0xFFFF) - 1).clamp(min=0) // 2
        return tuple(result.gather(1, middle)[:, 0] for result in rows.sort(1))

    if call.x.is_floating_point() and call.dim is not None and call.length >= 2**16:
        return call.rowwise(select)
