"""Exact CART trees, as in R's rpart and adabag, on CPU threads or CUDA."""

from gputree.engine.devices import DeviceError
from gputree.engine.growing import MemoryBudgetError
from gputree.loading import load
from gputree.methods import Method
from gputree.notices import GputreeWarning
from gputree.tree.fitting import rpart, rpart_batch
from gputree.tree.model import Tree

__version__ = "0.1.0"

__all__ = [
    "DeviceError",
    "GputreeWarning",
    "MemoryBudgetError",
    "Method",
    "Tree",
    "load",
    "rpart",
    "rpart_batch",
]
