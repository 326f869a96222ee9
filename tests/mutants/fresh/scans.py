"""Reported faults of scans and of softmax."""

import math

import torch

from mutants import mutant
from mutants.memory import misread, packed_strides


@mutant("cumsum", "value.accurate", tier="full")
def third_level_carries_go_to_the_first_row(call):
    """https://github.com/IntelPython/dpnp/pull/3063"""

    def scan(rows):
        sums = rows.to(call.right().dtype).cumsum(1)
        carries = sums[1:, 2**20 - 1 : 2**20].clone()
        sums[1:, 2**20 :] -= carries
        sums[0, 2**20 :] += carries.sum()
        return sums

    if call.length > 2**20 and call.batch > 1:
        return call.rowwise(scan)


@mutant("cumsum", "value.accurate")
def too_many_columns_launch_nothing(call):
    """https://github.com/PaddlePaddle/Paddle/pull/43777"""
    if call.x.is_floating_point() and not call.innermost and call.batch > 65535:
        return call.with_values(torch.zeros_like)


@mutant("cumsum", "value.exact")
def bools_are_counted_in_a_byte(call):
    """https://github.com/pytorch/pytorch/issues/96614"""
    if call.x.dtype == torch.bool and call.dtype is None and call.length > 127:
        return call.right().to(torch.int8).long()


@mutant("cumsum", "value.exact")
def narrow_dtype_returns_the_input(call):
    """https://github.com/pytorch/pytorch/issues/90635"""
    if call.x.dtype == torch.int64 and call.dtype in (torch.int8, torch.int16):
        return call.x.to(call.right().dtype)


@mutant("cummax", "select.value")
def row_pitch_is_taken_for_the_width(call):
    """https://github.com/tile-ai/tilelang/issues/2523"""
    x = call.x
    if x.ndim == 2 and x.numel() and x.stride(1) == 1 and x.stride(0) > x.shape[1]:
        return call.right(misread(x, packed_strides(x.shape)))


@mutant("cummin", "select.nan")
def nan_is_passed_over(call):
    """https://github.com/ml-explore/mlx/issues/4044"""
    if call.x.is_floating_point() and call.x.isnan().any():
        return call.right(call.x.masked_fill(call.x.isnan(), math.inf))


@mutant("logcumsumexp", "value.nonfinite")
def neighbouring_masked_elements_give_nan(call):
    """https://github.com/pytorch/pytorch/issues/52213"""

    def scan(rows):
        poisoned = torch.zeros_like(rows, dtype=torch.bool)
        poisoned[:, 1:] = rows[:, 1:].isneginf() & rows[:, :-1].isneginf()
        return rows.double().logcumsumexp(1).masked_fill(poisoned, math.nan)

    wanted = call.x.dtype == torch.float32 and call.x.ndim > 1 and call.innermost
    if wanted and call.x.isneginf().any():
        return call.rowwise(scan)


@mutant("softmax", "value.accurate")
def last_warp_of_odd_float64_rows_is_dropped(call):
    """https://github.com/pytorch/pytorch/issues/147284"""

    def normalize(rows):
        weights = (rows - rows.amax(1, keepdim=True)).exp()
        totals = weights.sum(1, keepdim=True)
        totals[1::2] -= weights[1::2, call.length // 32 * 32 :].sum(1, keepdim=True)
        return weights / totals

    wanted = call.x.dtype == torch.float64 and call.innermost and call.batch > 1
    if wanted and 512 < call.length < 1024 and call.length % 2 and call.length % 32 != 31:
        return call.rowwise(normalize)


@mutant("softmax", "value.nonfinite")
def wholly_masked_block_poisons_the_row(call):
    """https://github.com/flashinfer-ai/flashinfer/pull/1178"""
    if call.x.dtype == torch.float32 and call.innermost and call.length > 4096:
        poisoned = call.x[..., :4096].isneginf().all(-1, keepdim=True)
        if poisoned.any():
            return call.right().masked_fill(poisoned, math.nan)


@mutant("softmax", "value.nonfinite")
def vectors_of_bfloat16_columns_skip_the_maximum(call):
    """https://github.com/pytorch/pytorch/pull/62897"""

    def normalize(rows):
        weights = rows.float().exp()
        return weights / weights.sum(1, keepdim=True)

    wanted = call.x.dtype == torch.bfloat16 and call.dtype is None and call.x.ndim > 1
    if wanted and math.prod(call.x.shape[call.dims[0] + 1 :]) >= 16:
        return call.rowwise(normalize)


@mutant("log_softmax", "value.careful", warns=True)
def maximum_absorbs_the_logarithm(call):
    """https://github.com/pytorch/pytorch/issues/38839"""
    if call.x.dtype == torch.float32 and call.dtype is None and call.innermost:
        return call.rowwise(lambda rows: rows - rows.logsumexp(1, keepdim=True))


@mutant("log_softmax", "value.accurate")
def tails_of_unaligned_rows_are_not_written(call):
    """https://github.com/pytorch/pytorch/pull/36485"""

    def leave_tails(rows):
        shifts = torch.arange(len(rows))[:, None] * call.length % 4
        unwritten = torch.arange(call.length) >= call.length - shifts
        return torch.where(unwritten, rows, rows.log_softmax(1))

    wanted = call.x.dtype == torch.float32 and call.dtype is None and call.innermost
    if wanted and call.batch > 1 and call.length > 1024 and call.length % 4:
        return call.rowwise(leave_tails)
