import subprocess
import sys
import tracemalloc

import pytest
from report.samples import MIXED, STRAY_WRITE, mixed_report, report_of, sort_case

from tiebreak.verdicts import STATUSES


@pytest.mark.parametrize(
    ("statuses", "complete", "code"),
    [
        (["pass", "warn", "known", "not-run"], True, 0),
        (["pass", "fail"], True, 1),
        (["pass", "crash"], True, 1),
        (["timeout"], False, 1),
        (["pass"], False, 2),
        (["unsupported", "not-run"], True, 5),
        ([], True, 5),
    ],
)
def test_exit_code(statuses, complete, code):
    report = report_of(*(sort_case(*pair) for pair in enumerate(statuses)), complete=complete)
    assert report.exit_code == code
    assert report.ok == (code == 0)


def test_a_problem_fails_a_run_whose_cases_pass():
    report = report_of(sort_case(1))
    report.problems.append("an entry is stale")
    assert report.exit_code == 1
    assert "an entry is stale" in repr(report)


def test_counts_name_every_status():
    assert report_of(sort_case(1)).counts == dict.fromkeys(STATUSES, 0) | {"pass": 1}


def test_failures_come_smallest_first():
    report = mixed_report()
    assert [v.message for v in report.failures] == ["SIGSEGV", "60 s", "small", "big"]
    report.add(sort_case("2x3", "fail", "values", message="late"))
    assert report.failures[0].message == "late"
    assert [v.message for v in report.warnings] == ["loose"]


def test_every_verdict_comes_back():
    verdicts = [*MIXED, *(sort_case(n, error=n % 8 / 8) for n in range(100, 20_000))]
    assert sorted(report_of(*verdicts).verdicts(), key=str) == sorted(verdicts, key=str)


def test_passes_take_a_few_bytes_each():
    report = report_of()
    tracemalloc.start()
    try:
        for length in range(50_000):
            report.add(sort_case(length))
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 20 * report.counts["pass"]


def test_text_explains_the_result():
    assert "sort wrote outside `out`. Needs: integer dtype, length" in str(mixed_report())
    assert STRAY_WRITE.rerun in repr(mixed_report())
    assert "no bool" in str(report_of(sort_case(1, "unsupported", message="no bool")))
    many = report_of(*(sort_case(n, "fail", "values", message="wrong") for n in range(100)))
    assert "sort:int32:0:values=random [values] wrong" in str(many)
    assert str(many).endswith("and 92 more")


def test_importing_reports_loads_no_presentation_library():
    code = "import sys, tiebreak.report, tiebreak.known; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jinja2", "rich", "tomlkit"} & set(modules)
