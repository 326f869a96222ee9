"""Replaces NumPy's allocator, whose cache of blocks under 1 KiB would hide those from malloc."""

import ctypes

from numpy._core import multiarray

_SET_HANDLER = 304  # The place of PyDataMem_SetHandler in NumPy's C API, which never changes.
_CAPSULE_NAME = b"mem_handler"  # A capsule keeps only a pointer to its name.

_pointer_in = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))


class NumpyHandler:
    """The handler at this address, which serves one thread from `install` to `remove`."""

    def __init__(self, address: int) -> None:
        api = _pointer_in(multiarray._ARRAY_API, None)
        self._swap = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(api[_SET_HANDLER])
        self._capsule = _new_capsule(address, _CAPSULE_NAME, None)
        self._replaced: object = None

    def install(self) -> None:
        """A handler of the user's stays, as a kernel may rely on the alignment that it gives."""
        if multiarray.get_handler_name() == "default_allocator":
            self._replaced = self._swap(self._capsule)

    def remove(self) -> None:
        if self._replaced is not None:
            self._swap(self._replaced)
            self._replaced = None
