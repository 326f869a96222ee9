"""Faults that leave the values right are caught on a CPU, and their legal twins pass."""

import ctypes

import numpy as np
import pytest
import torch
from native.hunting import CALLS, HERE, assert_all_pass, first_catch, line_of, verdicts

from tiebreak import check
from tiebreak.backends.load import function_backend
from tiebreak.backends.memory.torch_zones import TorchZones
from tiebreak.errors import UsageError
from tiebreak.observation import Overrun
from tiebreak.runner.run import Run
from tiebreak.runner.settings import Settings

SOURCE = HERE / "row_sum.c"
ROWS = {"domain": "rank=2 axis=last layout=contiguous rows>=1 length>=1", "dtype": ("float32",)}


@pytest.mark.parametrize(
    ("variant", "call", "rule", "words"),
    [
        ("reads-one-past", "guard-pages", "memory.reads", "after the end of x"),
        ("reads-one-before", "guard-pages", "memory.reads", "before the start of x"),
        ("reads-an-unaligned-tail", "guard-pages", "memory.reads", "after the end"),
        ("reads-a-whole-block-of-long-rows", "guard-pages", "memory.reads", "after the end"),
        ("writes-a-whole-vector-of-results", "red-zones", "memory.writes", "past the end"),
        ("writes-a-sentinel-past-scratch", "red-zones", "memory.writes", "past the end"),
        ("adds-to-new-memory", "red-zones", "memory.initialized", "holds zeros"),
        ("shares-a-workspace", "concurrent-threads", "concurrent.threads", "right alone"),
        ("leaks", "many-times", "memory.released", "on the host still grew"),
    ],
)
def test_a_compiled_fault_is_caught(variant, call, rule, words, monkeypatch):
    monkeypatch.setenv("VARIANT", variant)
    catch = first_catch(verdicts(SOURCE, [call]), rule)
    assert catch.status == ("warn" if variant == "leaks" else "fail")
    assert catch.rule == rule
    assert words in catch.message


@pytest.mark.parametrize(
    ("variant", "calls"),
    [
        ("right", CALLS[:4]),
        ("legal-aligned-vectors", ["guard-pages"]),
        ("legal-prefetch", ["guard-pages"]),
        ("legal-grown-scratch", ["red-zones"]),
        ("legal-usable-size", ["red-zones"]),
        ("legal-zeroed-memory", ["red-zones"]),
        ("legal-cache-that-fills", ["many-times"]),
        ("legal-workspace-a-thread", ["concurrent-threads"]),
        ("legal-locked-workspace", ["concurrent-threads"]),
    ],
)
def test_a_legal_twin_passes(variant, calls, monkeypatch):
    monkeypatch.setenv("VARIANT", variant)
    assert_all_pass(verdicts(SOURCE, calls), calls)


def test_every_plain_call_has_red_zones_and_poison(monkeypatch):
    case = "sum:float32:2x16:dim=1:values=random,seed=1"
    for variant, rule in (
        ("writes-past-scratch-at-one-length", "memory.writes"),
        ("adds-to-new-memory", "value.accurate"),
    ):
        monkeypatch.setenv("VARIANT", variant)
        domain = {"domain": None, "case": (case,)}
        assert first_catch(verdicts(SOURCE, ["plain"], (), **domain), rule).case_id == case


def test_a_call_is_not_made_if_its_rule_is_off(monkeypatch):
    monkeypatch.setenv("VARIANT", "reads-one-past")
    found = list(verdicts(SOURCE, ["guard-pages"], rule=("memory.reads=off",)))
    assert {(v.status, v.message) for v in found} == {("unsupported", "memory.reads is off")}


def test_a_stray_read_is_shrunk_and_spares_the_caller():
    def amax(x, dim):
        ctypes.string_at(x.ctypes.data + x.nbytes, 1)
        return x.max(dim)

    result = check(
        amax, "amax", arrays="numpy", suites=["memory"], dtypes=["float32"], domain=ROWS["domain"]
    )
    (finding,) = result.findings
    assert finding.rule == "memory.reads"
    assert finding.shrunk


@pytest.mark.parametrize("size", [8, 1000, 2000])
def test_numpy_scratch_has_red_zones(size):
    def amax(x, dim):
        scratch = np.empty(size, np.uint8)
        ctypes.memset(scratch.ctypes.data + size, 0, 1)
        return x.max(dim)

    backend = function_backend(amax, "amax", "numpy", None)
    catch = first_catch(verdicts(backend, ["red-zones"], **ROWS), "memory.writes")
    assert catch.message == f"wrote past the end of a block of {size:,} bytes, at byte {size:,}"
    assert np._core.multiarray.get_handler_name() == "default_allocator"


