"""The passes between two rounds of boosting, on the CPU."""

from ..compiling import entry, host
from ..rules.boosting import Boost, draw_target, open_boost, scale_weights, tally_errors
from ..rules.descent import open_descent


@host
def _draw_rows(boost: Boost, run: int) -> None:
    """Find each draw's row from a guide: for every stretch of total weight, the row in which it begins."""
    n_rows, guide, running = boost.n_rows, boost.guide, boost.running
    fixed, marks = boost.fixed[run * n_rows :], boost.marks[run * n_rows :]
    total = shift = 0
    for row in range(n_rows):
        total += fixed[row]
        running[row], guide[row] = total, 0
    while total >> shift >= n_rows:
        shift += 1
    for row in range(n_rows):  # count the rows that end before each stretch, then total those counts
        stretch = (running[row] >> shift) + 1
        if stretch < n_rows:
            guide[stretch] += 1
    for stretch in range(1, n_rows):
        guide[stretch] += guide[stretch - 1]
    for draw in range(boost.n_draws[run]):
        target = draw_target(boost, run, draw, total)
        row = guide[target >> shift]
        for _ in range(3):  # nearly always far enough, and with no branch to mispredict
            row += running[row] <= target
        while running[row] <= target:
            row += 1
        marks[row] += 1


@entry
def reweigh(address: int) -> None:
    boost = open_boost(address)
    for run in range(boost.n_runs):
        scale_weights(boost, run, 0, boost.n_rows)
        if boost.resamples:
            _draw_rows(boost, run)


@entry
def tally(boost_address: int, descent_address: int) -> None:
    boost = open_boost(boost_address)
    for run in range(boost.n_runs):
        tally_errors(boost, open_descent(descent_address), run, 0, boost.n_rows)
