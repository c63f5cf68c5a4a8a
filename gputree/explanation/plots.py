"""Pictures of contributions. Matplotlib is imported only when one is drawn."""

from typing import Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.schema import Variable
from gputree.ensemble.state import EnsembleState
from gputree.explanation.contributions import class_position, compute, of_class
from gputree.explanation.subjects import Fitted, as_ensemble, decode, read_rows
from gputree.notices import require
from gputree.tree.plots import style
from gputree.tree.plots.style import ACCENT, CONTRAST, INK, LITERAL, MUTED
from gputree.tree.prediction import RATE_NAMES

_MOST_ROWS = 2000  # in a summary: more dots would show nothing more
_SWARM_BINS = 80
_UNORDERED = style.PALETTE[2]
_LINK_NAMES = {"logistic": "Log odds of", "softmax": "Score of", "share": "Share of the vote for"}


def waterfall(fitted: Fitted, row: Any, ax: Any, label: Any, top: int | None) -> Any:
    state, (x, _) = as_ensemble(fitted), read_rows(fitted, row)
    if x.shape[1] != 1:
        raise ValueError(f"plot_waterfall takes one row, not {x.shape[1]:,}; plot_contributions takes many")
    values = compute(state, x)[:, :, 0]
    if (offset := state.added_offset(row)) is not None:
        values[:, -1] += offset
    chosen = _chosen_class(state, label)
    chosen = int(values.sum(axis=1).argmax()) if chosen is None else chosen
    *own, base = of_class(state, values, chosen)
    amounts = np.array(own)
    shown, rest = _largest(np.abs(amounts), top)
    steps, names = amounts[shown], [_name_and_value(state.schema.variables[at], x[at]) for at in shown]
    if len(rest):
        steps = np.append(steps, amounts[rest].sum())
        names.append(f"{len(rest):,} other{'s' * (len(rest) > 1)}")
    levels = base + np.append(0, np.cumsum(steps))

    ax = _axes_with_lines(ax, ["Base", *names, "Prediction"])
    lines = np.arange(1, len(levels))
    bars = ax.barh(lines, steps, 0.66, levels[:-1], color=np.where(steps > 0, CONTRAST, ACCENT).tolist())
    for bar in bars:
        bar.sticky_edges.x.clear()  # so that the margins hold on both sides
    ax.vlines(levels, np.arange(len(levels)), np.arange(len(levels)) + 1, MUTED, linewidth=0.8, zorder=0.9)
    ax.scatter(levels[[0, -1]], [0, len(levels)], 36, INK, marker="D", zorder=3)
    digits = _digits_to_tell_apart(levels)
    texts = [f"{'+' * bool(step > 0)}{style.figure(step)}" for step in steps]
    texts = [style.figure(base, digits), *texts, style.figure(levels[-1], digits)]
    ends = [base, *np.maximum(levels[:-1], levels[1:]), levels[-1]]
    for line, (text, end) in enumerate(zip(texts, ends, strict=True)):
        ax.annotate(text, (end, line), (7, 0), textcoords="offset points", va="center", size="small")
    span = np.ptp(levels) or abs(base) or 1
    ax.set_xlim(levels.min() - 0.05 * span, levels.max() + 0.18 * span)
    style.style_axes(ax, _scale_name(state, chosen), "", "x")
    return ax


def summary(fitted: Fitted, data: Any, ax: Any, label: Any, top: int | None) -> Any:
    state, (x, index) = as_ensemble(fitted), read_rows(fitted, data)
    if not len(index):
        raise ValueError("plot_contributions needs at least one row")
    chosen, note = _chosen_class(state, label), ""
    if len(index) > _MOST_ROWS:
        x = x[:, np.linspace(0, len(index) - 1, _MOST_ROWS).astype(np.intp)]
        note = f" ({_MOST_ROWS:,} of {len(index):,} rows)"
    values = compute(state, x)[:, :-1]
    values = values if chosen is None else of_class(state, values, chosen)[None]
    sizes = np.abs(values).mean(axis=2)
    shown, _ = _largest(sizes.sum(axis=0), top)
    variables = [state.schema.variables[at] for at in shown]
    ax = _axes_with_lines(ax, [style.plain(variable.name, 40) for variable in variables])
    if not len(shown):
        ax.text(0.5, 0.5, "No predictor contributes", color=MUTED, ha="center", transform=ax.transAxes)
    elif chosen is None:
        _stack_bars(ax, sizes[:, shown], state.schema.classes)
    else:
        _draw_swarms(ax, variables, x[shown], values[0, shown])
    title = (
        "Mean size of the contribution" if chosen is None else f"{_scale_name(state, chosen)}: contribution"
    )
    style.style_axes(ax, title + note, "", "x")
    return ax


