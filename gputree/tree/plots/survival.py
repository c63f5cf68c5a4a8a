"""The Kaplan-Meier curves of a tree's leaves. This module imports Matplotlib, so import it late.

All is inside the axes, whose y range makes room for the legend above 1 and the numbers at risk below 0.
"""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from gputree import checks
from gputree.tree import survival
from gputree.tree.curves import read_times
from gputree.tree.plots import captions
from gputree.tree.plots.style import INK, MUTED, PALETTE, add_legend, figure, new_axes, style_axes
from gputree.tree.state import State
from gputree.tree.survival import Curve

_DASHES = ("-", "--", ":", "-.")
_FEW_LEAVES = len(PALETTE)  # up to here each has a colour, a line of the legend and numbers at risk
_MOST_LEAVES = len(PALETTE) * len(_DASHES)  # more could not be told apart in a legend
_DIGITS = 3  # as in the diagram
_LONGEST_LABEL = 100
_MOST_MARKS = 500  # on a curve; closer ones would merge
_BAND_GRID = 2000  # a long band keeps a corner only where it moves by a cell of so fine a grid
_WIDTH_INCHES, _CURVES_INCHES, _MARGIN_INCHES = 6.8, 3.3, 0.6  # of a new figure
_LINE_INCHES = 0.18  # of the legend or the table
_MOST_TEXT = 0.55  # the share of the axes' height that those may take
_PAD = 0.03  # above and below the curves, in units of survival
_FONT_POINTS = 9.0
# A legend's spacing is fixed by its first font size. A small one lets `_Lettering` size the text freely.
_LEGEND: dict[str, Any] = {
    "loc": "upper left", "fontsize": 3, "handlelength": 5, "handleheight": 1.2, "handletextpad": 1.5,
    "labelspacing": 0.7, "columnspacing": 3, "borderaxespad": 0, "borderpad": 0.3,
}  # fmt: skip


