"""How far a legal kernel may be from the oracle. docs/tolerances.md derives each bound.

>>> x = np.array([1, 2, 3], np.float32)
>>> bool(deviation("sum", (x,), {}, np.array(6.000001, np.float32)).loose > 1)
True
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from refimpl.dtypes import as_array, format_of, is_float
from refimpl.gradients import MOVES, Args, result_rows, slices_for
from refimpl.soft import SoftRank, SoftSort
from refimpl.sparse import Csr, Products
from tiebreak.tolerances.allowance import Arithmetic, Deviation, arithmetic_of
from tiebreak.tolerances.choices import moved_gradient
from tiebreak.tolerances.gradients import Backward
from tiebreak.tolerances.reductions import REDUCTIONS, sparse_product
from tiebreak.tolerances.soft import SoftBounds

__all__ = ["Deviation", "deviation", "gradient_deviation"]

_SOFT: dict[str, type[SoftRank | SoftSort]] = {"soft_rank": SoftRank, "soft_sort": SoftSort}


@np.errstate(all="ignore")
def deviation(
    op: str,
    inputs: tuple,
    args: Args,
    actual: np.ndarray,
    *,
    wide_halves: bool = True,
    flush_subnormals: bool = False,
) -> Deviation:
    """Judges the float result of a reduction, a soft op or the sparse product.

    `wide_halves=False` lets 16-bit floats be accumulated as they are, and `flush_subnormals=True`
    lets any subnormal number become zero.
    """
    if op not in (*REDUCTIONS, *_SOFT, "csr_t_matmul"):
        raise ValueError(f"{op!r} has no tolerance")
    x, actual = as_array(inputs[-1]), as_array(actual)
    natural = x.dtype if args.get("dtype") is None else np.dtype(args["dtype"])
    dtypes = (natural, actual.dtype) if is_float(natural) else (actual.dtype,)
    arithmetic = arithmetic_of(*dtypes, wide_halves=wide_halves, flush_subnormals=flush_subnormals)
    if op == "csr_t_matmul":
        candidates = _judge_sparse(inputs[0], x, actual, arithmetic)
    else:
        judge = _judge_soft if op in _SOFT else _judge_reduction
        readings = _readings(x, dtypes, flush_subnormals)
        candidates = (judge(op, reading, args, actual, arithmetic) for reading in readings)
    return reduce(_better, candidates)


@np.errstate(all="ignore")
def gradient_deviation(
    op: str,
    inputs: tuple,
    args: Args,
    upstream: np.ndarray,
    actual: np.ndarray,
    indices: np.ndarray | None = None,
) -> Deviation:
    """Judges `actual`, the gradient of the input given the `upstream` gradient of the values.

    `indices` are those that the same call returned, if it did.
    """
    if op not in (*REDUCTIONS, *_SOFT, *MOVES):
        raise ValueError(f"{op!r} has no gradient")
    x, upstream, actual = as_array(inputs[0]), as_array(upstream), as_array(actual)
    _check_shape(actual, x.shape)
    arithmetic = arithmetic_of(x.dtype, actual.dtype, np.dtype(args.get("dtype") or x.dtype))
    if op in _SOFT:
        call = _SOFT[op](x, **args)
        flat = call.from_input(actual)
        allowance = SoftBounds(call, arithmetic).gradient(call.from_result(upstream), flat)
        return allowance.judge(flat, arithmetic, call.as_input)
    slices = slices_for(op, x, args)
    upstream = result_rows(op, slices, upstream.astype(arithmetic.wide))
    actual = slices.rows(actual).astype(arithmetic.wide)
    if op in MOVES:
        allowance = moved_gradient(op, x, args, slices, upstream, actual, indices, arithmetic)
    else:
        rows = slices.rows(x).astype(arithmetic.wide)
        allowance = Backward(op, rows, args, upstream, actual, arithmetic).allowance()
    return allowance.judge(actual, arithmetic, slices.restore)


def _judge_reduction(
    op: str, x: np.ndarray, args: Args, actual: np.ndarray, arithmetic: Arithmetic
) -> Deviation:
    slices, keepdim = slices_for(op, x, args), args.get("keepdim", False)
    allowance = REDUCTIONS[op](slices.rows(x).astype(arithmetic.wide), args, arithmetic)
    _check_shape(actual, slices.reduced(allowance.expected, keepdim).shape)
    return allowance.judge(actual.reshape(-1, 1), arithmetic, lambda a: a.reshape(actual.shape))


def _judge_soft(
    op: str, x: np.ndarray, args: Args, actual: np.ndarray, arithmetic: Arithmetic
) -> Deviation:
    _check_shape(actual, x.shape)
    call = _SOFT[op](x if is_float(x.dtype) else x.astype(np.float64), **args)
    allowance = SoftBounds(call, arithmetic).values()
    return allowance.judge(call.from_result(actual), arithmetic, call.as_result)


def _judge_sparse(
    csr: Csr, dense: np.ndarray, actual: np.ndarray, arithmetic: Arithmetic
) -> Iterator[Deviation]:
    for data in _readings(as_array(csr.data), (), arithmetic.flushes):
        for factor in _readings(dense, (), arithmetic.flushes):
            products = Products(Csr(csr.indptr, csr.indices, data, csr.shape), factor)
            allowance = sparse_product(products, arithmetic)
            _check_shape(actual, allowance.expected.shape)
            yield allowance.judge(actual, arithmetic, np.asarray)


def _readings(x: np.ndarray, dtypes: tuple[np.dtype, ...], flushes: bool) -> list[np.ndarray]:
    """What a kernel may take `x` to be: cast to one of `dtypes` or not, and flushed or not."""
    casts = [x.astype(dtype) for dtype in dict.fromkeys(dtypes) if dtype != x.dtype]
    exact = x.astype(np.longdouble) if casts else x
    readings = [c for c in casts if not np.array_equal(c.astype(exact.dtype), exact, True)] + [x]
    for reading in readings.copy() if flushes else ():
        if layout := format_of(reading.dtype):
            sizes = abs(reading.astype(np.float64))
            if (subnormal := (sizes > 0) & (sizes < layout.least_normal)).any():
                readings.append(np.where(subnormal, np.zeros_like(reading), reading))
    return readings


def _better(first: Deviation, second: Deviation) -> Deviation:
    """For each element, the reading of the input that explains it better."""
    keep = (second.loose > 1) | ((first.loose <= 1) & (first.tight <= second.tight))
    pairs = zip(vars(first).values(), vars(second).values(), strict=True)
    return Deviation(*(np.where(keep, mine, theirs) for mine, theirs in pairs))


def _check_shape(actual: np.ndarray, shape: tuple[int, ...]) -> None:
    if actual.shape != shape:
        raise ValueError(f"actual has shape {actual.shape}, but the oracle's result has {shape}")
