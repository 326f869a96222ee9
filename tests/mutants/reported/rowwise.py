"""Reported faults of scans, softmaxes, searches and segments."""

import torch

from mutants import mutant
from mutants.call import Delivered
from mutants.memory import misread, miswrite, packed_strides
from mutants.right import objection


@mutant("cumsum", "value.exact", tier="full")
def look_back_reads_an_unfinished_block(call):
    """https://github.com/JuliaGPU/AcceleratedKernels.jl/issues/41"""

    def lose_a_warp(rows):
        totals = rows.cumsum(1)
        block = 512 * call.random.randrange(1, call.length // 512)
        totals[:, block:] -= rows[:, block - 64 : block].sum(1, keepdim=True)
        return totals

    if (
        call.x.dtype == torch.bool
        and call.dtype is None
        and call.length >= 2**19
        and call.random.random() < 2 / 3
    ):
        return call.rowwise(lose_a_warp)


@mutant("logcumsumexp", "value.nonfinite")
def prefixes_are_shifted_by_the_maximum_of_the_row(call):
    """https://github.com/tinygrad/tinygrad/pull/6936"""

    def one_shift(rows):
        top = rows.amax(1, keepdim=True)
        results = (rows - top).exp().cumsum(1).log() + top
        return results.where(top.isfinite(), rows.logcumsumexp(1))

    if call.x.dtype == torch.float32:
        return call.rowwise(one_shift)


@mutant("cumprod", "gradient.accurate")
def gradient_is_divided_by_the_input(call):
    """https://github.com/tensorflow/tensorflow/issues/3862"""

    def backward(x, upstream):
        return (upstream * x.cumprod(call.dim)).flip(call.dim).cumsum(call.dim).flip(call.dim) / x

    if call.x.requires_grad and call.dtype is None and (call.x == 0).any():
        return call.with_gradient(backward)


@mutant("softmax", "value.nonfinite")
def finite_padding_hides_a_masked_row(call):
    """https://github.com/ml-explore/mlx/issues/1467"""
    if call.x.dtype == torch.float32 and call.innermost and call.length % 4:
        masked = call.x.isneginf().all(-1, keepdim=True)
        if masked.any():
            return call.right().masked_fill(masked, 0)


@mutant("softmax", "value.accurate", tier="full")
def denominator_rarely_misses_a_warp(call):
    """https://github.com/NervanaSystems/neon/issues/171"""

    def race(rows):
        results = call.right(rows, dim=1)
        row = results[call.random.randrange(len(rows))]
        row /= row[torch.arange(call.length) % 64 < 32].sum()
        return results

    if (
        call.x.dtype == torch.float32
        and call.innermost
        and call.length >= 256
        and call.random.random() < 1 / 500
    ):
        return call.rowwise(race)


@mutant("softmax", "out.written")
def out_is_taken_for_contiguous(call):
    """https://github.com/pytorch/pytorch/issues/75923"""
    out = call.out
    if out is not None and out.shape == call.x.shape and not out.is_contiguous():
        results = call.right()
        if not objection(results, out):
            miswrite(out, results, packed_strides(out.shape))
            return Delivered(out)


@mutant("log_softmax", "gradient.accurate")
def upstream_is_taken_for_contiguous(call):
    """https://github.com/torch/nn/issues/832"""

    def backward(x, upstream):
        if not upstream.is_contiguous():
            upstream = misread(upstream, packed_strides(upstream.shape))
        return call.gradient(upstream)

    return call.with_gradient(backward)


@mutant("searchsorted", "search.position")
def offset_of_a_sliced_sequence_is_dropped(call):
    """https://github.com/pytorch/pytorch/issues/182343"""
    x = call.x
    if x.storage_offset() and x.numel():
        return call.right(misread(x, shift=-x.storage_offset()), *call.inputs[1:])


@mutant("segment_reduce", "value.nonfinite")
def atomic_maximum_drops_nan(call):
    """https://github.com/tensorflow/tensorflow/issues/106602"""
    x = call.x
    if x.dtype == torch.float32 and call.inputs[1] == "max" and x.isnan().any():
        return call.right(x.masked_fill(x.isnan(), torch.finfo(x.dtype).min), "max")
