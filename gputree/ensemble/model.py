"""The public face of a fitted ensemble."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
import pandas as pd

from gputree import checks
from gputree.engine.cluster import read_devices
from gputree.engine.devices import Resources
from gputree.engine.one_row import is_one_row
from gputree.ensemble import curves, plots, scoring
from gputree.ensemble.additive import Additive
from gputree.ensemble.growing import Faults
from gputree.ensemble.learner import Learner
from gputree.ensemble.slim_tree import SlimTree
from gputree.ensemble.state import EnsembleState, Training, tree_state
from gputree.ensemble.stopping import Validation
from gputree.explanation.members import Explainable
from gputree.limits import MAX_TREES
from gputree.options import ResourceOptions
from gputree.tree.curves import wants_curves
from gputree.tree.model import Tree
from gputree.tree.plots import plot_importance
from gputree_kernels.rules.descent import VALUE

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a fit. `ensemble` holds the trees that were finished, or is None if none was."""

    def __init__(self, ensemble: "Ensemble | None" = None) -> None:
        super().__init__(f"stopped after {len(ensemble.weights) if ensemble else 0:,} trees; see .ensemble")
        self.ensemble = ensemble

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.ensemble,)


class ByTree(Sequence[Any]):
    """A sequence with an item per tree, made when it is asked for."""

    def __init__(self, length: int, make: Callable[[int], Any], what: str) -> None:
        self._positions, self._make, self._what = range(length), make, what

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, key: Any) -> Any:
        try:
            chosen = self._positions[key]
        except IndexError:
            raise IndexError(f"there are {len(self):,} {self._what}, so none at position {key}") from None
        return list(map(self._make, chosen)) if isinstance(chosen, range) else self._make(chosen)

    def __repr__(self) -> str:
        return f"<{len(self):,} {self._what}>"


