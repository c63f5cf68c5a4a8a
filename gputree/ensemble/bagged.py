"""The public face of bagging and of forests."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from gputree import checks
from gputree.data.matrix import Matrix
from gputree.engine import forest
from gputree.engine.devices import Resources, run_somewhere
from gputree.ensemble import ordering, scoring
from gputree.ensemble.additive import Additive
from gputree.ensemble.model import ByTree, Ensemble
from gputree.ensemble.samples import draw, pool_of
from gputree.ensemble.state import Training


class BaggedEnsemble(Ensemble):
    """An ensemble whose trees were each grown on a sample of the rows."""

    @property
    def samples(self) -> Sequence[np.ndarray]:
        """For each tree, the positions in the training table of the rows that it was grown on."""
        state, learner = self._state, self._state.learner
        numbers = learner.numbers(state.model.size)
        if learner.given is not None:
            return ByTree(len(numbers), lambda at: learner.given[numbers[at]].copy(), "samples")
        pool = pool_of(state.design()) if isinstance(state.origin, Training) else learner.pool
        positions = np.arange(pool) if isinstance(pool, int) else pool
        return ByTree(len(numbers), lambda at: draw(learner.seed, numbers[at], positions), "samples")

    @property
    def oob_error(self) -> float:
        """The error when each training row is predicted by the trees that were not grown on it."""
        return self._state.lasting_learner.oob_error

    @property
    def oob_predictions(self) -> pd.Series:
        """Each training row's class or value by those trees; missing if every tree was grown on it."""
        state, model = self._state, self._state.model.decider
        sums, sizes = self._out_of_bag(model, "oob_predictions")
        values = model.decide(sums, np.maximum(sizes, 1)[:, None])
        return scoring.as_series(state.schema, values, state.design().index).where(sizes > 0)

    @property
    def oob_probabilities(self) -> pd.DataFrame:
        """The same for each class's probability."""
        state = self._require_classes("oob_probabilities")
        sums, sizes = self._out_of_bag(state.model, "oob_probabilities")
        shares = state.model.linked(sums, np.where(sizes > 0, sizes, np.nan)[:, None])
        return pd.DataFrame(shares, state.design().index, pd.Index(state.schema.classes))

    def _out_of_bag(self, model: Additive, purpose: str) -> tuple[np.ndarray, np.ndarray]:
        state = self._state
        if not isinstance(state.origin, Training):
            raise ValueError(
                f"{purpose} needs the training rows, which a saved or pickled ensemble does not keep"
            )
        return state.learner.out_of_bag(model, state.origin.design, state.resources)

    @property
    def pruning(self) -> pd.DataFrame | None:
        """After `prune_by_margin`: the original trees from the best down, and each prefix's accuracy."""
        if (table := self._state.learner.pruning) is None:
            return None
        columns = {"tree": table[:, 0].astype(np.int64), "score": table[:, 1], "accuracy": table[:, 2]}
        return pd.DataFrame(columns, pd.RangeIndex(1, len(table) + 1, name="mfinal"))

    def prune_by_margin(
        self, train: Any, test: Any, margin: str = "unsupervised", *, weights: Any = None, subset: Any = None
    ) -> Self:
        """Keep the fewest of the trees, ranked by out-of-bag margins on `train`, that do best on `test`.

        `margin` may also be "supervised". After a fit to `(X, y)`, both tables are such pairs.
        """
        state, model = self._require_classes("prune_by_margin"), self._state.model
        margin = checks.choice("margin", margin, ordering.MARGINS)
        training = state.read_again(train, None, state.resources, weights=weights, subset=subset)
        design, in_bag = training.design, state.learner.in_bag(training.design, model.size)
        score = partial(ordering.score_trees, model.votes, scoring.training_rows(design), in_bag, margin)
        scores = with_table(state.learner.out_of_bag_x(design, model.criterion), state.resources, score)
        order = np.argsort(-scores, kind="stable")
        x, table = state.labelled(test)
        errors = state.with_rows(x, model.size, partial(scoring.error_curve, model.take(order), table))
        pruning = np.column_stack(
            [np.take(state.learner.numbers(model.size), order), scores[order], 1 - errors]
        )
        kept, learner = model.take(order[: errors.argmin() + 1]), replace(state.learner, pruning=pruning)
        return type(self)(replace(state, model=kept, learner=learner, origin=training))


def with_table(x: Matrix, resources: Resources, work: Callable[[forest.Rows], Any]) -> Any:
    """`work` on the training rows, where they are. The fit's own device may have been a cluster's."""
    resources = replace(resources, device="cpu" if resources.device == "cpu" else "auto")
    return run_somewhere(lambda backend: work(forest.Rows(x, backend)), resources, 0, x)
