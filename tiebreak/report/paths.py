"""Words for the paths that a kernel was seen to take, and the cases on each."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from tiebreak.cases.case import Case
from tiebreak.prose import counted
from tiebreak.report.text import clip
from tiebreak.verdicts import Verdict

_MOST_LISTED = 100
_MOST_IN_BRIEF = 6
_NOTE = re.compile(r"(\S+) was seen to take (\d+) paths: ")
_NAMESPACES = re.compile(r"^void |(\w+|\(anonymous namespace\))::")


def path_notes(verdicts: Iterable[Verdict]) -> Iterator[str]:
    """A note for each op that took more than one path."""
    by_op: dict[str, dict[str, list[Case]]] = defaultdict(lambda: defaultdict(list))
    for verdict in verdicts:
        by_op[verdict.op][verdict.path].append(Case.parse(verdict.case_id))
    for op, paths in by_op.items():
        if len(paths) > 1:
            marks = {path: set(path.split("\n")) for path in paths}
            sharers = Counter(mark for of_path in marks.values() for mark in of_path)
            listed = [
                _describe(cases, {mark for mark in marks[path] if sharers[mark] == 1})
                for path, cases in paths.items()
            ]
            more = f"; and {len(listed) - _MOST_LISTED} more" * (len(listed) > _MOST_LISTED)
            shown = "; ".join(listed[:_MOST_LISTED])
            yield f"{op} was seen to take {len(paths)} paths: {shown}{more}."


def in_brief(notes: list[str]) -> list[str]:
    """The notes for a screen, where one line stands for those on paths if these are many."""
    counts = {found[1]: int(found[2]) for found in map(_NOTE.match, notes) if found}
    if sum(counts.values()) <= _MOST_IN_BRIEF:
        return notes
    ops = ", ".join(f"{op} {count}" for op, count in counts.items())
    others = [note for note in notes if not _NOTE.match(note)]
    return [*others, f"Code paths seen, which the page of `--report` lists: {ops}."]


def _describe(cases: list[Case], marks: set[str]) -> str:
    """`marks` are those that no other path has."""
    spans = [cases[0].dtype] * (len({case.dtype for case in cases}) == 1)
    spans += ["descending"] * all(case.arg("descending") for case in cases)
    spans += ["an outer dim"] * all(case.axis == "outer" for case in cases)
    for factor in ("length", "rows", "k"):
        if sizes := [case.factors()[factor] for case in cases if factor in case.factors()]:
            least, greatest = min(sizes), max(sizes)
            spans.append(f"{factor} {least}" + f" to {greatest}" * (greatest > least))
    mark = max(marks, key=lambda one: (len(one), one), default="")
    if "(" in mark:  # It is a GPU kernel, whose namespaces would fill all the room.
        mark = _NAMESPACES.sub("", mark)
    mark = mark and f", by {clip(mark, 60)}"
    return f"{', '.join(spans)} ({counted(len(cases), 'case')}{mark})"
