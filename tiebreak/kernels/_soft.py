"""Soft sort and soft rank (Blondel et al. 2020), called as torchsort's are."""

import math

import torch
from torch import Tensor

from . import _checks
from ._modes import autocast_widens, may_need_grad
from ._operators import SOFT, SOFT_VALUE


def soft_sort(
    x: Tensor,
    regularization: str = "l2",
    regularization_strength: float = 1.0,
    *,
    dim: int = -1,
    descending: bool = False,
) -> Tensor:
    """A differentiable sort along `dim`, which tends to the hard one as the strength goes to 0.

    `regularization` is "l2" or "kl". Integers give the default float dtype.
    """
    return _soft(False, x, regularization, regularization_strength, dim, descending)


def soft_rank(
    x: Tensor,
    regularization: str = "l2",
    regularization_strength: float = 1.0,
    *,
    dim: int = -1,
    descending: bool = False,
) -> Tensor:
    """Differentiable ranks from 1 along `dim`, tending to the hard ones as the strength goes to 0.

    `regularization` is "l2" or "kl". Integers give the default float dtype.
    """
    return _soft(True, x, regularization, regularization_strength, dim, descending)


def _soft(
    rank: bool, x: Tensor, regularization: str, strength: float, dim: int, descending: bool
) -> Tensor:
    dim = _checks.axis(x, dim)
    if regularization not in ("l2", "kl"):
        raise ValueError(f'regularization must be "l2" or "kl", not {regularization!r}')
    strength = _checks.number(strength, "regularization_strength")
    if not 0 < strength < math.inf:
        raise ValueError(f"regularization_strength must be positive and finite, not {strength}")
    if _checks.real_dtype(x.dtype) not in _checks.FLOATS:
        x = x.to(torch.get_default_dtype())
    elif autocast_widens(x):  # bfloat16 cannot tell rank 256 from 257.
        x = x.float()
    settings = (dim, rank, regularization == "kl", descending, strength)
    return SOFT(x, *settings)[0] if may_need_grad(x) else SOFT_VALUE(x, *settings)
