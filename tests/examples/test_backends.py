import shutil
from pathlib import Path

from harness.commands import python, report, tiebreak

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_plain_module_conforms(tmp_path):
    done = tiebreak("run", "--backend", EXAMPLES / "plain_backend.py", "-n", 1, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_parametrize_gives_a_test_for_each_suite(tmp_path):
    source = (EXAMPLES / "test_my_kernel.py").read_text()
    (tmp_path / "test_right.py").write_text(source)
    (tmp_path / "test_wrong.py").write_text(source.replace("-torch.amin(-x", "torch.amin(x"))
    done = python("-m", "pytest", "-v", "-k", "right or layouts", cwd=tmp_path)
    assert "test_right.py::test_my_amax[values[amax]] PASSED" in done.stdout
    assert "test_wrong.py::test_my_amax[layouts[amax]] FAILED" in done.stdout
    assert "1 failed" in done.stdout


def test_a_package_adds_a_backend_an_op_and_a_suite(tmp_path):
    package = shutil.copytree(EXAMPLES / "packaged", tmp_path / "packaged")
    site = tmp_path / "site"
    options = ("--no-deps", "--no-build-isolation", "--no-index", "--target", site)
    installed = python("-m", "pip", "install", *options, package, cwd=tmp_path)
    assert installed.returncode == 0, installed.stderr
    given = ("--backend", "oddsort", "--suite", "primes", "--suite", "layouts", "--suite", "errors")
    done = tiebreak("run", *given, "-n", 1, "--report", ".", cwd=tmp_path, PYTHONPATH=str(site))
    assert done.returncode == 0, done.stdout + done.stderr
    assert report(tmp_path)["counts"]["pass"] > 100
    assert "flip:int32:1009" in (tmp_path / "report.json").read_text()
