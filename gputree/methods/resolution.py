"""Refusing weights and exposures that the engine's integer sums cannot resolve."""

import numpy as np

from gputree.data.design import Response
from gputree.limits import MAX_MAGNITUDE
from gputree.methods.criterion import Criterion, Rows
from gputree_kernels.records import ANOVA, CLASS, RATE

# The root's sums have 61 bits for its rows times their largest weight. Under this share, a weight keeps
# fewer than 8. That is harmless for rows that matter as little as they weigh, which is the usual case.
_RESOLUTION = 2.0**-53
_HARMLESS_SHARE = 0.01


def check_resolution(
    criterion: Criterion, response: Response, rows: Rows, weights: np.ndarray | None
) -> None:
    """`weights` belong to the chosen rows."""
    if weights is not None and 0 < weights.max() < 1 / MAX_MAGNITUDE:
        raise ValueError(f"weights are all under {1 / MAX_MAGNITUDE:g}: multiply them by a constant")
    if criterion.code == RATE:
        counts, exposures, _ = criterion.observe(response)[:, rows]
        if not 1 / MAX_MAGNITUDE <= exposures.min() <= exposures.max() <= MAX_MAGNITUDE:
            raise ValueError(
                f"exposures, with any offset, must be from {1 / MAX_MAGNITUDE:g} to {MAX_MAGNITUDE:g}"
            )
        name, bases = (
            ("exposures", exposures) if weights is None else ("weights times exposures", weights * exposures)
        )
    elif weights is not None and criterion.code in (ANOVA, CLASS):
        name, bases = "weights", weights
    else:
        return
    least = bases.max() * len(bases) * _RESOLUTION
    if not (light := (bases > 0) & (bases < least)).any():
        return
    if criterion.code == RATE:
        stakes = counts if weights is None else weights * counts
    else:
        y = criterion.observe(response)[0][rows]
        usual = (
            np.bincount(y.astype(np.intp), bases).argmax()
            if criterion.code == CLASS
            else np.average(y, weights=bases)
        )
        stakes = bases * (y != usual if criterion.code == CLASS else np.square(y - usual))
    if (share := stakes[light].sum() / (stakes.sum() or 1)) > _HARMLESS_SHARE:
        raise ValueError(
            f"{name} span too wide a range: beside {bases.max():.3g}, those under {least:.3g} are lost in "
            f"rounding, yet their rows hold {share:.0%} of what the tree is to explain"
        )
