"""Judges the cases that need two CUDA devices in a child process whose launches are watched.

With one GPU the child gets a virtual second one, from a library that only it preloads.
"""

import os
import pickle
import weakref
from collections.abc import Callable
from typing import Protocol

from tiebreak.backends import shim
from tiebreak.backends.backend import Backend
from tiebreak.backends.fitting import fitted
from tiebreak.backends.load import load_arrays, load_backend
from tiebreak.cases.case import Case
from tiebreak.cases.domain import Declared
from tiebreak.errors import NotRun, UsageError, describe
from tiebreak.judging.supervisor import Child, Died, time_limit
from tiebreak.rules import Judgement
from tiebreak.rules.calls import CRASH, HANG

CALLS = ("other-current", "mixed-devices")

_IN_CHILD = "TIEBREAK_WATCHED"
_SECONDS_TO_START = 600.0  # Importing a backend may compile it.
# These settings can choose allocators that name devices to the driver, past the library.
_ALLOCATOR_SETTINGS = ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF")
_UNNAMED = "it runs in a child process, which cannot import the function by name"


class Examiner(Protocol):
    """What the child needs of a judge."""

    lost_device: bool

    def examine(self, case: Case) -> Judgement: ...


def kind_of(backend: Backend) -> str | None:
    """The second device that this backend's cases get, "real" or "virtual", if they get one."""
    arrays = backend.arrays
    if arrays.name != "torch" or not arrays.device.startswith("cuda"):
        return None
    return "real" if arrays.device_count() > 1 else "virtual"


class SecondDevice:
    """Keeps one child, which gets its judge from `make_judge`. That must be picklable."""

    def __init__(
        self, backend: Backend, make_judge: Callable[[Backend], Examiner], timeout: float
    ) -> None:
        self._backend, self._make_judge, self._timeout = backend, make_judge, timeout
        self._kind = None if _IN_CHILD in os.environ else kind_of(backend)
        self._child: Child[_WatchedJudge] | None = None
        self._obstacle = ""

    def examine(self, case: Case) -> Judgement | None:
        """None for a case that is left to this process. Raises Unsupported or NotRun."""
        if case.call not in CALLS or self._kind is None:
            return None
        if not self._obstacle:
            try:
                self._child = self._child or self._prepare()
                self._child.start()
            except (NotRun, UsageError, OSError) as reason:
                self._obstacle = str(reason)
            else:
                return self._ask(self._child, case)
        if self._kind == "real":
            return None  # Wrong results can still show in this process.
        raise NotRun(f"no virtual second device: {self._obstacle}")

    def _prepare(self) -> "Child[_WatchedJudge]":
        backend, virtual = self._backend, self._kind == "virtual"
        try:
            source = backend.spec or pickle.dumps((backend.name, backend.kernels))
        except Exception:
            raise NotRun(_UNNAMED) from None
        # LD_PRELOAD cannot hold a path with a space or a colon, as the cache's may be.
        descriptor = os.open(shim.build(), os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        library = f"/proc/self/fd/{descriptor}"
        environment = {**os.environ, _IN_CHILD: os.environ.get("LD_PRELOAD", "")}
        if virtual:
            environment["LD_PRELOAD"] = f"{environment[_IN_CHILD]} {library}".strip()
            for name in _ALLOCATOR_SETTINGS:
                environment.pop(name, None)
        return Child(
            f"{__name__}:_WatchedJudge",
            (
                library,
                virtual,
                source,
                backend.domain,
                backend.arrays.device,
                backend.index_dtype,
                self._make_judge,
            ),
            _SECONDS_TO_START,
            environment=environment,
            keep=[descriptor],
        )

    def _ask(self, child: "Child[_WatchedJudge]", case: Case) -> Judgement:
        try:
            judgement, lost = child.remote.examine(case.id, self._timeout)
        except Died as death:
            return Judgement.of(HANG if death.timed_out else CRASH, str(death))
        if lost:
            child.close()
        return judgement


class _WatchedJudge:
    """The child's side. `source` is the backend's spec, or else its pickled name and kernels."""

    def __init__(
        self,
        library: str,
        virtual: bool,
        source: str | bytes,
        domain: Declared,
        device: str,
        index_dtype: str | None,
        make_judge: Callable[[Backend], Examiner],
    ) -> None:
        import torch

        os.environ["LD_PRELOAD"] = os.environ[_IN_CHILD]  # A kernel's compiler is left alone.
        try:
            shim.watch(library, virtual)
        except OSError as error:
            raise NotRun(describe(error)) from None
        if virtual:
            torch.cuda.device_count = lambda: 2  # torch's own would ask NVML.
        if isinstance(source, str):
            self._judge = make_judge(fitted(load_backend(source, device, index_dtype), domain))
            return
        try:
            name, kernels = pickle.loads(source)
        except Exception:
            raise NotRun(_UNNAMED) from None
        self._judge = make_judge(Backend(name, load_arrays("torch", device), kernels))

    def examine(self, case_id: str, timeout: float) -> tuple[Judgement, bool]:
        """The judgement, and whether the device is lost."""
        with time_limit(timeout):
            return self._judge.examine(Case.parse(case_id)), self._judge.lost_device
