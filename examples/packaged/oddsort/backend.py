"""`tiebreak run --backend oddsort` judges these."""

import numpy as np

__version__ = "1.0"
ARRAYS = "numpy"
DTYPES = ["int32", "float32"]


def msort(x: np.ndarray) -> np.ndarray:
    return np.sort(np.atleast_1d(x), axis=0, kind="stable").reshape(x.shape)


def flip(x: np.ndarray, dim: int = -1) -> np.ndarray:
    rows = np.atleast_1d(x)
    return np.take(rows, np.arange(rows.shape[dim])[::-1], axis=dim).reshape(x.shape)
