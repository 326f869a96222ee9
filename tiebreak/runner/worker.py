"""The pytest side that runs cases: each group is one item, and each case is journalled."""

import gc
import itertools
import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from tiebreak.cases.suite import FUZZ, Group, Suite
from tiebreak.judging.judge import Judge
from tiebreak.runner.journal import Journal
from tiebreak.runner.run import Run
from tiebreak.runner.watchdog import Watchdog
from tiebreak.verdicts import FAILING, JUDGED, Verdict

_LISTED = 5


class Worker:
    """A pytest plugin. A `disposable` process is replaced by the controller if it dies."""

    def __init__(self, run: Callable[[], Run], folder: Path, disposable: bool) -> None:
        self._run, self._folder, self._disposable = run, folder, disposable

    @cached_property
    def _watchdog(self) -> Watchdog:
        return Watchdog(self._run().settings.timeout)

    @cached_property
    def _judge(self) -> Judge:
        judge = self._run().judge(self._watchdog.watch)
        if self._disposable:
            gc.freeze()  # Or every full collection walks all that the backend imported.
        return judge

    def pytest_pycollect_makeitem(self, collector: pytest.Collector, obj: object) -> Any:
        if not isinstance(obj, Suite):
            return None
        groups = [g for g in self._run().groups.values() if g.suite.name == obj.name]
        return [GroupItem.from_parent(collector, name=g.name, group=g, worker=self) for g in groups]

    def run(self, group: Group) -> list[Verdict]:
        """Judge the cases of the group that no earlier worker got to, and return all verdicts."""
        journal = Journal(self._folder, group)
        verdicts = journal.read().verdicts
        with ExitStack() as stack:
            stack.callback(journal.close)
            if self._disposable:
                stack.enter_context(self._watchdog.on_duty(journal.trace))
            abandoned = journal.why_abandoned()
            for case in itertools.islice(group.cases(), len(verdicts), None):
                journal.start(case.id)
                verdicts.append(
                    Verdict(case.id, case.op.name, group.suite.name, "not-run", message=abandoned)
                    if abandoned
                    else self._judge.verdict(case, group.suite)
                )
                journal.record(verdicts[-1])
                if group.suite.name == FUZZ:
                    self._watchdog.rest()  # Drawing the next cases can take long.
                if self._judge.lost_device and self._disposable:
                    os._exit(1)  # Only a new process gets the device back.
            journal.finish()
        return [self._run().known.apply(verdict) for verdict in verdicts]


class GroupItem(pytest.Item):
    def __init__(self, *, group: Group, worker: Worker, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._group, self._worker = group, worker

    def runtest(self) -> None:
        verdicts = self._worker.run(self._group)
        failures = [verdict for verdict in verdicts if verdict.status in FAILING]
        if failures:
            lines = [f"{v.case_id}\n    {v.rule}: {v.message}" for v in failures[:_LISTED]]
            head = f"{len(failures)} of {len(verdicts)} cases failed, among them:"
            pytest.fail("\n".join([head, *lines]), pytrace=False)
        if not any(verdict.status in JUDGED for verdict in verdicts):
            pytest.skip(verdicts[0].message if verdicts else "no case of the suite applies")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
