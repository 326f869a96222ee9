"""A case: one point in factor space, and the id that rebuilds it anywhere."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tiebreak import dtypes
from tiebreak.cases import layouts, recipes
from tiebreak.errors import UsageError, one_of
from tiebreak.ops import Dims, Op, Shape, find_op

# How the call is made. Each is described in docs/cases.md.
CALLS = (
    "plain",
    "repeat",
    "gradient",
    "second-gradient",
    "quantized",
    "thread",
    "side-stream",
    "graph",
    "other-current",
    "mixed-devices",
    "huge",
)

_WORDS = {"true": True, "false": False, "none": None}


def spell(value: Any) -> str:
    """A factor's value as ids and queries write it. Tuples are joined by underscores."""
    if isinstance(value, tuple):
        return "_".join(map(str, value)) + ("_" if len(value) < 2 else "")
    return str(value).lower()


def factor_of(argument: str) -> str:
    """An argument's name as a factor, among which `dtype` is the input's."""
    return "result_dtype" if argument == "dtype" else argument


def _read(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if "_" in text:
        return tuple(int(part) for part in text.split("_") if part)
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text


@dataclass(frozen=True)
class Case:
    """`args` holds only what the case sets, and `outs` one layout for each result or none."""

    op: Op
    dtype: str
    shape: tuple[int, ...]
    args: Mapping[str, Any] = field(default_factory=dict)
    values: str = "random"
    seed: int = 0
    layout: str = "contiguous"
    outs: tuple[str, ...] = ()
    call: str = "plain"
    device: int | None = None  # An ordinal that replaces the run's own.

    @cached_property
    def id(self) -> str:
        parts = [self.op.name, self.dtype, "x".join(map(str, self.shape)) or "scalar"]
        if self.args:
            parts.append(",".join(f"{name}={spell(self.args[name])}" for name in sorted(self.args)))
        setting = [f"values={self.values}"]
        if self.seed:
            setting.append(f"seed={self.seed}")
        if self.layout != "contiguous":
            setting.append(f"layout={self.layout}")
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

    def but(self, **changes: Any) -> "Case":
        return replace(self, **changes)

    def arg(self, name: str) -> Any:
        """An argument's value, set or default; None if the op has no such argument."""
        return self.args[name] if name in self.args else self.op.defaults.get(name)

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments of the call, without `out`."""
        return {name: value for name, value in self.args.items() if name not in self.op.traits}

    @property
    def named_dims(self) -> tuple[int, ...]:
        dim = self.args.get("dim")
        return () if dim is None else dim if isinstance(dim, tuple) else (dim,)

    @cached_property
    def axes(self) -> tuple[int, ...]:
        """The axes that the op works along, ascending. A 0-d input has none."""
        rank = len(self.shape)
        if rank == 0:
            return ()
        if self.op.dims is Dims.NONE:
            return (1,) if self.op.shape is Shape.PRODUCT else (0,)
        if self.named_dims:
            return tuple(sorted({dim % rank for dim in self.named_dims}))
        return (rank - 1,) if self.op.dims is Dims.ONE else tuple(range(rank))

    @cached_property
    def length(self) -> int:
        """The elements in one row, the slice that is sorted or reduced."""
        return math.prod(self.shape[axis] for axis in self.axes)

    @cached_property
    def rows(self) -> int:
        return math.prod(size for axis, size in enumerate(self.shape) if axis not in self.axes)

    @property
    def size(self) -> int:
        """About how many elements the case holds."""
        if self.op.shape is Shape.PRODUCT:
            rows, columns, width = self.shape
            return (rows + columns) * max(width, 1)
        return math.prod(self.shape)

    @cached_property
    def results(self) -> tuple[str, ...]:
        dimless = self.op.dims is Dims.ONE_OR_OMITTED and "dim" not in self.args
        return self.op.results[:1] if dimless else self.op.results

    @cached_property
    def result_shape(self) -> tuple[int, ...]:
        if self.op.shape is Shape.SAME:
            return self.shape
        if self.op.shape is Shape.PRODUCT:
            return self.shape[1:]
        if self.op.shape is Shape.FIRST_K:
            kept: tuple[int, ...] = (max(self.args["k"], 0),)
        else:
            kept = (1,) if self.arg("keepdim") else ()
        sizes = [kept if axis in self.axes else (size,) for axis, size in enumerate(self.shape)]
        return sum(sizes, ())

    def result_dtype(self, result: str) -> str:
        """The dtype that PyTorch gives a result."""
        if result == "indices":
            return "int64"
        if result == "values" and "payload" in self.op.traits:
            return str(self.arg("payload"))
        return str(self.args.get("dtype") or self.op.result_dtype(self.dtype))

    def factors(self) -> dict[str, Any]:
        """Every factor, set or derived, by the name that queries use."""
        outs = self.outs or ("none",)
        kind = dtypes.KIND[self.dtype]
        args = {factor_of(name): level for name, level in {**self.op.defaults, **self.args}.items()}
        args.pop("dim", None)
        return {
            "op": self.op.name,
            "dtype": self.dtype,
            "kind": kind,
            "rank": len(self.shape),
            "length": self.length,
            "rows": self.rows,
            "size": self.size,
            "axis": self._axis(),
            "values": self.values.partition(".")[0],
            "layout": self.layout,
            "out": outs[0],
            "out_indices": outs[-1] if "indices" in self.results else "none",
            "any_out": next((out for out in outs if out != "contiguous"), outs[0]),
            "call": self.call,
            **args,
        }

    def _axis(self) -> str:
        if len(self.axes) > 1:
            return "several"
        return "outer" if self.axes and self.axes[0] < len(self.shape) - 1 else "last"


def _parse(case_id: str) -> Case:
    name, dtype, shape, *middle, last = case_id.split(":")
    op = find_op(name)
    pairs = [pair.split("=") for part in middle for pair in part.split(",")]
    args = {one_of("argument", key, sorted(op.arguments)): _read(text) for key, text in pairs}
    known = ("values", "seed", "layout", "out", "call", "device")
    pairs = [pair.split("=") for pair in last.split(",")]
    setting = {one_of("factor", key, known): text for key, text in pairs}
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
    )
    recipes.check_name(case.values, case.dtype)
    if min(case.shape, default=0) < 0 or case.seed < 0:
        raise UsageError("sizes and seeds cannot be negative")
    if op.shape is Shape.PRODUCT and len(case.shape) != 3:
        raise UsageError(f"the shape of {op.name} is ROWSxCOLUMNSxWIDTH")
    if op.least_k is not None and not isinstance(args.get("k"), int):
        raise UsageError(f"{op.name} needs an integer k")
    if not all(isinstance(dim, int) for dim in case.named_dims):
        raise UsageError("dim must be an integer, integers joined by _, or none")
    if case.outs and (not op.out or len(case.outs) != len(case.results)):
        raise UsageError(f"this call takes {len(case.results) if op.out else 0} outs")
    return case
