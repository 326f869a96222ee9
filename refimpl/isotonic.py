"""Isotonic regression by pooling adjacent violators, for many rows at once.

Given two non-increasing sequences a and b, the level of a block of positions is
centre(a) - centre(b), where the centre is the mean (l2) or the log of the mean of exp (kl).
Neighbouring blocks are pooled until no level rises above the one before it.

Nothing is ever computed from a or b themselves, only from their distances to the first element of
a block, so a large offset or a tiny strength costs no accuracy.
"""

from dataclasses import dataclass

import numpy as np

_WORTHWHILE_REACH = 32


class Blocks:
    """A partition of a sequence into runs, given by a mask of the first element of each."""

    def __init__(self, opens: np.ndarray) -> None:
        self.opens = opens
        self.starts = opens.nonzero()[0]
        self.sizes = np.concatenate((self.starts, [len(opens)]))[1:] - self.starts

    def fold(self, values: np.ndarray, combine: np.ufunc = np.add) -> np.ndarray:
        """One value for each block."""
        return combine.reduceat(values, self.starts, axis=-1)

    def spread(self, per_block: np.ndarray) -> np.ndarray:
        """Each block's value, for each of its elements."""
        return per_block.repeat(self.sizes, axis=-1)

    def each(self, values: np.ndarray, combine: np.ufunc = np.add) -> np.ndarray:
        """The fold of its block, for each element."""
        return self.spread(self.fold(values, combine))

    def first(self, values: np.ndarray) -> np.ndarray:
        """The first value of its block, for each element."""
        return self.spread(values.take(self.starts, axis=-1))


@dataclass(frozen=True)
class Problem:
    """Rows laid end to end. `pair[0] / strength` is a, and `pair[1]` is b."""

    pair: np.ndarray
    strength: float
    kl: bool
    walls: np.ndarray  # True where an element may not be pooled with the one before it.

    def solve(self) -> Blocks:
        """The blocks of the fit."""
        return Pools(self).settle()

    def residuals(self, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
        """a and b less their blocks' centres, and the centre of b, for each element."""
        anchors = blocks.first(self.pair)
        residuals = self.scaled(self.pair - anchors)
        centre_b = 0
        for _ in range(2):  # The second pass removes the rounding error of the first.
            centres = blocks.spread(self.lower(blocks.fold(self.lift(residuals)) / blocks.sizes))
            residuals -= centres
            centre_b = centre_b + centres[1]
        return residuals, anchors[1] + centre_b

    def scaled(self, distances: np.ndarray) -> np.ndarray:
        """Turns distances within `pair` into distances within a and b, in place."""
        distances[0] /= self.strength
        return distances

    def lift(self, values: np.ndarray) -> np.ndarray:
        """A centre is lower(mean(lift(values)))."""
        return np.expm1(values) if self.kl else values

    def lower(self, values: np.ndarray) -> np.ndarray:
        return np.log1p(values) if self.kl else values


class Pools:
    """The blocks so far, each with its centres of a and b relative to its first element."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.starts = np.arange(len(problem.walls))
        self.sizes = np.ones_like(self.starts)
        self.anchors = problem.pair
        self.centres = np.zeros_like(problem.pair)
        self.slack: np.ndarray | None = None

    def settle(self, slack: np.ndarray | None = None) -> Blocks:
        """Pools until no violator is left.

        With `slack`, given for each element, a level must rise by more than that much for each
        position between the middles of two blocks. Settling with a positive slack, with none and
        with a negative one gives nested partitions, around those that rounding could give.
        """
        self.slack = slack
        reach = 1
        while len(violators := self._violators()):
            stays = np.ones(len(self.starts), bool)
            stays[violators] = False
            # Pooling neighbours alone would take a round for each block that an outlier swallows.
            # Looking further ahead, within a linear budget for the round, swallows them in bulk.
            affordable = min(reach, 2 * len(stays) // len(violators))
            if affordable >= _WORTHWHILE_REACH:
                stays[self._swallowed(violators - 1, +1, affordable)] = False
                stays[self._swallowed(violators, -1, affordable)] = False
            self._merge(Blocks(stays))
            reach *= 4
        opens = np.zeros(len(self.problem.walls), bool)
        opens[self.starts] = True
        return Blocks(opens)

    def _violators(self) -> np.ndarray:
        """The blocks whose level rises above that of the block before."""
        rise = self.problem.scaled(self.anchors[:, 1:] - self.anchors[:, :-1])
        rise += self.centres[:, 1:] - self.centres[:, :-1]
        violates = self._violates(rise, self.starts[1:], self.sizes[1:] + self.sizes[:-1])
        return violates.nonzero()[0] + 1

    def _swallowed(self, origins: np.ndarray, step: int, reach: int) -> np.ndarray:
        """The boundaries, named by the block after, that each origin crosses as it grows."""
        window = origins[:, None] + step * np.arange(reach + 1)
        inside = (window >= 0) & (window < len(self.starts))
        window *= inside
        centres = self.problem.scaled(self.anchors[:, window] - self.anchors[:, window[:, :1]])
        centres += self.centres[:, window]
        sizes = self.sizes[window]
        grown_sizes = sizes.cumsum(axis=-1)
        grown = self.problem.lower((sizes * self.problem.lift(centres)).cumsum(-1) / grown_sizes)
        if self.problem.kl and np.isposinf(grown).any():  # Less accurate, but it cannot overflow.
            safe = np.logaddexp.accumulate(centres + np.log(sizes), axis=-1) - np.log(grown_sizes)
            grown = np.where(np.isposinf(grown), safe, grown)
        rise = step * (centres[..., 1:] - grown[..., :-1])
        boundaries = np.maximum(window[:, 1:], window[:, :-1])
        crossed = self._violates(rise, self.starts[boundaries], grown_sizes[:, 1:])
        crossed &= inside[:, 1:] & np.isfinite(rise).all(axis=0)
        return boundaries[np.logical_and.accumulate(crossed, axis=1)]

    def _merge(self, groups: Blocks) -> None:
        """Pools each group of blocks into one."""
        anchors = self.anchors.take(groups.starts, axis=1)
        centres = self.problem.scaled(self.anchors - groups.spread(anchors)) + self.centres
        sizes = groups.fold(self.sizes)
        self.centres = self.problem.lower(
            groups.fold(self.sizes * self.problem.lift(centres)) / sizes
        )
        self.starts, self.sizes, self.anchors = self.starts[groups.starts], sizes, anchors

    def _violates(self, rise: np.ndarray, boundary: np.ndarray, span: np.ndarray) -> np.ndarray:
        allowed = 0 if self.slack is None else self.slack[boundary] * span / 2
        return (rise[0] - rise[1] > allowed) & ~self.problem.walls[boundary]
