"""Value recipes. Each fills rows with the data that one kind of fault needs in order to show.

Case ids name these, so a recipe's bytes never change: add a recipe rather than edit one.
"""

import re
from collections.abc import Callable
from functools import cache

import numpy as np

from tiebreak import dtypes
from tiebreak.cases import any_values, batch, float_values, own, variants
from tiebreak.cases.assortment import assortment
from tiebreak.cases.draws import Draw
from tiebreak.dtypes import Array
from tiebreak.errors import UsageError, one_of

LITERAL = "bits"  # `bits.3f80.7fc0` repeats these bit patterns along the rows.

# Part of the medley's bytes, and so as fixed as the recipes themselves.
_MEDLEY = (
    *("random", "ties", "negative", "positive", "twin-peaks", "peaks", "pairs", "extremes"),
    *("neighbours", "constant", "lowest", "highest", "small", "near-one", "factors", "sparse"),
)
_FLOAT_MEDLEY = (
    *("nan-once", "nan-last", "nan-first", "nan-signed", "nan-some", "nan-only", "masked"),
    *("signed-zeros", "shifted", "hundreds", "tiny", "one-inf"),
)


def medley(d: Draw) -> Array:
    """Up to eight other recipes, taking the rows in turn."""
    menu = _MEDLEY + _FLOAT_MEDLEY * d.is_float
    kinds = min(d.rows, 8)
    values = np.empty((d.rows, d.length), d.dtype)
    for row, choice in enumerate(d.below(len(menu), 1)[:kinds, 0]):
        part = values[row::kinds]
        part[...] = RECIPES[menu[choice]](Draw(d.name, len(part), d.length, d.seed + row))
    return values


def _by_name(*fills: Callable[[Draw], Array]) -> dict[str, Callable[[Draw], Array]]:
    return {fill.__name__.replace("_", "-"): fill for fill in fills}


_ANY = _by_name(*any_values.RECIPES, medley)
RECIPES = {**_ANY, **_by_name(*float_values.RECIPES)}
_ANY |= {**variants.ANY, "medley.all": assortment, batch.NAME: batch.batch}
WITH_VARIANTS = {**RECIPES, **_ANY, **variants.FLOAT}


@cache
def names_for(dtype: str) -> tuple[str, ...]:
    return tuple(WITH_VARIANTS if dtype in dtypes.FLOATS else _ANY)


def check_name(name: str, dtype: str) -> None:
    if re.fullmatch(rf"{LITERAL}(\.[0-9a-f]{{1,16}})+", name) or own.Part.parse(name):
        return
    if one_of("recipe", name, WITH_VARIANTS) != name or name not in names_for(dtype):
        raise UsageError(f"{dtype} has no recipe {name!r}")


def literal(values: Array) -> str:
    """The name of the recipe that repeats exactly these values."""
    return ".".join([LITERAL, *(f"{word:x}" for word in dtypes.bits(values).ravel().tolist())])


def fill(name: str, dtype: str, rows: int, length: int, seed: int) -> Array:
    """A fresh (rows, length) array."""
    if dtype == "complex64":
        return fill(name, "float32", rows, 2 * length, seed).view(np.complex64)
    draw, size = Draw(dtype, rows, length, seed), rows * length
    if size == 0:
        return draw.full(0)
    if part := own.Part.parse(name):
        return part.fill(dtype, rows, length)
    if name.startswith(LITERAL + "."):
        pattern = draw.from_bits([int(word, 16) for word in name.split(".")[1:]])
        return np.tile(pattern, -(-size // len(pattern)))[:size].reshape(rows, length)
    with np.errstate(all="ignore"):
        return np.ascontiguousarray(WITH_VARIANTS[name](draw))
