"""From a group of cases to its verdicts, in the same way for every kind of run."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from tiebreak.cases.case import Case
from tiebreak.cases.suite import FUZZ, Group
from tiebreak.judging import compile_cost
from tiebreak.judging.judge import Judge
from tiebreak.rules.safety import OVERREAD
from tiebreak.verdicts import JUDGED, REUSED_SHAPE, Verdict

_NO_TIME = "the kernel compiles for each new shape, and the time for that was spent"
_READ_ASTRAY = "an earlier case read outside its input, and on a GPU each such read ends a process"
# Each suite's share of an op's time for compiling, where that is not the usual one.
_SHARES, _USUAL_SHARE = {"sizes": 0.3, "values": 0.15, "domain": 0.1, "paths": 0.1}, 0.05


def _sizes(case: Case) -> tuple[object, ...]:
    return case.shape, case.args.get("k")


def verdicts_of(
    judge: Judge,
    group: Group,
    earlier: Sequence[Verdict] = (),
    announce: Callable[[str], None] = lambda case_id: None,
) -> Iterator[Verdict]:
    """One verdict for each planned case after the `earlier` ones, which another process gave.

    `announce` is told each case's id before its call, and "" after it.
    """
    suite, op, cost = group.suite, group.op.name, judge.compile_cost
    paths = {verdict.case_id: verdict.path for verdict in earlier if verdict.path}
    by_sizes = {_sizes(Case.parse(case_id)): path for case_id, path in paths.items()}
    seconds = compile_cost.SECONDS_AN_OP * (1 if group.scope.tier == "quick" else 10)
    share, spent_before = seconds * _SHARES.get(suite.name, _USUAL_SHARE), cost.seconds(op)
    count = cache(lambda: sum(1 for _ in group.cases()) or 1)
    is_free = suite.as_given or suite.name == FUZZ or group.scope.tier == "huge"
    is_on_a_gpu = judge.backend.arrays.device != "cpu"
    has_read_astray = is_on_a_gpu and any(OVERREAD in verdict.rules for verdict in earlier)
    cases = itertools.islice(group.cases(paths), len(earlier), None)
    for number, planned in enumerate(cases, start=len(earlier) + 1):
        case: Case | None = planned
        spent = cost.seconds(op) - spent_before
        is_over = spent > 0 and not is_free and spent > share * min(number / count(), 1)
        if is_over and cost.is_new(planned):
            case = None if suite.follows_paths else cost.stand_in(planned)
        if case is None:
            yield Verdict(planned.id, op, suite.name, "not-run", message=_NO_TIME)
            continue
        if case.call == "guard-pages" and has_read_astray:
            yield Verdict(case.id, op, suite.name, "not-run", message=_READ_ASTRAY)
            continue
        announce(case.id)
        before = judge.seconds_in_backend
        verdict = judge.verdict(case, suite)
        if verdict.status in JUDGED and not judge.lost_device and not is_free:
            reusable = verdict.values_judged is True
            cost.note(case, judge.seconds_in_backend - before, reusable, partial(judge.time, case))
        is_whole = case.call == "plain" and verdict.status in ("pass", "warn", "fail")
        if suite.follows_paths and is_whole:
            # A case that is not watched counts for the path of the last one of its sizes that was.
            if case.id in paths:
                paths[case.id] = by_sizes[_sizes(case)] = judge.path(case)
            verdict = replace(verdict, path=by_sizes.get(_sizes(case), ""))
        announce("")
        if case is not planned and not verdict.message:
            verdict = replace(verdict, message=REUSED_SHAPE)
        yield verdict
