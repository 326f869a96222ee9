"""The arithmetic of each reduction: wide rows in, one unrounded value for each row out.

Rows are contiguous, so NumPy sums them pairwise. Callers silence floating-point warnings.
"""

import math

import numpy as np

# A product of this many significands, each at least 1/2, cannot underflow.
_SAFE_FACTORS = 512
# Scaling a significand by more than this power of two leaves the range of every dtype.
_EXPONENT_LIMIT = 2**15


def total(rows: np.ndarray) -> np.ndarray:
    return rows.sum(axis=1)


def mean(rows: np.ndarray) -> np.ndarray:
    return rows.sum(axis=1) / rows.shape[1]


def product(rows: np.ndarray) -> np.ndarray:
    if rows.dtype.kind != "f":
        return rows.prod(axis=1)
    return compose(*split_product(rows))


def split_product(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's product as a significand and an exponent, so that nothing overflows on the way."""
    significands, exponents = np.frexp(rows)
    exponent = exponents.sum(axis=1, dtype=np.int64)
    while significands.shape[1] > _SAFE_FACTORS:
        starts = np.arange(0, significands.shape[1], _SAFE_FACTORS)
        significands, exponents = np.frexp(np.multiply.reduceat(significands, starts, axis=1))
        exponent += exponents.sum(axis=1)
    return significands.prod(axis=1), exponent


def compose(significand: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    """significand * 2**exponent, for exponents of any size."""
    limited = np.minimum(np.maximum(exponent, -_EXPONENT_LIMIT), _EXPONENT_LIMIT)
    return np.ldexp(significand, limited.astype(np.intc))


def centred(rows: np.ndarray) -> np.ndarray:
    """Each element less its row's mean. Taking off the first element cancels an offset exactly."""
    shifted = rows - rows[:, :1]
    return shifted - mean(shifted)[:, None]


def degrees_of_freedom(length: int, correction: float | None) -> float:
    return max(0, length - (1 if correction is None else correction)) if length else 0


def variance(rows: np.ndarray, correction: float | None) -> np.ndarray:
    return total(np.square(np.abs(centred(rows)))) / degrees_of_freedom(rows.shape[1], correction)


def norm(rows: np.ndarray, p: float) -> np.ndarray:
    sizes = np.abs(rows)
    if p == 0:
        return total(sizes != 0).astype(sizes.dtype)
    if p == 1:
        return total(sizes)
    dominant = sizes.max(axis=1, initial=0) if p > 0 else sizes.min(axis=1, initial=np.inf)
    if math.isinf(p):
        return dominant
    # With the dominant term scaled to 1, no power overflows and none that matters underflows.
    scaled = total((sizes / dominant[:, None]) ** p) ** (1 / sizes.dtype.type(p))
    return np.where(np.isfinite(dominant) & (dominant != 0), dominant * scaled, dominant)


def logsumexp(rows: np.ndarray) -> np.ndarray:
    if rows.shape[1] == 0:
        return np.full(len(rows), -np.inf, rows.dtype)
    top = np.arange(len(rows)), rows.real.argmax(axis=1)
    others = np.exp(rows - rows[top][:, None])
    others[top] = 0  # The greatest term is 1, and log1p keeps what adding it would round away.
    return np.where(np.isfinite(rows[top]), rows[top] + np.log1p(total(others)), rows[top])