def _stack_bars(ax: Any, sizes: np.ndarray, classes: tuple[Any, ...]) -> None:
    starts, lines = np.cumsum(sizes, axis=0) - sizes, np.arange(sizes.shape[1])
    bars = [
        ax.barh(lines, own, 0.7, start, color=colour)
        for own, start, colour in zip(sizes, starts, style.colours(len(classes)), strict=True)
    ]
    ax.set_xlim(0, 1.05 * sizes.sum(axis=0).max())
    columns = -(-len(classes) // max(len(lines), 6))
    style.add_legend(ax, bars, classes, "Class", loc="center left", bbox_to_anchor=(1, 0.5), ncols=columns)


def _draw_swarms(ax: Any, variables: list[Variable], x: np.ndarray, values: np.ndarray) -> None:
    """A line of dots for each variable, coloured by the rank of its value."""
    colours = require("matplotlib.colors", "plot", "plotting")
    scale = colours.LinearSegmentedColormap.from_list("", [ACCENT, "#c9b8c4", CONTRAST])
    heights = np.array([line + _swarm(own, values.min(), values.max()) for line, own in enumerate(values)])
    missing = np.isnan(x)
    unordered = np.array([[variable.kind == "factor"] for variable in variables]) & ~missing
    ordered = ~missing & ~unordered
    ranks = pd.DataFrame(x.T).rank(method="dense").to_numpy().T - 1
    ranks /= np.fmax.reduce(ranks, axis=1, initial=1, keepdims=True)
    dots: dict[str, Any] = {"s": 22 if x.shape[1] < 200 else 9, "rasterized": x.size > 5000}

    ax.axvline(0, color=MUTED, linewidth=0.8, zorder=0.9)
    if ordered.any():
        shades = {"c": ranks[ordered], "cmap": scale, "vmin": 0, "vmax": 1}
        drawn = ax.scatter(values[ordered], heights[ordered], linewidths=0, **shades, **dots)
        bar = ax.figure.colorbar(drawn, ax=ax, aspect=30, pad=0.02)
        bar.set_ticks([0, 1], labels=["low", "high"])
        bar.set_label("Predictor's value", labelpad=-14)
        bar.outline.set_visible(False)
    others = {
        "unordered level": (unordered, {"color": _UNORDERED, "linewidths": 0, "alpha": 0.7}),
        "missing value": (missing, {"color": INK, "linewidths": 0.5, "marker": "x", "alpha": 0.55}),
    }
    entries = {
        name: ax.scatter(values[own], heights[own], **look, **dots)
        for name, (own, look) in others.items()
        if own.any()
    }
    if entries:
        place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 2, "borderaxespad": 0}
        style.add_legend(ax, list(entries.values()), entries, "", fontsize="small", markerscale=1.5, **place)


def _swarm(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """How far to move each dot off its line, so that the swarm is thick where values are many."""
    bins = np.rint((values - low) / (high - low or 1) * _SWARM_BINS)
    turns = pd.Series(bins).groupby(bins).cumcount().to_numpy()
    places = (turns + 1) // 2 * (-1) ** turns  # 0, -1, 1, -2, 2 ...
    return 0.38 * places / max(np.abs(places).max(), 4)


def _axes_with_lines(ax: Any, names: list[str]) -> Any:
    """Axes with a named line for each of some things, from the top down."""
    ax = style.new_axes(ax, (7.2, min(1.2 + 0.36 * max(len(names), 4), 60)))
    ax.set_yticks(range(len(names)), names, **LITERAL)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=6)
    return ax


def _largest(sizes: np.ndarray, top: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the `top` sizes that are not 0, largest first, and those of the others."""
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    count = len(order) if top is None else checks.whole("top", top, 1)
    return order[:count], order[count:]


def _chosen_class(state: EnsembleState, label: Any) -> int | None:
    """The position of the class to show: 0 without classes, and None if several are equally apt."""
    classes = state.schema.classes
    if label is None:
        return None if len(classes) > 2 else max(len(classes) - 1, 0)
    return class_position(state, label)


def _scale_name(state: EnsembleState, chosen: int) -> str:
    schema, link = state.schema, state.model.link
    if schema.classes:
        subject = f"{style.plain(schema.response_name, 20)} = {style.plain(schema.classes[chosen], 20)}"
        return f"{_LINK_NAMES.get(link, 'Probability of')} {subject}"
    if rate := RATE_NAMES.get(state.model.criterion.name):
        return f"{'Log ' * (link == 'exp')}{rate.replace('_', ' ')}".capitalize()
    return style.plain(schema.response_name, 40)


def _name_and_value(variable: Variable, encoded: np.ndarray) -> str:
    name, number = style.plain(variable.name, 28), encoded.item()
    if np.isnan(number):
        return f"{name} is missing"
    if variable.kind == "numeric":
        return f"{name} = {style.figure(number, 5)}"
    return f"{name} = {style.plain(variable.format_cut(number) or decode(variable, encoded)[0], 24)}"


def _digits_to_tell_apart(levels: np.ndarray) -> int:
    """Four, and more where the steps are small beside the base."""
    span = np.ptp(levels)
    return min(4 + max(int(np.log10(np.abs(levels).max() / span)), 0), 15) if span else 4
