"""Keeps the harness's arithmetic IEEE's, whatever mode a backend has left the processor in.

Loading a library that was linked with -ffast-math is enough to flush a thread's subnormals.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tiebreak.errors import NotRun

_FE_DFL_ENV = ctypes.c_void_p(-1)  # In glibc and in musl.
_FENV_BYTES = 256  # More than any `fenv_t`.


def _is_ieee(one: float = 1.0, least_normal: float = sys.float_info.min) -> bool:
    """The operands are arguments so that the compiler cannot fold the arithmetic."""
    rounds_to_nearest = one + least_normal == one - least_normal
    return rounds_to_nearest and least_normal / 2 * 2 == least_normal


@contextmanager
def ieee() -> Iterator[None]:
    """Subnormals, and rounding to nearest, within. The backend's mode comes back afterwards."""
    if _is_ieee():
        yield
        return
    if sys.platform != "linux":
        raise NotRun("the processor flushes subnormals or rounds one way, and so would the oracle")
    libm, theirs = ctypes.CDLL(None), ctypes.create_string_buffer(_FENV_BYTES)
    libm.fegetenv(theirs)
    libm.fesetenv(_FE_DFL_ENV)
    try:
        yield
    finally:
        libm.fesetenv(theirs)
