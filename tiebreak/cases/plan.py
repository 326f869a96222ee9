"""What a suite uses to say which factors to cross."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import Any

from tiebreak import dtypes
from tiebreak.cases import recipes
from tiebreak.cases.call import factor_of
from tiebreak.cases.case import CALLS, Case
from tiebreak.cases.covering import Covering, below
from tiebreak.cases.domain import Domain
from tiebreak.cases.layouts import ALL_OUTS, INPUTS, ODD_OUTS, OUTS
from tiebreak.cases.levels import (
    LENGTH,
    UNSET,
    VECTOR,
    FirstOf,
    Level,
    Levels,
    any_of,
    as_frame,
    columns,
    frame,
    reduced,
    rows,
)
from tiebreak.cases.op import Op, all_ops
from tiebreak.cases.own import OwnArray
from tiebreak.errors import one_of

TIERS = ("quick", "full", "huge")

FRAMES = (
    *(VECTOR, VECTOR, VECTOR, rows(3), rows(3), columns(3), columns(3)),
    *(rows(1), columns(1), rows(8), columns(17)),
    *(frame(2, LENGTH, 3), frame(2, 3, LENGTH), frame(LENGTH, 2, 3), frame(2, 3, 2, LENGTH)),
    *(frame(reduced(2), LENGTH), frame(reduced(3), 2, LENGTH), frame(LENGTH, reduced(2), 3)),
    *(frame(2, 1, LENGTH, reduced(3)), frame(2, reduced(2), 2, LENGTH, 2)),
    frame(2, 1, LENGTH, 1, 2, 2),
)
# Half the cases lay their inputs out alike. The others catch one's strides used for another.
ALIKE = "alike"
_SECOND_LAYOUTS = (any_of(ALIKE, ALIKE, "contiguous", "step2"),)

_DRAWN_FROM = (list, range)
_FULL_EFFORT = (10, 4)
_FLOAT_SHARE = 0.55  # Of a budget; floats have recipes of their own, so they are covered apart.
_COMMON_DTYPES = {"float32": 3, "int32": 2, "int64": 2}
_MOST_GROWTH = 4e6  # The elements that a domain of long rows may add to one cover.
_SMALL = 1000  # Elements, below which a case costs a compiling backend far more than it shows.


@dataclass(frozen=True)
class Scope:
    """What a run asks for and what its container can hold. Nothing here comes from probing."""

    tier: str = "quick"
    dtypes: tuple[str, ...] = dtypes.ALL
    layouts: tuple[str, ...] = INPUTS
    odd_outs: tuple[str, ...] = ODD_OUTS
    devices: int = 1
    thinning: int = 1  # Keep one in this many small cases, and half the others.
    named: tuple[str, ...] = ()
    fuzz_seconds: float = 0.0  # For each op.
    seed: int = 0  # It moves every random choice.
    inputs: tuple[OwnArray, ...] = ()
    domains: tuple[tuple[str, Domain], ...] = ()  # By the op's name.
    sanitizers: tuple[str, ...] = ()  # The calls, of `SANITIZED_CALLS`, that the run asks for.

    def domain(self, op: Op) -> Domain:
        return dict(self.domains).get(op.name, Domain())


class Plan:
    """One suite's choice of cases for one op: the same on every machine and in every process."""

    def __init__(
        self, suite: str, op: Op, scope: Scope, paths: dict[str, str] | None = None
    ) -> None:
        self.op, self.scope = op, scope
        self.paths = {} if paths is None else paths  # By case id; see `Group.cases`.
        self.domain = scope.domain(op)
        self.full = scope.tier != "quick"
        self.layouts = scope.layouts
        self.outs = [name for name in scope.layouts if name in OUTS and op.out]
        self._suite = suite
        self._seeds = self._stream()

    def _stream(self, *request: object) -> Random:
        """Each request draws from its own stream, so that a change to one moves no other."""
        words = (self._suite, self.op.name, self.scope.seed, request)
        return Random(zlib.crc32(repr(words).encode()))

    def cover(
        self,
        *,
        cross: Sequence[str] = (),
        pairs: bool = True,
        defaults: bool = False,
        extra: int = 0,
        elements: float = float("inf"),
        turn: int = 0,
        apart: bool = True,
        **factors: Levels,
    ) -> Iterator[Case]:
        """Cases over the given levels of some factors, and the usual levels of the others.

        They hold every combination of the factors in `cross`, then every pair of levels, then
        `extra` random points, and stop early at `elements` elements of a sort's cost; the full
        tier has ten and four times as many. A level that is repeated is drawn more often, and one
        that the op or the container lacks is dropped. See `levels.py` for what a level can be.
        With `defaults`, the arguments that are given no levels are left out of the call.
        Another `turn` makes every random choice anew. Floats and the other dtypes are
        covered `apart`; otherwise an integer that draws a recipe of floats gets `medley.all`.
        """
        more_points, more_elements = _FULL_EFFORT if self.full else (1, 1)
        if defaults:
            factors = self.op.signature.default_levels() | factors
        space, random = self.space(factors), self._stream(cross, factors, turn)
        floats = _among(space["dtype"], dtypes.FLOATS)
        others = _among(space["dtype"], (*dtypes.INTEGERS, "bool"))
        if floats and not apart:
            floats, others = list(space["dtype"]), []
        for names, like, share in (
            (floats, "float32", _FLOAT_SHARE),
            (others, "int32", 1 - _FLOAT_SHARE),
        ):
            share = share if floats and others else 1
            levels = {
                **space,
                "dtype": names,
                "values": _among(space["values"], recipes.names_for(like)),
            }
            if not all(levels.values()):
                continue
            room = elements * more_elements * share / self.op.accept.cost
            growth = _MOST_GROWTH * more_elements * share / self.op.accept.cost
            for point in _points(levels, cross, pairs, round(extra * more_points * share), random):
                if point["values"] not in recipes.names_for(point["dtype"]):
                    point["values"] = "medley.all"
                planned = self.case_at(point, _seed(random))
                case = self.domain.nearest(planned, spread=True)
                if case is None or not self.op.signature.has_agreed_answer(case):
                    continue
                room -= case.size
                growth -= max(case.size - planned.size, 0)
                thinning = self.scope.thinning
                if case.seed % (thinning if case.size < _SMALL else min(thinning, 2)) == 0:
                    yield case
                if min(room, growth) <= 0:
                    break

    def case(self, dtype: str, shape: tuple[int, ...], **fields: Any) -> Iterator[Case]:
        """One case, if the run covers its dtype and the container its layouts."""
        fields.setdefault("seed", _seed(self._stream(dtype, shape, fields)))
        case = Case(self.op, dtype, shape, **fields).in_form()
        if case.has_second_input and case.second_layout is None:
            case = case.but(second_layout=case.layout)
        if self.domain and not case.objection and self.domain.allows("call", case.call):
            case = self.domain.nearest(case) or case
        possible = {*self.layouts, *self.scope.odd_outs}
        if case.dtype in self.scope.dtypes and possible.issuperset((case.layout, *case.outs)):
            yield case

    def seed(self) -> int:
        return _seed(self._seeds)

    def space(self, factors: Mapping[str, Levels]) -> dict[str, Levels]:
        """The levels of every factor that the op has: those given, and else the usual ones."""
        signature = self.op.signature
        possible = [name for name in signature.dtypes if name in self.scope.dtypes]
        space: dict[str, Levels] = {
            "dtype": [name for name in possible for _ in range(_COMMON_DTYPES.get(name, 1))],
            "values": ("random",),
            "length": (range(2, 40),),
            "frame": FRAMES,
            "layout": ("contiguous",),
            "second_layout": _SECOND_LAYOUTS,
            "out": (None,),
            "call": ("plain",),
            **signature.levels(),
        }
        if len(signature.results) > 1 and signature.out:
            space["out_indices"] = (None,)
        for name, levels in factors.items():
            if name in space:
                space[name] = levels
            else:  # It is another op's factor, or else a mistake.
                others = _factors_of(*all_ops().values())
                one_of("factor", name, {"out_indices", *space, *others})
        if signature.rank == 1:
            space["frame"] = (VECTOR,)
        space["dtype"] = _among([_first(level, possible) for level in space["dtype"]], possible)
        space["layout"] = _among(space["layout"], self.layouts)
        space["second_layout"] = _among(space["second_layout"], (ALIKE, *self.layouts))
        odd_outs = self.scope.odd_outs * signature.out
        for name in space.keys() & {"out", "out_indices"}:
            space[name] = _among(space[name], (None, *self.outs, *odd_outs))
        return self._within_the_domain(space, factors) if self.domain else space

    def _within_the_domain(
        self, space: dict[str, Levels], asked: Mapping[str, Levels]
    ) -> dict[str, Levels]:
        """Drop the levels that the domain rules out, so that the budget goes to the others.

        A factor that is left without any ends the cover if that is about calls of another kind,
        and otherwise gets what the domain allows. Sizes are moved case by case, in `cover`.
        """
        domain, signature = self.domain, self.op.signature
        held = domain.allowed("dtype", (d for d in signature.dtypes if d in self.scope.dtypes))
        if domain.binds("dtype", "kind"):
            needs_its_dtypes = "gradient" in str(space["call"]) or "quantized" in str(space["call"])
            space["dtype"] = _among(space["dtype"], held) or held * (not needs_its_dtypes)
        space["call"] = _among(space["call"], domain.allowed("call", CALLS))
        laid = domain.allowed("layout", self.layouts)
        space["layout"] = _among(space["layout"], laid) or laid
        outs = [out for out in (None, *ALL_OUTS) if domain.allows("out", out or "none")]
        if None not in outs and "out" not in asked:
            space["out"] = ("contiguous",)
        space["out"] = _among(space["out"], outs)
        if "no-nan" in domain.changes:
            numbers = [name for name in recipes.WITH_VARIANTS if not name.startswith("nan-")]
            space["values"] = _among(space["values"], numbers) or space["values"]
        for name, usual in signature.choices.items():
            if domain.binds(factor := factor_of(name)):
                allowed = domain.choices(factor, usual)
                space[factor] = allowed + [UNSET] * (usual[0] in allowed)
        return space

    def case_at(self, point: Mapping[str, Level], seed: int) -> Case:
        """The case for one value of each factor of the `space`."""
        signature, layout, out = self.op.signature, point["layout"], point["out"]
        shape, args = signature.draw(point, as_frame(point["frame"]), seed)
        further_outs = [point.get("out_indices") or out] * (len(signature.results) - 1)
        outs = () if out is None else (out, *further_outs)
        setting = (point["values"], seed, layout, outs, point["call"])
        case = Case(self.op, point["dtype"], shape, args, *setting).in_form()
        if not case.has_second_input:
            return case
        second = point["second_layout"]
        return case.but(second_layout=layout if second == ALIKE else second)


