"""The plot of a grid's scores against its options."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gputree import checks
from gputree.search.cells import Cells
from gputree.search.family import Family
from gputree.tree.plots.style import INK, LITERAL, MUTED, PALETTE, add_legend, new_axes, plain, style_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LINES = len(PALETTE)
_MOST_MARKERS = 40
_MOST_TICKS = 12
_MARKS = {"min": ("best mean", "D", 10), "1se": ("1-SE choice", "o", 15)}


def plot_scores(
    family: Family,
    means: np.ndarray,
    errors: np.ndarray,
    chosen: dict[str, int],
    x: str | None,
    by: str | None,
    ax: Axes | None,
) -> Axes:
    cells, sign = family.cells, -1 if family.metric.maximize else 1
    x, by = _choose_options(cells, x, by)
    ax = new_axes(ax, (7.2, 4.2))
    places, across = _place(ax, _shown(cells, x)), cells.codes[x]
    lines = np.zeros(cells.count, np.int32) if by is None else cells.codes[by]
    order = np.lexsort((sign * means, places[across], lines))
    points = order[(np.diff(across[order], prepend=-1) != 0) | (np.diff(lines[order], prepend=-1) != 0)]
    heights = np.where(np.isfinite(means), means, np.nan)

    handles, labels = [], []
    for line in range(lines.max() + 1):
        own = points[lines[points] == line]
        at, y, colour = places[across[own]], heights[own], PALETTE[line]
        if len(own) <= _MOST_MARKERS:
            ax.vlines(at, y - errors[own], y + errors[own], color=colour, linewidth=1, alpha=0.4)
        else:
            ax.fill_between(at, y - errors[own], y + errors[own], color=colour, linewidth=0, alpha=0.12)
        drawn = ax.plot(
            at, y, color=colour, linewidth=1.5, marker="o" * (len(own) <= _MOST_MARKERS), markersize=4
        )
        if by is not None:
            handles += drawn
            labels.append(f"{by} = {_label(_shown(cells, by)[line])}")
    if np.isfinite(limit := means[chosen["min"]] + sign * errors[chosen["min"]]):
        handles.append(ax.axhline(limit, color=MUTED, linewidth=1, linestyle="--"))
        labels.append("one SE from the best")
    for rule, (label, marker, size) in _MARKS.items():
        cell = chosen[rule]
        handles += ax.plot(
            places[across[cell]], heights[cell], marker, color=INK, fillstyle="none", markersize=size
        )
        labels.append(label)

    style_axes(ax, x, f"cross-validated {family.metric.name} ± SE")
    if rest := [name for name, values in cells.values.items() if len(values) > 1 and name not in (x, by)]:
        ax.set_title(plain(f"at the best {', '.join(rest)}"), color=MUTED, fontsize="medium", **LITERAL)
    add_legend(ax, handles, labels, loc="center left", bbox_to_anchor=(1, 0.5), markerscale=0.8)
    return ax


def _choose_options(cells: Cells, x: str | None, by: str | None) -> tuple[str, str | None]:
    """By default, the option with the most values, and the next that has few enough."""
    counts = {name: len(values) for name, values in cells.values.items()}
    if not counts:
        raise ValueError("the grid has no options to plot against")
    names = sorted(counts, key=lambda name: -counts[name])
    by = None if by is None else checks.choice("by", by, names)
    x = next((name for name in names if name != by), names[0]) if x is None else checks.choice("x", x, names)
    if by is None:
        return x, next((name for name in names if name != x and 1 < counts[name] <= _MOST_LINES), None)
    if by == x or counts[by] > _MOST_LINES:
        raise ValueError(f"by must be an option other than x, with at most {_MOST_LINES} values, not {by!r}")
    return x, by


def _shown(cells: Cells, name: str) -> list[Any]:
    """An option's values; as text, where 1 and 1.0 would otherwise fall together."""
    values = cells.values[name]
    if not cells.mixes_counts_and_shares(name):
        return values
    return [value if value is None else str(value) for value in values]


def _place(ax: Axes, values: list[Any]) -> np.ndarray:
    """Set up the horizontal axis, and say where each value lies on it."""
    if not all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        step = -(-len(values) // _MOST_TICKS)
        labels = [plain(_label(value), 24) for value in values[::step]]
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if sum(map(len, labels)) > 50 else {}
        ax.set_xticks(range(0, len(values), step), labels, **LITERAL, **slant)
        return np.arange(len(values))
    places = np.array(values, np.float64)
    sizes = np.abs(places[places != 0])
    if len(sizes) and sizes.max() > 10 * sizes.min() and np.median(sizes) < sizes.max() / 4:
        if places.min() > 0:
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(sizes.min())))
    elif len(values) <= _MOST_TICKS and all(isinstance(value, int) for value in values):
        ax.set_xticks(places)
    return places


def _label(value: Any) -> str:
    return "default" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
