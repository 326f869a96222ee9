"""Observes which path a call takes through a kernel, from outside it.

The marks of a path are the Python instructions that run in the user's code, the PyTorch ops that
are dispatched, the number of tensors made, the places where compiled code allocates, and on a GPU
each kernel with its block's shape. They leave out what merely grows with the input, such as sizes,
grids and the turns of a loop.
"""

import gc
import json
import os
import sys
import sysconfig
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from tiebreak.backends.memory import heap
from tiebreak.backends.trial import Trial
from tiebreak.cache import cache_folder

_MOST_INSTRUCTIONS = 20_000  # A Python loop over the elements is followed only this far.
_MOST_ALLOCATIONS = 8
# These keep caches, and so take another path on a later call.
_LIBRARIES = frozenset({"numpy", "torch", "jax", "cupy", "triton", "numba", "ml_dtypes", "refimpl"})
_FOLDERS_OF_OTHERS = _LIBRARIES | {"lib-dynload", "jaxlib", "llvmlite"}
# What these allocate, they allocate for some other code.
_RUNTIMES = ("ld-", "libc.", "libffi", "libgcc", "libgomp", "libpython", "libstdc++")


def path_of(trial: Trial) -> str:
    """Makes the call, and gives its marks, one on each line. It must not be the first call."""
    marks: set[str] = set()
    with warnings.catch_warnings(action="ignore"), ExitStack() as watchers:
        if gc.isenabled():  # A collection would run other code, at no fixed time.
            gc.disable()
            watchers.callback(gc.enable)
        if trial.arrays.name == "torch":
            watchers.enter_context(_profiled(trial, marks))
        if trial.arrays.uses_the_heap:
            watchers.enter_context(_allocations(marks))
        with _traced(marks):
            trial.call()
    return "\n".join(sorted(marks)) or "nothing"


@cache
def is_the_users(module: str, file: str) -> bool:
    package = module.partition(".")[0]
    if package == "tiebreak":
        return module.startswith("tiebreak.kernels")
    is_standard = package in sys.stdlib_module_names and file.startswith(
        (sysconfig.get_path("stdlib"), "<")
    )
    return package not in _LIBRARIES and not is_standard


@cache
def _is_the_users_library(file: str) -> bool:
    folders = {part.removesuffix(".libs") for part in Path(file).parts}
    is_a_runtime = not file or Path(file).name.startswith(_RUNTIMES)
    is_a_helper = Path(file).parent == cache_folder()
    return not (is_a_runtime or is_a_helper) and folders.isdisjoint(_FOLDERS_OF_OTHERS)


@contextmanager
def _allocations(marks: set[str]) -> Iterator[None]:
    with heap.noting_sites() as sites:
        yield
    marks.update(
        f"an allocation at {Path(file).name}+{offset:#x}"
        for file, offset in sites
        if _is_the_users_library(file)
    )


@contextmanager
def _traced(marks: set[str]) -> Iterator[None]:
    steps: list[tuple[str, int | None, int]] = []

    def step(frame: FrameType, event: str, argument: object) -> Callable[..., Any] | None:
        if len(steps) >= _MOST_INSTRUCTIONS:
            frame.f_trace_opcodes = frame.f_trace_lines = False
            return None
        if event == "opcode":
            steps.append((frame.f_code.co_filename, frame.f_lineno, frame.f_lasti))
        return step

    def enter(frame: FrameType, event: str, argument: object) -> Callable[..., Any] | None:
        if not is_the_users(str(frame.f_globals.get("__name__")), frame.f_code.co_filename):
            return None
        frame.f_trace, frame.f_trace_opcodes = step, True
        return step

    before = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # Python 3.12 needs this before tracing starts.
    sys.settrace(enter)
    try:
        yield
    finally:
        sys.settrace(before)
        marks.update(f"{Path(file).name}:{line} (+{at})" for file, line, at in set(steps))


@contextmanager
def _profiled(trial: Trial, marks: set[str]) -> Iterator[None]:
    from torch.autograd.profiler import profile

    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Or it prints two lines for each call.
    on_a_gpu = trial.arrays.device.startswith("cuda")
    device = "cuda" if on_a_gpu else None
    with profile(use_kineto=True, use_device=device) as profiler:
        yield
    allocations = 0
    for event in profiler.kineto_results.events() if profiler.kineto_results else ():
        allocations += event.name().startswith(("aten::empty", "aten::resize"))
        if event.device_type().name == "CUDA":
            launch = json.loads(f"{{{event.metadata_json()}}}")
            marks.add(f"{event.name()} {launch.get('block', '')}".strip())
        elif "::" in event.name():
            marks.add(event.name())
    marks.add(f"{min(allocations, _MOST_ALLOCATIONS)} allocations")
