"""One thing that a failure needs, in words and as a term of a query."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tiebreak.cases.case import Case, spell
from tiebreak.cases.query import Term


@dataclass(frozen=True)
class Need:
    """A need that is not `firm` hangs on the data, so another case of the fault may lack it.

    One without a term cannot be put in a query, but `is_met_by` may tell if a case meets it.
    One without a text only helps to join causes.
    """

    term: Term | None
    text: str
    firm: bool = True
    is_met_by: Callable[[Case], bool] | None = None

    def widened(self, factors: Mapping[str, Any]) -> "Need | None":
        """The need, or a wider one, that a case with these factors meets. None if there is none."""
        term = self.term
        if term is None or term.holds(factors):
            return self
        if term.sign != "=" or term.factor not in ("dtype", "values", "layout"):
            return None
        words = (*term.words, spell(factors[term.factor]))
        texts = {"dtype": either(words, 8), "layout": f"{either(words)} input", "values": self.text}
        return Need(Term(term.factor, "=", words), texts[term.factor], self.firm)


def need(factor: str, text: str, *words: object, sign: str = "=", firm: bool = True) -> Need:
    return Need(Term(factor, sign, tuple(map(spell, words))), text, firm)


def either(names: Sequence[str], most: int = 4) -> str:
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
