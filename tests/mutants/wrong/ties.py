"""Equal elements come in the wrong order, or one of them comes twice."""

import torch

from mutants import mutant
from mutants.memory import HALVES, flip, is_integer
from mutants.right import each


@mutant("sort", "order.stable")
def descending_reverses_the_ascending_result(call):
    if call.descending and call.length > 16:
        return each(lambda result: flip(result, call.dim), call.right(descending=False))


@mutant("sort", "order.stable")
def device_ignores_stable(call):
    if call.length > 16:
        return call.last_tie_first()


@mutant("argsort", "order.stable")
def small_halves_along_an_outer_dim_use_a_bitonic_network(call):
    if call.x.dtype in HALVES and not call.innermost and 1 < call.length <= 32:
        return call.last_tie_first()


@mutant("sort", "order.stable")
def merge_of_long_descending_integers_prefers_the_right_half(call):
    def merged(rows):
        half = call.length // 2
        values, indices = rows.roll(-half, 1).sort(dim=1, descending=True, stable=True)
        return values, (indices + half) % call.length

    if call.descending and is_integer(call.x) and call.x.dtype.is_signed and call.length > 16384:
        return call.rowwise(merged)


@mutant("argsort", "order.stable")
def bools_are_partitioned_from_both_ends(call):
    if call.x.dtype == torch.bool and call.length > 1024:
        return call.last_tie_first()


@mutant("sort", "order.stable")
def strided_out_falls_back_to_the_unstable_sort(call):
    if call.out is not None and not call.out[1].is_contiguous() and call.length > 16:
        return call.last_tie_first()


@mutant("max", "index.first")
def lowest_lane_wins_a_tie(call):
    def select(rows):
        by_lane = (torch.arange(call.length) % 8).argsort(stable=True)
        values, indices = rows[:, by_lane].max(1)
        return values, by_lane[indices]

    if call.dim is not None and call.x.dtype == torch.float32 and call.length >= 64:
        return call.rowwise(select)


@mutant("argmin", "index.first")
def whole_tensor_is_scanned_in_memory_order(call):
    x = call.x
    if call.dim is None and x.ndim == 2 and x.stride(0) < x.stride(1):
        place = call.right(x.T)
        return place % len(x) * x.shape[1] + place // len(x)


@mutant("topk", "index.valid")
def indices_are_looked_up_by_value(call):
    def select(rows):
        values = rows.topk(call.k, 1, call.largest).values
        return values, (rows[:, None] == values[..., None]).byte().argmax(2)

    if call.k <= 8 and is_integer(call.x):
        return call.rowwise(select)


@mutant("mode", "index.matches")
def index_is_the_place_in_the_sorted_row(call):
    if call.length > 32:
        return call.right(call.x.sort(call.dim).values)


@mutant("mode", "mode.frequent")
def last_run_is_never_closed(call):
    def select(rows):
        values, order = rows.sort(1)
        closes = torch.cat((values[:, 1:] != values[:, :-1], torch.zeros(len(rows), 1) > 0), 1)
        runs = torch.arange(1, call.length + 1) - torch.searchsorted(values, values)
        best = (runs * closes).argmax(1, keepdim=True)
        return values.gather(1, best)[:, 0], order.gather(1, best)[:, 0]

    if call.x.dtype == torch.int32:
        return call.rowwise(select)
