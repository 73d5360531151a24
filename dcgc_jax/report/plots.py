"""Plots. Each takes matplotlib axes, draws on them and returns them; no global setting changes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike
from scipy.stats import binom

from dcgc_jax.runs.progress import printable

__all__ = [
    "plot_confidence_histogram",
    "plot_differences",
    "plot_ece",
    "plot_edge_weights",
    "plot_error_by_group",
    "plot_fitting_times",
    "plot_reliability",
    "plot_sensitivity",
]

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
ORANGE, BLUE, GREEN, PINK = COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7")
_INK, _GREY, _PALE = "#1f2933", "#7b8794", "#e4e7eb"


def as_text(name: str) -> str:
    """`name` for a matplotlib label, where a pair of dollar signs would start a formula."""
    return printable(name).replace("$", r"\$")


def _columns(bins: Any, *keys: str) -> list[np.ndarray]:
    source = bins if isinstance(bins, Mapping) else bins._asdict()
    return [np.asarray(source[key], float) for key in keys]


def _colour(index: int) -> str:
    return COLOURS[index] if index < len(COLOURS) else f"C{index}"


def _finish(ax: Axes, x: str, y: str, keys: Sequence[tuple[Artist, str]] = ()) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(_GREY)
    ax.tick_params(which="both", color=_GREY, labelcolor=_INK, labelsize=9)
    ax.set_xlabel(as_text(x), color=_INK)
    ax.set_ylabel(as_text(y), color=_INK)
    if keys:
        handles, labels = [h for h, _ in keys], [as_text(label) for _, label in keys]
        ax.legend(handles, labels, frameon=False, fontsize=9, loc="upper left", handlelength=1.4)
    return ax


def _name_rows(ax: Axes, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)), [as_text(name) for name in names])
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.set_axisbelow(True)
    ax.grid(axis="x", color=_PALE)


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
    count, confidence, accuracy = _columns(bins, "count", "confidence", "accuracy")
    edges, heights = np.linspace(0, 1, len(count) + 1), 0.22 * count / max(count.max(), 1)
    ax.stairs(heights, edges, fill=True, color=color, alpha=0.25, linewidth=0)
    filled = count >= 1
    n, x, y = np.rint(count[filled]), confidence[filled].clip(0, 1), accuracy[filled]
    low, high = binom.interval(0.95, n, x)
    band = ax.fill_between(x, low / n, high / n, color=_PALE, linewidth=0, zorder=0.5)
    ax.plot([0, 1], [0, 1], color=_GREY, linestyle="--", linewidth=1)
    (line,) = ax.plot(x, y, "o-", color=color, markersize=4, linewidth=1.6, clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    counts = f"{as_text(unit)} per bin, up to {count.max():,.0f}"
    ax.text(1, 0.235, counts, ha="right", fontsize=8, color=_INK)
    return _finish(ax, "Confidence", "Accuracy", [(line, label), (band, "95% noise band")])


def plot_confidence_histogram(ax: Axes, methods: Mapping[str, Any]) -> Axes:
    """Each method's share of nodes per confidence bin, from bins as for `plot_reliability`."""
    keys: list[tuple[Artist, str]] = []
    for index, (method, bins) in enumerate(methods.items()):
        count, confidence = _columns(bins, "count", "confidence")
        shares, edges = count / max(count.sum(), 1), np.linspace(0, 1, len(count) + 1)
        steps = ax.stairs(shares, edges, color=_colour(index), linewidth=1.6)
        keys.append((steps, f"{method} (mean {shares @ confidence:.2f})"))
    ax.set_xlim(0, 1.005)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return _finish(ax, "Confidence", "Share of nodes", keys)


def plot_error_by_group(
    ax: Axes, methods: Mapping[str, Mapping[str, Any]], *, xlabel: str, min_count: float = 20
) -> Axes:
    """ECE within groups of nodes, with each method's noise floor dotted.

    Args:
        ax: The axes to draw on.
        methods: For each method, the `label`, `count`, `ece` and `ece_floor` of each group, as
            under `by_degree` and `by_distance` in a results file.
        xlabel: What the groups are.
        min_count: Smaller groups are left out, unless all are smaller.
    """
    keys: list[tuple[Artist, str]] = []
    for index, (method, groups) in enumerate(methods.items()):
        count, ece, floor = _columns(groups, "count", "ece", "ece_floor")
        x = np.flatnonzero(count >= (min_count if count.max() >= min_count else 1e-9))
        (line,) = ax.plot(x, 100 * ece[x], "o-", color=_colour(index), markersize=4)
        ax.plot(x, 100 * floor[x], ":", color=_colour(index), linewidth=1.2)
        ax.set_xticks(x, [f"{as_text(groups['label'][i])}\n{count[i]:,.0f}" for i in x])
        keys.append((line, method))
    ax.set_ylim(0, 1.45 * ax.get_ylim()[1])
    _finish(ax, f"{xlabel}, and nodes in the group", "ECE %", keys)
    ax.tick_params(axis="x", labelsize=8)
    return ax


