"""Runs every rule that applies to a call."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tiebreak.dtypes import Array
from tiebreak.errors import Unsupported, describe
from tiebreak.rules.calls import refusal_of
from tiebreak.rules.checks import CHECKS
from tiebreak.rules.evidence import Evidence, identical
from tiebreak.rules.memory import ALIAS
from tiebreak.rules.periods import first_period
from tiebreak.rules.proofs import is_proven
from tiebreak.rules.rule import MUST, OFF, RULES, SHOULD, Rule, Stage, Violation
from tiebreak.rules.safety import BLAME_FOR_RETRY

STREAM = "stream.current"
RULES[STREAM] = Rule(
    STREAM,
    "ignored the current stream",
    "Work is queued on the current stream, behind what is already there.",
    "PyTorch's CUDA semantics",
    Stage.VALUES,
)

# The order in which stages name a failure: damage to memory says more than the values it spoils.
_STAGES_BY_PRIORITY = (Stage.MEMORY, Stage.CALL, Stage.FORM, Stage.RESULTS, Stage.VALUES)


@dataclass(frozen=True)
class BrokenRule:
    rule: Rule
    level: str
    violation: Violation


@dataclass(frozen=True)
class Judgement:
    """The broken rules, of which the first names the failure, and those that were skipped."""

    broken_rules: tuple[BrokenRule, ...]
    skipped: tuple[str, ...]
    error: float | None
    values_judged: bool = False
    by_library: bool = False

    @staticmethod
    def of(rule: str, message: str) -> "Judgement":
        """The judgement on a call that left nothing to read."""
        return Judgement((BrokenRule(RULES[rule], MUST, Violation(message)),), (), None)


def _rules(stage: Stage, evidence: Evidence) -> Iterable[Rule]:
    if stage is Stage.VALUES:
        return (RULES[id] for id in evidence.accept.rules)
    return _of_stage(stage, len(CHECKS))


@cache
def _of_stage(stage: Stage, registered: int) -> tuple[Rule, ...]:
    """`registered` is there to renew the cache when an op adds a rule."""
    return tuple(RULES[id] for id in CHECKS if RULES[id].stage is stage)


def _as_broken(evidence: Evidence, rule: Rule, violation: Violation) -> list[BrokenRule]:
    level = evidence.contract.level(rule, evidence.case.op.name)
    return (
        []
        if level == OFF
        else [BrokenRule(rule, SHOULD if violation.advisory else level, violation)]
    )


def _run(evidence: Evidence, stage: Stage) -> list[BrokenRule]:
    broken_rules = []
    has_indices = "indices" in evidence.results
    for rule in _rules(stage, evidence):
        if has_indices or not rule.on_indices:
            violation = CHECKS[rule.id](evidence)
            if violation is not None:
                broken_rules += _as_broken(evidence, rule, violation)
    return broken_rules


def _blame(evidence: Evidence, broken_rules: list[BrokenRule]) -> list[BrokenRule]:
    """Wrong values in a call that was made to expose one cause go under that cause's rule."""
    wrong = next(
        (broken_rule.violation for broken_rule in broken_rules if broken_rule.level == MUST), None
    )
    if wrong is None:
        return broken_rules
    if evidence.aliases:
        promised = evidence.aliases == ["input"] and evidence.case.signature.out_may_be_input
        wrong = replace(wrong, test=f"raised is not None or {wrong.test}", advisory=not promised)
        return _as_broken(evidence, RULES[ALIAS], wrong)
    cause = {"side-stream": STREAM, "graph": "stream.graph"}.get(evidence.case.call)
    return _as_broken(evidence, RULES[cause], wrong) if cause else broken_rules


def _values(evidence: Evidence) -> list[BrokenRule]:
    exact = evidence.accept.bound is None and evidence.contract.agrees_with_oracle(evidence.case)
    if 0 in evidence.case.result_shape:
        return []
    if (part := first_period(evidence)) is not None:
        broken_rules, evidence.error = _values(part), part.error
        if not part.values_are_wrong:  # Otherwise the message should speak of all the rows.
            return broken_rules
    if exact and (is_proven(evidence) or evidence.matches_oracle):
        return []
    broken_rules = _run(evidence, Stage.VALUES)
    evidence.values_are_wrong = any(broken_rule.level == MUST for broken_rule in broken_rules)
    return _blame(evidence, broken_rules)


def _skipped(evidence: Evidence) -> tuple[str, ...]:
    if "indices" in evidence.results or "indices" not in evidence.case.results:
        return ()
    on_indices = (rule.id for rule in _rules(Stage.VALUES, evidence) if rule.on_indices)
    rules = [rule for rule in on_indices if not evidence.is_off(rule)]
    return (*rules, "order.stable") if evidence.case.arg("stable") else tuple(rules)


