"""The judge fails every wrong kernel under the rule that names its fault, and no other kernel."""

import pytest

torch = pytest.importorskip("torch")

import tiebreak  # noqa: E402
from mutants.call import Altered  # noqa: E402
from mutants.hunt import SEEDS, hunt, report_on  # noqa: E402
from mutants.registry import specimens  # noqa: E402
from tiebreak.ops import BUILT_IN  # noqa: E402
from tiebreak.rules import RULES  # noqa: E402

OPS = [op.name for op in BUILT_IN]
WRONG = [specimen for specimen in specimens() if specimen.rule]
LEGAL = [specimen for specimen in specimens() if not specimen.rule]

# These need an accelerator, or a process that may die.
OUT_OF_REACH = ("device.", "stream.", "call.no-crash", "call.no-hang")
# The mutants of these are compiled, in tests/native.
OUT_OF_REACH += ("memory.", "concurrent.", "sanitizer.")

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("specimen", WRONG, ids=lambda specimen: specimen.name)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_wrong_kernel_is_caught_by_its_rule(specimen, seed):
    found = hunt(specimen, seed)
    assert found.catch, (
        f"none of {found.cases} cases broke {specimen.rule}; "
        f"the fault struck {getattr(found.kernel, 'changes', 'some')} calls, "
        f"and the other rules broken were {dict(found.others)}"
    )
    alike = found.control.status == found.catch.status and specimen.rule in found.control.rules
    assert not alike, "the right kernel breaks that rule there too"


@pytest.mark.parametrize("specimen", LEGAL, ids=lambda specimen: specimen.name)
def test_an_unusual_kernel_passes(specimen):
    kernel = specimen.kernel()
    report = report_on(specimen, kernel)
    assert report.ok and not report.problems, str(report)
    assert specimen.plain or kernel.changes, "no case took the unusual path"


@pytest.mark.parametrize("op", OPS)
def test_the_kernel_that_the_mutants_alter_passes(op):
    """In the suites that try what it adds to PyTorch's kernel. Of the others it runs the cases
    that catch a mutant, as their controls."""
    report = tiebreak.check(Altered(op), op, suites=["edges", "errors", "out", "gradients"])
    assert report.ok and not report.problems, str(report)


def test_every_op_has_a_mutant():
    assert {specimen.op for specimen in WRONG} == set(OPS)


def test_every_rule_has_a_mutant():
    reachable = {rule for rule in RULES if not rule.startswith(OUT_OF_REACH)}
    assert {specimen.rule for specimen in WRONG} == reachable
