"""Judging one function in the caller's own process."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

from tiebreak.backends.load import dtype_name, dtype_names, function_backend
from tiebreak.cases.domain import Declared
from tiebreak.cases.op import Op, find_op, use_own_ops
from tiebreak.cases.own import OWN
from tiebreak.errors import UsageError
from tiebreak.explain.findings import explain
from tiebreak.explain.infer_domain import advice
from tiebreak.explain.recheck import still_fails
from tiebreak.judging.groups import verdicts_of
from tiebreak.report import Report
from tiebreak.runner.own_inputs import listed
from tiebreak.runner.run import Run
from tiebreak.runner.settings import Settings

Test = TypeVar("Test", bound=Callable[..., Any])

_SECONDS_TO_EXPLAIN, _SECONDS_FOR_WARNINGS_ALONE = 30.0, 3.0
_SECONDS_TO_INFER = 10.0


def _run(
    function: Callable[..., Any],
    op: str | Op,
    arrays: str,
    device: str | None,
    dtypes: Iterable[str] | None,
    suites: Iterable[str] | None,
    tier: str,
    contract: str,
    index_dtype: object,
    rules: Mapping[str, str] | None,
    strict: bool,
    expect: str | os.PathLike[str] | None,
    inputs: Iterable[object] | None,
    domain: Declared,
    seed: int,
) -> Run:
    chosen_dtypes = () if dtypes is None else dtype_names(dtypes)
    chosen_suites = (suites,) if isinstance(suites, str) else tuple(suites or ())
    for name, given, chosen in (
        ("dtypes", dtypes, chosen_dtypes),
        ("suites", suites, chosen_suites),
    ):
        if given is not None and not chosen:
            raise UsageError(f"{name} is empty; pass None for all of them")
    use_own_ops(*[op] if isinstance(op, Op) else [])
    op = op.name if isinstance(op, Op) else op
    settings = Settings(
        op=(op,),
        dtype=chosen_dtypes,
        suite=chosen_suites,
        input=listed(inputs),
        tier=tier,
        contract=contract,
        index_dtype=None if index_dtype is None else dtype_name(index_dtype),
        strict=strict,
        expect=None if expect is None else os.fspath(expect),
        domain=domain,
        seed=seed,
    )
    device = None if device is None else str(device)
    backend = function_backend(function, find_op(op).name, arrays, device)
    return Run(settings, backend if rules is None else replace(backend, rules=rules))


def _judge(run: Run) -> Report:
    judge = run.judge()
    for group in run.groups.values():
        for verdict in verdicts_of(judge, group):
            run.record(verdict)
    if judge.lost_device:
        run.give_up(run.ops[0].name, "an error left the device unusable in this process")
    report = run.report
    seconds = _SECONDS_TO_EXPLAIN if report.failures else _SECONDS_FOR_WARNINGS_ALONE
    report.findings = explain(judge, report.failures + report.warnings, seconds)
    notes = (advice(judge, refusals, _SECONDS_TO_INFER) for refusals in run.mostly_refused())
    report.notes[:0] = filter(None, notes)
    report.complete = True
    for doubt in run.known.doubts(report):
        run.known.settle(doubt, still_fails(judge, doubt))
    run.conclude()
    return report


def check(
    function: Callable[..., Any],
    op: str | Op,
    *,
    arrays: str = "torch",
    device: str | None = None,
    dtypes: Iterable[str] | None = None,
    suites: Iterable[str] | None = None,
    tier: str = "quick",
    contract: str = "torch",
    index_dtype: object = None,
    rules: Mapping[str, str] | None = None,
    strict: bool = False,
    expect: str | os.PathLike[str] | None = None,
    inputs: Iterable[object] | None = None,
    domain: Declared = None,
    seed: int = 0,
) -> Report:
    """Judge `function` as an implementation of `op`, and return the report.

    `op` is a built-in op's name, or an `Op` of your own. The function gets its input by position
    and the rest by keyword, as PyTorch's op would. `arrays` picks the container: "torch", "numpy",
    "jax" or "cupy". `device` is "cpu" by default, or "cuda" for CuPy. `inputs` adds the suite
    `own`, on your arrays or files, alone or paired with keywords: `[logits, (scores, {"k": 8})]`.
    A crash of the function is a crash of the caller; `tiebreak run` survives one.

    `domain` is a query for the calls that the function takes, such as "rank=2 length<=4096". The
    plan is spent inside it, and no call leaves it. `seed` moves every random choice of the plan.
    `index_dtype` is the dtype of the function's indices. `rules` maps the ids of rules to "must",
    "should" or "off".
    """
    run = _run(
        function,
        op,
        arrays,
        device,
        dtypes,
        suites,
        tier,
        contract,
        index_dtype,
        rules,
        strict,
        expect,
        inputs,
        domain,
        seed,
    )
    return _judge(run)


def parametrize(
    function: Callable[..., Any], op: str | Op, **keywords: Any
) -> Callable[[Test], Test]:
    """Give a test the argument `conformance`, once for each suite. Takes `check`'s keywords.

    Calling it runs the suite and returns its report. The test fails if a case does, and is
    skipped if the suite could judge nothing. If no suite can judge the op's values, it fails.
    """
    import pytest

    inputs = keywords["inputs"] = listed(keywords.get("inputs")) or None
    run = _run(function, op, **{**(check.__kwdefaults__ or {}), **keywords})
    groups = run.groups.values()
    if not groups:
        raise UsageError(f"none of the chosen suites applies to {run.ops[0].name}")

    def run_suite(suite: str) -> Report:
        chosen: dict[str, Any] = {"suites": [suite], "inputs": inputs if suite == OWN else None}
        return check(function, op, **keywords | chosen)

    @cache
    def some_suite_judges_values() -> bool:
        return any(run_suite(group.suite.name).ops_with_judged_values for group in groups)

    def conformance(suite: str) -> Report:
        __tracebackhide__ = True
        report = run_suite(suite)
        if report.exit_code == pytest.ExitCode.NO_TESTS_COLLECTED and some_suite_judges_values():
            pytest.skip(str(report))
        if not report.ok:
            pytest.fail(str(report), pytrace=False)
        return report

    cases = [pytest.param(partial(conformance, g.suite.name), id=g.name) for g in groups]
    return pytest.mark.parametrize("conformance", cases)
