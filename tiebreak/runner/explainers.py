"""Explains in child processes, so that a crash while shrinking costs only one trial."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain

from tiebreak.cases.case import Case
from tiebreak.errors import NotRun, UsageError
from tiebreak.explain.findings import explain
from tiebreak.explain.infer_domain import Refusals, advice
from tiebreak.explain.recheck import still_fails
from tiebreak.judging.judge import INTERNAL_ERROR
from tiebreak.judging.supervisor import Child, Died, announce, time_limit
from tiebreak.known.failures import Doubt
from tiebreak.runner.journal import DEADLY
from tiebreak.runner.replay import with_earlier_calls
from tiebreak.runner.run import Run
from tiebreak.runner.settings import Settings
from tiebreak.verdicts import Finding, Verdict

_LEAST_SECONDS = 30.0
_SHARE_OF_THE_RUN = 0.25  # A backend that was slow to judge is slow to shrink.
_SECONDS_A_TRIAL = 10.0


def explain_apart(run: Run) -> list[Finding]:
    """The run's findings, from as many processes as it had workers."""
    verdicts = run.report.failures + run.report.warnings
    by_op: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        if verdict.status not in DEADLY:
            by_op.setdefault(verdict.op, []).append(verdict)
    workers = run.settings.workers
    shares = [list(by_op.values())[number::workers] for number in range(min(workers, len(by_op)))]
    deadline = time.monotonic() + max(_LEAST_SECONDS, run.seconds * _SHARE_OF_THE_RUN)
    with ThreadPoolExecutor(workers) as pool:
        findings = [*chain(*pool.map(partial(_explain_share, run, deadline), shares))]
    explained = {finding.op for finding in findings}
    left = [v for v in verdicts if v.op not in explained or v.status in DEADLY]
    findings += explain(run.judge(), left, seconds=0)  # With no time, it calls no kernel.
    findings = with_earlier_calls(run, findings)
    order = {op: at for at, op in enumerate(dict.fromkeys(verdict.op for verdict in verdicts))}
    return sorted(findings, key=lambda finding: (finding.status == "warn", order[finding.op]))


def _explain_share(run: Run, deadline: float, ops: list[list[Verdict]]) -> list[Finding]:
    """Explain op after op. After a death, the next process skips the trial that caused it."""
    findings: list[Finding] = []
    deadly: set[str] = set()
    with closing(_new_explainer(run.settings)) as child, suppress(UsageError):
        while ops and time.monotonic() < deadline:
            child.start()
            # An op may take up to three times its even share of the time that is left.
            seconds = (deadline - time.monotonic()) * 3 / (len(ops) + 2)
            try:
                findings += child.remote.explain(ops[0], seconds, deadly)
            except Died as death:
                if death.case_id not in deadly:
                    deadly.add(death.case_id)
                    continue
            except RuntimeError as error:  # A fault of Tiebreak's own must not cost the verdicts.
                where = f"while explaining {ops[0][0].op}, whose findings are not shrunk"
                run.report.problems.append(f"{INTERNAL_ERROR} {where}, {error}")
            ops = ops[1:]
    return findings


def advise_domains_apart(run: Run) -> list[str]:
    """A note for each op that seems to need a domain. A death leaves it without a suggestion."""
    notes, refused = [], run.mostly_refused()
    with closing(_new_explainer(run.settings)) as child:
        for refusals in refused:
            try:
                notes.append(child.remote.advise(refusals, _LEAST_SECONDS / len(refused)))
            except (Died, UsageError):
                notes.append(advice(run.judge(), refusals, seconds=-1))
    return [note for note in notes if note]


def settle_doubts_apart(run: Run) -> None:
    """Give each known failure that looks stale a second trial. A death counts in its favour."""
    with closing(_new_explainer(run.settings)) as child:
        for doubt in run.known.doubts(run.report):
            try:
                run.known.settle(doubt, child.remote.still_fails(doubt))
            except (Died, UsageError):
                run.known.settle(doubt, True)


def _new_explainer(settings: Settings) -> "Child[_Explainer]":
    arguments = (replace(settings, expect=None),)
    return Child(f"{__name__}:_Explainer", arguments, settings.seconds_to_load)


class _Explainer:
    """The child's side."""

    def __init__(self, settings: Settings) -> None:
        self._run = Run(settings)  # It holds the user's own arrays.
        self._judge = self._run.judge(self._watch)
        self._deadly: set[str] = set()

    def explain(self, verdicts: list[Verdict], seconds: float, deadly: set[str]) -> list[Finding]:
        self._deadly = deadly
        with self._dying_with_the_device():
            return explain(self._judge, verdicts, seconds)

    def advise(self, refusals: Refusals, seconds: float) -> str:
        with self._dying_with_the_device():
            return advice(self._judge, refusals, seconds)

    def still_fails(self, doubt: Doubt) -> bool:
        with self._dying_with_the_device():
            return still_fails(self._judge, doubt)

    @contextmanager
    def _dying_with_the_device(self) -> Iterator[None]:
        yield
        if self._judge.lost_device:
            os._exit(1)  # The trial that was announced last is to blame, as after a crash.

    @contextmanager
    def _watch(self, case: Case) -> Iterator[None]:
        if case.id in self._deadly:
            raise NotRun("it killed an earlier process")
        announce(case.id)
        with time_limit(_SECONDS_A_TRIAL):
            yield
