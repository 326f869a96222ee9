"""Judges a case in a child process under a sanitizer, whose report becomes a broken rule."""

import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tiebreak.backends.backend import Backend
from tiebreak.backends.fitting import fitted
from tiebreak.backends.helper_library import SANITIZING_FLAGS
from tiebreak.backends.load import LIBRARIES, load_backend
from tiebreak.cases.case import SANITIZED_CALLS, Case
from tiebreak.cases.domain import Declared
from tiebreak.errors import NotRun, UsageError
from tiebreak.judging.sanitizer_reports import SanitizerReport, first_report
from tiebreak.judging.second_device import Examiner
from tiebreak.judging.supervisor import Child, Died, time_limit
from tiebreak.rules import RULES, BrokenRule, Judgement
from tiebreak.rules.calls import CRASH, HANG
from tiebreak.rules.contracts import Contract
from tiebreak.rules.rule import OFF, SHOULD, Violation
from tiebreak.rules.safety import SANITIZER_RULES

_IN_CHILD = "TIEBREAK_SANITIZED"
_SECONDS_TO_START = 1800.0  # The backend is built anew, and a sanitized build is slow.
_SLOWDOWN = 10
_QUIET_SECONDS = 0.03  # compute-sanitizer writes its log from a process of its own.

# vptr needs every library that a class comes from to be built with it, and torch is not.
_CPU_FLAGS = "-O1 -g1 -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all"
_ASAN_OPTIONS = "detect_leaks=0:allocator_may_return_null=1"
_TOOL_OPTIONS = {
    # A library may try a call that it knows can fail, and Tiebreak reads back unwritten results.
    "memcheck": ("--report-api-errors", "no"),
    "initcheck": ("--check-api-memory-access", "no"),
}


def require(backend: Backend) -> tuple[str, ...]:
    """The sanitizers for the backend's device. Raises UsageError if they cannot be had."""
    device = backend.arrays.device.partition(":")[0]
    if device not in SANITIZED_CALLS:
        raise UsageError(f"there are sanitizers for cpu and cuda, but none for {device}")
    if backend.spec is None:
        raise UsageError("a sanitizer needs a process of its own; use `tiebreak run --sanitize`")
    if device == "cuda":
        _compute_sanitizer()
    elif backend.spec.partition(":")[0] in LIBRARIES:
        raise UsageError(
            f"on a CPU the sanitizers need source to build, and {backend.spec} has none"
        )
    else:
        _asan_runtime()
    return SANITIZED_CALLS[device]


def _compute_sanitizer() -> str:
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    path = shutil.which("compute-sanitizer") or shutil.which(f"{home}/bin/compute-sanitizer")
    if path is None:
        raise UsageError(
            "compute-sanitizer is neither on the path nor in $CUDA_HOME/bin; it comes with the "
            "CUDA toolkit, and in conda-forge's package cuda-sanitizer-api"
        )
    return path


def _asan_runtime() -> str:
    """What Python must preload. ASan looks for the C++ library as it starts, so that is in it."""
    compiler, paths = shlex.split(os.environ.get("CXX", "")) or ["c++"], []
    for name in ("libasan.so", "libstdc++.so") if shutil.which(compiler[0]) else ():
        command = [*compiler, f"-print-file-name={name}"]
        paths.append(subprocess.run(command, capture_output=True, text=True).stdout.strip())
    if not paths or not all(map(os.path.isfile, paths)):
        raise UsageError(
            f"{compiler[0]} is missing or has no libasan; install GCC with its sanitizers "
            "(`apt install g++`, `dnf install gcc-c++ libasan libubsan`), or name it in $CXX"
        )
    return " ".join(paths)


