"""Bar charts of the results, as SVG files with no background, in colours that suit light and dark pages."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from benchmarks.report import number
from benchmarks.results import Figure, Result
from benchmarks.scenarios import handoffs, polling

_INK, _OURS, _THEIRS = "#777f89", "#2f81f7", "#9aa3ad"
_STYLE = {
    "svg.fonttype": "none",  # text stays text, which keeps the files small
    "svg.hashsalt": "sidecar",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 10,
    "text.color": _INK,
    "ytick.color": _INK,
}


class Panel(NamedTuple):
    scenario: str
    metric: str
    title: str


class Plot(NamedTuple):
    file: str
    description: str
    panels: list[Panel]


PLOTS = [
    Plot(
        "peers.svg",
        "The sidecar beside its peers",
        [
            Panel("throughput", handoffs.RATE, "Handoffs a second\nmore is better"),
            Panel("latency", handoffs.P50, "One at a time, p50 ms\nless is better"),
            Panel("latency", handoffs.P99, "One at a time, p99 ms\nless is better"),
        ],
    ),
    Plot(
        "polling.svg",
        "Push against polling",
        [
            Panel("polling", polling.END_TO_END, "End to end\nmean ms"),
            Panel("polling", polling.P95, "Handoff\np95 ms"),
            Panel("polling", polling.BUSY, "Backend requests\nin the run"),
            Panel("polling", polling.IDLE, "Backend requests\na minute, idle"),
        ],
    ),
]


def write_plots(results: Mapping[str, Result], folder: Path) -> dict[str, Path]:
    """Those that the results allow, by their descriptions."""
    folder.mkdir(parents=True, exist_ok=True)
    written = {}
    with matplotlib.rc_context(_STYLE):
        for plot in PLOTS:
            if canvas := draw(plot, results):
                written[plot.description] = folder / plot.file
                canvas.savefig(folder / plot.file, transparent=True, metadata={"Date": None, "Creator": None})
    return written


def draw(plot: Plot, results: Mapping[str, Result]) -> Canvas | None:
    found = {it.title: _best(results[it.scenario].of(it.metric)) for it in plot.panels if it.scenario in results}
    if not (rows := list(dict.fromkeys(name for figures in found.values() for name in figures))):
        return None
    canvas = Canvas(figsize=(8.6, 0.7 + 0.3 * len(rows)), layout="constrained")
    for axes, (title, figures) in zip(
        canvas.subplots(1, len(found), sharey=True, squeeze=False)[0], found.items(), strict=True
    ):
        _draw_panel(axes, title, rows, figures)
    return canvas


def _best(figures: Mapping[str, Figure]) -> dict[str, Figure]:
    """A contender that ran with several producers counts with its fastest. Bare JetStream is a floor, not a peer."""
    best: dict[str, Figure] = {}
    for subject, figure in figures.items():
        name = subject.partition(" (")[0]
        if name != "jetstream" and (name not in best or figure.median > best[name].median):
            best[name] = figure
    return best


def _draw_panel(axes: Axes, title: str, rows: list[str], figures: Mapping[str, Figure]) -> None:
    values = [figure.median for figure in figures.values()]
    colours = [_OURS if name.startswith(("sidecar", "push")) else _THEIRS for name in figures]
    bars = axes.barh([rows.index(name) for name in figures], values, height=0.66, color=colours)
    axes.bar_label(bars, [number(value) for value in values], padding=4)
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.set_yticks(range(len(rows)), rows)
    axes.set(xticks=[], xlim=(0, 1.5 * max(values, default=1)), ylim=(len(rows) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.spines["left"].set_color(_INK)
