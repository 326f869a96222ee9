"""What some of these mutants need in order to fail, as read from their source (model-labelled).

The notation is that of `mutants.triggers`. Faults of gradients, of chance and of history are left
out, and so are those that need what it cannot state, such as a length that is no power of two.
"""
# ruff: noqa: E501

TRIGGERS = {
    "sorts.swapped_batch_dims_are_walked_in_memory_order": "layout rank>=3 axis=last length<=2048 rows>=4?",
    "sorts.descending_int16_mask_keeps_its_sign_bit": "dtype=int16 descending=true length>=2?; a negative value",
    "sorts.negative_zero_sorts_below_zero": "dtype=float32 stable=true length>=2?; a negative zero; a zero?; ties?",
    "sorts.permuted_input_is_read_linearly": "layout rank>=2? rows>=2?",
    "sorts.descending_pairs_are_ascending_ones_reversed": "descending=true length>=32; ties",
    "sorts.rows_of_one_to_two_blocks_give_zeros": "length>=257 length<=512 k>=1?",
    "sorts.least_of_the_whole_row_are_zeros": "largest=false k>=1?; k = length",
    "sorts.infinite_threshold_is_never_matched": "dtype=float32 length>=513 k>=17; an infinity",
    "sorts.partial_second_tile_garbles_the_indices": "length=8192|16384|32768 k>=33 k<=63 rows>=32; k < length?",
    "sorts.negative_halves_are_not_gathered": "dtype=float16 k>=1?; a negative value",
    "picks.bucket_between_equal_pivots_is_skipped": "length>=1001; ties; k < length?",
    "picks.nan_is_partitioned_to_the_end": "kind=float length>=2?; a NaN",
    "picks.short_rows_mask_infinities_too": "kind=float rank>=2 length>=2? length<=599; an infinity",
    "picks.rows_of_one_get_the_offset_of_their_thread": "length=1 rows>=32769 rank>=2?",
    "picks.transposed_tiles_lose_the_offset_within_them": "dtype=float32 layout axis=last length>=8 rows>=8 rank>=2?",
    "picks.tree_of_threads_settles_ties": "dtype=float32|float64 length>=3; ties",
    "picks.index_of_a_bool_is_a_bool": "dtype=bool length>=3; ties?",
    "picks.neighbouring_int8_columns_overwrite_each_other": "dtype=int8 axis=outer length>=129 rows>=2 rank>=2?",
    "picks.idle_lanes_of_int64_hold_zero": "dtype=int64 length>=33 length<=992; a row of negative values",
    "picks.least_int32_is_a_negative_zero": "dtype=int32; the dtype's least value",
    "picks.nan_breaks_up_the_runs": "kind=float length>=4?; a NaN; ties",
    "folds.float16_columns_accumulate_in_float16": "dtype=float16 result_dtype=none axis=outer length>=3 rows>=2 rank>=2?",
    "folds.count_is_held_in_float16": "dtype=float16 result_dtype=none length>=65520",
    "folds.float32_is_truncated_to_tf32": "dtype=float32 length>=2?",
    "folds.shifted_exponentials_overflow_float16": "dtype=float16 length>=65520; ties?",
    "folds.product_of_the_blocks_starts_from_zero": "dtype=uint8 rows=1 length>=131073; ties?; a row of positive values?",
    "folds.widened_halves_are_loaded_as_float32": "dtype=float16 result_dtype=float32",
    "folds.vectors_of_uint8_columns_are_anded_bitwise": "dtype=uint8 axis=outer rows>=32 length>=2? rank>=2?; a row of positive values?",
    "folds.vector_loop_counts_negative_zeros": "dtype=float32 length>=16; a negative zero; a zero?",
    "rowwise.finite_padding_hides_a_masked_row": "dtype=float32 axis=last length%4!=0; -inf; a row of negative values?; ties?",
    "rowwise.out_is_taken_for_contiguous": "out",
    "rowwise.offset_of_a_sliced_sequence_is_dropped": "layout",
    "rowwise.atomic_maximum_drops_nan": "dtype=float32 reduce=max; a NaN",
}
