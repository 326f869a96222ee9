"""The `out=` contract: a result is computed in full, every `out` is checked, and then it is copied.

So `out` may overlap an input, keeps its strides, and is untouched when a call is refused.
"""

from collections.abc import Sequence

import numpy as np

from refimpl.dtypes import is_float

OutPair = Sequence[np.ndarray] | None


def deliver(result: np.ndarray, out: np.ndarray | None, *, casts: bool = False) -> np.ndarray:
    """`result`, in `out` if there is one. With `casts`, `out` may be of any kind no lower."""
    if out is None:
        return result
    _check(result, out, casts)
    return _write(result, out)


def deliver_pair(
    first: np.ndarray, second: np.ndarray, out: OutPair
) -> tuple[np.ndarray, np.ndarray]:
    if out is None:
        return first, second
    if not isinstance(out, Sequence) or len(out) != 2:
        raise TypeError("out must be a tuple of two arrays, one for each result")
    _check(first, out[0], casts=False)
    _check(second, out[1], casts=False)
    if out[0] is out[1] or np.shares_memory(out[0], out[1]):
        raise RuntimeError("the two arrays of out overlap")
    return _write(first, out[0]), _write(second, out[1])


def _check(result: np.ndarray, out: np.ndarray, casts: bool) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    if out.dtype != result.dtype and not (casts and _kind(out.dtype) >= _kind(result.dtype)):
        raise RuntimeError(f"out has dtype {out.dtype}, but the result has {result.dtype}")
    if out.shape != result.shape and not (out.size == 0 and out.flags.owndata):
        raise RuntimeError(
            f"out has shape {out.shape}, but the result has {result.shape}; "
            "only an empty out that owns its memory is resized"
        )
    if _overlaps_itself(out):
        raise RuntimeError("several elements of out share one memory location")
    if not out.flags.writeable:
        raise RuntimeError("out is read-only")


@np.errstate(all="ignore")
def _write(result: np.ndarray, out: np.ndarray) -> np.ndarray:
    if out.shape != result.shape:
        out.resize(result.shape, refcheck=False)  # It is empty, so no view can dangle.
    out[...] = result
    return out


def _kind(dtype: np.dtype) -> int:
    return 2 if is_float(dtype) else {"b": 0, "i": 1, "u": 1, "c": 3}.get(dtype.kind, -1)


def _overlaps_itself(out: np.ndarray) -> bool:
    if out.flags.forc:
        return False
    offsets = np.zeros(1, np.int64)
    for size, stride in zip(out.shape, out.strides, strict=True):
        offsets = np.add.outer(offsets, stride * np.arange(size)).ravel()
    return bool((np.diff(np.sort(offsets)) < out.itemsize).any())
