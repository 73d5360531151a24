"""The style of every plot, and the plots that all reports share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from scipy.stats import binom

from dcgc_jax.display.text import printable

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
ORANGE, BLUE, GREEN, PINK = COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7")
INK, GREY, PALE = "#1f2933", "#7b8794", "#e4e7eb"


def as_text(name: str) -> str:
    """`name` for a matplotlib label, where a pair of dollar signs would start a formula."""
    return printable(name).replace("$", r"\$")


def columns(bins: Any, *keys: str) -> list[np.ndarray]:
    source = bins if isinstance(bins, Mapping) else bins._asdict()
    return [np.asarray(source[key], float) for key in keys]


def colour_of(index: int) -> str:
    return COLOURS[index] if index < len(COLOURS) else f"C{index}"


def finish(ax: Axes, x: str, y: str, keys: Sequence[tuple[Artist, str]] = ()) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelcolor=INK, labelsize=9)
    ax.set_xlabel(as_text(x), color=INK)
    ax.set_ylabel(as_text(y), color=INK)
    if keys:
        handles, labels = [h for h, _ in keys], [as_text(label) for _, label in keys]
        ax.legend(handles, labels, frameon=False, fontsize=9, loc="upper left", handlelength=1.4)
    return ax


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)), [as_text(name) for name in names])
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.set_axisbelow(True)
    ax.grid(axis="x", color=PALE)


def plot_reliability(
    ax: Axes, bins: Any, *, label: str = "Accuracy", color: str = BLUE, unit: str = "Nodes"
) -> Axes:
    """Accuracy against confidence, with each bin's count and a band for sampling noise.

    A calibrated model's accuracy falls inside the band with a probability of at least 95% per
    bin: the band is the binomial interval for that bin's count and confidence.

    Args:
        ax: The axes to draw on.
        bins: What `dcgc_jax.reliability` returns, or a mapping with `count`, `confidence` and
            `accuracy` for equal-width bins. Bins with under one node on average get no point.
        label: The curve's name in the legend.
        color: The curve's colour.
        unit: What the bins count.
    """
    count, confidence, accuracy = columns(bins, "count", "confidence", "accuracy")
    edges, heights = np.linspace(0, 1, len(count) + 1), 0.22 * count / max(count.max(), 1)
    ax.stairs(heights, edges, fill=True, color=color, alpha=0.25, linewidth=0)
    filled = count >= 1
    n, x, y = np.rint(count[filled]), confidence[filled].clip(0, 1), accuracy[filled]
    low, high = binom.interval(0.95, n, x)
    band = ax.fill_between(x, low / n, high / n, color=PALE, linewidth=0, zorder=0.5)
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    (line,) = ax.plot(x, y, "o-", color=color, markersize=4, linewidth=1.6, clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    counts = f"{as_text(unit)} per bin, up to {count.max():,.0f}"
    ax.text(1, 0.235, counts, ha="right", fontsize=8, color=INK)
    return finish(ax, "Confidence", "Accuracy", [(line, label), (band, "95% noise band")])
