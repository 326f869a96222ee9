"""Sorts failing cases by cause, and writes each cause up as a finding."""

import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from tiebreak.cases import own
from tiebreak.cases.case import BURSTS, Case, spell
from tiebreak.cases.query import Query, Term
from tiebreak.errors import NotRun, Unsupported
from tiebreak.explain.causes import Cause, Factors
from tiebreak.explain.needs import Need, Witnesses, needs_of
from tiebreak.explain.script import Around, Scene, can_show, script_for
from tiebreak.explain.shrink import Shrinker
from tiebreak.explain.symptom import OutOfTime, Symptom
from tiebreak.judging.judge import Judge
from tiebreak.prose import counted
from tiebreak.rules import RULES, BrokenRule
from tiebreak.rules.calls import RETURNS
from tiebreak.rules.phrases import show
from tiebreak.rules.rule import Violation
from tiebreak.rules.safety import NEVER_SHRUNK
from tiebreak.verdicts import Finding, Verdict

_CAUSES_AN_OP = 12
_MOST_EARLIER_IN_A_SCRIPT = 3
_MOST_ELEMENTS_TO_BUILD = 1 << 20


def explain(judge: Judge, verdicts: Iterable[Verdict], seconds: float) -> list[Finding]:
    """Findings for failing and warning verdicts, smallest first. No verdict changes."""
    return [finding for findings in explain_ops(judge, verdicts, seconds) for finding in findings]


def explain_ops(
    judge: Judge, verdicts: Iterable[Verdict], seconds: float
) -> Iterator[list[Finding]]:
    """The same, an op at a time. Each may take up to three times its share of the time left."""
    end = time.monotonic() + seconds
    by_op: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        by_op.setdefault(verdict.op, []).append(verdict)
    for done, of_op in enumerate(by_op.values()):
        share = (end - time.monotonic()) * min(3 / (len(by_op) - done + 2), 1)
        yield [_write_up(judge, cause) for cause in _causes(judge, of_op, time.monotonic() + share)]


def _causes(judge: Judge, verdicts: list[Verdict], deadline: float) -> list[Cause]:
    shrunk: list[Cause] = []
    unshrunk: dict[tuple[str, str], Cause] = {}
    for verdict in verdicts:
        case = Case.parse(verdict.case_id)
        factors = case.factors()
        home = _explaining(shrunk, verdict, factors)
        shrinkable = verdict.status in ("fail", "warn") and verdict.rule not in NEVER_SHRUNK
        if home is None and shrinkable and len(shrunk) < _CAUSES_AN_OP:
            home = _investigate(judge, case, verdict, shrunk, deadline)
        if home is None:
            home = unshrunk.setdefault((verdict.status, verdict.rule), Cause(case, verdict.status))
        home.admit(verdict, factors)
    for chancy in (cause for cause in shrunk if not cause.steady):
        first = chancy.members[0][0]
        if strays := unshrunk.pop((first.status, first.rule), None):  # They did not recur.
            chancy.members += strays.members
    return shrunk + list(unshrunk.values())


def _explaining(causes: list[Cause], verdict: Verdict, factors: Factors) -> Cause | None:
    return next((cause for cause in causes if cause.explains(verdict, factors)), None)


def _investigate(
    judge: Judge, case: Case, verdict: Verdict, causes: list[Cause], deadline: float
) -> Cause | None:
    """The known cause that the case shrinks into, or a new one; None if it does not recur."""
    symptom = Symptom(judge, case, verdict.rule, verdict.status, deadline)
    shrinker = Shrinker(case, symptom)
    needs: list[Need] = []
    steady = True

    def known() -> Cause | None:
        return _explaining(causes, verdict, shrinker.case.factors())

    try:
        if not symptom.shows(case):
            return None
    except OutOfTime:
        return None
    with suppress(OutOfTime):
        shrinker.shrink_factors()
        general = shrinker.case
        if not known():
            shrinker.shrink_values()
        if not known():
            steady = symptom.is_steady(shrinker.case)
            # What a fault seems to need that strikes by chance is chance too.
            if steady:
                witnesses = Witnesses(symptom, case, general, shrinker.case)
                needs += needs_of(witnesses)
                if smaller := shrinker.restart_from(witnesses.smaller + witnesses.cases()):
                    needs = list(needs_of(Witnesses(symptom, case, smaller, shrinker.case)))
    broken_rule = symptom.broken_rule(shrinker.case)
    assert isinstance(
        broken_rule, BrokenRule
    )  # The shrinker keeps only cases that showed the symptom.
    new = Cause(shrinker.case, verdict.status, broken_rule, needs, steady)
    home = known() or next((cause for cause in causes if cause.absorb(new)), None)
    if home is None:
        causes.append(new)
    if steady and (home or new).case is new.case:
        (home or new).scene = Scene.plainest(judge, new.case, broken_rule)
    return home or new


