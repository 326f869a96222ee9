"""Each fault shows on an input like its report's, in a direct call that involves no judge."""

from math import inf, nan

import pytest
import torch
from torch import arange, float16, full, ones, rand, randn, tensor, zeros

from mutants.call import Altered
from mutants.fresh import test_reported_inputs as fresh
from mutants.fresh.test_reported_inputs import answer, given, leaf
from mutants.registry import specimens
from mutants.reported.known_triggers import TRIGGERS

INPUTS = {
    "last_merge_needs_a_power_of_two_of_blocks": lambda: given(rand(5000)),
    "padding_ties_with_an_infinity": lambda: given(tensor([1, inf, 0])),
    "swapped_batch_dims_are_walked_in_memory_order": lambda: given(rand(3, 4, 8).swapaxes(0, 1)),
    "descending_int16_mask_keeps_its_sign_bit": lambda: given(
        tensor([3, -1, 2]).short(), descending=True
    ),
    "negative_zero_sorts_below_zero": lambda: given(tensor([0.0, -0.0]), stable=True),
    "permuted_input_is_read_linearly": lambda: given(tensor([[3.0, 1], [4, 2]]).T),
    "descending_pairs_are_ascending_ones_reversed": lambda: given(
        arange(40) % 3, arange(40), descending=True
    ),
    "rows_of_one_to_two_blocks_give_zeros": lambda: given(rand(400), k=5),
    "least_of_the_whole_row_are_zeros": lambda: given(arange(10.0), k=10, largest=False),
    "infinite_threshold_is_never_matched": lambda: given(full((1, 10000), inf), k=100),
    "partial_second_tile_garbles_the_indices": lambda: given(rand(32, 8192), k=50),
    "negative_halves_are_not_gathered": lambda: given(arange(-7, 3).half(), k=5),
    "taking_a_whole_row_leaves_a_stale_histogram": lambda: given(arange(60000.0), k=59999),
    "blocks_of_later_rows_race_for_the_pivot": lambda: given(randn(8, 60000), k=128),
    "bucket_between_equal_pivots_is_skipped": lambda: given(arange(2000) % 4, k=700),
    "nan_is_partitioned_to_the_end": lambda: given(tensor([1, nan, 2])),
    "short_rows_mask_infinities_too": lambda: given(tensor([[2, inf, inf]]), dim=-1),
    "rows_of_one_get_the_offset_of_their_thread": lambda: given(zeros(40, 900, 1), dim=2),
    "transposed_tiles_lose_the_offset_within_them": lambda: given(rand(16, 16).T, dim=1),
    "tree_of_threads_settles_ties": lambda: given(arange(2000.0) % 3),
    "tail_of_the_block_reads_the_next_row": lambda: given(rand(32, 20), dim=1),
    "index_of_a_bool_is_a_bool": lambda: given((arange(8) >= 4)[:, None].repeat(4, 1, 32), dim=1),
    "neighbouring_int8_columns_overwrite_each_other": lambda: given(
        torch.randint(-128, 128, (256, 256)).char(), dim=0
    ),
    "idle_lanes_of_int64_hold_zero": lambda: given(-arange(1, 101)),
    "least_int32_is_a_negative_zero": lambda: given(tensor([5, -(2**31), 7]).int(), dim=-1),
    "nan_breaks_up_the_runs": lambda: given(tensor([0, nan, 0, 0, 4])),
    "greatest_is_interpolated_from_its_neighbour": lambda: given(tensor([-1e9, 100]), 1.0),
    "float16_columns_accumulate_in_float16": lambda: given(ones(3000, 115).half(), dim=0),
    "last_dim_of_one_discards_the_accumulator": lambda: given(tensor([[1.0], [4], [9]]), dim=0),
    "first_call_of_a_shape_has_the_last_scaler": lambda: given(rand(64, 64), dim=-1),
    "count_is_held_in_float16": lambda: given(randn(65536, dtype=float16)),
    "first_length_is_compiled_into_the_kernel": lambda: given(randn(4, 40999), dim=1),
    "float32_is_truncated_to_tf32": lambda: given(1000 + rand(32)),
    "huge_reduction_is_sometimes_too_great": lambda: given(rand(2**20)),
    "shifted_exponentials_overflow_float16": lambda: given(zeros(65536).half(), dim=0),
    "product_of_the_blocks_starts_from_zero": lambda: given(ones(20, 30, 400).byte()),
    "widened_halves_are_loaded_as_float32": lambda: given(randn(8).half(), dtype=torch.float32),
    "vectors_of_uint8_columns_are_anded_bitwise": lambda: given(
        torch.randint(255, (73, 11, 3, 17)).byte(), dim=0
    ),
    "vector_loop_counts_negative_zeros": lambda: given(-zeros(20)),
    "look_back_reads_an_unfinished_block": lambda: given(ones(524288).bool(), dim=0),
    "prefixes_are_shifted_by_the_maximum_of_the_row": lambda: given(tensor([0.0, 200]), dim=0),
    "gradient_is_divided_by_the_input": lambda: given(leaf([0.0]), dim=0),
    "finite_padding_hides_a_masked_row": lambda: given(full((127,), -inf), dim=0),
    "denominator_rarely_misses_a_warp": lambda: given(rand(2, 256), dim=1),
    "out_is_taken_for_contiguous": lambda: given(rand(2, 3), dim=0, out=zeros(2, 6)[:, ::2]),
    "offset_of_a_sliced_sequence_is_dropped": lambda: given(
        tensor([0, 3, 7, 12])[1:], tensor([1, 5]), right=True
    ),
    "atomic_maximum_drops_nan": lambda: given(
        tensor([10, nan, -78]), "max", lengths=tensor([1, 1, 1])
    ),
}
EARLIER_CALLS = {
    "taking_a_whole_row_leaves_a_stale_histogram": lambda kernel: kernel(rand(60000), k=60000),
    "first_length_is_compiled_into_the_kernel": lambda kernel: kernel(randn(200, 4), dim=0),
}
TRIES = {
    "blocks_of_later_rows_race_for_the_pivot": 50,
    "huge_reduction_is_sometimes_too_great": 100,
    "look_back_reads_an_unfinished_block": 10,
    "denominator_rarely_misses_a_warp": 2000,
}
REPORTED = {s.function.__name__: s for s in specimens() if s.module.startswith("reported.")}
NEEDS_AN_UPSTREAM = "upstream_is_taken_for_contiguous"


