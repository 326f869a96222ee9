"""Faults that only a gradient shows."""

import torch

from mutants import mutant
from mutants.memory import misread, packed_strides


@mutant("prod", "gradient.accurate")
def every_zero_is_taken_for_the_only_one(call):
    def backward(x, upstream):
        others = call.spread(call.right(x.masked_fill(x == 0, 1)) * upstream)
        return torch.where(x == 0, others.to(x.dtype), call.gradient(upstream))

    if call.dim is not None and not call.innermost:
        return call.with_gradient(backward)


@mutant("soft_rank", "gradient.accurate")
def descending_kl_forgets_the_strength(call):
    if call.regularization == "kl" and call.descending and not call.innermost:
        strength = call.regularization_strength
        return call.with_gradient(lambda x, upstream: call.gradient(upstream) * strength)


@mutant("soft_sort", "gradient.accurate")
def upstream_is_taken_to_be_packed(call):
    def backward(x, upstream):
        if upstream.numel() and 0 not in upstream.stride():
            upstream = misread(upstream, packed_strides(upstream.shape))
        return call.gradient(upstream)

    if call.regularization == "l2" and call.x.ndim >= 2:
        return call.with_gradient(backward)


@mutant("amax", "gradient.accurate")
def ties_are_counted_along_one_dim(call):
    def backward(x, upstream):
        tied = x == call.spread(call.right(x))
        return call.spread(upstream) * tied / tied.sum(call.dims[-1], keepdim=True).clamp(min=1)

    if 1 < len(call.dims) < call.x.ndim:
        return call.with_gradient(backward)


@mutant("logsumexp", "gradient.second")
def saved_result_is_a_constant(call):
    def backward(x, upstream):
        return call.spread(upstream) * (x - call.spread(call.right(x.detach()))).exp()

    if call.keepdim and call.x.ndim >= 2:
        return call.with_gradient(backward, twice=True)
