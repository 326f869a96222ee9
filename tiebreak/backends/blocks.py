"""Arrays too large to copy: they are made and read on their device, a block at a time."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any

import numpy as np

from tiebreak.backends import machine
from tiebreak.backends.arrays import Arrays
from tiebreak.cases.inputs import poison
from tiebreak.errors import NotRun, describe

# Elements in a block: one that stays in a CPU's cache, and one that is worth a kernel launch.
HOST_BLOCK, DEVICE_BLOCK = 2**17, 2**25
_BLOCKS_IN_USE = 12  # Of 8 bytes an element, while one is computed or checked.

_OUT_OF_MEMORY = re.compile(r"out ?of ?memory|can(no|')t allocate memory|bad_alloc", re.IGNORECASE)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(describe(error)))


class Blocks:
    def __init__(self, arrays: Arrays) -> None:
        if arrays.name not in ("numpy", "torch", "cupy"):
            raise NotRun(f"{arrays.name} arrays cannot be filled a block at a time")
        self.arrays, self.upload, self.download = arrays, arrays.upload, arrays.download
        self._library = import_module(arrays.name)
        self._where = {"device": arrays.device} if arrays.name == "torch" else {}
        self._on_host = arrays.device == "cpu"
        self._size = HOST_BLOCK if self._on_host else DEVICE_BLOCK

    def zeros(self, count: int, dtype: str) -> Any:
        return self._library.zeros(count, dtype=self.arrays.dtype(dtype), **self._where)

    def cast(self, block: Any, dtype: str) -> Any:
        return self._library.asarray(block, dtype=self.arrays.dtype(dtype))

    def over(self, rows: int, columns: int) -> Iterator[tuple[tuple[slice, slice], Any, Any]]:
        """Each block's place in a matrix, its rows' numbers down, and its columns' across.

        The blocks of one row share a column, so that any two neighbours meet in one.
        """
        height = max(self._size // columns, 1)
        for top in range(0, rows, height):
            down = slice(top, min(top + height, rows))
            for left in range(0, columns, self._size):
                across = slice(left, min(left + self._size + 1, columns))
                yield (down, across), self._numbers(down)[:, None], self._numbers(across)[None, :]

    def _numbers(self, span: slice) -> Any:
        return self._library.arange(span.start, span.stop, dtype=self._library.int64, **self._where)

    def allocate(self, shape: tuple[int, ...], dtype: str, step: int = 1) -> Any:
        """An array on every `step`-th cell of its buffer, with poison between them."""
        buffer = self.zeros(math.prod(shape) * step, dtype)
        if step > 1:
            buffer[...] = self.upload(np.array(poison(dtype)[:1]))
        return buffer[::step].reshape(shape)

    def fill(self, matrix: Any, formula: Callable[[Any, Any], Any]) -> None:
        for place, row, column in self.over(*matrix.shape):
            matrix[place] = formula(row, column)

    def require(self, needed: int) -> None:
        """Raises NotRun unless this many bytes are free, beside those for the blocks."""
        blocks = _BLOCKS_IN_USE * 8 * self._size
        host = blocks + needed * self._on_host
        wants = [("host", host, machine.free_memory())]
        if not self._on_host:
            self.release()
            wants.append(("device", blocks + needed, self._free_on_device()))
        for place, wanted, free in wants:
            if wanted > free:
                raise NotRun(f"it needs {math.ceil(wanted / 2**30)} GiB of free {place} memory")

    def within_memory(self) -> AbstractContextManager[None]:
        """Makes an allocation that does not fit raise, as it does on a device anyway."""
        return machine.at_most(machine.free_memory() * 9 // 10) if self._on_host else nullcontext()

    def release(self) -> None:
        """Give the device's cached memory back, for the next process to use."""
        if self.arrays.name == "cupy":
            self._library.get_default_memory_pool().free_all_blocks()
        elif not self._on_host:
            self._torch_function("empty_cache")()

    def _free_on_device(self) -> int:
        if self.arrays.name == "cupy":
            return int(self._library.cuda.Device().mem_info[0])
        return int(self._torch_function("mem_get_info")(self.arrays.device)[0])

    def _torch_function(self, name: str) -> Any:
        kind = self.arrays.device.partition(":")[0]
        function = getattr(getattr(self._library, kind, None), name, None)
        if function is None:
            raise NotRun(f"torch.{kind} has no {name}")
        return function
