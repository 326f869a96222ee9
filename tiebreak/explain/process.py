"""Explains in a process of its own, so that a crash while shrinking costs only the shrinking."""

import pickle
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tiebreak.explain.findings import explain, explain_ops
from tiebreak.runner.judge import Judge
from tiebreak.runner.run import Run
from tiebreak.verdicts import Finding, Verdict

SECONDS = 30.0
_GRACE = 20.0  # To start up, and to end the trial that runs when time is up.


def _judge(run: Run) -> Judge:
    return Judge(run.backend, run.contract, run.settings.strict, timeout=run.settings.timeout)


def explain_apart(run: Run, folder: Path) -> list[Finding]:
    """The run's findings. `folder` is the run's own, and private."""
    verdicts = run.report.failures + run.report.warnings
    died = [verdict for verdict in verdicts if verdict.status in ("crash", "timeout")]
    wrong = [verdict for verdict in verdicts if verdict.status in ("fail", "warn")]
    findings = _from_child(run, wrong, folder) if wrong else []
    explained = {finding.op for finding in findings}
    left = died + [verdict for verdict in wrong if verdict.op not in explained]
    findings += explain(_judge(run), left, seconds=0)  # With no time, it calls no kernel.
    return sorted(findings, key=lambda finding: finding.status == "warn")


def _from_child(run: Run, verdicts: list[Verdict], folder: Path) -> list[Finding]:
    task = folder / "explain.task"
    task.write_bytes(pickle.dumps((replace(run.settings, expect=None), verdicts)))
    with suppress(subprocess.TimeoutExpired):
        command = [sys.executable, "-m", __name__, str(task)]
        subprocess.run(command, capture_output=True, timeout=SECONDS + _GRACE, check=False)
    answers = sorted(folder.glob("*.findings"))
    return [finding for answer in answers for finding in pickle.loads(answer.read_bytes())]


def _answer(task: Path) -> None:
    settings, verdicts = pickle.loads(task.read_bytes())
    for number, findings in enumerate(explain_ops(_judge(Run(settings)), verdicts, SECONDS)):
        draft = task.with_suffix(".draft")
        draft.write_bytes(pickle.dumps(findings))
        draft.replace(task.with_name(f"{number:04}.findings"))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
