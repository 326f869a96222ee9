"""Runs the cases of `tiebreak.check`, but only as far as the first that catches a mutant."""

import math
import os
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from mutants.call import Altered, Dormant
from mutants.preview import is_spared, preview_of
from tiebreak.backends.load import function_backend
from tiebreak.cases.case import Case
from tiebreak.judging.groups import verdicts_of
from tiebreak.judging.judge import Judge
from tiebreak.runner.run import Run
from tiebreak.runner.settings import Settings
from tiebreak.verdicts import Verdict

# The seeds of the plan that the tests hunt at. `tox -e seeds` sets ten.
SEEDS = range(int(os.environ.get("TIEBREAK_SEEDS", "2")))

# Large cases are most of a legal kernel's time, so it gets a sample. `tox -e seeds` gives it all.
_ONE_LARGE_CASE_IN = 1 if os.environ.get("TIEBREAK_LEGAL") == "all" else 4
_LARGE_ELEMENTS = 2**15

# A case on which the fault lies dormant cannot catch it, and is abandoned before the oracle runs.
# The judge's probes for support are no larger than this, and must be answered.
_PROBE_ELEMENTS = 16

# Every suite gets its turn. These only say which go first, which saves time.
_CHEAP_FIRST = ("errors", "edges", "ties", "values", "layouts", "regressions", "sizes", "serving")
_CHEAP_FIRST += ("batches",)
_SUITE_OF_RULES = {
    "error": "errors",
    "gradient": "gradients",
    "out": "out",
    "repeat": "determinism",
}
_SUITE_OF_KIND = {
    "aliasing": "determinism",
    "digits": "values",
    "masks": "values",
    "index_width": "sizes",
    "nans": "values",
    "ranks": "layouts",
}


@dataclass
class Hunt:
    """`control` is the right kernel's verdict on the case that made the catch.

    `others` counts the rules broken by the cases before it.
    """

    kernel: Callable
    catch: Verdict | None = None
    control: Verdict | None = None
    cases: int = 0
    others: Counter = field(default_factory=Counter)


def _likeliest_first(groups, specimen):
    kind = specimen.module.rpartition(".")[2]
    suite = _SUITE_OF_RULES.get((specimen.rule or "").partition(".")[0])
    order = [suite, _SUITE_OF_KIND.get(kind, kind), *_CHEAP_FIRST]

    def place(suite):
        return suite.follows_paths, [*order, suite.name].index(suite.name)

    return sorted(groups, key=lambda group: place(group.suite))


def _previews(group):
    return ((case, preview_of(case)) for case in group.cases())


# Tests run op by op, so that those of one op share its plans.
@lru_cache(maxsize=64)
def _shared_previews(group):
    return list(_previews(group))


def _run(specimen, kernel, seed, domain=None):
    settings = Settings(
        op=(specimen.op,), tier=specimen.tier, contract=specimen.contract, seed=seed, domain=domain
    )
    return Run(settings, function_backend(kernel, specimen.op, specimen.arrays, None))


def _is_in_the_sample(specimen, case):
    """A wrong kernel gets every case. The legal kernels of one op each get their own sample."""
    if specimen.rule or case.size <= _LARGE_ELEMENTS:
        return True
    return zlib.crc32(f"{specimen.name} {case.id}".encode()) % _ONE_LARGE_CASE_IN == 0


def _verdicts(specimen, kernel, run):
    """The verdicts on the cases that the kernel alters. On the others it is the right kernel."""
    if not specimen.plain and not run.settings.domain:  # A domain may make the probes larger.
        kernel.patience = _PROBE_ELEMENTS
    judge = Judge(run.backend, run.contract, strict=False)
    for group in _likeliest_first(run.groups.values(), specimen):
        if group.suite.follows_paths:
            yield from _along_its_paths(specimen, kernel, judge, group) if specimen.rule else ()
            continue
        is_shared = not run.settings.domain  # A plan for one domain serves one hunt only.
        for case, preview in _shared_previews(group) if is_shared else _previews(group):
            if _is_in_the_sample(specimen, case) and not is_spared(kernel, preview):
                with suppress(Dormant):
                    yield case, group.suite, judge.verdict(case, group.suite)


def _along_its_paths(specimen, kernel, judge, group):
    """Discovery must see every call through, so none is abandoned."""
    if not specimen.plain:
        kernel.patience = math.inf
    for verdict in verdicts_of(judge, group):
        yield Case.parse(verdict.case_id), group.suite, verdict


def _control(specimen, case, suite, contract):
    op, right = specimen.op, specimen.right
    backend = function_backend(
        right or Altered(op), op, specimen.arrays if right else "torch", None
    )
    return Judge(backend, contract, strict=False).verdict(case, suite)


def hunt(specimen, seed=0, domain=None):
    found = Hunt(specimen.kernel(seed))
    run, status = _run(specimen, found.kernel, seed, domain), "warn" if specimen.warns else "fail"
    for case, suite, verdict in _verdicts(specimen, found.kernel, run):
        found.cases += 1
        if verdict.status == status and specimen.rule in verdict.rules:
            found.catch = verdict
            found.control = _control(specimen, case, suite, run.contract)
            break
        found.others.update(f"{rule} ({verdict.status})" for rule in verdict.rules)
    return found


def report_on(specimen, kernel, seed=0):
    """The report on the cases that a legal kernel alters."""
    run = _run(specimen, kernel, seed)
    for _, _, verdict in _verdicts(specimen, kernel, run):
        run.record(verdict)
    run.report.complete = True
    return run.report
