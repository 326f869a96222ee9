"""Declares kernels, and finds every one declared anywhere in this package."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from mutants.call import Altered


@dataclass(frozen=True)
class Specimen:
    """A kernel to try the judge on. `rule` names its fault, and is None if it has none."""

    function: Callable
    op: str
    rule: str | None
    warns: bool
    tier: str
    plain: bool
    arrays: str
    contract: str
    right: Callable | None

    @property
    def module(self):
        return self.function.__module__.removeprefix("mutants.")

    @property
    def name(self):
        return f"{self.module}.{self.function.__name__}-{self.op}"

    def kernel(self, seed=0):
        """A new kernel, which remembers no earlier call. The seed is that of its dice."""
        if self.plain:
            return self.function
        in_autograd = self.rule is None or self.rule.startswith("gradient.")
        in_autograd |= self.module.endswith(".gradients")  # A backward pass may also raise.
        return Altered(self.op, self.function, in_autograd, seed)


_DECLARED = []


def mutant(
    op,
    rule,
    *,
    warns=False,
    tier="quick",
    plain=False,
    arrays="torch",
    contract="torch",
    right=None,
):
    """Declares a wrong kernel, and the rule that must fail it, or with `warns` only warn of it.

    The function takes a `Call` and returns its results, or None to leave that call to the right
    kernel. With `plain`, it is itself the kernel, and takes the op's arguments in `arrays`.
    `right` is a kernel without the fault, for a `contract` that PyTorch does not keep.
    """

    def declare(function):
        _DECLARED.append(Specimen(function, op, rule, warns, tier, plain, arrays, contract, right))
        return function

    return declare


def legal(op, **keywords):
    """Declares a kernel that must pass, in either of the forms that `mutant` takes."""
    return mutant(op, None, **keywords)


@cache  # A finding's script may hold a copy of a mutant, which declares itself when it runs.
def specimens():
    for module in pkgutil.walk_packages(import_module("mutants").__path__, "mutants."):
        if not module.name.rpartition(".")[2].startswith("test_"):
            import_module(module.name)
    return sorted(_DECLARED, key=lambda specimen: (specimen.op, specimen.name))
