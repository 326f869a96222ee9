"""sort, argsort, msort and topk."""

from typing import Any

from tiebreak.cases.accept import Ordering
from tiebreak.cases.call import Dims, Meaning, Shape
from tiebreak.cases.closed_forms import Block, ClosedForm, require
from tiebreak.cases.levels import any_of
from tiebreak.cases.signature import AnyCall, Signature
from tiebreak.ops._shared import BOTH, INDICES, NO_YES, YES_NO, built_in, past_float32
from tiebreak.tolerances import selections

_OPTIONS = {"descending": NO_YES, "stable": NO_YES}


class Sorted(ClosedForm):
    @classmethod
    def arguments(cls, signature: Meaning, length: int) -> dict[str, Any]:
        if signature.least_k is not None:
            return {"k": min(length, 33)}
        return {"stable": True} if signature.results == BOTH else {}

    def settle(self) -> None:
        require(self.call.arg("sorted") is not False, "sorted=True")
        self.stable = bool(self.call.arg("stable"))
        self._falls = bool(self.call.arg("descending") or self.call.arg("largest"))
        self.needle_rank = self.length - 1 if self._falls else 0

    def expected(self, row: Block, position: Block) -> Block:
        rank = self.length - 1 - position if self._falls else position
        return self.level(rank) + self.kind(row)


class _Argsort(Signature):
    def in_form(self, call: AnyCall) -> AnyCall:
        """PyTorch takes `out` only together with `stable`."""
        call = super().in_form(call)
        return call.with_args(stable=call.arg("stable")) if call.outs else call


_LONG = past_float32("alternating", "uint8")

OPS = (
    built_in(
        "sort",
        Signature(results=BOTH, options=_OPTIONS, out_may_be_input=True),
        Ordering(aims=_LONG, closed_form=Sorted, gradient_bound=selections.sort_gradient_bound),
    ),
    built_in(
        "argsort",
        _Argsort(results=INDICES, options=_OPTIONS),
        Ordering(aims=_LONG, closed_form=Sorted),
    ),
    built_in(
        "msort",
        Signature(dims=Dims.NONE, out_may_be_input=True),
        Ordering(closed_form=Sorted, gradient_bound=selections.msort_gradient_bound),
    ),
    built_in(
        "topk",
        Signature(
            shape=Shape.FIRST_K,
            results=BOTH,
            least_k=0,
            options={"largest": YES_NO, "sorted": YES_NO},
        ),
        Ordering(
            # The first k of `everything` are all NaN or infinite, and show nothing else.
            revealing=(
                any_of("random", "random", "clusters", "peaks.comb"),
                any_of("medley.all", "medley.all", "everything"),
                any_of("neighbours.crowded", "pairs", "late-peaks", "nan-once"),
            ),
            cost=0.5,
            streams=True,
            aims=past_float32("last-greatest", "uint8"),
            closed_form=Sorted,
            gradient_bound=selections.topk_gradient_bound,
        ),
    ),
)
