"""The host arrays that a case stands for, each a view into a buffer of poison."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

import refimpl
from tiebreak import dtypes
from tiebreak.cases import layouts, recipes, sparse
from tiebreak.cases.case import Case
from tiebreak.cases.draws import Draw
from tiebreak.cases.layouts import View
from tiebreak.dtypes import Array
from tiebreak.errors import Unsupported
from tiebreak.ops import Shape

ALIASES = ("input", "overlap")
RESIZABLE = ("empty", "larger", "smaller", "reshaped")


@dataclass(frozen=True)
class Stored:
    buffer: Array
    view: View

    @property
    def array(self) -> Array:
        return self.view.of(self.buffer)


@dataclass(frozen=True)
class Inputs:
    """`arrays` are what the call reads, and `outs` what it may write, by result."""

    arrays: Mapping[str, Stored]
    outs: Mapping[str, Stored]


def operands(case: Case, arrays: Mapping[str, Any], csr: Callable[..., Any]) -> tuple[Any, ...]:
    """The positional arguments of the call, from a case's arrays in any container."""
    if case.op.shape is Shape.PRODUCT:
        matrix = csr(arrays["indptr"], arrays["columns"], arrays["data"], case.shape[:2])
        return matrix, arrays["x"]
    return (arrays["x"], arrays["payload"]) if "payload" in arrays else (arrays["x"],)


def host_csr(indptr: Any, indices: Any, data: Any, shape: tuple[int, int]) -> refimpl.Csr:
    return refimpl.Csr(indptr=indptr, indices=indices, data=data, shape=shape)


@cache
def poison(dtype: str) -> Array:
    """What surrounds every view: values that would decide a result if a kernel read them.

    There are seven, so that no layout's step keeps meeting the same one.
    """
    if dtype == "complex64":
        return poison("float32").astype(np.complex64)
    draw = Draw(dtype, 1, 1, 0)
    if draw.is_float:
        high = float(dtypes.limits(dtype)[1]) / 3
        values = draw.cast([high, -high, 0, high, 0, -high, 0])
        values[2::2] = draw.from_bits(dtypes.bits(draw.nans()) + 5)
        return values
    high, low, top = (0x0101010101010101 * byte for byte in (0x7B, 0x84, 0xFD))
    return draw.from_bits(np.array([high, low, top, high, low, high, low], np.uint64))


@cache
def _poison_run(dtype: str) -> Array:
    return np.tile(poison(dtype), 4096)


