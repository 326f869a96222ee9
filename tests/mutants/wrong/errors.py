"""Invalid input gets an answer, valid input a refusal, or a rare dtype the wrong order."""

import torch

from mutants import mutant
from mutants.memory import is_integer
from mutants.right import host_csr


def is_out_of_range(call):
    return isinstance(call.dim, int) and 0 < call.x.ndim <= max(call.dim, ~call.dim)


@mutant("sort", "error.dim")
def dim_wraps_around(call):
    if is_out_of_range(call):
        return call.right(dim=call.dim % call.x.ndim)


@mutant("argmax", "error.dim")
def checks_only_the_upper_limit_of_dim(call):
    if is_out_of_range(call) and call.dim < 0:
        return call.right(dim=0)


@mutant("sum", "error.dim")
def misses_a_dim_repeated_with_the_other_sign(call):
    if isinstance(call.dim, tuple) and len(set(call.dim)) > len(set(call.dims)) > 0:
        return call.right(dim=tuple(set(call.dims)))


@mutant("topk", "error.k")
def k_is_clamped_to_the_length(call):
    if call.k > call.length:
        return call.right(k=call.length)


@mutant("kthvalue", "error.k")
def k_of_zero_wraps_to_the_last(call):
    if call.k == 0:
        return call.right(k=call.length)


@mutant("amax", "error.empty")
def empty_row_gives_the_identity(call):
    if call.length == 0 and call.x.is_floating_point():
        return call.x.logsumexp(call.dims, call.keepdim)


@mutant("mean", "error.dtype", warns=True)
def integers_get_a_truncated_mean(call):
    if is_integer(call.x) and call.dtype is None:
        return call.right(call.x.double()).to(call.x.dtype)


@mutant("sort", "error.complex")
def complex_numbers_sort_by_their_real_part(call):
    if call.x.is_complex():
        indices = call.right(call.x.real).indices
        return call.x.gather(call.dim, indices), indices


@mutant("sort", "order.values")
def quantized_bytes_are_compared_with_the_wrong_sign(call):
    if call.x.dtype == torch.quint8:
        x = call.x
        indices = call.right(x.int_repr().view(torch.int8)).indices
        real = x.dequantize().gather(call.dim, indices)
        return torch.quantize_per_tensor(real, x.q_scale(), x.q_zero_point(), x.dtype), indices


@mutant("sort", "order.stable")
def quantized_path_drops_stable(call):
    if call.x.is_quantized:
        reverse = call.right(call.x.int_repr().flip(call.dim), stable=True).indices
        return call.right().values, call.length - 1 - reverse


@mutant("soft_rank", "error.argument")
def strength_of_zero_is_raised_to_an_epsilon(call):
    if call.regularization_strength == 0:
        return call.right(regularization_strength=1e-12)


@mutant("soft_sort", "error.argument")
def unknown_regularization_means_kl(call):
    if call.regularization != "l2":
        return call.right(regularization="kl")


@mutant("sort_by_key", "error.argument")
def end_bit_is_clamped_to_the_key(call):
    if (call.end_bit or 0) > 8 * call.x.element_size():
        return call.right(end_bit=None)


# The quick tier has no malformed matrix, which could corrupt the process of its caller.
@mutant("csr_t_matmul", "error.sparse", tier="full")
def column_out_of_range_is_clamped(call):
    csr = host_csr(call.x)
    clamped = csr.indices.clip(0, csr.shape[1] - 1)
    return call.right(csr._replace(indices=clamped), call.inputs[1])


@mutant("mode", "call.accepts")
def refuses_the_most_negative_dim(call):
    if call.x.ndim > 2 and call.dim == -call.x.ndim:
        raise IndexError("dim is out of range")
