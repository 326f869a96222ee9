"""Integers and bools are treated as floats, or with the wrong sign or width."""

import torch

from mutants import mutant
from mutants.memory import bits, is_integer


@mutant("sort", "order.values")
def descending_negates_the_least_integer(call):
    if call.descending and call.x.dtype in (torch.int16, torch.int32, torch.int64):
        return call.by_key(-call.x, descending=False)


@mutant("topk", "order.values")
def smallest_negates_an_unsigned_zero(call):
    if not call.largest and call.x.dtype == torch.uint8:
        return call.by_key(-call.x, largest=True)


@mutant("argsort", "order.values")
def uint64_is_compared_as_signed(call):
    if call.x.dtype == torch.uint64:
        return call.by_key(bits(call.x))


@mutant("sort", "order.values")
def counting_sort_takes_int8_for_unsigned(call):
    if call.x.dtype == torch.int8 and call.length >= 512 and call.batch > 1:
        return call.by_key(call.x.view(torch.uint8))


@mutant("median", "select.value")
def int64_is_compared_as_float64(call):
    if call.x.dtype == torch.int64 and call.dim is not None:
        return call.by_key(call.x.double())


@mutant("argmax", "select.value")
def vector_path_compares_int32_as_float32(call):
    if call.x.dtype == torch.int32 and call.innermost and call.length >= 16:
        return call.by_key(call.x.float())


@mutant("kthvalue", "select.value")
def radix_select_skips_the_low_byte_of_int64(call):
    if call.x.dtype == torch.int64 and call.length > 256:
        return call.by_key(call.x >> 8)


@mutant("sum", "value.exact")
def int64_is_added_in_float64(call):
    if call.x.dtype == torch.int64 and call.dtype is None:
        return call.right(call.x.double()).long()


@mutant("sum", "value.exact")
def int16_is_added_in_int32(call):
    if call.x.dtype == torch.int16 and call.dtype is None:
        return call.right().int().long()


@mutant("sum", "value.exact")
def bools_are_counted_in_byte_lanes(call):
    def count(rows):
        return sum(rows[:, lane::32].sum(1) % 256 for lane in range(32))

    if call.x.dtype == torch.bool and call.dtype is None and call.length >= 32:
        return call.rowwise(count)


@mutant("sum", "value.exact")
def uint32_is_sign_extended(call):
    if call.x.dtype == torch.uint32 and call.dtype is None:
        return call.right(bits(call.x))


@mutant("prod", "result.dtype")
def small_integers_keep_their_dtype(call):
    if is_integer(call.x) and call.dtype is None and call.out is None:
        return call.right().to(call.x.dtype)


@mutant("mode", "mode.frequent")
def a_bool_row_with_any_true_is_true(call):
    if call.x.dtype == torch.bool:
        return call.rowwise(lambda rows: rows.max(1))


@mutant("argsort", "result.dtype")
def short_rows_get_int32_indices(call):
    if call.out is None and call.length <= 32 and call.batch > 64:
        return call.right().int()
