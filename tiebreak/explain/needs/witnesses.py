"""Several failing cases of one fault, so that no need is an accident of one of them."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tiebreak.cases import own, recipes
from tiebreak.cases.case import Case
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
    *("highest", "last-least", "last-greatest"),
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
        self._arrays.append(own.remember(own.OwnArray(np.array(rows), "a trial")))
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
        others = (with_other_data(edited, few=True) for edited in firsts if edited)
        return not any(map(self.any_fails, others))


def with_other_data(case: Case, few: bool = False) -> Iterator[Case]:
    """The case with each recipe, or with a varied few if asked or if it is large."""
    names = recipes.names_for(case.dtype)
    if few or case.size > _MANY_ELEMENTS:
        names = tuple(name for name in _VARIED if name in names)
    if case.call == "second-gradient":  # It is judged by differences, which need data near 1.
        names = ("random", "small", "positive", "negative", "ties")
    return (case.but(values=name) for name in names if case.size)
