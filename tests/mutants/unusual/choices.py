"""Other answers among ties, and other orders where none is promised."""

import torch

from mutants import legal
from mutants.memory import flip, gather
from mutants.right import as_tuple


def is_ordinary(call):
    """Whether the call is valid, on a real tensor that has a row to choose from."""
    call.right()
    return call.x.ndim > 0 and call.x.numel() > 0 and not call.x.is_quantized


@legal("sort")
@legal("topk")
def ties_fall_at_random_unless_stable(call):
    if is_ordinary(call) and not call.args.get("stable"):
        generator = torch.Generator().manual_seed(call.random.getrandbits(32))
        shape = [size if dim in call.dims else 1 for dim, size in enumerate(call.x.shape)]
        order = torch.randperm(call.length, generator=generator).view(shape).expand(call.x.shape)
        chosen = call.right(gather(call.x.detach(), call.dim, order)).indices
        return call.at(order.gather(call.dim, chosen))


@legal("median")
def last_of_the_ties(call):
    if is_ordinary(call) and call.dim is not None:
        return call.last_tie_first()


@legal("topk")
def unsorted_results_come_worst_first(call):
    if is_ordinary(call) and not call.sorted:
        return call.at(flip(call.right().indices, call.dim))


@legal("mode")
def greatest_of_the_most_frequent(call):
    if is_ordinary(call) and (call.x.dtype.is_signed or call.x.dtype == torch.uint8):
        x = call.x.detach()
        return call.by_key(-x if x.is_floating_point() else ~x)


@legal("amax")
def either_zero_of_a_tie(call):
    if is_ordinary(call):
        return call.right(call.x.flip(call.dims))


@legal("argsort")
def results_are_column_major_views_of_a_larger_buffer(call):
    (indices,) = as_tuple(call.right())
    buffer = indices.new_zeros((2, *reversed(indices.shape)))
    return buffer[1].permute(list(reversed(range(indices.ndim)))).copy_(indices)
