import os
import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "spearman.py"


def test_the_model_learns_the_order():
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1"}  # Other test workers have the other cores.
    printed = subprocess.check_output([sys.executable, EXAMPLE], env=one_thread, text=True)
    before, after = map(float, re.findall(r"-?\d\.\d+", printed))
    assert abs(before) < 0.4
    assert after > 0.95
