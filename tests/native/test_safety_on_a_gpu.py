"""Faults that leave the values right are caught on a GPU, and their legal twins pass."""

import shutil

import pytest
import torch
from harness.commands import python, report, tiebreak
from native.hunting import CALLS, HERE, assert_all_pass, first_catch, line_of, verdicts

from tiebreak.backends.load import function_backend, load_backend
from tiebreak.cases.case import SANITIZED_CALLS

pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available() or not shutil.which("nvcc"), reason="needs a GPU and nvcc"
)
needs_the_sanitizer = pytest.mark.skipif(
    not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer"
)

SOURCE = HERE / "row_sum.cu"
EXAMPLES = HERE.parents[1] / "examples"


def test_a_torch_extension_is_built_and_its_scratch_has_red_zones(monkeypatch):
    assert_all_pass(verdicts(HERE / "extension.cu"), CALLS)
    monkeypatch.setenv("VARIANT", "overruns")
    first_catch(verdicts(HERE / "extension.cu", ["red-zones"]), "memory.writes")


@needs_the_sanitizer
@pytest.mark.parametrize(
    ("variant", "tool"),
    [
        ("writes-past-scratch", "memcheck"),
        ("lacks-a-barrier", "racecheck"),
        ("reads-unwritten-scratch", "initcheck"),
        ("misuses-a-barrier", "synccheck"),
    ],
)
def test_a_sanitizer_blames_the_case_and_names_the_line(variant, tool, monkeypatch):
    monkeypatch.setenv("VARIANT", variant)
    data = "values=random,data=no-nan+no-inf"
    cases = tuple(f"sum:float32:3x{n}:dim=1:{data},call={tool}" for n in (100, 33000, 200))
    before, faulty, after = verdicts(SOURCE, [tool], (), case=cases)
    print(faulty.message)
    assert (before.status, faulty.rules, after.status) == ("pass", (f"sanitizer.{tool}",), "pass")
    assert line_of(SOURCE, tool).removesuffix(":") in faulty.message


@needs_the_sanitizer
@pytest.mark.parametrize("tool", SANITIZED_CALLS["cuda"])
@pytest.mark.parametrize("name", ["torch", "kernels"])
def test_a_library_passes_a_sanitizer(name, tool):
    chosen = {"op": ("sort", "topk", "sum"), "dtype": ("float32",)}
    found = list(verdicts(load_backend(name, "cuda"), [tool], ("sanitizers",), **chosen))
    print(*((one.case_id, one.message) for one in found if one.status == "warn"), sep="\n")
    if (name, tool) == ("torch", "initcheck"):  # docs/findings.md has this fault of torch's topk.
        known = [one for one in found if "mbtopk::computeBlockDigitCounts" in one.message]
        if torch.__version__.startswith("2.11."):
            assert {(one.op, one.rule) for one in known} == {("topk", "sanitizer.initcheck")}
        found = [one for one in found if one not in known]
    assert_all_pass(found, [tool], ("pass", "warn") if name == "torch" else ("pass",))


def test_the_example_conforms(tmp_path):
    done = tiebreak("run", "--backend", EXAMPLES / "source" / "topk.cu", "-n", 1, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_run_goes_on_after_a_stray_read(tmp_path):
    given = ("--backend", SOURCE, "--suite", "memory", "-n", 1, "--report", ".")
    done = tiebreak("run", *given, cwd=tmp_path, VARIANT="reads-one-past")
    assert done.returncode == 1, done.stdout + done.stderr
    found = report(tmp_path)
    assert found["problems"] == []
    assert [finding["rule"] for finding in found["findings"]] == ["memory.reads"]
    assert "after the end" in found["findings"][0]["message"]


# The first tensor lies at the start of torch's memory, where a read before it would crash anyway.
HUNT_A_READ = """
import torch
from native.hunting import HERE, first_catch, verdicts
first = torch.empty(1, device="cuda")
print(first_catch(verdicts(HERE / "row_sum.cu", ["guard-pages"]), "memory.reads").message)
"""


@pytest.mark.parametrize(
    ("variant", "side"),
    [("reads-one-before", "before the start"), ("reads-a-whole-block", "after the end")],
)
def test_a_stray_read_is_caught(variant, side):
    done = python("-c", HUNT_A_READ, cwd=HERE.parent, VARIANT=variant)
    assert side in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("variant", "call", "rule", "words"),
    [
        ("writes-past-result", "red-zones", "memory.writes", "past the end"),
        ("writes-before-result", "red-zones", "memory.writes", "before the start"),
        ("writes-past-scratch", "red-zones", "memory.writes", "past the end"),
        ("adds-to-new-memory", "red-zones", "memory.initialized", "holds zeros"),
        ("shares-a-workspace", "concurrent-streams", "concurrent.streams", "right alone"),
        ("leaks", "many-times", "memory.released", "still grew"),
    ],
)
def test_a_compiled_fault_is_caught(variant, call, rule, words, monkeypatch):
    monkeypatch.setenv("VARIANT", variant)
    found = list(verdicts(SOURCE, [call]))
    print([(verdict.rule, verdict.message) for verdict in found][:4])
    assert words in first_catch(found, rule).message


