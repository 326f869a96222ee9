"""Explains in processes of its own, so that a crash while shrinking costs only one trial."""

import faulthandler
import math
import pickle
import subprocess
import sys
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from subprocess import DEVNULL

from tiebreak.cases.case import Case
from tiebreak.errors import NotRun
from tiebreak.explain.findings import explain, explain_ops
from tiebreak.runner.run import Run
from tiebreak.runner.settings import Settings
from tiebreak.verdicts import Finding, Verdict

_LEAST_SECONDS = 30.0
_SHARE_OF_THE_RUN = 0.25  # A backend that was slow to judge is slow to shrink.
_SECONDS_A_TRIAL = 10.0
_GRACE = 30.0  # To start up, and to end the trial that runs when time is up.


def explain_apart(run: Run, folder: Path) -> list[Finding]:
    """The run's findings, from as many processes as it had workers. `folder` is private."""
    verdicts = run.report.failures + run.report.warnings
    shrinkable = [verdict for verdict in verdicts if verdict.status in ("fail", "warn")]
    ops = list(dict.fromkeys(verdict.op for verdict in shrinkable))
    workers = min(run.settings.workers, len(ops))
    end = time.monotonic() + max(_LEAST_SECONDS, run.seconds * _SHARE_OF_THE_RUN)
    explainers = [_Explainer(run.settings, folder / f"explainer-{n}", end) for n in range(workers)]
    shares = [[v for v in shrinkable if v.op in ops[n::workers]] for n in range(workers)]
    with ThreadPoolExecutor(max(workers, 1)) as pool:
        try:
            findings = [*chain.from_iterable(pool.map(_Explainer.explain, explainers, shares))]
        finally:
            for explainer in explainers:
                explainer.stop()
    explained = {finding.op for finding in findings}
    left = [v for v in verdicts if v.op not in explained or v.status in ("crash", "timeout")]
    findings += explain(run.judge(), left, seconds=0)  # With no time, it calls no kernel.
    order = {op: at for at, op in enumerate(dict.fromkeys(verdict.op for verdict in verdicts))}
    return sorted(findings, key=lambda finding: (finding.status == "warn", order[finding.op]))


class _Explainer:
    """One process at a time. After a death, the next one skips the trial that killed it."""

    def __init__(self, settings: Settings, folder: Path, end: float) -> None:
        self._settings, self._folder, self._end = replace(settings, expect=None), folder, end
        self._deadly: set[str] = set()
        folder.mkdir()

    def stop(self) -> None:
        self._end = -math.inf

    def explain(self, verdicts: list[Verdict]) -> list[Finding]:
        findings: list[Finding] = []
        trial = self._folder / "trial"
        while verdicts and time.monotonic() < self._end:
            findings += self._from_child(verdicts)
            explained = {finding.op for finding in findings}
            verdicts = [verdict for verdict in verdicts if verdict.op not in explained]
            if not trial.exists() or trial.read_text() in self._deadly:
                break
            self._deadly.add(trial.read_text())
        return findings

    def _from_child(self, verdicts: list[Verdict]) -> list[Finding]:
        task, seconds = self._folder / "task", self._end - time.monotonic()
        task.write_bytes(pickle.dumps((self._settings, verdicts, self._deadly, seconds)))
        command = [sys.executable, "-m", __name__, str(task)]
        with subprocess.Popen(command, stdout=DEVNULL, stderr=DEVNULL) as child:
            while child.poll() is None and time.monotonic() < self._end + _GRACE:
                time.sleep(0.05)
            child.kill()
        findings = []
        for answer in sorted(self._folder.glob("*.findings")):
            findings += pickle.loads(answer.read_bytes())
            answer.unlink()
        return findings


@contextmanager
def _watch(trial: Path, deadly: Collection[str], case: Case) -> Iterator[None]:
    """Leaves the case's id for the parent, in case this process dies on it."""
    if case.id in deadly:
        raise NotRun("it killed an earlier process")
    trial.write_text(case.id)
    faulthandler.dump_traceback_later(_SECONDS_A_TRIAL, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _answer(task: Path) -> None:
    settings, verdicts, deadly, seconds = pickle.loads(task.read_bytes())
    judge = Run(settings).judge(partial(_watch, task.with_name("trial"), deadly))
    for number, findings in enumerate(explain_ops(judge, verdicts, seconds)):
        if judge.lost_device:
            return
        draft = task.with_suffix(".draft")
        draft.write_bytes(pickle.dumps(findings))
        draft.replace(task.with_name(f"{number:04}.findings"))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
