"""Inputs of any size whose results have a closed form, as formulas of row and column.

Each row is a shuffle of 0 to length - 1, its elements' ranks, put through a function. The element
that decides the result, the needle, lies at an odd index near the end: one that neither 32 bits nor
a float32 can hold once the row is long enough. Formulas use only the operators of int64 arrays, so
any library can evaluate them on its device, a block at a time. Values lie in 0 to 127.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tiebreak import dtypes
from tiebreak.cases import validity
from tiebreak.cases.case import Case
from tiebreak.dtypes import Array
from tiebreak.errors import NotRun
from tiebreak.rules.contracts import Contract

# Rows repeat with this period, which divides no power of two: an offset that wraps changes the row.
_KINDS = 23
_LEVELS = 96
_MARKS = 8

# Of a rounded result: twice bfloat16's roundoff, and under half the step between kinds of row.
# These cases ask which elements were used; other suites ask how accurately.
SLACK = 2.0**-7


def _require(condition: object, need: str) -> None:
    if not condition:
        raise NotRun(f"a huge case has a closed form only with {need}")


class Form:
    """`slack` is the relative error that values may have, and `rule` judges them."""

    rule = "order.values"
    slack = 0.0

    def __init__(self, case: Case, contract: Contract, upload: Callable[[Array], Any]) -> None:
        """`upload` puts a small table where the formulas are evaluated."""
        self.case, self.contract, self.upload = case, contract, upload
        self.rows, self.length = case.rows, case.length
        self.needle_rank = 0
        self._settle()
        # Ranks that are neighbours lie far apart; times a column, this still fits in 63 bits.
        steps = itertools.count(int(0.618 * min(self.length, 2**26)))
        self._step = next(step for step in steps if math.gcd(step, self.length) == 1)
        self._run = -(-self.length // _LEVELS)  # How many ranks share a value.

    def _settle(self) -> None:
        """Check the case's arguments, and set what depends on them."""

    def kind(self, row: Any) -> Any:
        return (row + self.case.seed) % _KINDS

    def rank(self, row: Any, column: Any) -> Any:
        needle = ((self.length - 2) | 1) - 2 * self.kind(row)
        return (column * self._step + (self.needle_rank - needle * self._step)) % self.length

    def level(self, rank: Any) -> Any:
        """Never falls as the rank rises, and gives the needle's rank a value of its own."""
        return rank // self._run + (rank >= self.needle_rank) + (rank > self.needle_rank)

    def x(self, row: Any, column: Any) -> Any:
        return self.level(self.rank(row, column)) + self.kind(row)

    def expected(self, row: Any, position: Any) -> Any:
        """The values at these positions of the result's rows."""
        raise NotImplementedError


class Sorted(Form):
    def _settle(self) -> None:
        case = self.case
        _require(case.arg("sorted") is not False, "sorted=True")
        self._falls = bool(case.arg("descending") or case.arg("largest"))
        self.needle_rank = self.length - 1 if self._falls else 0
        if case.op.family == "pairs":
            self.rule = "pairs.order"
            whole = not case.arg("begin_bit") and case.arg("end_bit") is None
            _require(whole and case.arg("payload") == "int64", "every bit and an int64 payload")

    def expected(self, row: Any, position: Any) -> Any:
        rank = self.length - 1 - position if self._falls else position
        return self.level(rank) + self.kind(row)


class Selected(Form):
    rule = "select.value"

    def _settle(self) -> None:
        name, last = self.case.op.name, self.length - 1
        if name == "kthvalue":
            self.needle_rank = self.case.args["k"] - 1
        else:
            self.needle_rank = last // 2 if "median" in name else last if "max" in name else 0
        _require(self.length % 2 or not self.contract.averages(self.case), "an odd length")

    def expected(self, row: Any, position: Any) -> Any:
        return self.level(self.needle_rank) + self.kind(row)


class Mode(Form):
    """The greatest value is the most frequent, by the needle alone."""

    rule = "mode.frequent"

    def level(self, rank: Any) -> Any:
        return _LEVELS - (rank - 1 + (rank == 0)) // self._run

    def expected(self, row: Any, position: Any) -> Any:
        return _LEVELS + self.kind(row)


