from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from tiebreak.suites.levels import DIRECTION, without_a_tuple

from tiebreak.cases.domain.declared import smallest_case
from tiebreak.cases.domain.sizes import Sizes
from tiebreak.cases.levels import VECTOR, columns, rows
from tiebreak.extend import Case, Dims, Plan, suite

_MOST_BOUNDARIES = 16  # Along one size. A kernel with more has a path for nearly every shape.
_MOST_GUARDED = 4  # Paths that are also searched for faults of memory and of concurrency.
_MOST_REPEATED = 2**16  # The elements of a case that is called many times, to look for a leak.
_ALWAYS_TRIED = 3  # The other suites hold every length and number of rows up to this.
_VECTOR_WIDTH = 16  # Multiples of this are tried first, as a remainder may have its own path.
_SEARCHED = ("float16", "bfloat16", "float64", "uint8", "int32", "int64")  # Besides the first.


@suite(follows_paths=True, runs_last=True)
def paths(plan: Plan) -> Iterator[Case]:
    """Both sides of each length, number of rows and k at which this kernel is seen to change its
    path, in every dtype. They are found by bisection, on calls that are judged too."""
    found = yield from one_for_each_path(plan, aims=True)
    # The first path is that of the smallest inputs, which other suites make these calls on.
    by_shape = {case.shape: case for case in reversed(found[1:])}
    guarded = [*by_shape.values()][:_MOST_GUARDED]
    yield from (case.but(call="many-times") for case in guarded if case.size <= _MOST_REPEATED)
    for call in ("concurrent-threads", "red-zones", "guard-pages"):
        yield from (case.but(call=call) for case in guarded)


def one_for_each_path(plan: Plan, aims: bool = False) -> Generator[Case, None, list[Case]]:
    """Yields the cases of the search, and returns the smallest on each path, smallest first."""
    given: dict[str, Case] = {}  # Two lines of search may meet.
    for case in _searched(plan, aims):
        if case.id not in given:
            given[case.id] = case
            yield case
    smallest: dict[str, Case] = {}
    for case in sorted(given.values(), key=lambda case: case.size):
        if path := plan.paths.get(case.id):
            smallest.setdefault(path, case)
    return list(smallest.values())