@pytest.mark.parametrize(
    "variant",
    ["right", "legal-aligned-vectors", "legal-workspace-a-stream", "legal-blocking-allocation"],
)
def test_a_legal_twin_passes(variant, monkeypatch):
    monkeypatch.setenv("VARIANT", variant)
    assert_all_pass(verdicts(SOURCE), CALLS)


@pytest.mark.parametrize(
    "variant", ["right", "lacks-a-barrier", "reads-stale-shared-memory", "never-zeroes-a-counter"]
)
def test_a_default_run_tells_whether_blocks_wait_for_each_other(variant, tmp_path):
    given = ("--backend", HERE / "split_sum.cu", "-n", 1)
    done = tiebreak("run", *given, cwd=tmp_path, VARIANT=variant)
    assert done.returncode == (variant != "right"), done.stdout + done.stderr


def test_a_missing_fence_shows_on_a_busy_device(monkeypatch):
    monkeypatch.setenv("VARIANT", "lacks-a-fence")
    first_catch(verdicts(HERE / "split_sum.cu", ["busy-device"]), "concurrent.busy")


def test_a_python_workspace_is_caught_and_a_kept_result_is_a_leak():
    workspace, kept = torch.empty(2**20, device="cuda"), []

    def amax(x, dim):
        kept.append(workspace[: x.numel()].view(x.shape).copy_(x).amax(dim))
        return kept[-1]

    backend = function_backend(amax, "amax", "torch", "cuda")
    rows = {"domain": "rank=2 axis=last layout=contiguous", "dtype": ("float32",)}
    first_catch(verdicts(backend, ["concurrent-threads"], **rows), "concurrent.threads")
    first_catch(verdicts(backend, ["concurrent-streams"], **rows), "concurrent.streams")
    leak = first_catch(verdicts(backend, ["many-times"], **rows), "memory.released")
    assert "on the device" in leak.message


def test_a_triton_kernel_passes():
    pytest.importorskip("triton")
    assert_all_pass(verdicts(EXAMPLES / "triton_kernel.py", device="cuda"), CALLS)


@pytest.mark.parametrize("half", [0, 1])
@pytest.mark.parametrize("name", ["torch", "kernels"])
def test_a_library_breaks_no_rule_on_memory_or_concurrency(name, half):
    found = list(verdicts(load_backend(name, "cuda"), shard=f"{half + 1}/2"))
    alarms = [
        (verdict.case_id, verdict.message)
        for verdict in found
        if verdict.status in ("not-run", "crash")
        or verdict.rule.startswith(("memory.", "concurrent."))
    ]
    assert alarms == []
    assert sum(verdict.status == "pass" for verdict in found) > 500


def test_uploading_cupy_arrays_is_not_taken_for_a_leak():
    pytest.importorskip("cupy")
    chosen = {"op": ("cumsum", "any", "all", "argmax"), "dtype": ("float32",)}
    found = list(verdicts(load_backend("cupy", "cuda"), ["many-times"], **chosen))
    assert {one.status for one in found} == {"pass"}
