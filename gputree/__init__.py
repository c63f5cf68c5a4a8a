"""Exact CART trees, as in R's rpart and adabag, on CPU threads or CUDA."""

from gputree.engine.devices import DeviceError
from gputree.engine.growing import MemoryBudgetError
from gputree.ensemble.crossval import bagging_cv, boosting_cv
from gputree.ensemble.fitting import autoprune, bagging, boosting
from gputree.ensemble.model import Ensemble, Interrupted
from gputree.loading import load
from gputree.methods import Method
from gputree.notices import GputreeWarning
from gputree.search.grid import grid_search
from gputree.search.result import Search
from gputree.tree.fitting import rpart, rpart_batch
from gputree.tree.model import Tree

__version__ = "0.1.0"

__all__ = [
    "DeviceError",
    "Ensemble",
    "GputreeWarning",
    "Interrupted",
    "MemoryBudgetError",
    "Method",
    "Search",
    "Tree",
    "autoprune",
    "bagging",
    "bagging_cv",
    "boosting",
    "boosting_cv",
    "grid_search",
    "load",
    "rpart",
    "rpart_batch",
]
