"""Data that strains floating-point arithmetic, and the verdicts that the tests ask for."""

import ml_dtypes
import numpy as np

from tiebreak.tolerances import deviation, gradient_deviation

F16, BF16, F32, F64 = map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.float64))
HALVES = [F16, BF16]
FLOATS = [*HALVES, F32, F64]


def normal(shape, dtype=F32, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def sparse_integers(length, dtype, count=40):
    """One row of zeros with `count` small integers, one of them last."""
    rng = np.random.default_rng(length)
    row = np.zeros((1, length))
    row[0, rng.choice(length - 1, count - 1, replace=False)] = rng.choice([-2, -1, 1, 3], count - 1)
    row[0, -1] = 2
    return row.astype(dtype)


def everyday(length, dtype, rows=3):
    """Rows of finite values of every awkward kind, but of ordinary size."""
    rng = np.random.default_rng(length)
    z, coin = rng.normal(size=(rows, length)), rng.random((rows, length))
    kinds = [
        z,
        z + 1000,
        abs(z),
        np.sort(z),
        0 * z,
        0 * z + 0.1,
        1 + z / 64,
        np.rint(3 * z),
        np.rint(3 * z) * (coin < 0.1),
        z * (coin < 0.8),
        np.rint(z) * 0.3,
        np.exp2(np.rint(z / 2)),
        np.sign(z) * np.exp2(20 * coin - 10),
        np.where(np.arange(length) == 0, 1, ml_dtypes.finfo(accumulator(dtype)).eps * 0.51) + 0 * z,
    ]
    return np.concatenate(kinds).astype(dtype)


def extreme(length, dtype, rows=3):
    """Rows at both ends of the dtype's range, and across it."""
    rng, info = np.random.default_rng(length), ml_dtypes.finfo(dtype)
    z, coin = rng.normal(size=(rows, length)), 2 * rng.random((rows, length)) - 1
    largest, least = float(info.max), float(info.tiny)
    scales = [largest, largest**0.5, least**0.5, least, 5 * float(info.smallest_subnormal)]
    kinds = [coin * scale for scale in scales] + [np.sign(z) * np.exp2(coin * (info.maxexp - 1))]
    return np.concatenate(kinds).astype(dtype)


def nonfinite(length, dtype):
    rng = np.random.default_rng(length)
    rows = []
    for specials in [np.inf], [-np.inf], [np.nan], [np.inf, -np.inf], [np.inf, np.nan]:
        for share in 0.2, 1:
            chosen = rng.random(length) < share
            rows.append(np.where(chosen, rng.choice(specials, length), rng.normal(size=length)))
    return np.array(rows).astype(dtype)


def accumulator(dtype):
    return F64 if dtype == F64 else F32


def judge(op, x, actual, options=None, **args):
    """The deviation of an op along the last dim, once `actual` is rounded to the input's dtype."""
    with np.errstate(all="ignore"):
        actual = np.asarray(actual).astype(args.get("dtype", x.dtype))
    return deviation(op, (x,), {"dim": -1, **args}, actual, **options or {})


def judge_gradient(op, x, upstream, actual, indices=None, **args):
    x, upstream, actual = (np.asarray(a, getattr(x, "dtype", F32)) for a in (x, upstream, actual))
    indices = None if indices is None else np.asarray(indices)
    return gradient_deviation(op, (x,), args, upstream, actual, indices)


def verdict(found):
    return "fail" if (found.loose > 1).any() else "warn" if (found.tight > 1).any() else "pass"
