"""The adapters of other libraries, on a slice of the suites. `tox -e peers` runs two in full."""

import pytest
from harness.commands import report, tiebreak


def run(folder, backend, *arguments):
    done = tiebreak("run", "--backend", backend, *arguments, "-n", 1, "--report", ".", cwd=folder)
    return done, report(folder)


def test_array_api_strict_conforms_to_its_contract(tmp_path):
    pytest.importorskip("array_api_strict")
    suites = ("--suite", "values", "--suite", "edges", "--suite", "errors", "--shard", "1/8")
    done, written = run(tmp_path, "array-api:array_api_strict", *suites)
    assert done.returncode == 0, done.stdout
    assert written["counts"]["pass"] > 300 and written["settings"]["contract"] == "array-api"


def test_jax_is_not_blamed_for_what_it_documents(tmp_path):
    pytest.importorskip("jax")
    ops = ("--op", "argsort", "--op", "median", "--op", "topk", "--op", "sum")
    done, written = run(tmp_path, "jax", *ops, "--suite", "values", "--shard", "1/6")
    assert done.returncode == 0, done.stdout
    assert written["counts"]["pass"] > 50
