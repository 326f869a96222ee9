"""Legal kernels that choose or add in another way than PyTorch does."""

import math

import torch

from mutants import legal
from mutants.memory import flip, is_integer
from mutants.right import host_csr, to_torch


@legal("mode")
def greatest_of_the_most_frequent(call):
    if is_integer(call.x) and call.x.is_signed() and call.x.ndim and call.x.numel():
        return call.by_key(~call.x)


@legal("kthvalue")
def last_index_of_the_value(call):
    values, _ = call.right(keepdim=True)
    if call.x.ndim and call.x.numel():
        x = call.x.detach()
        same = (x == values) | (x.isnan() & values.isnan())
        last = call.length - 1 - same.flip(call.dim).byte().argmax(call.dim, keepdim=True)
        return call.at(last if call.keepdim else last.squeeze(call.dim))


@legal("mean")
def divides_before_it_adds(call):
    if call.x.dtype in (torch.float16, torch.bfloat16, torch.float32) and call.dtype is None:
        return call.rowwise(lambda rows: (rows.double() / call.length).flip(1).sum(1))


@legal("norm")
def scales_by_the_largest_magnitude(call):
    def scaled(rows):
        rows = rows.double()
        top = rows.detach().abs().amax(1, keepdim=True)
        scale = torch.where((top > 0) & (top < math.inf), top, 1)
        return scale[:, 0] * torch.linalg.vector_norm(rows / scale, dim=1)

    if call.p == 2 and call.x.is_floating_point():
        return call.rowwise(scaled)


@legal("soft_rank")
def ranks_the_mirrored_row(call):
    x = call.x
    if x.ndim and x.is_floating_point():
        mirrored = x.flip(call.dim) if x.requires_grad else flip(x, call.dim)
        return call.right(mirrored).flip(call.dim)


@legal("csr_t_matmul")
def scatters_from_the_last_entry(call):
    csr, dense = call.inputs
    result = call.right()
    if result.dtype in (torch.float32, torch.float64) and dense.ndim == 2:
        host = host_csr(csr) if torch.is_tensor(csr) else csr
        rows = torch.repeat_interleave(to_torch(host.indptr).long().diff())
        terms = to_torch(host.data)[:, None] * dense[rows]
        columns = to_torch(host.indices).long()
        return torch.zeros_like(result).index_add_(0, columns.flip(0), terms.flip(0))
