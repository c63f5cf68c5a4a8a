"""`load`: a tree or an ensemble from a model file."""

import importlib
import os
from typing import Any

from gputree.tree.model import Tree


def load(path: str | os.PathLike[str]) -> Any:
    """Read the `Tree` or `Ensemble` that `save` wrote. It needs no GPU, and runs nothing from the file.

    A truncated, damaged, foreign or newer file raises ValueError.
    """
    from gputree.tree import files

    saved = files.read_model(path)
    with files.naming(path):
        if saved.kind == "tree":
            return Tree(files.tree_from_saved(saved))
        return importlib.import_module("gputree.ensemble.files").from_saved(saved)
