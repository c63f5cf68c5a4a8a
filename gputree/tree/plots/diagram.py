"""The diagram of a tree: a box for each node, and a question under each that splits. Import it late."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from gputree import checks
from gputree.limits import MAX_PLOTTED_LEAVES
from gputree.methods import Classes, Poisson
from gputree.tree.plots import captions
from gputree.tree.plots.canvas import LEADING, SIZE, Canvas, text_width
from gputree.tree.plots.layout import Layout, arrange
from gputree.tree.plots.style import ACCENT, CONTRAST, INK, MUTED, PALETTE, colours, new_axes, plain
from gputree.tree.state import State

_USUAL_LEAVES = 48
_ROOMY_LEAVES = 12  # more than these get narrow boxes, packed closely
_PADDING = 5.0, 3.5
_MARGIN = 8.0
_ANSWER = 30.0  # the room for "yes" or "no" beside the root's question
_SWATCH, _FOOTER_LINE = 9.0, 15.0
_LONGEST_INCHES = 60.0


def draw_tree(
    state: State,
    ax: Axes | None = None,
    *,
    uniform: bool = True,
    branch: float = 1.0,
    compress: bool | None = None,
    counts: bool = False,
    all_nodes: bool = True,
    numbers: bool = False,
    maxdepth: int | None = None,
    digits: int = 3,
    fontsize: float = 10.0,
    legend: bool = True,
) -> Axes:
    """Draw a tree. docs/plots.md describes the options."""
    flags = {
        "uniform": uniform,
        "counts": counts,
        "all_nodes": all_nodes,
        "numbers": numbers,
        "legend": legend,
    }
    for name, flag in flags.items():
        checks.flag(name, flag)
    branch, digits = checks.number("branch", branch, 0, 1), checks.whole("digits", digits, 1, 17)
    fontsize = checks.number("fontsize", fontsize, 1, 100)
    nodes = state.trees.nodes
    shown, children = _choose_nodes(nodes, maxdepth)
    narrow = len(shown) > 2 * _ROOMY_LEAVES
    compress = narrow if compress is None else checks.flag("compress", compress)

    boxes, questions = [], []
    for node, splits in zip(shown, children[:, 0] >= 0, strict=True):
        lines = (
            captions.box_lines(state, node, counts, digits, narrow)
            + [f"node {state.numbers[node]}"] * numbers
        )
        boxes.append(lines if all_nodes or not splits else [])
        questions.append(captions.question_lines(state, node, digits, narrow) if splits else [])
    box_sizes, question_sizes = _measure(boxes, _PADDING, bold=1), _measure(questions, (3.5, 0.5), bold=0)
    rooms = question_sizes.copy()
    rooms[0, 0] += 2 * _ANSWER
    falls = None if uniform else _falls(nodes[shown], children)
    layout = arrange(children, box_sizes, rooms, falls, branch, compress)

    footer = _footer(state, shown, counts, narrow, legend, layout.width)
    footer_size = _measure_footer(footer)
    width = max(layout.width, footer_size[0]) + 2 * _MARGIN
    height = layout.height + footer_size[1] + 2 * _MARGIN
    x = layout.x - layout.left_edge + (width - layout.width) / 2
    layout = layout._replace(x=x, top=layout.top + _MARGIN, fork=layout.fork + _MARGIN)
    inches = min(fontsize / SIZE / 72, _LONGEST_INCHES / max(width, height))
    ax = new_axes(ax, (width * inches + 0.1, height * inches + 0.1))

    canvas = Canvas(ax, (width, height), fontsize)
    _draw_branches(canvas, layout, children, box_sizes[:, 1], branch)
    _draw_boxes(canvas, layout, state, shown, children[:, 0] < 0, boxes, box_sizes)
    _draw_questions(canvas, layout, questions, question_sizes)
    _draw_footer(canvas, footer, (width / 2, height - _MARGIN))
    canvas.fit()
    return ax


def _choose_nodes(nodes: np.ndarray, maxdepth: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The nodes down to a depth, and their children as positions among them."""
    depths = nodes["depth"]
    n_leaves = (np.bincount(depths).cumsum() + 1) // 2
    if maxdepth is None:
        maxdepth = int(np.count_nonzero(n_leaves <= _USUAL_LEAVES)) - 1
    maxdepth = min(checks.whole("maxdepth", maxdepth, 0), len(n_leaves) - 1)
    if n_leaves[maxdepth] > MAX_PLOTTED_LEAVES:
        raise ValueError(
            f"maxdepth={maxdepth} would draw {n_leaves[maxdepth]:,} leaves, "
            f"and the limit is {MAX_PLOTTED_LEAVES}"
        )
    shown = np.flatnonzero(depths <= maxdepth)
    children = np.searchsorted(shown, np.column_stack([nodes["left"][shown], nodes["right"][shown]]))
    children[(nodes["left"][shown] < 0) | (depths[shown] == maxdepth)] = -1
    return shown, children


def _falls(nodes: np.ndarray, children: np.ndarray) -> np.ndarray:
    risks = nodes["risk"] / (nodes["risk"][0] or 1)
    return np.clip(risks - risks[children].sum(axis=1), 0, 1)


def _measure(blocks: list[list[str]], padding: tuple[float, float], bold: int) -> np.ndarray:
    """The width and height of blocks of lines, the first `bold` of which are in bold."""
    sizes = np.zeros((len(blocks), 2))
    for size, lines in zip(sizes, blocks, strict=True):
        if lines:
            size[:] = max(text_width(line, at < bold) for at, line in enumerate(lines)), LEADING * len(lines)
            size += 2 * np.array(padding)
    return sizes


