"""Faults of the infinity norms, which show only if the element that is lost decides the norm."""

from torch import float32, float64, inf

from mutants import mutant
from mutants.by_kind.rows import missing, places, rows_of, takes
from mutants.memory import HALVES


@mutant("norm", "value.accurate")
def greatest_magnitude_skips_the_tail_of_long_rows(call):
    if takes(call, *HALVES) and call.p == inf and call.length >= 1024 and call.length % 8:
        return missing(call, places(call) >= call.length // 8 * 8, 0)


@mutant("norm", "value.accurate")
def least_magnitude_skips_the_first_of_the_last_block(call):
    if takes(call, float32) and call.p == -inf and call.length > 512 and call.length % 256:
        return missing(call, places(call) == call.length // 256 * 256, inf)


@mutant("norm", "value.accurate")
def seed_of_the_greatest_magnitude_keeps_its_sign(call):
    if takes(call, float64) and call.p == inf and call.length >= 256:
        return missing(call, (places(call) == 0) & (rows_of(call) < 0), 0)


@mutant("norm", "value.accurate")
def tail_of_the_least_magnitude_takes_positive_values_only(call):
    if takes(call, *HALVES) and call.p == -inf and call.length >= 256 and call.length % 4:
        return missing(call, (places(call) >= call.length // 4 * 4) & (rows_of(call) < 0), inf)


@mutant("norm", "value.accurate")
def halves_of_a_long_column_leave_out_its_middle(call):
    if takes(call, float32) and call.p == inf and not call.innermost and call.length >= 600:
        return missing(call, places(call) == call.length // 2, 0)


@mutant("norm", "value.accurate")
def last_lane_of_the_least_magnitude_is_not_merged(call):
    if takes(call, float64) and call.p == -inf and call.innermost and call.length >= 1024:
        return missing(call, places(call) % 32 == 31, inf)
