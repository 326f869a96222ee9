"""Faults that strike only now and then. The dice have the seed of the plan."""

import torch

from mutants import mutant
from mutants.memory import gather, is_integer


def shuffled(call, count):
    generator = torch.Generator().manual_seed(call.random.getrandbits(32))
    return torch.randperm(count, generator=generator)


@mutant("sum", "repeat.same-values", warns=True)
def blocks_add_atomically_in_any_order(call):
    def fold(rows):
        total, blocks = 0, rows.chunk(16, 1)
        for block in call.random.sample(blocks, len(blocks)):
            total = total + block.sum(1)
        return total

    if call.x.dtype == torch.float32 and call.dtype is None and call.length > 4096:
        return call.rowwise(fold)


@mutant("csr_t_matmul", "repeat.same-values", warns=True)
def rows_are_scattered_atomically(call):
    csr, dense = call.inputs
    if dense.dtype == torch.float32:
        result = torch.zeros_like(call.right())
        rows = torch.repeat_interleave(csr.crow_indices().diff())
        order = shuffled(call, len(rows))
        terms = csr.values()[order, None] * dense[rows[order]]
        return result.index_add_(0, csr.col_indices()[order], terms)


@mutant("kthvalue", "repeat.same-choice", warns=True)
def whichever_tie_writes_last_wins(call):
    if call.length > 64:
        return call.last_tie_first() if call.random.random() < 0.5 else call.right()


@mutant("argmax", "index.first")
def one_call_in_ten_lets_a_later_block_win_a_tie(call):
    if call.length > 1024 and call.random.random() < 0.1:
        return call.last_tie_first()


@mutant("sum", "value.exact")
def one_call_in_twenty_loses_an_update(call):
    if is_integer(call.x) and call.length > 256 and call.random.random() < 0.05:
        return call.rowwise(lambda rows: rows[:, 32:].sum(1))


@mutant("sort", "index.valid")
def one_call_in_two_hundred_misses_a_barrier(call):
    def stale(indices):
        place = call.random.randrange(call.length - 1)
        indices.select(call.dim, place).copy_(indices.select(call.dim, place + 1))
        return indices

    if call.length > 32 and call.random.random() < 0.005:
        return call.with_indices(stale)


@mutant("topk", "order.values")
def one_row_in_a_hundred_thousand_gets_its_neighbours_result(call):
    def select(rows):
        values, indices = rows.topk(call.k, 1, call.largest)
        victim = call.random.randrange(1, call.batch)
        values[victim] = gather(rows[victim], 0, indices[victim - 1])
        indices[victim] = indices[victim - 1]
        return values, indices

    if call.batch > 1 and call.random.random() < call.batch * 1e-5:
        return call.rowwise(select)


@mutant("sort_by_key", "pairs.order")
def one_call_in_ten_ranks_equal_digits_out_of_turn(call):
    keys, values = call.inputs
    if keys.numel() > 2048 and call.random.random() < 0.1:
        order = shuffled(call, len(keys))
        return call.right(gather(keys, 0, order), gather(values, 0, order))


def is_due(call, period):
    """Every `period`-th call that asks."""
    call.state["calls"] = call.state.get("calls", 0) + 1
    return call.state["calls"] % period == 0


@mutant("amax", "select.value")
def ticket_of_the_last_block_wraps_after_256_calls(call):
    if call.x.dtype == torch.float32 and call.length > 64 and call.x.numel():
        return call.right(call.x * 0) if is_due(call, 256) else call.right()


@mutant("sum", "value.accurate")
def one_long_float32_call_in_a_hundred_loses_a_block(call):
    if call.x.dtype == torch.float32 and call.length > 2048:
        if is_due(call, 100):
            return call.rowwise(lambda rows: rows[:, 1024:].double().sum(1))
        return call.right()
