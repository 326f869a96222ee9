"""Writes an array as a short NumPy expression."""

import base64
import zlib

import numpy as np

from tiebreak import dtypes
from tiebreak.dtypes import Array
from tiebreak.rules.evidence import identical

_SPELLED_OUT = 64
_NON_FINITE = {"nan": "np.nan", "inf": "np.inf", "-inf": "-np.inf"}


def _listed(values: Array) -> str:
    name = dtypes.name_of(values)
    if name == "complex64":
        return f"{_listed(values.view(np.float32))}.view({name!r})"
    if not dtypes.is_float(values):
        return f"np.array({values.tolist()}, {name!r})"
    texts = [str(value) for value in dtypes.comparable(values)]
    if identical(dtypes.array([float(text) for text in texts], name), values):
        return f"np.array([{', '.join(_NON_FINITE.get(text, text) for text in texts)}], {name!r})"
    words = ", ".join(f"{word:#x}" for word in dtypes.bits(values).tolist())
    return f"np.array([{words}], 'u{values.itemsize}').view({name!r})"


def _flat(values: Array) -> str:
    name, size = dtypes.name_of(values), values.size
    if size <= _SPELLED_OUT:
        return _listed(values)
    for period in range(1, _SPELLED_OUT // 2):
        if identical(values[period:], values[:-period]):
            return f"np.resize({_listed(values[:period])}, {size})"
    start = float(values[0].real)
    for step in (1, -1) if start.is_integer() and abs(start) < 2**53 else ():
        ramp = (int(start), int(start) + step * size, step)
        if identical(dtypes.array(np.arange(*ramp), name), values):
            return f"np.arange{ramp}.astype({name!r})"
    packed = base64.b64encode(zlib.compress(values.tobytes())).decode()
    return f"np.frombuffer(zlib.decompress(base64.b64decode({packed!r})), {name!r})"


@np.errstate(all="ignore")
def expression(array: Array) -> str:
    text = _flat(array.ravel())
    return text if array.ndim == 1 else f"{text}.reshape({array.shape})"
