"""`tiebreak run`: the suites, in pytest workers that may crash."""

import argparse
import inspect
import os
import signal
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tiebreak.errors import UsageError
from tiebreak.runner.settings import Settings, add_options

if TYPE_CHECKING:
    from tiebreak.runner.run import Run

_ACCELERATOR_WORKERS = 8  # Each holds a context of its own in the device's memory.


def register(commands: "argparse._SubParsersAction[Any]") -> None:
    parser = commands.add_parser("run", help="judge a backend", description="Judge a backend.")
    add_options(parser.add_argument)
    add_worker_option(parser)
    parser.set_defaults(run=launch)


def add_worker_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", default="auto", metavar="N", help="workers (default: one a core)")


def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def _workers(asked: str, device: str | None) -> int:
    """At least one, for only a worker can crash without taking the report with it."""
    if asked == "auto":
        return _cores() if device in (None, "cpu") else min(_cores(), _ACCELERATOR_WORKERS)
    if not asked.isdecimal():
        raise UsageError(f"-n takes a number of workers or auto, not {asked!r}")
    return max(int(asked), 1)


def _pytest_arguments(run: "Run", workers: int) -> list[str]:
    """Nothing of the user's own pytest set-up may leak in."""
    home = Path(str(resources.files("tiebreak.suites")))
    # The longest groups go first, so that no worker is left alone with one at the end.
    suites = sorted({group.suite for group in run.groups.values()}, key=lambda s: s.name != "sizes")
    return [
        *dict.fromkeys(inspect.getfile(suite.cases) for suite in suites),
        *("-c", str(home / "pytest.ini"), "--rootdir", str(home), "--noconftest"),
        *("-p", "xdist.plugin", "-p", "tiebreak.plugin", "-p", "no:cacheprovider"),
        *("-p", "no:terminal", "-p", "no:faulthandler", "-p", "no:warnings", "-p", "no:logging"),
        *("--import-mode=importlib", "--assert=plain"),
        *("-n", str(workers), "--dist=load", "--maxschedchunk=1"),
        f"--max-worker-restart={100 * len(run.ops)}",
    ]


def _isolate(workers: int) -> None:
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    # Two threads at least, so that threaded paths run; and none that spins on another's core.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(_cores() // workers, 2)))
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    # Otherwise glibc hands back, and faults in again, the memory of every large case.
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**28))


def launch(options: argparse.Namespace) -> int:
    import pytest
    from rich.console import Console

    from tiebreak.cli.progress import progress_bar
    from tiebreak.report.terminal import print_summary
    from tiebreak.runner.controller import Controller

    options.workers = _workers(options.n, options.device)
    controller = Controller(Settings.from_options(options))
    run = controller.run
    workers = max(min(options.workers, len(run.groups)), 1)
    _isolate(workers)
    for stop in (signal.SIGINT, signal.SIGTERM):  # A cancelled or background job gets its report.
        signal.signal(stop, signal.default_int_handler)
    if run.groups:
        with progress_bar() as controller.on_progress:
            status = pytest.main(_pytest_arguments(run, workers), plugins=[controller])
        if controller.exit_code is None:
            controller.finish(status, never_started=True)
    else:
        controller.finish(pytest.ExitCode.OK)
    print_summary(run.report, Console())
    if options.report is not None:
        print(f"Report: {Path(options.report) / 'index.html'}")
    return int(controller.exit_code or 0)
