"""Runs a huge case: alone on the machine, within its free memory, and with no copy on the host."""

import math
import traceback
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from tiebreak import dtypes
from tiebreak.backends import machine
from tiebreak.backends.arrays import Placed
from tiebreak.backends.backend import Backend
from tiebreak.backends.blocks import Blocks, is_out_of_memory
from tiebreak.backends.trial import Trial
from tiebreak.cases.case import Case
from tiebreak.cases.inputs import Inputs
from tiebreak.errors import NotRun
from tiebreak.rules import Judgement, huge
from tiebreak.rules.calls import CRASH
from tiebreak.rules.closed_forms import Form, Product, form_of
from tiebreak.rules.contracts import Contract

_NO_ROOM = "the memory ran out"


def examine(
    backend: Backend,
    contract: Contract,
    case: Case,
    offered: Mapping[str, str],
    watch: AbstractContextManager[object],
) -> Judgement:
    """`offered` maps the function's results to their dtypes. Raises Unsupported or NotRun."""
    blocks = Blocks(backend.arrays)
    form = form_of(case, contract, blocks.upload)
    trial = Trial(backend.arrays, backend.kernels[case.op.name], case, Inputs({}, {}))
    with machine.turn(), watch:
        blocks.require(_bytes_needed(form, offered))
        try:
            with blocks.within_memory():
                return _examine(trial, form, offered, blocks)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # They hold the arrays.
            if is_out_of_memory(error):
                raise NotRun(_NO_ROOM) from None
            raise
        finally:
            trial.placed, trial.returned = {}, {}
            if trial.seen.error is not None:
                traceback.clear_frames(trial.seen.error.__traceback__)
            if backend.arrays.usable():
                blocks.release()


def _examine(trial: Trial, form: Form, offered: Mapping[str, str], blocks: Blocks) -> Judgement:
    trial.placed = {name: Placed(array) for name, array in _inputs(form, blocks).items()}
    trial.call()
    if not trial.arrays.usable():
        return huge.judgement(form, CRASH, "left the device unusable")
    if trial.seen.error is None:
        trial.placed = {}
        return huge.judge_results(form, trial.returned, offered, blocks)
    if is_out_of_memory(trial.seen.error):
        raise NotRun(_NO_ROOM)
    return huge.judge_error(form, trial.seen.error)


def _step(case: Case) -> int:
    return 2 if case.layout == "step2" else 1


def _inputs(form: Form, blocks: Blocks) -> dict[str, Any]:
    case = form.case

    def vector(count: int, dtype: str, formula: Any) -> Any:
        array = blocks.allocate((count,), dtype)
        blocks.fill(array[None, :], lambda _, index: formula(index))
        return array

    shape = (form.rows, form.length) if isinstance(form, Product) else case.shape
    arrays = {"x": blocks.allocate(shape, case.dtype, _step(case))}
    blocks.fill(huge.as_rows(case, arrays["x"], form.rows), form.x)
    if case.op.family == "pairs":
        arrays["payload"] = vector(form.length, "int64", lambda index: index)
    if isinstance(form, Product):
        arrays["indptr"] = vector(form.rows + 1, case.arg("index"), lambda row: row)
        arrays["columns"] = vector(form.rows, case.arg("index"), form.column)
        arrays["data"] = vector(form.rows, case.dtype, lambda _: form.ENTRY)
    return arrays


def _bytes_needed(form: Form, offered: Mapping[str, str]) -> int:
    """The inputs and the results. A kernel's own workspace is found out by trying."""
    case, size = form.case, form.rows * form.length
    inputs = size * _step(case) * dtypes.BY_NAME[case.dtype].itemsize
    inputs += {"pairs": 8 * size, "sparse": 24 * form.rows}.get(case.op.family, 0)
    width = sum(dtypes.BY_NAME[dtype].itemsize for dtype in offered.values())
    return inputs + width * math.prod(case.result_shape)
