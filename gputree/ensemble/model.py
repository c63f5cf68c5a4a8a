"""The public face of a fitted ensemble."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gputree import checks
from gputree.engine.cluster import read_devices
from gputree.engine.devices import Resources
from gputree.ensemble import ordering, plots, prediction, samples, scoring
from gputree.ensemble.growing import Job, Validation, tree_state
from gputree.ensemble.state import EnsembleState
from gputree.ensemble.votes import shares
from gputree.limits import MAX_TREES
from gputree.tree.model import Tree
from gputree.tree.plots import plot_importance

_COEFFICIENTS = {"breiman": "AdaBoost.M1 (Breiman)", "freund": "AdaBoost.M1 (Freund)", "zhu": "SAMME"}


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a fit. `ensemble` holds the trees that were finished, or is None if none was."""

    def __init__(self, ensemble: "Ensemble | None" = None) -> None:
        super().__init__(f"stopped after {len(ensemble.weights) if ensemble else 0:,} trees; see .ensemble")
        self.ensemble = ensemble

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.ensemble,)


class _ByTree(Sequence[Any]):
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


class Ensemble:
    """Boosted or bagged trees. It never changes: extending and pruning return a new one.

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
        state, settings = self._state, self._state.settings
        name = _COEFFICIENTS[settings.coeflearn] if self.model == "boosting" else "Bagging"
        best = "" if state.validation is None else f", best at {self.best_mfinal:,}"
        dropped = f"; {state.n_dropped:,} row(s) dropped for missing values" if state.n_dropped else ""
        return f"{name} of {state.n_trees:,} {self.method} trees{best}: {state.schema.formula}{dropped}"

    @property
    def model(self) -> str:
        """Either "boosting" or "bagging"."""
        return self._state.settings.model

    @property
    def method(self) -> str:
        return self._state.voters.criterion.name

    @property
    def device(self) -> str:
        """Where it was fitted."""
        return self._state.device

    @property
    def classes(self) -> list[Any] | None:
        return list(self._state.schema.classes) or None

    @property
    def trees(self) -> Sequence[Tree]:
        state = self._state
        shared = state.schema, state.settings, state.device, state.n_dropped
        return _ByTree(state.n_trees, lambda at: Tree(tree_state(state.voters, at, *shared)), "trees")

    @property
    def weights(self) -> np.ndarray:
        """Each tree's say in the vote."""
        return self._state.voters.says.copy()

    @property
    def best_mfinal(self) -> int:
        """The first size with the least error on the validation table; without one, all the trees."""
        return self._state.size()

    @property
    def validation_error(self) -> pd.Series | None:
        """The error on the validation table at each size."""
        return None if self._state.validation is None else scoring.by_size(self._state.validation)

    @cached_property
    def importance(self) -> pd.Series:
        """Each predictor's share, in percent, of the say times improvement of all primary splits."""
        return self._state.importance()

    def predict(
        self,
        data: Any = None,
        type: str | None = None,
        mfinal: int | None = None,
        *,
        device: str | None = None,
        threads: int | None = None,
    ) -> Any:
        """Labels ("class"), shares of the vote ("prob") or "votes"; without classes, the trees' mean."""
        state, classes = self._state, self._state.schema.classes
        kinds = ("class", "prob", "votes") if classes else ("vector",)
        kind, size = kinds[0] if type is None else checks.choice("type", type, kinds), state.size(mfinal)
        resources = self._resources(device=device, threads=threads)
        x, index = state.encode(data)
        if kind == kinds[0]:
            return scoring.as_series(state.schema, prediction.decide(state.voters, x, size, resources), index)
        votes = prediction.count_votes(state.voters, x, size, resources)
        return pd.DataFrame(votes if kind == "votes" else shares(votes), index, pd.Index(classes), copy=False)

    def evaluate(self, data: Any = None, mfinal: int | None = None, *, y: Any = None) -> scoring.Evaluation:
        """The `error`, `confusion` table and `predicted` values on rows with a known response."""
        state = self._state
        size, rows = state.size(mfinal), state.labelled(data, y)
        values = prediction.decide(state.voters, rows.x, size, state.resources)
        return scoring.evaluate(
            state.schema, rows, values, scoring.losses(state.voters, rows.response, values)
        )

    def margins(self, data: Any = None, mfinal: int | None = None, *, y: Any = None) -> pd.Series:
        """Each row's share of the vote for its true class, less the largest other share."""
        state = self._require_classes("margins")
        size, rows = state.size(mfinal), state.labelled(data, y)
        return scoring.margins(
            shares(prediction.count_votes(state.voters, rows.x, size, state.resources)), rows
        )

    def errorevol(self, data: Any = None, y: Any = None) -> pd.Series:
        """The error of the first 1, 2, ... trees."""
        state = self._state
        return scoring.by_size(
            scoring.error_curve(state.voters, state.labelled(data, y), state.resources.threads)
        )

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
        client: Any = None,
        **resources: Any,
    ) -> "Ensemble":
        """Grow on to `mfinal` trees on the training table. The result equals a fit of that size.

        After loading, `weights` and `subset` must be given again, unless they named columns.
        The other keywords are those of a fit: device, threads, memory and progress.
        """
        state = self._state
        if state.pruning is not None:
            raise ValueError("a pruned ensemble cannot be extended: extend the original, then prune that")
        unfit = (
            {"client": client}
            if self.model == "boosting"
            else {"validation": validation, "patience": patience}
        )
        for name, value in unfit.items():
            if value is not None:
                raise ValueError(f"{name} does not apply to {self.model}")
        settings = replace(state.settings, mfinal=checks.whole("mfinal", mfinal, state.n_trees, MAX_TREES))
        training = state.read_again(
            table, y, self._resources(client, **resources), weights=weights, subset=subset
        )
        job = Job(training, settings, state.columns, state.voters, state.given, client=client)
        try:
            return run(job, validation, patience)
        except Interrupted:
            if job.state is None or job.state.n_trees < state.n_trees:  # still replaying the old trees
                raise Interrupted(self) from None
            raise

    @property
    def samples(self) -> Sequence[np.ndarray]:
        """For each bagged tree, the positions in the training table of the rows that it was grown on."""
        state = self._require_bagging("samples")
        numbers, given = state.numbers.tolist(), state.given
        if given is not None:
            return _ByTree(state.n_trees, lambda at: given[numbers[at]].copy(), "samples")
        pool = np.arange(state.pool) if isinstance(state.pool, int) else state.pool
        return _ByTree(
            state.n_trees, lambda at: samples.draw(state.settings.seed, numbers[at], pool), "samples"
        )

    @property
    def oob_error(self) -> float:
        """The error when each training row is predicted by the trees that were not grown on it."""
        return self._require_bagging("oob_error").oob_error

    @property
    def pruning(self) -> pd.DataFrame | None:
        """After `prune_by_margin`: the original trees from the best down, and each prefix's accuracy."""
        if (table := self._state.pruning) is None:
            return None
        columns = {"tree": table[:, 0].astype(np.int64), "score": table[:, 1], "accuracy": table[:, 2]}
        return pd.DataFrame(columns, pd.RangeIndex(1, len(table) + 1, name="mfinal"))

    def prune_by_margin(
        self, train: Any, test: Any, margin: str = "unsupervised", *, weights: Any = None, subset: Any = None
    ) -> "Ensemble":
        """Keep the fewest of the trees, ranked by out-of-bag margins on `train`, that do best on `test`.

        `margin` may also be "supervised". After a fit to `(X, y)`, both tables are such pairs.
        """
        if self.model != "bagging":
            raise ValueError("prune_by_margin applies to bagging, not to boosting")
        state, margin = (
            self._require_classes("prune_by_margin"),
            checks.choice("margin", margin, ordering.MARGINS),
        )
        training = state.read_again(train, None, state.resources, weights=weights, subset=subset)
        return Ensemble(ordering.prune_by_margin(state, training, state.labelled(test), margin))

    def plot_importance(self, ax: Any = None) -> Any:
        return plot_importance(self.importance, ax)

    def plot_margins(self, data: Any = None, train: Any = None, ax: Any = None) -> Any:
        """The distribution of the margins, beside that of `train` if given. Either may be `(X, y)`."""
        return plots.plot_margins(self._curves(self.margins, data, train), ax)

    def plot_errorevol(self, data: Any = None, train: Any = None, ax: Any = None) -> Any:
        """Error against ensemble size, beside that of `train` if given. Either may be `(X, y)`."""
        return plots.plot_errorevol(self._curves(self.errorevol, data, train), ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `gputree.load`. It holds no training rows."""
        from gputree.ensemble import files

        files.save_ensemble(self._state, path)

    @staticmethod
    def _curves(compute: Callable[..., pd.Series], data: Any, train: Any) -> dict[str, pd.Series]:
        return {"test": compute(data)} | ({} if train is None else {"train": compute(train)})

    def _resources(self, client: Any = None, **given: Any) -> Resources:
        """Those of the fit, unless others are given."""
        own = vars(self._state.resources)
        checks.known_options(given, own)
        return one_device(client, **own | {name: value for name, value in given.items() if value is not None})

    def _require_bagging(self, member: str) -> EnsembleState:
        if self.model != "bagging":
            raise AttributeError(f"{member} belongs to bagging, not to boosting")
        return self._state

    def _require_classes(self, purpose: str) -> EnsembleState:
        if not self.classes:
            raise ValueError(f"{purpose} needs classes, but the method is {self.method!r}")
        return self._state


def one_device(client: Any, **resources: Any) -> Resources:
    """Check where a call is to run."""
    checked = Resources(**resources)
    read_devices(client=client, **resources)
    return checked


def run(job: Job, validation: Any = None, patience: Any = None) -> Ensemble:
    if validation is not None or patience is not None:
        job.validation = Validation(
            job.training.design.schema, validation, patience, job.training.resources.n_threads
        )
    try:
        return Ensemble(job.run())
    except KeyboardInterrupt:
        raise Interrupted(Ensemble(job.state) if job.state else None) from None
