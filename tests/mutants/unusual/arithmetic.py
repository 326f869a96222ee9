"""Other orders of summation, other accumulators and other formulas."""

import math

import numpy as np
import torch

from mutants import legal
from mutants.memory import padded
from mutants.right import attach, host_csr, to_numpy, to_torch


def accumulator(rows, dtype=None):
    """The rows in float32, or in float64 if the input or the result is."""
    wide = torch.float64 in (rows.dtype, dtype)
    return rows.to(torch.float64 if wide else torch.float32)


def folded(call, fold):
    """Float results from `fold` of NumPy rows in their accumulator, with PyTorch's gradient."""
    dtype = call.args.get("dtype")

    @np.errstate(all="ignore")
    def on_host(rows):
        return to_torch(fold(to_numpy(accumulator(rows, dtype))))

    if call.x.is_floating_point() and (dtype is None or dtype.is_floating_point):
        return attach(call.x, call.rowwise(on_host), lambda x, upstream: call.gradient(upstream))


@legal("sum")
def one_by_one_in_float32(call):
    return folded(call, lambda rows: rows.cumsum(1)[:, -1])


@legal("sum")
def extended_precision_from_the_far_end(call):
    return folded(call, lambda rows: rows[:, ::-1].sum(1, np.longdouble).astype(np.float64))


@legal("mean")
def eight_lanes_times_the_reciprocal(call):
    def fold(rows):
        lanes = to_numpy(padded(to_torch(rows), 8, 0)).reshape(len(rows), -1, 8).cumsum(1)[:, -1]
        return lanes.sum(1) * (1 / rows.dtype.type(call.length))

    return folded(call, fold)


@legal("var")
def welford_in_lanes_merged_by_chan(call):
    def welford(columns):
        mean, squares = np.zeros((2, *columns.shape[1:]), columns.dtype)
        for count, column in enumerate(columns, 1):
            step = column - mean
            mean += step / count
            squares += step * (column - mean)
        return mean, squares

    def fold(rows):
        depth = max(d for d in range(1, 65) if call.length % d == 0)
        means, squares = welford(rows.reshape(len(rows), depth, -1).swapaxes(0, 1))
        between = depth * np.square(means - means.mean(1, keepdims=True))
        return (squares + between).sum(1) / max(call.length - call.correction, 0)

    return folded(call, fold)


@legal("std")
def two_passes_in_order(call):
    def fold(rows):
        deviations = rows - rows.cumsum(1)[:, -1:] / call.length
        squares = np.square(deviations).cumsum(1)[:, -1]
        return np.sqrt(squares / max(call.length - call.correction, 0))

    return folded(call, fold)


@legal("norm")
def scaled_by_the_greatest_magnitude(call):
    def fold(rows):
        peak = np.abs(rows).max(1)
        scale = np.where((peak > 0) & (peak < math.inf), peak, 1)
        return scale * (np.abs(rows / scale[:, None]) ** call.p).sum(1) ** (1 / call.p)

    if 1 <= call.p < math.inf:
        return folded(call, fold)


@legal("logsumexp")
def chain_of_logaddexp(call):
    return folded(call, lambda rows: np.logaddexp.reduce(rows, 1))


@legal("prod")
def mantissas_and_exponents_apart(call):
    def fold(rows):
        mantissas, exponents = np.frexp(rows)
        total = exponents.sum(1)
        while mantissas.shape[1] > 1:
            pairs = np.multiply.reduceat(mantissas, np.arange(0, mantissas.shape[1], 2), 1)
            mantissas, exponents = np.frexp(pairs)
            total += exponents.sum(1)
        return np.ldexp(mantissas[:, 0], total)

    return folded(call, fold)


@legal("csr_t_matmul")
def scatters_from_the_last_entry_in_float32(call):
    expected, csr = call.right(), host_csr(call.x)
    rows = np.repeat(np.arange(csr.shape[0]), np.diff(csr.indptr))
    terms = accumulator(call.x.values())[:, None] * accumulator(call.inputs[1])[rows]
    result = torch.zeros_like(expected, dtype=terms.dtype)
    return result.index_add_(0, to_torch(csr.indices).flip(0), terms.flip(0)).to(expected.dtype)


@legal("mean")
def divides_each_term_first(call):
    return folded(call, lambda rows: (rows / call.length).cumsum(1)[:, -1])
