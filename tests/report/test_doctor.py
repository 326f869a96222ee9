from collections import defaultdict

import pytest
from report.samples import command

from tiebreak.cli import doctor
from tiebreak.cli.doctor import Found


def test_doctor_survives_broken_libraries_and_tools(tmp_path, monkeypatch, capsys):
    sources = {
        "torch": "raise OSError('libcudart.so is missing')",
        "jax": "import os; os._exit(9)",
        "cupy": "raise SystemExit",
        "torchsort": "print('chatter'); __version__ = '0.1.10'",
    }
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("CXX", "no-such-compiler -O2")
    assert command(doctor) == 0
    text = " ".join(capsys.readouterr().out.split())
    for part in (
        "torch broken: OSError: libcudart.so is missing",
        "jax broken: exit status 9",
        "cupy broken: it exits on import",
        "torchsort 0.1.10",
        "C++ compiler not found as no-such-compiler",
        "--backend kernels: needs torch and C++ compiler",
        "no library sees a GPU",
    ):
        assert part in text


def seeing(*devices):
    return Found(True, "1.0", list(devices))


@pytest.mark.parametrize(
    ("changes", "gaps"),
    [
        ({}, []),
        ({"torch": seeing("cpu", "cuda:0")}, ["second GPU"]),
        ({"torch": seeing("cuda:0"), "C compiler": Found(False, "")}, ["needs a C compiler"]),
        ({"nvcc": Found(False, "not found")}, ["--device cuda: needs nvcc"]),
        ({"torch": seeing("cpu"), "cupy": seeing("cuda:0", "cuda:1")}, ["torch sees no GPU"]),
    ],
)
def test_what_a_gpu_machine_cannot_test(changes, gaps):
    found = defaultdict(seeing, {"torch": seeing("cpu", "cuda:0", "cuda:1"), **changes})
    for line, gap in zip(doctor.untestable(found), gaps, strict=True):
        assert gap in line
