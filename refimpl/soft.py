"""Soft sort and soft rank (Blondel et al. 2020, "Fast Differentiable Sorting and Ranking").

Both project a sequence a onto the permutahedron of a sequence b. With both in descending order and
pooled into blocks, the projection is a - centre(a) + centre(b). For ranks, a is the input over the
strength and b the ranks (their logs under kl). For sorting, a is the ranks over the strength and b
the negated input.
"""

import math
import operator

import numpy as np
from numpy.typing import ArrayLike

from refimpl.dtypes import DEFAULT_FLOAT, as_array, is_integral, order_keys, round_to, widen
from refimpl.isotonic import Blocks, Problem
from refimpl.slices import Slices, gather, scatter
from refimpl.sorting import stable_order


def soft_sort(
    x: ArrayLike,
    regularization: str = "l2",
    regularization_strength: float = 1.0,
    *,
    dim: int = -1,
    descending: bool = False,
) -> np.ndarray:
    """A differentiable sort, in which neighbouring results are at most 1 / strength apart."""
    return SoftSort(x, regularization, regularization_strength, dim, descending).result()


def soft_rank(
    x: ArrayLike,
    regularization: str = "l2",
    regularization_strength: float = 1.0,
    *,
    dim: int = -1,
    descending: bool = False,
) -> np.ndarray:
    """Differentiable ranks from 1 to n, which tend to the average ranks as the strength falls."""
    return SoftRank(x, regularization, regularization_strength, dim, descending).result()


def soft_sort_vjp(
    x: ArrayLike,
    upstream: ArrayLike,
    regularization: str = "l2",
    regularization_strength: float = 1.0,
    *,
    dim: int = -1,
    descending: bool = False,
) -> np.ndarray:
    """The gradient of sum(upstream * soft_sort(x)). Tied inputs keep their order."""
    return SoftSort(x, regularization, regularization_strength, dim, descending).vjp(upstream)


def soft_rank_vjp(
    x: ArrayLike,
    upstream: ArrayLike,
    regularization: str = "l2",
    regularization_strength: float = 1.0,
    *,
    dim: int = -1,
    descending: bool = False,
) -> np.ndarray:
    """The gradient of sum(upstream * soft_rank(x))."""
    return SoftRank(x, regularization, regularization_strength, dim, descending).vjp(upstream)


