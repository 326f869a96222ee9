"""CuPy arrays."""

from typing import Any

import cupy

from tiebreak import dtypes
from tiebreak.backends.arrays import Arrays
from tiebreak.cases.layouts import View
from tiebreak.dtypes import Array
from tiebreak.errors import UsageError, describe
from tiebreak.observation import Placement


class CupyArrays(Arrays):
    name = "cupy"

    def __init__(self, device: str) -> None:
        kind, _, ordinal = device.partition(":")
        if kind != "cuda":
            raise UsageError(f"CuPy arrays have no device {device!r}; use cuda")
        try:
            self._device = cupy.cuda.Device(int(ordinal or 0))
            self._device.use()
        except (RuntimeError, ValueError) as error:
            raise UsageError(f"CuPy cannot use {device!r} ({describe(error)})") from None
        super().__init__(f"cuda:{self._device.id}")

    def environment(self) -> dict[str, str]:
        name = cupy.cuda.runtime.getDeviceProperties(self._device.id)["name"]
        return {
            "cupy": cupy.__version__,
            "accelerator": name.decode(),
            "gpu architecture": f"sm_{self._device.compute_capability}",
        }

    def dtype(self, name: str) -> Any:
        if name == "bfloat16":
            self.lacks(name)
        return dtypes.BY_NAME[name]

    def upload(self, buffer: Array) -> Any:
        # cupy.array stages its copy, and the host memory that it keeps for that looks like a leak.
        array = cupy.empty(buffer.shape, buffer.dtype)
        array.set(buffer)
        return array

    def view(self, base: Any, view: View) -> Any:
        strides = tuple(stride * base.itemsize for stride in view.strides)
        start = base.data + view.offset * base.itemsize
        return cupy.ndarray(view.shape, base.dtype, start, strides)

    def holds(self, value: object) -> bool:
        return isinstance(value, cupy.ndarray)

    def download(self, array: Any) -> Array:
        return cupy.asnumpy(array)

    def describe(self, array: Any) -> Placement:
        return Placement(f"cuda:{array.device.id}", array.shape, array.strides, array.data.ptr)
