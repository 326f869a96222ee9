"""The pytest side that keeps the books: planned cases against verdicts, and the report."""

import itertools
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from tiebreak.cases.suite import FUZZ, Group
from tiebreak.report import prepare_folder, write_report
from tiebreak.runner.crashes import Crashes
from tiebreak.runner.explainers import explain_apart
from tiebreak.runner.journal import Journal
from tiebreak.runner.run import Run
from tiebreak.runner.settings import Settings
from tiebreak.verdicts import Verdict

_SECONDS_TO_LIST = 3.0  # After an interrupt, for naming the cases that never started.


class Controller:
    """A pytest plugin. `on_progress` is told how many groups are done, and of how many."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.on_progress: Callable[[int, int], None] = lambda done, total: None
        if settings.report is not None:
            prepare_folder(settings.report)
        self.exit_code: int | None = None  # Set once a run with groups has ended.
        self._waiting: dict[str, Group] = {}
        self._total = 0
        self._crashes = Crashes()
        self._trouble: list[str] = []

    @cached_property
    def run(self) -> Run:
        return Run(self.settings)

    @cached_property
    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="tiebreak-"))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["tiebreak"] = {**asdict(self.settings), "folder": str(self.folder)}

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._expect(ids)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not session.config.option.collectonly:
            self._expect(item.nodeid for item in session.items)

    def _expect(self, ids: Iterable[str]) -> None:
        names = [name for name in map(_item_name, ids) if not name.startswith("test")]
        if names and not self._total:
            self._waiting = {
                name: self.run.groups[name] for name in names if name in self.run.groups
            }
            self._total = len(self._waiting)
            self.on_progress(0, self._total)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._trouble.append(report.longreprtext)

    def pytest_internalerror(self, excrepr: object) -> None:
        self._trouble.append(str(excrepr))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        group = self._waiting.get(_item_name(report.nodeid))
        if group is None or report.when != "call":
            return
        progress = Journal(self.folder, group).read()
        if not progress.finished:
            self._trouble.append(report.longreprtext)
            return
        del self._waiting[group.name]
        for verdict in progress.verdicts:
            self.run.record(verdict)
        if any(verdict.status in ("pass", "warn", "fail") for verdict in progress.verdicts):
            self._crashes.survived(group.op.name)
        self.on_progress(self._total - len(self._waiting), self._total)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, sched: Any) -> None:
        group = self._waiting.get(_item_name(crashitem))
        if group is not None and self._crashes.settle(group, Journal(self.folder, group)):
            sched.mark_test_pending(crashitem)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self._total:
            code = self.finish(exitstatus)
            if exitstatus == pytest.ExitCode.OK:
                session.exitstatus = code

    def pytest_unconfigure(self) -> None:
        if "folder" in vars(self):
            shutil.rmtree(self.folder, ignore_errors=True)

    def finish(self, status: int, never_started: bool = False) -> int:
        """Conclude and write the report after pytest's exit status, and return the exit code."""
        run, report = self.run, self.run.report
        interrupted = status == pytest.ExitCode.INTERRUPTED and not self._trouble
        if never_started:
            self._waiting = dict(run.groups)
            self._trouble += [] if interrupted else [f"no worker started (pytest gave {status})"]
        complete = not self._waiting and not interrupted and not self._trouble
        self._close_books("the run was interrupted" if interrupted else "the run ended early")
        report.problems += self._trouble[:1]
        try:
            if not interrupted:
                report.findings = explain_apart(run, self.folder)
        except KeyboardInterrupt:
            interrupted = True
        run.conclude(complete)
        if self.settings.report is not None:
            write_report(report, self.settings.report)
        self.exit_code = report.exit_code
        if interrupted:
            self.exit_code = pytest.ExitCode.INTERRUPTED
        elif run.had_internal_error or self._trouble:
            self.exit_code = pytest.ExitCode.INTERNAL_ERROR
        return self.exit_code

    def _close_books(self, reason: str) -> None:
        """Record what unfinished groups got to, and their other cases as not run."""
        deadline, unlisted = time.monotonic() + _SECONDS_TO_LIST, 0
        for group in self._waiting.values():
            journal = Journal(self.folder, group)
            verdicts, why = journal.read().verdicts, journal.why_abandoned()
            for verdict in verdicts:
                self.run.record(verdict)
            if group.suite.name == FUZZ or (why is None and time.monotonic() > deadline):
                unlisted += 1
                continue
            named = (group.op.name, group.suite.name, "not-run")
            for case in itertools.islice(group.cases(), len(verdicts), None):
                self.run.record(Verdict(case.id, *named, message=why or reason))
        if unlisted:
            self.run.report.notes.append(
                f"Not run or listed: the rest of {unlisted} groups of cases."
            )


def _item_name(node_id: str) -> str:
    return node_id.rpartition("::")[2]
