"""The declaration of an op: its signature, valid inputs, oracle and family of rules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from tiebreak import dtypes


class Dims(Enum):
    """What an op's `dim` argument may be."""

    NONE = "there is no such argument"
    ONE = "an int, -1 by default"
    ONE_OR_OMITTED = "an int; without it the whole array is reduced, and keepdim is not taken"
    ONE_OR_NONE = "an int, or None for the whole array"
    MANY_OR_NONE = "an int, a tuple, or None for the whole array"
    MANY = "an int or a tuple, and required"


class Shape(Enum):
    """The shape of an op's results."""

    SAME = "the input's"
    FIRST_K = "the input's, with k along the dim"
    REDUCED = "the input's without the dims, or with 1 there under keepdim"
    PRODUCT = "columns by width, for a case whose shape is rows by columns by width"


def same_dtype(dtype: str) -> str:
    return dtype


@dataclass(frozen=True, eq=False)
class Op:
    """An op, as every suite, rule and backend sees it.

    `family` picks the rules that judge its values; "exact" compares them with the oracle's.
    `options` lists the values to try for each keyword besides dim, k and keepdim, the default
    first. `traits` does the same for properties of the inputs, which are not passed in the call.
    """

    name: str
    oracle: Callable[..., Any]
    family: str = "exact"
    dims: Dims = Dims.ONE
    shape: Shape = Shape.SAME
    results: tuple[str, ...] = ("values",)
    dtypes: tuple[str, ...] = dtypes.REAL
    result_dtype: Callable[[str], str] = same_dtype
    options: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    traits: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    least_k: int | None = None  # Set if the op takes k, which runs from this to the length.
    out: bool = True
    out_without_dim: bool = True
    needs_an_element: bool = False
    differentiable: bool = False
    cost: float = 1.0  # The judge's time for one element, relative to a sort's.

    @property
    def defaults(self) -> dict[str, Any]:
        defaults = {name: levels[0] for name, levels in {**self.options, **self.traits}.items()}
        if self.shape is Shape.REDUCED:
            defaults["keepdim"] = False
        return defaults

    @property
    def arguments(self) -> set[str]:
        """Every name that a case of this op may set."""
        names = set(self.defaults)
        if self.dims is not Dims.NONE:
            names.add("dim")
        if self.least_k is not None:
            names.add("k")
        return names
