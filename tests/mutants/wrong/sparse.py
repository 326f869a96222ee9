"""Faults in csr_t_matmul."""

import numpy as np
import torch

from mutants import mutant
from mutants.memory import misread, packed_strides
from mutants.right import host_csr, to_numpy, to_torch


def entries(call):
    """The column of each stored entry, and its row of products."""
    csr, dense = call.inputs
    rows = torch.repeat_interleave(csr.crow_indices().diff())
    return csr.col_indices().long(), csr.values().double()[:, None] * dense[rows].double()


def scattered(call, columns, terms):
    result = call.right()
    return torch.zeros_like(result).double().index_add_(0, columns, terms).to(result.dtype)


def sorted_on_bits(call, count):
    """Sorts the entries on the low bits of their columns, and stores the sum of each run."""
    result = torch.zeros_like(call.right())
    columns, terms = entries(call)
    order = (columns & (2**count - 1)).argsort(stable=True)
    runs, run = columns[order].unique_consecutive(return_inverse=True)
    sums = terms.new_zeros(len(runs), terms.shape[1]).index_add_(0, run, terms[order])
    return result.index_copy_(0, runs, sums.to(result.dtype))


@mutant("csr_t_matmul", "value.accurate")
def sorts_one_bit_too_few(call):
    if call.x.shape[1] > 1:
        return sorted_on_bits(call, (call.x.shape[1] - 1).bit_length() - 1)


@mutant("csr_t_matmul", "value.accurate")
def one_bit_too_few_just_above_a_large_power_of_two(call):
    if call.x.shape[1] > 256:
        return sorted_on_bits(call, (call.x.shape[1] - 2).bit_length())


@mutant("csr_t_matmul", "value.accurate")
def sorts_on_16_bits_at_most(call):
    if call.x.shape[1] > 2**16:
        return sorted_on_bits(call, 16)


@mutant("csr_t_matmul", "value.nonfinite")
def implicit_zeros_multiply_nan(call):
    poisoned = ~call.inputs[1].isfinite().all(0)
    return call.right().masked_fill(poisoned, torch.nan)


@mutant("csr_t_matmul", "value.nonfinite")
def stored_zeros_are_skipped(call):
    call.right()
    columns, terms = entries(call)
    stored = call.x.values() != 0
    return scattered(call, columns[stored], terms[stored])


@mutant("csr_t_matmul", "value.accurate")
def empty_rows_are_not_counted(call):
    call.right()
    csr = host_csr(call.x)
    starts = np.unique(csr.indptr)
    indptr = np.pad(starts, (0, len(csr.indptr) - len(starts)), "edge")
    return call.right(csr._replace(indptr=indptr), call.inputs[1])


@mutant("csr_t_matmul", "value.accurate")
def column_holds_1024_entries(call):
    call.right()
    columns, terms = entries(call)
    columns, order = columns.sort(stable=True)
    kept = torch.arange(len(columns)) - torch.searchsorted(columns, columns) < 1024
    return scattered(call, columns[kept], terms[order][kept])


@mutant("csr_t_matmul", "value.accurate")
def tail_of_a_wide_dense_row_is_dropped(call):
    width = call.inputs[1].shape[-1]
    if width > 32 and call.x.col_indices().dtype == torch.int32:
        return call.right() * (torch.arange(width) < width // 4 * 4)


@mutant("csr_t_matmul", "value.accurate")
def dense_is_taken_for_contiguous(call):
    csr, dense = call.inputs
    if not dense.is_contiguous():
        return call.right(csr, misread(dense, packed_strides(dense.shape)))


@mutant("csr_t_matmul", "value.accurate")
def float16_accumulates_in_the_result(call):
    if call.x.dtype == torch.float16:
        result = to_numpy(torch.zeros_like(call.right()))
        columns, terms = entries(call)
        np.add.at(result, to_numpy(columns), to_numpy(terms.half()))
        return to_torch(result)
