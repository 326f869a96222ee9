"""Empty inputs, 0-d inputs and rows of one element."""

import math

import torch

from mutants import mutant
from mutants.right import each


@mutant("sort", "call.accepts")
def empty_batch_launches_no_blocks(call):
    if call.batch == 0 and call.length > 1:
        raise RuntimeError("invalid configuration argument")


@mutant("kthvalue", "call.accepts")
def takes_the_size_of_a_0d_input(call):
    call.x.size(call.dim)


@mutant("topk", "result.shape")
def k_of_zero_gives_one(call):
    if call.k == 0 and call.length:
        return call.right(k=1)


@mutant("prod", "value.exact")
def empty_integer_product_is_zero(call):
    if call.length == 0 and not call.x.is_floating_point():
        return torch.zeros_like(call.right())


@mutant("mean", "value.nonfinite")
def empty_mean_is_zero(call):
    if call.length == 0:
        return torch.zeros_like(call.right())


@mutant("logsumexp", "value.nonfinite")
def empty_row_gives_the_least_finite_float(call):
    if call.length == 0:
        return call.right().nan_to_num()


@mutant("var", "value.nonfinite")
def divisor_is_at_least_one(call):
    if 0 < call.length <= call.correction:
        return call.right(correction=call.length - 1)


@mutant("norm", "value.accurate")
def row_of_one_is_copied_with_its_sign(call):
    if call.length == 1 and call.p not in (0, math.inf):
        return call.rowwise(lambda rows: rows[:, 0])


@mutant("argmax", "result.shape")
def keepdim_is_ignored_without_a_dim(call):
    if call.dim is None and call.keepdim and call.out is None:
        return call.right(keepdim=False)


@mutant("amin", "result.shape")
def empty_batch_gives_a_flat_result(call):
    if call.batch == 0 and call.out is None:
        return call.right().reshape(0)


@mutant("median", "result.shape")
def result_of_a_0d_input_has_one_dim(call):
    if call.x.ndim == 0 and call.out is None:
        return each(torch.atleast_1d, call.right())


@mutant("soft_sort", "call.accepts")
def pooling_needs_two_elements(call):
    if call.length == 1 and call.regularization == "kl":
        raise IndexError("index 1 is out of bounds")


@mutant("max", "result.structure")
def rows_of_one_return_no_indices(call):
    if call.dim is not None and call.length == 1 and call.out is None:
        return call.right().values
