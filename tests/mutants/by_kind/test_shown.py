"""Each fault shows in a direct call that involves no judge."""

from math import inf, nan

import pytest
import torch
from torch import arange, ones, rand, randint, randn, zeros

from mutants.by_kind.known_triggers import TRIGGERS
from mutants.call import Altered, Call
from mutants.fresh import test_reported_inputs as fresh
from mutants.fresh.test_reported_inputs import answer, given
from mutants.registry import specimens


def put(x, where, value):
    """`x`, with `value` at some places of its last dim."""
    x[..., where] = value
    return x


INPUTS = {
    "second_row_of_a_block_keeps_the_old_count": lambda: given(randn(133, 12000), k=4),
    "queue_of_three_registers_merges_only_two": lambda: given(randn(3000), k=80),
    "each_slice_offers_only_64_candidates": lambda: given(
        put(rand(32000), slice(100), 5 + rand(100)), k=100
    ),
    "crowded_float16_bucket_spills": lambda: given(torch.linspace(1, 1.24, 32000).half(), k=50),
    "masked_logits_never_enter_the_heap": lambda: given(
        put(rand(32000), slice(5, None), -inf), k=9
    ),
    "router_rounds_the_experts_per_lane_down": lambda: given(rand(4096, 160), k=6),
    "router_knocks_out_the_winner_by_value": lambda: given(randn(1500, 64).bfloat16(), k=8),
    "unaligned_rows_skip_their_head": lambda: given(put(rand(2, 50257), 0, 9).half(), k=5),
    "winners_beyond_1024_are_sorted_apart": lambda: given(randn(20000), k=2048),
    "pass_that_splits_nothing_ends_the_selection": lambda: given(
        (arange(2000) % 2 * 2**24 - 2**24 + torch.randperm(2000)).int(), k=5
    ),
    "merge_sometimes_starts_before_a_slice_is_written": lambda: given(randn(100000), k=200),
    "batched_candidates_keep_17_bits_of_index": lambda: given(randn(4, 151936).bfloat16(), k=50),
    "drained_prefetch_filters_nan_out": lambda: given(put(rand(1002), 997, nan), k=3),
    "least_channels_swap_batch_and_pixels": lambda: given(
        rand(2, 5, 3, 4), k=2, dim=1, largest=False
    ),
    "one_block_per_row_sorts_its_overflow_apart": lambda: given(rand(48, 12289)),
    "skipped_passes_leave_the_result_in_the_other_buffer": lambda: given(randint(2**24, (3000,))),
    "offsets_within_a_bucket_wrap_at_16_bits": lambda: given((1 + rand(70000) / 5).half()),
    "fourth_of_five_dims_is_moved_back_wrongly": lambda: given(rand(2, 2, 2, 3, 2), dim=3),
    "descending_batches_count_their_tiles_backwards": lambda: given(
        randint(9, (12, 4000)).float(), descending=True, stable=True
    ),
    "last_infinity_changes_places_with_the_padding": lambda: given(put(rand(300), -1, inf)),
    "masked_tiles_get_no_indices": lambda: given(
        put(rand(16000), slice(1024, 2048), -inf), descending=True
    ),
    "short_last_digit_is_not_masked": lambda: given(
        randint(2**20, (5000,)), arange(5000), end_bit=12
    ),
    "look_back_sometimes_takes_a_partial_count": lambda: given(randn(50000), arange(50000)),
    "remaining_rank_of_halves_is_a_short": lambda: given(randn(80000).half(), k=40000),
    "crowded_bucket_is_cut_to_its_buffer": lambda: given(1 + rand(16, 5000) / 5, k=1500),
    "histogram_of_bytes_counts_in_bytes": lambda: given(put(zeros(9000).byte(), 0, 200)),
    "nans_of_the_tail_are_not_counted": lambda: given(put(randn(600), slice(520, None), nan)),
    "runs_end_at_the_seams_of_tiles": lambda: given((arange(2200) >= 1000).int()),
    "batched_greedy_sampling_rounds_its_splits_down": lambda: given(
        put(rand(40, 32000), -100, 9), dim=1
    ),
    "first_block_to_finish_sometimes_keeps_a_tie": lambda: given(ones(20000)),
    "byte_lanes_count_their_vectors_in_a_byte": lambda: given(put(ones(20000).char(), -1, 0)),
    "nan_mask_omits_the_top_lane": lambda: given(put(rand(96).double(), 15, nan)),
    "channels_last_halves_are_read_as_planes": lambda: given(
        randn(2, 3, 3, 24).half().permute(0, 3, 1, 2), dim=1
    ),
    "later_blocks_start_one_element_late": lambda: given(put(rand(6000), 3072, 9)),
    "third_leftover_vector_is_skipped": lambda: given(put(arange(205), 202, -9), dim=0),
    "grid_stride_loop_keeps_the_last_rows_minimum": lambda: given(rand(9000, 8), dim=1),
    "masked_block_reports_a_maximum_of_zero": lambda: given(
        put(-ones(2048), slice(512), -inf).half()
    ),
    "epilogue_of_wide_columns_uses_fmax": lambda: given(put(rand(192, 384), -1, nan).T, dim=0),
    "alternate_dims_are_coalesced_as_neighbours": lambda: given(rand(2, 3, 4, 5), dim=(1, 3)),
    "least_int32_looks_like_an_unwritten_partial": lambda: given(
        put(ones(10000).int(), 7, -(2**31))
    ),
    "byte_counters_are_flushed_one_vector_late": lambda: given(ones(9000).bool()),
    "columns_of_bytes_are_widened_only_to_16_bits": lambda: given(
        randint(256, (400, 64)).byte(), dim=0
    ),
    "workspace_of_partials_holds_96_rows": lambda: given(ones(97, 14000), dim=1),
    "zeroing_the_total_sometimes_comes_late": lambda: given(ones(150000)),
    "hidden_size_is_rounded_up_to_the_tile": lambda: given(rand(8, 3584).half(), dim=1),
    "depth_of_five_dims_is_counted_as_height": lambda: given(rand(2, 2, 3, 4, 2), dim=2),
    "overlapping_last_vector_is_multiplied_twice": lambda: given(1 + rand(100).double()),
    "merge_of_blocks_ignores_their_means": lambda: given(arange(12000.0).repeat(6, 1), dim=1),
    "second_pass_sees_only_the_cached_values": lambda: given(randn(16384).half()),
    "packed_absolute_value_clears_one_sign": lambda: given(put(rand(320), 5, -9).half(), p=inf),
    "leading_infinity_becomes_the_scale": lambda: given(put(rand(640), 0, inf)),
    "left_padding_poisons_the_running_sum": lambda: given(
        put(rand(4, 1500), slice(300), -inf).half(), dim=1
    ),
    "maximum_in_the_tail_does_not_rescale": lambda: given(put(rand(32000), -9, 9), dim=0),
    "skipped_masked_blocks_keep_their_scores": lambda: given(
        put(rand(24, 512), slice(300, None), -inf), dim=1
    ),
    "pair_of_blocks_does_not_share_its_sums": lambda: given(rand(12, 100000), dim=1),
    "look_back_ends_after_one_warp_of_tiles": lambda: given(ones(3, 70000).int(), dim=1),
}
BY_KIND = {s.function.__name__: s for s in specimens() if s.module.startswith("by_kind.")}


