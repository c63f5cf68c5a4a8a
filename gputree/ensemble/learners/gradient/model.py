"""A fitted gradient boosting model."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gputree.ensemble import scoring
from gputree.ensemble.model import Ensemble
from gputree.tree import plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class GradientEnsemble(Ensemble):
    """`mfinal` counts rounds. With three or more classes a round has a tree for each, in level order."""

    def __repr__(self) -> str:
        state, model = self._state, self._state.model
        size = f"{model.size:,} {self.method} trees"
        if model.per_round > 1:
            size = f"{model.size:,} rounds of {model.per_round:,} class trees"
        if state.validation is not None or self.best_mfinal < model.size:
            size += f", best at {self.best_mfinal:,}"
        dropped = f"; {state.n_dropped:,} row(s) dropped for missing values" if state.n_dropped else ""
        return f"Gradient boosting of {size}: {state.schema.formula}{dropped}"

    @property
    def options(self) -> dict[str, Any]:
        """The size in use and the settings that have defaults, as keywords for a fit with no folds."""
        learner = self._state.learner
        options = {"mfinal": self.best_mfinal, "seed": learner.seed}
        options |= {name: getattr(learner.control, name) for name in ("maxdepth", "minsplit", "minbucket")}
        return options | {name: getattr(learner, name) for name in learner.readers}

    @property
    def cv_loss(self) -> pd.DataFrame | None:
        """The `mean` held-out score of the folds at each size, and its `se`; or None without folds."""
        curve = self._state.learner.curve
        if curve is None:
            return None
        table = pd.DataFrame({"mean": scoring.by_size(curve.means), "se": scoring.by_size(curve.errors)})
        return table.rename_axis(columns=curve.metric)

    def predict(
        self, data: Any = None, type: str | None = None, mfinal: int | None = None, **options: Any
    ) -> pd.Series | pd.DataFrame:
        """Labels ("class") and probabilities ("prob"), or values; or the scores behind them ("link").

        They include the formula's offset. `times` (for "survival"), `device` and `threads` are keywords.
        """
        plain = Ensemble(self._state).predict(data, type, mfinal, **options)
        if isinstance(plain, pd.DataFrame):  # classes have no offset, and survival curves allow for theirs
            return plain
        return self._with_offset(plain, data, is_link=str(type).lower() == "link")

    def evaluate(self, data: Any = None, mfinal: int | None = None, *, y: Any = None) -> scoring.Evaluation:
        """The `error`, `confusion` table and `predicted` values on rows with a known response."""
        plain = super().evaluate(data, mfinal, y=y)
        return replace(plain, predicted=self._with_offset(plain.predicted, scoring.as_pair(data, y)[0]))

    def _with_offset(self, values: pd.Series, data: Any, is_link: bool = False) -> pd.Series:
        if (offset := self._state.added_offset(data)) is None:
            return values
        return values + offset if is_link or self.method == "anova" else values * np.exp(offset)

    def plot_loss(self, ax: Any = None) -> "Axes":
        """The score that chose the size, by round: that of the folds, with its SE, or of validation."""
        folds, validation = self.cv_loss, self.validation_score
        if folds is not None:
            scores, name = folds["mean"], f"cross-validated {folds.columns.name}"
        elif validation is not None:
            scores, name = validation, f"validation {validation.name}"
        else:
            raise ValueError("there is no held-out loss to plot: fit with xval or validation, or no mfinal")
        ax, colour, best = plots.new_axes(ax), plots.PALETTE[0], self.best_mfinal
        ax.plot(scores.index, scores.to_numpy(), color=colour)
        if folds is not None:
            low, high = scores - folds["se"], scores + folds["se"]
            ax.fill_between(scores.index, low, high, color=colour, alpha=0.2, linewidth=0)
        ax.axvline(best, color=plots.PALETTE[-1], linewidth=0.8, linestyle=":")
        ax.plot(best, scores[best], marker="o", color=colour)
        ax.locator_params(axis="x", integer=True)
        plots.style_axes(ax, f"rounds (best at {best:,})", name)
        return ax
