"""The rules on results, for those that are too large to leave their device."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from tiebreak import dtypes
from tiebreak.cases.case import Case
from tiebreak.dtypes import Array
from tiebreak.errors import Unsupported, describe
from tiebreak.rules.closed_forms import Form
from tiebreak.rules.engine import Breach, Judgement
from tiebreak.rules.phrases import first
from tiebreak.rules.rule import OFF, RULES, Violation

# How a kernel says that it was not written for this size. A failed launch says no such thing.
_STATES_A_LIMIT = re.compile(
    r"at most|up to|(more|less|fewer|larger|greater) than|too (large|big|long|many)|exceed|limit"
    r"|(over|under|below) \d|2(\^|\*\*)\d\d|214748364\d|429496729\d|INT(32)?_MAX|32.?bit",
    re.IGNORECASE,
)
_FROM_THE_DEVICE = re.compile(
    r"(CUDA|HIP) error|Error \[CUDA\]|cudaError|CUDA_ERROR", re.IGNORECASE
)


class Blocks(Protocol):
    """Elementwise work on the results' device."""

    def download(self, array: Any) -> Array: ...
    def over(self, rows: int, columns: int) -> Iterator[tuple[tuple[slice, slice], Any, Any]]: ...
    def cast(self, block: Any, dtype: str) -> Any: ...
    def zeros(self, count: int, dtype: str) -> Any: ...


class Broken(Exception):
    """The first broken rule's id, and the message."""


def as_rows(case: Case, array: Any, rows: int) -> Any:
    """A view of the input or a result, with one slice of the op in each row."""
    along_columns = len(case.shape) == 2 and case.axes == (0,)
    return array.reshape(-1, rows).T if along_columns else array.reshape(rows, -1)


def judge_error(form: Form, error: BaseException) -> Judgement:
    """Raises Unsupported for a refusal that names a limit on size."""
    text = describe(error)
    deliberate = not isinstance(error, ArithmeticError) and not _FROM_THE_DEVICE.search(text)
    if isinstance(error, NotImplementedError) or (deliberate and _STATES_A_LIMIT.search(text)):
        raise Unsupported(f"it refuses this size: {text}")
    return judgement(form, "call.accepts", f"raised {text}")


def judge_results(
    form: Form, results: Mapping[str, Any], offered: Collection[str], blocks: Blocks
) -> Judgement:
    """`results` is empty if the call returned something other than arrays."""
    try:
        _check_form(form, results, offered, blocks)
        _Reader(form, results, blocks).check()
    except Broken as broken:
        return judgement(form, *broken.args)
    lacks_indices = "indices" in form.case.results and "indices" not in results
    return Judgement((), ("index.valid", "index.matches") * lacks_indices, None)


def judgement(form: Form, rule: str, message: str) -> Judgement:
    level = form.contract.level(RULES[rule], form.case.op.name)
    if level == OFF:
        raise Unsupported(f"the {form.contract.name} contract leaves {rule} open")
    return Judgement((Breach(RULES[rule], level, Violation(message)),), (), None)


def _check_form(
    form: Form, results: Mapping[str, Any], offered: Collection[str], blocks: Blocks
) -> None:
    case = form.case
    if len(results) < len(offered):
        raise Broken("result.structure", f"did not return {' and '.join(offered)}")
    for name, result in results.items():
        if (shape := tuple(result.shape)) != case.result_shape:
            raise Broken("result.shape", f"{name} has shape {shape}, not {case.result_shape}")
        got = dtypes.name_of(blocks.download(result[(slice(1),) * len(shape)]))
        if got not in (allowed := form.contract.result_dtypes(case, name)):
            raise Broken("result.dtype", f"{name} is {got}, not {allowed[0]}")


class _Reader:
    """Accepts any legal index, by working out the element that it points at."""

    def __init__(self, form: Form, results: Mapping[str, Any], blocks: Blocks) -> None:
        self._form, self._blocks, case = form, blocks, form.case
        rows = {name: as_rows(case, result, form.rows) for name, result in results.items()}
        self._width = next(iter(rows.values())).shape[1]
        pairs = case.op.family == "pairs"  # Each key's payload is its index.
        self._values = rows.get("keys" if pairs else "values")
        self._indices = rows.get("values" if pairs else "indices")
        self._stable = pairs or case.arg("stable")
        # Indices that match their values and rise through every tie are distinct already.
        repeats = self._indices is not None and self._width > 1 and not self._stable
        self._taken = blocks.zeros(form.rows * form.length, "bool") if repeats else None

    def check(self) -> None:
        form, cast = self._form, self._blocks.cast
        for place, row, position in self._blocks.over(form.rows, self._width):
            self._corner = place[0].start, place[1].start
            right = form.expected(row, position)
            if self._values is not None:
                self._check_values(cast(self._values[place], "float64"), cast(right, "float64"))
            if self._indices is not None:
                self._check_indices(cast(self._indices[place], "int64"), right, row)
        if self._taken is not None:
            spans = (place[1] for place, _, _ in self._blocks.over(1, len(self._taken)))
            taken = sum(int(self._taken[s.start + (s.start > 0) : s.stop].sum()) for s in spans)
            if missing := form.rows * self._width - taken:
                raise Broken("index.valid", f"{missing} indices repeat another in their row")

    def _check_values(self, values: Any, right: Any) -> None:
        form = self._form
        if form.slack:
            dtype = form.case.result_dtype("values")
            wrong = ~(abs(values - right) <= form.slack * right + dtypes.least_normal(dtype))
        else:
            wrong = values != right
        self._forbid(wrong, form.rule, "the value is {}, not {}", values, right)

    def _check_indices(self, indices: Any, right: Any, row: Any) -> None:
        form = self._form
        outside = (indices < 0) | (indices >= form.length)
        self._forbid(outside, "index.valid", "the index {} is outside the row", indices)
        found = form.x(row, indices)
        rule = form.rule if self._values is None else "index.matches"
        self._forbid(found != right, rule, "the index {} holds {}, not {}", indices, found, right)
        if self._stable:
            before, after = indices[:, :-1], indices[:, 1:]
            swapped = (found[:, :-1] == found[:, 1:]) & (before >= after)
            self._forbid(swapped, "order.stable", "a tie has index {} before {}", before, after)
        if self._taken is not None:
            self._taken[row * form.length + indices] = True

    def _forbid(self, wrong: Any, rule: str, message: str, *shown: Any) -> None:
        if not wrong.any():
            return
        download = self._blocks.download
        at = first(download(wrong)) or (0, 0)
        numbers = (np.broadcast_to(download(block), tuple(wrong.shape))[at] for block in shown)
        row, position = (start + step for start, step in zip(self._corner, at, strict=True))
        rule = self._form.rule if self._form.case.op.family == "pairs" else rule
        raise Broken(rule, f"in row {row} at position {position}, {message.format(*numbers)}")
