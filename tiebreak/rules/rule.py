"""A rule: one promise, who makes it, and the check that it was kept."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from tiebreak.verdicts import BufferMap, Excerpt

if TYPE_CHECKING:
    from tiebreak.rules.evidence import Evidence

MUST, SHOULD, OFF = "must", "should", "off"


class Stage(IntEnum):
    """When a rule runs. Values are judged only on results of the right form."""

    CALL = 0
    FORM = 1
    VALUES = 2
    RESULTS = 3
    MEMORY = 4  # Runs whatever happened before.


@dataclass(frozen=True)
class Violation:
    """`test` is an expression that holds for a right kernel and not for this one.

    It may use the names that a standalone script defines (see explain/script.py). An advisory
    violation only warns, whatever its rule's level.
    """

    message: str
    test: str = ""
    excerpt: Excerpt | None = None
    buffer: BufferMap | None = None
    advisory: bool = False


Check = Callable[["Evidence"], Violation | None]


@dataclass(frozen=True)
class Rule:
    """`level` is the torch contract's. `deed` completes "sort ..." in a finding's title."""

    id: str
    deed: str
    promise: str
    source: str
    check: Check | None
    stage: Stage
    level: str = MUST
    families: Collection[str] | None = None
    on_indices: bool = False


RULES: dict[str, Rule] = {}

# Sources that several rules cite.
DOCSTRING = "the op's PyTorch docstring"
CPU_KERNELS = "what PyTorch's CPU kernels do and its tests assert"
OUT_NOTES = 'PyTorch\'s "Out Notes"'
DEFINITION = "the op's definition"


def rule(
    id: str,
    deed: str,
    source: str,
    stage: Stage,
    *,
    level: str = MUST,
    families: Collection[str] | None = None,
    on_indices: bool = False,
) -> Callable[[Check], Check]:
    """Register a check, whose docstring is the promise. The earlier rule names a failure."""

    def register(check: Check) -> Check:
        promise = " ".join((check.__doc__ or "").split())
        RULES[id] = Rule(id, deed, promise, source, check, stage, level, families, on_indices)
        return check

    return register
