"""A case: one point in factor space, and the id that rebuilds it anywhere."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from refimpl.slices import Slices
from tiebreak import dtypes
from tiebreak.cases import data, layouts, recipes
from tiebreak.cases.call import Arguments, Call, Dims, factor_of
from tiebreak.cases.op import Op, find_op
from tiebreak.cases.signature import Signature
from tiebreak.errors import NotRun, UsageError, one_of
from tiebreak.lazy import cached_property
from tiebreak.prose import counted

# The sanitizers for each kind of device, which are also ways to make a call.
SANITIZED_CALLS = {"cpu": ("asan",), "cuda": ("memcheck", "racecheck", "initcheck", "synccheck")}

BURSTS = ("burst", "long-burst")

# How the call is made. Each is described in docs/cases.md.
CALLS = (
    "plain",
    "repeat",
    *BURSTS,
    "gradient",
    "second-gradient",
    "quantized",
    "thread",
    "side-stream",
    "graph",
    "other-current",
    "mixed-devices",
    "guard-pages",
    "red-zones",
    "many-times",
    "concurrent-threads",
    "concurrent-streams",
    "busy-device",
    *SANITIZED_CALLS["cpu"],
    *SANITIZED_CALLS["cuda"],
    "huge",
)

_WORDS = {"true": True, "false": False, "none": None}
_MOST_DIMS = 62  # NumPy holds 64, and the judge adds some of its own.
_MOST_ELEMENTS = 2**44


def spell(value: Any) -> str:
    """A factor's value as ids and queries write it. Tuples are joined by underscores."""
    if isinstance(value, tuple):
        return "_".join(map(str, value)) + ("_" if len(value) < 2 else "")
    return str(value).lower()


def read(text: str) -> Any:
    """The value that `spell` wrote so."""
    if text in _WORDS:
        return _WORDS[text]
    if re.fullmatch(r"[-\d_]*_[-\d_]*", text):
        return tuple(int(part) for part in text.split("_") if part)
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text


@dataclass(frozen=True)
class Case(Call):
    """`args` holds only what the case sets, and `outs` one layout for each result or none.

    `second_layout` is that of the inputs after `x`, and of the upstream gradient. `data` lists
    changes to the recipe's values, such as "no-nan".
    """

    op: Op
    dtype: str
    shape: tuple[int, ...]
    args: Arguments = field(default_factory=dict)
    values: str = "random"
    seed: int = 0
    layout: str = "contiguous"
    outs: tuple[str, ...] = ()
    call: str = "plain"
    device: int | None = None  # An ordinal that replaces the run's own.
    second_layout: str | None = None
    data: tuple[str, ...] = ()

    @property
    def signature(self) -> Signature:
        return self.op.signature

    @cached_property
    def id(self) -> str:
        parts = [self.op.name, self.dtype, "x".join(map(str, self.shape)) or "scalar"]
        if self.args:
            parts.append(",".join(f"{name}={spell(self.args[name])}" for name in sorted(self.args)))
        setting = [f"values={self.values}"]
        if self.data:
            setting.append(f"data={'+'.join(self.data)}")
        if self.seed:
            setting.append(f"seed={self.seed}")
        if self.layout != "contiguous":
            setting.append(f"layout={self.layout}")
        if self.second_layout is not None:
            setting.append(f"second_layout={self.second_layout}")
        if self.outs:
            setting.append(f"out={'+'.join(self.outs)}")
        if self.call != "plain":
            setting.append(f"call={self.call}")
        if self.device is not None:
            setting.append(f"device={self.device}")
        return ":".join([*parts, ",".join(setting)])

    @staticmethod
    def parse(case_id: str) -> "Case":
        try:
            return _parse(case_id.strip())
        except UsageError as error:
            raise UsageError(f"bad case id {case_id!r}: {error}") from None
        except ValueError:
            raise UsageError(
                f"bad case id {case_id!r}: expected OP:DTYPE:SHAPE[:ARGUMENTS]:values=RECIPE,..."
            ) from None

    @cached_property
    def objection(self) -> str | None:
        """The id of the rule under which this case is an error, or None if it is valid."""
        return self.signature.objection(self)

    @property
    def has_second_input(self) -> bool:
        return self.is_differentiated or bool(self.signature.inputs_of(self))

    def in_form(self) -> "Case":
        """The nearest case whose call PyTorch's own signature accepts."""
        return self.signature.in_form(self)

    def factors(self) -> dict[str, Any]:
        """Every factor, set or derived, by the name that queries use."""
        outs = self.outs or ("none",)
        kind = dtypes.KIND[self.dtype]
        args = {factor_of(name): level for name, level in self.signature.defaults.items()}
        args |= {factor_of(name): level for name, level in self.args.items() if name != "dim"}
        if self.has_second_input:
            args["second_layout"] = self.signature.second_layout(self)
        factors = {
            "op": self.op.name,
            "dtype": self.dtype,
            "kind": kind,
            "rank": len(self.shape),
            "length": self.length,
            "rows": self.rows,
            "size": self.size,
            "axis": self.axis,
            "values": self.values.partition(".")[0],
            "layout": self.layout,
            "out": outs[0],
            "out_indices": outs[-1] if "indices" in self.results else "none",
            "any_out": next((out for out in outs if out != "contiguous"), outs[0]),
            "call": self.call,
            **args,
        }
        return _Factors(self, factors)

    def has(self, factor: str) -> bool:
        """The value of a data factor, such as whether `x` holds a NaN."""
        repeats = self.layout in layouts.BROADCAST
        if factor != "ties" and self.dtype not in dtypes.FLOATS:
            return False
        if self.call == "huge":
            return factor == "ties"
        if self.dtype == "complex64" or not self.size:
            return False
        could_tie = factor == "ties" and (repeats or self.length > data.distinct_values(self.dtype))
        if data.change_for(factor, False) in self.data and not could_tie:
            return False
        additions = [change for change in self.data if change in data.FACTORS]
        if additions == [factor] and not repeats and self.length > 1:
            return True
        x = np.asarray(self.signature.arrays(self)["x"].values)
        strides = layouts.lay_out(self.layout, x.shape).strides
        x = np.broadcast_to(x[tuple(slice(None if s else 1) for s in strides)], x.shape)
        axes = self.axes if x.shape == self.shape else (0,)
        return bool(data.rows_with(factor, Slices(x.shape, axes).rows(x)).any())


