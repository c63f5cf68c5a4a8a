"""Pictures of a tree. Matplotlib is imported only when one is drawn."""

from gputree.tree.plots.charts import (
    plot_cp,
    plot_importance,
    plot_meanvar,
    plot_rsq,
    plot_survival,
    plot_tree,
)
from gputree.tree.plots.style import LITERAL, PALETTE, add_legend, colours, new_axes, plain, style_axes

__all__ = [
    "LITERAL",
    "PALETTE",
    "add_legend",
    "colours",
    "new_axes",
    "plain",
    "plot_cp",
    "plot_importance",
    "plot_meanvar",
    "plot_rsq",
    "plot_survival",
    "plot_tree",
    "style_axes",
]
