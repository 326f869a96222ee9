"""Judges the cases that need two CUDA devices in a child process whose launches are watched.

With one GPU the child gets a virtual second one, from a library that only it preloads.
"""

import os
import pickle
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tiebreak.backends import shim
from tiebreak.backends.backend import Backend
from tiebreak.backends.load import load_arrays, load_backend
from tiebreak.cases.case import Case
from tiebreak.errors import NotRun, Unsupported, describe
from tiebreak.judging.child import Child, Died, Hung, serve
from tiebreak.rules import RULES, Breach, Judgement
from tiebreak.rules.calls import CRASH, HANG
from tiebreak.rules.contracts import Contract
from tiebreak.rules.rule import MUST, Violation

if TYPE_CHECKING:
    from tiebreak.judging.judge import Judge

CALLS = ("other-current", "mixed-devices")

_IN_CHILD = "TIEBREAK_WATCHED"
_SECONDS_TO_START = 600.0  # Importing a backend may compile it.
_DEATHS_IN_A_ROW = 4
# They can choose allocators that name devices to the driver, past the library.
_ALLOCATOR_SETTINGS = ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF")
_UNNAMED = "it runs in a child process, which cannot import the function by name"


def kind_of(backend: Backend) -> str | None:
    """The second device that this backend's cases get, "real" or "virtual", if they get one."""
    arrays = backend.arrays
    if arrays.name != "torch" or not arrays.device.startswith("cuda"):
        return None
    return "real" if arrays.device_count() > 1 else "virtual"


class SecondDevice:
    """Keeps one child, started on first need and again after each death."""

    def __init__(self, backend: Backend, contract: Contract, timeout: float) -> None:
        self._backend, self._contract, self._timeout = backend, contract, timeout
        self._kind = None if _IN_CHILD in os.environ else kind_of(backend)
        self._child: Child | None = None
        self._obstacle = ""
        self._deaths: Counter[str] = Counter()

    def examine(self, case: Case) -> Judgement | None:
        """None for a case that is left to this process. Raises Unsupported or NotRun."""
        if case.call not in CALLS or self._kind is None:
            return None
        if self._deaths[case.op.name] >= _DEATHS_IN_A_ROW:
            raise NotRun("the op crashed or hung too often on a second device")
        if self._child is None and not self._obstacle:
            try:
                self._child = self._start()
            except (NotRun, Died, OSError) as reason:
                self._obstacle = str(reason)
        if self._child is not None:
            return self._ask(self._child, case)
        if self._kind == "real":
            return None  # Wrong results can still show here.
        raise NotRun(f"no virtual second device: {self._obstacle}")

    def _start(self) -> Child:
        backend, virtual = self._backend, self._kind == "virtual"
        try:
            unplaced = None if backend.spec else pickle.dumps((backend.name, backend.kernels))
        except Exception:
            raise NotRun(_UNNAMED) from None
        environment = {**os.environ, _IN_CHILD: os.environ.get("LD_PRELOAD", "")}
        # LD_PRELOAD cannot hold a path with a space or a colon, as the cache's may be.
        with shim.build().open("rb") as file:
            library = f"/proc/self/fd/{file.fileno()}"
            if virtual:
                environment["LD_PRELOAD"] = f"{environment[_IN_CHILD]} {library}".strip()
                for name in _ALLOCATOR_SETTINGS:
                    environment.pop(name, None)
            child = Child(__name__, environment, [file.fileno()])
        source = backend.spec or unplaced
        start = (library, virtual, source, backend.arrays.device, self._contract)
        if obstacle := child.ask(start, _SECONDS_TO_START):
            child.close()
            raise NotRun(obstacle)
        return child

    def _ask(self, child: Child, case: Case) -> Judgement:
        self._child = None  # Until it has answered, and kept its device.
        try:
            answer = child.ask(case.id, self._timeout)
        except Died as death:
            self._deaths[case.op.name] += 1
            rule = RULES[HANG if isinstance(death, Hung) else CRASH]
            return Judgement((Breach(rule, MUST, Violation(str(death))),), (), None)
        if isinstance(answer, Exception):
            self._child = child
            raise answer
        judgement, breaches, lost_device = answer
        if lost_device:
            self._deaths[case.op.name] += 1
            child.close()
        else:
            self._child, self._deaths[case.op.name] = child, 0
        return replace(judgement, breaches=tuple(Breach(RULES[id], *b) for id, *b in breaches))


class _Server:
    """The child's side. The first request sets it up, and each later one is a case's id."""

    def __init__(self) -> None:
        self._judge: Judge | None = None

    def answer(self, request: Any) -> object:
        if self._judge is None:
            try:
                self._judge = _watched_judge(*request)
            except Exception as error:
                return str(error) if isinstance(error, NotRun) else describe(error)
            return ""
        try:
            judgement = self._judge.examine(Case.parse(request))
        except (NotRun, Unsupported) as reason:
            return reason
        except Exception as error:
            return RuntimeError(f"in the child process: {describe(error)}")
        # A rule holds a function, so it travels as its id.
        breaches = [(b.rule.id, b.level, b.violation) for b in judgement.breaches]
        return replace(judgement, breaches=()), breaches, self._judge.lost_device


def _watched_judge(
    library: str, virtual: bool, source: str | bytes, device: str, contract: Contract
) -> "Judge":
    import torch

    from tiebreak.judging.judge import Judge

    os.environ["LD_PRELOAD"] = os.environ[_IN_CHILD]  # A compiler that a kernel runs is left alone.
    shim.watch(library, virtual)
    if virtual:
        torch.cuda.device_count = lambda: 2  # torch's own would ask NVML.
    if isinstance(source, str):
        return Judge(load_backend(source, device), contract, strict=False)
    try:
        name, kernels = pickle.loads(source)
    except Exception:
        raise NotRun(_UNNAMED) from None
    return Judge(Backend(name, load_arrays("torch", device), kernels), contract, strict=False)


if __name__ == "__main__":
    serve(_Server().answer)
