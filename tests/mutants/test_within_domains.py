"""A fault is still caught when its kernel declares a narrow domain that holds the trigger."""

import os

import pytest

pytest.importorskip("torch")

from mutants.hunt import hunt
from mutants.registry import specimens
from tiebreak.cases.case import Case

WRONG = [specimen for specimen in specimens() if specimen.rule and specimen.tier == "quick"]
WRONG = [specimen for specimen in WRONG if not specimen.module.startswith("fresh.")]
# These need an earlier call of another length or k, which no domain of one length and k holds.
OF_TWO_SHAPES = (
    "first_call_of_a_shape_has_the_last_scaler",
    "first_length_is_compiled_into_the_kernel",
    "taking_a_whole_row_leaves_a_stale_histogram",
)
WRONG = [specimen for specimen in WRONG if specimen.function.__name__ not in OF_TWO_SHAPES]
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
