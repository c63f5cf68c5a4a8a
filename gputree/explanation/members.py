"""The explanations that a tree and an ensemble both offer. Their code is imported on first use."""

from typing import Any

import pandas as pd


class Explainable:
    _state: Any

    def contributions(
        self, data: Any = None, mfinal: int | None = None, *, threads: int | None = None
    ) -> pd.DataFrame:
        """Exact TreeSHAP values of `data`, or of the training rows: a column per predictor, and "(base)".

        A row sums to its prediction: the value or probability, or for gradient boosting the link. For
        probabilities and several links the columns are (class, predictor), so `result[label]` picks a class.
        """
        from gputree.explanation import contributions

        return contributions.table(self._state, data, mfinal, threads)

    def permutation_importance(
        self,
        data: Any = None,
        mfinal: int | None = None,
        *,
        y: Any = None,
        metric: str | None = None,
        repeats: int = 5,
        seed: int = 0,
        device: str | None = None,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """The `mean` rise in loss when each predictor is shuffled, and its `se` over the rows; largest first.

        data: held-out rows with their response. Without it, bagging and forests use out-of-bag predictions.
        metric: the name of a loss, as in `grid_search`; by default the method's own.
        repeats: the number of shuffles.
        """
        from gputree.explanation import permutation, subjects

        state = subjects.as_ensemble(self._state)
        return permutation.table(
            state, data, y, metric, repeats, seed, mfinal, device=device, threads=threads
        )

    def plot_waterfall(self, row: Any, ax: Any = None, *, label: Any = None, top: int | None = 10) -> Any:
        """One row's contributions, as steps from the base to its prediction.

        label: the class to show; by default the second of two, or the likeliest of more.
        top: the number of predictors to show apart.
        """
        from gputree.explanation import plots

        return plots.waterfall(self._state, row, ax, label, top)

    def plot_contributions(
        self, data: Any = None, ax: Any = None, *, label: Any = None, top: int | None = 15
    ) -> Any:
        """A dot for each row's contribution from each of the `top` predictors, coloured by its value.

        label: the class to show; by default the second of two. More get a bar each, of the mean size.
        """
        from gputree.explanation import plots

        return plots.summary(self._state, data, ax, label, top)
