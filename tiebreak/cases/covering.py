"""Chooses points of a factor space so that every pair of levels occurs."""

import itertools
from collections.abc import Iterator, Sequence
from random import Random


def below(random: Random, bound: int) -> int:
    """Built on `random()`, the one method whose sequence Python promises to keep."""
    return int(random.random() * bound)


def shuffled(random: Random, count: int) -> list[int]:
    return sorted(range(count), key=lambda _: random.random())


class Covering:
    """Points over factors, each a list of level numbers.

    A factor is given as its level numbers, from 0. Among equally good choices, one that is
    repeated is taken more often.
    """

    def __init__(self, factors: Sequence[Sequence[int]], random: Random) -> None:
        sizes = [max(levels) + 1 for levels in factors]
        self._factors, self._sizes, self._random = factors, sizes, random
        largest_first = sorted(range(len(sizes)), key=lambda factor: -sizes[factor])
        self._varied = largest_first[: max(sum(size > 1 for size in sizes), 2)]
        # Bit j of _open[f][g][i] is set while level i of f has not met level j of g.
        self._open = [[[(1 << other) - 1] * size for other in sizes] for size in sizes]

    def crossing(self, factors: Sequence[int]) -> Iterator[list[int]]:
        """Every combination of these factors, in random order, with the rest chosen greedily."""
        points = list(itertools.product(*(range(self._sizes[factor]) for factor in factors)))
        for at in shuffled(self._random, len(points)):
            yield self._complete(dict(zip(factors, points[at], strict=True)))

    def pairs(self) -> Iterator[list[int]]:
        """Points until every pair has occurred."""
        for f, g in itertools.combinations(self._varied, 2):
            partners = self._open[f][g]
            while any(partners):
                for level in shuffled(self._random, self._sizes[f]):
                    if partners[level]:
                        yield self._complete({f: level, g: self._any_of(g, partners[level])})

    def _any_of(self, factor: int, mask: int) -> int:
        levels = [level for level in self._factors[factor] if mask >> level & 1]
        return levels[below(self._random, len(levels))]

    def _complete(self, chosen: dict[int, int]) -> list[int]:
        for g in self._varied:
            if g not in chosen:
                best = -1
                for f, level in chosen.items():
                    best = best & self._open[f][g][level] or best
                chosen[g] = self._any_of(g, best)
        for f, level in chosen.items():
            rows = self._open[f]
            for g, other in chosen.items():
                rows[g][level] &= ~(1 << other)
        return [chosen.get(factor, 0) for factor in range(len(self._sizes))]
