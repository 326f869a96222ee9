"""Explains in a process of its own, so that a crash while shrinking costs only one trial."""

import faulthandler
import pickle
import subprocess
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from tiebreak.cases.case import Case
from tiebreak.errors import NotRun
from tiebreak.explain.findings import explain, explain_ops
from tiebreak.runner.judge import Judge
from tiebreak.runner.run import Run
from tiebreak.verdicts import Finding, Verdict

SECONDS = 30.0
_SECONDS_A_TRIAL = 10.0
_GRACE = 30.0  # To start up, and to end the trial that runs when time is up.


def explain_apart(run: Run, folder: Path) -> list[Finding]:
    """The run's findings. `folder` is the run's own, and private."""
    verdicts = run.report.failures + run.report.warnings
    left = [verdict for verdict in verdicts if verdict.status in ("fail", "warn")]
    findings: list[Finding] = []
    deadly: set[str] = set()
    end, trial = time.monotonic() + SECONDS, folder / "trial"
    while left and time.monotonic() < end:
        findings += _from_child(run, left, deadly, end - time.monotonic(), folder)
        explained = {finding.op for finding in findings}
        left = [verdict for verdict in left if verdict.op not in explained]
        if not trial.exists() or trial.read_text() in deadly:
            break
        deadly.add(trial.read_text())
    left += [verdict for verdict in verdicts if verdict.status in ("crash", "timeout")]
    judge = Judge(run.backend, run.contract, run.settings.strict)
    findings += explain(judge, left, seconds=0)  # With no time, it calls no kernel.
    return sorted(findings, key=lambda finding: finding.status == "warn")


def _from_child(
    run: Run, verdicts: list[Verdict], deadly: set[str], seconds: float, folder: Path
) -> list[Finding]:
    task = folder / "explain.task"
    task.write_bytes(pickle.dumps((replace(run.settings, expect=None), verdicts, deadly, seconds)))
    with suppress(subprocess.TimeoutExpired):
        command = [sys.executable, "-m", __name__, str(task)]
        subprocess.run(command, capture_output=True, timeout=seconds + _GRACE, check=False)
    findings = []
    for answer in sorted(folder.glob("*.findings")):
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
    run, watch = Run(settings), partial(_watch, task.with_name("trial"), deadly)
    judge = Judge(run.backend, run.contract, settings.strict, watch, settings.timeout)
    for number, findings in enumerate(explain_ops(judge, verdicts, seconds)):
        if judge.lost_device:
            return
        draft = task.with_suffix(".draft")
        draft.write_bytes(pickle.dumps(findings))
        draft.replace(task.with_name(f"{number:04}.findings"))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
