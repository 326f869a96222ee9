"""Faults that a rule could overlook. Only these were written with the rules in view."""

import torch

from mutants import mutant
from mutants.call import Delivered
from mutants.memory import HALVES, storage


@mutant("sort_by_key", "pairs.order")
def decoded_half_keys_lose_the_negative_zero(call):
    if call.x.dtype in HALVES:
        return call.with_values(lambda keys: keys.masked_fill(keys == 0, 0))


@mutant("sort_by_key", "result.fresh")
def payload_of_sorted_keys_is_returned_itself(call):
    keys, values = call.right()
    if len(keys) > 1 and values.equal(call.inputs[1]):
        return keys, call.inputs[1]


@mutant("topk", "input.unchanged")
def adds_a_batch_dim_to_its_input_in_place(call):
    if call.x.ndim == 1:
        results = call.right()
        call.x.unsqueeze_(0)
        return results


@mutant("mode", "index.matches")
def index_of_a_row_with_nan_is_zero(call):
    if call.x.is_floating_point():
        has_nan = call.x.isnan().any(call.dim, call.keepdim)
        return call.with_indices(lambda indices: indices.masked_fill(has_nan, 0))


@mutant("sum", "out.bounds")
def writes_its_own_dtype_to_any_out(call):
    result, out = call.right(), call.out
    if out is not None and out.device == result.device and out.itemsize < result.itemsize:
        span = out.numel() * result.itemsize // out.itemsize
        storage(out)[out.storage_offset() :][:span] = torch.zeros((), dtype=out.dtype)
        return Delivered(out)
