"""The oracle is spared only those rows of a batch that repeat earlier ones, results and all."""

import numpy as np
import pytest

import refimpl
from tiebreak.backends.load import function_backend
from tiebreak.cases.batch import PERIOD
from tiebreak.cases.case import Case
from tiebreak.cases.signature import recipe_rows
from tiebreak.cases.suite import all_suites
from tiebreak.judging.judge import Judge
from tiebreak.rules.contracts import find_contract

ROWS = 4 * PERIOD + 2


def verdict(kernel, shape, dim, keepdim=False):
    judge = Judge(function_backend(kernel, "sum", "numpy", None), find_contract("torch"), False)
    case = Case.parse(f"sum:float32:{shape}:dim={dim}:values=medley.batch")
    case = case.with_args(keepdim=keepdim)
    return judge.verdict(case, all_suites()["batches"])


@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize(("shape", "dim"), [(f"{ROWS}x300", 1), (f"300x{ROWS}", 0)])
@pytest.mark.parametrize(
    "wrong", [[], [3], [ROWS - 2], slice(3, None, PERIOD)], ids=["none", "early", "late", "each"]
)
def test_a_wrong_row_fails_wherever_it_is(wrong, shape, dim, keepdim):
    def total(x, **keywords):
        sums = np.array(refimpl.sum(x, **keywords))
        if sums.size == ROWS:
            sums.reshape(-1)[wrong] += 1
        return sums

    assert verdict(total, shape, dim, keepdim).status == ("fail" if wrong else "pass")


def test_a_later_row_may_round_in_another_way():
    def total(x, **keywords):
        sums = np.array(refimpl.sum(x, **keywords))
        sums[PERIOD::PERIOD] = np.nextafter(sums[PERIOD::PERIOD], np.inf)
        return sums

    assert verdict(total, f"{ROWS}x300", 1).status == "pass"


def test_the_rows_still_repeat_after_the_changes_of_a_domain():
    case = Case.parse(f"sum:float32:{ROWS}x300:dim=1:values=medley.batch,data=no-nan+no-inf")
    rows = recipe_rows(case)
    assert np.isfinite(rows).all()
    assert (rows[PERIOD:] == rows[:-PERIOD]).all()
    assert len(np.unique(rows, axis=0)) == PERIOD
