"""Loads a kernel library into this process, which registers its kernels with torch."""

import ctypes
import os
import threading
from pathlib import Path

import torch

from ._build import build
from ._toolchain import BuildError

DEVICE_TYPES = ("cpu", "cuda")

_loaded: set[str] = set()
_loading = threading.Lock()


def prebuilt_name(device_type: str) -> str:
    return f"libtiebreak_{device_type}.so"


def load(device_type: str) -> None:
    """Makes the "cpu" or "cuda" kernels ready, building them if need be, or raises BuildError."""
    if device_type not in DEVICE_TYPES:
        raise BuildError(f"The kernels run on cpu and cuda, not on {device_type}.")
    with _loading:
        if device_type in _loaded:
            return
        if device_type == "cuda" and torch.version.cuda is None:
            raise BuildError(
                f"The CUDA kernels need a CUDA build of torch, not {torch.__version__}."
            )
        path = _prebuilt(device_type) or build(device_type)
        try:
            # Our libraries name no file of torch's, so that they can be built on another machine.
            for part in dict.fromkeys(("cpu", device_type)):
                ctypes.CDLL(str(_torch_library(part)), mode=ctypes.RTLD_GLOBAL)
            ctypes.CDLL(str(path))
        except OSError as error:
            raise BuildError(f"Cannot load {path}: {error}. Delete it and build again.") from error
        _loaded.add(device_type)


def _torch_library(device_type: str) -> Path:
    return Path(torch.__file__).parent / "lib" / f"libtorch_{device_type}.so"


def _prebuilt(device_type: str) -> Path | None:
    folder = os.environ.get("TIEBREAK_PREBUILT")
    if not folder:
        return None
    path = Path(folder).absolute() / prebuilt_name(device_type)
    if not path.is_file():
        option = " --cuda" if device_type == "cuda" else ""
        raise BuildError(
            f"$TIEBREAK_PREBUILT names {folder}, which has no {path.name}. Make it with "
            f"`python -m tiebreak.kernels{option} --output DIR`, or unset the variable."
        )
    return path
