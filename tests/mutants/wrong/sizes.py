"""A code path that only some sizes select is wrong."""

import torch

from mutants import mutant
from mutants.memory import HALVES, gather, is_integer


def sorted_in_runs(rows, run, descending):
    """Sorts each run of elements, and never merges them."""
    starts = range(0, rows.shape[1], run)
    parts = [rows[:, i : i + run].sort(dim=1, descending=descending, stable=True) for i in starts]
    order = torch.cat([part.indices + i for part, i in zip(parts, starts, strict=True)], 1)
    return gather(rows, 1, order), order


@mutant("sort", "order.values")
def warp_path_takes_one_element_too_many(call):
    if call.length == 33 and call.x.dtype in HALVES:
        return call.rowwise(lambda rows: sorted_in_runs(rows, 32, call.descending))


@mutant("sort", "order.values")
def float64_block_path_overflows_its_shared_memory(call):
    if call.x.dtype == torch.float64 and call.descending and 2048 < call.length <= 4096:
        return call.rowwise(lambda rows: sorted_in_runs(rows, 2048, True))


@mutant("argsort", "order.values")
def last_merge_of_a_huge_row_is_skipped(call):
    if call.length > 2**22:
        return call.rowwise(lambda rows: sorted_in_runs(rows, 2**22, call.descending)[1])


@mutant("sort", "order.values")
def segmented_path_along_an_outer_dim_forgets_descending(call):
    if call.descending and call.length > 4096 and call.batch > 1 and not call.innermost:
        return call.right(descending=False)


@mutant("msort", "order.values")
def network_of_seven_lacks_its_last_comparator(call):
    def network(rows):
        values, order = rows.sort(dim=1, stable=True)
        swap = (order[:, 3] > order[:, 4])[:, None]
        return torch.where(swap, values[:, [0, 1, 2, 4, 3, 5, 6]], values)

    if call.length == 7 and call.x.is_floating_point():
        return call.rowwise(network)


@mutant("topk", "order.values")
def large_k_is_left_unsorted(call):
    if call.sorted and call.k > 256 and call.x.is_floating_point():
        return call.at(call.right().indices.sort(call.dim).values)


@mutant("topk", "order.values")
def k_near_the_length_sorts_all_and_forgets_smallest(call):
    if not call.largest and call.length > 128 and call.length * 0.9 < call.k < call.length:
        return call.right(largest=True)


@mutant("topk", "order.values")
def each_block_nominates_at_most_32(call):
    def select(rows):
        blocks = enumerate(rows.split(1024, 1))
        ranked = [b.topk(min(32, b.shape[1]), 1, call.largest)[1] + 1024 * i for i, b in blocks]
        nominees = torch.cat(ranked, 1)
        values, chosen = gather(rows, 1, nominees).topk(call.k, 1, call.largest)
        return values, nominees.gather(1, chosen)

    if call.length >= 8192 and 32 < call.k <= call.length // 64:
        return call.rowwise(select)


@mutant("kthvalue", "select.value")
def radix_select_counts_k_from_zero(call):
    if is_integer(call.x) and call.length > 1024 and call.batch > 1 and call.k < call.length:
        return call.right(k=call.k + 1)


@mutant("median", "select.value")
def long_even_rows_take_the_upper_middle(call):
    if call.dim is not None and call.length > 8192 and call.x.dtype == torch.float32:
        return call.by_key(-call.x)


@mutant("mode", "mode.frequent")
def runs_are_cut_at_block_boundaries(call):
    def select(rows):
        values, order = rows.sort(1)
        steps = torch.arange(call.length)
        opens = (values != values.roll(1, 1)) | (steps % 1024 == 0)
        longest = (steps - (steps * opens).cummax(1).values).argmax(1, keepdim=True)
        return gather(values, 1, longest)[:, 0], order.gather(1, longest)[:, 0]

    if call.length > 2048 and is_integer(call.x):
        return call.rowwise(select)


@mutant("sum", "value.accurate")
def threads_leave_the_remainder_out(call):
    if call.x.dtype == torch.float32 and call.batch == 1 and call.length > 32768:
        return call.rowwise(lambda rows: rows[:, : call.length // 4 * 4].double().sum(1))


@mutant("sum", "value.exact")
def outer_tiles_share_a_row(call):
    if is_integer(call.x) and not call.innermost and call.length > 256 and call.batch >= 4:
        return call.rowwise(lambda rows: rows.sum(1) + rows[:, 256].long())


@mutant("argmax", "select.value")
def second_pass_forgets_the_offset_of_the_block(call):
    if call.length > 65536 and call.x.dtype in HALVES:
        return call.right() % 65536


@mutant("min", "select.value")
def never_sees_the_last_of_a_long_odd_row(call):
    if call.dim is not None and call.length > 16384 and call.length % 2:
        return call.right(call.x.narrow(call.dim, 0, call.length - 1))


@mutant("var", "value.accurate")
def merges_blocks_without_the_spread_of_their_means(call):
    def fold(rows):
        blocks = rows.double().split(4096, 1)
        squares = sum(block.var(1, correction=0) * block.shape[1] for block in blocks)
        return squares / (call.length - call.correction)

    if call.length > 4096:
        return call.rowwise(fold)


@mutant("logsumexp", "value.accurate")
def blocks_are_not_rescaled_to_the_common_maximum(call):
    def fold(rows):
        blocks = rows.double().split(1024, 1)
        total = sum((block - block.amax(1, keepdim=True)).exp().sum(1) for block in blocks)
        return total.log() + rows.amax(1)

    if call.length > 1024 and call.x.dtype == torch.bfloat16:
        return call.rowwise(fold)


@mutant("norm", "value.accurate")
def two_pass_path_assumes_p_is_2(call):
    if call.p == 3 and call.length > 8192:
        return call.right(p=2)


@mutant("prod", "value.accurate")
def partial_products_of_long_rows_are_added(call):
    if call.x.dtype == torch.float64 and call.length > 2**17:
        return call.rowwise(lambda rows: sum(part.prod(1) for part in rows.chunk(2, 1)))