def _results(evidence: Evidence) -> tuple[list[BrokenRule], bool]:
    """The broken rules of a call that returned, and whether its values could be judged.

    A fault of form does not stop the other rules, or listing it as known would hide their faults.
    """
    broken_rules = _run(evidence, Stage.FORM)
    if not evidence.put_in_form():
        if not broken_rules:
            raise Unsupported("its results cannot be read, and the rule on their form is off")
        return broken_rules, False
    broken_rules += _values(evidence)
    if evidence.results.keys() >= set(evidence.offered):
        broken_rules += _run(evidence, Stage.RESULTS)
    all_off = all(map(evidence.is_off, evidence.accept.rules))
    return broken_rules, 0 not in evidence.case.result_shape and not all_off


def _repeats(evidence: Evidence) -> list[BrokenRule]:
    """A repeat of the call that gave other results is judged as the first call was."""
    for results in evidence.seen.repeats:
        if _are_the_first_results(evidence, results):
            continue
        again = evidence.with_results(results)
        broken_rules = _run(again, Stage.FORM) + (_values(again) if again.put_in_form() else [])
        if wrong := [broken_rule for broken_rule in broken_rules if broken_rule.level == MUST]:
            message = f"on a repeat of the call, {wrong[0].violation.message}"
            return [replace(wrong[0], violation=Violation(message, "repeats_alike()"))]
    return []


def _retries(evidence: Evidence) -> list[BrokenRule]:
    """A call that was right and then wrong is blamed on what had changed in between."""
    for retry in evidence.seen.retries:
        if retry.error is not None:
            faults = [f"raised {describe(retry.error)}"]
        elif _are_the_first_results(evidence, retry.results):
            continue
        else:
            again = evidence.with_results(retry.results)
            found = _values(again) if again.put_in_form() else _run(again, Stage.FORM)
            faults = [broken.violation.message for broken in found if broken.level == MUST]
        if faults:
            rule, opening = BLAME_FOR_RETRY[retry.circumstance]
            return _as_broken(evidence, RULES[rule], Violation(f"{opening}: {faults[0]}"))
    return []


def _are_the_first_results(evidence: Evidence, results: dict[str, Array]) -> bool:
    first = evidence.seen.results
    return all(identical(result, results.get(name)) for name, result in first.items())


def _require_an_answer(evidence: Evidence) -> None:
    """A user's oracle need not be written for empty and 0-d inputs."""
    try:
        evidence.oracle_results(evidence.arrays)
    except Exception as error:
        raise Unsupported(f"the oracle has no answer: {describe(error)}") from error


def judge_in_blocks(
    evidence: Evidence, read_values: Callable[[], tuple[str, Violation] | None]
) -> Judgement:
    """As `judge`, for results that stay on their device and have stand-ins in the evidence.

    `read_values` gives the first rule on values that they break.
    """
    broken_rules = _run(evidence, Stage.CALL) or _run(evidence, Stage.FORM)
    if not broken_rules and (broken := read_values()):
        broken_rules = _as_broken(evidence, RULES[broken[0]], broken[1])
        if not broken_rules:
            raise Unsupported(f"the {evidence.contract.name} contract leaves {broken[0]} open")
    return Judgement(tuple(broken_rules), () if broken_rules else _skipped(evidence), None)


@np.errstate(all="ignore")
def judge(evidence: Evidence) -> Judgement:
    """Raises Unsupported if the contract has nothing to say about the case."""
    refusal = refusal_of(evidence)
    unsettled = evidence.contract.leaves_open(evidence.case, evidence.seen.error)
    if unsettled or (refusal is not None and evidence.is_off(refusal)):
        raise Unsupported(
            f"the {evidence.contract.name} contract leaves {unsettled or refusal} open"
        )
    if refusal is None and evidence.seen.error is not None and evidence.is_off("call.accepts"):
        raise Unsupported(f"it raised {describe(evidence.seen.error)}, and call.accepts is off")
    if refusal is None and not (evidence.case.shape and evidence.case.size):
        _require_an_answer(evidence)
    broken_rules, values_judged = _run(evidence, Stage.CALL), False
    if evidence.seen.error is None and refusal is None and not broken_rules:
        broken_rules, values_judged = _results(evidence)
        if values_judged and not evidence.values_are_wrong:
            broken = {broken_rule.rule.id for broken_rule in broken_rules}
            broken_rules += [
                broken_rule
                for broken_rule in _repeats(evidence)
                if broken_rule.rule.id not in broken
            ]
            broken_rules += _retries(evidence)
    # A call that accepted invalid arguments has no right result, so its `out` has no known extent.
    if evidence.refusal is None or evidence.seen.error is not None:
        broken_rules += _run(evidence, Stage.MEMORY)
    broken_rules.sort(
        key=lambda broken_rule: (
            broken_rule.level != MUST,
            _STAGES_BY_PRIORITY.index(broken_rule.rule.stage),
        )
    )
    return Judgement(
        tuple(broken_rules),
        _skipped(evidence) if values_judged else (),
        evidence.error,
        values_judged,
    )