@lru_cache(maxsize=1)
def _factors_of(*ops: Op) -> set[str]:
    return {factor for op in ops for factor in op.signature.levels()}


def _seed(random: Random) -> int:
    return 1 + below(random, 99_999)


def _points(
    levels: Mapping[str, Levels], cross: Sequence[str], pairs: bool, extra: int, random: Random
) -> Iterator[dict[str, Level]]:
    distinct = [_distinct(choices) for choices in levels.values()]
    numbered = [[*map(d.index, given)] for d, given in zip(distinct, levels.values(), strict=True)]
    covering = Covering(numbered, random)
    crossed = [at for at, name in enumerate(levels) if name in cross]
    for stage in (covering.crossing(crossed) if crossed else (), covering.pairs() if pairs else ()):
        for numbers in stage:
            yield _drawn(levels, (d[n] for d, n in zip(distinct, numbers, strict=True)), random)
    for _ in range(extra):
        yield _drawn(levels, map(list, levels.values()), random)


def _drawn(names: Iterable[str], levels: Iterable[Level], random: Random) -> dict[str, Level]:
    point = {}
    for name, level in zip(names, levels, strict=True):
        while isinstance(level, _DRAWN_FROM):
            level = level[below(random, len(level))]
        point[name] = level
    return point


def _first(level: Level, possible: Levels) -> Level:
    if not isinstance(level, FirstOf):
        return level
    return next((name for name in level.dtypes if name in possible), None)


def _distinct(levels: Levels) -> list[Level]:
    return [level for at, level in enumerate(levels) if level not in levels[:at]]


def _among(levels: Levels, possible: Levels) -> list[Level]:
    kept = [_among(level, possible) if isinstance(level, list) else level for level in levels]
    return [level for level in kept if (level if isinstance(level, list) else level in possible)]
