"""Faults in finding the elements: layouts, ranks, empty shapes and narrow indices."""

import torch

from mutants import mutant
from mutants.memory import misread, packed_strides, with_stride
from mutants.right import each


@mutant("sort", "order.values")
def batch_dims_merged_in_memory_order(call):
    x = call.x
    wanted = x.dtype == torch.float64 and call.descending and x.ndim == 3 and call.innermost
    if wanted and x.stride(0) < x.stride(1):
        return call.right(x.transpose(0, 1).reshape(x.shape))


@mutant("sum", "value.accurate")
def vector_load_rounds_the_pointer_down(call):
    x = call.x
    wanted = x.dtype == torch.float32 and call.innermost and call.length >= 64
    if wanted and x.numel() and x.stride(-1) == 1 and (skew := x.data_ptr() % 16 // 4):
        return call.right(misread(x, shift=-skew))


@mutant("topk", "order.values")
def small_heap_ignores_the_step(call):
    x = call.x
    wanted = x.dtype == torch.int64 and not call.largest and call.k <= 8 and call.innermost
    if wanted and x.numel() and call.length >= 256 and x.stride(-1) > 1:
        return call.right(misread(x, with_stride(x, -1, 1)))


@mutant("var", "value.accurate")
def reduced_dims_merged_across_a_gap(call):
    x = call.x
    wanted = x.ndim >= 3 and x.numel() and sorted(call.dims) == [x.ndim - 2, x.ndim - 1]
    if wanted and x.stride(-1) == 1 and x.stride(-2) > x.shape[-1]:
        return call.right(misread(x, with_stride(x, -2, x.shape[-1])))


@mutant("csr_t_matmul", "value.accurate")
def wide_dense_operand_read_row_major(call):
    csr, dense = call.inputs
    wanted = dense.dtype == torch.float64 and dense.ndim == 2 and dense.shape[1] >= 4
    if wanted and not dense.is_contiguous() and dense.T.is_contiguous():
        return call.right(csr, misread(dense, packed_strides(dense.shape)))


@mutant("argmax", "select.value")
def offset_table_holds_four_dims(call):
    x = call.x
    wanted = x.ndim >= 5 and len(call.dims) == 1 and 0 < call.dims[0] < x.ndim - 1
    if wanted and not x.is_contiguous() and 1 in x.shape:
        return call.right(misread(x, with_stride(x, 0, 0)))


@mutant("logsumexp", "result.shape")
def empty_batch_returns_before_keepdim(call):
    if call.keepdim and call.x.ndim >= 3 and call.batch == 0 and call.length > 0:
        return call.right(keepdim=False)


@mutant("argmax", "select.value")
def column_index_shares_a_half_register(call):
    if call.x.dtype == torch.float16 and not call.innermost and len(call.dims) == 1:
        return call.with_indices(lambda at: at.half().long().clamp(0, call.length - 1))


@mutant("min", "select.value")
def rows_beyond_the_grid_wrap_around(call):
    if call.dim is not None and call.batch > 65535 and call.length > 1:
        row = torch.arange(call.batch) % 65535
        return each(lambda result: result.reshape(-1)[row].reshape(result.shape), call.right())


@mutant("argsort", "index.valid")
def counting_sort_has_short_offsets(call):
    if call.x.dtype in (torch.uint8, torch.int8) and call.descending and call.length > 65536:
        return call.with_indices(lambda at: at % 65536)
