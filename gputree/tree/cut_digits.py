"""How many digits a printed cut needs to divide its node's rows as the cut itself does."""

import numpy as np

from gputree_kernels.compiling import entry

FEWEST_DIGITS, EXACT_DIGITS = 4, 17


def fewest_digits(cuts: np.ndarray, room: np.ndarray) -> np.ndarray:
    """For each cut, the fewest significant digits that give it exactly, or move it by less than its room."""
    digits = np.full(len(cuts), EXACT_DIGITS, np.int8)
    unsettled = np.arange(len(cuts))
    # No number of digits rounds further from the cut than a smaller one does.
    for count in range(FEWEST_DIGITS, EXACT_DIGITS):
        exact, style = cuts[unsettled], f".{count}g"
        shown = np.array([float(format(cut, style)) for cut in exact.tolist()])
        with np.errstate(invalid="ignore"):  # a cut can be infinite
            enough = (shown == exact) | (abs(shown - exact) < room[unsettled])
        digits[unsettled[enough]] = count
        unsettled = unsettled[~enough]
    return digits


@entry
def measure_room(
    x: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    splits: np.ndarray,
    room: np.ndarray,
) -> None:
    """Set each split's `room` to the distance from its cut to the nearest value of its `rows[start:stop]`."""
    for split in range(len(splits)):
        variable, cut = splits[split]["variable"], splits[split]["cut"]
        nearest = np.inf
        for at in range(starts[split], stops[split]):
            distance = abs(x[variable, rows[at]] - cut)
            if distance < nearest:  # never so for a missing value
                nearest = distance
        room[split] = nearest
