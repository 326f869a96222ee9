"""`medley.batch`: a few long rows of different kinds, repeated to fill a large batch.

A kernel must work through every row, while the oracle needs to see only the first few. The table
here is part of the recipe's bytes, and so never changes.
"""

from collections.abc import Callable

import numpy as np

from tiebreak.cases import any_values as usual
from tiebreak.cases import variants
from tiebreak.cases.draws import Draw
from tiebreak.dtypes import Array

NAME = "medley.batch"
PERIOD = 13  # It is prime, so rows that a grid's stride confuses are seldom alike.

Recipe = Callable[[Draw], Array]


def _below_zero(masked: Recipe) -> Recipe:
    """Like log-probabilities, which a zero in place of a masked block would beat."""
    return lambda d: d.cast(-1 - abs(masked(d).astype(np.float64)))


def _first_half_masked(d: Draw) -> Array:
    values = variants.bell(d)
    values[:, : d.length // 2] = -np.inf
    return values


def _nan_at_the_end(d: Draw) -> Array:
    values = variants.bell(d)
    values[:, -1] = d.nans()[0]
    return values


def _with_peaks(recipe: Recipe, least_at: int, greatest_at: int) -> Recipe:
    def fill(d: Draw) -> Array:
        values, ends = recipe(d), d.cast([-16, 16]) if d.is_float else usual.range_ends(d)
        values[:, least_at], values[:, greatest_at] = ends[0], ends[-1]
        return values

    return fill


def _range_ends_once(d: Draw) -> Array:
    ends = usual.range_ends(d)
    return d.plant(d.plant(usual.small(d), ends[0]), ends[-1])


# For floats, and for the other dtypes. A small batch has only the first few.
_KINDS: tuple[tuple[Recipe, Recipe], ...] = (
    (variants.bell, usual.random),
    (variants.crowded, variants.crowded),
    (_below_zero(_first_half_masked), usual.negative),
    (usual.positive, usual.positive),
    (usual.everything, usual.everything),
    (_with_peaks(usual.random, -1, 0), _with_peaks(usual.small, -1, 0)),
    (variants.masked_but_one, _range_ends_once),
    (_nan_at_the_end, variants.even_bytes),
    (usual.ascending, usual.ascending),
    (_below_zero(variants.masked_blocks), usual.lowest),
    (usual.seams, usual.seams),
    (_with_peaks(variants.dominant, 0, -1), _with_peaks(variants.dominant, 0, -1)),
    (usual.factors, usual.highest),
)


def repeated(rows: Array, count: int) -> Array:
    return rows.take(np.arange(count) % PERIOD, axis=0)


def batch(d: Draw) -> Array:
    kinds = (kind[not d.is_float] for kind in _KINDS[: d.rows])
    rows = [kind(Draw(d.name, 1, d.length, d.seed + turn)) for turn, kind in enumerate(kinds)]
    return repeated(np.concatenate(rows), d.rows)
