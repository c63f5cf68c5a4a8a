"""The survival fits whose curves, bands and concordance R's survival package was asked for."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import gputree
from tables import load, random_weights

SHOWN = slice(None, None, 40)  # the rows whose predicted curves are recorded


class Case(NamedTuple):
    """The table has the columns start, stop, event, w and shift, whether or not the formula reads them."""

    formula: str
    table: pd.DataFrame
    times: list[float]

    def tree(self):
        return gputree.rpart(self.formula, self.table, weights="w", maxdepth=2, xval=0)

    def bagged(self):
        return gputree.bagging(self.formula, self.table, weights="w", mfinal=6, maxdepth=3)


def _case(formula, table, times, weights, **columns):
    columns = {"start": 0.0, "shift": 0.0} | columns
    return Case(
        formula, table.assign(w=random_weights(0, len(table), weights) if weights else 1.0, **columns), times
    )


def cases():
    stagec, lung, heart = load("stagec"), load("lung"), load("heart")
    progression = {"stop": stagec["pgtime"], "event": stagec["pgstat"]}
    deaths = {"stop": lung["time"], "event": lung["status"] - 1, "shift": (lung["age"] - 60) / 20}
    plain, years = "Surv(stop, event) ~ age + g2 + grade + ploidy", [0, 0.3, 2, 5.55, 30]
    shifted = "Surv(stop, event) ~ sex + ph.ecog + wt.loss + offset(shift)"
    late, days = "Surv(start, stop, event) ~ age + year + transplant", [1, 30, 180, 700.5]
    return {
        "plain": _case(plain, stagec, years, None, **progression),
        "counts": _case(plain, stagec, years, "integer", **progression),
        "offset": _case(shifted, lung, days, "zeros", **deaths),
        "late": _case(late, heart, days, None, start=heart["start"]),
        "late, weighted": _case(late, heart, days, "fractional", start=heart["start"]),
    }


def out_of_bag_rates(model, table):
    """Naively, tree by tree. A row that is in every sample gets the mean of all the trees."""
    rates = np.array([tree.predict(table) for tree in model.trees])
    out = np.array([~np.isin(np.arange(len(table)), sample) for sample in model.samples])
    out[:, ~out.any(axis=0)] = True
    return (rates * out).sum(axis=0) / out.sum(axis=0)
