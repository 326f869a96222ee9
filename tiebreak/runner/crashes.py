"""What a worker's death costs: one case, and the rest of an op that keeps on dying."""

import re
from collections import Counter

from tiebreak.cases.suite import Group
from tiebreak.rules.calls import CRASH, HANG
from tiebreak.runner.journal import Journal
from tiebreak.verdicts import Verdict

# Each death costs a new process, and a hang the whole timeout as well.
_DEATHS_AN_OP = 24
_HANG_WEIGHT = 3
_DEATHS_IN_A_ROW = 4


def _cause(journal: Journal) -> tuple[str, str, str]:
    """The status, rule and message, from what `faulthandler` wrote as the worker died."""
    trace = journal.trace.read_text(errors="replace") if journal.trace.exists() else ""
    if trace.startswith("Timeout"):
        return "timeout", HANG, "the call did not end within the timeout"
    fatal = re.search(r"Fatal Python error: (.*)", trace)
    return "crash", CRASH, f"the process died: {fatal[1] if fatal else 'it exited or was killed'}"


class Crashes:
    def __init__(self) -> None:
        self._weight: Counter[str] = Counter()
        self._deaths: Counter[str] = Counter()
        self._survivors: set[str] = set()  # The ops that have come through a case.
        self._hopeless = 0

    def survived(self, op: str) -> None:
        self._survivors.add(op)

    def settle(self, group: Group, journal: Journal) -> bool:
        """Give the dead worker's case its verdict. Returns whether to run the group again."""
        op, progress = group.op.name, journal.read()
        status, rule, message = _cause(journal)
        if progress.open_case is not None:
            journal.record(
                Verdict(progress.open_case, op, group.suite.name, status, (rule,), message)
            )
            journal.close()
        if any(verdict.status in ("pass", "warn", "fail") for verdict in progress.verdicts):
            self.survived(op)
        self._deaths[op] += 1
        self._weight[op] += _HANG_WEIGHT if status == "timeout" else 1
        if journal.why_abandoned():
            return progress.open_case is not None and self._deaths[op] < 4 * _DEATHS_AN_OP
        # Once an op has died every time and none has lived, the others get one try each.
        tries = 1 if self._hopeless and not self._survivors else _DEATHS_IN_A_ROW
        if op not in self._survivors and self._deaths[op] >= tries:
            self._hopeless += 1
            journal.abandon_op("the op crashed or hung on every case that was tried")
        elif self._weight[op] >= _DEATHS_AN_OP:
            journal.abandon_op("the op crashed or hung too often")
        return True
