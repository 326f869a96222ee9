"""Registers one compiled kernel with PyTorch, and picks the cheapest right way to call it.

An operator NAME is three torch ops:

- `tiebreak::NAME_kernel` allocates its results. It has fake and vmap rules, but no autograd
  kernel, since one written in Python would double the host time of every small call.
- `tiebreak::NAME_into` writes to the results that it is given.
- `tiebreak::NAME` is NAME_kernel with its gradient, and is what torch.compile and export record.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _checks, _out
from ._checks import DTYPES
from ._library import DEVICE_TYPES, load
from ._modes import TRANSFORM_KEY, is_plain_eager, requantized
from ._out import Spec

_LIBRARY = torch.library.Library("tiebreak", "DEF")
_QUANTIZED = (torch.quint8, torch.qint8, torch.qint32)


class Operator:
    """A kernel whose tensor arguments come first, and whose dims count from the end.

    `specs` maps the arguments to the results' shapes and dtypes. Results are laid out like the
    first argument if `like_input`, and are otherwise contiguous. Unless `batches`, the kernel takes
    no extra leading dim, and vmap loops over it.
    """

    def __init__(
        self,
        name: str,
        arguments: str,
        results: int,
        specs: Callable[..., Sequence[Spec]],
        *,
        like_input: bool = False,
        batches: bool = True,
    ) -> None:
        self.name = name
        self._specs, self._like_input, self._batches = specs, like_input, batches
        self._inputs = arguments.count("Tensor ")
        self._single = results == 1
        self._differentiable = False

        returns = ", ".join(["Tensor"] * results)
        outs = ", ".join(f"Tensor({alias}!) out_{alias}" for alias in "ab"[:results])
        self.op = _define(name, f"({arguments}) -> ({returns})")
        self.kernel = _define(f"{name}_kernel", f"({arguments}) -> ({returns})")
        self.into = _define(f"{name}_into", f"({arguments}, {outs}) -> ()")
        self._tracked = self._transformed = self.kernel

        _LIBRARY.impl(name, lambda *args: self._tracked(*args), "CompositeImplicitAutograd")
        # An autograd.Function must meet a torch.func transform before the dispatcher unwraps it.
        _LIBRARY.impl(name, lambda *args: self._transformed(*args), TRANSFORM_KEY)
        for op, fake in ((self.kernel, self._allocate), (self.into, lambda *args: None)):
            _LIBRARY.impl(op, _loading(op), "CompositeExplicitAutograd")
            torch.library.register_fake(op, fake, lib=_LIBRARY)
        torch.library.register_vmap(self.kernel, self._vmap, lib=_LIBRARY)

    def differentiate(self, save: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """Gives the operator a gradient. Forward mode has no rule, and so raises.

        `save(results, *arguments)` returns the tensors to keep. `backward` takes the results'
        gradients, the first argument's shape, those tensors and the arguments that are no tensors.
        It returns the gradients of the leading arguments.
        """
        kernel, inputs = self.kernel, self._inputs

        def setup(ctx: Any, args: tuple[Any, ...], results: Any) -> None:
            ctx.set_materialize_grads(False)
            ctx.settings, ctx.shape = args[inputs:], args[0].shape
            ctx.save_for_backward(*save(results, *args))

        def forward(ctx: Any, *args: Any) -> Any:
            results = kernel(*args)
            setup(ctx, args, results)
            return results

        def padded_backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
            defined = any(grad is not None for grad in grads)
            found = (
                backward(*grads, ctx.shape, *ctx.saved_tensors, *ctx.settings) if defined else ()
            )
            found = (found,) if isinstance(found, Tensor) else found
            return (*found, *[None] * (inputs + len(ctx.settings) - len(found)))

        # torch.func needs setup_context, which costs every call an inspection of its signature.
        self._tracked = self._function(forward=forward, backward=padded_backward).apply
        transformable = self._function(
            forward=lambda *args: kernel(*args), setup_context=setup, backward=padded_backward
        )
        transformable.generate_vmap_rule = True
        self._transformed = transformable.apply
        self._differentiable = True

    def __call__(self, *args: Any, out: Any = None) -> Any:
        x = args[0]
        if x.dtype not in DTYPES:
            return self._on_quantized(args, out)
        if out is not None:
            return self._call_into(args, out)
        if is_plain_eager():
            return self._tracked(*args) if self._needs_grad(args) else self.kernel(*args)
        return self.op(*args)

    def _needs_grad(self, args: tuple[Any, ...]) -> bool:
        for each in args[: self._inputs]:
            if each.requires_grad:
                return self._differentiable and torch.is_grad_enabled()
        return False

    def _call_into(self, args: tuple[Any, ...], out: Any) -> Any:
        specs = self._specs(*args)
        outs = _out.checked(out, specs, args[0].device, self._needs_grad(args))
        if _out.writable_in_place(outs, specs, args[: self._inputs]):
            self.into(*args, *outs)
            torch.autograd.graph.increment_version(outs)
        else:
            _out.fill(outs, self._listed(self(*args)))
        return self._returned(outs)

    def _on_quantized(self, args: tuple[Any, ...], out: Any) -> Any:
        """Runs an ordering op on the integer representation. Refuses any other unknown dtype."""
        x = args[0]
        if x.dtype not in _QUANTIZED:
            _checks.real_dtype(x.dtype)
        if x.qscheme() != torch.per_tensor_affine:
            raise _checks.DTypeError(
                f"only per-tensor quantization has an order, not {x.qscheme()}"
            )
        results = [
            each if each.dtype == torch.int64 else requantized(each, x)
            for each in self._listed(self(x.int_repr(), *args[1:]))
        ]
        if out is None:
            return self._returned(results)
        outs = _out.checked(
            out, [Spec(each.shape, each.dtype) for each in results], x.device, False
        )
        _out.fill(outs, results)
        return self._returned(outs)

    def _allocate(self, x: Tensor, *args: Any) -> Any:
        return self._returned(
            [
                torch.empty_like(x, dtype=dtype)
                if self._like_input
                else x.new_empty(shape, dtype=dtype)
                for shape, dtype in self._specs(x, *args)
            ]
        )

    def _vmap(self, info: Any, in_dims: tuple[Any, ...], *args: Any) -> tuple[Any, Any]:
        settings = args[self._inputs :]
        tensors = [
            each.expand(info.batch_size, *each.shape) if dim is None else each.movedim(dim, 0)
            for each, dim in zip(args[: self._inputs], in_dims, strict=False)
        ]
        if not self._batches:
            results = self._loop(tensors, settings)
        elif tensors[0].dim() == 1:  # A batch of 0-d tensors, each a row of one element.
            rows = self.kernel(*[each.unsqueeze(1) for each in tensors], *settings)
            results = [each.reshape(info.batch_size) for each in self._listed(rows)]
        else:
            results = self._listed(self.kernel(*tensors, *settings))
        return self._returned(results), self._returned([0] * len(results))

    def _loop(self, tensors: list[Tensor], settings: tuple[Any, ...]) -> list[Tensor]:
        calls = [
            self._listed(self.kernel(*[each.contiguous() for each in sample], *settings))
            for sample in zip(*tensors, strict=True)
        ]
        return [torch.stack(parts) for parts in zip(*calls, strict=True)]

    def _listed(self, returned: Any) -> list[Tensor]:
        return [returned] if self._single else list(returned)

    def _returned(self, results: Sequence[Any]) -> Any:
        return results[0] if self._single else tuple(results)

    def _function(self, **methods: Callable[..., Any]) -> type[torch.autograd.Function]:
        def jvp(*_: Any) -> None:
            raise NotImplementedError(
                "tiebreak.kernels has no forward-mode gradients: use reverse mode"
            )

        name = "Tiebreak" + self.name.title().replace("_", "")
        static = {key: staticmethod(method) for key, method in {**methods, "jvp": jvp}.items()}
        return type(name, (torch.autograd.Function,), static)


def _define(name: str, signature: str) -> Any:
    _LIBRARY.define(name + signature, tags=(torch.Tag.pt2_compliant_tag,))
    return getattr(torch.ops.tiebreak, name).default


def _loading(op: Any) -> Callable[..., Any]:
    """The kernel of last resort: reached until a device's library has registered its own."""

    def load_and_call(*args: Any) -> Any:
        tensors = [each for each in args if isinstance(each, Tensor)]
        _checks.same_device(**{f"tensor {i}": each for i, each in enumerate(tensors)})
        for each in tensors:
            _checks.real_dtype(each.dtype)
            if each.layout != torch.strided or each.is_nested:
                raise NotImplementedError(
                    "the kernels take strided tensors, not sparse or nested ones"
                )
        device_type = tensors[0].device.type
        if device_type not in DEVICE_TYPES:
            raise NotImplementedError(f"the kernels run on cpu and cuda, not on {device_type}")
        load(device_type)
        return op(*args)

    return load_and_call
