"""Draw the ratios that `steps.py` measures."""

from __future__ import annotations

import matplotlib.pyplot as plt


def draw(ratios: dict[str, dict[str, float]], path: str) -> None:
    """Write a panel for each title, with a bar for each model that starts from a tie."""
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10})
    figure, panels = plt.subplots(1, len(ratios), sharex=True, sharey=True, figsize=(9, 4))
    for panel, (title, by_model) in zip(panels, ratios.items()):
        values = list(by_model.values())
        colours = ["#2a6f97" if value >= 1 else "#c8553d" for value in values]
        bars = panel.barh(list(by_model), [value - 1 for value in values], left=1, color=colours)
        panel.bar_label(bars, [f"{value:.2f}" for value in values], padding=3)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(xscale="log", xlim=(0.25, 12), xlabel="Oarlock's speed (above 1 is faster)")
        panel.set_title(title, fontsize=11)
        panel.set_xticks([0.5, 1, 2, 4, 8], ["0.5", "1", "2", "4", "8"])
        panel.minorticks_off()
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(path, bbox_inches="tight", metadata={"Date": None})
