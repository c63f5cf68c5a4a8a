"""Exact CART trees, as in R's rpart and adabag, on CPU threads or CUDA."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gputree.engine.devices import DeviceError
    from gputree.engine.growing import MemoryBudgetError
    from gputree.ensemble.fitting import autoprune
    from gputree.ensemble.learners.adaboost import boosting, boosting_cv
    from gputree.ensemble.learners.bagging import bagging, bagging_cv
    from gputree.ensemble.learners.gradient.fitting import gradient_boosting
    from gputree.ensemble.learners.random_forest import random_forest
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
    "gradient_boosting",
    "grid_search",
    "load",
    "random_forest",
    "rpart",
    "rpart_batch",
]

# The names are imported on first use, so that `gputree --help` needs neither pandas nor Numba.
_EXPORTS = {
    "gputree.engine.devices": ("DeviceError",),
    "gputree.engine.growing": ("MemoryBudgetError",),
    "gputree.ensemble.fitting": ("autoprune",),
    "gputree.ensemble.learners.adaboost": ("boosting", "boosting_cv"),
    "gputree.ensemble.learners.bagging": ("bagging", "bagging_cv"),
    "gputree.ensemble.learners.gradient.fitting": ("gradient_boosting",),
    "gputree.ensemble.learners.random_forest": ("random_forest",),
    "gputree.ensemble.model": ("Ensemble", "Interrupted"),
    "gputree.loading": ("load",),
    "gputree.methods": ("Method",),
    "gputree.notices": ("GputreeWarning",),
    "gputree.search.grid": ("grid_search",),
    "gputree.search.result": ("Search",),
    "gputree.tree.fitting": ("rpart", "rpart_batch"),
    "gputree.tree.model": ("Tree",),
}

if not TYPE_CHECKING:  # type checkers would take any name for valid

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                import_module("gputree.compilation")
                globals()[name] = getattr(import_module(module), name)
                return globals()[name]
        raise AttributeError(f"module 'gputree' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
