"""Which of PyTorch's modes a call is under. The private torch names that we need are all here."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from ._checks import HALVES

TRANSFORM_KEY = "FuncTorchDynamicLayerFrontMode"
_is_transformed = torch._C._are_functorch_transforms_active


def is_plain_eager() -> bool:
    """False under torch.compile, a torch.func transform or forward-mode differentiation."""
    return not (is_compiling() or _is_transformed() or forward_ad._current_level >= 0)


def outside_transforms() -> AbstractContextManager[None]:
    return torch._C._DisableFuncTorch() if _is_transformed() else nullcontext()


def may_need_grad(x: Tensor) -> bool:
    # A transform's wrapper does not say whether the tensor within requires grad.
    return (x.requires_grad and torch.is_grad_enabled()) or not is_plain_eager()


def autocast_widens(x: Tensor) -> bool:
    """Whether x is a 16-bit float under autocast."""
    return x.dtype in HALVES and not x.is_meta and torch.is_autocast_enabled(x.device.type)


def requantized(values: Tensor, like: Tensor) -> Tensor:
    """The quantized tensor with the scale of `like` and `values` as its integer representation."""
    return torch._make_per_tensor_quantized_tensor(values, like.q_scale(), like.q_zero_point())
