"""The legal gradients of each reduction.

A backward pass may start from the rounded result and do its elementwise steps in the gradient's
own dtype, as PyTorch's does. Where such a step leaves that dtype's range, anything is legal.
"""

import math
from dataclasses import dataclass

import numpy as np

from refimpl import folds
from refimpl.gradients import PARTIALS, Args
from tiebreak.tolerances.allowance import LOOSE, Allowance, Arithmetic, row_any
from tiebreak.tolerances.choices import tie_leeway
from tiebreak.tolerances.reductions import REDUCTIONS, Factors, mean_error


@dataclass(frozen=True)
class Backward:
    """One backward pass of a reduction, as wide rows. `upstream` has one column."""

    op: str
    rows: np.ndarray
    args: Args
    upstream: np.ndarray
    actual: np.ndarray
    arithmetic: Arithmetic

    def allowance(self) -> Allowance:
        expected = self.upstream * PARTIALS[self.op](self.rows, self.args)
        if self.op == "sum":
            return Allowance(expected)
        error, free = _ERRORS[self.op](self, expected)
        own_steps = 8 * self.v * abs(expected) + 2 * self.tiny
        return Allowance(expected, error + own_steps, free=free | ~np.isfinite(self.upstream))

    @property
    def v(self) -> float:
        """The roundoff of an elementwise step."""
        return max(self.arithmetic.result.roundoff, self.arithmetic.u)

    @property
    def tiny(self) -> float:
        return self.arithmetic.tiny(self.arithmetic.result)

    def saved_result(self) -> tuple[np.ndarray, np.ndarray]:
        """The forward result, and its error once rounded: infinite if it may not be finite."""
        forward = REDUCTIONS[self.op](self.rows, self.args, self.arithmetic)
        size, error = abs(forward.expected), forward.errors()
        finite = (size + error <= self.arithmetic.result.largest) & ~np.asarray(forward.overflows)
        return forward.expected, np.where(finite, error + self.v * size + self.tiny, np.inf)

    def out_of_range(self, *steps: np.ndarray) -> np.ndarray:
        """Where one of these intermediate values is neither zero nor a normal number."""
        result = self.arithmetic.result
        sizes = abs(np.stack(np.broadcast_arrays(*steps)))
        normal = (sizes >= 2 * result.least_normal) & (sizes <= result.largest / 2)
        return ~(normal | (sizes == 0)).all(axis=0)


# The error beyond a few roundings of the gradient itself, and where anything is legal.
Extra = tuple[np.ndarray | float, np.ndarray | bool]


def _mean(call: Backward, expected: np.ndarray) -> Extra:
    return 0.0, False


def _product(call: Backward, expected: np.ndarray) -> Extra:
    factors, scale = Factors(call.rows, call.arithmetic), abs(call.upstream)
    overflows = factors.greatest * np.maximum(scale, 1) > factors.largest[0]
    underflows = factors.least * np.where(scale > 0, np.minimum(scale, 1), 1) < call.tiny / call.v
    free = overflows | underflows | row_any(~np.isfinite(call.rows))
    return abs(expected) * factors.relative_error[0], free


def _centring(call: Backward, scale: np.ndarray) -> Extra:
    """The error of scale * (x - mean) / (n - correction) that comes from the mean."""
    n = call.rows.shape[1]
    freedom = folds.degrees_of_freedom(n, call.args.get("correction"))
    mean, deviations = folds.mean(call.rows)[:, None], abs(folds.centred(call.rows))
    shift = mean_error(call.rows, call.arithmetic) + call.v * abs(mean) + call.tiny
    error = abs(scale) / freedom * shift + 4 * call.tiny * (deviations + shift)
    reach = np.maximum(abs(scale) / min(freedom, 1), 1) * np.maximum(deviations + shift, 1)
    sums_fit = abs(call.rows).sum(axis=1, keepdims=True) < call.arithmetic.accumulator.largest
    return error, ~((reach < call.arithmetic.result.largest) & sums_fit)


def _variance(call: Backward, expected: np.ndarray) -> Extra:
    return _centring(call, 2 * call.upstream)


def _standard_deviation(call: Backward, expected: np.ndarray) -> Extra:
    std, std_error = call.saved_result()
    relative = std_error / std
    error, free = _centring(call, call.upstream / std)
    error = (error + abs(expected) * relative) / (1 - relative)
    free = free | ~(relative < 0.5) | call.out_of_range(2 * std)
    # A constant row is a kink: every subgradient is this small, and a NaN is none of them.
    freedom = folds.degrees_of_freedom(call.rows.shape[1], call.args.get("correction"))
    constant = (std == 0) & np.isfinite(std_error)
    steepest = abs(call.upstream) / math.sqrt(freedom or 1) * (1 + 8 * call.v)
    return np.where(constant, steepest, error), free & ~constant


def _norm(call: Backward, expected: np.ndarray) -> Extra:
    p, sizes, scale = call.args.get("p", 2), abs(call.rows), abs(call.upstream)
    spoiled = row_any(~np.isfinite(sizes))
    if p == 0:
        return 0.0, spoiled
    # At a kink any subgradient is legal, and PyTorch documents the least as its choice.
    if p == 1:
        return LOOSE * scale * (sizes == 0), spoiled
    norm, norm_error = call.saved_result()
    if math.isinf(p):
        signs, tied = np.sign(call.rows), sizes == norm
        leeway = tie_leeway(
            tied.view(np.uint8), signs * expected, signs * call.actual, call.arithmetic, shared=True
        )
        too_many = tied.sum(axis=1, keepdims=True) > call.arithmetic.result.largest
        return LOOSE * tied * np.where(norm == 0, scale, leeway), spoiled | too_many
    relative = norm_error / norm
    exponent = -np.log1p(-np.minimum(relative, 1)) + call.v
    steps = [norm, np.maximum(sizes / norm, call.tiny * (sizes > 0))]
    if p != 2:
        exponent = exponent + 2 * call.v * (abs(np.log(sizes)) + abs(np.log(norm)))
        steps += [norm ** (p - 1), scale / norm ** (p - 1), sizes ** (p - 1), sizes ** (p - 2)]
    error = abs(expected) * np.expm1((abs(p - 1) + (p != 2)) * exponent)
    # Either factor of x^(p - 1) * (upstream / norm^(p - 1)) may underflow.
    error = error + call.tiny * (sizes if p == 2 else scale / norm ** (p - 1))
    free = spoiled | ~(relative < 0.5) | call.out_of_range(*steps)
    free = free | (scale / norm > call.arithmetic.result.largest)
    if p < 1:
        return error, free | (sizes == 0)
    return np.where(norm == 0, LOOSE * scale, error), free & (norm != 0)


def _logsumexp(call: Backward, expected: np.ndarray) -> Extra:
    result, result_error = call.saved_result()
    exponent = result_error + 2 * call.v * abs(call.rows - result)
    error = np.where(expected == 0, 0, abs(expected) * np.expm1(exponent))
    return error + call.tiny * abs(call.upstream), np.isinf(result_error)


_ERRORS = {
    "mean": _mean,
    "prod": _product,
    "var": _variance,
    "std": _standard_deviation,
    "norm": _norm,
    "logsumexp": _logsumexp,
}
