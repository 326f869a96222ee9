"""What a suite uses to say which factors to cross."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Any

from tiebreak import dtypes
from tiebreak.cases import points, recipes
from tiebreak.cases.case import Case, factor_of
from tiebreak.cases.covering import Covering, below
from tiebreak.cases.layouts import INPUTS, ODD_OUTS, OUTS
from tiebreak.cases.points import UNSET
from tiebreak.errors import one_of
from tiebreak.ops import Dims, Op, all_ops

TIERS = ("quick", "full", "huge")

FRAMES = (
    *("n", "n", "n", "3,n", "3,n", "n,3", "n,3", "1,n", "n,1", "8,n", "n,17", "2,n,3", "2,3,n"),
    *("n,2,3", "2*,n", "3*,2,n", "n,2*,3", "2,1,n,3*", "2,3,2,n", "2,2*,2,n,2", "2,1,n,1,2,2"),
)

_FULL_EFFORT = (10, 4)
_FLOAT_SHARE = 0.55  # Of a budget; floats have recipes of their own, so they are covered apart.
_COMMON_DTYPES = {"float32": 3, "int32": 2, "int64": 2}
_SMALL = 1000  # Elements, below which a case costs a compiling backend far more than it shows.

Levels = Sequence[Any]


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
    fuzz_seed: int = 0


class Plan:
    """One suite's choice of cases for one op: the same on every machine and in every process."""

    def __init__(self, suite: str, op: Op, scope: Scope) -> None:
        self.op, self.scope = op, scope
        self.full = scope.tier != "quick"
        self.layouts = scope.layouts
        self.outs = [name for name in scope.layouts if name in OUTS and op.out]
        self._random = Random(zlib.crc32(f"{suite} {op.name}".encode()))

    def cover(
        self,
        *,
        cross: Sequence[str] = (),
        pairs: bool = True,
        extra: int = 0,
        elements: float = float("inf"),
        **factors: Levels,
    ) -> Iterator[Case]:
        """Cases over the given levels of some factors, and the usual levels of the others.

        They hold every combination of the factors in `cross`, then every pair of levels, then
        `extra` random points, and stop early at `elements` elements of a sort's cost; the full
        tier has ten and four times as many. A level that is a list or a range is drawn from, and
        one that is repeated is drawn more often. A level that the op or container lacks is dropped.
        """
        more_points, more_elements = _FULL_EFFORT if self.full else (1, 1)
        space = self.space(factors)
        floats = _among(space["dtype"], dtypes.FLOATS)
        others = _among(space["dtype"], (*dtypes.INTEGERS, "bool"))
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
            room = elements * more_elements * share / self.op.cost
            for point in self._points(levels, cross, pairs, round(extra * more_points * share)):
                case = points.to_case(self.op, point, self.seed())
                room -= case.size
                thinning = self.scope.thinning
                if case.seed % (thinning if case.size < _SMALL else min(thinning, 2)) == 0:
                    yield case
                if room <= 0:
                    break

    def case(self, dtype: str, shape: tuple[int, ...], **fields: Any) -> Iterator[Case]:
        """One case, if the run covers its dtype and the container its layouts."""
        fields.setdefault("seed", self.seed())
        case = points.in_torch_form(Case(self.op, dtype, shape, **fields))
        possible = {*self.layouts, *self.scope.odd_outs}
        if dtype in self.scope.dtypes and possible.issuperset((case.layout, *case.outs)):
            yield case

    def seed(self) -> int:
        return 1 + below(self._random, 99_999)

    def space(self, factors: Mapping[str, Levels]) -> dict[str, Levels]:
        """The levels of every factor that the op has: those given, and else the usual ones."""
        op = self.op
        weighted = [name for name in op.dtypes for _ in range(_COMMON_DTYPES.get(name, 1))]
        space: dict[str, Levels] = {
            "dtype": weighted,
            "values": ("random",),
            "length": (range(2, 40),),
            "frame": FRAMES,
            "spelling": ("omitted",) if op.dims is Dims.NONE else points.SPELLINGS,
            "layout": ("contiguous",),
            "out": (None,),
            "call": ("plain",),
        }
        for name, default in op.defaults.items():
            others = [level for level in _levels_of(op, name) if level != default]
            unset = [UNSET] * 5 + [default]
            # `dtype=` hides the input's own accumulator, so most cases leave it out.
            if name == "dtype":
                space["result_dtype"] = [[unset] * 8 + others]
            else:
                space[name] = [unset] * (1 + len(others) // 2) + others
        if op.least_k is not None:
            space["k"] = points.KS
        if op.family == "pairs":
            space.update(bits=points.BIT_RANGES, begin_bit=(UNSET,), end_bit=(UNSET,))
        if len(op.results) > 1 and op.out:
            space["out_indices"] = (None,)
        for name, levels in factors.items():
            if one_of("factor", name, _factor_names() | set(space)) in space:
                space[name] = levels
        if op.family == "pairs":
            space["frame"] = ("n",)
        space["dtype"] = _among(space["dtype"], [n for n in op.dtypes if n in self.scope.dtypes])
        space["layout"] = _among(space["layout"], self.layouts)
        for name in space.keys() & {"out", "out_indices"}:
            space[name] = _among(space[name], (None, *self.outs, *self.scope.odd_outs * op.out))
        return space

    def _points(
        self, levels: Mapping[str, Levels], cross: Sequence[str], pairs: bool, extra: int
    ) -> Iterator[dict[str, Any]]:
        distinct = [_distinct(choices) for choices in levels.values()]
        numbered = [
            [*map(d.index, given)] for d, given in zip(distinct, levels.values(), strict=True)
        ]
        covering = Covering(numbered, self._random)
        crossed = [at for at, name in enumerate(levels) if name in cross]
        for stage in (
            covering.crossing(crossed) if crossed else (),
            covering.pairs() if pairs else (),
        ):
            for numbers in stage:
                yield self._drawn(levels, (d[n] for d, n in zip(distinct, numbers, strict=True)))
        for _ in range(extra):
            yield self._drawn(levels, map(list, levels.values()))

    def _drawn(self, names: Iterable[str], levels: Iterable[Any]) -> dict[str, Any]:
        point = {}
        for name, level in zip(names, levels, strict=True):
            while isinstance(level, list | range):
                level = level[below(self._random, len(level))]
            point[name] = level
        return point


@cache
def _factor_names() -> set[str]:
    """The factors that only some ops have."""
    names = {factor_of(name) for op in all_ops().values() for name in op.defaults}
    return names | {"k", "bits", "out_indices"}


def _levels_of(op: Op, name: str) -> Levels:
    return op.options.get(name) or op.traits.get(name) or (False, True)


def _distinct(levels: Levels) -> list[Any]:
    return [level for at, level in enumerate(levels) if level not in levels[:at]]


def _among(levels: Levels, possible: Levels) -> list[Any]:
    kept = [_among(level, possible) if isinstance(level, list) else level for level in levels]
    return [level for level in kept if (level if isinstance(level, list) else level in possible)]