def after_earlier_calls(
    judge: Judge, verdict: Verdict, earlier: Sequence[Case], selection: Sequence[str] | None
) -> Finding:
    """The finding for a case that fails in a new process once the `earlier` ones have run.

    With a `selection`, its command has those options in place of the cases.
    """
    case = Case.parse(verdict.case_id)
    cause = Cause(case, verdict.status, members=[(verdict, case.factors())])
    finding = _write_up(judge, cause)
    if not earlier:
        return finding
    after = earlier[0].id if len(earlier) == 1 else counted(len(earlier), "other case")
    scene = Scene.as_judged(judge, case, Violation(verdict.message, verdict.test))
    script = ""
    if scene and finding.script and len(earlier) <= _MOST_EARLIER_IN_A_SCRIPT:
        # An earlier call may be one that a kernel must refuse.
        tests = (RETURNS if one.objection or one.outs else "" for one in earlier)
        scenes = [
            Scene.as_judged(judge, c, Violation("", t)) for c, t in zip(earlier, tests, strict=True)
        ]
        script = script_for(
            judge,
            scene,
            finding.title,
            [replace(one, around=Around.ANYTHING) for one in scenes if one],
        )
    return replace(
        finding,
        needs=("an earlier call" if len(earlier) == 1 else "earlier calls",),
        message=f"{verdict.message} (after {after})",
        rerun=_rerun(judge, [*earlier, case], selection),
        script=script,
    )


def _rerun(judge: Judge, cases: Sequence[Case], selection: Sequence[str] | None = None) -> str:
    """Several cases run in their order, and in one process."""
    case = cases[-1]
    backend = judge.backend
    words = ["tiebreak", "run", "--backend", backend.spec or "YOUR_MODULE.py"]
    if backend.arrays.device != "cpu":
        words += ["--device", backend.arrays.device]
    if isinstance(backend.domain, dict) and case.op.name in backend.domain:
        words += ["--op", case.op.name, "--domain", backend.domain[case.op.name]]
    if judge.contract.name != backend.contract:
        words += ["--contract", judge.contract.name]
    parts = filter(None, (own.Part.parse(one.values) for one in cases))
    for array in map(own.find, dict.fromkeys(part.digest for part in parts)):
        words += ["--input", (array and array.file) or "YOUR_DATA.npy"]
    words += judge.contract.options
    words += ["--strict"] * judge.strict + ["-n", "1"] * (len(cases) > 1)
    return shlex.join([*words, *(selection or (w for one in cases for w in ("--case", one.id)))])


def _observed_needs(cause: Cause) -> list[Need]:
    """Where flipping factors told nothing: the factors on which all its cases agree."""
    shared = dict(cause.members[0][1]) if len(cause.members) > 3 else {}
    for _, factors in cause.members:
        shared = {name: value for name, value in shared.items() if factors.get(name) == value}
    if cause.members[0][0].rule in NEVER_SHRUNK:  # Their suites vary neither of these.
        shared = {name: value for name, value in shared.items() if name not in ("values", "layout")}
    defaults = {"op": cause.case.op.name, "call": "plain"}
    defaults |= dict.fromkeys(("out", "out_indices", "any_out"), "none")
    return [
        Need(Term(name, "=", (spell(value),)), f"{name}={spell(value)} (in every case seen)")
        for name, value in shared.items()
        if value != {**defaults, **cause.case.op.defaults}.get(name) and name != "kind"
    ]


def _inputs_in_numbers(judge: Judge, case: Case) -> tuple[str, ...]:
    """Each array that the call reads, with the middle of a long one left out."""
    if case.size > _MOST_ELEMENTS_TO_BUILD:
        return ()
    try:
        arrays = judge.inputs(case).arrays
    except (Unsupported, NotRun):
        return ()
    in_numbers = partial(
        np.array2string, threshold=64, edgeitems=4, separator=", ", formatter={"all": show}
    )
    return tuple(
        f"{name} = {in_numbers(stored.array, prefix=f'{name} = ')}"
        for name, stored in arrays.items()
    )


def _write_up(judge: Judge, cause: Cause) -> Finding:
    case, verdicts = cause.case, [verdict for verdict, _ in cause.members]
    first = verdicts[0]
    rule = cause.broken_rule.rule if cause.broken_rule else RULES[first.rule]
    violation = (
        cause.broken_rule.violation if cause.broken_rule else Violation(first.message, first.test)
    )
    needs = cause.needs if cause.broken_rule and cause.steady else _observed_needs(cause)
    # Each term stands where its text does, and the texts that have no term come last.
    needs = sorted((need for need in needs if need.text), key=lambda need: need.term is None)
    terms = (Term("op", "=", (case.op.name,)), *(need.term for need in needs if need.term))
    title = f"{case.op.name} {rule.deed}"
    rules = tuple(dict.fromkeys(rule for verdict in verdicts for rule in verdict.rules))
    scene = cause.scene or Scene.as_judged(judge, case, violation)
    if scene and not (cause.broken_rule and cause.steady and case.call not in BURSTS):
        scene = replace(scene, by_chance=True)
    scriptable = scene and can_show(judge, scene, rule.id)
    errors = [verdict.error for verdict in verdicts if verdict.error is not None]
    return Finding(
        op=case.op.name,
        status=first.status,
        rule=rule.id,
        promise=rule.promise,
        source=judge.contract.source(rule),
        title=title,
        needs=tuple(need.text for need in needs),
        query=str(Query(terms)),
        rules=rules,
        cases=len(verdicts),
        suites=tuple(dict.fromkeys(verdict.suite for verdict in verdicts)),
        case_id=case.id,
        shrunk=cause.broken_rule is not None,
        message=violation.message + ("" if cause.steady else " (only on some calls)"),
        rerun=_rerun(judge, [case]),
        script=script_for(judge, scene, title) if scriptable and scene else "",
        excerpt=violation.excerpt,
        buffer=violation.buffer,
        error=max(errors, default=None),
        inputs=_inputs_in_numbers(judge, case),
        steady=cause.steady,
    )
