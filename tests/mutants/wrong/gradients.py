"""The results are right, and their first or second derivative is not."""

import torch

from mutants import mutant
from mutants.memory import HALVES, misread, packed_strides

FIRST, SECOND = "gradient.accurate", "gradient.second"


@mutant("sort", FIRST)
def descending_gathers_where_it_should_scatter(call):
    if call.descending:
        return call.with_gradient(lambda x, g: g.gather(call.dim, call.right(x).indices))


@mutant("sort", FIRST)
def stable_backward_sorts_again_with_ties_reversed(call):
    def backward(x, g):
        order = call.length - 1 - call.right(x.flip(call.dim)).indices
        return torch.zeros_like(x).scatter(call.dim, order, g)

    if call.stable:
        return call.with_gradient(backward)


@mutant("topk", FIRST)
def unselected_cells_are_never_cleared(call):
    if not call.sorted:
        return call.with_gradient(lambda x, g: x.scatter(call.dim, call.right(x).indices, g))


@mutant("amax", FIRST)
def every_tie_gets_the_whole_gradient(call):
    return call.with_gradient(lambda x, g: call.spread(g) * (x == call.spread(call.right(x))))


@mutant("median", FIRST)
def every_copy_of_the_median_gets_the_whole_gradient(call):
    if call.dim is not None:
        chosen = call.spread(call.right().values.detach())
        return call.with_gradient(lambda x, g: call.spread(g) * (x == chosen))


@mutant("prod", FIRST)
def divides_the_product_by_a_zero(call):
    return call.with_gradient(lambda x, g: (call.spread(g * call.right(x)) / x).nan_to_num(0))


@mutant("prod", FIRST)
def two_zeros_are_treated_as_one(call):
    def backward(x, g):
        others = call.gradient(g, x.masked_fill(x == 0, 1))
        return torch.where(x == 0, others, call.gradient(g))

    return call.with_gradient(backward)


@mutant("std", FIRST)
def constant_row_divides_zero_by_zero(call):
    return torch.var(call.x, **call.args).sqrt() if call.x.requires_grad else None


@mutant("var", FIRST)
def backward_assumes_the_default_correction(call):
    if call.length > 16:
        return call.with_gradient(lambda x, g: call.gradient(g, correction=1))


@mutant("mean", FIRST)
def divides_by_the_first_of_several_dims(call):
    if isinstance(call.dim, tuple) and len(call.dim) > 1:
        return call.with_gradient(lambda x, g: call.spread(g) / x.shape[call.dim[0]])


@mutant("norm", FIRST)
def zero_row_divides_zero_by_zero(call):
    if call.p == 2:
        return call.with_gradient(lambda x, g: x * call.spread(g / call.right(x)))


@mutant("logsumexp", FIRST)
def softmax_is_not_shifted(call):
    if call.x.dtype == torch.float32:
        return call.with_gradient(lambda x, g: x.exp() * call.spread(g / call.right(x).exp()))


@mutant("sum", FIRST)
def float64_upstream_passes_through_float32(call):
    if call.x.dtype == torch.float64:
        return call.with_gradient(lambda x, g: call.gradient(g).float().double())


@mutant("soft_sort", FIRST)
def upstream_is_taken_for_contiguous(call):
    return call.with_gradient(lambda x, g: call.gradient(misread(g, packed_strides(g.shape))))


@mutant("soft_rank", FIRST)
def backward_forgets_the_strength(call):
    if call.regularization == "kl":
        return call.with_gradient(lambda x, g: call.gradient(g) * call.regularization_strength)


@mutant("soft_rank", FIRST)
def descending_backward_forgets_the_sign(call):
    if call.descending and not call.innermost:
        return call.with_gradient(lambda x, g: -call.gradient(g))


@mutant("soft_rank", FIRST)
def kl_backward_overflows_at_a_small_strength(call):
    def backward(x, g):
        weights = (x / call.regularization_strength).exp()
        return call.gradient(g) * (weights / weights)

    if call.regularization == "kl" and call.regularization_strength < 0.1:
        return call.with_gradient(backward)


@mutant("soft_sort", FIRST)
def kl_backward_averages_like_l2(call):
    if call.regularization == "kl":
        return call.with_gradient(lambda x, g: call.gradient(g, regularization="l2"))


@mutant("soft_sort", FIRST)
def backward_cuts_blocks_at_256(call):
    def backward(x, g):
        ordered, order = x.sort(dim=-1, descending=call.descending, stable=True)
        parts = map(call.gradient, g.split(256, -1), ordered.split(256, -1))
        return torch.zeros_like(x).scatter(-1, order, torch.cat(list(parts), -1))

    if call.innermost and call.length > 256:
        return call.with_gradient(backward)


@mutant("kthvalue", "gradient.kept")
def half_path_leaves_the_graph(call):
    if call.x.dtype in HALVES and call.length > 16:
        return call.right(call.x.detach())


@mutant("soft_rank", SECOND)
def kl_backward_holds_the_input_constant(call):
    def backward(x, g):
        return call.gradient(g.detach()) + 0 * (x + g)

    if call.regularization == "kl":
        return call.with_gradient(backward, twice=True)


@mutant("logsumexp", SECOND)
def backward_uses_a_detached_result(call):
    def backward(x, g):
        return call.spread(g) * (x - call.spread(call.right(x.detach()))).exp()

    if call.x.dtype not in HALVES:
        return call.with_gradient(backward, twice=True)


@mutant("var", SECOND)
def backward_uses_a_detached_mean(call):
    def backward(x, g):
        deviations = x - x.detach().mean(call.dims, keepdim=True)
        return call.spread(g) * deviations * 2 / (call.length - call.correction)

    if call.x.dtype not in HALVES and call.length > 2:
        return call.with_gradient(backward, twice=True)


@mutant("soft_rank", "gradient.careful", warns=True)
def backward_adds_and_removes_a_large_offset(call):
    if call.x.dtype == torch.float32 and call.regularization == "l2":
        return call.with_gradient(lambda x, g: call.gradient(g + 64))
