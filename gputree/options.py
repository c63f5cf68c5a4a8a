"""The keywords that public functions share, as editors and type checkers see them. See docs/options.md."""

from typing import Any, TypedDict

from gputree.methods import Method


class TreeOptions(TypedDict, total=False):
    minsplit: int | None
    minbucket: int | None
    cp: float | None
    maxdepth: int | None
    maxcompete: int | None
    maxsurrogate: int | None
    usesurrogate: int | None
    surrogatestyle: int | None
    factor_surrogates: str | None
    max_exact_levels: int | None
    cost: Any
    split: str | None
    prior: Any
    loss: Any
    shrink: float | None
    xval_loss: str | None


class BatchOptions(TreeOptions, total=False):
    weights: Any
    subset: Any
    xval: Any
    seed: int


class ResourceOptions(TypedDict, total=False):
    device: str
    threads: int | None
    memory: float | None
    progress: bool | str


class FitOptions(TreeOptions, ResourceOptions, total=False):
    method: str | Method | None
    weights: Any
    subset: Any
    seed: int


class _AdaBoostOptions(TypedDict, total=False):
    mfinal: int
    coeflearn: str
    boos: bool
    learning_rate: float


class BoostingOptions(FitOptions, _AdaBoostOptions):
    """Those of `boosting_cv`."""


class _GradientOptions(TypedDict, total=False):
    l2: float
    min_hessian: float
    min_gain: float
    subsample: float
    mtry: int | float | None
    smoothing: float
    level_cost: float
    mindepth: int


class GradientOptions(FitOptions, _GradientOptions):
    """Those of `gradient_boosting`."""


class GridOptions(TreeOptions, _AdaBoostOptions, _GradientOptions):
    """Those of a tree, and of every learner."""

    max_node_levels: int | None
