"""A fitted gradient boosting model."""

import pandas as pd

from gputree.ensemble import scoring
from gputree.ensemble.model import Ensemble


class GradientEnsemble(Ensemble):
    """`mfinal` counts rounds. With three or more classes a round has a tree for each, in level order."""

    @property
    def cv_loss(self) -> pd.DataFrame | None:
        """The `mean` held-out score of the folds at each size, and its `se`; or None without folds."""
        curve = self._state.learner.curve
        if curve is None:
            return None
        table = pd.DataFrame({"mean": scoring.by_size(curve.means), "se": scoring.by_size(curve.errors)})
        return table.rename_axis(columns=curve.metric)
