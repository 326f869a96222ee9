"""Gradients where there is no single right one: at ties and at kinks."""

from dataclasses import dataclass

import numpy as np

from refimpl.dtypes import order_keys
from refimpl.gradients import MOVES, Args, result_rows, routed
from refimpl.isotonic import Blocks
from refimpl.slices import Slices, gather, scatter
from refimpl.sorting import stable_order
from tiebreak.tolerances.allowance import LOOSE, Allowance, Arithmetic, row_any, row_max, row_sum


@dataclass(frozen=True)
class Choice:
    """Flat gradients that may lie from `low` to `high`, as long as each group keeps its sum."""

    groups: Blocks
    low: np.ndarray
    high: np.ndarray

    def leeway(
        self, expected: np.ndarray, actual: np.ndarray, error: np.ndarray, arithmetic: Arithmetic
    ) -> np.ndarray:
        """How far each element may move from `expected` toward `actual`, beyond its `error`.

        A group whose sum is wrong is no legal choice, and gets none.
        """
        rounding = error + arithmetic.final_rounding(np.maximum(abs(self.low), abs(self.high)))
        keeps_sum = abs(self.groups.fold(actual - expected)) <= self.groups.fold(rounding)
        room = np.where(actual > expected, self.high - expected, expected - self.low)
        return np.where(self.groups.spread(keeps_sum), room, 0)


def runs(rows: np.ndarray) -> Blocks:
    """The runs of equal values in each row, with the rows laid end to end."""
    opens = np.ones(rows.shape, bool)
    opens[:, 1:] = rows[:, 1:] != rows[:, :-1]
    return Blocks(opens.ravel())


def tie_leeway(
    keys: np.ndarray,
    expected: np.ndarray,
    actual: np.ndarray,
    arithmetic: Arithmetic,
    shared: bool = False,
) -> np.ndarray:
    """The error that is legal if elements of a row with equal keys may trade or mix gradients.

    If `expected` has already `shared` one gradient among ties, any of them may have it all.
    """
    order = stable_order(keys)
    ties = runs(gather(keys, order))
    expected, actual = gather(expected, order).ravel(), gather(actual, order).ravel()
    if shared:
        low, high = np.minimum(ties.each(expected), 0), np.maximum(ties.each(expected), 0)
    else:
        low, high = ties.each(expected, np.minimum), ties.each(expected, np.maximum)
    mixing = np.where(low < high, 2 * arithmetic.result.roundoff * np.maximum(-low, high), 0)
    leeway = mixing + Choice(ties, low, high).leeway(expected, actual, mixing, arithmetic)
    return scatter(leeway.reshape(keys.shape), order, keys.shape[1])


def moved_gradient(
    op: str,
    x: np.ndarray,
    args: Args,
    slices: Slices,
    upstream: np.ndarray,
    actual: np.ndarray,
    indices: np.ndarray | None,
    arithmetic: Arithmetic,
) -> Allowance:
    """The legal gradients of an op that selects or sorts. `upstream` and `actual` are wide rows."""
    result = MOVES[op](x, **args)
    indexed = isinstance(result, tuple)
    told = indexed and indices is not None and _usable(indices, result.indices, slices.length)
    if told:
        result = (result.values, indices)
    expected = routed(op, slices, x, result, upstream)
    rows = slices.rows(x)
    keys = order_keys(rows)
    free = row_any(~np.isfinite(upstream))
    if not indexed and op in ("max", "min", "amax", "amin"):
        # These are documented to share evenly. PyTorch finds no ties with a NaN.
        free = free | row_any(np.isnan(rows)) | (row_sum(expected != 0) > arithmetic.result.largest)
        return Allowance(expected, 2 * arithmetic.result.roundoff * abs(expected), free=free)
    if told and (op in ("max", "min") or args.get("stable")):
        return Allowance(expected, free=free)
    if not told and op == "mode":
        free = free | row_any(np.isnan(rows))  # No document says how NaNs are counted.
        counts = _multiplicities(keys)
        keys = _merged(keys, counts == row_max(counts))
    if not told and not args.get("sorted", True):
        chosen = gather(keys, result_rows(op, slices, result.indices))
        edge = chosen[:, -1:] if chosen.size else keys
        keys = _merged(keys, keys >= edge if args.get("largest", True) else keys <= edge)
    leeway = tie_leeway(keys, expected, actual, arithmetic, shared=not indexed and op != "msort")
    # A careful kernel sends the gradient to the very elements that it named.
    return Allowance(expected, LOOSE * leeway if told else leeway, free=free)


def _usable(indices: np.ndarray, ours: np.ndarray, length: int) -> bool:
    """Whether indices can be followed. If not, the rules on indices say what is wrong."""
    well_formed = indices.shape == ours.shape and indices.dtype.kind in "iu"
    return well_formed and bool(((indices >= 0) & (indices < length)).all())


def _multiplicities(keys: np.ndarray) -> np.ndarray:
    order = stable_order(keys)
    ties = runs(gather(keys, order))
    return scatter(ties.spread(ties.sizes).reshape(keys.shape), order, keys.shape[1])


def _merged(keys: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Keys in which the `members` of each row all tie."""
    return np.where(members, row_max(keys * members), keys)
