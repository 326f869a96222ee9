"""Needs on the data, by its properties.

A property is needed if all the failing data that was tried has it, and if that data passes once it
is changed as little as it takes to lose the property.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tiebreak import dtypes
from tiebreak.cases import data
from tiebreak.cases.case import Case
from tiebreak.cases.layouts import BROADCAST
from tiebreak.cases.signature import recipe_rows
from tiebreak.dtypes import Array
from tiebreak.explain import edits
from tiebreak.explain.needs.need import Need, either, need
from tiebreak.explain.needs.witnesses import Witnesses, with_other_data

MIXTURES = frozenset({"everything", "medley"})

_MOST_ELEMENTS = 300_000  # Past this, trying other data costs more than it tells.
_CURES_TRIED = 10
_AMPLE = 768


@dataclass(frozen=True)
class _Property:
    """`holds` marks the elements or the rows that have it, and `cures` give rows that do not.

    `implies` lists the vaguer properties, and `factor` the data factor that is true with it.
    """

    text: str
    holds: Callable[[Array], Array]
    cures: Callable[[Array], Sequence[Array]]
    implies: tuple[str, ...] = ()
    factor: str | None = None
    kinds: tuple[str, ...] = ("float",)


def _wide(rows: Array) -> Array:
    return dtypes.comparable(rows)


def _least(rows: Array) -> Any:
    return dtypes.limits(dtypes.name_of(rows))[0]


def _greatest(rows: Array) -> Any:
    return dtypes.limits(dtypes.name_of(rows))[1]


def _element(
    text: str,
    holds: Callable[[Array], Array],
    *replacements: Callable[[Array], object],
    implies: tuple[str, ...] = (),
    factor: str | None = None,
    kinds: tuple[str, ...] = ("float",),
) -> _Property:
    """A property of single elements, which is cured by putting others in their place."""

    def cures(rows: Array) -> list[Array]:
        others = (dtypes.array(other(rows), dtypes.name_of(rows)) for other in replacements)
        return [np.where(holds(rows), other, rows) for other in others]

    return _Property(text, holds, cures, implies, factor, kinds)


def _row(text: str, of_elements: Callable[[Array], Array], other: int, **rest: object) -> _Property:
    """A property of all of a row's elements, which is cured by changing the first or the last."""

    def holds(rows: Array) -> Array:
        return np.asarray(of_elements(rows).all(1, keepdims=True))

    def cures(rows: Array) -> list[Array]:
        ends = (np.arange(rows.shape[1]) == at for at in (0, rows.shape[1] - 1))
        return [
            np.where(holds(rows) & end, np.array(other).astype(rows.dtype), rows) for end in ends
        ]

    return _Property(text, holds, cures, kinds=_NUMBERS, **rest)  # type: ignore[arg-type]


def _one_step_inward(rows: Array) -> Array:
    """The neighbours of a dtype's least and greatest values."""
    if dtypes.is_float(rows):
        return (dtypes.bits(rows) - dtypes.bits(rows).dtype.type(1)).view(rows.dtype)
    return np.where(rows == _greatest(rows), rows - rows.dtype.type(1), rows + rows.dtype.type(1))


def _without_ties(rows: Array) -> list[Array]:
    """Equal values move apart upwards, or else downwards, lest they only lose their sign."""
    mirror = np.negative if dtypes.is_float(rows) else np.invert
    upwards, mirrored = (data.changed(one, ("no-ties",), 0) for one in (rows.copy(), mirror(rows)))
    return [upwards, mirror(mirrored)]


def _is_subnormal(rows: Array) -> Array:
    size = np.abs(_wide(rows))
    return np.asarray((size > 0) & (size < dtypes.least_normal(dtypes.name_of(rows))))


def _is_sorted(rows: Array) -> Array:
    later, earlier = _wide(rows)[:, 1:], _wide(rows)[:, :-1]
    return np.asarray(((later >= earlier).all(1) | (later <= earlier).all(1)) & (rows.shape[1] > 2))


