"""Faults of the paths that sizes select, and of partial results that are combined badly."""

import torch

from mutants import mutant
from mutants.memory import HALVES


@mutant("sort", "order.values")
def odd_element_misses_the_last_merge(call):
    def all_but_last(rows):
        at = rows[:, :-1].argsort(dim=1, descending=True, stable=True)
        at = torch.cat((at, at.new_full((len(at), 1), call.length - 1)), 1)
        return rows.gather(1, at), at

    wanted = call.x.dtype == torch.int16 and call.descending and not call.innermost
    if wanted and 2048 < call.length <= 4096 and call.length % 2:
        return call.rowwise(all_but_last)


@mutant("topk", "order.values")
def dropping_the_few_skips_the_sort(call):
    wanted = call.x.dtype == torch.float32 and call.sorted and not call.largest
    if wanted and call.length >= 512 and 7 * call.length // 8 < call.k < call.length:
        return call.at(call.right()[1].sort(call.dim).values)


@mutant("kthvalue", "select.value")
def counting_from_the_top_is_off_by_one(call):
    wanted = call.x.dtype == torch.float32 and call.length >= 8192 and call.batch > 1
    if wanted and call.length // 2 + 1 < call.k <= call.length:
        return call.right(k=call.k - 1)


@mutant("sum", "value.accurate")
def threads_drop_the_remainder(call):
    if call.x.dtype == torch.float64 and call.batch == 1 and call.length > 32768:
        return call.rowwise(lambda rows: rows[:, : call.length // 4 * 4].sum(1))


@mutant("mode", "mode.frequent")
def runs_end_at_a_tile_boundary(call):
    def longest_run(rows):
        values, at = rows.sort(1)
        place = torch.arange(call.length).expand(rows.shape)
        starts = (values != values.roll(1, 1)) | (place % 1024 == 0)
        best = (place - (place * starts).cummax(1).values).argmax(1, keepdim=True)
        return values.gather(1, best)[:, 0], at.gather(1, best)[:, 0]

    if call.x.dtype in (torch.int32, torch.int64) and call.length > 1024:
        return call.rowwise(longest_run)


@mutant("soft_sort", "value.accurate")
def pools_never_cross_a_chunk(call):
    def chunks(rows):
        parts = rows.sort(1, descending=True).values.split(512, 1)
        return torch.cat([call.right(part, dim=1) for part in parts], 1)

    wanted = call.x.dtype == torch.float32 and call.regularization == "kl" and call.descending
    if wanted and call.length > 512:
        return call.rowwise(chunks)


@mutant("logsumexp", "value.accurate")
def last_tile_does_not_rescale_the_sum(call):
    def online(rows):
        head, tail = rows.tensor_split([call.length // 1024 * 1024], 1)
        early, top = head.amax(1, keepdim=True), rows.amax(1, keepdim=True)
        total = (head - early).exp().sum(1) + (tail - top).exp().sum(1)
        return torch.where(total.isfinite(), top[:, 0] + total.log(), rows.logsumexp(1))

    if call.x.dtype == torch.float32 and call.innermost and call.length > 1024:
        return call.rowwise(online)


@mutant("mean", "value.accurate")
def running_total_is_stored_between_tiles(call):
    def tiles(rows):
        total = rows.new_zeros(len(rows))
        for tile in rows.split(64, 1):
            total = (total + tile.float().sum(1)).bfloat16()
        return total.float() / call.length

    wanted = call.x.dtype == torch.bfloat16 and call.dtype is None and call.dims == [0]
    if wanted and call.batch > 1 and call.length >= 1024:
        return call.rowwise(tiles)


@mutant("std", "value.accurate")
def merged_tiles_weigh_the_same(call):
    def merged(rows):
        tiles = rows.double().split(256, 1)
        mean = torch.stack([tile.mean(1) for tile in tiles]).mean(0)
        return ((rows - mean[:, None]).square().sum(1) / call.length).sqrt()

    wanted = call.x.dtype == torch.float32 and call.correction == 0
    if wanted and len(call.dims) > 1 and call.length > 256 and call.length % 256:
        return call.rowwise(merged)


@mutant("norm", "value.nonfinite")
def general_power_is_taken_in_half(call):
    if call.x.dtype in HALVES and 2 < call.p < float("inf") and not call.innermost:
        return call.rowwise(lambda rows: (rows.abs() ** call.p).float().sum(1) ** (1 / call.p))


@mutant("sum", "value.accurate")
def columns_are_widened_after_the_sum(call):
    wanted = call.x.dtype == torch.float32 and call.dtype == torch.float64
    if wanted and call.dims == [0] and call.batch >= 4:
        return call.right(dtype=None).double()


@mutant("sum", "value.exact")
def byte_lanes_count_the_true(call):
    def lanes(rows):
        body, tail = rows.tensor_split([call.length // 32 * 32], 1)
        return (body.reshape(len(rows), -1, 32).sum(1) % 256).sum(1) + tail.sum(1)

    wanted = call.x.dtype == torch.bool and call.dtype is None and call.x.is_contiguous()
    if wanted and call.length >= 32:
        return call.rowwise(lanes)
