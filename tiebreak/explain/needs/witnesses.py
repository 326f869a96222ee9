"""Several failing cases of one fault, so that no need is an accident of one of them."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tiebreak import dtypes
from tiebreak.cases import own, recipes
from tiebreak.cases.case import Case
from tiebreak.cases.signature import recipe_rows
from tiebreak.dtypes import Array
from tiebreak.explain import edits
from tiebreak.explain.symptom import Symptom

Edit = Callable[[Case], Case | None]

_ROOMY = 24  # A length at which most recipes show what they are for.
_MANY_ELEMENTS = 20_000  # Past this, a trial is dear, and fewer are made.
# Recipes that between them hold most kinds of data.
_VARIED = (
    *("everything", "random", "ties", "extremes", "ascending", "descending", "positive", "peaks"),
    *("negative", "nan-last", "nan-signed", "masked", "neighbours", "signed-zeros", "hundreds"),
    *("highest", "last-least", "last-greatest", "neighbours.crowded"),
)


class Witnesses:
    """`general` is the shrunk case before its values were spelled out, and `smallest` after."""

    def __init__(self, symptom: Symptom, original: Case, general: Case, smallest: Case) -> None:
        self.symptom, self.smallest = symptom, smallest
        self.smaller: list[Case] = []  # Failing cases that the shrinker missed.
        self._arrays: list[own.OwnArray] = []
        self.domain = symptom.domain
        grown = None
        if general.axes and 0 < general.length < _ROOMY:
            grown = edits.with_length(general, self.domain.sizes["length"].at_least(_ROOMY) or 0)
        self.roomy = grown if grown is not None and symptom.shows(grown) else general
        self._cases = [smallest, self.roomy, general, original]

    def add(self, case: Case) -> None:
        self._cases.insert(1, case)

    def with_rows(self, case: Case, rows: Array) -> Case:
        """The case with just these values. Its id holds for as long as the witnesses live."""
        self._arrays.append(own.remember(own.OwnArray(np.array(rows), own.TRIAL)))
        return case.but(values=own.Part(self._arrays[-1].digest).name)

    def cases(self) -> list[Case]:
        return list({case.id: case for case in self._cases}.values())

    def fails(self, edit: Edit) -> bool | None:
        """Whether any witness still fails after the edit. None if none of them can tell."""
        return self.any_fails(edit(case) for case in self.cases())

    def any_fails(self, cases: Iterable[Case | None]) -> bool | None:
        answer, passed = None, 0
        for case in filter(None, cases):
            broken_rule = self.symptom.broken_rule(case)
            if broken_rule:
                if case.size < self.smallest.size and not case.values.startswith(own.OWN):
                    self.smaller.append(case)
                return True
            if self.symptom.is_wrong(case):
                return True
            if broken_rule is False:
                answer, passed = False, passed + case.size
                if passed > 10 * _MANY_ELEMENTS:
                    break
        return answer

    def is_cured_by(self, *alternatives: Edit) -> bool:
        """Whether each edit that can be made lets every witness pass, also with other data."""
        answers = [self.fails(edit) for edit in alternatives]
        if True in answers or False not in answers:
            return False
        firsts = (
            next(filter(None, map(e, [self.roomy, *self.cases()])), None) for e in alternatives
        )
        return not any(
            self.any_fails(self.rearranged(edited)) or self.any_fails(with_other_data(edited, True))
            for edited in filter(None, firsts)
        )

    def rearranged(self, case: Case) -> Iterator[Case]:
        """The case's own values with their order turned round, and moved to other places. What
        showed a fault in one direction, or at one k, may so show it in another."""
        if case.signature.rank not in (None, 1) or case.dtype not in dtypes.REAL or not case.size:
            return
        rows = recipe_rows(case)
        mirrored = np.negative(rows) if dtypes.is_float(rows) else np.invert(rows)
        if dtypes.is_float(rows):
            mirrored[np.isnan(dtypes.comparable(rows))] = -np.inf  # NaN was the greatest.
        yield self.with_rows(case, mirrored)
        in_order = np.take_along_axis(rows, np.argsort(dtypes.comparable(rows), kind="stable"), 1)
        for moved in (in_order, in_order[:, ::-1]):
            yield self.with_rows(case, moved)


def with_other_data(case: Case, few: bool = False) -> Iterator[Case]:
    """The case with each recipe, or with a varied few if asked or if it is large."""
    names = recipes.names_for(case.dtype)
    if few or case.size > _MANY_ELEMENTS:
        varied = dict.fromkeys((*_VARIED, case.op.accept.tame, case.op.accept.sharpest))
        names = tuple(name for name in varied if name in names)
    if case.call == "second-gradient":  # It is judged by differences, which need data near 1.
        names = ("random", "small", "positive", "negative", "ties")
    return (case.but(values=name) for name in names if case.size)
