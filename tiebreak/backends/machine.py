"""What the host has to spare: a cache, and memory that one process at a time may fill."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tiebreak.cache import cache_folder
from tiebreak.errors import NotRun

# A cgroup's files for its limit and its use, and the line for the page cache that it can drop.
_CGROUP_2 = ("memory.max", "memory.current", "inactive_file")
_CGROUP_1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")


def _number(path: Path, key: str) -> int:
    found = re.search(rf"^{key}:?\s+(\d+)", path.read_text(), re.MULTILINE)
    if found is None:
        raise OSError(f"{path} has no {key}")
    return int(found[1])


def free_memory(root: Path = Path("/")) -> int:
    """The bytes that this process can take without swapping or passing any cgroup's limit."""
    try:
        available = 1024 * _number(root / "proc/meminfo", "MemAvailable")
    except OSError:
        raise NotRun("the host's free memory can be read only on Linux") from None
    return min([available, *_cgroup_room(root)])


def _cgroup_room(root: Path) -> Iterator[int]:
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        limit, used, droppable = _CGROUP_1 if controllers else _CGROUP_2
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            with suppress(OSError, ValueError):  # A level that is not mounted, or has no limit.
                room = int((folder / limit).read_text()) - int((folder / used).read_text())
                with suppress(OSError):
                    room += _number(folder / "memory.stat", droppable)
                yield room


@contextmanager
def turn() -> Iterator[None]:
    """Wait until no other process of this user is in here. A process that dies leaves."""
    if os.name != "posix":
        raise NotRun("huge cases take turns through a POSIX file lock")
    import fcntl

    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        lock = (cache_folder() / "huge.lock").open("a")
    except OSError as error:
        raise NotRun(f"{error}; set $TIEBREAK_CACHE_DIR to a folder for the lock") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def at_most(more: int) -> Iterator[None]:
    """Make allocations past `more` bytes fail, where Linux would grant them and kill later."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    limit = 1024 * _number(Path("/proc/self/status"), "VmData") + more
    stricter = limit if soft == resource.RLIM_INFINITY else min(limit, soft)
    resource.setrlimit(resource.RLIMIT_DATA, (stricter, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
