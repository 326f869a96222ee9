"""Prints, as JSON, how the kernels do on the samples of PyTorch's own OpInfo database.

It is a script because importing that database changes the settings of torch and Hypothesis.
"""

import json
import sys
import warnings

import torch
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db

from tiebreak import kernels

DTYPES = [torch.float64, torch.float32, torch.bfloat16, torch.int32, torch.bool]
SORTS = ("sort", "argsort")
# The kernels take any rank, and an out that overlaps the input. test_out.py checks the latter.
ONLY_TORCHS_LIMITS = (
    "only tensors with up to 64 dims are supported",
    "CUDA Tensors cannot have more than 25 dimensions",
    "unsupported operation",
)


def kernel_for(info):
    name = "norm" if info.name == "linalg.vector_norm" else info.name
    is_matrix_norm = info.variant_test_name == "nuc"
    return getattr(kernels, name) if name in kernels.__all__ and not is_matrix_norm else None


def compare(info, ours, x, args, kwargs):
    if info.name in SORTS:  # torch may return any of the tied indices, unless it is asked not to.
        named = dict(zip(("dim", "descending"), args, strict=False))
        expected = info.op(x, **named, **(kwargs | {"stable": True}))
    elif info.name == "mode":  # Of equally frequent values, torch takes the least on CPU only.
        on_cpu = info.op(x.cpu(), *args, **kwargs)
        expected = type(on_cpu)([result.to(x.device) for result in on_cpu])
    else:
        expected = info.op(x, *args, **kwargs)
    found = ours(x, *args, **kwargs)
    if isinstance(expected, tuple):
        assert (found.indices.shape, found.indices.dtype) == (expected[1].shape, torch.int64)
        if info.name in ("sort", "max", "min"):
            assert_close(found.indices, expected.indices)
        found, expected = found.values, expected.values
        if kwargs.get("sorted") is False or (info.name == "topk" and args[3:] == (False,)):
            return
    rounding = {"rtol": 0.05, "atol": 0.05} if x.dtype == torch.bfloat16 else {}
    assert_close(found, expected, equal_nan=True, **rounding)
    # Where values tie, torch's gradient may go to another of them.
    if expected.requires_grad and (info.name != "mode" or x.unique().numel() == x.numel()):
        weights = torch.rand_like(expected)
        gradients = [
            torch.autograd.grad(y, x, weights, materialize_grads=True)[0] for y in (found, expected)
        ]
        assert_close(*gradients, equal_nan=True)


def refuses(ours, sample):
    try:
        ours(sample.input, *sample.args, **sample.kwargs)
    except (TypeError, ValueError, IndexError, RuntimeError):
        return True
    return False


def main(device):
    warnings.simplefilter("ignore")
    counts, faults = {}, []
    for info in op_db:
        if (ours := kernel_for(info)) is None:
            continue
        for dtype in (each for each in DTYPES if info.supports_dtype(each, device)):
            wants_gradient = dtype == torch.float64 and info.supports_autograd
            for sample in info.sample_inputs(device, dtype, requires_grad=wants_gradient):
                counts[ours.__name__] = counts.get(ours.__name__, 0) + 1
                try:
                    compare(info, ours, sample.input, sample.args, sample.kwargs)
                except Exception as error:
                    faults.append(f"{info.full_name} {sample.summary()}: {error!r}")
        for bad in info.error_inputs(device) if info.error_inputs_func else ():
            if bad.error_regex not in ONLY_TORCHS_LIMITS and not refuses(ours, bad.sample_input):
                faults.append(f"{info.full_name} took what torch refuses: {bad.error_regex}")
    print(json.dumps({"counts": counts, "faults": faults}))


if __name__ == "__main__":
    main(sys.argv[1])
