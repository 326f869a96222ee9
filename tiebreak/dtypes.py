"""Dtypes by name, and the few facts about them that NumPy does not give for bfloat16."""

from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
HALVES = ("float16", "bfloat16")
FLOATS = ("float32", "float64", *HALVES)
REAL = (*FLOATS, *INTEGERS, "bool")
ALL = (*REAL, "complex64")

BY_NAME: dict[str, np.dtype[Any]] = {
    name: np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name) for name in ALL
}
_NAMES = {dtype: name for name, dtype in BY_NAME.items()}
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}

KIND = {
    **dict.fromkeys(FLOATS, "float"),
    **dict.fromkeys(INTEGERS, "integer"),
    "bool": "bool",
    "complex64": "complex",
}


def name_of(array: Array) -> str:
    return _NAMES.get(array.dtype) or array.dtype.name


def is_float(array: Array) -> bool:
    return name_of(array) in FLOATS


def bits(array: Array) -> Array:
    """The same memory as unsigned integers."""
    return array.view(_UNSIGNED[array.itemsize])


def comparable(array: Array) -> Array:
    """The same values in a dtype that NumPy compares quickly."""
    return array.astype(np.float32) if name_of(array) in HALVES else array


def limits(name: str) -> tuple[Any, Any]:
    """The least and the greatest finite value."""
    if name == "bool":
        return False, True
    info = ml_dtypes.finfo(BY_NAME[name]) if name in FLOATS else np.iinfo(BY_NAME[name])
    return info.min, info.max


def least_normal(name: str) -> float:
    return float(ml_dtypes.finfo(BY_NAME[name]).smallest_normal)


def roundoff(name: str) -> float:
    return float(ml_dtypes.finfo(BY_NAME[name]).eps) / 2


def array(numbers: Any, name: str) -> Array:
    with np.errstate(all="ignore"):
        return np.array(numbers, BY_NAME[name])
