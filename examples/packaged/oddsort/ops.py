"""A new op is an oracle and a declaration. Every suite that applies to it then covers it."""

import numpy as np

from tiebreak.extend import Dims, Op, Shape


def flip(x: np.ndarray, dim: int = -1) -> np.ndarray:
    return np.flip(np.atleast_1d(x), dim).reshape(x.shape)


FLIP = Op("flip", flip, dims=Dims.ONE, shape=Shape.SAME, out=False)
