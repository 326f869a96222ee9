"""An op: all that the planner, the judge, the shrinker and the reports may know about it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from tiebreak.cases.accept import Accept, Exact
from tiebreak.cases.call import Dims, Shape
from tiebreak.cases.signature import Signature
from tiebreak.errors import UsageError, describe, one_of

Oracle = Callable[..., Any]

# What `Op` takes by position after `family`, in its short form.
_SHORT_FORM = (
    *("dims", "shape", "results", "dtypes", "result_dtype", "options", "traits", "least_k"),
    *("out", "out_without_dim", "needs_an_element", "differentiable", "cost"),
)
_SIGNATURE_FIELDS = frozenset(field.name for field in fields(Signature))


@dataclass(frozen=True, eq=False, init=False)
class Op:
    """`Op(name, oracle, signature, accept, vjp=None)`.

    The oracle is called as a backend's function is, with NumPy arrays. `vjp` takes the same
    arguments with the upstream gradient after the positional ones, and gives the gradient of `x`.

    In the short form, `Op(name, oracle, dims=..., shape=..., out=...)`, the signature's fields are
    given directly. The results must then equal the oracle's, unless `family` names a built-in
    family that sorts or selects. The signature's fields can be read from the op in either form.
    """

    name: str
    oracle: Oracle
    signature: Signature
    accept: Accept
    vjp: Oracle | None
    differentiable: bool

    def __init__(self, name: str, oracle: Oracle, *parts: Any, **given: Any) -> None:
        short = bool(parts) and isinstance(parts[0], str)
        names = ("family", *_SHORT_FORM) if short else ("signature", "accept", "vjp")
        given |= dict(zip(names[: len(parts)], parts, strict=True))
        if not isinstance(name, str) or not re.fullmatch(r"[^\s:,=|<>!/\[\]]+", name):
            raise UsageError(f"an op's name must be a word, as it stands in case ids, not {name!r}")
        signature, accept = _like_family(given.pop("family", None))
        if given.get("shape") is Shape.PRODUCT:
            signature = next(op.signature for op in _built_in() if op.shape is Shape.PRODUCT)
        if given.get("dims") is Dims.NONE:
            given.setdefault("takes_scalars", False)
        signature = given.pop("signature", None) or signature
        accept, vjp = given.pop("accept", None) or accept, given.pop("vjp", None)
        if not (
            callable(oracle) and isinstance(signature, Signature) and isinstance(accept, Accept)
        ):
            raise UsageError(f"{name} needs a function, a Signature and an Accept, such as Exact()")
        if "cost" in given:
            accept = replace(accept, cost=given.pop("cost"))
        differentiable = given.pop("differentiable", vjp is not None)
        for unknown in given.keys() - _SIGNATURE_FIELDS:
            one_of("argument of Op", unknown, sorted(_SIGNATURE_FIELDS))
        signature = replace(signature, **given) if given else signature
        vars(self).update(name=name, oracle=oracle, signature=signature, accept=accept)
        vars(self).update(vjp=vjp, differentiable=differentiable)

    def __getattr__(self, name: str) -> Any:
        if name in ("family", "cost"):
            return getattr(self.accept, name)
        if name in _SIGNATURE_FIELDS or name in ("defaults", "arguments"):
            return getattr(self.signature, name)
        raise AttributeError(name)


def _like_family(family: str | None) -> tuple[Signature, Accept]:
    """What the short form starts from. Without a family that it can borrow, results are exact."""
    for op in _built_in() if family else ():
        if op.accept.family == family and op.accept.bound is None:
            general = replace(
                op.accept, aims=(), streams=False, gradient_bound=None, closed_form=None
            )
            fixed_rank = op.signature.rank is not None  # Then its inputs are of a special kind.
            return op.signature if fixed_rank else Signature(), general
    return Signature(), Exact(family=family or "exact")


def _built_in() -> tuple[Op, ...]:
    """The families are written with every part of the harness, so they are loaded by name."""
    ops: tuple[Op, ...] = import_module("tiebreak.ops").BUILT_IN
    return ops


@cache
def is_built_in(op: Op) -> bool:
    return op in _built_in()


@cache
def _installed() -> dict[str, Op]:
    """An installed op takes the place of a built-in one with its name."""
    added: dict[str, Op] = {}
    for entry in entry_points(group="tiebreak.ops"):
        try:
            op = entry.load()
        except Exception as error:
            raise UsageError(f"cannot load the op {entry.value}: {describe(error)}") from error
        if not isinstance(op, Op) or added.setdefault(op.name, op) is not op:
            raise UsageError(f"the entry point {entry.value} must be an Op with a new name")
    return {op.name: op for op in _built_in()} | added


_own: dict[str, Op] = {}
_former: dict[str, Op] = {}  # The reports of earlier backends still name these.


def use_own_ops(*ops: Op) -> None:
    """Make known the ops that the backend now under judgement declares, and forget the last's."""
    _former.update(_own)
    _own.clear()
    _own.update((op.name, op) for op in ops)


def all_ops() -> dict[str, Op]:
    """The built-in ops, those in the `tiebreak.ops` entry points, and the backend's own."""
    return _installed() | _own if _own else _installed()


def find_op(name: str) -> Op:
    ops = all_ops()
    return ops.get(name) or _former.get(name) or ops[one_of("op", name, ops)]
