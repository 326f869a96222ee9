"""`tiebreak doctor`: what is installed and seen here, and what that leaves untestable."""

import argparse
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import metadata, util

_PROBE_SECONDS = 60

# Each optional library, with an expression for the devices that it sees. They are imported in
# processes of their own, because a broken driver can crash or hang the import.
_LIBRARIES = {
    "torch": "['cpu']"
    " + [f'cuda:{i} ({m.cuda.get_device_name(i)})' for i in range(m.cuda.device_count())]"
    " + [kind for kind in ('mps', 'xpu') if getattr(m, kind).is_available()]",
    "jax": "sorted({f'{d.platform}:{d.id}' for d in m.devices() + m.devices('cpu')})",
    "cupy": "[f'cuda:{i}' for i in range(m.cuda.runtime.getDeviceCount())]",
    "torchsort": "[]",
    "array_api_strict": "[]",
}
_BACKEND_NAMES = {"array_api_strict": "array-api:array_api_strict"}


@dataclass(frozen=True)
class Found:
    """A library or a tool. `text` is its version if it works, and otherwise what is wrong."""

    works: bool
    text: str
    devices: list[str] = field(default_factory=list)


def register(commands: argparse._SubParsersAction) -> None:
    summary = "show the libraries, devices and compilers here, and what cannot be tested"
    commands.add_parser("doctor", help=summary, description=summary).set_defaults(run=run)


def _output(words: list[str]) -> Found:
    try:
        done = subprocess.run(
            words, capture_output=True, text=True, errors="replace", timeout=_PROBE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Found(False, f"broken: {getattr(error, 'strerror', 'it hangs')}")
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        return Found(False, f"broken: {lines[-1]}")
    return Found(True, done.stdout.strip())


def _library(name: str) -> Found:
    if util.find_spec(name) is None:
        return Found(False, "not installed")
    answer = f"[str(getattr(m, '__version__', 'installed')), {_LIBRARIES[name]}]"
    code = f"import json, {name} as m; print(); print(json.dumps({answer}))"
    found = _output([sys.executable, "-P", "-c", code])
    if not found.works:
        return found
    line = next((line for line in reversed(found.text.splitlines()) if line[:2] == '["'), None)
    return Found(True, *json.loads(line)) if line else Found(False, "broken: it exits on import")


def _tool(*places: str) -> Found:
    path = next(filter(None, map(shutil.which, places)), None)
    if path is None:
        return Found(False, f"not found as {', '.join(places)}")
    found = _output([path, "--version"])
    lines = found.text.splitlines() or [""]
    version = next((line for line in lines if "release" in line), lines[0])
    return Found(found.works, f"{version} ({path})")


def _compiler(variable: str, *names: str) -> Found:
    chosen = os.environ.get(variable, "")
    try:
        return _tool(*shlex.split(chosen)[:1] or names)
    except ValueError:
        return Found(False, f"broken: ${variable} is not a valid command line")


def _tools() -> dict[str, Found]:
    """The tools that a build would pick."""
    home = os.environ.get("CUDA_HOME")
    return {
        "C++ compiler": _compiler("CXX", "c++", "g++", "clang++"),
        "C compiler": _compiler("CC", "cc", "gcc", "clang"),
        "nvcc": _tool(*[f"{home}/bin/nvcc"] if home else ["nvcc", "/usr/local/cuda/bin/nvcc"]),
        "ninja": _tool("ninja", os.path.join(sysconfig.get_path("scripts"), "ninja")),
    }


def _gpus(library: Found) -> int:
    return sum(device.startswith(("cuda", "gpu")) for device in library.devices)


def untestable(found: dict[str, Found]) -> Iterator[str]:
    """What cannot be tested with these libraries and tools, each with its cause."""
    for name in _LIBRARIES:
        if not found[name].works:
            yield f"--backend {_BACKEND_NAMES.get(name, name)}: needs {name}"
    if lacking := [name for name in ("torch", "C++ compiler", "ninja") if not found[name].works]:
        yield f"--backend kernels: needs {' and '.join(lacking)}"
    gpus = max(map(_gpus, found.values()))
    if not gpus:
        yield "--device cuda, with its streams, graphs and device guards: no library sees a GPU"
        return
    if found["torch"].works and not _gpus(found["torch"]):
        yield "--device cuda for torch and kernels: this build of torch sees no GPU"
    elif not found["nvcc"].works:
        yield "--backend kernels --device cuda: needs nvcc"
    if gpus == 1 and found["C compiler"].works and platform.libc_ver()[0] == "glibc":
        yield "placement on a real second GPU: there is one, so torch arrays get a virtual second"
    elif gpus == 1:
        yield "placement on a second GPU: a virtual one needs a C compiler, on Linux with glibc"


def run(args: argparse.Namespace) -> int:
    print(f"{'tiebreak':18}{metadata.version('tiebreak')}")
    print(f"{'python':18}{platform.python_version()} on {platform.platform()}")
    print(f"{'cores':18}{os.cpu_count()}")
    print(f"{'numpy':18}{metadata.version('numpy')}")
    found = {}
    for name in _LIBRARIES:
        found[name] = library = _library(name)
        devices = f"; sees {', '.join(library.devices)}" if library.devices else ""
        print(f"{name:18}{library.text}{devices}", flush=True)
    for name, tool in _tools().items():
        found[name] = tool
        print(f"{name:18}{tool.text}")
    for entry in metadata.entry_points(group="tiebreak.backends"):
        print(f"{'other backend':18}{entry.name} ({entry.value})")
    gaps = list(untestable(found))
    print("\nCannot be tested here:" if gaps else "\nEverything can be tested here.")
    for gap in gaps:
        print(f"  {gap}")
    return 0
