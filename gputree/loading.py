"""`load`: a tree or an ensemble from a model file."""

import os
from typing import Any

from gputree.tree.model import Tree


def load(path: str | os.PathLike[str]) -> Any:
    """Read the `Tree` or `Ensemble` that `save` wrote. It needs no GPU, and runs nothing from the file.

    A truncated, damaged, foreign or newer file raises ValueError.
    """
    from gputree.ensemble.files import from_saved
    from gputree.tree import files

    saved = files.read_model(path)
    with files.naming(path):
        return Tree(files.tree_from_saved(saved)) if saved.kind == "tree" else from_saved(saved)
