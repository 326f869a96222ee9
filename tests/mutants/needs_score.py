"""Scores findings' needs against known triggers: `python -m mutants.needs_score [NAME...]`.

Needs are right if they say what the trigger does, and false if one of them rules out a call that
the trigger allows. Otherwise they are partial.
"""

import sys
import warnings
from collections import Counter
from functools import cache

from mutants import triggers
from mutants.by_kind import known_triggers as by_kind
from mutants.reported import known_triggers as reported
from tiebreak import dtypes
from tiebreak.backends.load import function_backend
from tiebreak.cases.op import find_op
from tiebreak.cases.query import Query
from tiebreak.explain.findings import explain
from tiebreak.judging.judge import Judge
from tiebreak.rules.contracts import find_contract

TRIGGERS = triggers.TRIGGERS | reported.TRIGGERS | by_kind.TRIGGERS

_SAME_FACTOR = {"kind": "dtype", "any_out": "out", "out_indices": "out"}
_BEYOND_ALL = 140_000  # No trigger has a larger bound.
_NAMED_ONLY = {"layout", "out"}
_ON_THE_DATA = {"nan", "inf", "ties", "values"}  # These are scored by their words.


def _allowed(op, factor, terms):
    """The values of a factor that the terms allow. No wrong order needs saying that it takes two
    elements, so a length of one counts only where it is the greatest."""
    if factor == "dtype":
        points = {name: {"dtype": name, "kind": dtypes.KIND[name]} for name in op.dtypes}
    else:
        levels = op.signature.choices.get("dtype" if factor == "result_dtype" else factor)
        numbers = range(0 if factor == "rank" else 1, _BEYOND_ALL)
        levels = ("last", "outer", "several") if factor == "axis" else levels or numbers
        points = {level: {factor: level} for level in levels}
    own = [term for term in terms if _SAME_FACTOR.get(term.factor, term.factor) == factor]
    allowed = {value for value, point in points.items() if all(t.holds(point) for t in own)}
    if factor == "axis" and not op.dims.takes_whole_array:
        allowed -= {"several"}
    return allowed - {1} if factor == "length" and len(allowed) > 1 else allowed


def score(finding, trigger):
    """ "right", "partial" or "false", and the factors or the words that are to blame."""
    op = find_op(finding.op)
    query, *phrases = (part.strip() for part in trigger.split(";"))
    words = query.split()
    named = {word.rstrip("?") for word in words} & _NAMED_ONLY
    written = [word for word in words if word.rstrip("?") not in named]
    least, most = (
        Query.parse(" ".join([f"op={op.name}", *chosen])).terms[1:]
        for chosen in ([w for w in written if w[-1] != "?"], [w.rstrip("?") for w in written])
    )
    found = Query.parse(finding.query).terms[1:]
    texts = [
        t
        for at, t in enumerate(finding.needs)
        if at >= len(found) or found[at].factor in _ON_THE_DATA
    ]
    factors = {_SAME_FACTOR.get(term.factor, term.factor) for term in (*most, *found)}
    false = sorted((factors & _NAMED_ONLY) - named)
    missing = sorted(({*words} & _NAMED_ONLY) - factors)
    for factor in sorted(factors - _NAMED_ONLY - _ON_THE_DATA):
        stated = _allowed(op, factor, found)
        false += [factor] * (not stated >= _allowed(op, factor, most))
        missing += [factor] * (not stated <= _allowed(op, factor, least))
    known = tuple(phrase.rstrip("?") for phrase in phrases)
    # Recipes are named as examples only, so they are never false.
    false += [text for text in texts if not text.startswith((*known, "values such as"))]
    missing += [p for p in phrases if p[-1] != "?" and not any(t.startswith(p) for t in texts)]
    return ("false", false) if false else ("partial", missing) if missing else ("right", [])


@cache
def _mutants():
    from mutants.registry import specimens

    return {f"{s.module.partition('.')[2]}.{s.function.__name__}": s for s in specimens() if s.rule}


def finding_of(name):
    """The finding for the first case that catches a mutant."""
    from mutants.hunt import hunt

    specimen = _mutants()[name]
    backend = function_backend(specimen.kernel(), specimen.op, specimen.arrays, None)
    judge = Judge(backend, find_contract(specimen.contract), strict=False)
    (finding,) = explain(judge, [hunt(specimen).catch], seconds=600)
    return finding


def main(names):
    tally = Counter()
    for name in sorted(names or TRIGGERS, key=lambda name: _mutants()[name].op):
        finding = finding_of(name)
        grade, blamed = score(finding, TRIGGERS[name])
        tally[grade] += 1
        print(f"{grade:8}{name}: {'; '.join(finding.needs)}", *[blamed] * bool(blamed), flush=True)
    print(dict(tally))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1:])