class Soft(Form):
    """At a strength so small that only ties pool: the sorted values, or the mean ranks of ties."""

    rule = "value.accurate"
    slack = SLACK

    def _settle(self) -> None:
        case = self.case
        most = 1 / math.ceil(self.length / _LEVELS) if case.op.name == "soft_rank" else 1
        _require(case.arg("regularization") == "l2" and not case.arg("descending"), "ascending l2")
        _require(case.arg("regularization_strength") <= most, "a strength that pools only ties")

    def level(self, rank: Any) -> Any:
        return rank // self._run + 1

    def expected(self, row: Any, position: Any) -> Any:
        if self.case.op.name == "soft_sort":
            return self.level(position) + self.kind(row)
        starts = np.arange(0, self.length, self._run)
        means = (starts + 1 + np.minimum(starts + self._run, self.length)) / 2
        return self.upload(means)[self.rank(row, position) // self._run]


class Folded(Form):
    """The needle and a few twos, among zeros; or among ones, where that keeps the result exact."""

    def _settle(self) -> None:
        case, name = self.case, self.case.op.name
        _require(case.arg("p") in (2, None), "p=2")
        _require(self.length > (case.arg("correction") or 0), "a length above the correction")
        counts = name == "sum" and case.result_dtype("values") == "int64"
        self._rest = int(counts or name == "prod")
        self.rule = "value.exact" if name in ("sum", "prod") else "value.accurate"
        self.slack = 0.0 if name in ("sum", "prod") else SLACK

    def _needle(self, kind: Any) -> Any:
        return 30 + kind  # Its exponential outweighs those of 2^40 zeros.

    def x(self, row: Any, column: Any) -> Any:
        rank, needle = self.rank(row, column), self._needle(self.kind(row))
        return (rank == 0) * (needle - 2) + (rank < _MARKS) * (2 - self._rest) + self._rest

    def expected(self, row: Any, position: Any) -> Any:
        length, twos = self.length, min(self.length, _MARKS) - 1
        needle, rest = self._needle(np.arange(float(_KINDS))), length - 1 - twos
        total, squares = needle + 2 * twos + self._rest * rest, needle**2 + 4 * twos
        variance = (squares - total**2 / length) / (length - (self.case.arg("correction") or 0))
        results = {
            "sum": lambda: total,
            "mean": lambda: total / length,
            "prod": lambda: needle * 2**twos,
            "var": lambda: variance,
            "std": lambda: np.sqrt(variance),
            "norm": lambda: np.sqrt(squares),
            "logsumexp": lambda: np.log(np.exp(needle) + twos * math.exp(2) + rest),
        }
        return self.upload(results[self.case.op.name]())[self.kind(row)]


class Product(Form):
    """The matrix has a 2 on each cell of its antidiagonal, and x is the dense operand."""

    rule = "value.accurate"
    ENTRY = 2

    def _settle(self) -> None:
        self.rows, columns, self.length = self.case.shape
        _require(self.rows == columns, "a square matrix")

    def column(self, row: Any) -> Any:
        return self.rows - 1 - row

    def expected(self, row: Any, position: Any) -> Any:
        return self.ENTRY * self.x(self.column(row), position)


FORMS: dict[str, type[Form]] = {
    **dict.fromkeys(("sort", "argsort", "msort", "topk", "sort_by_key"), Sorted),
    **dict.fromkeys(("kthvalue", "median", "nanmedian"), Selected),
    **dict.fromkeys(("max", "min", "argmax", "argmin", "amax", "amin"), Selected),
    "mode": Mode,
    **dict.fromkeys(("soft_sort", "soft_rank"), Soft),
    **dict.fromkeys(("sum", "mean", "prod", "var", "std", "norm", "logsumexp"), Folded),
    "csr_t_matmul": Product,
}


def form_of(case: Case, contract: Contract, upload: Callable[[Array], Any]) -> Form:
    """Raises NotRun for a case that has no closed form."""
    _require(case.op.name in FORMS, "a built-in op")
    _require(validity.refusal(case) is None and 0 not in case.shape, "valid input and no empty dim")
    _require(len(case.shape) in (1, 2) or case.op.family == "sparse", "one or two dims")
    _require(case.layout in ("contiguous", "step2") and not case.outs, "a plain layout and no out")
    _require(dtypes.KIND[case.dtype] != "bool", "a dtype of 8 bits or more")
    return FORMS[case.op.name](case, contract, upload)