def test_small_numpy_scratch_comes_poisoned():
    def amax(x, dim):
        np.zeros(1, x.dtype)  # NumPy's cache would hand this block out again.
        return x.max(dim) + np.empty(1, x.dtype)

    backend = function_backend(amax, "amax", "numpy", None)
    first_catch(verdicts(backend, ["red-zones"], **ROWS), "memory.initialized")


@pytest.mark.parametrize(
    "leaks",
    [lambda x, descending: descending and x.shape[1] > 1000, lambda x, _: x.shape[1] > 20_000],
    ids=["direction", "length"],
)
def test_a_leak_on_one_branch_shows(leaks):
    kept = []

    def sort(x, dim=-1, descending=False, stable=False):
        kept.extend([np.empty(100)] * leaks(x, descending))
        return torch.sort(x, dim=dim, descending=descending, stable=stable)

    backend = function_backend(sort, "sort", "torch", None)
    first_catch(verdicts(backend, ["many-times"], **ROWS), "memory.released")


def test_a_python_workspace_is_caught_and_a_kept_input_is_a_leak():
    workspace, kept = torch.empty(2**20), []

    def amax(x, dim):
        kept.append(x)
        copy = workspace[: x.numel()].view(x.shape).copy_(x)
        return copy.amax(dim)

    backend = function_backend(amax, "amax", "torch", None)
    first_catch(verdicts(backend, ["concurrent-threads"], **ROWS), "concurrent.threads")
    first_catch(verdicts(backend, ["many-times"], **ROWS), "memory.released")


def test_a_kernel_that_resizes_its_scratch_raises_no_alarm():
    def amax(x, dim):
        return torch.empty(1).resize_(x.shape).copy_(x).amax(dim)

    backend = function_backend(amax, "amax", "torch", None)
    found = verdicts(backend, ["red-zones"], **ROWS)
    assert {verdict.status for verdict in found} <= {"not-run", "unsupported"}


@pytest.mark.parametrize("make", [torch.empty_like, torch.zeros_like, torch.clone])
@pytest.mark.parametrize("offset", [-1, 24])
def test_tensors_made_inside_a_custom_operator_have_zones_on_both_sides(make, offset):
    def kernel(x):
        result = make(x)
        ctypes.memset(result.data_ptr() + offset, 0, 1)
        return result

    library = torch.library.Library("zones", "FRAGMENT")
    library.define("overrun(Tensor x) -> Tensor")
    library.impl("overrun", kernel, "CPU")
    x = torch.arange(6.0).view(2, 3).T
    with TorchZones(0x7F) as zones:
        result = torch.ops.zones.overrun(x)
    library._destroy()
    assert zones.overrun() == Overrun(24, offset)
    assert (result.stride(), result.storage_offset()) == (x.stride(), 0)
    poison = torch.full((6 * 4,), 0x7F, dtype=torch.uint8).view(torch.float32).view(3, 2)
    assert torch.equal(result, poison if make is torch.empty_like else make(x))


@pytest.mark.parametrize(
    ("variant", "rule", "mark", "words"),
    [
        ("reads-past-the-stack", "sanitizer.asan", "ASan", "stack-buffer-overflow, READ of size 4"),
        ("overflows-an-int", "sanitizer.ubsan", "UBSan", "signed integer overflow"),
    ],
)
def test_a_sanitizer_names_the_line(variant, rule, mark, words, monkeypatch):
    monkeypatch.setenv("VARIANT", variant)
    data = "values=random,data=no-nan+no-inf,call=asan"
    cases = tuple(f"sum:float32:2x{length}:dim=1:{data}" for length in (100, 33000))
    found = verdicts(SOURCE, ["asan"], (), case=cases)
    assert next(found).status == "pass"
    catch = first_catch(found, rule)
    assert catch.rules == (rule,)
    assert catch.message.startswith(line_of(SOURCE, mark))
    assert words in catch.message


def test_sanitize_fails_a_run_in_which_nothing_was_sanitized(tmp_path):
    (tmp_path / "mine.py").write_text('ARRAYS = "numpy"\nfrom refimpl import msort')
    chosen = {"suite": ("edges",), "dtype": ("int64",), "sanitize": True}
    run = Run(Settings(backend=str(tmp_path / "mine.py"), **chosen))
    group = run.groups["sanitizers[msort]"]
    case = next(case for case in group.cases() if case.call == "asan")
    run.record(run.judge().verdict(case, group.suite))
    assert "no code of the backend was built with ASan" in run.report.problems[0]


def test_a_missing_sanitizer_is_a_usage_error(monkeypatch):
    with pytest.raises(UsageError, match="need source to build"):
        Run(Settings(backend="numpy", sanitize=True))
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(UsageError, match="apt install g"):
        Run(Settings(backend=str(SOURCE), sanitize=True))