def plot_edge_weights(ax: Axes, weights: Mapping[str, Any]) -> Axes:
    """Histograms for homophilic and heterophilic edges, from a results file's `edge_weights`."""
    x = np.log2(np.asarray(weights["centres"], float))
    half = (x[1] - x[0]) / 2 if len(x) > 1 else 0.5
    keys: list[tuple[Artist, str]] = []
    used = np.zeros(len(x), bool)
    for kind, colour in (("homophilic", BLUE), ("heterophilic", ORANGE)):
        count, mean = np.asarray(weights[kind]["count"], float), weights[kind]["mean"]
        if count.sum() and mean is not None:
            shares, edges = count / count.sum(), np.append(x - half, x[-1] + half)
            ax.stairs(shares, edges, fill=True, color=colour, alpha=0.18, linewidth=0)
            steps = ax.stairs(shares, edges, color=colour, linewidth=1.4)
            keys.append((steps, f"{kind.capitalize()} (mean {mean:.2f})"))
            used |= shares > 1e-3
    low, high = np.floor(x[used].min(initial=-1) - half), np.ceil(x[used].max(initial=1) + half)
    ticks = [t for t in np.arange(low, high + 1) if x[0] - half <= t <= x[-1] + half]
    ends = {round(x[0]): "≤", round(x[-1]): "≥"}
    labels = [ends.get(t, "") + (f"{2**t:g}" if t >= 0 else f"1/{2**-t:g}") for t in ticks]
    ax.set_xticks(ticks, labels)
    ax.set(xlim=(max(low, x[0] - half), min(high, x[-1] + half)), ylim=(0, 1.3 * ax.get_ylim()[1]))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _finish(ax, "Edge multiplier", "Share of edges", keys)
    ax.tick_params(axis="x", labelsize=8)
    return ax


def plot_sensitivity(ax: Axes, grid: Mapping[str, Any], *, metric: str = "ece") -> Axes:
    """A heat map of `metric` over α and β, from a results file's `sensitivity` diagnostic."""
    values = np.mean(grid[metric], axis=0) * (1 if metric == "nll" else 100)
    low, span = values.min(), np.ptp(values) or 1
    ax.pcolormesh(values, cmap="Blues", vmin=low - 0.1 * span, vmax=low + 1.1 * span, ec="white")
    for (row, column), value in np.ndenumerate(values):
        text = f"{value:.{3 if metric == 'nll' else 2}f}"
        colour = "white" if value > low + 0.6 * span else _INK
        ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, fontsize=9)
    for axis, key in ((ax.yaxis, "alphas"), (ax.xaxis, "betas")):
        axis.set_ticks(np.arange(len(grid[key])) + 0.5, [f"{value:g}" for value in grid[key]])
    return _finish(ax, "β", "α")


def plot_fitting_times(ax: Axes, seconds: Mapping[str, float]) -> Axes:
    """One bar per method: the seconds that one fit takes."""
    bars = ax.barh(range(len(seconds)), list(seconds.values()), height=0.65, color=BLUE)
    labels = [f"{s:.2f}" if s >= 0.01 else "< 0.01" for s in seconds.values()]
    ax.bar_label(bars, labels, padding=3, fontsize=8, color=_INK)
    ax.margins(x=0.15)
    _name_rows(ax, list(seconds))
    return _finish(ax, "Seconds per fit", "")


def plot_ece(
    ax: Axes, values: Mapping[str, ArrayLike], *, floors: Mapping[str, float] | None = None
) -> Axes:
    """For each name, a bar at its mean ECE, a dot per value and a stroke at its noise floor."""
    rows = {name: 100 * np.atleast_1d(np.asarray(own, float)) for name, own in values.items()}
    means = [own.mean() for own in rows.values()]
    colours = [GREEN if mean == min(means) else BLUE for mean in means]
    plot_scores(ax, rows, xlabel="ECE %", color=colours)
    if floors:
        x = [100 * floors[name] for name in values]
        ax.plot(x, range(len(rows)), "|", color=ORANGE, markersize=13, markeredgewidth=1.6)
    return ax


def plot_scores(ax: Axes, values: Mapping[str, Any], *, xlabel: str, color: Any = BLUE) -> Axes:
    """For each name, a bar at its mean and a dot per value."""
    means = [np.mean(own) for own in values.values()]
    ax.barh(range(len(means)), means, height=0.65, color=color, alpha=0.45)
    at = [row for row, own in enumerate(values.values()) for _ in own]
    ax.plot([x for own in values.values() for x in own], at, "o", color=_INK, markersize=2.5)
    _name_rows(ax, list(values))
    return _finish(ax, xlabel, "")


def plot_differences(ax: Axes, differences: Mapping[str, tuple[float, float | None]]) -> Axes:
    """For each name, a (mean, margin) difference in ECE, coloured if its interval excludes 0."""
    ax.axvline(0, color=_INK, linewidth=1)
    for row, (mean, margin) in enumerate(differences.values()):
        clear = margin is not None and abs(mean) > margin
        colour = _GREY if not clear else GREEN if mean < 0 else ORANGE
        x = 100 * (mean + (margin or 0) * np.array([-1, 0, 1]))
        ax.plot(x, [row] * 3, "o-", markevery=[1], color=colour, markersize=5, linewidth=2)
    _name_rows(ax, list(differences))
    return _finish(ax, "Δ ECE in points (left is better)", "")
