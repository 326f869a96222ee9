"""aminmax and var_mean, which each give the results of two reductions."""

from dataclasses import replace

import numpy as np

from tiebreak import dtypes
from tiebreak.cases.accept import Exact, WithinBound
from tiebreak.cases.call import Dims, Shape
from tiebreak.cases.closed_forms import SLACK, Block, ClosedForm, require
from tiebreak.cases.signature import Signature
from tiebreak.ops._shared import built_in, first_wrong
from tiebreak.ops.extremes import EXTREME
from tiebreak.ops.reductions import VARIANCE, VARIANCE_RULES
from tiebreak.rules.checks import rule
from tiebreak.rules.evidence import Evidence, same
from tiebreak.rules.rule import DOCSTRING, Stage, Violation
from tiebreak.tolerances import fused


@rule("select.both", "picked the wrong extreme", DOCSTRING, Stage.VALUES)
def both_extremes(evidence: Evidence) -> Violation | None:
    """The least and the greatest element come in that order, and both are NaN if any element is.
    Where the two zeros tie, either is right."""
    for name, got in evidence.results.items():
        right = evidence.expected[name].astype(got.dtype)
        wrong = ~same(got, right) & evidence.promised.reshape(got.shape)
        if violation := first_wrong(name, got, right, wrong):
            return violation
        zeros = dtypes.comparable(got) == 0
        if dtypes.is_float(got) and zeros.any() and not evidence.contract.flushes_subnormals:
            in_row = (dtypes.bits(evidence.x) == dtypes.bits(got).reshape(-1, 1)).any(axis=1)
            wrong = zeros & ~np.reshape(in_row, got.shape)
            if violation := first_wrong(name, got, right, wrong):
                return violation
    return None


class _Extremes(ClosedForm):
    """The needle is the greatest element, and the last element before it the least."""

    rule, values = "select.both", "max"

    def x(self, row: Block, column: Block) -> Block:
        is_greatest, is_least = (self.rank(row, column + step) == 0 for step in (0, 1))
        return self.kind(row) + 1 + 2 * is_greatest - 1 * is_least

    def settle(self) -> None:
        require(self.length > 1, "two elements in a row")

    def expected(self, row: Block, position: Block) -> Block:
        return self.kind(row) + 3

    def further_results(self, row: Block, position: Block) -> dict[str, Block]:
        return {"min": self.kind(row)}


class _Moments(ClosedForm):
    """The needle among zeros."""

    rule, slack, values = "value.accurate", SLACK, "var"

    def settle(self) -> None:
        require(self.length > 1 and self.call.arg("correction") == 1, "two elements, correction=1")

    def x(self, row: Block, column: Block) -> Block:
        return (self.rank(row, column) == 0) * (30 + self.kind(row))

    def _mean_power(self, row: Block, power: int) -> Block:
        return self.upload(np.arange(128.0) ** power / self.length)[30 + self.kind(row)]

    def expected(self, row: Block, position: Block) -> Block:
        return self._mean_power(row, 2)

    def further_results(self, row: Block, position: Block) -> dict[str, Block]:
        return {"mean": self._mean_power(row, 1)}


OPS = (
    built_in(
        "aminmax",
        Signature(
            dims=Dims.ONE_OR_NONE,
            shape=Shape.REDUCED,
            results=("min", "max"),
            needs_an_element=True,
        ),
        Exact(
            rules=("select.both",),
            revealing=EXTREME.revealing,
            gradient_bound=fused.aminmax_gradient_bound,
            closed_form=_Extremes,
            streams=True,
            family="extreme",
        ),
    ),
    built_in(
        "var_mean",
        replace(VARIANCE, results=("var", "mean"), out=False),
        WithinBound(
            streams=True,
            rules=VARIANCE_RULES,
            bound=fused.var_mean_bound,
            gradient_bound=fused.var_mean_gradient_bound,
            closed_form=_Moments,
            cost=3.0,
        ),
    ),
)
