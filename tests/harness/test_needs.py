"""A kernel that is wrong just where a trigger holds gets that trigger as its needs."""

import os
import random

import numpy as np
import pytest
from mutants.needs_score import score

import refimpl
from tiebreak.backends.fitting import fitted
from tiebreak.backends.load import function_backend
from tiebreak.cases.case import Case
from tiebreak.cases.op import find_op
from tiebreak.cases.query import Query
from tiebreak.cases.suite import all_suites
from tiebreak.explain.findings import explain
from tiebreak.explain.needs.fit import Fitter
from tiebreak.judging.judge import Judge
from tiebreak.rules.contracts import find_contract

DATA = {
    "": (lambda rows: True, "random"),
    "a NaN": (lambda rows: np.isnan(rows).any(), "everything"),
    "-inf": (lambda rows: (rows == -np.inf).any(), "masked"),
    "ties": (lambda rows: any(len(np.unique(row)) < len(row) for row in rows), "pairs"),
    "a negative zero": (lambda rows: np.signbit(rows[rows == 0]).any(), "signed-zeros"),
}


def finding_for(query, data, start, domain=None):
    """The kernel gives an impossible index where the query and the data's property hold."""
    trigger = Query.parse(query)

    def topk(x, k, dim=-1, largest=True, sorted=True):
        values, indices = refimpl.topk(x, k, dim, largest, sorted)
        case = Case(
            find_op("topk"), x.dtype.name, x.shape, {"k": k, "dim": dim, "largest": largest}
        )
        if x.size and trigger.matches(case.factors()):
            rows = np.moveaxis(np.atleast_1d(x), dim, -1).reshape(-1, case.length)
            if DATA[data][0](rows.astype(np.float64) if x.dtype == "bfloat16" else rows):
                indices = np.full_like(indices, -1)
        return values, indices

    backend = fitted(function_backend(topk, "topk", "numpy", None), domain)
    judge = Judge(backend, find_contract("torch"), strict=False)
    case = judge.domain(find_op("topk")).nearest(Case.parse(f"{start}:values={DATA[data][1]}"))
    verdict = judge.verdict(case, all_suites()["ties"])
    assert verdict.status == "fail"
    (finding,) = explain(judge, [verdict], seconds=300)
    return finding


def drawn_trigger(seed):
    """A query and a property of the data, and the id of a case that has them."""
    draw = random.Random(seed)
    low, k_low = draw.randrange(70, 400), draw.randrange(3, 30)
    modulus = draw.choice([2, 4, 8, 16, 32, 64])
    on_length = [
        [f"length>={low}"],
        [f"length>={low}", f"length<={low + draw.randrange(300, 900)}"],
        [f"length>={low}", f"length%{modulus}={draw.randrange(modulus)}"],
        [f"length>={low}", f"length%{2 * modulus}!=0"],
        [f"length>={low}", "length=pow2"],
    ]
    on_k = [[], [f"k>={k_low}"], [f"k<={k_low}"], [f"k>={k_low}", f"k<={k_low + 25}"], ["k%4!=0"]]
    on_rows = [[], [], [f"rows>={draw.randrange(2, 9)}"], [f"rows<={draw.randrange(2, 9)}"]]
    others = [[], [], ["largest=false"], ["dtype=float16|bfloat16"]]
    query = " ".join(
        term for terms in (on_length, on_k, on_rows, others) for term in draw.choice(terms)
    )
    data = draw.choice(["", *DATA])
    while True:
        shape = f"{draw.randrange(1, 12)}x{draw.randrange(low, 3 * low)}"
        start = f"topk:float16:{shape}:k={draw.randrange(1, 60)},largest=false"
        if Query.parse(query).matches(Case.parse(f"{start}:values=random").factors()):
            return query, data, start


@pytest.mark.parametrize("seed", range(int(os.environ.get("TIEBREAK_TRIGGERS", "2"))))
def test_a_drawn_trigger_is_named(seed):
    query, data, start = drawn_trigger(seed)
    finding = finding_for(query, data, start)
    floats = " kind=float" if data not in ("", "ties") else ""
    assert score(finding, f"{query}{floats}{'; ' * bool(data)}{data}") == ("right", []), finding


def test_within_a_domain_the_least_input_is_reached_and_its_terms_are_not_needs():
    domain = (
        "dtype=float32 rank=2 axis=last layout=contiguous length%64=0 length>=128 rows>=2 "
        "k>=4 k<=32 nan=false ties=false"
    )
    start = "topk:float32:7x1024:k=20"
    everywhere = finding_for("k>=1", "", start, domain)
    assert everywhere.needs == ()
    assert everywhere.case_id.startswith("topk:float32:2x128:k=4:")
    narrower = finding_for("k>=9 length>=700", "", start, domain)
    assert narrower.needs == ("k >= 9 (8 passes)", "length >= 704 (640 passes)")
    assert narrower.case_id.startswith("topk:float32:2x704:k=9:")


def test_data_that_a_domain_demands_is_no_need():
    finding = finding_for("length>=9", "a NaN", "topk:float32:40:k=2", "dtype=float32 nan=true")
    assert finding.needs == ("length >= 9 (8 passes)",)


def test_a_bound_is_found_from_a_start_far_above_it():
    fit = Fitter("length", lambda length: length >= 1537, (), 34_273, 1, 100_000).fit()
    assert (fit.least, fit.below, fit.sure) == (1537, 1536, True)


@pytest.mark.parametrize(
    ("longest", "bounds"), [(np.inf, []), (300, ["length <= 300 (301 passes)"])]
)
def test_an_upper_bound_is_where_the_fault_ends_and_not_where_rounding_hides_it(longest, bounds):
    def var(x, dim=None, **keywords):
        if x.dtype == "float32" and x.ndim and (x.size if dim is None else x.shape[dim]) <= longest:
            x = (x.view(np.int32) & ~0x1FFF).view(np.float32)
        return refimpl.var(x, dim, **keywords)

    backend = fitted(function_backend(var, "var", "numpy", None), "axis=last dtype=float32")
    judge = Judge(backend, find_contract("torch"), strict=False)
    verdict = judge.verdict(
        Case.parse("var:float32:3x40:dim=1:values=random"), all_suites()["values"]
    )
    (finding,) = explain(judge, [verdict], seconds=300)
    assert [need for need in finding.needs if need.startswith("length")] == bounds


def test_a_fault_of_empty_rows_alone_needs_a_length_of_zero():
    def total(x, **keywords):
        return refimpl.sum(x, **keywords) + (x.size == 0)

    judge = Judge(function_backend(total, "sum", "numpy", None), find_contract("torch"), False)
    case = Case.parse("sum:float32:3x0:dim=1:values=random")
    (finding,) = explain(judge, [judge.verdict(case, all_suites()["edges"])], seconds=300)
    assert "length = 0" in finding.needs
