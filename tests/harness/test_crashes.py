"""A dying worker costs one case. Each test uses real processes."""

import signal
import subprocess
import time

import pytest
from harness.commands import TIEBREAK, backend, clean_environment, report, tiebreak

from tiebreak.report import read_report

CASES = [f"amax:int32:{length}:values=random" for length in range(5, 12)]
SEGFAULT = "ctypes.string_at(0)"


@pytest.mark.parametrize(
    ("death", "status", "words"),
    [
        (SEGFAULT, "crash", "Segmentation fault"),
        ("os.abort()", "crash", "Aborted"),
        ("os._exit(0)", "crash", "exited"),
        ("ctypes.PyDLL(None).sleep(600)", "timeout", "timeout"),  # PyDLL keeps the GIL.
    ],
)
def test_a_death_costs_exactly_its_case(death, status, words, tmp_path):
    name = backend(tmp_path, f"if x.size == 8:\n    {death}")
    cases = [word for case in CASES for word in ("--case", case)]
    done = tiebreak("run", "--backend", name, *cases, "--timeout", 3, "--report", ".", cwd=tmp_path)
    assert done.returncode == 1, done.stdout + done.stderr
    written = report(tmp_path)
    assert {k: n for k, n in written["counts"].items() if n} == {"pass": 6, status: 1}
    (failure,) = written["failures"]
    assert failure["case_id"] == CASES[3] and words in failure["message"]
    assert "amax" in written["findings"][0]["script"]


def test_a_backend_that_always_crashes_is_given_up(tmp_path):
    name = backend(tmp_path, SEGFAULT, ops=("amax", "amin", "argmax"))
    given = ("--suite", "layouts", "--suite", "edges", "-n", 2, "--report", ".")
    assert tiebreak("run", "--backend", name, *given, cwd=tmp_path).returncode == 1
    counts = report(tmp_path)["counts"]
    planned = tiebreak("list", "cases", "--backend", name, *given[:4], cwd=tmp_path).stdout.split()
    assert 3 <= counts["crash"] <= 14
    assert counts["crash"] + counts["not-run"] == len(planned)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_a_report_marked_incomplete(stop, tmp_path):
    fault = "open('calls', 'a').write('.')\ntime.sleep(0.02)"
    command = [*TIEBREAK, "run", "--backend", backend(tmp_path, fault), "-n", "1", "--report", "."]
    calls = tmp_path / "calls"
    with subprocess.Popen(command, cwd=tmp_path, env=clean_environment()) as process:
        while process.poll() is None and not (calls.exists() and calls.stat().st_size > 40):
            time.sleep(0.1)
        process.send_signal(stop)
        assert process.wait(120) == 2
    written = read_report(tmp_path / "report.json")
    assert not written.complete and not written.ok
    assert written.counts["pass"] > 0 and written.counts["not-run"] > 0
    assert written.counts["crash"] == 0


def test_a_crash_while_shrinking_costs_only_that_trial(tmp_path):
    name = backend(tmp_path, f"if x.size == 2:\n    {SEGFAULT}\nif x.size > 3:\n    x = x + 1")
    tiebreak("run", "--backend", name, "--case", CASES[-1], "--report", ".", cwd=tmp_path)
    (finding,) = report(tmp_path)["findings"]
    assert finding["status"] == "fail" and finding["case_id"].startswith("amax:int32:4:")