class SoftOp:
    """One call of a soft op. Its wide arrays are flat, with each row in the order it is pooled."""

    ranks: bool

    @np.errstate(all="ignore")
    def __init__(
        self,
        x: ArrayLike,
        regularization: str = "l2",
        regularization_strength: float = 1.0,
        dim: int = -1,
        descending: bool = False,
    ) -> None:
        if regularization not in ("l2", "kl"):
            raise ValueError(f'regularization must be "l2" or "kl", not {regularization!r}')
        strength = float(regularization_strength)
        if not 0 < strength < math.inf:
            raise ValueError(f"regularization_strength must be positive and finite, not {strength}")
        x = as_array(x)
        self.x = x.astype(DEFAULT_FLOAT) if is_integral(x.dtype) else x
        self.slices = Slices(x.shape, operator.index(dim))
        rows = self.slices.rows(self.x)
        falling = descending != self.ranks
        self.order = stable_order(order_keys(rows), falling)
        self.sign = 1 if falling else -1
        ordered = self.sign * widen(gather(rows, self.order))
        self.ordered = ordered.ravel()  # Non-increasing in each row.
        self.spoiled = np.isnan(ordered).any(axis=1).repeat(self.slices.length)
        self.finite = np.isfinite(self.ordered)
        countdown = np.arange(self.slices.length, 0, -1, dtype=ordered.dtype)
        kl = regularization == "kl"
        pair, walls = self._pose(ordered, countdown, kl)
        walls[:, :1] = True
        self.problem = Problem(pair.reshape(2, -1), strength, kl, walls.ravel())

    @np.errstate(all="ignore")
    def result(self) -> np.ndarray:
        values = self.values(self.problem.solve())
        return round_to(self.as_result(np.where(self.spoiled, np.nan, values)), self.x.dtype)

    @np.errstate(all="ignore")
    def vjp(self, upstream: ArrayLike) -> np.ndarray:
        gradient = self.gradient(self.problem.solve(), self.from_result(upstream))
        return round_to(self.as_input(np.where(self.spoiled, np.nan, gradient)), self.x.dtype)

    def from_input(self, array: np.ndarray) -> np.ndarray:
        """An array laid out like the input, made flat and wide."""
        return gather(self._rows(array), self.order).ravel()

    def as_input(self, flat: np.ndarray) -> np.ndarray:
        rows = flat.reshape(self.order.shape)
        return self.slices.restore(scatter(rows, self.order, self.slices.length))

    def from_result(self, array: ArrayLike) -> np.ndarray:
        """An array laid out like the result, made flat and wide."""
        array = as_array(array)
        return self.from_input(array) if self.ranks else self._rows(array).ravel()

    def as_result(self, flat: np.ndarray) -> np.ndarray:
        if self.ranks:
            return self.as_input(flat)
        return self.slices.restore(flat.reshape(self.order.shape))

    def values(self, blocks: Blocks) -> np.ndarray:
        raise NotImplementedError

    def gradient(self, blocks: Blocks, upstream: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _pose(
        self, ordered: np.ndarray, countdown: np.ndarray, kl: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `pair` and the `walls` within rows of the isotonic problem."""
        raise NotImplementedError

    def _rows(self, array: np.ndarray) -> np.ndarray:
        if array.shape != self.x.shape:
            raise RuntimeError(f"expected an array of shape {self.x.shape}, not {array.shape}")
        return self.slices.rows(array).astype(self.ordered.dtype)


class SoftRank(SoftOp):
    ranks = True

    def _pose(
        self, ordered: np.ndarray, countdown: np.ndarray, kl: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        # Equal infinities pool like any tie, but with nothing else.
        finite = np.isfinite(ordered)
        walls = np.zeros_like(finite)
        walls[:, 1:] = ~(finite[:, 1:] & finite[:, :-1]) & (ordered[:, 1:] != ordered[:, :-1])
        pair = np.empty((2, *ordered.shape), ordered.dtype)
        pair[0], pair[1] = np.where(finite, ordered, 0), np.log(countdown) if kl else countdown
        return pair, walls

    def values(self, blocks: Blocks) -> np.ndarray:
        residuals, centre_b = self.problem.residuals(blocks)
        projection = residuals[0] + centre_b
        return np.exp(projection) if self.problem.kl else projection

    def weights(self, blocks: Blocks) -> np.ndarray:
        """The derivative of each rank with respect to its projection."""
        return self.values(blocks) if self.problem.kl else np.ones_like(self.ordered)

    def gradient(self, blocks: Blocks, upstream: np.ndarray) -> np.ndarray:
        weights = self.weights(blocks)
        shifted = upstream - blocks.first(upstream)  # Exactly zero in a block of one.
        average = blocks.spread(blocks.fold(weights * shifted) / blocks.fold(weights))
        gradient = self.sign * weights * (shifted - average) / self.problem.strength
        return np.where(self.finite, gradient, 0)


class SoftSort(SoftOp):
    ranks = False

    def _pose(
        self, ordered: np.ndarray, countdown: np.ndarray, kl: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        finite = np.isfinite(ordered)
        walls = np.zeros_like(finite)
        walls[:, 1:] = ~(finite[:, 1:] & finite[:, :-1])
        pair = np.empty((2, *ordered.shape), ordered.dtype)
        pair[0], pair[1] = countdown, np.where(finite, ordered, 0)
        return pair, walls

    def values(self, blocks: Blocks) -> np.ndarray:
        residuals, centre_b = self.problem.residuals(blocks)
        projection = np.where(self.finite, residuals[0] + centre_b, self.ordered)
        return self.sign * projection + 0.0  # Adding zero undoes the negation of a zero.

    def weights(self, blocks: Blocks) -> np.ndarray:
        """The share that each input has in the centre of its block."""
        sizes = blocks.spread(blocks.sizes).astype(self.ordered.dtype)
        return (np.exp(self.problem.residuals(blocks)[0][1]) if self.problem.kl else 1) / sizes

    def gradient(self, blocks: Blocks, upstream: np.ndarray) -> np.ndarray:
        return self.weights(blocks) * blocks.each(upstream)
