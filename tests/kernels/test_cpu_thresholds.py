"""The lengths at which the CPU kernels switch paths without a mark that discovery could see.

The suites hold both sides of each power of two, so only the other thresholds are here.
"""

import pytest
from tiebreak.suites.levels import WIDTHS, once

from tiebreak.backends.load import load_backend
from tiebreak.cases.levels import VECTOR, columns, rows
from tiebreak.cases.op import find_op
from tiebreak.cases.plan import Scope
from tiebreak.cases.suite import Group, suite
from tiebreak.judging.judge import Judge
from tiebreak.rules.contracts import find_contract

BEFORE_THE_SIEVE = [383]
# A fold's last block takes up to seven elements more, as no block is shorter than eight.
FULLEST_BLOCKS = [2**power + 7 for power in range(7, 15)]

LAST_LENGTHS = dict.fromkeys(("topk", "kthvalue", "median", "nanmedian"), BEFORE_THE_SIEVE)
LAST_LENGTHS |= dict.fromkeys(("sum", "prod", "var", "argmax", "amin"), FULLEST_BLOCKS)


@suite()
def thresholds(plan):
    for last in LAST_LENGTHS[plan.op.name]:
        frames = (VECTOR, rows(5), columns(9)) if last < 8192 else (VECTOR,)
        levels = {"length": (last, last + 1), "dtype": WIDTHS, "frame": frames}
        yield from once(plan, *levels, values=plan.op.accept.revealing[:1], **levels)


@pytest.mark.parametrize("op", LAST_LENGTHS)
def test_both_sides_of_each_threshold_pass(op):
    judge = Judge(load_backend("kernels", "cpu"), find_contract("torch"), strict=False)
    cases = Group(thresholds, find_op(op), Scope()).cases()
    assert {judge.verdict(case, thresholds).status for case in cases} == {"pass"}
