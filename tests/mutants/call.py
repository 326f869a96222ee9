"""One call of an op, with the pieces from which a few lines can alter its results."""

import inspect
import math
import random
from functools import cache

import torch

import refimpl
from mutants import right
from mutants.memory import flip, gather
from mutants.right import as_tuple, each


@cache
def _defaults(op):
    parameters = inspect.signature(getattr(refimpl, op)).parameters.values()
    return {"dim": 0} | {p.name: p.default for p in parameters if p.default is not p.empty}


class Dormant(KeyboardInterrupt):
    """Abandons a case on which the kernel is the right one. Only an interrupt passes the judge."""


class Altered:
    """The right kernel for `op`, except on the calls for which `change` returns results.

    `changes` counts those. Unless `in_autograd`, calls that need a gradient are left alone.
    An unchanged call on more than `patience` elements raises `Dormant`, except for the first after
    a changed call with `out`: the judge may be trying that one again without `out`. Nor does one
    that threw the dice, as the next call of its case may be changed.
    """

    def __init__(self, op, change=lambda call: None, in_autograd=True, seed=0):
        self.op, self.change, self.in_autograd = op, change, in_autograd
        self.state, self.random, self.changes = {}, random.Random(seed), 0
        self.patience, self._expects_retry = math.inf, False

    def __call__(self, *inputs, out=None, **args):
        call, dice = Call(self, inputs, args, out), self.random.getstate()
        results = self.change(call) if self.in_autograd or not call.x.requires_grad else None
        self.changes += results is not None
        if results is not None:
            self._expects_retry = out is not None
        elif call.x.numel() > self.patience and dice == self.random.getstate():
            is_retry, self._expects_retry = self._expects_retry and out is None, False
            if not is_retry:
                raise Dormant
        if isinstance(results, Delivered):
            return results.results
        return right.deliver(call.right() if results is None else results, out)


class Delivered:
    """Results to return as they are, from a change that has dealt with `out` itself."""

    def __init__(self, results):
        self.results = results


class Call:
    """The op's arguments are attributes, with their defaults. `x` is the first input.

    `state` is a dict and `random` a seeded generator; both last from call to call.
    """

    def __init__(self, kernel, inputs, args, out):
        vars(self).update(_defaults(kernel.op), **args)
        vars(self).pop("right", None)  # An argument of this name is in `args` alone.
        self.op, self.state, self.random = kernel.op, kernel.state, kernel.random
        self.inputs, self.x, self.args, self.out = inputs, inputs[0], args, out

    def right(self, *inputs, **changes):
        """The right results, for other inputs or arguments if they are given."""
        return right.compute(self.op, *(inputs or self.inputs), **(self.args | changes))

    @property
    def dims(self):
        """The dims that are sorted or reduced, counted from 0."""
        every = range(self.x.ndim)
        if self.dim is None or self.dim == () or not every:
            return list(every)
        return [every[dim] for dim in as_tuple(self.dim)]

    @property
    def length(self):
        return math.prod(self.x.shape[dim] for dim in self.dims)

    @property
    def batch(self):
        """The number of rows."""
        return math.prod(self._batch_shape)

    @property
    def innermost(self):
        """Whether the op runs along the last dim alone."""
        return self.dims == [self.x.ndim - 1]

    @property
    def _batch_shape(self):
        dims = self.dims
        return [size for dim, size in enumerate(self.x.shape) if dim not in dims]

    def rowwise(self, function):
        """Results from a function of the 2-D rows, which returns a number or a row for each.

        Invalid, empty and 0-d calls are left to the right kernel, which also sets the dtypes.
        """
        expected = self.right()
        if self.x.ndim == 0 or self.x.numel() == 0:
            return expected
        dims = sorted(self.dims)
        rows = self.x.movedim(dims, list(range(-len(dims), 0))).reshape(self.batch, self.length)

        def restore(result, like):
            if result.ndim == 2:
                result = result.reshape(*self._batch_shape, result.shape[1]).movedim(-1, dims[0])
            return result.reshape(like.shape).to(like.dtype, copy=True)

        return each(restore, function(rows), expected)

    def at(self, indices):
        """The results of a kernel that chose these indices."""
        if self.op.startswith("arg"):
            return indices
        kept = indices if indices.ndim == self.x.ndim else indices.unsqueeze(self.dim)
        if self.x.requires_grad:
            return self.x.gather(self.dim, kept).reshape(indices.shape), indices
        return gather(self.x, self.dim, kept).reshape(indices.shape), indices

    def by_key(self, keys, **changes):
        """The results of a kernel that compares `keys` in place of the elements."""
        return self.at(as_tuple(self.right(keys, **changes))[-1])

    def last_tie_first(self):
        """The results of a kernel that meets the elements from the far end."""
        x, dim = (self.x.reshape(-1), 0) if self.dim is None else (self.x, self.dim)
        indices = as_tuple(self.right(flip(x, dim).reshape(self.x.shape)))[-1]
        return self.at(self.length - 1 - indices)

    def with_indices(self, function):
        """The right results, with a function applied to their indices."""
        *values, indices = as_tuple(self.right())
        return (*values, function(indices)) if values else function(indices)

    def with_values(self, function):
        """The right results, with a function applied to their values."""
        values, *indices = as_tuple(self.right())
        return (function(values), *indices) if indices else function(values)

    def with_gradient(self, backward, twice=False):
        """The right results, with the gradient `backward(x, upstream)`."""
        if not self.x.requires_grad:
            return None
        return self.with_values(lambda values: right.attach(self.x, values, backward, twice=twice))

    def gradient(self, upstream, x=None, **changes):
        """The right gradient, for another input or arguments if they are given."""
        with torch.enable_grad():
            x = (self.x if x is None else x).detach().requires_grad_()
            return torch.autograd.grad(as_tuple(self.right(x, **changes))[0], x, upstream)[0]

    def spread(self, reduced):
        """A reduction's result, repeated to the shape of the input."""
        dims = self.dims
        kept = [1 if dim in dims else size for dim, size in enumerate(self.x.shape)]
        return reduced.reshape(kept).expand(self.x.shape)