def draw_curves(
    state: State,
    ax: Axes | None = None,
    *,
    confidence: float | None = 0.95,
    censored: bool = True,
    at_risk: bool | None = None,
    times: Any = None,
    legend: bool = True,
) -> Axes:
    """docs/survival.md describes the options."""
    confidence, censored = survival.read_confidence(confidence), checks.flag("censored", censored)
    curves = survival.by_leaf(state)
    few = len(curves) <= _FEW_LEAVES
    at_risk = few if at_risk is None else checks.flag("at_risk", at_risk)
    if at_risk and len(curves) > _MOST_LEAVES:
        raise ValueError(f"at_risk takes up to {_MOST_LEAVES} leaves, but the tree has {len(curves):,}")
    legend = checks.flag("legend", legend) and len(curves) <= _MOST_LEAVES
    end = max((curve.time[-1] for curve in curves.values() if len(curve.time)), default=1.0)
    ticks = _choose_ticks(end) if times is None else np.unique(read_times(times)[1])
    end = max(end, ticks[-1])

    n_columns = 1 if few else 2 if len(curves) <= 2 * _FEW_LEAVES else 3
    n_above, n_below = (-(-len(curves) // n_columns) + 0.4) * legend, (len(curves) + 1.6) * at_risk
    height = _CURVES_INCHES + _LINE_INCHES * (n_above + n_below)
    if ax is None:
        ax = new_axes(None, (_WIDTH_INCHES, height + _MARGIN_INCHES))
    else:
        height = new_axes(ax).bbox.height / ax.figure.dpi
    pitch = _line_pitch(height, n_above + n_below)
    top, bottom = 1 + _PAD + pitch * n_above, -_PAD - pitch * n_below
    lines = []
    for index, (leaf, curve) in enumerate(curves.items()):
        colour, dashes = PALETTE[index % len(PALETTE)], _DASHES[index // len(PALETTE) % len(_DASHES)]
        steps = np.append(0, curve.time), np.append(1, curve.survival)
        lines += ax.step(*steps, where="post", linewidth=1.6, color=colour, linestyle=dashes)
        lines[-1].set_label(f"node {state.numbers[leaf]}")
        if confidence is not None:
            _draw_band(ax, curve, confidence, colour, 0.16 if len(curves) <= 4 else 0.09 if few else 0.04)
        if censored:
            _mark_censored(ax, curve, colour, end)
    style_axes(ax, "Time", "Survival")
    ax.set_xticks(ticks)
    ax.set_yticks(np.linspace(0, 1, 5))
    ax.set(xlim=(-0.045 * end, 1.045 * end), ylim=(bottom, top))
    ax.spines["left"].set_bounds(0, 1)
    ax.yaxis.label.set_y((0.5 - bottom) / (top - bottom))

    cells = _draw_table(ax, curves, ticks, lines, pitch) if at_risk else []
    key = None
    if legend:
        labels = _labels(state, list(curves), few)
        key = add_legend(ax, lines, labels, ncols=n_columns, **_LEGEND)
        for text, label in zip(key.get_texts(), labels, strict=True):
            text.set(text=label, color=INK)  # in full: its parts are already plain
    ax.add_artist(_Lettering(ax, key, cells, (np.diff(ticks).min(initial=end), pitch)))
    return ax


def _line_pitch(inches: float, n_lines: float) -> float:
    """The height of a line of text in units of survival, in axes that are so many inches high."""
    share = min(_LINE_INCHES / inches, _MOST_TEXT / max(n_lines, 1))
    return (1 + 2 * _PAD) * share / (1 - share * n_lines)


def _choose_ticks(end: float) -> np.ndarray:
    ticks = np.asarray(MaxNLocator(7, steps=[1, 2, 2.5, 5, 10]).tick_values(0, end))
    return ticks[(ticks >= 0) & (ticks <= end)]


def _draw_band(ax: Axes, curve: Curve, confidence: float, colour: str, alpha: float) -> None:
    lower, upper = (np.append(1, limit) for limit in curve.limits(confidence))
    times = np.append(0, curve.time)
    if np.isnan(lower).any():  # the band runs up to the time at which the curve falls to 0
        last = np.isnan(lower).argmax()
        lower[last], upper[last] = lower[last - 1], upper[last - 1]
    if len(times) > _BAND_GRID:  # Matplotlib simplifies lines but not areas, which would swell a PDF file
        cells = np.floor(np.nan_to_num([times / times[-1], lower, upper]) * _BAND_GRID)
        moves = np.diff(cells, prepend=-1).any(axis=0)
        times, lower, upper = times[moves], lower[moves], upper[moves]
    ax.fill_between(times, lower, upper, step="post", color=colour, alpha=alpha, linewidth=0)


def _mark_censored(ax: Axes, curve: Curve, colour: str, end: float) -> None:
    times = np.unique(curve.rows.stop[curve.rows.status == 0])
    if len(times) > _MOST_MARKS:
        times = times[np.unique(np.floor(times / end * _MOST_MARKS), return_index=True)[1]]
    heights = curve.survival[np.searchsorted(curve.time, times)]
    ax.scatter(times, heights, 34, colour, marker="|", linewidths=0.9, zorder=3)


def _draw_table(
    ax: Axes, curves: dict[int, Curve], ticks: np.ndarray, lines: list[Any], pitch: float
) -> list[Text]:
    """The numbers at risk under each tick, in a row for each leaf. Return their texts, and the title."""
    heights = -_PAD - pitch * (np.arange(len(curves) + 1) + 0.8)
    style: dict[str, Any] = {"va": "center_baseline", "color": INK, "in_layout": False, "clip_on": True}
    # Nobody is at risk at time 0 itself, so it shows those who are at risk straight after.
    moments = np.maximum(ticks, np.finfo(float).tiny)
    cells = []
    for curve, height in zip(curves.values(), heights[1:], strict=True):
        counts = curve.rows.at_risk(moments, curve.rows.weights)
        counts[curve.rows.at_risk(moments, np.ones(len(curve.rows.stop))) == 0] = 0  # whatever rounding left
        for tick, count in zip(ticks, counts, strict=True):
            cells.append(ax.text(tick, height, captions.weight_text(count), ha="center", **style))
    ax.set_yticks(heights[1:], [line.get_label() for line in lines], minor=True)
    ax.tick_params(axis="y", which="minor", length=7, width=3, labelcolor=INK)
    for tick, line in zip(ax.yaxis.get_minor_ticks(), lines, strict=True):
        tick.tick1line.set_markeredgecolor(line.get_color())
    style |= {"color": MUTED, "transform": ax.get_yaxis_transform()}
    return [*cells, ax.text(0.01, heights[0], "Number at risk", **style)]


def _labels(state: State, leaves: list[int], with_conditions: bool) -> list[str]:
    """Each leaf's number, what its box in the diagram says, and if they are short the answers to reach it."""
    nodes = state.trees.nodes
    boxes = [
        f"node {state.numbers[leaf]}: rate {figure(nodes['value'][leaf], _DIGITS)}, n = {nodes['n'][leaf]:,}"
        for leaf in leaves
    ]
    if not with_conditions or len(leaves) == 1:
        return boxes
    rules = [" & ".join(captions.conditions(state, leaf, _DIGITS)) for leaf in leaves]
    labels = [f"{box} · {rule}" for box, rule in zip(boxes, rules, strict=True)]
    return labels if max(map(len, labels)) <= _LONGEST_LABEL else boxes


class _Lettering(Artist):
    """Before each draw, shrinks the legend and the table until they fit their room in the axes."""

    def __init__(
        self, ax: Axes, key: Legend | None, cells: list[Text], cell_size: tuple[float, float]
    ) -> None:
        super().__init__()
        self._ax = ax
        self._key = key
        self._cells = cells
        self._cell_size = cell_size  # in data units
        self.set(zorder=-1, in_layout=False)  # drawn first, so that it can size the others
        if key is not None:
            key.set_in_layout(False)
            self._fit_key(key, _FONT_POINTS, None)
        self._size_table(_FONT_POINTS)

    def _size_table(self, points: float) -> None:
        for text in (*self._cells, *self._ax.get_yticklabels(minor=True)):
            text.set_fontsize(points)

    def draw(self, renderer: Any) -> None:
        ax = self._ax
        origin, corner = ax.transData.transform([(0, 0), self._cell_size])
        cell_width, line_height = np.abs(corner - origin)
        points = max(min(_FONT_POINTS, 0.8 * line_height / renderer.points_to_pixels(1)), 1)
        if self._cells:
            self._size_table(points)
            widest = max(text.get_window_extent(renderer).width for text in self._cells[:-1])
            room = min(0.85 * cell_width, 0.08 * ax.bbox.width)
            self._size_table(max(points * min(room / widest, 1), 1))
        if self._key is not None and ax.get_legend() is self._key:
            self._fit_key(self._key, points, renderer)

    def _fit_key(self, key: Legend, points: float, renderer: Any) -> None:
        ax = self._ax
        height = ax.bbox.y1 - ax.transData.transform((0, 1.01))[1]
        if height <= 0:  # the caller has changed the limits
            height = ax.bbox.height
        while True:
            for text in key.get_texts():
                text.set_fontsize(points)
            size = key.get_window_extent(renderer)
            if (size.width <= ax.bbox.width and size.height <= height) or points <= 1:
                return
            points = max(0.94 * points, 1)