def _ranks(rows: Array) -> list[Array]:
    """The same order and ties, in small whole numbers."""
    ranks = np.unique(_wide(rows), return_inverse=True)[1].reshape(rows.shape)
    return [np.where(np.isfinite(_wide(rows)), ranks.astype(rows.dtype), rows)]


def _is_crowded(rows: Array) -> Array:
    """Whether two values of a row differ by less than half the digits of the dtype."""
    ordered = np.sort(_wide(rows), axis=1)
    gaps, share = ordered[:, 1:] - ordered[:, :-1], 2.0 ** (-3 * rows.itemsize)
    close = (gaps > 0) & (gaps <= np.abs(ordered[:, 1:].astype(np.float64)) * share)
    return np.asarray((close & np.isfinite(gaps)).any(1))


_NUMBERS = ("float", "integer")
_NAN, _INFINITY, _NEGATIVE, _ZERO, _TIES = (
    "a NaN",
    "an infinity",
    "a negative value",
    "a zero",
    "ties",
)
_LARGE, _CROWDED = "a large value", "nearly equal values"

# The more particular come first.
_PROPERTIES = (
    _element(
        "a NaN with its sign bit set",
        lambda rows: np.isnan(_wide(rows)) & np.signbit(_wide(rows)),
        lambda rows: np.nan,
        implies=(_NAN,),
        factor="nan",
    ),
    _element(_NAN, lambda rows: np.isnan(_wide(rows)), lambda r: np.inf, lambda r: 1, factor="nan"),
    *(
        _element(
            text,
            lambda rows, value=value: _wide(rows) == value,  # type: ignore[misc]
            _least if value < 0 else _greatest,
            lambda rows, value=value: -value,  # type: ignore[misc]
            implies=(_INFINITY, _NEGATIVE, _LARGE),
            factor="inf",
        )
        for text, value in (("-inf", -np.inf), ("+inf", np.inf))
    ),
    _element(
        _INFINITY,
        lambda rows: np.isinf(_wide(rows)),
        lambda rows: np.where(_wide(rows) < 0, _least(rows), _greatest(rows)),
        implies=(_LARGE,),
        factor="inf",
    ),
    _element(
        "a negative zero",
        lambda rows: (_wide(rows) == 0) & np.signbit(_wide(rows)),
        lambda rows: 0,
        implies=(_ZERO, _TIES),
    ),
    _element(
        "a subnormal value", _is_subnormal, lambda rows: 0, lambda rows: 1, implies=(_CROWDED,)
    ),
    *(
        _element(
            f"the dtype's {word} value",
            lambda rows, end=end: _wide(rows) == end(rows),  # type: ignore[misc]
            _one_step_inward,
            implies=(_NEGATIVE, _LARGE, _ZERO, _CROWDED),
            kinds=_NUMBERS,
        )
        for word, end in (("least", _least), ("greatest", _greatest))
    ),
    _element(_ZERO, lambda rows: _wide(rows) == 0, lambda r: 1, lambda r: 3, kinds=_NUMBERS),
    _Property(
        "a row that is already sorted",
        _is_sorted,
        lambda rows: [np.roll(rows, step, 1) for step in (1, -1)],
        implies=(_TIES,),
        kinds=_NUMBERS,
    ),
    _Property(
        _TIES, lambda rows: data.rows_with("ties", rows), _without_ties, (), "ties", _NUMBERS
    ),
    _row("a row of negative values", lambda rows: _wide(rows) < 0, 0, implies=(_NEGATIVE,)),
    _row("a row of positive values", lambda rows: _wide(rows) > 0, 0),
    _element(_NEGATIVE, lambda rows: _wide(rows) < 0, lambda r: 0, np.negative, kinds=_NUMBERS),
    _Property(_CROWDED, _is_crowded, _ranks, implies=(_LARGE,), kinds=_NUMBERS),
    _element(
        _LARGE,
        lambda rows: np.abs(_wide(rows).astype(np.float64)) > 64,
        lambda rows: np.clip(_wide(rows).astype(np.float64), -64, 64),
        lambda rows: 1,
        kinds=_NUMBERS,
    ),
)


