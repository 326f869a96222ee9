"""Tells from a case's shape, strides and arguments alone that a kernel would not alter it.

A mistake here can only hide a case from a hunt, and so cannot make a mutant look caught.
"""

import math
from functools import cache

import torch

from mutants.call import Altered, Call
from tiebreak.cases import layouts
from tiebreak.cases.case import BURSTS
from tiebreak.cases.invocation import Given, Invocation

# What a change may ask of `x` in a preview. To ask for more ends the preview.
_OUTLINE = (
    *("dtype", "shape", "ndim", "dim", "size", "numel", "element_size", "is_floating_point"),
    *("stride", "storage_offset", "is_contiguous", "requires_grad"),
)


class _Unknown:
    """Stands for what only the real call has. Any use of it raises."""

    def __bool__(self):
        raise LookupError

    __hash__ = None

    def __eq__(self, other):
        raise LookupError


class _Outline(_Unknown):
    def __init__(self, tensor):
        vars(self).update({name: getattr(tensor, name) for name in _OUTLINE})


class _Preview(Call):
    def right(self, *inputs, **changes):
        raise LookupError

    def __getattr__(self, name):
        raise LookupError(name)


@cache
def _unfilled(dtype, cells):
    """Memory that is never touched, and so costs nothing."""
    return torch.empty(cells, dtype=getattr(torch, dtype))


def preview_of(case):
    """The call without its data, or None if the case is more than calls on one dense array."""
    ordinary = case.call in ("plain", "repeat", *BURSTS, "gradient", "second-gradient")
    ordinary = ordinary and case.signature.positional(case)[0] == Given("x")
    if not ordinary or case.signature.rank not in (None, 1) or case.layout not in layouts.FORWARD:
        return None
    view = layouts.lay_out(case.layout, case.shape)
    memory = _unfilled(case.dtype, 2 ** math.ceil(math.log2(view.cells)))
    x = memory.as_strided(view.shape, view.strides, view.offset)
    x = _Outline(x.requires_grad_(case.is_differentiated))
    inputs, args = Invocation(case.signature.positional(case), case.keywords).bind(
        lambda name: x if name == "x" else _Unknown(), vars(torch).get, lambda *parts: _Unknown()
    )
    preview = _Preview(Altered(case.op.name), inputs, args, _Unknown() if case.outs else None)
    del preview.state, preview.random
    return preview


def is_spared(kernel, preview):
    """Whether the kernel is sure to leave this call to the right one."""
    if preview is None or not isinstance(kernel, Altered):
        return False
    if preview.x.requires_grad and not kernel.in_autograd:
        return True
    try:
        return kernel.change(preview) is None
    except Exception:
        return False
