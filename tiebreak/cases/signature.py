"""An op's signature: its inputs, its arguments, which calls are valid and which are worth trying.

The fields describe most ops. A family overrides a method where its ops differ in other ways.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from tiebreak.cases import batch, data, recipes
from tiebreak.cases.call import Call, Dims, Meaning, factor_of
from tiebreak.cases.invocation import CsrMatrix, Given
from tiebreak.cases.levels import UNSET, Frame, Level, Levels, any_of
from tiebreak.dtypes import FLOATS, INTEGERS, REAL, Array

AnyCall = TypeVar("AnyCall", bound=Call)

# How a call names its dim: not at all where it need not, or counted from the front or the back.
SPELLINGS = ("omitted", "omitted", "positive", "negative")
KS = ("one", "two", "few", "some", "half", "any", "nearly-all", "all")


class Laid(NamedTuple):
    """An input's values, and the name of the layout that they are given in."""

    values: Array
    layout: str = "contiguous"


def recipe_rows(call: Call, seed: int | None = None) -> Array:
    """The case's slices as the rows of a matrix, with the changes that its domain makes."""
    seed = call.seed if seed is None else seed
    repeats = call.values == batch.NAME and call.rows > batch.PERIOD
    count = batch.PERIOD if repeats else call.rows
    rows = recipes.fill(call.values, call.dtype, count, call.length, seed)
    rows = data.changed(rows, call.data, seed)
    return batch.repeated(rows, call.rows) if repeats else rows


def recipe_values(call: Call, seed: int | None = None) -> Array:
    """An array of the case's shape and dtype, with a row of its recipe along each slice."""
    rows = recipe_rows(call, seed)
    if call.axes == (len(call.shape) - 1,):
        return rows.reshape(call.shape)
    order = [axis for axis in range(len(call.shape)) if axis not in call.axes] + list(call.axes)
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return rows.reshape([call.shape[axis] for axis in order]).transpose(inverse)


def ordinary_values(dtype: str, shape: tuple[int, ...], seed: int) -> Array:
    return recipes.fill("random", dtype, 1, math.prod(shape), seed).reshape(shape)


