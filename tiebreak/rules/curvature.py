"""The rule on second derivatives, judged in float64 against differences of the oracle's first."""

from functools import partial

import numpy as np

import refimpl
from tiebreak.dtypes import Array
from tiebreak.rules import phrases
from tiebreak.rules.evidence import Evidence
from tiebreak.rules.rule import DEFINITION, Stage, Violation, rule

# With this step, a central difference of well-scaled data is good to about 1e-9.
_STEP = 2.0**-20
_AGREEMENT = 1e-5


def _slope(ahead: Array, here: Array, behind: Array) -> tuple[Array, Array]:
    """The central difference, and how far from it a derivative may be.

    At a kink the two one-sided differences part, and anything between them is accepted.
    """
    forward, backward = (ahead - here) / _STEP, (here - behind) / _STEP
    slope = (forward + backward) / 2
    scale = np.abs(slope).max(initial=0) + np.abs(here).max(initial=0)
    return slope, np.full(
        slope.shape, np.abs(forward - backward).max(initial=0) + _AGREEMENT * scale
    )


@rule("gradient.second", "has the wrong second derivative", DEFINITION, Stage.RESULTS)
def second(e: Evidence) -> Violation | None:
    """A gradient that can be differentiated again gives the right result."""
    if e.seen.second is None or e.values_are_wrong or e.case.dtype != "float64":
        return None
    x, upstream, direction = (
        e.inputs.arrays[name].array for name in ("x", "upstream", "direction")
    )
    points = [x + step * direction for step in (_STEP, 0, -_STEP)]
    op = e.case.op
    vjp = getattr(refimpl, f"{op.name}_vjp", None) or partial(refimpl.vjp, op.name)
    gradients = [vjp(point, upstream, **e.keywords) for point in points]
    answers = [op.oracle(point, **e.keywords) for point in points]
    values = [answer[0] if isinstance(answer, tuple) else answer for answer in answers]
    if "indices" in e.results:  # Follow the kernel's own choice of order and of ties.
        picked = [np.take_along_axis(e.slices.rows(point), e.indices, 1) for point in points]
        restore = e.slices.restore if op.family == "sort" else lambda rows: rows
        values = [restore(rows).reshape(e.case.result_shape) for rows in picked]
    names = ("second_of_x", "second_of_upstream")
    for name, got, samples in zip(names, e.seen.second, (gradients, values), strict=True):
        right, bound = _slope(*samples)
        place = phrases.first(np.asarray(~(np.abs(got - right) <= bound) & np.isfinite(bound)))
        if place is not None:
            where = phrases.subscript(name, place)
            return Violation(
                f"{where} is {got[place]}, not {right[place]:.9g}",
                f"close({where}, {phrases.code(right[place])}, {phrases.code(bound[place])})",
                phrases.flat_excerpt(name, right, got, place),
            )
    return None
