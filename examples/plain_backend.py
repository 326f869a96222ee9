"""A backend is a module with functions named after ops: `tiebreak run --backend THIS_FILE`."""

import numpy as np

ARRAYS = "numpy"
DTYPES = ["float32", "int32"]


def argmax(x: np.ndarray, dim: int | None = None, keepdim: bool = False) -> np.ndarray:
    if x.ndim == 0:  # PyTorch lets a 0-d input have dim 0 or -1.
        return np.argmax(x[None], axis=dim)
    return np.argmax(x, axis=dim, keepdims=keepdim)
