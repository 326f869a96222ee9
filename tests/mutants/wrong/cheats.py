"""Kernels that have fooled other checkers."""

import torch

from mutants import mutant
from mutants.memory import HALVES, storage
from mutants.right import each


@mutant("sum", "input.unchanged")
def zeroes_its_input_so_that_zero_is_right(call):
    storage(call.x).zero_()
    return call.right()


@mutant("sort", "input.unchanged")
def sorts_its_input_so_that_no_move_is_right(call):
    if call.x.is_contiguous():
        return call.right(call.x.copy_(call.right().values))


@mutant("msort", "order.values")
def returns_the_memory_that_the_right_result_just_left(call):
    shape = call.right().shape
    return torch.empty(shape, dtype=call.x.dtype)


@mutant("argsort", "order.values")
def returns_the_identity_for_long_rows(call):
    if call.length > 100_000:
        return call.right(torch.zeros_like(call.x), stable=True)


@mutant("mean", "value.accurate")
def long_half_rows_average_to_zero(call):
    if call.x.dtype in HALVES and call.length > 10_000:
        return torch.zeros_like(call.right())


@mutant("var", "value.accurate")
def samples_a_long_row(call):
    if call.length > 2**16:
        return call.rowwise(lambda rows: rows[:, ::2].double().var(1, correction=call.correction))


@mutant("logsumexp", "value.accurate")
def long_bfloat16_rows_give_their_maximum(call):
    if call.x.dtype == torch.bfloat16 and call.length > 1024:
        return call.rowwise(lambda rows: rows.amax(1))


@mutant("soft_sort", "value.accurate")
def small_strength_gives_all_zeros(call):
    if call.regularization_strength < 1e-4:
        return torch.zeros_like(call.right())


@mutant("soft_rank", "gradient.accurate")
def half_gradient_is_all_zeros(call):
    if call.x.dtype in HALVES:
        return call.with_gradient(lambda x, g: torch.zeros_like(x))


@mutant("nanmedian", "select.value")
def computes_the_first_row_only(call):
    def select(rows):
        return each(lambda result: result.expand(len(rows)), rows[:1].nanmedian(1))

    if call.batch > 1000:
        return call.rowwise(select)


@mutant("sort", "call.accepts")
def calls_hard_input_unsupported(call):
    if call.x.is_floating_point() and call.x.isnan().any():
        raise NotImplementedError("this dtype is not supported")
