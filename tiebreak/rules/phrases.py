"""How a violation names places and values, in prose and in a script's expressions."""

import math
from typing import Any

import numpy as np

from tiebreak import dtypes
from tiebreak.cases.case import Case
from tiebreak.dtypes import Array
from tiebreak.verdicts import Excerpt

_AROUND = 4


def first(mask: Array) -> tuple[int, ...] | None:
    """The first place where `mask` holds."""
    if not mask.any():
        return None
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), mask.shape))


def show(value: Any) -> str:
    """A scalar, with the sign of a NaN and any payload."""
    array = np.asarray(value)
    if not dtypes.is_float(array) or array == array:
        return str(value)
    word, width = int(dtypes.bits(array)), 8 * array.itemsize
    plain = word & (2 ** (width - 1) - 1) == int(dtypes.bits(np.asarray(np.nan, array.dtype)))
    return ("-nan" if word >> width - 1 else "nan") + ("" if plain else f"({word:#x})")


def code(value: Any) -> str:
    """A scalar as a Python expression."""
    if np.asarray(value).dtype.kind in "biu":
        return repr(np.asarray(value).item())
    number = float(value)
    return repr(number) if math.isfinite(number) else f"float('{number}')"


def subscript(name: str, place: tuple[Any, ...]) -> str:
    return f"{name}[{', '.join(map(str, place))}]" if place else name


def _in_row(case: Case, rank: int, row: int, along: str) -> list[str]:
    """The subscript of one row in an array of `rank` dims, with `along` at the op's axes."""
    batch = [axis for axis in range(len(case.shape)) if axis not in case.axes]
    at = np.unravel_index(row, [case.shape[axis] for axis in batch])
    fixed = {axis: str(int(index)) for axis, index in zip(batch, at, strict=True)}
    if rank != len(case.shape):
        return list(fixed.values())
    return [fixed.get(axis, along) for axis in range(rank)]


def cell(case: Case, result: str, row: int, column: int) -> str:
    """One element of a result."""
    return subscript(result, tuple(_in_row(case, len(case.result_shape), row, str(column))))


def row_of(case: Case, name: str, row: int) -> str:
    """One row of x or of a result, as a vector."""
    rank = len(case.shape if name == "x" else case.result_shape)
    place = _in_row(case, rank, row, ":")
    text = name if set(place) <= {":"} else subscript(name, tuple(place))
    return text if place.count(":") == 1 else f"np.ravel({text})"


def excerpt(label: str, expected: Array, actual: Array, at: int) -> Excerpt:
    """Two vectors around their first difference."""
    start, stop = max(at - _AROUND, 0), min(at + _AROUND + 1, len(actual))
    if stop - start < len(actual):
        label = f"{label}[{start}:{stop}]"
    return Excerpt(
        label,
        tuple(map(show, expected[start:stop])),
        tuple(map(show, actual[start:stop])),
        at - start,
    )


def flat_excerpt(name: str, expected: Array, actual: Array, place: tuple[int, ...]) -> Excerpt:
    """The same along the last axis of two arrays."""
    label = subscript(name, place[:-1])
    vectors = (np.atleast_1d(array)[place[:-1]] for array in (expected, actual))
    return excerpt(label, next(vectors), next(vectors), place[-1] if place else 0)