def _searched(plan: Plan, aims: bool) -> Iterator[Case]:
    smallest = smallest_case(plan.domain, plan.op, _by_preference(plan)[:1])
    if smallest is None or plan.scope.thinning > 1:  # Such a library hides its paths.
        return
    longest = int(2**18 / max(plan.op.cost, 1) ** 1.5) * (8 if plan.full else 1)
    sizes = plan.domain.sizes
    short = sizes["length"].nearest(64) or smallest.length
    middling = sizes["length"].nearest(min(8192, longest)) or short
    count = sizes["rows"].nearest(2) or 1
    k = sizes["k"].nearest(8) or 1
    searched = _by_preference(plan)[: 3 if plan.full else 1]
    for dtype in searched:
        form = {"dtype": dtype}
        lines = [
            _Line(plan, form, "length", {"rows": number, "k": k}, longest // min(number, 2))
            for number in dict.fromkeys((sizes["rows"].nearest(1) or 1, count))
        ]
        along_rows = lines[-1]
        for length in dict.fromkeys((short, middling)):
            most = max(longest // 2 // length, 2)
            lines.append(_Line(plan, form, "rows", {"length": length, "k": k}, most))
        if plan.op.least_k is not None:
            lines.append(_Line(plan, form, "k", {"length": middling, "rows": count}, middling))
        for line in lines:
            yield from line.search(line.octaves())
            yield from line.aimed(line.sides(), in_every_dtype=True) if aims else ()
        if dtype == searched[0]:
            # Rows that are shorter still afford a look at far more of them.
            tiny = sizes["length"].nearest(16) or short
            tall = _Line(plan, form, "rows", {"length": tiny, "k": k}, 2 * longest // tiny)
            yield from tall.search([longest // 2 // short, tall.most])
            yield from tall.aimed(tall.sides()) if aims else ()
            yield from _in_other_forms(along_rows, searched, aims)


def _in_other_forms(usual: "_Line", searched: list[str], aims: bool) -> Iterator[Case]:
    """Another dtype, direction or axis may have thresholds of its own, as a limit in bytes has.

    Each is tried at the ends and at the usual thresholds, and bisected where those differ.
    """
    plan, signature = usual.plan, usual.plan.op.signature
    others = [name for name in _by_preference(plan) if name in _SEARCHED and name not in searched]
    changes: list[dict[str, Any]] = [{"form": {"dtype": name}} for name in others]
    for name in signature.options.keys() & DIRECTION:
        if plan.domain.allowed(name, (False, True)) == [False, True]:
            changes.append({"form": usual.form | {name: not signature.defaults[name]}})
    has_axes = signature.rank is None and signature.dims is not Dims.NONE
    if has_axes and plan.domain.allowed("axis", ("last", "outer")) == ["last", "outer"]:
        changes.append({"along_columns": True})
    for change in changes:
        line = replace(usual, most=usual.most // 2, **change)
        yield from line.search([_VECTOR_WIDTH // 2, *usual.sides(), line.octaves()[-1]])
        yield from line.aimed(sorted({*line.sides()} - {*usual.sides()})) if aims else ()


def _by_preference(plan: Plan) -> list[str]:
    names = dict.fromkeys(("float32", "bfloat16", "int64", *plan.op.dtypes))
    held = (name for name in names if name in plan.op.dtypes and name in plan.scope.dtypes)
    return plan.domain.allowed("dtype", held)


@dataclass
class _Line:
    """The calls that differ in one size, `factor`, up to `most`. The other sizes are `fixed`.

    `form` has their dtype, and the arguments that are not left to their defaults.
    """

    plan: Plan
    form: dict[str, Any]
    factor: str
    fixed: dict[str, int]
    most: int
    along_columns: bool = False
    _boundaries: list[tuple[int, int]] = field(default_factory=list, init=False)
    _paths: dict[int, str | None] = field(default_factory=dict, init=False)

    def _cases(self, size: int, **factors: Any) -> Iterator[Case]:
        at = self.fixed | {self.factor: size}
        frame = (columns if self.along_columns else rows)(at["rows"])
        if at["rows"] == 1 and self.factor != "rows" and not self.along_columns:
            frame = VECTOR
        form = {name: (level,) for name, level in self.form.items()}
        sizes = {"length": (at["length"],), "frame": (frame,), "k": (at["k"],)}
        levels: dict[str, Any] = form | factors | sizes
        cases = self.plan.cover(pairs=False, **levels)
        return (case for case in cases if case.factors().get(self.factor) == size)

    def _path(self, size: int) -> Generator[Case, None, str | None]:
        """Yields a case of this size, and returns its path if that was seen."""
        if size not in self._paths:
            self._paths[size] = None
            plain = {"values": (self.plan.op.accept.tame,), "spelling": ("negative",)}
            for case in self._cases(size, cross=("dtype",), defaults=True, **plain):
                case = without_a_tuple(case)  # A tuple may have a path of its own.
                self.plan.paths.setdefault(case.id, "")
                yield case
                self._paths[size] = self.plan.paths[case.id] or None
        return self._paths[size]

    def octaves(self) -> list[int]:
        """A size in each octave."""
        steps = (3 * 2**power for power in range(self.most.bit_length()))
        return [1, 2, *(min(step, self.most) for step in steps)]

    def sides(self) -> list[int]:
        """The sizes on both sides of each boundary that the search found."""
        return sorted({size for boundary in self._boundaries for size in boundary})

    def search(self, grid: Iterable[int]) -> Iterator[Case]:
        allowed = self.plan.domain.sizes[self.factor].within(1, self.most)
        seen = []
        for size in sorted({allowed.at_most(n) or allowed.at_least(n) or 0 for n in grid} - {0}):
            if (yield from self._path(size)) is not None:
                seen.append(size)
        pending = list(pairwise(seen))
        while pending and len(self._boundaries) < _MOST_BOUNDARIES:
            low, high = pending.pop()  # The suites hold every small size, so the large go first.
            if self._paths[low] == self._paths[high]:
                continue
            middle = _between(allowed, low, high)
            if middle is None or (yield from self._path(middle)) is None:
                self._boundaries.append((low, high))
            elif high - low <= _VECTOR_WIDTH and self._paths[middle] not in (
                self._paths[low],
                self._paths[high],
            ):
                self._boundaries += [(low, low + 1), (high - 1, high)]
            else:
                pending += [(low, middle), (middle, high)]

    def aimed(self, sizes: Iterable[int], in_every_dtype: bool = False) -> Iterator[Case]:
        """Revealing data at each of these sizes."""
        values = self.plan.op.accept.revealing
        for size in sizes:
            if size <= _ALWAYS_TRIED and self.factor != "k":
                continue
            yield from self._cases(size, cross=("values",), values=values)
            if in_every_dtype:
                every = {"dtype": self.plan.op.dtypes, "values": values[:1]}
                yield from self._cases(size, cross=("dtype",), elements=2e5, **every)


def _between(allowed: Sizes, low: int, high: int) -> int | None:
    middle = (low + high) // 2
    for size in (middle - middle % _VECTOR_WIDTH, middle):
        for found in (allowed.at_most(size), allowed.at_least(size)):
            if found is not None and low < found < high:
                return found
    return None
