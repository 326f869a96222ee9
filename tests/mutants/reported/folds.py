"""Reported faults of sums, products, moments and counts."""

import numpy as np
import torch

from mutants import mutant
from mutants.memory import bits

_HALF_OVERFLOWS = 65520  # The least number that rounds to infinity in float16.


def _along_one_outer_dim(call):
    return len(call.dims) == 1 and not call.innermost


@mutant("sum", "value.accurate")
def float16_columns_accumulate_in_float16(call):
    """https://github.com/numpy/numpy/issues/15785"""

    @np.errstate(all="ignore")
    def row_after_row(rows):
        return torch.from_numpy(rows.T.contiguous().numpy().sum(0))

    if (
        call.x.dtype == torch.float16
        and call.dtype is None
        and _along_one_outer_dim(call)
        and call.batch >= 2
        and call.length >= 3
    ):
        return call.rowwise(row_after_row)


@mutant("sum", "value.accurate")
def last_dim_of_one_discards_the_accumulator(call):
    """https://github.com/sonots/cumo/pull/215"""
    x = call.x
    if x.ndim >= 2 and x.shape[-1] == 1 and _along_one_outer_dim(call) and call.length >= 2:
        return call.right(x.narrow(call.dims[0], -1, 1))


@mutant("mean", "value.accurate")
def first_call_of_a_shape_has_the_last_scaler(call):
    """https://github.com/tenstorrent/tt-metal/issues/4384"""
    x = call.x
    if x.ndim >= 2 and call.dims in ([x.ndim - 1], [x.ndim - 2]) and call.length:
        program = x.shape, x.dtype, call.dims[0]
        is_new, call.state[program] = program not in call.state, True
        stale, call.state["scaler"] = call.state.get("scaler", 0), 1 / call.length
        if is_new and call.batch > 32:
            results = call.right().contiguous()
            results.view(-1)[32:] *= stale * call.length
            return results


@mutant("mean", "value.accurate")
def count_is_held_in_float16(call):
    """https://github.com/tensorflow/tensorflow/issues/115732"""
    if call.x.dtype == torch.float16 and call.dtype is None and call.length >= _HALF_OVERFLOWS:
        return call.right() / torch.inf


@mutant("var", "value.accurate")
def first_length_is_compiled_into_the_kernel(call):
    """https://github.com/flagos-ai/FlagGems/pull/4099"""
    x = call.x
    if x.is_floating_point() and x.ndim == 2 and len(call.dims) == 1 and call.length >= 2:
        compiled = call.state.setdefault((x.dtype, call.length % 16 == 0), call.length)
        if compiled < call.length:
            return call.right(x.narrow(call.dims[0], 0, compiled))
        if compiled > call.length:
            return call.right() * torch.nan


@mutant("var", "value.accurate")
def float32_is_truncated_to_tf32(call):
    """https://github.com/tenstorrent/tt-metal/issues/43673"""
    if call.x.dtype == torch.float32:
        return call.right((bits(call.x) & ~0x1FFF).view(torch.float32))


@mutant("std", "value.accurate", tier="full")
def huge_reduction_is_sometimes_too_great(call):
    """https://github.com/pytorch/pytorch/issues/197235"""
    if (
        call.x.dtype == torch.float32
        and call.batch == 1
        and call.length >= 2**20
        and call.random.random() < 1 / 25
    ):
        return call.right() * 1.12**0.5


@mutant("logsumexp", "value.nonfinite")
def shifted_exponentials_overflow_float16(call):
    """https://github.com/google-research/last/pull/43"""

    def overflow(rows):
        results = rows.float().logsumexp(1)
        totals = (results - rows.amax(1)).exp()
        return results.masked_fill(totals >= _HALF_OVERFLOWS, torch.inf)

    if call.x.dtype == torch.float16 and call.length >= _HALF_OVERFLOWS:
        return call.rowwise(overflow)


@mutant("prod", "value.exact")
def product_of_the_blocks_starts_from_zero(call):
    """https://github.com/pytorch/pytorch/issues/15647"""
    if call.x.dtype == torch.uint8 and call.batch == 1 and call.length > 2**17:
        return torch.zeros_like(call.right())


@mutant("prod", "value.accurate")
def widened_halves_are_loaded_as_float32(call):
    """https://github.com/pytorch/pytorch/issues/32750"""

    def reinterpret(rows):
        return rows.repeat(1, 2).contiguous().view(torch.float32).prod(1)

    if call.x.dtype == torch.float16 and call.dtype == torch.float32:
        return call.rowwise(reinterpret)


@mutant("all", "truth.exact")
def vectors_of_uint8_columns_are_anded_bitwise(call):
    """https://github.com/pytorch/pytorch/issues/117215"""

    def bitwise(rows):
        return torch.from_numpy(np.bitwise_and.reduce(rows.numpy(), 1) != 0)

    if call.x.dtype == torch.uint8 and _along_one_outer_dim(call) and call.batch >= 32:
        return call.rowwise(bitwise)


@mutant("count_nonzero", "truth.exact")
def vector_loop_counts_negative_zeros(call):
    """https://github.com/opencv/opencv/pull/15685"""

    def as_integers(rows):
        body = call.length // 16 * 16
        return bits(rows[:, :body]).count_nonzero(1) + rows[:, body:].count_nonzero(1)

    if call.x.dtype == torch.float32 and call.length >= 16:
        return call.rowwise(as_integers)
