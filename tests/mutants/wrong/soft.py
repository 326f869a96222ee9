"""Faults in the values of soft sort and soft rank."""

import torch

from mutants import mutant
from mutants.memory import HALVES


def along_rows(call, rows, **changes):
    return call.right(rows, dim=-1, **changes)


@mutant("soft_rank", "value.accurate")
def descending_kl_mirrors_the_ascending_ranks(call):
    if call.descending and call.regularization == "kl":
        return call.length + 1 - call.right(descending=False)


@mutant("soft_sort", "value.accurate")
def descending_kl_flips_the_ascending_result(call):
    if call.descending and call.regularization == "kl" and call.x.dtype == torch.float64:
        return call.right(descending=False).flip(call.dim)


@mutant("soft_sort", "value.accurate")
def blocks_are_not_pooled_across_chunks(call):
    def pooled(rows):
        chunks = rows.sort(1, call.descending).values.split(1024, 1)
        return torch.cat([along_rows(call, chunk) for chunk in chunks], 1)

    if call.length > 1024 and call.x.is_floating_point():
        return call.rowwise(pooled)


@mutant("soft_rank", "value.accurate")
def pooling_stops_after_eight_rounds(call):
    def pooled(rows):
        scaled, order = (rows.double() / call.regularization_strength).sort(1)
        levels = scaled - torch.arange(1, call.length + 1)
        opens = torch.ones_like(order, dtype=torch.bool)
        for _ in range(8):
            opens[:, 1:] &= levels[:, 1:] > levels[:, :-1]
            block = opens.cumsum(1) - 1
            means = levels.scatter_reduce(1, block, levels, "mean", include_self=False)
            levels = means.gather(1, block)
        return scaled.scatter(1, order, scaled - levels)

    if call.regularization == "l2" and not call.descending and call.x.dtype == torch.float32:
        return call.rowwise(pooled)


@mutant("soft_rank", "value.accurate")
def tiny_strength_takes_hard_ranks_and_splits_ties(call):
    if call.regularization_strength <= 1e-6 and call.x.is_floating_point():
        return call.rowwise(lambda rows: rows.argsort(1, call.descending).argsort(1) + 1)


@mutant("soft_rank", "value.nonfinite")
def float16_block_sums_overflow(call):
    if call.x.dtype == torch.float16:
        return (call.right() * call.length) / call.length


@mutant("soft_rank", "value.accurate")
def halves_are_scaled_before_they_are_widened(call):
    if call.x.dtype in HALVES and call.regularization_strength > 0:
        return call.right(call.x / call.regularization_strength, regularization_strength=1.0)


@mutant("soft_sort", "value.accurate")
def float64_strength_is_passed_as_float32(call):
    if call.x.dtype == torch.float64:
        return call.right(regularization_strength=torch.tensor(call.regularization_strength).item())


@mutant("soft_sort", "value.nonfinite")
def kl_exponentials_are_not_shifted(call):
    if call.regularization == "kl" and call.x.dtype == torch.float32:
        return call.right(call.x.exp().log())


@mutant("soft_sort", "value.accurate")
def unsigned_bytes_are_negated_before_the_cast(call):
    if call.x.dtype == torch.uint8 and not call.descending:
        return call.right(-(-call.x).float())


@mutant("soft_rank", "value.careful", warns=True)
def ranks_cancel_against_the_scaled_input(call):
    if call.x.dtype == torch.float32 and call.regularization == "l2":
        scaled = call.x / call.regularization_strength
        return scaled - (scaled - call.right())


@mutant("soft_rank", "result.dtype")
def integer_input_gets_integer_ranks(call):
    if call.x.dtype == torch.int64:
        return call.right().long()