class Ensemble(Explainable):
    """Trees that predict together. It never changes: extending returns a new one.

    Methods take `data` as a table; without it they use the training rows. After a fit to `(X, y)`,
    those that need the response take such a pair, or `y=`. `mfinal` means the first so many trees,
    and defaults to `best_mfinal`.
    """

    def __init__(self, state: EnsembleState) -> None:
        self._state = state

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._state.without_rows(),)

    def __copy__(self, memo: Any = None) -> "Ensemble":
        """Unlike a pickle, a copy keeps the training rows."""
        return type(self)(self._state)

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        state, name = self._state, self._state.learner.title
        best = "" if state.validation is None else f", best at {self.best_mfinal:,}"
        dropped = f"; {state.n_dropped:,} row(s) dropped for missing values" if state.n_dropped else ""
        return f"{name} of {len(self.trees):,} {self.method} trees{best}: {state.schema.formula}{dropped}"

    @property
    def model(self) -> str:
        """The kind of ensemble, as `grid_search` names it."""
        return self._state.learner.name

    @property
    def method(self) -> str:
        return self._state.model.criterion.name

    @property
    def device(self) -> str:
        """Where it was fitted."""
        return self._state.device

    @property
    def classes(self) -> list[Any] | None:
        return list(self._state.schema.classes) or None

    @property
    def trees(self) -> Sequence[Tree]:
        """Those of a forest or of gradient boosting keep less than a `Tree`; see `SlimTree`."""
        state = self._state
        if state.learner.slim:
            return ByTree(
                len(state.model.scale), partial(SlimTree, state.model, schema=state.schema), "trees"
            )
        shared = state.schema, state.learner.control, state.device, state.n_dropped
        return ByTree(len(state.model.scale), lambda at: Tree(tree_state(state.model, at, *shared)), "trees")

    @property
    def weights(self) -> np.ndarray:
        """Each tree's weight in the vote."""
        return self._state.model.scale.copy()

    @property
    def best_mfinal(self) -> int:
        """The first size with the best score on the validation table; without one, all the trees."""
        return self._state.size()

    @property
    def validation_error(self) -> pd.Series | None:
        """The error on the validation table at each size."""
        return None if self._state.validation is None else scoring.by_size(self._state.validation.errors)

    @property
    def validation_score(self) -> pd.Series | None:
        """The metric that chose `best_mfinal`, under its name, at each size."""
        curve = self._state.validation
        return None if curve is None else scoring.by_size(curve.scores).rename(curve.metric)

    @cached_property
    def importance(self) -> pd.Series:
        """Each predictor's share, in percent, of the tree weight times improvement of all primary splits."""
        return self._state.importance()

    def predict(
        self,
        data: Any = None,
        type: str | None = None,
        mfinal: int | None = None,
        *,
        times: Any = None,
        device: str | None = None,
        threads: int | None = None,
    ) -> pd.Series | pd.DataFrame:
        """Labels ("class"), probabilities ("prob"), "votes", or each class's "share" of them; or values.

        Bagging's probabilities are the mean of its leaves', and AdaBoost's are its shares.
        For method "exp", "survival" gives the chance of no event up to each of `times`, a column each.
        """
        if wants_curves(type, times, self._state.model.criterion):
            rates = self.predict(data, None, mfinal, device=device, threads=threads)
            return curves.predict(self._state, data, rates, self._state.size(mfinal), times)
        state, model, classes = self._state, self._state.model, self._state.schema.classes
        kinds = ["class", "prob"] if classes else ["vector"]
        kinds += ["share", "votes"] if model.term != VALUE else [] if model.link == "mean" else ["link"]
        kind, size = kinds[0] if type is None else checks.choice("type", type, kinds), state.size(mfinal)
        x, index = state.encode(data)
        wants_values = kind == kinds[0]
        model = model.decider if wants_values else model.votes if kind in ("share", "votes") else model
        if is_one_row(x, device, threads):
            found = model.sums_of_one(x, size)
            found = model.decide(found, size) if wants_values else found
        else:
            work = partial(model.predict if wants_values else model.sums, size=size)
            found = state.with_rows(x, size, work, device=device, threads=threads)
        if wants_values:
            return scoring.as_series(state.schema, found, index)
        if kind == "link" and model.width == 1:
            return pd.Series(found[:, 0], index, name="link")
        table = found if kind in ("votes", "link") else model.linked(found, size)
        return state.schema.class_frame(table, index)

    def evaluate(self, data: Any = None, mfinal: int | None = None, *, y: Any = None) -> scoring.Evaluation:
        """The `error`, `confusion` table and `predicted` values on rows with a known response."""
        state, model = self._state, self._state.model.decider
        size, (x, table) = state.size(mfinal), state.labelled(data, y)
        values = state.with_rows(x, size, partial(model.predict, size=size))
        losses = scoring.losses(model, model.criterion.observe(table.response), values)
        return scoring.evaluate(state.schema, table, values, losses)

    def margins(self, data: Any = None, mfinal: int | None = None, *, y: Any = None) -> pd.Series:
        """Each row's share of the vote for its true class, less the largest other share."""
        state, model = self._require_classes("margins"), self._state.model.decider
        size, (x, table) = state.size(mfinal), state.labelled(data, y)
        sums = state.with_rows(x, size, partial(model.sums, size=size))
        return scoring.margins(model.linked(sums, size), table)

    def errorevol(self, data: Any = None, y: Any = None) -> pd.Series:
        """The error of the first 1, 2, ... trees."""
        state, (x, table) = self._state, self._state.labelled(data, y)
        errors = state.with_rows(x, state.model.size, partial(scoring.error_curve, state.model, table))
        return scoring.by_size(errors)

    def extend(
        self,
        table: Any,
        mfinal: int,
        *,
        y: Any = None,
        weights: Any = None,
        subset: Any = None,
        validation: Any = None,
        patience: int | None = None,
        metric: Any = None,
        maximize: bool | None = None,
        client: Any = None,
        **resources: Unpack[ResourceOptions],
    ) -> Self:
        """Grow on to `mfinal` trees on the training table. The result equals a fit of that size.

        After loading, `weights` and `subset` must be given again, unless they named columns.
        """
        state, keywords = self._state, {"validation": validation, "patience": patience, "client": client}
        keywords |= {"metric": metric, "maximize": maximize}
        for name, value in keywords.items():
            if value is not None and name not in state.learner.keywords:
                raise ValueError(f"{name} does not apply to {self.model}")
        learner = state.learner.resized(checks.whole("mfinal", mfinal, state.model.size, MAX_TREES))
        checks.known_options(resources, vars(state.resources))
        given = {name: value for name, value in resources.items() if value is not None}
        place = one_device(client, **vars(state.resources) | given)
        training = state.read_again(table, y, place, weights=weights, subset=subset)
        try:
            return grow_ensemble(learner, training, state.columns, state.model, **keywords)
        except Interrupted as stop:
            if stop.ensemble is None or len(stop.ensemble.trees) < len(self.trees):  # it was still replaying
                raise Interrupted(self) from None
            raise

    def plot_importance(self, ax: Any = None) -> "Axes":
        return plot_importance(self.importance, ax)

    def plot_margins(self, data: Any = None, train: Any = None, ax: Any = None) -> "Axes":
        """The distribution of the margins, beside that of `train` if given. Either may be `(X, y)`."""
        return plots.plot_margins(self._curves(self.margins, data, train), ax)

    def plot_errorevol(self, data: Any = None, train: Any = None, ax: Any = None) -> "Axes":
        """Error against ensemble size, beside that of `train` if given. Either may be `(X, y)`."""
        unit = "trees" if self._state.model.per_round == 1 else "rounds"
        return plots.plot_errorevol(self._curves(self.errorevol, data, train), ax, unit)

    def to_sql(
        self,
        table: str | Sequence[str],
        dialect: str = "duckdb",
        *,
        keep: Sequence[str] = (),
        mfinal: int | None = None,
    ) -> str:
        """A query that gives `prediction`, and `prob_<class>` for each class, for the rows of a table.

        `table` is a name, or (schema, name). `dialect` is "duckdb", "sqlite" or "postgres". The columns in
        `keep`, such as a key, come first.
        """
        from gputree.export import outputs, sql

        return sql.to_sql(outputs.ManyTrees(self._state, mfinal), table, dialect, keep)

    def to_onnx(self, *, mfinal: int | None = None) -> Any:
        """An ONNX `ModelProto` with an input per column, and the outputs `prediction` and `prob`."""
        from gputree.export import onnx, outputs

        return onnx.to_onnx(outputs.ManyTrees(self._state, mfinal))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `gputree.load`. It holds no training rows."""
        from gputree.ensemble import files

        files.save_ensemble(self._state, path)

    @staticmethod
    def _curves(compute: Callable[..., pd.Series], data: Any, train: Any) -> dict[str, pd.Series]:
        return {"test": compute(data)} | ({} if train is None else {"train": compute(train)})

    def _require_classes(self, purpose: str) -> EnsembleState:
        if not self.classes:
            raise ValueError(f"{purpose} needs classes, but the method is {self.method!r}")
        return self._state


def one_device(client: Any, **resources: Any) -> Resources:
    """Check where a call is to run."""
    checked = Resources(**resources)
    read_devices(client=client, **resources)
    return checked


def grow_ensemble(
    learner: Learner,
    training: Training,
    columns: dict[str, str],
    start: Additive | None = None,
    client: Any = None,
    **stopping: Any,
) -> Any:
    """A `learner.fitted` on all the training rows. `stopping` holds the arguments of `Validation`."""
    design, validation = training.design, None
    run = learner.run(design, start=start)
    if any(value is not None for value in stopping.values()):
        validation = Validation(run, design, training.resources.n_threads, **stopping)
        run.watch = validation.should_stop

    def finished() -> Any:
        model = run.model
        curve = None if validation is None or model is None else validation.curve(model.size)
        if model is not None and curve is not None and len(curve.scores) < model.size:  # one was not scored
            model = model.take(slice(len(curve.scores))) if len(curve.scores) else None
        shared = design.schema, run.device, design.n_dropped, training, columns, curve
        return model and learner.fitted(EnsembleState(model, run.learner, *shared))

    try:
        learner.fit(run, design, training.resources, client)
    except KeyboardInterrupt:
        raise Interrupted(finished()) from None
    assert run.model is not None
    faults = Faults(design)
    faults.add(run, run.model)
    faults.warn()
    return finished()
