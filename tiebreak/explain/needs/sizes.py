"""Needs on the length, the rows and k: bounds on either side, and remainders."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

from tiebreak.cases import layouts, recipes
from tiebreak.cases.case import Case
from tiebreak.cases.query import POWER_OF_TWO
from tiebreak.cases.signature import recipe_rows
from tiebreak.explain import edits
from tiebreak.explain.needs.choices import needs_a_stride, needs_its_rank, needs_no_dim
from tiebreak.explain.needs.fit import Fit, Fitter
from tiebreak.explain.needs.need import Need, need
from tiebreak.explain.needs.witnesses import Witnesses, with_other_data

_CHEAP = 10_000  # Elements. A bound beyond this is sought only near a case of that size.
_TRIVIAL = 2  # That it takes two elements to get something wrong goes without saying.
_DEAR = 2**21  # The elements of the largest case that is tried on a mere guess.
_ROOM_FOR_K = 600
_ATTEMPTS = 5
_MANY_ROWS = 128
_ROVING = ("peaks.roving", "nan-once.roving", "peaks.tiles")

Resize = Callable[[Case, int], Iterator[Case | None]]


def _lengths(case: Case, length: int) -> Iterator[Case | None]:
    """A fault may hang on k as it is, on its share of the length, or on what it leaves."""
    if not case.axes:
        return
    resized = edits.with_length(case, length)
    if resized.length != length:
        return
    yield resized
    if k := case.args.get("k"):
        for other in (k + length - case.length, round(k * length / max(case.length, 1))):
            yield edits.with_arg(resized, "k", other) if 0 < other <= length else None


def _rows(case: Case, rows: int) -> Iterator[Case | None]:
    batch = [axis for axis in range(len(case.shape)) if axis not in case.axes]
    if not batch:
        yield edits.with_frame(case, (rows, *case.shape), tuple(axis + 1 for axis in case.axes))
    elif case.signature.rank is None:
        resized = edits.with_size(case, max(batch, key=case.shape.__getitem__), rows)
        yield resized if resized.rows == rows else None


def _ks(case: Case, k: int) -> Iterator[Case | None]:
    yield edits.with_arg(case, "k", k) if k <= case.length else None


def _variations(case: Case) -> Iterator[Case]:
    """Other data, and other poison beside it. A few elements may lack what a recipe is for."""
    for seed in (case.seed, 1, 2) if case.size <= 16 else (case.seed,):
        yield from with_other_data(case.but(seed=seed))
    others = ("offset", "misaligned") if case.layout == "contiguous" else layouts.INPUTS
    yield from (case.but(layout=name) for name in others)


def _taller(case: Case) -> Case | None:
    """The case with many rows, or twice its own, if that is affordable."""
    room = _DEAR if case.op.accept.streams and case.op.accept.bound is None else _DEAR // 8
    count = min(max(_MANY_ROWS, 2 * case.rows), int(room / case.op.cost / max(case.length, 1)))
    return next(filter(None, _rows(case, count)), None) if count > case.rows else None


def _at_other_places(witnesses: Witnesses, case: Case) -> Iterator[Case]:
    """A fault may need its deciding element at certain places, which a recipe hits only at some
    lengths. So each of many rows has that element elsewhere, unless so many rows fail anyway."""
    taller = _taller(case)
    if taller and not witnesses.symptom.is_wrong(witnesses.with_rows(taller, recipe_rows(case))):
        names = (name for name in _ROVING if name in recipes.names_for(case.dtype))
        yield from (taller.but(values=name) for name in names)


def _with_the_last_rows(witnesses: Witnesses, failing: Case, case: Case) -> Iterator[Case]:
    """If fewer rows pass, that may only be because the data of the last is gone."""
    if case.rows < failing.rows and case.length == failing.length and case.signature.rank is None:
        yield witnesses.with_rows(case, recipe_rows(failing)[-case.rows :])


def _outgrows_its_error(witnesses: Witnesses, cases: list[Case], fit: Fit) -> bool:
    """The error bound grows with the length, so where it overtakes an error no fault ends."""
    if fit.greatest is None or fit.above is None:
        return False
    pairs = ((edits.with_length(c, fit.greatest), edits.with_length(c, fit.above)) for c in cases)
    return any(witnesses.symptom.fades(failing, passing) for failing, passing in pairs)


def _fit(witnesses: Witnesses, factor: str, resize: Resize, cases: list[Case], ceiling: int) -> Fit:
    """A bound is tried with other data too, and the search starts again if that moves it."""
    symptom, start = witnesses.symptom, cases[0].factors()[factor]
    allowed = tuple(term for term in witnesses.domain.terms if term.factor == factor)

    def fails(number: int) -> bool | None:
        return witnesses.any_fails(one for case in cases for one in resize(case, number))

    def doubts(edge: Case) -> Iterator[Case]:
        yield from _with_the_last_rows(witnesses, cases[0], edge) if factor == "rows" else ()
        yield from _variations(edge)
        yield from witnesses.rearranged(edge)
        yield from _at_other_places(witnesses, edge) if factor == "length" else ()

    for _ in range(_ATTEMPTS):
        fit = Fitter(factor, fails, allowed, start, 1, ceiling).fit()
        if factor == "length" and _outgrows_its_error(witnesses, cases, fit):
            fit = replace(fit, greatest=None, above=None)
        passing = [n for n in (fit.below, fit.between, fit.above) if n is not None]
        if fit.above and fit.pattern is None:  # That one may pass for its remainder alone.
            passing += [fit.above + 1] * (fit.above < ceiling)
        if fit.least and not fit.sure:  # The numbers that fail are scattered, so look further down.
            passing += [n for n in (fit.least - 2**power for power in range(1, 8)) if n > 0]
        edges = (next(filter(None, resize(cases[0], number)), None) for number in passing)
        others = (one for edge in filter(None, edges) for one in doubts(edge))
        if (refuting := next(filter(symptom.is_wrong, others), None)) is None:
            return fit
        witnesses.add(refuting)
        cases, start = [refuting, *cases], refuting.factors()[factor]
    stands = fit.least is not None and start > fit.least  # The lower bound is tried first.
    return Fit(fit.least if stands else None, below=fit.below, sure=False)


def _in_words(factor: str, fit: Fit, implied: int = 0) -> Iterator[Need]:
    """A lower bound of at most `implied` is left out."""
    least, greatest, pattern = fit.least, fit.greatest, fit.pattern
    if greatest is not None and greatest == (least or min(greatest, 1)):
        yield need(factor, f"{factor} = {greatest}", greatest)
        return
    if least is not None and least > implied:
        text = f"{factor} >= {least} ({fit.below} passes)"
        yield need(factor, text, least, sign=">=", firm=fit.sure and least > 8)
    if greatest is not None:
        yield need(factor, f"{factor} <= {greatest} ({fit.above} passes)", greatest, sign="<=")
    if pattern is not None and pattern.words == (POWER_OF_TWO,):
        text = f"{factor} is {'a' if pattern.sign == '=' else 'no'} power of two"
        yield Need(pattern, text)
    elif pattern is not None:
        yield Need(
            pattern, f"{factor} % {pattern.modulus} {pattern.sign} {' or '.join(pattern.words)}"
        )


def _alike(witnesses: Witnesses) -> list[Case]:
    """The witnesses that differ from the smallest in little but their data."""
    first = witnesses.smallest
    frame = (first.rows, len(first.shape))
    return [case for case in witnesses.cases() if (case.rows, len(case.shape)) == frame]


def _ceiling(start: int, others: int) -> int:
    """The greatest number to try, where each unit of it costs `others` elements."""
    return max(_CHEAP // max(others, 1), 2 * start + 3 if start * others > 2**17 else 4 * start + 3)


def needs(witnesses: Witnesses) -> Iterator[Need]:
    case = witnesses.smallest
    if not case.axes:
        return
    if case.rows == 0:
        if not witnesses.any_fails(_rows(case, 2)):
            yield need("rows", "an empty batch", 0)
        return
    if len(case.axes) > 1:  # A length can be varied freely only if it lies along one of the dims.
        sizes = {**dict.fromkeys(case.axes, 1), edits.long_axis(case): case.length}
        flat = case.but(shape=tuple(sizes.get(at, size) for at, size in enumerate(case.shape)))
        if witnesses.symptom.shows(flat):
            witnesses.add(flat)
    of_k = list(_k(witnesses)) if "k" in case.args else []
    terms = (one.term for one in of_k if one.term and not one.term.modulus)
    least_k = max((int(t.words[0]) for t in terms if t.sign in (">=", "=")), default=0)
    yield from of_k
    # A path for many rows often ends at some length, so that is sought further than other bounds.
    affordable = int(_DEAR / case.rows / max(case.op.cost, 1))
    ceiling = max(_ceiling(case.length, case.rows), min(_CHEAP, affordable))
    length = _fit(witnesses, "length", _lengths, _alike(witnesses), ceiling)
    if length.least and _hangs_on_size(witnesses, length.least):
        size = case.rows * (length.least - 1) + 1
        yield need("size", f"size >= {size} ({size - 1} passes)", size, sign=">=")
        return
    if not length.sure:  # The data shows the fault only by luck, of which more rows have more.
        taller = [c for c in map(_taller, witnesses.cases()) if c and witnesses.symptom.shows(c)]
        again = _fit(witnesses, "length", _lengths, taller[:2], ceiling) if taller else length
        length = again if again.sure else length
    yield from _in_words("length", length, implied=max(least_k, _TRIVIAL))
    if needs_no_dim(witnesses) or (len(case.shape) == 1 and needs_its_rank(witnesses)):
        return  # That there is one row has been said.
    if case.axis != "last" and needs_a_stride(witnesses):
        return  # The rows only set that stride.
    rows = _fit(witnesses, "rows", _rows, _alike(witnesses), _ceiling(case.rows, case.length))
    # If the same shape fails along its other axis, it is the shape that counts and not the rows.
    turned = (edits.with_frame(case, case.shape, (axis,)) for axis in range(len(case.shape)))
    with_one_row = (one for one in turned if one and one.rows == 1)
    yield from _in_words("rows", rows, implied=2 * bool(witnesses.any_fails(with_one_row)))


def _hangs_on_size(witnesses: Witnesses, least_length: int) -> bool:
    """Whether twice the rows fail at little more than half the length."""
    half = witnesses.domain.sizes["length"].at_least(least_length // 2 + 1)
    if half is None or not _TRIVIAL <= half < least_length:
        return False
    doubled = (one for case in _alike(witnesses) for one in _rows(case, 2 * case.rows) if one)
    return bool(witnesses.any_fails(one for case in doubled for one in _lengths(case, half)))


def _k(witnesses: Witnesses) -> Iterator[Need]:
    """The same k must fail at two lengths, or else it is k's share of the length that counts."""
    first, symptom = witnesses.smallest, witnesses.symptom
    if first.objection:
        return
    if first.args["k"] == 0:
        yield from [need("k", "k = 0", 0)] * (witnesses.any_fails(_ks(first, 1)) is False)
        return
    fits = []
    for length in _two_lengths(witnesses):
        resized = (one for case in _alike(witnesses) for one in _lengths(case, length) if one)
        if cases := list(itertools.islice(filter(symptom.shows, resized), 2)):
            fits.append((_fit(witnesses, "k", _ks, cases, length), length))
    if not fits:
        return
    (short, short_length), (fit, length) = fits[0], fits[-1]
    same_least = short.least == fit.least
    is_past_the_short = short.greatest is None and short_length <= (fit.greatest or 0)
    same_greatest = short.greatest == fit.greatest or is_past_the_short
    same_greatest &= fit.greatest != length - 1
    if same_least and same_greatest:
        yield from _in_words("k", fit)
        return
    steady = Fit(fit.least if same_least else None, fit.greatest if same_greatest else None)
    yield from _in_words("k", Fit(steady.least, steady.greatest, fit.below, fit.above))
    if fit.least == length:
        yield Need(None, "k = length")
    elif not same_least and fit.least:
        yield Need(None, f"a k that is large for the length (from {fit.least} of {length})")
    if fit.greatest == length - 1:
        yield Need(None, "k < length")
    elif not same_greatest and fit.greatest:
        yield Need(None, f"a k that is small for the length (up to {fit.greatest} of {length})")


def _two_lengths(witnesses: Witnesses) -> list[int]:
    """The length of a roomy witness, and a longer one that fails too if there is one."""
    case = witnesses.roomy
    steps = (max(_ROOM_FOR_K, case.length), 1 << max(case.length, 512).bit_length(), 32, 8, 1)
    for step in steps:
        length = witnesses.domain.sizes["length"].at_least(case.length + step)
        if length and witnesses.any_fails(_lengths(case, length)):
            return [case.length, length]
    return [case.length]