def _poisoned(dtype: str, view: View) -> Stored:
    run = _poison_run(dtype)
    if view.cells <= len(run):
        return Stored(run[: view.cells].copy(), view)
    return Stored(np.tile(run, -(-view.cells // len(run)))[: view.cells], view)


def store(values: Array, layout: str) -> Stored:
    """`values` in a layout. Along an axis of stride 0, the first slice stands for all."""
    stored = _poisoned(dtypes.name_of(values), layouts.lay_out(layout, values.shape))
    firsts = (..., *(slice(None if stride else 1) for stride in stored.view.strides))
    stored.array[firsts] = values[firsts]
    return stored


def _values(case: Case) -> Array:
    """The recipe's rows, laid along the case's axes."""
    rows = recipes.fill(case.values, case.dtype, case.rows, case.length, case.seed)
    order = [axis for axis in range(len(case.shape)) if axis not in case.axes] + list(case.axes)
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return rows.reshape([case.shape[axis] for axis in order]).transpose(inverse)


def _ordinary(dtype: str, shape: tuple[int, ...], seed: int) -> Array:
    return recipes.fill("random", dtype, 1, int(np.prod(shape)), seed).reshape(shape)


def _sparse_arrays(case: Case) -> dict[str, Stored]:
    rows, columns, width = case.shape
    indptr, indices = sparse.structure(case.arg("pattern"), rows, columns, case.seed)
    data = recipes.fill(case.values, case.dtype, 1, len(indices), case.seed + 1)[0]
    dense = recipes.fill(case.values, case.dtype, width, rows, case.seed).T
    return {
        "indptr": store(indptr.astype(case.arg("index")), "contiguous"),
        "columns": store(indices.astype(case.arg("index")), "contiguous"),
        "data": store(data, "contiguous"),
        "x": store(dense, case.layout),
    }


def _arrays(case: Case) -> dict[str, Stored]:
    if case.op.shape is Shape.PRODUCT:
        return _sparse_arrays(case)
    arrays = {"x": store(_values(case), case.layout)}
    if "payload" in case.op.traits:
        payload = _ordinary(case.arg("payload"), case.shape, case.seed + 1)
        # Half the cases lay the two out alike; the others catch one's stride used for the other.
        other = "step2" if case.seed & 2 else "contiguous"
        arrays["payload"] = store(payload, other if case.seed & 1 else case.layout)
    if case.call in ("gradient", "second-gradient"):
        upstream = _ordinary(case.result_dtype("values"), case.result_shape, case.seed + 1)
        arrays["upstream"] = store(upstream, case.layout if case.seed & 1 else "contiguous")
    if case.call == "second-gradient":
        arrays["direction"] = store(_ordinary(case.dtype, case.shape, case.seed + 2), "contiguous")
    return arrays


def _wrong_dtype(case: Case, dtype: str) -> str:
    """A dtype that no contract lets an `out` have: any other, or for arithmetic a lower kind."""
    if case.op.family in ("fold", "sparse"):
        return "int64" if dtype in dtypes.FLOATS else "bool"
    if dtype in dtypes.FLOATS:
        return "float32" if dtype == "float64" else "float64"
    return "int32" if dtype == "int64" else "int64"


def _overlapping(case: Case, x: Stored) -> Stored:
    """An `out` on the input's own memory: its first slice, or the whole moved on by one cell."""
    shape, strides = case.result_shape, x.view.strides
    if len(shape) < len(strides):
        strides = tuple(stride for axis, stride in enumerate(strides) if axis not in case.axes)
    offset = x.view.offset + (shape == case.shape)
    return Stored(x.buffer, View(shape, strides, offset, x.view.cells))


def _other_shape(case: Case) -> tuple[int, ...]:
    """As many cells as the result has: keepdim taken the other way, or else another rank."""
    shape = case.result_shape
    if case.op.shape is Shape.REDUCED and case.axes:
        return case.but(args={**case.args, "keepdim": not case.arg("keepdim")}).result_shape
    return (int(np.prod(shape)),) if len(shape) != 1 else (*shape, 1)


def _out(case: Case, kind: str, dtype: str, x: Stored) -> Stored:
    shape = case.result_shape
    if kind in ALIASES:
        if dtype != case.dtype:
            raise Unsupported("its result has another dtype, so out cannot lie on the input")
        return x if kind == "input" else _overlapping(case, x)
    if kind in RESIZABLE:
        *outer, last = shape or (2,)
        sizes = {"empty": (0,), "larger": (*outer, last + 1), "smaller": (*outer, 1)}
        sizes["reshaped"] = _other_shape(case)
        return _poisoned(dtype, layouts.own_allocation(sizes[kind]))
    view = layouts.lay_out(kind if kind in layouts.OUTS else "contiguous", shape)
    if kind == "expanded":
        view = replace(view, strides=(0,) * len(shape))
    elif kind == "wrong-dtype":
        dtype = _wrong_dtype(case, dtype)
    elif kind == "wider":
        dtype = "float32" if dtype in dtypes.HALVES else "float64"
    return _poisoned(dtype, view)


def build(case: Case, out_dtypes: Mapping[str, str] | None = None) -> Inputs:
    """The case's arrays. `out_dtypes` names the results that the backend has, with their dtypes."""
    arrays = _arrays(case)
    if out_dtypes is None:
        out_dtypes = {result: case.result_dtype(result) for result in case.results}
    outs = {
        result: _out(case, kind, out_dtypes[result], arrays["x"])
        for result, kind in zip(case.results, case.outs, strict=False)
        if result in out_dtypes
    }
    return Inputs(arrays, outs)


def decoy(case: Case) -> Case:
    """A case with other values in the same places, for the calls around a repeated one."""
    return case.but(values="positive" if case.values != "positive" else "negative")
