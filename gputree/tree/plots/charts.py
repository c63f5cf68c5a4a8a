"""The plots of a tree. Each takes optional axes and returns those that it drew on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.engine.cptable import thresholds
from gputree.methods import Anova
from gputree.notices import require, warn
from gputree.tree.plots.style import (
    ACCENT,
    CONTRAST,
    LITERAL,
    MUTED,
    add_legend,
    figure,
    new_axes,
    plain,
    style_axes,
)
from gputree.tree.pruning import choose_row
from gputree.tree.state import State

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TICK_INCHES = 0.7
_MOST_MARKERS = 40


def plot_tree(state: State, ax: Axes | None = None, **options: Any) -> Axes:
    """The diagram of a tree. docs/plots.md describes the options."""
    require("matplotlib", "plot", "plotting")
    from gputree.tree.plots.diagram import draw_tree

    checks.known_options(options, draw_tree.__kwdefaults__ or ())
    return draw_tree(state, ax, **options)


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)


def _curve(ax: Axes, x: np.ndarray, y: np.ndarray, colour: str, spread: np.ndarray | None = None) -> Any:
    """A line, with its standard errors as bars, or as a band where bars would crowd."""
    few = len(x) <= _MOST_MARKERS
    if spread is not None and few:
        ax.vlines(x, y - spread, y + spread, color=colour, linewidth=1, alpha=0.6)
    elif spread is not None:
        ax.fill_between(x, y - spread, y + spread, color=colour, linewidth=0, alpha=0.2)
    return ax.plot(x, y, color=colour, linewidth=1.5, marker="o" * few, markersize=4.5)[0]


def _legend_on_top(ax: Axes, entries: dict[str, Any]) -> None:
    """In room that is made for it, since the curves can take any course."""
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.08 * (high - low) * -(-len(entries) // 2))
    add_legend(ax, list(entries.values()), entries, loc="upper center", ncols=2, fontsize="small")


def plot_cp(state: State, ax: Axes | None = None) -> Axes:
    """Cross-validated error against cp and size, with the line one standard error above the least."""
    if state.cptable.shape[1] < 5:
        raise ValueError("plotcp needs cross-validated errors, which this tree lacks: fit it with xval=10")
    cps, n_splits, training, errors, spread = _finite(state.cptable).T
    ax, x = new_axes(ax), np.arange(len(cps))
    entries = {
        "cross-validated ± 1 SE": _curve(ax, x, errors, ACCENT, spread),
        "training": _curve(ax, x, training, MUTED),
    }
    if np.isfinite(errors + spread).any():
        best, chosen = (choose_row(state.cptable, rule) for rule in ("min", "1se"))
        bound = errors[best] + np.nan_to_num(spread[best])
        entries["least error + 1 SE"] = ax.axhline(bound, color=CONTRAST, linestyle="--", linewidth=1)
        entries["1-SE choice"] = ax.scatter(
            chosen, errors[chosen], 140, "none", edgecolors=CONTRAST, zorder=3
        )
    style_axes(ax, "cp", "Relative error")
    most = max(int(ax.bbox.width / ax.figure.dpi / _TICK_INCHES), 2)
    ticks, typical = x[:: -(-len(x) // most)], thresholds(cps)
    ax.set_xticks(ticks, ["∞" if tick == 0 else f"{typical[tick]:.2g}" for tick in ticks])
    ax.set_xlim(-0.5, len(x) - 0.5)
    sizes = ax.secondary_xaxis("top")
    sizes.set_xticks(ticks, [f"{n_splits[tick] + 1:.0f}" for tick in ticks])
    sizes.set_xlabel("Leaves")
    sizes.tick_params(color=MUTED)
    sizes.spines[:].set_color(MUTED)
    _legend_on_top(ax, entries)
    return ax


def plot_rsq(state: State, ax: Axes | None = None) -> Axes:
    """The share of the root's error that is explained, against the number of splits."""
    is_anova, table = isinstance(state.criterion, Anova), _finite(state.cptable).T
    if not is_anova:
        warn(f"R² belongs to method 'anova'; for {state.criterion.name!r} this plots 1 - relative error")
    ax = new_axes(ax)
    entries = {"training": _curve(ax, table[1], 1 - table[2], MUTED)}
    if len(table) > 3:
        entries["cross-validated ± 1 SE"] = _curve(ax, table[1], 1 - table[3], ACCENT, table[4])
    style_axes(ax, "Splits", "R²" if is_anova else "1 - relative error")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    _legend_on_top(ax, entries)
    return ax


def plot_meanvar(state: State, ax: Axes | None = None) -> Axes:
    """Each leaf's mean against its deviance per row, under its node number."""
    if not isinstance(state.criterion, Anova):
        raise ValueError(f"plot_meanvar needs method 'anova', not {state.criterion.name!r}")
    is_leaf = state.trees.nodes["left"] < 0
    leaves, ax = state.trees.nodes[is_leaf], new_axes(ax)
    means, variances = leaves["value"], leaves["risk"] / leaves["n"]
    areas = 12 + 110 * leaves["n"] / leaves["n"].max()
    ax.scatter(means, variances, areas, ACCENT, alpha=0.7, edgecolors="white", linewidths=0.5)
    if len(leaves) <= _MOST_MARKERS:
        for number, mean, variance, area in zip(state.numbers[is_leaf], means, variances, areas, strict=True):
            offset = 0, 2 + np.sqrt(area) / 2
            ax.annotate(
                str(number),
                (mean, variance),
                offset,
                textcoords="offset points",
                ha="center",
                size="small",
            )
    ax.update_datalim([(means[0], 0)])
    ax.margins(0.08)
    ax.locator_params(axis="x", nbins=6)
    style_axes(ax, f"Mean {state.schema.response_name} in the leaf", "Variance in the leaf", "both")
    return ax


def plot_importance(importance: pd.Series, ax: Axes | None = None, *, top: int | None = 20) -> Axes:
    """A bar for each of the `top` variables, as a percentage of the importance of all."""
    ranked = importance[importance > 0].sort_values(ascending=False, kind="stable")
    shares = (ranked / ranked.sum() * 100).iloc[: None if top is None else checks.whole("top", top, 1)]
    ax, rows = new_axes(ax, (6.4, min(1.2 + 0.28 * max(len(shares), 3), 60))), np.arange(len(shares))
    bars = ax.barh(rows, shares.to_numpy(), 0.7, color=ACCENT)
    ax.bar_label(bars, [figure(share, 2) for share in shares], padding=3, color=MUTED, size="small")
    ax.set_yticks(rows, [plain(name, 40) for name in shares.index], **LITERAL)
    ax.set(xlim=(0, 1.1 * shares.max() if len(shares) else 100), ylim=(max(len(shares), 1) - 0.4, -0.6))
    omitted = f", top {len(shares)} of {len(ranked):,} variables" * (len(shares) < len(ranked))
    style_axes(ax, f"Importance (% of total){omitted}", "", "x")
    ax.tick_params(axis="y", length=0)
    if not len(shares):
        ax.grid(False)
        ax.text(0.5, 0.5, "No variable is used in a split", color=MUTED, ha="center", transform=ax.transAxes)
    return ax


def plot_survival(state: State, ax: Axes | None = None, **options: Any) -> Axes:
    """The Kaplan-Meier curves of the leaves. docs/survival.md describes the options."""
    require("matplotlib", "plot", "plotting")
    from gputree.tree.plots.survival import draw_curves

    checks.known_options(options, draw_curves.__kwdefaults__ or ())
    return draw_curves(state, ax, **options)
