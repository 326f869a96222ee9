"""A fault is still caught when its kernel declares a narrow domain that holds the trigger."""

import os

import pytest

pytest.importorskip("torch")

from mutants.hunt import hunt
from mutants.registry import specimens
from tiebreak.cases.case import Case

WRONG = [specimen for specimen in specimens() if specimen.rule and specimen.tier == "quick"]
WRONG = [specimen for specimen in WRONG if not specimen.module.startswith("fresh.")]
SAMPLE = WRONG if os.environ.get("TIEBREAK_DOMAINS") == "all" else WRONG[::16]

pytestmark = pytest.mark.filterwarnings("ignore")


def domain_around(case):
    """The domain of a kernel that was written for calls just like this one."""
    factors = case.factors()
    terms = [f"{name}={factors[name]}" for name in ("dtype", "rank", "axis", "layout", "length")]
    if case.has_second_input:
        terms.append(f"second_layout={factors['second_layout']}")
    if not case.signature.inputs_of(case):  # The data factors tell nothing of a second input.
        terms += [f"{name}=false" for name in ("nan", "inf", "ties") if not factors[name]]
    if "k" in case.args:
        terms.append(f"k<={case.args['k']}")
    return " ".join(terms)


@pytest.mark.parametrize("specimen", SAMPLE, ids=lambda specimen: specimen.name)
def test_a_wrong_kernel_is_caught_within_a_narrow_domain(specimen):
    case = Case.parse(hunt(specimen).catch.case_id)
    if case.objection or not case.shape or 0 in (*case.shape, *case.result_shape):
        pytest.skip("this fault needs an invalid call, or an empty or 0-d array")
    domain = domain_around(case)
    found = hunt(specimen, seed=1, domain=domain)
    if not found.catch and found.others["gradient.kept (warn)"]:
        # The fault fills this domain, and a kernel without any gradient may be for inference.
        assert specimen.rule == "gradient.kept"
        return
    assert found.catch, f"none of {found.cases} cases within {domain!r} broke {specimen.rule}"
    alike = found.control.status == found.catch.status and specimen.rule in found.control.rules
    assert not alike, "the right kernel breaks that rule there too"
