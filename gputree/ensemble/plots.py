"""Pictures of an ensemble. Matplotlib is imported only when one is drawn."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gputree.tree import plots


def plot_margins(curves: Mapping[str, pd.Series], ax: Any) -> Any:
    """The empirical distribution function of each set of margins."""
    ax = plots.new_axes(ax)
    ax.axvline(0, color=plots.PALETTE[-1], linewidth=0.8, linestyle=":")
    lines = []
    for margins, colour in zip(curves.values(), plots.PALETTE, strict=False):
        values, counts = np.unique(margins.dropna(), return_counts=True)
        below = np.cumsum(counts) / counts.sum()
        lines += ax.step(np.r_[-1, values, 1], np.r_[0, below, 1], where="post", color=colour)
    plots.style_axes(ax, "margin", "share of rows with at most this margin", "both")
    return _with_legend(ax, lines, curves)


def plot_errorevol(curves: Mapping[str, pd.Series], ax: Any, unit: str = "trees") -> Any:
    ax = plots.new_axes(ax)
    lines = []
    for errors, colour in zip(curves.values(), plots.PALETTE, strict=False):
        lines += ax.plot(
            errors.index, errors.to_numpy(), color=colour, marker="o" if len(errors) < 20 else ""
        )
    ax.locator_params(axis="x", integer=True)
    ax.set_ylim(bottom=0)
    plots.style_axes(ax, unit, "error")
    return _with_legend(ax, lines, curves)


def _with_legend(ax: Any, lines: list[Any], curves: Mapping[str, pd.Series]) -> Any:
    if len(lines) > 1:
        plots.add_legend(ax, lines, curves)
    return ax
