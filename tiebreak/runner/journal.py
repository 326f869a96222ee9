"""A group's progress on disk: how verdicts leave a worker, and what outlives its crash.

Each line is a JSON value: a case's id when it starts, a list for its verdict, and null at the end.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from tiebreak.cases.suite import Group
from tiebreak.verdicts import Verdict


@dataclass
class Progress:
    verdicts: list[Verdict] = field(default_factory=list)
    open_case: str | None = None
    finished: bool = False


class Journal:
    def __init__(self, folder: Path, group: Group) -> None:
        self._group = group
        self._path = folder / f"{group.suite.name}.{group.op.name}.jsonl"
        self.trace = self._path.with_suffix(".trace")  # Where a dying worker dumps its stack.
        self._abandoned = folder / f"{group.op.name}.abandoned"
        self._file: IO[bytes] | None = None

    def start(self, case_id: str) -> None:
        self._write(case_id)

    def record(self, v: Verdict) -> None:
        self._write([v.case_id, v.status, v.rules, v.message, v.skipped, v.error, v.test])

    def finish(self) -> None:
        self._write(None)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def _write(self, entry: object) -> None:
        if self._file is None:
            self._file = self._path.open("ab", buffering=0)
        self._file.write(b"\n" + json.dumps(entry).encode())  # The newline ends any torn line.

    def read(self) -> Progress:
        progress, named = Progress(), (self._group.op.name, self._group.suite.name)
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            try:
                entry = json.loads(line)
            except ValueError:
                continue
            progress.finished = entry is None
            progress.open_case = entry if isinstance(entry, str) else None
            if isinstance(entry, list):
                case_id, status, rules, message, skipped, *rest = entry
                verdict = Verdict(case_id, *named, status, (*rules,), message, (*skipped,), *rest)
                progress.verdicts.append(verdict)
        return progress

    def abandon_op(self, reason: str) -> None:
        """Tell every worker to run no more of this op's cases."""
        draft = self._abandoned.with_suffix(".draft")
        draft.write_text(reason)
        draft.replace(self._abandoned)

    def why_abandoned(self) -> str | None:
        return self._abandoned.read_text() if self._abandoned.exists() else None