@dataclass(frozen=True)
class Input:
    """An array that an op takes after the first, which is always named `x`.

    `build` makes its values from the case, and must give the same ones every time. Without it
    they are like those of `x`: the same shape, dtype and recipe, with another seed.
    """

    name: str
    build: Callable[[Call], Array] | None = None
    by_keyword: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Signature(Meaning):
    """See `Meaning` for the fields that say what a call means."""

    dtypes: tuple[str, ...] = REAL
    refused_dtypes: tuple[str, ...] = ()  # Those of the other dtypes that the op should refuse.
    inputs: tuple[Input, ...] = ()
    rank: int | None = None  # Set if the case's shape must have just this many dims.
    takes_scalars: bool = True  # Whether `x` may be 0-d.
    needs_an_element: bool = False
    out: bool = True
    out_without_dim: bool = True
    out_may_be_input: bool = False  # Whether `out` is documented to work in place.
    casts_out: bool = False  # Whether `out` may have any dtype of no lower kind than the result.

    # The inputs.

    def inputs_of(self, call: Call) -> tuple[Input, ...]:
        """The further inputs that this call has."""
        return self.inputs

    def arrays(self, call: Call) -> dict[str, Laid]:
        """Every array that the call reads, by name."""
        arrays = {"x": Laid(recipe_values(call), call.layout)}
        for step, given in enumerate(self.inputs_of(call), start=1):
            values = given.build(call) if given.build else recipe_values(call, call.seed + step)
            arrays[given.name] = Laid(values, self.second_layout(call))
        return arrays

    def second_layout(self, call: Call) -> str:
        """The layout of the further inputs and of the upstream gradient."""
        if call.second_layout is not None:
            return call.second_layout
        # An id that does not name this layout has it in the lowest bit of its seed.
        return call.layout if call.seed & 1 else "contiguous"

    def positional(self, call: Call) -> tuple[object, ...]:
        further = (Given(given.name) for given in self.inputs_of(call) if not given.by_keyword)
        return Given("x"), *further

    def keywords(self, call: Call) -> dict[str, Any]:
        named = {one.name: Given(one.name) for one in self.inputs_of(call) if one.by_keyword}
        return super().keywords(call) | named

    # Which calls are valid.

    def objection(self, call: Call) -> str | None:
        """The id of the rule under which this call is an error, or None if it is valid."""
        rank, dims = max(len(call.shape), 1), call.named_dims
        if any(not -rank <= d < rank for d in dims) or len({d % rank for d in dims}) < len(dims):
            return "error.dim"
        if self.least_k is not None and not self.least_k <= call.args["k"] <= call.length:
            return "error.k"
        if call.length == 0 and self.lacks_identity(call):
            return "error.empty"
        if call.dtype == "complex64":
            return "error.complex"
        if (call.args.get("dtype") or call.dtype) not in self.dtypes:
            return "error.dtype"
        if rule := self.own_objection(call):
            return rule
        if call.call == "mixed-devices" and (call.outs or self._passes_several_arrays(call)):
            return "device.mixed"
        return None

    def _passes_several_arrays(self, call: Call) -> bool:
        passed = (*self.positional(call), *self.keywords(call).values())
        return sum(isinstance(argument, Given | CsrMatrix) for argument in passed) > 1

    def lacks_identity(self, call: Call) -> bool:
        """Whether an empty row has no answer."""
        return self.needs_an_element

    def own_objection(self, call: Call) -> str | None:
        """As `objection`, for the arguments and inputs that only this op has."""
        return None

    def wrong_arguments(self, call: Call) -> Iterator[dict[str, Any]]:
        """Changes to the arguments of a valid call, each of which makes it an error."""
        rank = len(call.shape)
        if self.dims is not Dims.NONE:
            yield from ({"dim": dim} for dim in (rank, -rank - 1))
        if self.dims.takes_several:
            yield from ({"dim": dims} for dims in ((0, 0), (0, -rank), (0, rank)))
        if self.least_k is not None:
            yield from ({"k": k} for k in (self.least_k - 1, call.length + 1))

    def has_agreed_answer(self, call: Call) -> bool:
        """False for a call that no document settles. Such a case is never planned."""
        return True

    def in_form(self, call: AnyCall) -> AnyCall:
        """The nearest call that PyTorch's own signature accepts."""
        if call.outs and not self.out:
            call = call.but(outs=())
        if self.dims is Dims.ONE_OR_OMITTED and call.args.get("dim") is None:
            outs = call.outs[:1] if self.out_without_dim else ()
            call = call.without_args("dim", "keepdim").but(outs=outs)
        elif self.dims is Dims.MANY_OR_NONE and "dim" not in call.args:
            call = call.with_args(dim=None) if call.outs or "keepdim" in call.args else call
        if call.args.get("dtype") in INTEGERS and call.dtype in FLOATS:
            return call.without_args("dtype")  # A NaN or a large float has no integer value.
        return call

    def probe(self, call: Call) -> tuple[tuple[int, ...], dict[str, Any]]:
        """The shape and the arguments of a tiny valid call of the same form.

        Calls with the same probe are taken or refused together.
        """
        args = dict(call.args)
        if isinstance(dim := args.get("dim"), tuple):
            args["dim"] = (0, 1)[-len(dim) :]
        elif dim is not None:
            args["dim"] = -1
        if self.least_k is not None:
            args["k"] = 1
        return (3,) if self.rank == 1 else (2, 3), args

    # Which calls to try.

    def levels(self) -> dict[str, Levels]:
        """The usual levels of the factors that `draw` reads, besides length and frame."""
        levels: dict[str, Levels] = {}
        if self.dims is not Dims.NONE:
            levels["spelling"] = SPELLINGS
        for name, (default, *others) in self.choices.items():
            usual = any_of(*[UNSET] * 5, default)
            if name == "dtype":  # It hides the input's own accumulator, so it is mostly left out.
                levels[factor_of(name)] = [any_of(*[usual] * 8, *others)]
            else:
                levels[name] = [usual] * (1 + len(others) // 2) + others
        if self.least_k is not None:
            levels["k"] = KS
        return levels

    def default_levels(self) -> dict[str, Levels]:
        """The levels at which every argument that has a default is left out."""
        return {factor_of(name): (UNSET,) for name in self.choices}

    def draw(
        self, point: Mapping[str, Level], frame: Frame, chance: int
    ) -> tuple[tuple[int, ...], dict[str, Any]]:
        """The shape and the arguments for a level of each factor. `chance` settles the rest."""
        args = {name: point[factor_of(name)] for name in self.choices}
        shape, axes = self._fitted(frame, point["length"])
        if self.dims is not Dims.NONE:
            args["dim"] = self._dim(len(shape), axes, point["spelling"], chance)
        if self.least_k is not None:
            args["k"] = _k(point["k"], point["length"], chance)
        return shape, {name: level for name, level in args.items() if level != UNSET}

    def _fitted(self, frame: Frame, length: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The nearest shape to the frame's that the op takes, and the axes that it works along."""
        shape, along = frame.around(length), frame.length_axis
        if self.rank == 1:
            return (length,), (0,)
        if self.dims is Dims.NONE:
            return (length, *shape[:along], *shape[along + 1 :]), (0,)
        if frame.reduced and self.dims.takes_several:
            return shape, tuple(sorted((along, *frame.reduced)))
        if frame.reduced and self.dims.takes_whole_array:
            return shape, tuple(range(len(shape)))
        return shape, (along,)

    def _dim(self, rank: int, axes: tuple[int, ...], spelling: str, chance: int) -> object:
        """How a call names these axes, or UNSET if it does not."""
        if self.dims is Dims.ONE and spelling == "omitted" and axes == (self.default_dim % rank,):
            return UNSET
        several = self.dims.takes_several
        # A vector keeps its dim half the time, for some ops give indices only with one.
        omitted = spelling == "omitted" and (rank != 1 or chance & 4)
        whole = len(axes) == rank and self.dims.takes_whole_array
        if whole and (omitted or (rank > 1 and not several)):
            return None if self.dims is not Dims.ONE_OR_OMITTED and chance & 8 else UNSET
        dims = [axis - rank if spelling == "negative" else axis for axis in axes]
        if len(dims) == 1 and not (several and chance % 5 == 0):
            return dims[0]
        return (*dims[1:], dims[0] % rank) if chance & 16 else tuple(dims)


def _k(level: str | int, length: int, chance: int) -> int:
    """A level of k is a number, or one of KS, which are relative to the length."""
    named = {
        "one": 1,
        "two": 2,
        "few": 3 + chance % 62,
        "some": 33 + chance % max(length // 64, 32),
        "half": length // 2 + chance % 2,
        "any": 1 + chance * 7919 % max(length, 1),
        "nearly-all": length - 1 - chance % 2,
        "all": length,
    }
    return min(max(named[level] if isinstance(level, str) else level, 1), length)
