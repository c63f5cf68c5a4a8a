"""Writing a picture to a file."""

from pathlib import Path
from typing import Any

from gputree.atomic import replacing
from gputree.cli.outputs import check_output
from gputree.notices import require

_FORMATS = ("png", "svg", "pdf", "eps", "jpg", "jpeg", "tif", "tiff", "webp")  # not pgf, which runs TeX


def is_figure(path: Path) -> bool:
    return path.suffix.lower()[1:] in _FORMATS


def prepare_figure(path: Path, *inputs: str | Path) -> None:
    """Check the path, and make Matplotlib draw without a screen."""
    check_output(path, *inputs)
    require("matplotlib", "plot", "plotting").use("agg")
    if not is_figure(path):
        raise ValueError(f"cannot write {path}: use .png, .svg or .pdf")


def save_figure(ax: Any, path: Path) -> None:
    with replacing(path) as file:
        ax.figure.savefig(file, format=path.suffix.lower()[1:], dpi=150)
    require("matplotlib.pyplot", "plot", "plotting").close(ax.figure)
