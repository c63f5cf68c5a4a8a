"""The options that steer the growth of one tree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from gputree import checks
from gputree.data.schema import Variable
from gputree.limits import MAX_ROWS
from gputree.methods import PARAMETERS
from gputree_kernels.records import MAX_DEPTH

FACTOR_SURROGATES = ("paper", "rpart")


@dataclass(frozen=True)
class Control:
    minsplit: int = 20
    minbucket: int = 7
    cp: float = 0.01
    maxdepth: int = MAX_DEPTH
    maxcompete: int = 4
    maxsurrogate: int = 5
    usesurrogate: int = 2
    surrogatestyle: int = 0
    factor_surrogates: str = "paper"
    max_exact_levels: int = 24
    cost: tuple[float, ...] | None = None


CONTROLS = frozenset(field.name for field in fields(Control))
TREE_OPTIONS = CONTROLS | PARAMETERS

_RANGES = {
    "maxdepth": (1, MAX_DEPTH),
    "maxcompete": (0, MAX_ROWS),
    "maxsurrogate": (0, MAX_ROWS),
    "usesurrogate": (0, 2),
    "surrogatestyle": (0, 1),
    "max_exact_levels": (2, 30),
}


def read_options(options: Mapping[str, Any], variables: Sequence[Variable]) -> tuple[Control, dict[str, Any]]:
    """Check a tree's options. Return its controls, and the rest, which are its method's parameters.

    An option that is None takes its default.
    """
    checks.known_options(options, TREE_OPTIONS)
    given = {name: value for name, value in options.items() if value is not None}
    control: dict[str, Any] = {
        name: checks.whole(name, given[name], *limits) for name, limits in _RANGES.items() if name in given
    }
    sizes = {
        name: checks.number(name, given[name], 0, MAX_ROWS)
        for name in ("minsplit", "minbucket")
        if name in given
    }
    if sizes:  # each follows from the other, and fractions are cut off, as in R
        control["minsplit"] = int(sizes.get("minsplit", 3 * sizes.get("minbucket", 0)))
        control["minbucket"] = max(int(sizes.get("minbucket", round(sizes.get("minsplit", 0) / 3))), 1)
    if "cp" in given:
        control["cp"] = checks.number("cp", given["cp"])
    if "factor_surrogates" in given:
        control["factor_surrogates"] = checks.choice(
            "factor_surrogates", given["factor_surrogates"], FACTOR_SURROGATES
        )
    if "cost" in given:
        costs = checks.in_order(
            "cost", given["cost"], [variable.name for variable in variables], "predictor", 1.0
        )
        control["cost"] = tuple(checks.number("cost", cost, 1e-30, 1e30) for cost in costs)
    return Control(**control), {name: value for name, value in given.items() if name in PARAMETERS}
