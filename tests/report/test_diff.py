import pytest
from report.samples import command, report_of, saved, sort_case

from tiebreak.cli import diff


@pytest.fixture
def compare(tmp_path):
    return lambda old, new: command(diff, saved(old, tmp_path / "a"), saved(new, tmp_path / "b"))


def with_case(outcome):
    """A report with a case that always passes and, unless `outcome` is empty, one that varies."""
    return report_of(sort_case(1), *([sort_case(2, *outcome.split())] if outcome else []))


@pytest.mark.parametrize(
    ("old", "new", "heading", "code"),
    [
        ("pass", "pass", "No regressions; 2 cases judged in both", 0),
        ("pass", "fail values", "Broke: 1 case\n  sort [values] 1, such as sort:int32:2:", 1),
        ("warn accuracy", "timeout", "Broke", 1),
        ("pass", "known values", "Broke", 1),
        ("fail values", "crash crash", "Broke", 1),
        ("", "fail values", "was not judged before", 1),
        ("pass", "unsupported", "No longer supported", 1),
        ("pass", "warn accuracy", "Warns now", 0),
        ("fail values", "pass", "Fixed: 1 case\n  sort [values]", 0),
        ("known values", "pass", "Fixed", 0),
        ("fail values", "known values", "Still fails", 0),
        ("fail values", "not-run", "No longer judged", 0),
        ("fail values", "unsupported", "No longer judged", 0),
        ("fail values", "", "No longer judged", 0),
    ],
)
def test_each_change_has_its_heading(old, new, heading, code, compare, capsys):
    assert compare(with_case(old), with_case(new)) == code
    text = capsys.readouterr().out
    assert heading in text
    assert ("Fixed" in text) == heading.startswith("Fixed")


def test_a_rule_that_is_no_longer_judged_is_not_fixed(compare, capsys):
    compare(with_case("fail indices"), report_of(sort_case(1), sort_case(2, skipped=("indices",))))
    assert "No longer judged" in capsys.readouterr().out


def test_a_comparison_that_shows_nothing_is_no_success(compare):
    assert compare(with_case("pass"), report_of(sort_case(1), complete=False)) == 2
    assert compare(with_case("pass"), report_of(sort_case(3))) == 5
