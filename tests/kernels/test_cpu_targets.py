"""The portable inner loops are right too, and hold no instruction that a processor may lack."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tiebreak.kernels._build import build

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="elsewhere the portable loops are the only ones"
)


def test_the_portable_loops_pass_the_same_tests():
    files = [Path(__file__).with_name(f"test_cpu_{name}.py") for name in ("ordering", "folds")]
    ran = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *files],
        env=os.environ | {"TIEBREAK_CPU": "portable"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.skipif(shutil.which("objdump") is None, reason="needs objdump")
def test_only_the_avx2_namespace_has_its_instructions():
    listing = subprocess.check_output(
        ["objdump", "--disassemble", "--no-show-raw-insn", build("cpu")], text=True
    )
    newer = re.compile(r"\t(v\w+|shlx|shrx|sarx|bzhi|mulx|popcnt) ")
    functions = [text.split("\n")[0] for text in listing.split("\n\n") if newer.search(text)]
    assert functions
    assert [name for name in functions if "avx2" not in name] == []
