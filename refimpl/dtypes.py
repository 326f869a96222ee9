"""What the oracles know about dtypes: float formats, working precision and the order of values."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Format(NamedTuple):
    """A binary floating-point format."""

    digits: int  # Of the significand, the hidden bit included.
    max_exponent: int  # Finite values lie below 2**max_exponent.

    @property
    def roundoff(self) -> float:
        """The greatest relative error of rounding to nearest."""
        return 2.0**-self.digits

    @property
    def largest(self) -> float:
        return (2 - 2 * self.roundoff) * 2.0 ** (self.max_exponent - 1)

    @property
    def least_normal(self) -> float:
        return 2.0 ** (2 - self.max_exponent)

    @property
    def least_subnormal(self) -> float:
        return 2 * self.roundoff * self.least_normal


FORMATS = {
    "float16": Format(11, 16),
    "bfloat16": Format(8, 128),
    "float32": Format(24, 128),
    "float64": Format(53, 1024),
}
DEFAULT_FLOAT = np.dtype(np.float32)


@cache
def format_of(dtype: np.dtype) -> Format | None:
    """The format of a real floating dtype. Going by name admits bfloat16 without importing it."""
    return FORMATS.get(dtype.name)


def is_float(dtype: np.dtype) -> bool:
    return format_of(dtype) is not None


def is_integral(dtype: np.dtype) -> bool:
    return dtype.kind in "biu"


def as_array(x: ArrayLike) -> np.ndarray:
    """`x` as an array of a dtype that the oracles know, in native byte order."""
    x = np.asarray(x)
    if not (is_float(x.dtype) or is_integral(x.dtype) or x.dtype.char in "FD"):
        raise TypeError(f"dtype {x.dtype} is not supported")
    return x if x.dtype.isnative else x.astype(x.dtype.newbyteorder("="))


def wide_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype to work in when judging a kernel that works in `dtype`."""
    if dtype.kind == "c":
        return np.dtype(np.clongdouble)
    return np.dtype(np.longdouble if dtype == np.float64 else np.float64)


@np.errstate(all="ignore")
def widen(x: np.ndarray) -> np.ndarray:
    return x.astype(wide_dtype(x.dtype))


@np.errstate(all="ignore")
def round_to(wide: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`wide` rounded once to `dtype`."""
    target = format_of(dtype)
    if target and dtype.itemsize == 2:
        # A plain cast to a 16-bit float may pass through float32, and so round twice.
        exponent = np.maximum(np.frexp(wide)[1], 3 - target.max_exponent) - target.digits
        wide = np.ldexp(np.rint(np.ldexp(wide, -exponent)), exponent).astype(np.float32)
    return np.asarray(wide).astype(dtype)


def order_keys(x: np.ndarray) -> np.ndarray:
    """Unsigned integers as wide as `x` that sort as it does, and are equal exactly at ties.

    A negative float has every bit flipped, and any other signed number its sign bit; but both zeros
    share a key, and every NaN gets the greatest. Comparing keys rather than floats makes the order
    independent of the processor's treatment of NaN and subnormals.
    """
    if x.dtype.kind == "c":
        raise RuntimeError(f"{x.dtype} values have no order")
    bits = x.view(f"u{x.itemsize}")
    sign = bits.dtype.type(1 << (8 * x.itemsize - 1))
    layout = format_of(x.dtype)
    if layout is None:
        return bits ^ sign if x.dtype.kind == "i" else bits
    every_bit = sign | ~sign
    infinity = (2 * layout.max_exponent - 1) << (layout.digits - 1)
    magnitude = bits & ~sign
    keys = (magnitude | sign) ^ ((bits > sign) * every_bit)
    keys[magnitude > infinity] = every_bit
    return keys


def nan_keys(keys: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Which of the `order_keys` of an array of `dtype` stand for NaN."""
    return (keys == ~keys.dtype.type(0)) & is_float(dtype)
