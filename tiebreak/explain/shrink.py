"""Shrinks a failing case over its factors, so that the smallest input has an id too."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tiebreak import dtypes
from tiebreak.cases import data, layouts, own, recipes
from tiebreak.cases.case import BURSTS, Case
from tiebreak.cases.inputs import ALIASES
from tiebreak.cases.signature import recipe_rows
from tiebreak.dtypes import Array
from tiebreak.explain import edits
from tiebreak.explain.symptom import Symptom
from tiebreak.rules.evidence import identical
from tiebreak.rules.safety import RULES_OF_CALL

# Recipes that a script can write in one line.
_FORMULAS = ("descending", "ascending", "alternating", "ones")
_SPELLED_OUT = 64
_MOST_PIECES = 16
_SEEDS = range(6)


class Shrinker:
    """`case` is always the smallest failing case so far, also when time runs out."""

    def __init__(self, case: Case, symptom: Symptom) -> None:
        self.case, self._symptom = case, symptom

    def _take(self, candidates: Iterable[Case | None]) -> bool:
        for candidate in map(self._in_the_domain, candidates):
            if candidate is None or candidate == self.case:
                continue
            if self._symptom.shows_as_clearly(candidate):
                self.case = candidate
                return True
        return False

    def _in_the_domain(self, candidate: Case | None) -> Case | None:
        """The candidate, or else the nearest case inside if that is a step down too."""
        domain = self._symptom.domain
        if candidate is None or candidate.dtype not in self._symptom.dtypes:
            return None
        if candidate in domain:
            return candidate
        moved = domain.nearest(candidate)
        return moved if moved and _bulk(moved) < _bulk(self.case) else None

    def restart_from(self, failing: Iterable[Case]) -> Case | None:
        """Shrink again, if one of these cases is smaller than the smallest so far.

        It returns the new case as it was before its values were spelled out.
        """
        before = self.case
        try:
            general = self._shrink_from(failing)
        finally:
            if is_lost := own.is_a_trial(self.case.values):  # No other process could rebuild it.
                self.case = before
        return None if is_lost else general

    def _shrink_from(self, failing: Iterable[Case]) -> Case | None:
        if not self._take(c for c in sorted(failing, key=_bulk) if c.size < self.case.size):
            return None
        self.shrink_factors()
        general = self.case
        self.shrink_values()
        return general

    def shrink_factors(self) -> None:
        start = None
        while start != self.case:
            start = self.case
            self._narrow_own_data()
            if len(start.shape) > 1 and start.size > 4:
                self._take([edits.with_frame(start, (start.rows * start.length,), (0,))])
            if len(self.case.shape) > 2:
                self._take(_as_matrices(self.case))
            for axis in reversed(range(len(self.case.shape))):
                self._take([edits.without_axis(self.case, axis)])
            for axis in range(len(self.case.shape)):
                self._least(self.case.shape[axis], partial(self._sized, axis))
            if "k" in self.case.args:
                self._least(self.case.args["k"], lambda k: [edits.with_arg(self.case, "k", k)])
            for name in self.case.signature.counts:
                self._least(self.case.arg(name), partial(self._counted, name))
            while self._take(self._plainer()):
                pass

    def _narrow_own_data(self) -> None:
        """Drop the first rows and elements of the user's array. Other steps drop the last ones."""
        if own.Part.parse(self.case.values) is None:
            return
        if len(self.case.shape) > 1:
            self._take([edits.with_frame(self.case, (self.case.rows, self.case.length), (1,))])
        for axis in range(len(self.case.shape)):
            whole = self.case
            self._least(whole.shape[axis], partial(_tails, whole, axis))

    def _sized(self, axis: int, size: int) -> Iterator[Case]:
        """At a small size one seed may miss what another hits."""
        resized = edits.with_size(self.case, axis, size)
        yield resized
        if resized.size <= 8:
            yield from (resized.but(seed=seed) for seed in _SEEDS)

    def _counted(self, name: str, count: int) -> Iterator[Case]:
        recounted = edits.with_arg(self.case, name, count)
        yield recounted
        if count <= 8:
            yield from (recounted.but(seed=seed) for seed in _SEEDS)

    def _least(self, value: int, variants: Callable[[int], Iterable[Case]]) -> None:
        """Lower a number: up a ladder to the first that fails, and then by bisection."""
        powers = (2**power + step for power in range(4, value.bit_length()) for step in (0, 1))
        passing = 0
        for rung in (*range(1, 10), *powers):
            if rung >= value:
                break
            if self._take(variants(rung)):
                value = rung
                break
            passing = rung
        while value - passing > 1:
            middle = (passing + value) // 2
            if self._take(variants(middle)):
                value = middle
            else:
                passing = middle

    def _plainer(self) -> Iterator[Case]:
        """Each of these is plainer in one way and no less plain in another, so taking them ends."""
        case = self.case
        if case.call in ("repeat", *BURSTS, "thread", *RULES_OF_CALL):
            yield case.but(call="plain")
        yield case.but(outs=())
        for at, out in reversed(list(enumerate(case.outs))):
            for plainer in _plainer_layouts(out):
                yield case.but(outs=(*case.outs[:at], plainer, *case.outs[at + 1 :]))
        yield from (case.but(layout=plainer) for plainer in _plainer_layouts(case.layout))
        if case.has_second_input:
            yield case.but(second_layout="contiguous")
        for name in sorted(case.args.keys() - {"k", "dim"}):
            yield edits.without_arg(case, name)
        if not any(out in ALIASES for out in case.outs):
            usual = ("float32", "int32")
            for dtype in usual[: usual.index(case.dtype) if case.dtype in usual else 2]:
                yield edits.with_dtype(case, dtype)
        plain = (*_FORMULAS, "random")
        for values in plain[: plain.index(case.values) if case.values in plain else None]:
            yield case.but(values=values)
        yield case.but(seed=0)

    def shrink_values(self) -> None:
        """Spell the values out, then drop and simplify them one by one; or repeat a few."""
        case = self.case
        if case.signature.rank not in (None, 1) or case.dtype not in dtypes.REAL or not case.size:
            return
        rows = recipe_rows(case)
        shapes = (((case.length,), (0,)), ((1, case.length), (1,)))
        frames = (edits.with_frame(case, *shape) for shape in shapes)
        vector = next((one for one in frames if one and one in self._symptom.domain), None)
        if vector is not None and vector.shape != case.shape and case.length <= _SPELLED_OUT:
            alone = (vector.but(values=recipes.literal(row)) for row in rows[:_SPELLED_OUT])
            if self._take(alone):
                return self.shrink_values()
        # Where every row is the one to blame, the others can go.
        is_varied = case.length <= _SPELLED_OUT and not identical(rows[1:], rows[:-1])
        if is_varied and self._take(map(self._spelled, rows[:_SPELLED_OUT])):
            self.shrink_factors()
            if self.case.size < case.size:
                return self.shrink_values()
            self.case = case
        values = rows.ravel()
        if case.size > _SPELLED_OUT and vector is not None and self._thin_out(vector, values):
            return self.shrink_values()
        if case.size > _SPELLED_OUT:
            odd = values[np.argsort(np.isfinite(values.astype(np.float64)), kind="stable")[:1]]
            repeats = (values[:1], np.append(values[:1], odd), values[:7], values[:31])
            if case.values not in _FORMULAS:
                self._take(map(self._spelled, repeats))
            return
        # Whole numbers in the same order are as plain as values can be where no two may be equal.
        ranks = np.unique(dtypes.comparable(values), return_inverse=True)[1].astype(values.dtype)
        if case.data and self._take([self._spelled(ranks)]):
            values = ranks
        for at in reversed(range(len(values) if case.rows == 1 and len(case.axes) == 1 else 0)):
            shorter = np.delete(values, at)
            candidate = edits.with_length(self._spelled(shorter), len(shorter))
            if len(shorter) and candidate in self._symptom.domain and self._take([candidate]):
                values = shorter
        plain = dtypes.array([0, 1, 2], case.dtype)
        for at in range(len(values)):
            for number in plain:
                if dtypes.bits(values)[at] == dtypes.bits(np.asarray(number)):
                    break
                trial = values.copy()
                trial[at] = number
                if self._is_kept(trial) and self._take([self._spelled(trial)]):
                    values = trial
                    break
        self._take([self.case.but(seed=0)])
        self._take(self.case.but(layout=name) for name in _plainer_layouts(self.case.layout))

    def _thin_out(self, vector: Case, values: Array) -> bool:
        """Drop stretches from within one long row, if that leaves few enough to spell out."""
        if self.case.rows > 1 or own.Part.parse(self.case.values) is None:
            return False
        pieces = 4
        while len(values) > _SPELLED_OUT and pieces <= _MOST_PIECES:
            cuts = np.linspace(0, len(values), pieces + 1).astype(int)
            for cut in itertools.starmap(slice, itertools.pairwise(cuts)):
                rest = own.remember(own.OwnArray(np.delete(values, cut), own.TRIAL))
                trial = vector.but(values=own.Part(rest.digest).name)
                if self._symptom.shows_as_clearly(edits.with_length(trial, len(rest.values))):
                    values, pieces = rest.values, max(pieces // 2, 4)
                    break
            else:
                pieces *= 2
        if len(values) > _SPELLED_OUT:
            return False
        return self._take(
            [edits.with_length(vector.but(values=recipes.literal(values)), len(values))]
        )

    def _is_kept(self, values: Array) -> bool:
        """Whether the changes that a domain makes to the data would leave these values alone."""
        case, rows = self.case, values.reshape(self.case.rows, self.case.length)
        return identical(data.changed(rows.copy(), case.data, case.seed), rows)

    def _spelled(self, values: Array) -> Case:
        return self.case.but(values=recipes.literal(values))


def _as_matrices(case: Case) -> Iterator[Case | None]:
    """The same slices as the rows of a matrix, and as its columns."""
    yield edits.with_frame(case, (case.rows, case.length), (1,))
    yield edits.with_frame(case, (case.length, case.rows), (0,))


def _bulk(case: Case) -> tuple[int, ...]:
    return case.size, len(case.shape), case.args.get("k", 0)


def _tails(case: Case, axis: int, size: int) -> Iterator[Case]:
    """The case on only the last `size` places of an axis of the user's array."""
    part, dropped = own.Part.parse(case.values), case.shape[axis] - size
    if part is not None and len(case.shape) - len(case.axes) <= 1 == len(case.axes):
        row, start = (0, dropped) if axis in case.axes else (dropped, 0)
        moved = replace(part, row=part.row + row, start=part.start + start)
        yield edits.with_size(case, axis, size).but(values=moved.name)


def _plainer_layouts(name: str) -> tuple[str, ...]:
    order = ("contiguous", "offset", "step2", "transposed")
    if name in order:
        return order[: order.index(name)]
    return order if name in (*layouts.INPUTS, "overlap") else order[:1]
