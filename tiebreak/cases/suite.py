"""Suites, and the groups of cases that they give each op."""

import importlib
import itertools
import pkgutil
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points

from tiebreak.cases.case import Case
from tiebreak.cases.op import Op
from tiebreak.cases.plan import TIERS, Plan, Scope
from tiebreak.errors import UsageError, describe

# The suites that belong to no tier: the cases that `--case` names, and those of `tiebreak fuzz`.
NAMED, FUZZ = "named", "fuzz"
SANITIZERS = "sanitizers"  # It runs only if it is asked for.

Cases = Callable[[Plan], Iterable[Case]]


@dataclass(frozen=True)
class Suite:
    """`needs_indices`: a function that gives values alone cannot pass it.

    `as_given`: its cases are the user's, so one outside the domain is reported and never moved.
    `follows_paths`: each of its cases may depend on the paths that the earlier ones took.

    `runs_last`: a fault that it finds may cost the device, so the other suites go first.
    """

    name: str
    cases: Cases
    applies: Callable[[Op], bool]
    tiers: tuple[str, ...]
    needs_indices: bool
    needs_a_domain: bool = False
    as_given: bool = False
    follows_paths: bool = False
    runs_last: bool = False

    @property
    def summary(self) -> str:
        return " ".join((self.cases.__doc__ or "").split("\n\n")[0].split())


def suite(
    applies: Callable[[Op], bool] = lambda op: True,
    *,
    tiers: tuple[str, ...] = TIERS[:2],
    needs_indices: bool = False,
    needs_a_domain: bool = False,
    as_given: bool = False,
    follows_paths: bool = False,
    runs_last: bool = False,
) -> Callable[[Cases], Suite]:
    """Make a suite of a function from a Plan to cases. pytest collects it as one item an op."""
    return lambda cases: Suite(
        cases.__name__.replace("_", "-"),
        cases,
        applies,
        tiers,
        needs_indices,
        needs_a_domain,
        as_given,
        follows_paths,
        runs_last,
    )


@cache
def all_suites() -> dict[str, Suite]:
    """The built-in suites, and those in the modules of the `tiebreak.suites` entry points."""
    home = importlib.import_module("tiebreak.suites")
    modules = [f"{home.__name__}.{found.name}" for found in pkgutil.iter_modules(home.__path__)]
    suites: dict[str, Suite] = {}
    for name in modules + [entry.module for entry in entry_points(group="tiebreak.suites")]:
        try:
            members = vars(importlib.import_module(name)).values()
        except Exception as error:
            raise UsageError(f"cannot load the suites in {name}: {describe(error)}") from error
        for found in members:
            if isinstance(found, Suite) and suites.setdefault(found.name, found) is not found:
                raise UsageError(f"two suites are named {found.name!r}; rename the one in {name}")
    return dict(sorted(suites.items(), key=lambda item: item[1].runs_last))


@dataclass(frozen=True)
class Group:
    """One suite's cases for one op: the unit of work, and one pytest item."""

    suite: Suite
    op: Op
    scope: Scope
    shard: tuple[int, int] = (1, 1)

    @property
    def name(self) -> str:
        return f"{self.suite.name}[{self.op.name}]"

    def cases(self, paths: dict[str, str] | None = None) -> Iterator[Case]:
        """A suite puts into `paths` the id of each case whose path it wants to know, and the caller
        fills that in before it asks for the next."""
        index, count = self.shard
        is_steered = self.scope.domain(self.op) and not self.suite.as_given
        cases = self._planned(paths)
        cases = self._within_the_domain(cases) if is_steered else cases
        if self.suite.follows_paths:  # One shard runs it all.
            return cases if zlib.crc32(self.op.name.encode()) % count == index - 1 else iter(())
        return itertools.islice(cases, index - 1, None, count)

    def _within_the_domain(self, cases: Iterable[Case]) -> Iterator[Case]:
        """A suite may have changed a case since the plan gave it, or have made its own."""
        domain, seen = self.scope.domain(self.op), set()
        for planned in cases:
            is_inside = planned.data == domain.changes and planned in domain
            case = planned if is_inside else domain.nearest(planned, spread=True)
            if case is not None and case.id not in seen and case.call == planned.call:
                seen.add(case.id)
                yield case

    def _planned(self, paths: dict[str, str] | None) -> Iterator[Case]:
        """The suite's cases, and then those that the op adds to it."""
        plan = Plan(self.suite.name, self.op, self.scope, paths)
        yield from self.suite.cases(plan)
        for aim in self.op.accept.aims:
            if aim.suite == self.suite.name and self.scope.tier in aim.tiers:
                yield from plan.cover(
                    cross=aim.cross,
                    pairs=aim.pairs,
                    defaults=aim.defaults,
                    extra=aim.extra,
                    elements=aim.elements,
                    turn=0,
                    apart=True,
                    **aim.factors,
                )
