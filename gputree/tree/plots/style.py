"""The look that all of gputree's plots share. It is set on each artist, never in rcParams."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from gputree.notices import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, MUTED = "#1f2933", "#6b7785"
# Okabe and Ito's colours, which stay distinct for colour-blind readers, and three more.
PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00",
    "#56b4e9", "#7a5fc0", "#b5a800", "#8c6d4f", "#6b7785",
)  # fmt: skip
ACCENT, CONTRAST = PALETTE[0], PALETTE[4]

# Keywords for any text that users supplied, so that "$5-$10" is not typeset as mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def new_axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """The caller's axes, or those of a new pyplot figure of `size` inches."""
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot", "plotting")
        return pyplot.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, require("matplotlib.axes", "plot", "plotting").Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, not a {type(ax).__name__}")
    return ax


def style_axes(ax: Axes, xlabel: str, ylabel: str, grid: Any = "y") -> None:
    """Label a chart, and give it an open frame and a light grid along "x", "y" or "both"."""
    ax.set_xlabel(plain(xlabel), **LITERAL)
    ax.set_ylabel(plain(ylabel), **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(MUTED)
    ax.tick_params(color=MUTED)
    ax.grid(False)
    ax.grid(axis=grid, color=MUTED, alpha=0.18, linewidth=0.8)
    ax.set_axisbelow(True)


def add_legend(
    ax: Axes, handles: Sequence[Any], labels: Iterable[Any], title: str = "", **options: Any
) -> Any:
    """A legend whose labels stay text, even those that start with an underscore."""
    legend = ax.legend(handles, ["-"] * len(handles), **{"frameon": False} | options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=plain(label), **LITERAL)
    legend.set_title(plain(title))
    legend.get_title().set(**LITERAL)
    return legend


def plain(label: object, limit: int = 80) -> str:
    """A label on one line of at most `limit` characters, without those that an SVG file cannot hold."""
    text = "".join(character if character.isprintable() else " " for character in str(label))
    if len(text) <= limit:
        return text
    tail = limit // 3  # long names often differ only at the end
    return f"{text[: limit - tail - 1]}…{text[-tail:]}"


def colours(count: int) -> list[Any]:
    """A colour for each of some categories."""
    if count <= len(PALETTE):
        return list(PALETTE[:count])
    scale = require("matplotlib", "plot", "plotting").colormaps["turbo"]
    return [scale(0.05 + 0.9 * index / (count - 1)) for index in range(count)]


def figure(value: float, digits: int = 3) -> str:
    """A number to some significant digits, but with all those before the point."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"
