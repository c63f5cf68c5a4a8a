"""Event rates: Poisson counts, and survival times rescaled to be exponential."""

from typing import Any, Self

import numpy as np

from gputree import checks
from gputree.data.design import Design, Response
from gputree.methods.criterion import Criterion, Rows, Search
from gputree_kernels.records import ENTROPY, RATE
from gputree_kernels.repeatable import logarithms

XVAL_LOSSES = ("deviance", "sqrt")
_MOST_INTERVALS = 1000


class Poisson(Criterion):
    """`shrink` is the coefficient of variation of the prior on rates; 0 means no prior."""

    name = "poisson"
    code = RATE
    parameters = ("shrink", "xval_loss")
    n_totals = 2
    even = False

    def __init__(self, shrink: float | None = None, xval_loss: str = "deviance") -> None:
        self.xval_loss = checks.choice("xval_loss", xval_loss, XVAL_LOSSES)
        default = 1.0 if self.xval_loss == "deviance" else 0.0
        self.shrink = default if shrink is None else checks.number("shrink", shrink, 0, 1e20)
        if 0 < self.shrink < 1e-20:
            raise ValueError(f"shrink must be 0 or at least 1e-20, not {shrink}")
        self.search = Search(ENTROPY, shrink=self.shrink**-2 if self.shrink else 0.0)

    @classmethod
    def fit(cls, design: Design, rows: Rows, weights: np.ndarray | None, **parameters: Any) -> Self:
        return cls(**parameters)

    def exposure(self, values: np.ndarray) -> np.ndarray | float:
        return values[:, 0] if values.shape[1] == 2 else 1.0

    def observe(self, response: Response) -> np.ndarray:
        """Counts, exposures, and the logs of their ratios."""
        observed = np.empty((3, len(response.values)))
        observed[0], observed[1] = response.values[:, -1], self.exposure(response.values)
        if response.offset is not None:
            observed[1] *= np.exp(response.offset)
        with np.errstate(divide="ignore", invalid="ignore"):  # a new row may have no exposure
            logarithms(observed[0] / observed[1], observed[2])
        return observed

    def loss(self, observed: np.ndarray, rows: Rows, predicted: np.ndarray) -> np.ndarray:
        counts, expected = observed[0][rows], predicted * observed[1][rows]
        if self.xval_loss == "sqrt":
            return np.square(np.sqrt(counts) - np.sqrt(expected))
        return deviance(counts, expected)

    def state(self) -> dict[str, Any]:
        return {"shrink": self.shrink, "xval_loss": self.xval_loss}


def deviance(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The Poisson deviance of each row. It is infinite for an event where none is expected."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(counts > 0, counts / expected, 1.0)
    return 2 * np.maximum(counts * np.log(ratios) - (counts - expected), 0)


class Survival(Poisson):
    """A row's exposure is the baseline hazard that it accumulates, which is `rates` between `times`."""

    name = "exp"
    own_response = True

    def __init__(self, times: Any, rates: Any, **parameters: Any) -> None:
        super().__init__(**parameters)
        self.rates = np.array(rates, np.float64).reshape(len(times))
        self.times = np.array(times, np.float64).reshape(len(rates))  # where each interval starts
        self._hazards = np.concatenate([[0.0], (_lengths(self.times) * self.rates[:-1]).cumsum()])

    @classmethod
    def fit(cls, design: Design, rows: Rows, weights: np.ndarray | None, **parameters: Any) -> Self:
        start, stop, status = design.response.values[rows].T
        event_times = stop[status > 0]
        if not len(event_times):
            raise ValueError(
                f"the response {design.schema.response_name!r} has no events in the rows of one fit"
            )
        edges = np.concatenate([[min(start.min(), 0.0)], _interval_ends(event_times)[:-1], [stop.max()]])
        events = np.bincount(edges.searchsorted(event_times) - 1, minlength=len(edges) - 1)
        at_risk = _time_before(stop, edges) - _time_before(start, edges)
        rates = np.divide(events, at_risk, out=np.zeros(len(events)), where=events > 0)
        return cls(edges[:-1], rates, **parameters)

    def exposure(self, values: np.ndarray) -> np.ndarray:
        times = values.T[:2].copy()  # each row's start and stop
        interval = self.times[1:].searchsorted(times)
        at_start, at_stop = self._hazards[interval] + (times - self.times[interval]) * self.rates[interval]
        return at_stop - at_start

    def state(self) -> dict[str, Any]:
        return super().state() | {"times": self.times.tolist(), "rates": self.rates.tolist()}


def _lengths(edges: np.ndarray) -> np.ndarray:
    return edges[1:] - edges[:-1]


def _interval_ends(event_times: np.ndarray) -> np.ndarray:
    """The distinct event times, without those that only rounding sets apart, and not too many."""
    times = np.unique(event_times)
    closest = 2.0**-52 * (times[3 * len(times) // 4] - times[len(times) // 4])
    kept = np.ones(len(times), bool)
    last = times[0]
    for index in (_lengths(times) <= closest).nonzero()[0] + 1:
        last = times[index - 1] if kept[index - 1] else last
        kept[index] = times[index] - last > closest
    times = times[kept]
    return (
        np.quantile(times, np.linspace(0, 1, _MOST_INTERVALS + 1)) if len(times) > _MOST_INTERVALS else times
    )


def _time_before(times: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """How much of each interval lies before each time, summed over the times."""
    interval = edges[1:].searchsorted(times)
    n_later = len(times) - np.bincount(interval, minlength=len(edges) - 1).cumsum()
    return n_later * _lengths(edges) + np.bincount(interval, times - edges[interval], len(edges) - 1)