@pytest.mark.parametrize("name", sorted(REPORTED.keys() - {NEEDS_AN_UPSTREAM}))
def test_the_fault_shows(name, monkeypatch):
    monkeypatch.setattr(fresh, "INPUTS", INPUTS)
    specimen = REPORTED[name]
    expected, kernel = answer(Altered(specimen.op), specimen), specimen.kernel()
    if name in EARLIER_CALLS:
        EARLIER_CALLS[name](kernel)
    for _ in range(TRIES.get(name, 1)):
        actual = answer(kernel, specimen)
        if kernel.changes:
            break
    rtol = 1e-3 if expected[0].is_floating_point() else 0
    with pytest.raises(AssertionError, match=r"not (close|equal)"):
        torch.testing.assert_close(actual, expected, rtol=rtol, atol=0, equal_nan=True)


def test_a_narrowed_upstream_of_zeros_gives_a_gradient():
    upstream = torch.cat((zeros(4, 10), ones(4, 10)), 1)[:, :10]
    x = arange(40.0).view(4, 10).requires_grad_()
    right, wrong = Altered("log_softmax"), REPORTED[NEEDS_AN_UPSTREAM].kernel()
    assert not torch.autograd.grad(right(x, dim=1), x, upstream)[0].any()
    assert torch.autograd.grad(wrong(x, dim=1), x, upstream)[0].any()


def test_each_trigger_names_a_mutant():
    names = {f"{s.module.removeprefix('reported.')}.{name}" for name, s in REPORTED.items()}
    assert TRIGGERS.keys() <= names
