"""Runs every rule that applies to a call."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tiebreak import dtypes
from tiebreak.errors import Unsupported
from tiebreak.rules.calls import refusal_of
from tiebreak.rules.evidence import Evidence
from tiebreak.rules.memory import ALIAS
from tiebreak.rules.ordering import MOVES
from tiebreak.rules.rule import MUST, OFF, RULES, SHOULD, Rule, Stage, Violation

STREAM = "stream.current"
RULES[STREAM] = Rule(
    STREAM,
    "ignored the current stream",
    "Work is queued on the current stream, behind what is already there.",
    "PyTorch's CUDA semantics",
    None,
    Stage.VALUES,
)

# The order in which stages name a failure: damage to memory says more than the values it spoils.
_TELLING = (Stage.MEMORY, Stage.CALL, Stage.FORM, Stage.RESULTS, Stage.VALUES)


@dataclass(frozen=True)
class Breach:
    rule: Rule
    level: str
    violation: Violation


@dataclass(frozen=True)
class Judgement:
    """The breaches, the most telling first, and the rules that could not be judged."""

    breaches: tuple[Breach, ...]
    skipped: tuple[str, ...]
    error: float | None


@cache
def _rules(stage: Stage, family: str) -> tuple[Rule, ...]:
    return tuple(
        rule
        for rule in RULES.values()
        if rule.check and rule.stage is stage and (not rule.families or family in rule.families)
    )


def _breach(e: Evidence, rule: Rule, violation: Violation) -> list[Breach]:
    level = e.contract.level(rule, e.case.op.name)
    return (
        [] if level == OFF else [Breach(rule, SHOULD if violation.advisory else level, violation)]
    )


def _run(e: Evidence, stage: Stage) -> list[Breach]:
    breaches = []
    for rule in _rules(stage, e.case.op.family):
        if rule.check and (not rule.on_indices or "indices" in e.results):
            violation = rule.check(e)
            if violation is not None:
                breaches += _breach(e, rule, violation)
    return breaches


def _blame(e: Evidence, breaches: list[Breach]) -> list[Breach]:
    """Wrong values in a call that was made to expose one cause go under that cause's rule."""
    wrong = next((breach.violation for breach in breaches if breach.level == MUST), None)
    if wrong is None:
        return breaches
    if e.aliases:
        promised = e.aliases == ["input"] and e.case.op.name in ("sort", "msort")
        wrong = replace(wrong, test=f"raised is not None or {wrong.test}", advisory=not promised)
        return _breach(e, RULES[ALIAS], wrong)
    cause = {"side-stream": STREAM, "graph": "stream.graph"}.get(e.case.call)
    return _breach(e, RULES[cause], wrong) if cause else breaches


def _values(e: Evidence) -> list[Breach]:
    for name, kind in e.out_kinds.items():
        if kind == "wider":  # Owed no more accuracy than a result of the usual dtype.
            e.results[name] = e.results[name].astype(dtypes.BY_NAME[e.result_dtypes(name)[0]])
    moves = e.case.op.family in (*MOVES, "pairs") and not e.contract.averages(e.case)
    if 0 in e.case.result_shape or (moves and e.matches_oracle):
        return []
    breaches = _run(e, Stage.VALUES)
    e.values_are_wrong = any(breach.level == MUST for breach in breaches)
    return _blame(e, breaches)


def _skipped(e: Evidence) -> tuple[str, ...]:
    if "indices" in e.results or "indices" not in e.case.results:
        return ()
    rules = [rule.id for rule in _rules(Stage.VALUES, e.case.op.family) if rule.on_indices]
    return (*rules, "order.stable") if e.case.arg("stable") else tuple(rules)


@np.errstate(all="ignore")
def judge(e: Evidence) -> Judgement:
    """Raises Unsupported if the contract has nothing to say about the case."""
    refusal = refusal_of(e)
    if refusal is not None and e.is_off(refusal):
        raise Unsupported(f"the {e.contract.name} contract leaves {refusal} open")
    breaches = _run(e, Stage.CALL)
    skipped: tuple[str, ...] = ()
    if e.seen.error is None and refusal is None and not breaches:
        breaches = _run(e, Stage.FORM)
        if not breaches:
            breaches = _values(e) + _run(e, Stage.RESULTS)
            skipped = _skipped(e)
    if e.refusal is None or e.seen.error is not None:  # Else no one knows where out ends.
        breaches += _run(e, Stage.MEMORY)
    breaches.sort(key=lambda breach: (breach.level != MUST, _TELLING.index(breach.rule.stage)))
    return Judgement(tuple(breaches), skipped, e.error)
