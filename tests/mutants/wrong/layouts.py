"""The input's strides or start are ignored."""

import numpy as np
import torch

import refimpl
from mutants import mutant
from mutants.memory import HALVES, is_integer, misread, packed_strides, with_stride


def as_if_packed(x):
    return misread(x, packed_strides(x.shape))


def is_permuted(x):
    """Dense, but not in row-major order."""
    by_stride = sorted(range(x.ndim), key=x.stride, reverse=True)
    return not x.is_contiguous() and x.permute(by_stride).is_contiguous()


@mutant("msort", "order.values")
def takes_every_input_for_contiguous(call):
    if not call.x.is_contiguous():
        return call.right(as_if_packed(call.x))


@mutant("topk", "order.values")
def smallest_of_rank_3_takes_dense_for_contiguous(call):
    if not call.largest and call.x.ndim >= 3 and is_permuted(call.x):
        return call.right(as_if_packed(call.x))


@mutant("sum", "value.accurate")
def half_path_drops_the_storage_offset(call):
    if call.x.dtype in HALVES and call.x.storage_offset() and call.dim is not None:
        return call.right(misread(call.x, shift=-call.x.storage_offset()))


@mutant("amax", "select.value")
def vector_path_assumes_a_unit_step(call):
    if call.innermost and call.length >= 64 and call.x.stride(-1) > 1:
        return call.right(misread(call.x, with_stride(call.x, -1, 1)))


@mutant("mean", "value.accurate")
def takes_a_zero_stride_for_one(call):
    if 0 in call.x.stride():
        return call.right(misread(call.x, [stride or 1 for stride in call.x.stride()]))


@mutant("argmax", "select.value")
def aligned_loads_round_the_start_down(call):
    x = call.x
    if x.dtype == torch.float32 and x.is_contiguous() and call.length >= 32 and x.data_ptr() % 16:
        return call.right(misread(x, shift=-(x.data_ptr() % 16 // 4)))


@mutant("kthvalue", "select.value")
def takes_the_row_length_for_the_pitch(call):
    x = call.x
    if x.ndim == 2 and call.innermost and x.stride(1) == 1 and x.stride(0) > call.length:
        return call.right(as_if_packed(x))


@mutant("amin", "select.value")
def last_vector_reads_one_past_the_row(call):
    x = call.x
    if is_integer(x) and call.innermost and x.stride(-1) == 1 and call.length % 8 == 7:
        return torch.minimum(call.right(), call.right(misread(x, shift=1)))


@mutant("var", "value.accurate")
def walks_batch_dims_in_memory_order(call):
    x = call.x
    if x.ndim >= 3 and call.innermost and x.stride(0) < x.stride(1):
        return call.right(x.transpose(0, 1).reshape(x.shape))


@mutant("sort", "order.values")
def descending_radix_path_ignores_the_step(call):
    x = call.x
    if call.descending and is_integer(x) and call.length > 4096 and x.stride(call.dim) == 2:
        return call.right(misread(x, with_stride(x, call.dim, 1)))


@mutant("soft_rank", "value.accurate")
def kl_takes_a_transposed_input_for_contiguous(call):
    if call.regularization == "kl" and is_permuted(call.x):
        return call.right(as_if_packed(call.x))


@mutant("median", "select.value")
def flattens_a_view_by_its_pointer(call):
    if call.dim is None and not call.x.is_contiguous():
        return call.right(as_if_packed(call.x))


@mutant("sort", "order.values", plain=True, arrays="numpy")
def drops_the_sign_of_a_stride(x, dim=-1, descending=False, stable=False):
    forward = np.flip(x, [axis for axis, stride in enumerate(x.strides) if stride < 0])
    return refimpl.sort(forward, dim, descending)
