"""Judges the variants of row_sum.c and row_sum.cu on chosen kinds of call."""

from collections import Counter
from pathlib import Path

from tiebreak.runner.run import Run
from tiebreak.runner.settings import Settings

HERE = Path(__file__).parent
CALLS = ("guard-pages", "red-zones", "many-times", "concurrent-threads", "concurrent-streams")
CALLS += ("busy-device",)


def verdicts(backend, calls=CALLS, suites=("memory", "concurrency"), **settings):
    """`backend` is a file or a Backend. The verdicts end with the device, if that is lost."""
    given = {"backend": str(backend)} if isinstance(backend, Path) else {}
    run = Run(Settings(suite=suites, **given, **settings), None if given else backend)
    judge = run.judge()
    for group in run.groups.values():
        for case in group.cases():  # Without verdicts on its search, a suite knows of no path.
            if case.call in calls and not judge.lost_device:
                yield judge.verdict(case, group.suite)


def first_catch(found, rule):
    others = Counter()
    for verdict in found:
        if rule in verdict.rules:
            return verdict
        others[verdict.status, verdict.rule or verdict.message] += 1
    raise AssertionError(f"no case broke {rule}: {dict(others)}")


def assert_all_pass(found, calls, statuses=("pass",)):
    found = [verdict for verdict in found if verdict.status != "unsupported"]
    others = [(v.status, v.case_id, v.message) for v in found if v.status not in statuses]
    assert not others, others
    for call in calls:
        assert any(f"call={call}" in verdict.case_id for verdict in found), call


def line_of(file, mark):
    """Where a source has the comment `mark`, as a sanitizer's finding names the place."""
    lines = file.read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, start=1) if line.endswith(f"// {mark}"))
    return f"{file.name}:{number}:"
