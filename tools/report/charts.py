"""The charts of the HTML report, each as an SVG image in a data URL."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from auditlens.analysis.advice import Cure
from auditlens.analysis.correlate import Pair
from auditlens.analysis.logs.schema import BarRow, ChangeRow
from auditlens.analysis.room import BAD_MISSES
from auditlens.analysis.schema import Latency
from auditlens.analysis.skew import Skew
from auditlens.report.text import printable, wrap

BLUE, RED, GREY, LIGHT_GREY = "#2f6fb3", "#c8372d", "#7a7f87", "#d5d8dc"
AMBER = "#e39b2d"
MANY_BARS = 120  # past this, only every second or third one is drawn, and so on
MANY_POINTS = 500  # past this, points are drawn as one picture
STYLE: Any = {
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "auditlens",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
}
styled = matplotlib.rc_context(STYLE)


def grid(charts: int, columns: int, width: float, height: float) -> tuple[Figure, list[Any]]:
    columns = min(charts, columns)
    rows = math.ceil(charts / columns)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, n + 1) for n in range(charts)]


def _title(name: str, width: int) -> str:
    return "\n".join(wrap(printable(name), width, cut=True))


def as_url(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def reachable_counts(skew: Skew) -> list[int]:
    return [skew.histogram[index] for index in skew.reachable_sets]


def set_colour(skew: Skew, index: int) -> str:
    """A set that is just full misses in some tasks or on some calls, and a few of those add up."""
    if skew.histogram[index] > skew.room[index]:
        return RED
    return AMBER if skew.expected_misses_by_set[index] >= 1 else BLUE


def _set_histogram(axes: Any, skew: Skew, top: float) -> None:
    """The ways that the rest of a syscall takes hang from the dashed line."""
    sets, counts, ways = skew.reachable_sets, reachable_counts(skew), skew.geometry.ways
    room = [skew.room[index] for index in sets]
    width = 0.8 * skew.geometry.sets / len(counts)
    axes.bar(sets, [ways - n for n in room], width * 1.2, bottom=room, color=LIGHT_GREY)
    colours = [set_colour(skew, index) for index in sets]
    axes.bar(sets, counts, width * 0.8, color=colours)
    axes.axhline(ways, color=GREY, linestyle="--", linewidth=1)
    axes.set(ylim=(0, top), xticks=sets[:: max(len(counts) // 8, 1)])
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))


@styled
def set_histograms(skews: Sequence[tuple[str, Skew]], columns: int = 4) -> str:
    """Each comes with its name."""
    figure, charts = grid(len(skews), columns, 2.7, 1.9)
    top = max(max(*skew.histogram, skew.geometry.ways) for _, skew in skews) * 1.1
    for axes, (name, skew) in zip(charts, skews):
        _set_histogram(axes, skew, top)
        verdict = f"{skew.verdict}, {skew.expected_misses:.1f} misses expected"
        axes.set_title(f"{_title(name, 32)}\n{verdict}", fontsize=9)
    figure.supxlabel("cache set", fontsize=9)
    figure.supylabel("entries", fontsize=9)
    return as_url(figure)


@styled
def before_and_after(cure: Cure, unit: str) -> str:
    figure, (axes,) = grid(1, 1, 10.8, 2.6)
    step = math.ceil(len(cure.before) / MANY_BARS)
    places = np.arange(1, len(cure.before) + 1)[::step]
    for values, shift, colour, label in (
        (cure.before, -0.2, GREY, "as the allocator drew it"),
        (cure.after, 0.2, BLUE, "after rules load"),
    ):
        axes.bar(places + shift * step, values[::step], 0.4 * step, color=colour, label=label)
    axes.axhline(BAD_MISSES, color=RED, linestyle="--", linewidth=1, label="bad from here up")
    axes.set(xlabel="layout, worst first", ylabel=f"{unit} per getpid")
    axes.margins(x=0.01)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(loc="upper right")
    return as_url(figure)


@styled
def heat_map(skews: Sequence[Skew]) -> str:
    """The boots share a geometry and come worst first."""
    figure, (axes,) = grid(1, 1, 5.4, 3.2)
    sets = sorted({index for skew in skews for index in skew.reachable_sets})
    excess = np.array([np.subtract(skew.histogram, skew.room) for skew in skews])[:, sets]
    ways, over = skews[0].geometry.ways, min(max(int(excess.max()), 1), 6)
    colours = [
        *matplotlib.colormaps["Blues"](np.linspace(0.02, 0.6, ways + 1)),
        *matplotlib.colormaps["Reds"](np.linspace(0.55, 0.95, over)),
    ]
    edges = np.arange(-ways, over + 2) - 0.5
    image = axes.imshow(
        excess,
        aspect="auto",
        interpolation="nearest",
        cmap=ListedColormap(colours),
        norm=BoundaryNorm(edges, len(colours), clip=True),
        extent=(-0.5, len(sets) - 0.5, len(skews) + 0.5, 0.5),
    )
    step = max(len(sets) // 8, 1)
    axes.set_xticks(range(0, len(sets), step), sets[::step])
    axes.set(xlabel="cache set", ylabel="layout, worst first")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.colorbar(image, label="entries less room (red misses)", ticks=MaxNLocator(integer=True))
    return as_url(figure)


@styled
def spread_distribution(skews: Sequence[Skew]) -> str:
    figure, (axes,) = grid(1, 1, 5.4, 3.2)
    sets, spreads = len(skews[0].reachable_sets), [skew.spread for skew in skews]
    draws = np.random.default_rng(0).multinomial(skews[0].entries, [1 / sets] * sets, 20_000)
    at_random = draws.std(axis=1)
    bins = np.linspace(0, max(*spreads, np.quantile(at_random, 0.999), 0.1) * 1.02, 17)
    for values, style in (
        (spreads, {"color": BLUE, "label": "these layouts"}),
        (at_random, {"color": "black", "histtype": "step", "label": "random placement (modelled)"}),
    ):
        axes.hist(values, bins, weights=np.full(len(values), 100 / len(values)), **style)
    axes.axvline(skews[0].spread_best, color=GREY, linestyle="--", label="best possible")
    axes.set(xlabel="spread", ylabel="% of layouts")
    axes.margins(y=0.35)
    axes.legend(loc="upper right")
    return as_url(figure)


@styled
def scatter_plots(boots: pd.DataFrame, pairs: Sequence[Pair]) -> str:
    figure, charts = grid(len(pairs), 3, 3.6, 2.7)
    for axes, pair in zip(charts, pairs):
        x, y = boots[[pair.x, pair.y]].dropna().to_numpy().T
        many = len(x) > MANY_POINTS
        axes.scatter(
            x, y, s=4 if many else 18, color=BLUE, alpha=0.7, linewidths=0, rasterized=many
        )
        ends = np.array([x.min(), x.max()])
        colour = RED if pair.verdict == "correlated" else GREY
        axes.plot(ends, np.polynomial.Polynomial.fit(x, y, 1)(ends), color=colour)
        cost = pair.y if pair.source in pair.y else f"{pair.y} ({pair.source})"
        axes.set(xlabel=pair.x.replace("_", " "), ylabel=cost.replace("_", " "))
        axes.set_title(f"r = {pair.pearson:.2f}, n = {pair.n:,}: {pair.verdict}", fontsize=9)
    return as_url(figure)


@styled
def latency_histograms(latencies: Mapping[str, Latency]) -> str:
    figure, charts = grid(len(latencies), 4, 2.7, 1.9)
    for axes, (name, latency) in zip(charts, latencies.items()):
        low, high, walks = np.array(latency["histogram"], dtype=float).T
        top = max(latency["p99_ns"] or 0, 1) * 1.25
        axes.hist((low + high) / 2, np.linspace(0, top, 30), weights=walks, color=BLUE)
        axes.set_title(f"{_title(name, 18)}: mean {latency['mean_ns'] or 0:,.0f} ns", fontsize=9)
        axes.xaxis.set_major_locator(MaxNLocator(4))
    figure.supxlabel("ns per walk, up to the 99th percentile", fontsize=9)
    figure.supylabel("walks", fontsize=9)
    return as_url(figure)


@styled
def log_timeline(bars: Sequence[BarRow], changes: Sequence[ChangeRow]) -> str:
    """Times are this machine's, as they are in the tables."""
    figure, (axes,) = grid(1, 1, 10, 2.6)
    starts = [datetime.fromtimestamp(bar["start_s"]) for bar in bars]
    heights = [bar["bytes_per_day"] / 1e9 for bar in bars]
    axes.bar(starts, heights, timedelta(seconds=bars[0]["seconds"]), align="edge", color=BLUE)
    for number, change in enumerate(changes):
        label = None if number else "rule change"
        axes.axvline(
            datetime.fromtimestamp(change["time_s"]), color=RED, ls="--", lw=1, label=label
        )
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    axes.set_ylabel("GB a day")
    if changes:
        axes.legend(loc="upper left")
    return as_url(figure)
