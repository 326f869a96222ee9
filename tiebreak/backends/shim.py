"""The library in csrc/shim: a virtual second CUDA device, and a record of kernel launches."""

import ctypes
import hashlib
import itertools
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from tiebreak.cache import cache_folder
from tiebreak.errors import NotRun

# -O2 turns the last call of its `dlsym` into the jump that it must be.
_FLAGS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-Bsymbolic")


def build() -> Path:
    """The library's path. It is compiled unless the cache holds it. Raises NotRun."""
    if sys.platform != "linux" or platform.libc_ver()[0] != "glibc":
        raise NotRun("launches can be watched only on Linux with glibc")
    files = sorted(Path(str(resources.files("tiebreak.csrc")), "shim").glob("*.[ch]"))
    recipe = repr((_FLAGS, platform.machine(), platform.libc_ver(), [*map(Path.read_bytes, files)]))
    library = cache_folder() / f"shim-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}.so"
    try:
        if not library.exists():
            library.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=library.parent) as folder:
                draft = Path(folder, library.name)
                _compile([file for file in files if file.suffix == ".c"], draft)
                draft.replace(library)
    except OSError as error:
        raise NotRun(f"cannot build the library that watches launches: {error}") from None
    return library


def _compile(sources: list[Path], library: Path) -> None:
    installed = [name for name in ("cc", "gcc", "clang") if shutil.which(name)]
    compiler = shlex.split(os.environ.get("CC", "")) or installed[:1]
    if not compiler:
        raise NotRun("watching launches needs a C compiler; install gcc, or name one in $CC")
    command = [*compiler, *_FLAGS, *map(str, sources), "-o", str(library), "-ldl"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise OSError(f"{compiler[0]} failed: {done.stderr.strip()[-300:]}")


@dataclass(frozen=True)
class Launches:
    """`misled` names a call that the virtual device could not answer as a real one would."""

    devices: tuple[int, ...] = ()
    misled: str = ""


_watching: list[ctypes.CDLL] = []  # CUPTI takes one subscriber in a process.


def watch(library: str, virtual: bool) -> None:
    """Record this process's launches from now on. If `virtual`, the library must be preloaded."""
    shim = ctypes.CDLL(library)
    shim.tiebreak_take_misled_call.restype = ctypes.c_char_p
    status = shim.tiebreak_watch(ctypes.c_void_p(_cupti()._handle), virtual)
    if status:
        raise NotRun(f"CUPTI cannot watch launches (error {status}); is a profiler attached?")
    _watching.append(shim)


def take_launches() -> Launches:
    """What was launched since the last time of asking; nothing, unless the process is watched."""
    if not _watching:
        return Launches()
    shim = _watching[0]
    counts = itertools.takewhile((-1).__ne__, map(shim.tiebreak_take_launches, itertools.count()))
    devices = tuple(device for device, count in enumerate(counts) for _ in range(count))
    return Launches(devices, (shim.tiebreak_take_misled_call() or b"").decode())


def _cupti() -> ctypes.CDLL:
    for name in _cupti_names():
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    raise NotRun("watching launches needs libcupti, which comes with torch's CUDA wheels")


def _cupti_names() -> Iterator[str]:
    """The copy that torch has loaded comes first, as a second one would be refused."""
    for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
        if "/libcupti" in line:
            yield line.split(maxsplit=5)[-1]
    yield from ("libcupti.so", "libcupti.so.13", "libcupti.so.12")
