"""A backend on mock_cuda.c, whose tensors stay on the host. A row's length picks the fault."""

import ctypes
import os
from contextlib import contextmanager, nullcontext

import torch

from tiebreak.backends.torch_arrays import TorchArrays

FAULTS = (
    *("none", "no-guard", "half-guarded", "keeps-device", "no-launch", "no-launch-and-wrong"),
    *("static-guard", "static-query", "static-no-guard", "segfault", "hang"),
)
FIRST_LENGTH = 10

cuda = ctypes.CDLL("libcupti.so", ctypes.RTLD_GLOBAL) if "TIEBREAK_WATCHED" in os.environ else None


def current_device(get="cudaGetDevice"):
    device = ctypes.c_int()
    getattr(cuda, get)(ctypes.byref(device))
    return device.value


@contextmanager
def guard(device):
    previous = current_device()
    assert cuda.cudaSetDevice(device) == 0
    yield
    cuda.cudaSetDevice(previous)


if cuda:
    torch.cuda.device, torch.cuda.current_device = guard, current_device
    if os.environ["MOCK_DEVICES"] == "2":
        torch.cuda.device_count = lambda: 2


class ARRAYS(TorchArrays):
    def __init__(self, device):
        super().__init__("cpu")
        self.device = device

    def device_count(self):
        return int(os.environ["MOCK_DEVICES"])

    def view(self, base, view):
        tensor = super().view(base, view)
        tensor.ordinal = int(self.device[-1])
        return tensor


def msort(x, out=None):
    result = torch.msort(x, out=out)
    if len(x) < FIRST_LENGTH:
        return result
    fault = FAULTS[len(x) - FIRST_LENGTH]
    if fault == "segfault":
        ctypes.string_at(0)
    elif fault == "hang":
        ctypes.PyDLL(None).pause()
    elif fault == "half-guarded":
        cuda.cuLaunchKernel()
    elif fault == "keeps-device":
        cuda.cudaSetDevice(x.ordinal)
    elif fault == "static-guard":
        if current_device("static_get_device") != x.ordinal:
            cuda.static_set_device(x.ordinal)
    elif fault == "static-query":
        cuda.static_get_attribute(None, 0, x.ordinal)
    elif fault == "static-no-guard":
        current_device("static_get_device")
    with nullcontext() if "guard" in fault.split("-") else guard(x.ordinal):
        assert cuda.cudaDeviceGetAttribute(None, 0, x.ordinal) == 0
        if not fault.startswith("no-launch"):
            cuda.cuLaunchKernel()
    return result.flip(0) if fault.endswith("wrong") else result
