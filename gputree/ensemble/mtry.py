"""The option `mtry`: how many variables a node draws."""

from numbers import Integral
from typing import Any

from gputree import checks


def read_mtry(mtry: Any) -> int | float:
    """A number of variables, or as a float a share of them."""
    if isinstance(mtry, Integral) and not isinstance(mtry, bool):
        return checks.whole("mtry", mtry, 1)
    if not 0 < checks.number("mtry", mtry) <= 1:
        raise ValueError(f"mtry must be a whole number of predictors, or a share of at most 1.0, not {mtry}")
    return float(mtry)


def n_drawn(mtry: int | float, n_variables: int) -> int:
    if mtry > n_variables:
        raise ValueError(f"mtry is {mtry}, but there are only {n_variables} predictors")
    return mtry if isinstance(mtry, int) else max(round(mtry * n_variables), 1)
