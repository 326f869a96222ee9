"""Turns a point of the factor space, which suits every op, into one op's case.

A frame gives the shape around the length: in "2*,3,n", n is the length, 3 a batch axis, and 2* a
further axis that is reduced. An op that cannot take a frame gets the nearest that it can.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

from tiebreak import dtypes
from tiebreak.cases.case import Case, factor_of
from tiebreak.ops import Dims, Op, Shape

UNSET = "unset"  # The level at which an argument is left out of the call.

SPELLINGS = ("omitted", "omitted", "positive", "negative")
KS = ("one", "two", "few", "some", "half", "any", "nearly-all", "all")
BIT_RANGES = ("whole", "whole", "low", "high", "middle", "one-bit", "no-bit")

# Libraries agree on a part of a float's bits only for numbers other than -0.0.
_PLAIN_NUMBERS = ("random", "small", "ties", "pairs", "wide", "neighbours", "clusters")


@cache
def _frame(text: str, dims: Dims, single: bool) -> tuple[tuple[int | None, ...], tuple[int, ...]]:
    """The sizes, with None for the length, and the axes that the op works along."""
    tokens = ["n"] if single else text.split(",")
    if dims is Dims.NONE:
        tokens = ["n", *(token for token in tokens if token != "n")]
    sizes = tuple(None if token == "n" else int(token.rstrip("*")) for token in tokens)
    axes = tuple(axis for axis, token in enumerate(tokens) if token == "n" or "*" in token)
    if len(axes) > 1 and dims in (Dims.NONE, Dims.ONE):
        axes = (tokens.index("n"),)
    elif len(axes) > 1 and dims in (Dims.ONE_OR_OMITTED, Dims.ONE_OR_NONE):
        axes = tuple(range(len(tokens)))
    return sizes, axes


def _product_shape(frame: str, length: int, seed: int) -> tuple[int, ...]:
    """The length counts columns if it comes last in the frame, and otherwise rows."""
    width = 1
    for token in frame.split(","):
        width *= 1 if token == "n" else int(token.rstrip("*"))
    other = 1 + seed % (40 if width < 100 else 4)
    if frame == "n":
        return length, length, 1 + seed % 2
    return (other, length, width) if frame.endswith("n") else (length, other, width)


def dim_argument(op: Op, rank: int, axes: tuple[int, ...], spelling: str, seed: int) -> Any:
    """How a call names these axes; UNSET if it need not."""
    several = op.dims in (Dims.MANY, Dims.MANY_OR_NONE)
    if op.dims is Dims.NONE or (
        op.dims is Dims.ONE and spelling == "omitted" and axes == (rank - 1,)
    ):
        return UNSET
    whole = len(axes) == rank and op.dims not in (Dims.ONE, Dims.MANY)
    # A vector keeps its dim half the time, for some ops give indices only with one.
    omitted = spelling == "omitted" and (rank != 1 or seed & 4)
    if whole and (omitted or (rank > 1 and not several)):
        return None if op.dims is not Dims.ONE_OR_OMITTED and seed & 8 else UNSET
    dims = [axis - rank if spelling == "negative" else axis for axis in axes]
    if not dims:
        return -1 if spelling == "negative" else 0
    if len(dims) == 1 and not (several and seed % 5 == 0):
        return dims[0]
    if seed & 16:
        dims = [*dims[1:], dims[0] % rank]
    return tuple(dims)


def _k(level: str, length: int, seed: int) -> int:
    k = {
        "one": 1,
        "two": 2,
        "few": 3 + seed % 62,
        "some": 33 + seed % max(length // 64, 32),
        "half": length // 2 + seed % 2,
        "any": 1 + seed * 7919 % max(length, 1),
        "nearly-all": length - 1 - seed % 2,
        "all": length,
    }[level]
    return min(max(k, 1), length)


def _bit_range(level: str, dtype: str, values: str, seed: int) -> dict[str, int]:
    if dtype == "bool" or (dtype in dtypes.FLOATS and values not in _PLAIN_NUMBERS):
        return {}
    width = 8 * dtypes.BY_NAME[dtype].itemsize
    cut = 1 + seed % (width - 1)
    ranges: dict[str, dict[str, int]] = {
        "whole": {},
        "low": {"end_bit": cut},
        "high": {"begin_bit": cut},
        "middle": {"begin_bit": seed // 64 % cut, "end_bit": cut + seed // 4096 % 2},
        "one-bit": {"begin_bit": cut, "end_bit": cut + 1},
        "no-bit": {"begin_bit": cut * (seed & 1), "end_bit": cut * (seed & 1)},
    }
    return ranges[level]


def in_torch_form(case: Case) -> Case:
    """The nearest case whose call PyTorch's own signatures accept."""
    op, args, outs = case.op, dict(case.args), case.outs
    if op.dims is Dims.ONE_OR_OMITTED and args.get("dim") is None:
        args.pop("dim", None)
        args.pop("keepdim", None)
        outs = outs[:1] if op.out_without_dim else ()
    elif op.dims is Dims.MANY_OR_NONE and (outs or "keepdim" in args):
        args.setdefault("dim", None)
    if op.name == "argsort" and outs:
        args.setdefault("stable", False)
    if op.name == "norm" and len(case.named_dims) > 2:
        args.setdefault("p", 2)  # torch.norm's own default, "fro", takes two dims at most.
    if args.get("dtype") == "int32" and case.dtype in dtypes.FLOATS:
        del args["dtype"]  # What NaN or a large float becomes as an integer is undefined.
    outs = outs if op.out else ()
    if args.keys() == case.args.keys() and outs == case.outs:
        return case
    return case.but(args=args, outs=outs)


def to_case(op: Op, point: Mapping[str, Any], seed: int) -> Case:
    length, dtype = point["length"], point["dtype"]
    args = {name: point[factor_of(name)] for name in op.defaults}
    args = {name: level for name, level in args.items() if level != UNSET}
    if op.shape is Shape.PRODUCT:
        shape = _product_shape(point["frame"], length, seed)
    else:
        sizes, axes = _frame(point["frame"], op.dims, op.family == "pairs")
        shape = tuple(length if size is None else size for size in sizes)
        dim = dim_argument(op, len(shape), axes, point["spelling"], seed)
        if dim != UNSET:
            args["dim"] = dim
    if op.least_k is not None:
        args["k"] = _k(point["k"], length, seed)
    if op.family == "pairs":
        args.update(_bit_range(point["bits"], dtype, point["values"], seed))
    outs: tuple[str, ...] = ()
    if point["out"] is not None:
        outs = (point["out"], point.get("out_indices") or point["out"])[: len(op.results)]
    return in_torch_form(
        Case(op, dtype, shape, args, point["values"], seed, point["layout"], outs, point["call"])
    )
