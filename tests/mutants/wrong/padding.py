"""The filler of a partial vector or block, or a wrong identity, leaks into the result."""

import math

import torch

from mutants import mutant
from mutants.memory import HALVES, is_integer, padded


@mutant("sort", "index.valid")
def filler_ties_with_the_greatest_integer(call):
    def network(rows):
        full = padded(rows, 32, torch.iinfo(rows.dtype).max)
        values, indices = full.flip(1).sort(dim=1, stable=True)
        return values[:, : call.length], full.shape[1] - 1 - indices[:, : call.length]

    if call.x.dtype in (torch.int32, torch.int64) and not (call.descending or call.stable):
        return call.rowwise(network)


@mutant("msort", "order.nan")
def infinite_filler_displaces_nan(call):
    def network(rows):
        return padded(rows, 16, math.inf).sort(1).values[:, : call.length]

    if call.x.is_floating_point() and call.length > 16:
        return call.rowwise(network)


@mutant("topk", "index.valid")
def finite_filler_beats_minus_infinity(call):
    if call.x.dtype in HALVES and call.largest:
        filler = torch.finfo(call.x.dtype).min
        return call.rowwise(lambda rows: padded(rows, 64, filler).topk(call.k, 1))


@mutant("amax", "select.value")
def masked_lanes_of_int8_load_zero(call):
    if call.x.dtype == torch.int8 and call.innermost and call.length > 32:
        return call.rowwise(lambda rows: padded(rows, 32, 0).amax(1))


@mutant("max", "select.value")
def starts_from_the_least_positive_float(call):
    if call.x.dtype == torch.float64 and call.dim is None:
        return call.right().clamp(min=torch.finfo(torch.float64).tiny)


@mutant("amin", "select.value")
def starts_from_the_greatest_finite_float(call):
    if call.x.dtype == torch.float32 and not call.innermost:
        return call.right().clamp(max=torch.finfo(torch.float32).max)


@mutant("argmin", "index.valid")
def nothing_beats_the_identity(call):
    def select(rows):
        values, indices = rows.min(1)
        return indices.masked_fill(values == torch.iinfo(rows.dtype).max, -1)

    if is_integer(call.x) and call.length > 1:
        return call.rowwise(select)


@mutant("min", "select.value")
def int64_starts_from_the_greatest_int32(call):
    if call.x.dtype == torch.int64:
        return call.with_values(lambda values: values.clamp(max=2**31 - 1))


@mutant("prod", "value.exact")
def masked_lanes_multiply_by_zero(call):
    if call.x.dtype == torch.int32 and call.length > 128:
        return call.rowwise(lambda rows: padded(rows, 8, 0).prod(1))


@mutant("var", "value.accurate")
def masked_lanes_deviate_from_the_mean(call):
    def fold(rows):
        deviations = padded(rows, 8, 0).double() - rows.double().mean(1, keepdim=True)
        return deviations.square().sum(1) / (call.length - call.correction)

    if call.x.dtype in HALVES and call.length > 512:
        return call.rowwise(fold)


@mutant("logsumexp", "value.accurate")
def masked_lanes_hold_a_merely_large_negative(call):
    if call.x.dtype == torch.float32:
        return call.rowwise(lambda rows: padded(rows, 16, -1e4).logsumexp(1))


@mutant("norm", "value.accurate")
def least_magnitude_sees_the_zero_filler(call):
    if call.p == -math.inf and call.length > 16 and call.innermost:
        return call.rowwise(lambda rows: padded(rows, 16, 0).abs().amin(1))


@mutant("mode", "index.valid")
def filler_joins_the_run_of_the_greatest_byte(call):
    def select(rows):
        return padded(rows, 4, 255).mode(1)

    if call.x.dtype == torch.uint8 and call.length > 32:
        return call.rowwise(select)
