"""The library in csrc/heap, which poisons what a call gets from malloc and pads it with red zones.

Every allocator of host memory ends in malloc: torch's, NumPy's, `new` and `std::vector`.
"""

import ctypes
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache

from tiebreak.backends import helper_library
from tiebreak.backends.memory.numpy_handler import NumpyHandler
from tiebreak.errors import NotRun
from tiebreak.observation import Overrun

# In every dtype one of these is very large or NaN, and one is negative or NaN. So at least one of
# them decides a sum, a maximum or a minimum that takes it in.
POISONS = (0x7F, 0xFE)

_OFF = "TIEBREAK_WATCH_HEAP"
_one_call_at_a_time = threading.Lock()


class _Overrun(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("offset", ctypes.c_size_t))


@cache
def _load() -> ctypes.PyDLL | str:
    """The library, or why there is none. Its calls keep the GIL, so no import runs beside them."""
    if os.environ.get(_OFF) == "0":
        return f"${_OFF} is 0"
    try:
        library = ctypes.PyDLL(str(helper_library.build("heap", "allocations")))
    except (NotRun, OSError) as reason:
        return str(reason)
    library.tiebreak_prepare.restype = ctypes.c_bool
    library.tiebreak_bytes_held.restype = ctypes.c_size_t
    library.tiebreak_start.argtypes = [ctypes.c_int, ctypes.c_size_t]
    library.tiebreak_check.argtypes = [ctypes.c_void_p]
    library.tiebreak_stop.restype = _Overrun
    library.tiebreak_site.restype = ctypes.c_char_p
    return library if library.tiebreak_prepare() else "the process has a malloc other than glibc's"


@cache
def _for_numpy(library: ctypes.PyDLL) -> NumpyHandler:
    return NumpyHandler(ctypes.addressof(ctypes.c_char.in_dll(library, "tiebreak_numpy_handler")))


def obstacle() -> str:
    """Why malloc cannot be watched in this process, or "" if it can."""
    library = _load()
    return library if isinstance(library, str) else ""


def poison_for(seed: int) -> int:
    return POISONS[seed % len(POISONS)]


def start(poison: int, elements: int) -> bool:
    """Watch a call on so many elements from now on, if that is possible.

    A workspace that is far larger than the input is mostly unused, and only its start is filled.
    """
    library = _load()
    if isinstance(library, str) or not _one_call_at_a_time.acquire(blocking=False):
        return False
    _for_numpy(library).install()
    library.tiebreak_start(poison, 2**18 + 16 * elements)
    return True


def stop(still_held: Iterable[int]) -> Overrun | None:
    """The first overrun of a block that was freed since `start`, or of one at these addresses."""
    library = _load()
    assert not isinstance(library, str), "it is stopped only if it was started"
    try:
        for address in still_held:
            library.tiebreak_check(address)
    finally:
        found = library.tiebreak_stop()
        _for_numpy(library).remove()
        _one_call_at_a_time.release()
    return Overrun(found.size, found.offset) if found.offset else None


def bytes_held() -> int | None:
    """What the whole process holds from malloc."""
    library = _load()
    return None if isinstance(library, str) else int(library.tiebreak_bytes_held())


@contextmanager
def noting_sites() -> Iterator[list[tuple[str, int]]]:
    """Gives a list that afterwards holds each file and offset from which this thread allocated."""
    library, offset = _load(), ctypes.c_size_t()
    sites: list[tuple[str, int]] = []
    if isinstance(library, str):
        yield sites
        return
    library.tiebreak_start_noting()
    try:
        yield sites
    finally:
        for number in range(library.tiebreak_stop_noting()):
            file = library.tiebreak_site(number, ctypes.byref(offset))
            sites.append((os.fsdecode(file), offset.value))


@contextmanager
def redirected(replacements: Mapping[int, int]) -> Iterator[None]:
    """Have the loaded libraries call each value in place of its key. Both are addresses."""
    library = _load()

    def redirect(pairs: Iterable[tuple[int, int]]) -> None:
        addresses = [address for pair in pairs for address in pair]
        if addresses and not isinstance(library, str):
            table = (ctypes.c_void_p * len(addresses))(*addresses)
            library.tiebreak_redirect(table, len(addresses) // 2)

    redirect(replacements.items())
    try:
        yield
    finally:
        redirect((new, old) for old, new in replacements.items())
