"""What most of these mutants need in order to fail, as read from their source (model-labelled).

The notation is that of `mutants.triggers`. Left out are faults of chance, and those that need what
it cannot state: one dim of several, a range of bits or of remainders, a constant byte, or winners
that lie close together. A special value is named without its position.
"""
# ruff: noqa: E501

from mutants.triggers import HALVES

TRIGGERS = {
    "top_k.second_row_of_a_block_keeps_the_old_count": "dtype=float32 rows>=133 length>=12000 k>=1? rank>=2?; k < length",
    "top_k.queue_of_three_registers_merges_only_two": "kind=float sorted=true k>=65 k<=96 length>=3000; k < length?; a k that is small for the length?",
    "top_k.crowded_float16_bucket_spills": "dtype=float16 length>=24000 k>=1? k<=2048; nearly equal values?; ties?; k < length?; a k that is small for the length?",
    "top_k.masked_logits_never_enter_the_heap": "dtype=bfloat16|float32 largest=true length>=32000 k>=1? k<=64; -inf; ties?; k < length?; a k that is small for the length?",
    "top_k.router_rounds_the_experts_per_lane_down": "dtype=bfloat16|float32 rows>=4096 length>=65 length<=383 length%64!=0 k>=1? k<=8 rank>=2?; k < length?; a k that is small for the length?",
    "top_k.router_knocks_out_the_winner_by_value": f"{HALVES} largest=true rows>=1500 length>=32 length<=256 k>=2 k<=8 rank>=2?; ties; k < length?",
    "top_k.unaligned_rows_skip_their_head": f"{HALVES} axis=last rows>=2 length>=40001 length%8!=0 k>=1? rank>=2?",
    "top_k.winners_beyond_1024_are_sorted_apart": "kind=float sorted=true k>=1025 k<=2048 length>=20000; k < length?",
    "top_k.batched_candidates_keep_17_bits_of_index": "dtype=bfloat16 rows>=4 length>=131073 k>=1? k<=128 rank>=2?; k < length?; a k that is small for the length?",
    "top_k.drained_prefetch_filters_nan_out": "dtype=float32 largest=true length>=1000 k>=1? k<=32; a NaN; k < length?; a k that is small for the length?",
    "ranking.one_block_per_row_sorts_its_overflow_apart": "dtype=float32|int32 rows>=48 length>=12289 rank>=2?",
    "ranking.offsets_within_a_bucket_wrap_at_16_bits": f"{HALVES} length>=65537; ties?; nearly equal values?",
    "ranking.descending_batches_count_their_tiles_backwards": "dtype=bfloat16|float32 descending=true stable=true rows>=12 length>=3841 rank>=2?; ties",
    "ranking.last_infinity_changes_places_with_the_padding": "dtype=float32 descending=false length>=257 length<=383; +inf",
    "ranking.masked_tiles_get_no_indices": "dtype=float16|bfloat16|float32 descending=true length>=16000; -inf; ties?",
    "ranking.remaining_rank_of_halves_is_a_short": f"{HALVES} k>=32769 length>=65537; k < length?; a k that is small for the length?; ties?",
    "ranking.crowded_bucket_is_cut_to_its_buffer": "dtype=float32 rows>=16 length>=5000 rank>=2?; nearly equal values?; ties?",
    "ranking.histogram_of_bytes_counts_in_bytes": "dtype=int8|uint8 length>=8161; ties?",
    "ranking.nans_of_the_tail_are_not_counted": "dtype=float16|float32 length>=600 length%128!=0; a NaN",
    "ranking.runs_end_at_the_seams_of_tiles": "dtype=int32|int64 length>=1537; ties",
    "extremes.batched_greedy_sampling_rounds_its_splits_down": "dtype=bfloat16|float32 rows>=40 length>=30000 length%2048!=0 rank>=2?",
    "extremes.byte_lanes_count_their_vectors_in_a_byte": "dtype=int8 axis=last length>=16385; ties?",
    "extremes.nan_mask_omits_the_top_lane": "dtype=float64 axis=last length>=96; a NaN",
    "extremes.later_blocks_start_one_element_late": "dtype=float32 length>=6000",
    "extremes.grid_stride_loop_keeps_the_last_rows_minimum": "dtype=float16|float32 rows>=8449 length>=8 length<=128 rank>=2?",
    "extremes.masked_block_reports_a_maximum_of_zero": f"{HALVES} axis=last length>=2048; -inf; a row of negative values; ties?",
    "extremes.epilogue_of_wide_columns_uses_fmax": "dtype=float32 axis=outer rows>=192 length>=384 rank>=2?; a NaN",
    "extremes.least_int32_looks_like_an_unwritten_partial": "dtype=int32 length>=10000; the dtype's least value",
    "totals.byte_counters_are_flushed_one_vector_late": "dtype=bool result_dtype=none axis=last length>=8161; ties?; a row of positive values?",
    "totals.columns_of_bytes_are_widened_only_to_16_bits": "dtype=int8|uint8 result_dtype=none axis=outer rows>=64 length>=129 rank>=2?; ties?; a large value?",
    "totals.workspace_of_partials_holds_96_rows": "dtype=bfloat16|float32 result_dtype=none rows>=97 length>=14000 rank>=2?",
    "totals.hidden_size_is_rounded_up_to_the_tile": f"{HALVES} result_dtype=none axis=last rows>=8 length>=768 length%256=0 length%1024!=0 rank>=2?",
    "totals.overlapping_last_vector_is_multiplied_twice": "dtype=float64 result_dtype=none axis=last length>=100 length%8!=0",
    "totals.merge_of_blocks_ignores_their_means": "dtype=float32 rows>=6 length>=6145 rank>=2?",
    "totals.second_pass_sees_only_the_cached_values": f"{HALVES} axis=last length>=12289 length<=16384",
    "totals.packed_absolute_value_clears_one_sign": f"{HALVES} p=inf axis=last length>=320; a negative value",
    "totals.leading_infinity_becomes_the_scale": "dtype=float32|float64 p=2 length>=640; an infinity",
    "totals.left_padding_poisons_the_running_sum": f"{HALVES} axis=last rows>=4 length>=1500 rank>=2?; -inf; ties?",
    "totals.maximum_in_the_tail_does_not_rescale": "dtype=float32 length>=20000 length%1024!=0",
    "totals.skipped_masked_blocks_keep_their_scores": "dtype=float16|bfloat16|float32 result_dtype=none axis=last rows>=24 length>=512 rank>=2?; -inf; ties?",
    "totals.pair_of_blocks_does_not_share_its_sums": "dtype=bfloat16|float32 result_dtype=none rows>=12 length>=100000 rank>=2?",
    "totals.look_back_ends_after_one_warp_of_tiles": "dtype=int32|int64 result_dtype=none rows>=3 length>=63361 rank>=2?",
}
