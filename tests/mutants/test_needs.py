"""A finding's needs are the mutant's trigger. `python -m mutants.needs_score` scores them all."""

import pytest

pytest.importorskip("torch")

from mutants.needs_score import TRIGGERS, finding_of, score

pytestmark = pytest.mark.filterwarnings("ignore")

# One for each kind of need, among those that are quick to catch and to shrink.
SAMPLE = (
    "padding.masked_lanes_of_int8_load_zero",
    "ties.indices_are_looked_up_by_value",
    "ties.small_halves_along_an_outer_dim_use_a_bitonic_network",
    "signs.smallest_halves_admit_a_negative_nan",
    "edges.keepdim_is_ignored_without_a_dim",
    "ranks.shape_struct_holds_five_dims",
    "extremes.nan_mask_omits_the_top_lane",
    "sorts.negative_halves_are_not_gathered",
    "picks.transposed_tiles_lose_the_offset_within_them",
)


@pytest.mark.parametrize("name", SAMPLE)
def test_the_needs_are_the_trigger(name):
    finding = finding_of(name)
    assert score(finding, TRIGGERS[name]) == ("right", []), finding.needs


def test_the_score_tells_a_false_need_from_a_missing_one():
    finding = finding_of("nans.quickselect_counts_nan_as_least")
    assert score(finding, "dtype=float16 length>=32; a NaN") == ("false", ["length"])
    assert score(finding, "dtype=float16 length>=33; ties") == ("false", ["a NaN"])
    assert score(finding, "dtype=float16 length>=33 k<=4; a NaN") == ("partial", ["k"])
