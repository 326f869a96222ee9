"""The legal values and gradients of soft sort and soft rank, flat and in pooling order."""

import math

import numpy as np

from refimpl.dtypes import FORMATS
from refimpl.isotonic import Blocks, Pools
from refimpl.soft import SoftRank, SoftSort
from tiebreak.tolerances.allowance import (
    Allowance,
    Arithmetic,
    per_bound,
    row_any,
    row_max,
    with_a_warning,
)
from tiebreak.tolerances.choices import Choice, runs

# The roundings that an element meets outside the sum of its block, such as its scaling.
ROUNDOFFS = 8


class SoftBounds:
    """The bounds for one call.

    The ops are defined by an isotonic regression of a - b. The loose bound lets a kernel compute
    just that, although the difference can cancel.
    """

    def __init__(self, call: SoftRank | SoftSort, arithmetic: Arithmetic) -> None:
        self.call, self.arithmetic = call, arithmetic
        problem, n = call.problem, call.slices.length
        self.logs = 1 + math.log(max(n, 1)) if problem.kl else 0
        self.size_a, self.size_b = (self._row_max(abs(values)) for values in problem.pair)
        self.magnitude = self.size_a / problem.strength + self.size_b + self.logs
        self.unit = arithmetic.u * self.magnitude + arithmetic.tiny() * (1 + 1 / problem.strength)
        # A level may also be a difference of prefix sums, if those are in float64.
        self.prefix_error = n * FORMATS["float64"].roundoff * self.magnitude
        self.slack = ROUNDOFFS * self.unit + 2 * self.prefix_error
        # The published definition covers finite input only, and a block whose sum overflows spoils
        # the comparisons that follow. Such rows get a warning at most.
        self.unpromised = self._row_any(~call.finite) | (
            n * self.magnitude > arithmetic.accumulator.largest
        )

    def values(self) -> Allowance:
        call, pools = self.call, Pools(self.call.problem)
        expected = np.where(call.spoiled, np.nan, call.values(pools.settle()))
        loose = self._drift(pools.settle(-self.slack))
        if call.ranks and call.problem.kl:
            loose = expected * np.expm1(loose)
        largest = self._row_max(np.where(np.isfinite(expected), abs(expected), 0))
        oracle = float(np.finfo(expected.dtype).eps) * self.size_b
        tight = ROUNDOFFS * (self.arithmetic.u * largest + oracle + self.arithmetic.tiny())
        error = per_bound(loose=loose, tight=tight)
        return Allowance(expected[None], error, free=with_a_warning(self.unpromised))

    def gradient(self, upstream: np.ndarray, actual: np.ndarray) -> Allowance:
        call, pools = self.call, Pools(self.call.problem)
        # A careful kernel sees only distances within blocks, which b bounds.
        careful_slack = ROUNDOFFS * self.arithmetic.u * (self.size_b + self.logs)
        finest, fine, exact, coarse, coarsest = map(
            pools.settle, (self.slack, careful_slack, None, -careful_slack, -self.slack)
        )
        expected = np.where(call.spoiled, np.nan, call.gradient(exact, upstream))
        weights = call.weights(exact)
        loose, tight = (
            self._gradient_error(bracket, drift, weights, upstream, expected, actual)
            for bracket, drift in (
                ((finest, coarsest), self._drift(coarsest)),
                ((fine, coarse), careful_slack),
            )
        )
        free = with_a_warning(self.unpromised) | self._row_any(~np.isfinite(upstream))
        steepest = self._row_max(abs(upstream)) * call.slices.length
        if call.ranks:
            steepest = steepest * np.maximum(weights, 1) / min(call.problem.strength, 1)
        overflows = (steepest > self.arithmetic.accumulator.largest) & ~call.spoiled
        return Allowance(expected[None], per_bound(loose=loose, tight=tight), overflows, free)

    def _drift(self, coarse: Blocks) -> np.ndarray:
        """The error of a level that is summed in order over the largest block it may be part of."""
        return (ROUNDOFFS + coarse.spread(coarse.sizes)) * self.unit + 2 * self.prefix_error

    def _gradient_error(
        self,
        bracket: tuple[Blocks, Blocks],
        drift: np.ndarray,
        weights: np.ndarray,
        upstream: np.ndarray,
        expected: np.ndarray,
        actual: np.ndarray,
    ) -> np.ndarray:
        """The error if the blocks may be anything from the first of `bracket` to the second."""
        call, arithmetic, (fine, coarse) = self.call, self.arithmetic, bracket
        kl, sizes = call.problem.kl, coarse.spread(coarse.sizes)
        relative = sizes * arithmetic.u + ROUNDOFFS * max(arithmetic.result.roundoff, arithmetic.u)
        if kl:
            relative = relative + np.expm1(2 * drift)
        unsure = coarse.each(fine.opens) > 1
        if call.ranks:
            gain = weights / call.problem.strength
            scale = 2 * gain * coarse.each(abs(upstream), np.maximum)
            averages = fine.each(weights * upstream) / fine.each(weights)
            swing = gain * (coarse.each(averages, np.maximum) - coarse.each(averages, np.minimum))
            low, high = expected - swing, expected + swing
        elif kl:
            mass = coarse.each(abs(upstream))
            scale = mass * np.where(unsure, 1, weights + arithmetic.tiny() / arithmetic.u)
            low = np.where(unsure, coarse.each(np.minimum(upstream, 0)), expected)
            high = np.where(unsure, coarse.each(np.maximum(upstream, 0)), expected)
        else:
            scale = coarse.each(abs(upstream), np.maximum)
            averages = fine.each(upstream) / fine.spread(fine.sizes)
            low, high = coarse.each(averages, np.minimum), coarse.each(averages, np.maximum)
        error = relative * scale + 2 * arithmetic.tiny(arithmetic.result)
        groups = coarse
        if not call.ranks:  # Tied inputs may be sorted in any order.
            ties = runs(call.ordered.reshape(call.order.shape))
            low, high = ties.each(low, np.minimum), ties.each(high, np.maximum)
            error, groups = ties.each(error, np.maximum), Blocks(coarse.opens & ties.opens)
        return error + Choice(groups, low, high).leeway(expected, actual, error, arithmetic)

    def _row_max(self, magnitudes: np.ndarray) -> np.ndarray:
        return row_max(magnitudes.reshape(self.call.order.shape)).repeat(self.call.slices.length)

    def _row_any(self, mask: np.ndarray) -> np.ndarray:
        return row_any(mask.reshape(self.call.order.shape)).repeat(self.call.slices.length)
