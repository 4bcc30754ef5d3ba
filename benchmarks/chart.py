"""Draws the ratios as a chart."""

from collections.abc import Mapping, Sequence
from pathlib import Path


def draw(names: Sequence[str], ratios: Mapping[int, Sequence[float]], path: Path) -> None:
    """`ratios` has a value for each name, by the number of threads."""
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 8}
    first = next(iter(ratios.values()))
    order = sorted(range(len(names)), key=first.__getitem__)
    figure, axes = plt.subplots(figsize=(7, 1 + len(names) / 7), layout="constrained")
    for (threads, values), marker in zip(ratios.items(), "oxs^v", strict=False):
        label = f"{threads} thread{'s' * (threads > 1)}"
        axes.plot([values[i] for i in order], [names[i] for i in order], marker, ms=4, label=label)
    ticks = [0.5, 1, 2, 5, 10, 20, 50]
    axes.set(xscale="log", xlabel="the faster peer's time over neurun's", ymargin=0.02)
    axes.set_xticks(ticks, [f"{tick}\N{MULTIPLICATION SIGN}" for tick in ticks])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, metadata={"Date": None, "Creator": None})