@pytest.mark.parametrize("name", sorted(BY_KIND))
def test_the_fault_shows(name, monkeypatch):
    monkeypatch.setattr(fresh, "INPUTS", INPUTS)
    specimen = BY_KIND[name]
    expected, kernel = answer(Altered(specimen.op), specimen), specimen.kernel()
    if "sometimes" in name:
        monkeypatch.setattr(kernel.random, "random", lambda: 0)
    actual = answer(kernel, specimen)
    assert [(a.shape, a.dtype) for a in actual] == [(e.shape, e.dtype) for e in expected]
    # Other indices alone could be a legal choice among ties.
    telling = -1 if specimen.rule.startswith("index.") else 0
    rtol = 0.02 if expected[telling].is_floating_point() else 0
    with pytest.raises(AssertionError, match=r"not (close|equal)"):
        torch.testing.assert_close(
            actual[telling], expected[telling], rtol=rtol, atol=0, equal_nan=True
        )


@pytest.mark.parametrize("name", sorted(BY_KIND))
def test_empty_and_invalid_calls_are_left_alone(name):
    specimen, ((x, *others), args) = BY_KIND[name], INPUTS[name]()
    calls = [(x[:0], args), (x.new_zeros(()), args), (x, args | {"dim": 9})]
    if "k" in args:
        calls += [(x, args | {"k": k}) for k in (-1, 0, x.numel() + 1)]
    for first, keywords in calls:
        assert specimen.function(Call(specimen.kernel(), (first, *others), keywords, None)) is None


def test_each_trigger_names_a_mutant():
    names = {f"{s.module.removeprefix('by_kind.')}.{name}" for name, s in BY_KIND.items()}
    assert TRIGGERS.keys() <= names
