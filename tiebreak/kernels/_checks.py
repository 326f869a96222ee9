"""Checks of arguments, raising the kinds of exception that torch does.

Dims leave here negative, so that they stay right when vmap puts a batch dim in front.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

Dims = int | Sequence[int] | None

HALVES = (torch.float16, torch.bfloat16)
FLOATS = frozenset({*HALVES, torch.float32, torch.float64})
DTYPES = FLOATS | {
    torch.bool,
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
    *(torch.int8, torch.int16, torch.int32, torch.int64),
}


class DTypeError(NotImplementedError, TypeError):
    """An op is not defined for a dtype. torch raises either kind for that, by op and version."""


def tensor(value: Any, name: str = "the input") -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, not {type(value).__name__}")
    return value


def real_dtype(dtype: torch.dtype) -> torch.dtype:
    if dtype not in DTYPES:
        raise DTypeError(f"dtype {dtype} is not supported: use bool, an integer or a real float")
    return dtype


def float_dtype(op: str, dtype: torch.dtype) -> None:
    if dtype not in FLOATS:
        raise DTypeError(f"{op}: dtype {dtype} is not supported: use a real float dtype")


def same_device(**tensors: Tensor) -> None:
    if len({each.device for each in tensors.values()}) > 1:
        places = ", ".join([f"{name} on {each.device}" for name, each in tensors.items()])
        raise RuntimeError(f"expected all tensors on one device, but got {places}")


def integer(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    return operator.index(value)


def number(value: Any, name: str) -> float:
    if isinstance(value, int | float):
        return float(value)
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a real number, not {type(value).__name__}")
    if isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled():
        raise NotImplementedError(f"there is no gradient with respect to {name}: detach it")
    return float(value)


def axis(x: Tensor, dim: int) -> int:
    """`dim` counted from the end. A 0-d tensor is a row of one element."""
    rank = tensor(x).dim() or 1
    dim = integer(dim, "dim")
    if not -rank <= dim < rank:
        raise IndexError(f"dim {dim} is out of range: expected {-rank} to {rank - 1}")
    return dim if dim < 0 else dim - rank


def axes(x: Tensor, dim: Dims) -> list[int]:
    """The dims to reduce, in order and counted from the end. None and () mean all."""
    if dim is not None and not isinstance(dim, tuple | list):
        return [axis(x, dim)]  # type: ignore[arg-type]
    if not dim:
        return list(range(-(tensor(x).dim() or 1), 0))
    dims = sorted([axis(x, each) for each in dim])
    if len(set(dims)) < len(dims):
        raise RuntimeError(f"dim {tuple(dim)} names a dimension more than once")
    return dims


def length(x: Tensor, dims: Sequence[int]) -> int:
    """How many elements each result is made from."""
    count = 1
    for dim in dims if x.dim() else ():
        count *= x.size(dim)
    return count


def not_empty(op: str, x: Tensor, dims: Sequence[int], kind: type[Exception] = IndexError) -> None:
    if x.numel() == 0 and length(x, dims) == 0:
        raise kind(f"{op} of no elements is undefined, and a reduced dim of {x.shape} is empty")