class Sanitizers:
    """Keeps one child at a time, which gets its judge from `make_judge`."""

    def __init__(
        self,
        backend: Backend,
        contract: Contract,
        make_judge: Callable[[Backend], Examiner],
        timeout: float,
    ) -> None:
        self._backend, self._contract, self._make_judge = backend, contract, make_judge
        self._timeout = timeout * _SLOWDOWN
        self._children: dict[str, Child[_SanitizedJudge]] = {}
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def examine(self, case: Case) -> Judgement | None:
        """None for a case that is left to this process. Raises Unsupported or NotRun."""
        is_sanitized = any(case.call in calls for calls in SANITIZED_CALLS.values())
        if not is_sanitized or _IN_CHILD in os.environ:
            return None
        child = self._started(case.call)
        try:
            judgement, lost = child.remote.examine(case.id, self._timeout)
        except Died as death:
            judgement = Judgement.of(HANG if death.timed_out else CRASH, str(death))
        else:
            if lost:
                child.close()
        report = first_report(case.call, self._read_log(case.call))
        if report is None:
            return judgement
        child.close()  # A sanitizer may not report the same place twice.
        self._log(case.call).unlink()
        return self._with_report(judgement, report, case)

    def _with_report(self, judgement: Judgement, report: SanitizerReport, case: Case) -> Judgement:
        """A sanitizer ends the process or the device at a fault, so that is no second one."""
        rule = RULES[SANITIZER_RULES[report.tool]]
        level = self._contract.level(rule, case.op.name)
        if level == OFF:
            raise NotRun(f"{rule.id} is off, but the sanitizer stopped at {report.message}")
        found = BrokenRule(rule, SHOULD if report.is_warning else level, Violation(report.message))
        others = (broken for broken in judgement.broken_rules if broken.rule.id != CRASH)
        return replace(judgement, broken_rules=(found, *others))

    def _started(self, tool: str) -> "Child[_SanitizedJudge]":
        for other in self._children.keys() - {tool}:
            self._children[other].close()
        try:
            if tool not in self._children:
                if tool not in require(self._backend):
                    raise NotRun(f"{tool} does not work on {self._backend.arrays.device}")
                self._children[tool] = self._new_child(tool)
            self._children[tool].start()
        except UsageError as error:
            report = first_report(tool, self._read_log(tool))
            raise NotRun(f"{tool}: {report.message if report else error}") from None
        return self._children[tool]

    def _new_child(self, tool: str) -> "Child[_SanitizedJudge]":
        backend, log = self._backend, str(self._log(tool))
        environment = {**os.environ, _IN_CHILD: tool}
        launcher: list[str] = []
        if tool == "asan":
            environment["LD_PRELOAD"] = _asan_runtime()
            environment["ASAN_OPTIONS"] = _ASAN_OPTIONS
            environment[SANITIZING_FLAGS] = _CPU_FLAGS
            # Tiebreak's own kernels take their flags from this variable.
            environment["TIEBREAK_CXXFLAGS"] = _CPU_FLAGS
            environment.pop("TIEBREAK_PREBUILT", None)
        else:
            # Otherwise tensors are parts of large blocks, within which no access is invalid.
            environment["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
            # Tiebreak's own kernels are built again with this, so that reports name their lines.
            environment["TIEBREAK_NVCCFLAGS"] = f"{os.getenv('TIEBREAK_NVCCFLAGS', '')} -lineinfo"
            launcher = [_compute_sanitizer(), "--tool", tool, "--log-file", log.replace("%", "%%")]
            launcher += ["--show-backtrace", "device", "--print-limit", "10"]
            launcher += ["--max-connections", "100"]  # All on a machine share ten ports by default.
            launcher += _TOOL_OPTIONS.get(tool, ())
        loading = (backend.spec, backend.arrays.device, backend.index_dtype, backend.domain)
        return Child(
            f"{__name__}:_SanitizedJudge",
            (*loading, self._make_judge, log if tool == "asan" else None),
            _SECONDS_TO_START,
            environment=environment,
            launcher=launcher,
        )

    def _log(self, tool: str) -> Path:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="tiebreak-")
        return Path(self._folder.name, f"{tool}.log")

    def _read_log(self, tool: str) -> str:
        """All that the present child's sanitizer has printed, once it has stopped growing."""
        log, text = self._log(tool), None
        while log.exists() and text != (text := log.read_text(errors="replace")):
            time.sleep(0 if tool == "asan" else _QUIET_SECONDS)
        return text or ""


class _SanitizedJudge:
    """The child's side. ASan and UBSan print to standard error, which goes to `log`."""

    def __init__(
        self,
        spec: str,
        device: str,
        index_dtype: str | None,
        domain: Declared,
        make_judge: Callable[[Backend], Examiner],
        log: str | None,
    ) -> None:
        if log is not None:
            del os.environ["LD_PRELOAD"]  # A kernel's compiler is left alone.
            os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
        self._needs_a_sanitized_build = log is not None
        self._judge = make_judge(fitted(load_backend(spec, device, index_dtype), domain))

    def examine(self, case_id: str, timeout: float) -> tuple[Judgement, bool]:
        """The judgement, and whether the device is lost."""
        with time_limit(timeout):
            judgement = self._judge.examine(Case.parse(case_id))
        # Only a library that was built with the sanitizers loads UBSan's runtime.
        if (
            self._needs_a_sanitized_build
            and b"libubsan" not in Path("/proc/self/maps").read_bytes()
        ):
            raise NotRun(
                "no code of the backend was built with ASan; give its source file as the "
                "backend, or load it with tiebreak.extend.load_source, and compile with GCC"
            )
        return judgement, self._judge.lost_device
