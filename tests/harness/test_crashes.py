"""A dying kernel costs one case. Each test uses real processes."""

import os
import signal
import subprocess
import time
from functools import partial

import pytest
from harness.commands import TIEBREAK, backend, clean_environment, python, report, tiebreak

from tiebreak.report import read_report
from tiebreak.runner.crashes import reason_to_give_up
from tiebreak.runner.journal import DEADLY, DEATHS, Journal
from tiebreak.runner.run import Run
from tiebreak.runner.settings import Settings
from tiebreak.verdicts import Verdict

CASES = [f"amax:int32:{length}:values=random" for length in range(5, 12)]
SEGFAULT = "ctypes.string_at(0)"


@pytest.mark.parametrize(
    ("death", "status", "words"),
    [
        (SEGFAULT, "crash", "Segmentation fault"),
        # A fork holds the dead process's pipes open, and would outlast the test.
        ("os.abort() if os.fork() else time.sleep(900)", "crash", "Aborted"),
        ("os._exit(0)", "crash", "exited"),
        ("ctypes.PyDLL(None).sleep(600)", "timeout", "timeout"),  # PyDLL keeps the GIL.
    ],
)
def test_a_death_costs_exactly_its_case(death, status, words, tmp_path):
    name = backend(tmp_path, f"if x.size == 8:\n    {death}")
    cases = [word for case in CASES for word in ("--case", case)]
    done = tiebreak("run", "--backend", name, *cases, "--timeout", 2, "--report", ".", cwd=tmp_path)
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


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_a_report_marked_incomplete(stop, tmp_path):
    fault = "open('calls', 'a').write('.')\ntime.sleep(0.02)"
    command = [*TIEBREAK, "run", "--backend", backend(tmp_path, fault), "-n", "1", "--report", "."]
    calls = tmp_path / "calls"
    not_under_nohup = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=tmp_path, env=clean_environment(), process_group=0, preexec_fn=not_under_nohup
    ) as process:
        while process.poll() is None and not (calls.exists() and calls.stat().st_size > 40):
            time.sleep(0.1)
        # A terminal signals the whole job, and `kill` its first process.
        (os.kill if stop == signal.SIGTERM else os.killpg)(process.pid, stop)
        assert process.wait(120) == 2
    written = read_report(tmp_path / "report.json")
    assert not written.complete and not written.ok
    assert written.counts["pass"] > 0 and written.counts["not-run"] > 0
    assert written.counts["crash"] == 0


def test_a_crash_while_shrinking_costs_only_that_trial(tmp_path):
    deadly = "x.size == 1 and not os.path.exists('died')"
    fault = f"if {deadly}:\n    open('died', 'w')\n    {SEGFAULT}\nif x.size > 3:\n    x = x + 1"
    name = backend(tmp_path, fault)
    tiebreak("run", "--backend", name, "--case", CASES[-1], "--report", ".", cwd=tmp_path)
    (finding,) = report(tmp_path)["findings"]
    assert finding["status"] == "fail" and finding["case_id"].startswith("amax:int32:4:")
    assert (tmp_path / "died").exists()


def list_crashes(folder, query):
    entry = f'[[failure]]\nquery = "{query}"\nrule = "call.no-crash"\nreason = "It crashes."'
    (folder / "known.toml").write_text(entry)
    return str(folder / "known.toml")


@pytest.mark.parametrize(("listed", "given_up"), [("length>=1", False), ("length>=20", True)])
def test_only_new_crashes_count_toward_giving_up(listed, given_up, tmp_path):
    run = Run(Settings("numpy", op=("amax",), expect=list_crashes(tmp_path, listed)))
    Journal(tmp_path, "edges[amax]").record(Verdict(CASES[0], "amax", "edges", "pass"))
    for case_id in CASES * 10:
        death = Verdict(case_id, "amax", "edges", "crash", (DEADLY["crash"],))
        Journal(tmp_path, DEATHS).record(death)
    assert bool(reason_to_give_up(run, "amax", tmp_path)) == given_up


def test_a_crash_is_survived_under_pytest_without_workers(tmp_path):
    name = backend(tmp_path, "if x.size == 8:\n    os._exit(0)")
    options = [f"--tiebreak-backend={name}", *(f"--tiebreak-case={case}" for case in CASES)]
    done = python("-m", "pytest", "--pyargs", "tiebreak.suites", *options, cwd=tmp_path)
    assert done.returncode == 1 and "6 pass, 1 crash" in done.stdout


def test_a_fault_in_explaining_costs_no_verdict(tmp_path):
    broken = "import tiebreak.explain.findings as findings; findings.needs_of = None"
    mine = backend(tmp_path, "x = x * 0", at_import=broken)
    ran = tiebreak("run", "--backend", mine, "--suite", "values", "--report", "r", cwd=tmp_path)
    written = report(tmp_path / "r")
    assert ran.returncode == 3 and "while explaining amax" in ran.stdout
    assert written["counts"]["fail"] == sum(one["cases"] for one in written["findings"]) > 0
