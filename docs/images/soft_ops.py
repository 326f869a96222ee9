"""Draws soft-ops.svg. Run it with `python docs/images/soft_ops.py`; it needs matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import refimpl

ROW = [-1.0, 0.3, 0.5, 1.2, 2.0]
STRENGTHS = np.logspace(-2, 2, 161)


def draw(path: Path) -> None:
    # Text stays text, and the same figure gives the same bytes.
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "soft-ops"})
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for panel, op in zip(panels, (refimpl.soft_rank, refimpl.soft_sort), strict=True):
        for regularization, style in (("l2", "-"), ("kl", "--")):
            panel.set_prop_cycle(None)
            curves = [op(ROW, regularization, strength) for strength in STRENGTHS]
            panel.semilogx(STRENGTHS, curves, style)[0].set_label(regularization)
        panel.set(title=f"{op.__name__}({ROW})", xlabel="regularization_strength")
        panel.legend(frameon=False, loc="lower right")
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    draw(Path(__file__).with_name("soft-ops.svg"))
