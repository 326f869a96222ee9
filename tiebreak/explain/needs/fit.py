"""Finds which whole numbers fail: those of a range, and within it perhaps only some remainders.

It keeps the simplest description that fits every trial so far, and tries the numbers that would
refute it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tiebreak.cases.domain.sizes import Sizes
from tiebreak.cases.query import POWER_OF_TWO, Term

_MODULI: tuple[int, ...] = (2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 48, 64, 96, 100, 128, 192)
_MODULI += (256, 384, 512, 768, 1000, 1024, 2048, 4096, 8192)
_MOST_TRIALS = 90
_MOST_REMAINDERS = 16  # The greatest modulus at which each remainder may have its own answer.


@dataclass(frozen=True)
class Fit:
    """`least` and `greatest` are None where no number beyond them passes.

    `below` and `above` are the nearest that do. A fit that is not `sure` has only a lower bound,
    as larger numbers fail or pass for no reason that it found.
    """

    least: int | None
    greatest: int | None = None
    below: int | None = None
    above: int | None = None
    pattern: Term | None = None
    sure: bool = True
    between: int | None = None  # A number within the bounds that passes, for the pattern.


class Fitter:
    """`fails` says whether a number fails, or None if it cannot tell. `start` is one that does.

    No number outside `floor` to `ceiling` is tried.
    """

    def __init__(
        self,
        factor: str,
        fails: Callable[[int], bool | None],
        allowed: tuple[Term, ...],
        start: int,
        floor: int,
        ceiling: int,
    ) -> None:
        self._factor, self._fails, self._allowed = factor, fails, allowed
        self._start = start
        self._ends = min(floor, start), max(ceiling, start)
        self._seen: dict[int, bool | None] = {start: True}

    def _numbers(self, answer: bool, pattern: Term | None = None) -> list[int]:
        found = (number for number, seen in self._seen.items() if seen is answer)
        return sorted(number for number in found if pattern is None or pattern.admits(number))

    def _sizes(self, pattern: Term | None) -> Sizes:
        return Sizes((*self._allowed, *filter(None, [pattern])), *self._ends)

    def _patterns(self) -> Iterator[Term | None]:
        """Those that every failing number has, the simplest first."""
        failing, factor = self._numbers(True), self._factor
        found = [Term(factor, "=", (str(failing[0] % m),), m) for m in _MODULI]
        found += [Term(factor, "!=", ("0",), m) for m in _MODULI[1:]]
        found.sort(key=lambda term: term.modulus)
        found += [Term(factor, sign, (POWER_OF_TWO,)) for sign in ("=", "!=")]
        for modulus in (4, 8, _MOST_REMAINDERS):
            remainders = sorted({number % modulus for number in failing})
            found.append(Term(factor, "=", tuple(map(str, remainders)), modulus))
        yield None
        yield from (term for term in found if all(map(term.admits, failing)))

    def _describe(self, pattern: Term | None) -> Fit | None:
        """None if a number that passes lies among those that would fail."""
        failing, passing = self._numbers(True), self._numbers(False, pattern)
        if any(failing[0] < number < failing[-1] for number in passing):
            return None
        below = max((number for number in passing if number < failing[0]), default=None)
        above = min((number for number in passing if number > failing[-1]), default=None)
        least, greatest = failing[0], failing[-1]
        return Fit(
            # Numbers between that cannot tell, as they fail in another way, are not ruled out.
            None if below is None else self._sizes(pattern).at_least(below + 1),
            None if above is None else greatest,
            below,
            above,
            pattern,
            between=next((n for n in self._numbers(False) if least < n < greatest), None),
        )

    def _doubts(self, fit: Fit) -> Iterator[int | None]:
        """The numbers to try before the fit is believed."""
        every, alike = self._sizes(None), self._sizes(fit.pattern)
        least, greatest = self._numbers(True)[0], self._numbers(True)[-1]
        yield every.at_least(least + 1)
        if least < self._start:  # It was not the least after all, which may then be far below.
            yield alike.at_most(least // 2) if fit.below is None else None
            yield from self._bisecting(alike, fit.below, least)
        yield alike.at_most(least - 1)
        # A range that seems to end may be one stripe of many.
        for step in (2, 3, 4, 8, 32, 128, 1024) if fit.above is not None else (2, 3):
            yield every.at_least(least + step)
        for far in (2 * least, 3 * least + 2, 8 * least + 21, self._ends[1]):
            yield alike.at_most(far)
        power = 1 << least.bit_length()
        yield from (every.at_least(n) for n in (power, power + least, 2 * power, 3 * power))
        yield every.at_most(1 << self._ends[1].bit_length() - 1)  # A multiple of most moduli.
        yield from self._bisecting(alike, fit.below, least)
        yield from self._bisecting(alike, fit.above, greatest)
        if fit.pattern is not None:
            yield from self._against(fit.pattern, least)

    def _bisecting(self, alike: Sizes, passing: int | None, failing: int) -> Iterator[int | None]:
        if passing is None:
            return
        low, high = sorted((passing, failing))
        between = alike.within(low + 1, high - 1)
        # Thresholds mostly lie beside a round number, so the roundest of the stretch comes first.
        shift = max((max(low - 1, 0) ^ high).bit_length() - 1, 0)
        roundest = high >> shift << shift
        for guess in (roundest, roundest + 1, roundest - 1, (low + high) // 2):
            if low < guess < high:
                yield between.at_least(guess) or between.at_most(guess)

    def _against(self, pattern: Term, least: int) -> Iterator[int | None]:
        """Numbers that tell a pattern from those of half and twice its modulus."""
        every, modulus = self._sizes(None), pattern.modulus or 1 << least.bit_length()
        base = -(-least // modulus) * modulus
        for start in (least, base):
            for step in (modulus // 2, modulus, modulus + modulus // 2, 2 * modulus, 3 * modulus):
                yield every.at_least(start + step)
        if len(pattern.words) > 1 or modulus <= 4:
            yield from (every.at_least(least + step) for step in range(2 * modulus))
        yield from (every.at_least(base + step) for step in (-1, 1))

    def fit(self) -> Fit:
        while True:
            fits = filter(None, map(self._describe, self._patterns()))
            fit = next(fits, None)
            if fit is None or len(self._seen) > _MOST_TRIALS:
                return self._lower_bound()
            doubt = next(
                (n for n in self._doubts(fit) if n is not None and n not in self._seen), None
            )
            if doubt is None:
                return fit
            self._seen[doubt] = self._fails(doubt)

    def _lower_bound(self) -> Fit:
        least = self._numbers(True)[0]
        below = self._sizes(None).at_most(least - 1)
        between = next((number for number in self._numbers(False) if number > least), None)
        if below is None or self._fails(below) is not False:
            return Fit(None, sure=False, between=between)
        return Fit(least, below=below, sure=False, between=between)
