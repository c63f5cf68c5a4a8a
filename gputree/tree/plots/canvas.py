"""Drawing in points on axes of any size. This module imports Matplotlib, so import it late.

Each piece hangs from an anchor in data coordinates and is laid out around it in points. Before each
draw the points are scaled to the room that the axes have, so that a diagram in which nothing overlaps
stays so through resizing, subplot layout and any dpi.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, ScaledTranslation, Transform

from gputree.tree.plots.style import LITERAL

SIZE = 9.0
LEADING = 1.3 * SIZE
_ASCENT = 0.92 * SIZE  # from the top of a line to its baseline
_SLACK = 6.0  # the least padding around a line
_HINTING = 1.04  # glyphs that are fitted to pixels are often this much wider than their outlines

Point = tuple[float, float]


@lru_cache(maxsize=4096)
def _outline_width(text: str, font: FontProperties) -> float:
    return _HINTING * text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def text_width(text: str, bold: bool = False) -> float:
    return _outline_width(text, FontProperties(size=SIZE, weight="bold" if bold else "normal"))


class Canvas(Artist):
    """Takes over axes to show the rectangle from (0, 0) to `extent`, with text of at most `fontsize`."""

    def __init__(self, ax: Axes, extent: Point, fontsize: float) -> None:
        super().__init__()
        self._ax, self._fontsize = ax, fontsize
        self._scale = Affine2D()
        self._texts: list[tuple[Text, float]] = []  # each with the width that it may take
        self._strokes: list[tuple[Any, float]] = []
        self.set(zorder=-1, in_layout=False)  # drawn first, so that it can size the others
        ax.set(xlim=(0, extent[0]), ylim=(extent[1], 0))
        ax.set_axis_off()
        ax.add_artist(self)

    def _around(self, anchor: Point) -> Transform:
        return self._scale + ScaledTranslation(*anchor, self._ax.transData)  # type: ignore[arg-type]

    def paragraph(
        self, anchor: Point, lines: Sequence[str], middle: Point = (0, 0), bold: int = 0, **style: Any
    ) -> None:
        """Lines of text, the first `bold` of them in bold."""
        style = {"ha": "center", "va": "baseline", "transform": self._around(anchor), **style, **LITERAL}
        for row, line in enumerate(lines):
            y = middle[1] + (row - len(lines) / 2) * LEADING + _ASCENT
            text = self._ax.text(middle[0], y, line, weight="bold" if row < bold else "normal", **style)
            text.set(zorder=4, in_layout=False, clip_on=True)
            self._texts.append((text, text_width(line, row < bold) + _SLACK))

    def box(
        self, anchor: Point, size: Point, middle: Point = (0, 0), stroke: float = 0.8, **style: Any
    ) -> None:
        corner = middle[0] - size[0] / 2, middle[1] - size[1] / 2
        shape = f"round,pad=0,rounding_size={min(4, size[1] / 4)}"
        patch = FancyBboxPatch(corner, *size, shape, transform=self._around(anchor), in_layout=False, **style)
        self._strokes.append((self._ax.add_artist(patch), stroke))

    def lines(self, xs: Sequence[float], ys: Sequence[float], **style: Any) -> None:
        self._strokes.append((self._ax.plot(xs, ys, zorder=1, marker="", linestyle="-", **style)[0], 1.0))

    def fit(self, renderer: Any = None) -> None:
        """Scale everything to the axes' present size and limits."""
        ax = self._ax
        per_point = ax.figure.dpi / 72
        room = np.abs(np.divide(ax.bbox.size, ax.viewLim.size)).min() / per_point
        scale = min(room, self._fontsize / SIZE)
        self._scale.clear().scale(scale * per_point, -scale * per_point)
        for artist, stroke in self._strokes:
            artist.set_linewidth(stroke * scale)
        # Small glyphs can be wider still.
        for shrink in (1.0, 0.95, 0.9, 0.8, 0.7):
            for text, _ in self._texts:
                text.set_fontsize(max(shrink * scale * SIZE, 1))
            if renderer is None or all(
                text.get_window_extent(renderer).width <= width * scale * per_point
                for text, width in self._texts
            ):
                return

    def draw(self, renderer: Any) -> None:
        self.fit(renderer)