def _draw_branches(
    canvas: Canvas, layout: Layout, children: np.ndarray, heights: np.ndarray, branch: float
) -> None:
    x, top, fork = layout.x, layout.top, layout.fork
    middle = np.where(heights > 0, top + heights / 2, fork)
    points = []
    for node in np.flatnonzero(children[:, 0] >= 0):
        points += [(x[node], middle[node]), (x[node], fork[node]), (np.nan, np.nan)]
        for child in children[node]:
            shoulder = x[node] + branch * (x[child] - x[node])
            points += [(x[node], fork[node]), (shoulder, fork[node]), (x[child], top[child])]
            points += [(x[child], middle[child]), (np.nan, np.nan)]
    canvas.lines(*np.reshape(points, (-1, 2)).T, color="#9aa5b1")


def _hues(state: State, shown: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Each box's colour, and its strength from 0 to 1.

    A number's is its size. A class's is the share of a blind guess's expected loss that predicting it saves,
    which without a loss matrix follows its probability.
    """
    values, criterion = state.trees.nodes["value"][shown], state.criterion
    if isinstance(criterion, Classes):
        codes, palette = values.astype(np.intp), colours(criterion.n_totals)
        shares = criterion.probabilities(state.trees.totals[shown])
        risks = 1 - shares if criterion.losses is None else shares @ criterion.losses
        own, blind = risks[np.arange(len(shown)), codes], risks.mean(axis=1)
        saved = 1 - np.divide(own, blind, out=np.zeros(len(shown)), where=blind > 0)
        return [palette[code] for code in codes], np.clip(saved, 0, 1)
    values = np.nan_to_num(values) / 2
    strengths = (values - values.min()) / np.ptp(values) if np.ptp(values) else np.full(len(shown), 0.5)
    return [CONTRAST if isinstance(criterion, Poisson) else ACCENT] * len(shown), strengths


def _tint(hue: Any, strength: float) -> Any:
    """Pale enough for dark text at any strength."""
    return tuple(1 - (0.07 + 0.43 * strength) * (1 - np.array(to_rgb(hue))))


def _draw_boxes(
    canvas: Canvas,
    layout: Layout,
    state: State,
    shown: np.ndarray,
    ends: np.ndarray,
    boxes: list[list[str]],
    sizes: np.ndarray,
) -> None:
    cut_off = ends & (state.trees.nodes["left"][shown] >= 0)
    for at, (hue, strength) in enumerate(zip(*_hues(state, shown), strict=True)):
        if boxes[at]:
            anchor = layout.x[at], layout.top[at] + sizes[at, 1] / 2
            style = {
                "facecolor": _tint(hue, strength),
                "edgecolor": hue,
                "linestyle": "--" if cut_off[at] else "-",
            }
            canvas.box(anchor, sizes[at], stroke=1.1 if ends[at] else 0.6, zorder=3, **style)
            canvas.paragraph(anchor, boxes[at], bold=1, color=INK)


def _draw_questions(canvas: Canvas, layout: Layout, questions: list[list[str]], sizes: np.ndarray) -> None:
    for at, lines in enumerate(questions):
        if lines:
            anchor = layout.x[at], layout.fork[at]
            canvas.box(anchor, sizes[at], stroke=0, facecolor="white", zorder=2)
            canvas.paragraph(anchor, lines, color=INK)
    if questions[0]:
        anchor = layout.x[0], layout.fork[0]
        for side, answer in ((-1, "yes"), (1, "no")):
            middle = side * (sizes[0, 0] + _ANSWER - 2) / 2, 0
            canvas.box(anchor, (_ANSWER - 6, 13), middle, 0.6, facecolor="white", edgecolor=MUTED, zorder=2)
            canvas.paragraph(anchor, [answer], middle, color=MUTED)


Footer = list[list[tuple[str, Any, float]]]  # lines of (text, the colour of its swatch or None, width)


def _footer(
    state: State, shown: np.ndarray, counts: bool, narrow: bool, legend: bool, width: float
) -> Footer:
    lines: Footer = []
    classes = state.schema.classes if isinstance(state.criterion, Classes) else ()
    if legend and len(classes) <= len(PALETTE):
        for label, hue in zip((plain(label, 24) for label in classes), PALETTE, strict=False):
            room = text_width(label) + 3 * _SWATCH
            if not lines or room + sum(entry[2] for entry in lines[-1]) > max(width, 300):
                lines.append([])
            lines[-1].append((label, hue, room))
    notes = [captions.key(state, counts, narrow)] * legend
    if len(shown) < len(nodes := state.trees.nodes):
        depth, n_leaves = nodes["depth"][shown].max(), (len(nodes) + 1) // 2
        notes.append(f"Drawn to depth {depth}; dashed boxes split further, to {n_leaves:,} leaves in all")
    return lines + [[(note, None, text_width(note))] for note in notes]


def _measure_footer(footer: Footer) -> tuple[float, float]:
    width = max((sum(entry[2] for entry in line) for line in footer), default=0)
    return width, _FOOTER_LINE * len(footer) + _MARGIN * bool(footer)


def _draw_footer(canvas: Canvas, footer: Footer, anchor: tuple[float, float]) -> None:
    for row, line in enumerate(footer):
        x, y = -sum(entry[2] for entry in line) / 2, (row + 0.5 - len(footer)) * _FOOTER_LINE
        for text, hue, width in line:
            if hue is None:
                canvas.paragraph(anchor, [text], (0, y), color=MUTED)
            else:
                canvas.box(
                    anchor, (_SWATCH, _SWATCH), (x + 1.3 * _SWATCH, y), facecolor=_tint(hue, 1), edgecolor=hue
                )
                canvas.paragraph(anchor, [text], (x + 2.3 * _SWATCH, y), ha="left")
            x += width