def _is_cured(witnesses: Witnesses, wanted: _Property, case: Case, rows: Array) -> bool | None:
    """None if no cure could be tried, as when the domain demands the property."""
    cured = (one for one in wanted.cures(rows) if not wanted.holds(one).any())
    answer = witnesses.any_fails(witnesses.with_rows(case, one) for one in cured)
    return None if answer is None else not answer


def _needed(witnesses: Witnesses, failing: list[Case]) -> Iterator[_Property]:
    """The first of the failing cases are those that are cured."""
    samples = [(case, recipe_rows(case)) for case in failing if case.dtype in dtypes.REAL]
    # Moving equal values apart changes how a sum rounds, so ties explain no inaccuracy.
    implied = {_TIES} if "value.accurate" in witnesses.symptom.rules else set()
    for wanted in _PROPERTIES if samples else ():
        if wanted.text in implied or any(dtypes.KIND[c.dtype] not in wanted.kinds for c in failing):
            continue
        if all(wanted.holds(rows).any() for _, rows in samples):
            cured = [_is_cured(witnesses, wanted, *sample) for sample in samples[:_CURES_TRIED]]
            if True in cured and False not in cured:
                implied.update(wanted.implies)
                yield wanted


def _neighbours(witnesses: Witnesses) -> Iterator[Case]:
    """Calls in which other data may fail, as it does where more of a row reaches the results."""
    case = witnesses.roomy
    if "k" in case.args:
        yield from (edits.with_arg(case, "k", k) for k in (case.length, case.length - 1) if k)
    for name, levels in case.signature.options.items():
        if len(levels) == 2:
            yield edits.with_arg(case, name, levels[case.arg(name) == levels[0]])
    if case.layout == "contiguous":  # These have other poison beside them.
        yield from (case.but(layout=name) for name in ("offset", "misaligned"))
    if case.axes and case.length:
        yield edits.with_length(case, case.length + 1)
    if case.axes and 0 < case.length < _AMPLE and case.rows < _AMPLE:
        yield edits.with_length(case, case.length + _AMPLE)  # It keeps the usual remainders.


def _is_had_by(wanted: _Property, case: Case) -> bool:
    """True also where that cannot be told, or only at great cost."""
    is_told = case.size <= _MOST_ELEMENTS and dtypes.KIND[case.dtype] in wanted.kinds
    with np.errstate(all="ignore"):
        return not is_told or bool(wanted.holds(recipe_rows(case)).any())


@np.errstate(all="ignore")
def needs(witnesses: Witnesses) -> list[Need]:
    case = witnesses.roomy
    if not 0 < case.size <= _MOST_ELEMENTS:
        return []
    answers = [(one, witnesses.symptom.broken_rule(one)) for one in with_other_data(case)]
    failing = [one for one, _ in answers if witnesses.symptom.is_wrong(one)]
    passing = sum(answer is False for _, answer in answers)
    # Where x is not simply the recipe's rows, these say nothing of the op's input.
    known = [c for c in witnesses.cases() if c.size <= _MOST_ELEMENTS and c.layout not in BROADCAST]
    is_plain = case.signature.rank in (None, 1)
    if case.layout in BROADCAST:
        failing = []
    found = list(_needed(witnesses, known + failing)) if is_plain and passing else []
    if found and case.layout not in BROADCAST:
        nearby = [
            list(filter(witnesses.symptom.is_wrong, with_other_data(one, few=True)))
            for one in _neighbours(witnesses)
        ]
        in_turns = filter(None, itertools.chain(*itertools.zip_longest(known, *nearby)))
        found = list(_needed(witnesses, [*in_turns, *failing]))
    needs = [
        need(one.factor, one.text, True)
        if one.factor
        else Need(None, one.text, is_met_by=partial(_is_had_by, one))
        for one in found
    ]
    names = list(dict.fromkeys(one.values.partition(".")[0] for one in failing))
    if names and len(failing) < passing:
        telling = sorted(names, key=lambda name: name in MIXTURES)[:3]
        text = "" if found else f"values such as {either(telling)}"
        needs.append(need("values", text, *names, firm=False))
    return needs
