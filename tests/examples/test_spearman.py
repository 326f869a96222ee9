import re
import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "spearman.py"


def test_the_model_learns_the_order(capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    before, after = map(float, re.findall(r"-?\d\.\d+", capsys.readouterr().out))
    assert abs(before) < 0.4
    assert after > 0.95
