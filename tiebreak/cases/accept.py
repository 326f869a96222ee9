"""What counts as a right answer to an op, and which data is likeliest to bring out a wrong one."""

from dataclasses import dataclass

from tiebreak.cases.closed_forms import ClosedForm
from tiebreak.cases.levels import Aim, Levels, any_of, first_value
from tiebreak.tolerances.calls import GradientBound, ValueBound
from tiebreak.tolerances.stated import StatedTolerance

SOME_NAN = any_of("nan-once", "nan-once", "nan-last", "nan-first", "nan-signed", "nan-some")


@dataclass(frozen=True, eq=False, kw_only=True)
class Accept:
    """The base of the kinds below."""

    # The ids of the rules that judge the values. Of two that are broken, the earlier is named.
    rules: tuple[str, ...]
    # Three levels of recipes, each of which shows many faults at once; the first shows the most.
    revealing: Levels = (
        any_of("seams", "sparse", "peaks"),
        any_of("random", "shifted", "positive", "ascending"),
        any_of("medley.all", "medley.all", "hundreds", SOME_NAN),
    )
    tame: str = "random"  # A recipe of inexact values whose results are finite at any length.
    crossed_with_values: tuple[str, ...] = ()  # The full tier crosses each recipe with these.
    aims: tuple[Aim, ...] = ()
    cost: float = 1.0  # The judge's time for one element, relative to a sort's.
    streams: bool = False  # Whether a kernel needs only a quick pass or two, unlike a sort.

    bound: ValueBound | None = None  # For the float results. Without one they are exact.
    gradient_bound: GradientBound | None = None
    closed_form: type[ClosedForm] | None = None  # Without one, the op has no huge cases.

    shows_ties: bool = False  # Whether the results tell equal elements apart without indices.
    nan_rule: str | None = None  # Where a contract turns this off, rows with a NaN are free.
    ranks_nan: bool = True  # Whether a NaN has a place among the values at all.
    keeps_nan_bits: bool = False
    has_one_right_value: bool = True
    averages_in_numpy: bool = False  # NumPy gives the mean of two middle values for the lower.

    family: str = "exact"  # A label for people. No code depends on it.

    @property
    def sharpest(self) -> str:
        """A recipe for a long row in which one lost or stale block spoils the results."""
        return self.tame if self.bound is None else str(first_value(self.revealing))


@dataclass(frozen=True, eq=False, kw_only=True)
class Exact(Accept):
    """The results are the oracle's, bit for bit."""

    rules: tuple[str, ...] = ("value.exact",)


@dataclass(frozen=True, eq=False, kw_only=True)
class Ordering(Accept):
    """The values are the oracle's, and the indices any that give them, or stable ones if asked."""

    rules: tuple[str, ...] = (
        *("index.valid", "order.values", "order.nan", "index.matches", "order.stable"),
        *("ties.lowest-index", "value.bits"),
    )
    revealing: Levels = (
        any_of("everything"),
        any_of("pairs", "small", "random", "clusters"),
        any_of("medley.all", "medley.all", "sawtooth"),
    )
    crossed_with_values: tuple[str, ...] = ("dtype", "descending", "largest")
    nan_rule: str | None = "order.nan"
    keeps_nan_bits: bool = True
    family: str = "sort"


@dataclass(frozen=True, eq=False, kw_only=True)
class Selection(Accept):
    """The value is the element that the oracle picks, and the index any at which it stands."""

    rules: tuple[str, ...] = (
        *("index.valid", "select.value", "select.nan", "index.matches", "value.bits"),
    )
    revealing: Levels = (
        any_of("random", "random", "pairs", "clusters"),
        any_of("medley.all", "medley.all", "small", "extremes"),
        any_of(SOME_NAN, "neighbours", "neighbours.crowded"),
    )
    nan_rule: str | None = "select.nan"
    family: str = "select"


@dataclass(frozen=True, eq=False, kw_only=True)
class WithinBound(Accept):
    """Float results lie within `bound` of the exact ones, and integer results are exact."""

    rules: tuple[str, ...] = ("value.nonfinite", "value.accurate", "value.careful", "value.exact")
    family: str = "fold"


def Close(*, rtol: float, atol: float = 0.0) -> WithinBound:
    """Results and gradients lie within `atol + rtol * abs(exact)`, and one rounding, of exact."""
    tolerance = StatedTolerance(rtol, atol)
    return WithinBound(bound=tolerance, gradient_bound=tolerance)