class _Factors(dict[str, Any]):
    """The data factors are worked out only when they are asked for, as that builds the data."""

    def __init__(self, case: Case, factors: dict[str, Any]) -> None:
        super().__init__(factors)
        self._case = case

    def __missing__(self, factor: str) -> bool:
        if factor not in data.FACTORS:
            raise KeyError(factor)
        try:
            return self._case.has(factor)
        except NotRun:  # It is the user's own data, which is not here.
            raise KeyError(factor) from None


def _parse(case_id: str) -> Case:
    name, dtype, shape, *middle, last = case_id.split(":")
    op = find_op(name)
    pairs = [pair.split("=") for part in middle for pair in part.split(",")]
    args = {
        one_of("argument", key, sorted(op.signature.arguments)): read(text) for key, text in pairs
    }
    known = ("values", "data", "seed", "layout", "second_layout", "out", "call", "device")
    pairs = [pair.split("=") for pair in last.split(",")]
    setting = {one_of("factor", key, known): text for key, text in pairs}
    changes = setting["data"].split("+") if "data" in setting else []
    second = setting.get("second_layout")
    outs = setting["out"].split("+") if "out" in setting else []
    case = Case(
        op,
        one_of("dtype", dtype, dtypes.ALL),
        () if shape == "scalar" else tuple(int(size) for size in shape.split("x")),
        args,
        setting.get("values", "random"),
        int(setting.get("seed", 0)),
        one_of("layout", setting.get("layout", "contiguous"), layouts.INPUTS),
        tuple(one_of("out", out, layouts.ALL_OUTS) for out in outs),
        one_of("call", setting.get("call", "plain"), CALLS),
        int(setting["device"]) if "device" in setting else None,
        second and one_of("layout", second, layouts.INPUTS),
        tuple(one_of("data", change, data.CHANGES) for change in changes),
    )
    recipes.check_name(case.values, case.dtype)
    _check_shape(case)
    _check_arguments(case)
    _check_setting(case)
    return case


def _check_shape(case: Case) -> None:
    rank = case.signature.rank
    if min(*case.shape, case.seed, case.device or 0) < 0:
        raise UsageError("sizes, seeds and devices cannot be negative")
    if rank is not None and len(case.shape) != rank:
        raise UsageError(f"the shape of {case.op.name} has {counted(rank, 'dim')}")
    if len(case.shape) > _MOST_DIMS:
        raise UsageError(f"a shape has at most {_MOST_DIMS} dims")
    if math.prod(max(size, 1) for size in case.shape) > _MOST_ELEMENTS and case.call != "huge":
        raise UsageError("no machine holds that many elements")


def _check_arguments(case: Case) -> None:
    """An argument may have a value that the op must refuse, but not one of another type."""
    signature, dim = case.signature, case.args.get("dim")
    if signature.least_k is not None and type(case.args.get("k")) is not int:
        raise UsageError(f"{case.op.name} needs an integer k")
    optional = signature.dims.takes_whole_array or "dim" not in case.args
    required = signature.dims in (Dims.MANY, Dims.ONE_REQUIRED)
    forms = {int: True, tuple: signature.dims.takes_several, type(None): optional and not required}
    if not forms.get(type(dim)):
        raise UsageError(f"the dim of {case.op.name} is {signature.dims.value}")
    for name in signature.counts:
        if type(case.arg(name)) is not int or not 0 <= case.arg(name) <= _MOST_ELEMENTS:
            raise UsageError(f"{name} must be a count, not {spell(case.arg(name))}")
    words = {}
    for name, levels in signature.choices.items():
        value, kinds = case.arg(name), {type(level) for level in levels}
        if float in kinds or kinds == {type(None)}:
            kinds.add(int)
        if any(level in dtypes.REAL for level in levels) and value is not None:
            one_of(name, str(value), dtypes.REAL)
        elif type(value) not in kinds:
            raise UsageError(f"{name} cannot be {spell(value)}; try {spell(levels[-1])}")
        elif isinstance(value, str) or value != value:
            words[name] = value
    for name, word in words.items():
        if word not in signature.choices[name] and signature.own_objection(case) is None:
            one_of(name, spell(word), [spell(level) for level in signature.choices[name]])


def _check_setting(case: Case) -> None:
    takes = len(case.results) if case.signature.out else 0
    if case.outs and len(case.outs) != takes:
        raise UsageError(f"this call takes {takes} outs")
    if case.is_differentiated and not (case.op.differentiable and case.dtype in dtypes.FLOATS):
        raise UsageError(f"{case.op.name} of {case.dtype} has no gradient")
