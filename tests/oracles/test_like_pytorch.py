"""Shapes, dtypes, defaults, kinds of error and gradients are PyTorch's."""

import itertools
import math

import numpy as np
import pytest

import refimpl

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DIFFERENTIABLE = [
    *((op, {}) for op in ["sort", "mode", "max", "min", "median", "nanmedian", "amax", "amin"]),
    *((op, {}) for op in ["msort", "sum", "mean", "prod", "var", "std", "logsumexp"]),
    *((op, {"k": k}) for op in ["topk", "kthvalue"] for k in [1, 3]),
    *(("var", {"correction": correction}) for correction in [0, 2.5]),
    *(("norm", {"p": p}) for p in [1, 2, 3, -1, math.inf, -math.inf]),
]
CALLS = [*DIFFERENTIABLE, ("argsort", {}), ("argmax", {}), ("argmin", {}), ("norm", {"p": 0})]
SHAPES = [(), (0,), (5,), (0, 3), (3, 0), (2, 3, 4)]
FORMS = [{}, {"dim": 0}, {"dim": -1, "keepdim": True}, {"dim": 3}, {"dim": (2, 0)}, {"dim": (1, 1)}]


def torch_op(op):
    if op == "norm":
        return lambda x, p, **args: torch.linalg.vector_norm(x, p, **args)
    return getattr(torch, op)


def results(value):
    return value if isinstance(value, tuple) else (value,)


@pytest.mark.parametrize(("op", "args"), CALLS)
def test_results_and_errors(op, args):
    for shape, form, dtype in itertools.product(SHAPES, FORMS, [np.float32, np.int16]):
        x = (
            (np.random.default_rng(0).permutation(math.prod(shape)) + 1)
            .reshape(shape)
            .astype(dtype)
        )
        two_faults = len(shape) < 3 and (x.size == 0 or dtype == np.int16) and form in FORMS[3:]
        if two_faults or ("median" in op and not form and x.size == 0 and dtype == np.int16):
            continue
        try:
            expected = torch_op(op)(torch.from_numpy(x), **args, **form)
        except (IndexError, RuntimeError, TypeError) as error:
            kinds = (IndexError, RuntimeError, TypeError)
            kind = kinds if dtype == np.int16 else tuple(k for k in kinds if isinstance(error, k))
            with pytest.raises(kind):
                getattr(refimpl, op)(x, **args, **form)
            continue
        actual = getattr(refimpl, op)(x, **args, **form)
        for ours, theirs in zip(results(actual), results(expected), strict=True):
            assert type(ours) is np.ndarray
            np.testing.assert_allclose(ours, theirs.numpy(), rtol=1e-5, strict=True)


@pytest.mark.parametrize("op", ["sum", "mean", "prod", "var", "std", "logsumexp"])
def test_complex_reductions(op):
    x = np.array([[1 + 2j, -3j, 0.5], [2, 1j, 1 - 1j]], np.complex64)
    expected = torch_op(op)(torch.from_numpy(x), 1).numpy()
    np.testing.assert_allclose(getattr(refimpl, op)(x, 1), expected, rtol=1e-5, strict=True)


def test_complex_values_have_no_order():
    with pytest.raises(RuntimeError, match="no order"):
        refimpl.sort(np.array([1j, 2]))


def test_an_empty_tuple_of_dims_reduces_everything():
    assert refimpl.sum(np.ones((2, 3)), (), keepdim=True).tolist() == [[6]]


@pytest.mark.parametrize(("op", "args"), DIFFERENTIABLE)
def test_gradients(op, args):
    rng = np.random.default_rng(0)
    samples = [rng.normal(size=(3, 4, 5))]
    if op in ("prod", "std", "amax", "amin", "max") or args.get("p", -1) > 0:
        samples += [rng.integers(-1, 2, (3, 4, 5)).astype(float), np.zeros((3, 4, 5))]
    forms = [{}] if op == "msort" else [{"dim": 1}] + [{}] * (op != "logsumexp")
    for x, form in itertools.product(samples, forms):
        leaf = torch.from_numpy(x).requires_grad_()
        values = results(torch_op(op)(leaf, **args, **form))[0]
        upstream = rng.normal(size=tuple(values.shape))
        values.backward(torch.from_numpy(upstream))
        actual = refimpl.vjp(op, x, upstream, **args, **form)
        np.testing.assert_allclose(actual, leaf.grad.numpy(), rtol=1e-11, atol=1e-14, strict=True)
