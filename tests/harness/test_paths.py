"""A kernel's own thresholds are found, and shapes are reused for one that compiles."""

import gc
import itertools
import json

import numpy as np
import pytest

import refimpl
import tiebreak
from tiebreak.backends import paths
from tiebreak.cases.case import Case
from tiebreak.cli import main
from tiebreak.extend import load_source
from tiebreak.judging import judge
from tiebreak.report.paths import in_brief

FLOAT32 = {"arrays": "numpy", "dtypes": ["float32"]}


def switching(size_of, threshold):
    """Wrong only at the last size of its first path."""

    def topk(x, k, dim=-1):
        values, indices = refimpl.topk(x, k, dim)
        size = size_of(np.moveaxis(x, dim, -1), k)
        if size <= threshold:
            indices = indices * (size != threshold)
        return values, indices

    return topk


@pytest.mark.parametrize(
    ("size_of", "threshold"),
    [
        (lambda x, k: x.shape[-1], 7999),
        (lambda x, k: x.size // x.shape[-1], 1234),
        (lambda x, k: x.size // x.shape[-1], 21_000),
        (lambda x, k: k, 333),
    ],
)
def test_a_fault_at_an_odd_threshold_is_found(size_of, threshold):
    report = tiebreak.check(switching(size_of, threshold), "topk", suites=["paths"], **FLOAT32)
    assert report.failures
    (note,) = (note for note in report.notes if "paths" in note)
    assert f" {threshold + 1} to " in note


@pytest.mark.parametrize(
    "is_special",
    [
        lambda x, dim, descending: x.dtype == np.float16,
        lambda x, dim, descending: descending,
        lambda x, dim, descending: dim % x.ndim < x.ndim - 1,
    ],
    ids=["dtype", "direction", "axis"],
)
def test_a_threshold_of_one_form_of_call_is_found(is_special):
    def argsort(x, dim=-1, descending=False, stable=False):
        order = refimpl.argsort(x, dim=dim, descending=descending, stable=True)
        if is_special(x, dim, descending) and x.shape[dim] <= 5555:
            return order * (x.shape[dim] != 5555)
        return order

    chosen = {"dtypes": ["float32", "float16"], "suites": ["paths"]}
    report = tiebreak.check(argsort, "argsort", arrays="numpy", **chosen)
    assert {Case.parse(verdict.case_id).length for verdict in report.failures} == {5555}


COMPILED = """
// tiebreak: DTYPES = ["float32"]
// tiebreak: DOMAIN = "rank=2 axis=last layout=contiguous rows=2 length>=1 nan=false inf=false"
#include <dlpack/dlpack.h>
#include <stdlib.h>
extern "C" void amax(const DLTensor* x, DLTensor* values) {
  const long length = x->shape[1];
  float on_the_stack[7777];
  volatile float* copy = length <= 7777 ? on_the_stack : ALLOCATE;
  for (int row = 0; row < 2; ++row) {
    for (long i = 0; i < length; ++i) copy[i] = ((float*)x->data)[row * length + i];
    float greatest = copy[0];
    for (long i = 0; i < length; ++i) greatest = copy[i] > greatest ? copy[i] : greatest;
    ((float*)values->data)[row] = greatest;
  }
  if (length > 7777) RELEASE;
}
"""


@pytest.mark.parametrize(
    ("allocate", "release"),
    [("(float*)malloc(4 * length)", "free((void*)copy)"), ("new float[length]", "delete[] copy")],
    ids=["malloc", "new"],
)
def test_a_path_inside_compiled_code_shows_in_where_it_allocates(allocate, release, tmp_path):
    pytest.importorskip("torch")
    source = tmp_path / "amax.cpp"
    source.write_text(COMPILED.replace("ALLOCATE", allocate).replace("RELEASE", release))
    module = load_source(source)
    report = tiebreak.check(
        module.amax, "amax", dtypes=module.DTYPES, domain=module.DOMAIN, suites=["paths"]
    )
    (note,) = (note for note in report.notes if "paths" in note)
    assert report.ok and "2 paths" in note and "length 1 to 7777" in note
    assert "length 7778 to" in note and "an allocation at" in note


def test_the_garbage_collector_leaves_no_mark():
    def msort(x):
        list(map(list, [()] * 20 * x.size))  # So many new lists start a collection.
        return refimpl.msort(x)

    def count(phase, info):
        return phase

    gc.callbacks.append(count)
    try:
        report = tiebreak.check(msort, "msort", domain="size<=400", suites=["paths"], **FLOAT32)
    finally:
        gc.callbacks.remove(count)
    assert report.ok and gc.isenabled()
    assert not [note for note in report.notes if "paths" in note]


def test_many_paths_take_one_line_of_the_screen():
    notes = ["It ran.", "sort was seen to take 5 paths: a; b.", "topk was seen to take 3 paths: c."]
    assert in_brief(notes[:2]) == notes[:2]
    assert in_brief(notes) == [
        "It ran.",
        "Code paths seen, which the page of `--report` lists: sort 5, topk 3.",
    ]


def test_the_search_stays_in_the_domain():
    def length(x, k):
        assert x.shape[-1] % 24 == 0 and k <= 4
        return x.shape[-1]

    domain = "rank=2 axis=last length%24=0 length>0 k<=4"
    kernel = switching(length, 24 * 211)
    report = tiebreak.check(kernel, "topk", suites=["paths"], domain=domain, **FLOAT32)
    assert {verdict.rule for verdict in report.failures} == {"index.valid"}


def test_a_path_inside_compiled_code_shows_in_the_ops_that_it_dispatches(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(paths, "is_the_users", lambda module, file: False)

    def amax(x, dim=None, keepdim=False):
        return torch.amax(x.neg().neg() if x.shape[dim or 0] > 777 else x, dim, keepdim)

    report = tiebreak.check(amax, "amax", dtypes=["float32"], suites=["paths"])
    (note,) = (note for note in report.notes if "paths" in note)
    assert report.ok and "length 1 to 777" in note and "length 778 to" in note


CRASHING = """
import os, refimpl
ARRAYS, DTYPES = "numpy", ["float32"]
def argmax(x, dim=None, keepdim=False):
    if x.shape[-1] > 5000:
        if x.shape[-1] == 12288:
            os.abort()
        return refimpl.argmax(x, dim, keepdim) * (x.shape[-1] != 5001)
    return refimpl.argmax(x, dim, keepdim)
"""


def test_the_search_goes_on_after_a_crash(tmp_path):
    (file := tmp_path / "mine.py").write_text(CRASHING)
    assert main(["run", "--backend", str(file), "--suite", "paths", "--report", str(tmp_path)]) == 1
    report = json.loads((tmp_path / "report.json").read_text())
    assert {failure["status"] for failure in report["failures"]} == {"crash", "fail"}
    ids = [case_id for batch in report["cases"] for case_id in batch["ids"]]
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize("compiles", [True, False])
def test_shapes_are_reused_only_for_a_kernel_that_compiles(monkeypatch, compiles):
    """The clock is the kernel's own, so nothing here depends on the machine's speed."""
    clock, shapes = [0.0], set()

    def msort(x):
        clock[0] += 0.5 if not compiles or x.shape not in shapes else 0.001
        shapes.add(x.shape)
        return np.where(np.isnan(x).any(), x, refimpl.msort(x))

    monkeypatch.setattr(judge, "perf_counter", lambda: clock[0])
    report = tiebreak.check(msort, "msort", suites=["values"], **FLOAT32)
    reused = [v for v in report.verdicts() if "compiled" in v.message]
    assert bool(reused) == compiles
    assert len({v.case_id for v in report.failures}) > 20
    if compiles:
        assert len(reused) > report.counts["pass"] / 2
        assert any("compiles for each new shape" in note for note in report.notes)


@pytest.mark.parametrize("suite", ["values", "memory"])
def test_a_slow_start_is_not_taken_for_compiling(monkeypatch, suite):
    clock, calls = [0.0], itertools.count()

    def msort(x):
        clock[0] += 60 if next(calls) == 0 else 0.001
        return refimpl.msort(x)

    monkeypatch.setattr(judge, "perf_counter", lambda: clock[0])
    report = tiebreak.check(msort, "msort", suites=[suite], **FLOAT32)
    assert report.counts["pass"] > 10
    assert not [verdict for verdict in report.verdicts() if "compile" in verdict.message]
