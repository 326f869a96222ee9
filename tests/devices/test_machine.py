import subprocess
import sys

import pytest

from tiebreak.backends import machine
from tiebreak.errors import NotRun

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

CGROUPS = "sys/fs/cgroup"


@pytest.mark.parametrize(
    ("files", "free"),
    [
        ({}, 1024_000),
        (
            {
                "proc/self/cgroup": "0::/pod/job",
                f"{CGROUPS}/pod/job/memory.max": "max",
                f"{CGROUPS}/pod/job/memory.current": "100",
                f"{CGROUPS}/pod/memory.max": "9000",
                f"{CGROUPS}/pod/memory.current": "4000",
                f"{CGROUPS}/pod/memory.stat": "active_file 7\ninactive_file 500",
            },
            5500,
        ),
        (
            {
                "proc/self/cgroup": "5:cpu,cpuacct:/a\n4:memory:/as/the/host/names/it",
                f"{CGROUPS}/memory/memory.limit_in_bytes": "9000",
                f"{CGROUPS}/memory/memory.usage_in_bytes": "1000",
            },
            8000,
        ),
    ],
)
def test_the_tightest_limit_decides_the_free_memory(tmp_path, files, free):
    for name, text in {"proc/meminfo": "MemFree: 1 kB\nMemAvailable:  1000 kB", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert machine.free_memory(tmp_path) == free


def test_free_memory_is_not_guessed(tmp_path):
    with pytest.raises(NotRun, match="only on Linux"):
        machine.free_memory(tmp_path)


def test_a_process_keeps_its_turn_until_it_dies(monkeypatch, tmp_path):
    import fcntl

    monkeypatch.setenv("TIEBREAK_CACHE_DIR", str(tmp_path))
    code = "from tiebreak.backends.machine import turn\nwith turn(): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as holder:
        holder.stdout.readline()
        with (tmp_path / "huge.lock").open() as lock, pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        holder.kill()
    with machine.turn():
        pass
